"""Each field of PerfEventConfig has its effect, under the real traced."""
import os
import time
from pathlib import Path

import pytest

from support.processes import needs_root, wait_until
from support.traced import (LIVE, LOSSLESS, METATRACE, PERF_SAMPLE, cpu, metatrace_count, source,
                            stacks_of)

pytest_plugins = ["support.traced_fixtures"]
pytestmark = needs_root

CPU, PID, STACK, MODE, COUNT, FOLLOWERS, SKIPPED, PRODUCER_EVENT = 1, 2, 4, 5, 6, 7, 18, 19
DEFAULTS, TIMEBASE = (59, 12), (59, 12, 1)
KERNEL_MODE, USER_MODE = 1, 2
READ_TICK, CACHE_CLEAR = 22, 30
CPUS = sorted(os.sched_getaffinity(0))

needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")


@pytest.fixture(autouse=True)
def only_the_tests_own_processes(machine):
    machine.require_namespaces()


def record(central, *orders, config=None, target=None, **parts):
    """Records one program that carries out the orders. `parts` are those of stacks_of()."""
    target = target or central.start_program()
    recording = central.record(config or stacks_of(f"target_pid: {target.pid}", **parts))
    target.do(*orders)
    return recording.stop()


def samples_of(recording):
    return [sample for sample in recording.find(*PERF_SAMPLE) if sample[PID]]


@pytest.mark.parametrize("timebase, field, value", [("frequency: 50", 2, 50),
                                                    ("period: 20000000", 1, 20_000_000)])
def test_frequency_and_period(central, timebase, field, value):
    recording = record(central, "spin 300", timebase=timebase)
    assert recording.find(*TIMEBASE)[0][field] == value
    for number in CPUS:
        counts = [sample[COUNT] for sample in samples_of(recording) if sample[CPU] == number]
        assert len(counts) <= 2 + (max(counts, default=0) - min(counts, default=0)) / 20e6 * 1.1


@pytest.mark.parametrize("event", ["counter: SW_PAGE_FAULTS", "raw_event { type: 1 config: 2 }",
                                   "raw_event { pmu_name: 'software' config: 2 }"])
def test_counters_and_raw_events(central, cairn, event):
    """Other processes' faults fill the rings too, and may crowd these out."""
    recording = record(central, "touch 200", timebase=f"{event} period: 1 name: 'faults'",
                       stacks="user_frames: UNWIND_KERNEL_FRAME_POINTER")
    assert recording.find(*TIMEBASE)[0][10] == b"faults"
    assert len(samples_of(recording)) < 300
    assert cairn.total("cpu", "touch_pages") + cairn.json("cpu")["quality"]["lost"] >= 200


def test_tracepoint_and_filter(central):
    central.shell("mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing")

    def switches(condition):
        event = f"tracepoint {{ name: 'sched/sched_switch' filter: '{condition}' }} period: 1"
        return len(samples_of(record(central, "nap 50", timebase=event,
                                     stacks="user_frames: UNWIND_SKIP")))
    assert switches("prev_pid > 0") >= 10
    assert switches("prev_pid < 0") == 0


def test_followers(central):
    recording = record(central, f"pin {CPUS[0]}", "spin 50", "touch 5000", "spin 50",
                       fields=LOSSLESS + "followers { counter: SW_PAGE_FAULTS name: 'faults' } "
                       "followers { raw_event { type: 1 config: 7 } }")
    assert [follower[4] for follower in recording.find(*DEFAULTS, 4)][0] == b"faults"
    counts = [sample.all(FOLLOWERS) for sample in samples_of(recording) if sample[CPU] == CPUS[0]]
    assert max(faults for faults, _ in counts) >= 5000
    assert {alignment_faults for _, alignment_faults in counts} == {0}


@pytest.mark.parametrize("modifier, mode", [("USERSPACE", USER_MODE), ("KERNEL", KERNEL_MODE)])
def test_modifiers(central, modifier, mode):
    recording = record(central, "spin 50", "touch 30000",
                       timebase=f"frequency: 2000 modifiers: EVENT_MODIFIER_COUNT_{modifier}",
                       stacks="user_frames: UNWIND_SKIP")
    assert {sample[MODE] for sample in samples_of(recording)} == {mode}


