"""`cairn record --config`: Perfetto's configs with no traced."""
import os
import signal
from pathlib import Path

import pytest

from support import packets
from support.cairn import TRACE, import_errors
from support.dialogue import await_words
from support.processes import AS_USER, PATIENCE_S, needs_root, run, wait_until
from support.traced import (HEAP, HEAP_DUMP, LOSSLESS, METATRACE, PERF_SAMPLE, Program, heap,
                            source, stacks_of)

pytest_plugins = ["support.traced_fixtures"]

TRACE_CONFIG = 33
HAND_WRITTEN = """\ufeff# Heap of whatever is started.
buffers: { size_kb: 1024, fill_policy: DISCARD }
data_sources: {
\tconfig {
\t\tname: "android.heapprofd"  // upstream's name
\t\theapprofd_config: { sampling_interval_bytes 1, block_client: True; }
\t}
},
"""


def write(config, name="trace.cfg"):
    Path(name).write_text(config)
    return name


def start(machine, config, *arguments):
    """Returns once it records the processes that the config names."""
    recorder = machine.start([machine.cairn.path, "record", "--config", write(config), *arguments])
    await_words(recorder.stderr, "recording to")
    return recorder


def stop(recorder):
    recorder.send_signal(signal.SIGINT)
    _, log = recorder.communicate(timeout=PATIENCE_S)
    assert recorder.returncode == 0, log


@pytest.mark.parametrize("line_end, encoding", [("\n", "utf-8"), ("\r\n", "utf-8"),
                                                ("\r\n", "utf-16-le"), ("\r", "utf-16-be")])
def test_text_as_editors_save_it(cairn, served, line_end, encoding):
    Path("my config").write_bytes(HAND_WRITTEN.replace("\n", line_end).encode(encoding))
    result = cairn.record("-q", "--config", "my config", served, input="hold 12\nfork 5\n")
    assert result.stderr == ""
    assert cairn.total("live", "hold_blocks") == 17_000


def test_the_binary_that_perfetto_makes_of_a_config(machine, cairn, served):
    machine.start_traced()
    recording = machine.launch_recording("duration_ms: 1 " + heap("block_client: true"), "stock")
    assert recording.process.wait(PATIENCE_S) == 0
    binary = next(packet[TRACE_CONFIG] for packet in recording.find() if packet[TRACE_CONFIG])
    Path("trace.pb").write_bytes(binary)
    cairn.record("--config", "trace.pb", "-d", "1h", served, input="hold 12\n")
    assert cairn.total("live", "hold_blocks") == 12_000


@pytest.mark.parametrize("user", [{}, AS_USER], ids=["caller", "ordinary user"])
def test_a_config_that_names_the_command(cairn, served, user):
    """The daemon's config, unchanged, with a name that only this test's program has."""
    name = f"server{os.getpid()}"
    os.symlink(served, name)
    config = (heap(f"process_cmdline: '{name}' block_client: true") + source(METATRACE)
              + stacks_of(f"target_cmdline: '{name}'", fields=""))
    result = cairn.record("--config", write(config), "sh", "-c", f"./{name}; true",
                          input="hold 12\nspin 100\n", **user)
    assert "warning" not in result.stderr
    assert cairn.total("live", "hold_blocks") == 12_000
    assert cairn.total("cpu", "spin") > 0
    assert {process["name"] for process in cairn.json("live")["processes"]} == {name}
    assert packets.find(TRACE, 49)


@needs_root
def test_running_and_later_processes(machine, cairn):
    machine.require_namespaces()
    dormant, plain = machine.start_program("one"), machine.start_program("two", client=False)
    bystander = machine.start_program("three")
    recorder = start(machine, heap(f"process_cmdline: 'one' pid: {plain.pid} block_client: true")
                     + stacks_of("target_cmdline: 'one'"))
    later = machine.start_program("one")
    for each, count in (dormant, 1), (plain, 20), (later, 300), (bystander, 4000):
        each.do("churn 1000", f"hold {count}", "spin 50")
    stop(recorder)
    assert cairn.total("live", "hold_blocks") == 321_000
    assert {each["pid"] for each in cairn.json("cpu")["processes"]} == {dormant.pid, later.pid}


