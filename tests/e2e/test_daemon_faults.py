"""Traced, the daemon and the target are killed or frozen in mid-recording."""
import random
import signal
import time
from pathlib import Path

import pytest

from support.dialogue import await_words
from support.processes import PATIENCE_S
from support.traced import LIVE, METATRACE, freeze, heap, source, stacks_of

pytest_plugins = ["support.traced_fixtures"]


def start_busy_recording(machine, target):
    """Traced waits out its whole timeout for a flush that it asked of a daemon now dead."""
    recording = machine.record(
        LIVE + heap(f"pid: {target.pid} block_client: true "
                    "continuous_dump_config { dump_interval_ms: 20 }")
        + stacks_of(f"target_pid: {target.pid}") + source(METATRACE), timeout_ms=1000)
    target.order("busy 200")
    return recording


def calm_down(target):
    """The program checks its own results as it works."""
    target.order("drop 100000")
    target.await_done()
    target.await_done()


def assert_it_opens(cairn, recording):
    """Perfetto's client leaves an empty file, or none, if traced had written nothing."""
    if recording.find():
        result = cairn("report", recording.trace, status=None)
        assert result.returncode == 0 or "no heap or CPU" in result.stderr, result.stderr


def assert_the_next_recording_works(machine, cairn, target):
    recording = machine.record(heap(f"pid: {target.pid} block_client: true")
                               + stacks_of(f"target_pid: {target.pid}"))
    target.do("churn 1000", "hold 25", "spin 50")
    recording.stop()
    assert cairn.total("live", "hold_blocks") == 25_000
    assert cairn.total("cpu", "spin") > 0
    target.do("drop 25")


def moments(count):
    """Seeds for the pause before the fault: a few always, and more in a soak run."""
    return [*range(count), *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(10, 30))]


def pause(seed):
    time.sleep(random.Random(seed).uniform(0, 0.25))


@pytest.mark.tsan
@pytest.mark.parametrize("seed", moments(2))
def test_traced_is_killed(central, cairn, seed):
    target = central.start_program()
    recording = start_busy_recording(central, target)
    pause(seed)
    central.kill_traced()
    central.daemon.await_log("(traced went away)", 2)
    calm_down(target)
    recording.process.wait(PATIENCE_S)
    assert_it_opens(cairn, recording)
    central.start_traced()
    assert_the_next_recording_works(central, cairn, target)


@pytest.mark.parametrize("seed", [1, *moments(0)])
def test_the_daemon_is_killed(central, cairn, seed):
    target = central.start_program()
    recording = start_busy_recording(central, target)
    pause(seed)
    central.daemon.process.kill()
    central.daemon.process.wait()
    calm_down(target)
    assert_it_opens(cairn, recording.stop())
    central.start_daemon()
    assert_the_next_recording_works(central, cairn, target)


def test_a_killed_recorder_leaves_the_heap_to_the_daemon(central, cairn):
    """The program allocates too little to fill the dead engine's ring."""
    target = central.start_program()
    recorder = central.start([cairn.path, "record", "--heap", "-p", target.pid, "-o", "killed"])
    await_words(recorder.stderr, "recording to")
    target.do("churn 1000")
    recorder.kill()
    recorder.wait()
    assert_the_next_recording_works(central, cairn, target)


@pytest.mark.parametrize("seed", moments(2))
def test_the_target_is_killed(central, cairn, seed):
    target = central.start_program()
    recording = start_busy_recording(central, target)
    pause(seed)
    target.process.kill()
    assert_it_opens(cairn, recording.stop())
    assert_the_next_recording_works(central, cairn, central.start_program())


@pytest.mark.parametrize("seed", moments(1))
@pytest.mark.parametrize("victim", ["traced", "daemon", "target"])
def test_one_is_frozen_for_a_while(central, cairn, victim, seed):
    target = central.start_program()
    process = {"traced": central.traced, "daemon": central.daemon.process,
               "target": target.process}[victim]
    recording = start_busy_recording(central, target)
    pause(seed + len(victim))
    freeze(process)
    if victim == "target":
        recording.stop()
    else:
        calm_down(target)
    process.send_signal(signal.SIGCONT)
    if victim == "target":
        calm_down(target)
    else:
        recording.stop()
    assert_it_opens(cairn, recording)
    assert_the_next_recording_works(central, cairn, target)


def test_a_frozen_traced_holds_no_program_and_loses_nothing(central):
    """The program writes more than the shared memory and the point at which writers wait."""
    target = central.start_program()
    recording = central.record(heap(f"pid: {target.pid} block_client: true "
                                    "shmem_size_bytes: 65536 stream_allocations: true"))
    target.do("churn 1000")
    freeze(central.traced)
    target.do("churn 100000")
    central.traced.send_signal(signal.SIGCONT)
    recording.stop()
    assert Path(recording.trace).stat().st_size > 3 << 20
    assert "warning" not in central.daemon.log
    assert sum(len(event.all(1)) for event in recording.find(74)) >= 100000