@pytest.mark.parametrize("name, number, clock", [("REALTIME", 1, time.CLOCK_REALTIME),
                                                 ("BOOTTIME", 6, time.CLOCK_BOOTTIME)])
def test_timestamp_clock(central, name, number, clock):
    start = time.clock_gettime_ns(clock)
    recording = record(central, "spin 50",
                       timebase=f"frequency: 499 timestamp_clock: PERF_CLOCK_{name}")
    assert [defaults[58] for defaults in recording.find(59) if defaults[12]] == [number]
    times = [packet[8] for packet in recording.find() if packet[66] and packet.inside(66)[0][PID]]
    assert start < min(times) and max(times) < time.clock_gettime_ns(clock)


def test_poll_period_ms(central):
    recording = central.record(LIVE + cpu("timebase { poll_period_ms: 10 }"))
    wait_until(lambda: len(recording.find(*PERF_SAMPLE)) >= 5 * len(CPUS), "readings")
    readings = recording.stop().find(*PERF_SAMPLE)
    assert all(reading[COUNT] and not reading[PID] and not reading[STACK] for reading in readings)


def test_without_callstack_sampling_there_are_only_counts(central):
    samples = samples_of(record(central, "spin 50", config=cpu("timebase { frequency: 499 }")))
    assert samples and not any(sample[STACK] for sample in samples)


def test_unwind_modes_and_kernel_frames(central, cairn, program):
    def stacks(fields, *orders):
        record(central, *orders, stacks=fields)
        return "\n".join(cairn.folded("cpu"))
    assert "main;spin" in stacks("user_frames: UNWIND_DWARF", "spin 50")
    assert "main;spin" not in stacks("user_frames: UNWIND_FRAME_POINTER", "spin 50")
    kernel_only = stacks("user_frames: UNWIND_SKIP kernel_frames: true", "touch 60000")
    assert "page_fault" in kernel_only and "touch_pages" not in kernel_only
    assert "page_fault" not in stacks("", "touch 30000")
    central.served = program("served.c", "-D_GNU_SOURCE", "-fno-omit-frame-pointer")
    for mode in "UNWIND_FRAME_POINTER", "UNWIND_KERNEL_FRAME_POINTER":
        assert "main;spin" in stacks(f"user_frames: {mode}", "spin 50")


def sampled_among(central, names, make_config):
    programs = [central.start_program(name) for name in names]
    recording = central.record(make_config([each.pid for each in programs]))
    for each in programs:
        each.do("spin 50")
    pids = {sample[PID] for sample in samples_of(recording.stop()) if sample[STACK]}
    return [name for name, each in zip(names, programs) if each.pid in pids]


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("scope, expected", [
    ("target_pid: {0} target_cmdline: '/opt/*'", ["one", "/opt/bin/two"]),
    ("target_cmdline: 't*' exclude_pid: {1}", ["three"]),
    ("exclude_cmdline: 'tw[aeiou]'", ["one", "three"]),
    ("target_cmdline: 'three' additional_cmdline_count: 1", ["one", "three"]),
])
def test_scope(central, legacy, scope, expected):
    def config(pids):
        fields = scope.format(*pids)
        flat = cpu(f"all_cpus: true sampling_frequency: 499 {LOSSLESS} {fields}")
        return flat if legacy else stacks_of(fields)
    assert sampled_among(central, ["one", "/opt/bin/two", "three"], config) == expected


def test_legacy_kernel_frames(central, cairn):
    record(central, "touch 60000",
           config=cpu("all_cpus: true sampling_frequency: 499 kernel_frames: true " + LOSSLESS))
    assert "page_fault" in "\n".join(cairn.folded("cpu"))


def test_process_shard_count(central):
    programs = [central.start_program() for _ in range(3)]
    recording = central.record(stacks_of("process_shard_count: 3"))
    for each in programs:
        each.do("spin 50")
    defaults = recording.stop().find(*DEFAULTS)[0]
    assert defaults[2] == 3
    assert {sample[PID] for sample in samples_of(recording) if sample[STACK]} == {
        each.pid for each in programs if each.pid % 3 == (defaults[3] or 0)}


def cpus_sampled(central, fields):
    orders = [order for number in CPUS[:2] for order in (f"pin {number}", "spin 50")]
    return {sample[CPU] for sample in samples_of(record(central, *orders,
                                                        fields=LOSSLESS + fields))}