def test_several_sources_of_a_kind(cairn, served):
    config = (heap("block_client: true") + stacks_of("", fields="")
              + stacks_of("", timebase="counter: SW_PAGE_FAULTS period: 100", fields=""))
    cairn.record("--config", write(config), served, input="hold 3\nspin 50\ntouch 3000\n")
    assert len({packet[10] for packet in packets.read_packets(TRACE) if packet[66]}) == 2
    assert cairn.total("live", "hold_blocks") == 3000
    assert not import_errors()


def test_duration_and_output_path_yield_to_options(cairn, spawn, served):
    target = Program(spawn([served], env={"LD_PRELOAD": cairn.library}))
    config = heap(f"pid: {target.pid}") + "output_path: 'from config' duration_ms: "
    cairn.record("--config", "-", input=config + "20")
    cairn.record("--config", "-", "-d", "20ms", "-o", "from options", input=config + "3600000")
    assert sorted(path.name for path in Path().glob("from *")) == ["from config", "from options"]


def test_max_file_size_bytes(cairn, served):
    config = heap("block_client: true stream_allocations: true") + "max_file_size_bytes: 1048576"
    cairn.record("--config", write(config), served, input="churn 300000\n")
    assert 200_000 < Path(TRACE).stat().st_size <= 1 << 20


def test_flush_and_clear_periods(cairn, spawn, served):
    def clearings():
        found = packets.read_packets(TRACE) if os.path.exists(TRACE) else []
        return sum(bool(packet.inside(59, 12)) for packet in found)
    config = ("flush_period_ms: 20 incremental_state_config { clear_period_ms: 20 }"
              + stacks_of("", fields=LOSSLESS if os.geteuid() == 0 else ""))
    target = Program(spawn([cairn.path, "record", "--config", write(config), served]))
    wait_until(lambda: target.do("spin 20") or clearings() >= 4, "four clearings")
    target.finish()
    stacks = [sample for sample in packets.find(TRACE, *PERF_SAMPLE) if sample[4]]
    assert cairn.json("cpu")["quality"]["samples"] == len(stacks)


def test_what_is_not_cairns_is_skipped_with_a_warning(cairn, served):
    config = (source("linux.ftrace", "ftrace_config { ftrace_events: 'sched/sched_switch' }")
              + heap("block_client: true\n  dump_at_mux: true"))
    log = cairn.record("-q", "--config", write(config), served, input="hold 1\n").stderr
    assert "trace.cfg:1:16: skipping the data source 'linux.ftrace'" in log
    assert "trace.cfg:3:3: skipping the unknown field dump_at_mux" in log and "dump_at_max?" in log
    assert packets.find(TRACE, *HEAP_DUMP)


@pytest.mark.parametrize("config, complaint", [
    (HAND_WRITTEN.replace("bytes 1", "bytes 4K"), "trace.cfg:6:47: expected a whole number"),
    (HAND_WRITTEN.replace("\t}\n", ""), "trace.cfg:3:15: this '{' is never closed"),
    (heap("\nshmem_size_bytes: 10000"), "trace.cfg:2:1: heapprofd_config: shmem_size_bytes"),
    (source(HEAP), "trace.cfg:1:16: heapprofd_config: sampling_interval_bytes"),
    (source("linux.ftrace"), "trace.cfg has no data source for cairn"),
])
def test_an_error_gives_the_place_and_nothing_is_started(cairn, config, complaint):
    result = cairn.record("--config", write(config), "touch", "started", status=125)
    assert complaint in result.stderr
    assert os.listdir() == ["trace.cfg"]


def test_a_heap_config_needs_a_target_or_a_command(cairn):
    result = run([cairn.path, "record", "--config", write(heap(""))], status=125)
    assert "names no process" in result.stderr and "give a command" in result.stderr