@needs_two_cpus
def test_target_cpu(central):
    assert cpus_sampled(central, f"target_cpu: {CPUS[1]}") == {CPUS[1]}


@needs_two_cpus
def test_cpuid(central):
    """With the files that an ARM kernel would have for one of the CPUs."""
    folder = f"/sys/devices/system/cpu/cpu{CPUS[0]}"
    central.shell(f"mount -t tmpfs none {folder}; mkdir -p {folder}/regs/identification; "
                  f"echo 0x410fd0c1 > {folder}/regs/identification/midr_el1")
    assert cpus_sampled(central, "cpuid: '41-d0c'") == {CPUS[0]}


def test_ignore_open_failure(central):
    """With a list of online CPUs that names one too many."""
    Path("online").write_text(f"{CPUS[0]},{os.cpu_count() + 500}\n")
    central.shell("mount --bind online /sys/devices/system/cpu/online")
    assert cpus_sampled(central, "ignore_open_failure: true") == {CPUS[0]}
    central.launch_recording(stacks_of("target_cmdline: 'none'"))
    central.daemon.await_log("cannot start linux.perf")


def test_ring_buffer_pages(central):
    recording = central.record(stacks_of("target_cmdline: 'none'", fields="ring_buffer_pages: 64"))
    maps = Path(f"/proc/{central.daemon.process.pid}/maps").read_text().splitlines()
    spans = [line.split()[0].split("-") for line in maps if "perf_event" in line]
    assert {int(end, 16) - int(start, 16) for start, end in spans} == {65 * 4096}
    recording.stop()


def test_ring_buffer_read_period_ms(central):
    def reading_every(period_ms):
        return source(METATRACE) + cpu(f"ring_buffer_read_period_ms: {period_ms}")
    recording = central.record(LIVE.replace("flush_period_ms: 100", "") + reading_every(1))
    wait_until(lambda: metatrace_count(recording, READ_TICK) > 1000, "a thousand reads")
    recording.stop()
    started = time.monotonic()
    recording = record(central, "spin 600", config=reading_every(3600000))
    # Flushing, stopping and each second's housekeeping read the rings too.
    assert metatrace_count(recording, READ_TICK) <= 4 + time.monotonic() - started


def test_unwind_state_clear_period_ms(central):
    target = central.start_program()
    recording = central.record(LIVE + source(METATRACE) + stacks_of(
        f"target_pid: {target.pid}", fields=LOSSLESS + "unwind_state_clear_period_ms: 10"))
    wait_until(lambda: target.do("spin 20") or metatrace_count(recording, CACHE_CLEAR) >= 3)
    recording.stop()


def test_max_enqueued_footprint_kb(central):
    """Less than any one sample with its copy of the stack."""
    recording = record(central, "spin 100", fields=LOSSLESS + "max_enqueued_footprint_kb: 1")
    assert 3 in {sample[SKIPPED] for sample in samples_of(recording)}


def test_max_daemon_memory_kb(central):
    recording = central.record(LIVE + stacks_of("target_cmdline: 'none'",
                                                fields="max_daemon_memory_kb: 1"))
    wait_until(lambda: recording.find(*PERF_SAMPLE, PRODUCER_EVENT), "the guardrail")
    recording.stop()


@pytest.mark.parametrize("timeout_ms, skips", [(1, True), (80000, False)])
def test_remote_descriptor_timeout_ms(central, timeout_ms, skips):
    """The target's maps are a pipe, which gives nothing until the test feeds it."""
    target = central.start_program()
    maps = Path(f"/proc/{target.process.pid}/maps").read_text()
    os.mkfifo("maps")
    central.shell(f"mount --bind maps /proc/{target.pid}/maps")
    recording = central.record((LIVE if skips else "") + stacks_of(
        f"target_pid: {target.pid}",
        fields=f"ring_buffer_pages: 4096 remote_descriptor_timeout_ms: {timeout_ms}"))
    target.do("spin 100")
    with open("maps", "w") as pipe:
        if skips:
            wait_until(lambda: samples_of(recording), "skipped samples")
        else:
            target.do("spin 200")
        central.shell(f"umount -l /proc/{target.pid}/maps")
        pipe.write(maps)
    assert any(sample[SKIPPED] for sample in samples_of(recording.stop())) == skips
