"""Each field of HeapprofdConfig has its effect, under the real traced."""
import os
import signal
from pathlib import Path

import pytest

from support.processes import wait_until
from support.traced import HEAP_DUMP, LIVE, freeze, heap

pytest_plugins = ["support.traced_fixtures"]

WAKE = "churn 1000"
PID, SAMPLES, FROM_STARTUP, OVERRAN, TIME, GUARDRAIL, NAME = 1, 2, 3, 7, 9, 10, 11
INTERVAL, FIRST_INTERVAL, CLIENT_ERROR = 12, 13, 14


def dumps_of(central, fields, *orders, interval=1):
    """Records one running program that carries out the orders."""
    target = central.start_program()
    recording = central.record(heap(f"pid: {target.pid} block_client: true {fields}", interval))
    target.do(WAKE, *orders)
    return recording.stop().find(*HEAP_DUMP)


def test_sampling_interval_bytes(central, cairn):
    dumps = dumps_of(central, "", "hold 50000", interval=16384)
    assert {(dump[NAME], dump[INTERVAL]) for dump in dumps} == {(b"libc.malloc", 16384)}
    assert cairn.total("live", "hold_blocks") == pytest.approx(50e6, rel=0.15)
    assert 2500 < cairn.json("live")["quality"]["samples"] < 3700


@pytest.mark.parametrize("fields, expected", [
    ("process_cmdline: 'one'", {"old one", "new one"}),
    ("process_cmdline: '/elsewhere/one@2' process_cmdline: 'two'",
     {"old one", "new one", "old two"}),
    ("process_cmdline: 'one' no_startup: true", {"old one"}),
    ("process_cmdline: 'one' no_running: true", {"new one"}),
    ("process_cmdline: 't*o' no_startup: true", {"old two"}),
    ("all: true", {"old one", "new one", "old two"}),
    ("all: true no_startup: true min_anonymous_memory_kb: 20000", {"old two"}),
])
def test_targets(central, fields, expected):
    central.require_namespaces()
    programs = {"old one": central.start_program("/usr/bin/one@1.0"),
                "old two": central.start_program("two")}
    programs["old two"].do("touch 6000")
    recording = central.record(heap(fields + " block_client: true"))
    programs["new one"] = central.start_program("one")
    for each in programs.values():
        each.do(WAKE, "hold 1")
    seen = {(dump[PID], bool(dump[FROM_STARTUP])) for dump in recording.stop().find(*HEAP_DUMP)}
    assert seen == {(programs[name].pid, name.startswith("new")) for name in expected}


def test_all_beside_other_targets_draws_a_warning(central):
    central.require_namespaces()
    central.record(heap("all: true process_cmdline: 'none' target_installed_by: '@system'")).stop()
    assert "all: selects every process" in central.daemon.log
    assert "target_installed_by: has no effect" in central.daemon.log


@pytest.mark.parametrize("fields, expected", [
    ("heaps: 'pool'", {b"pool": 1}),
    ("heaps: 'pool' heaps: 'libc.malloc' heap_sampling_intervals: 2 heap_sampling_intervals: 512",
     {b"pool": 2, b"libc.malloc": 512}),
    ("all_heaps: true exclude_heaps: 'libc.malloc'", {b"pool": 1, b"mmap": 1}),
    ("all_heaps: true heaps: 'pool' exclude_heaps: 'pool' exclude_heaps: 'mmap'",
     {b"pool": 1, b"libc.malloc": 1}),
])
def test_choice_of_heaps(central, fields, expected):
    dumps = dumps_of(central, fields, "hold 100", "pool 100", "touch 1")
    assert {dump[NAME]: dump[INTERVAL] for dump in dumps} == expected


def test_continuous_dump_interval(central):
    target = central.start_program()
    recording = central.record(LIVE + heap(
        f"pid: {target.pid} continuous_dump_config {{ dump_interval_ms: 20 }}", 4096))
    wait_until(lambda: target.do(WAKE) or len(recording.find(*HEAP_DUMP)) >= 3, "three dumps")
    recording.stop()


def test_continuous_dump_phase(central):
    fields = "continuous_dump_config { dump_phase_ms: 3600000 dump_interval_ms: 10 }"
    assert len(dumps_of(central, fields, "spin 50", WAKE, "spin 50", WAKE)) == 1


def test_dump_at_max(central):
    dumps = dumps_of(central, "dump_at_max: true", "hold 500", "drop 400", "hold 100")
    samples = [sample for dump in dumps for sample in dump.inside(SAMPLES)]
    assert sum(sample[8] or 0 for sample in samples) == 500_000
    assert sum(sample[9] or 0 for sample in samples) == 500
    assert not any(sample[2] for sample in samples)


def test_stream_allocations(central):
    target = central.start_program()
    recording = central.record(heap(f"pid: {target.pid} block_client: true "
                                    "stream_allocations: true"))
    target.do(WAKE, "hold 30", "drop 10")
    recording.stop()
    allocated, freed = ([address for event in recording.find(kind) for address in event.all(1)]
                        for kind in (74, 75))
    assert len(allocated) - len(freed) == 20 and set(freed) <= set(allocated)
    assert {size for event in recording.find(74) for size in event.all(2)} == {1000}
    assert not recording.find(*HEAP_DUMP, SAMPLES)


def test_skip_symbol_prefix(central, cairn):
    dumps_of(central, f"skip_symbol_prefix: '{os.path.dirname(central.served)}'", "hold 3")
    assert cairn.total("live", "FILTERED") == 3000
    assert cairn.total("live", "hold_blocks") == 0
    assert cairn.total("live", "__libc_start_main_impl") + cairn.total(
        "live", "__libc_start_main") > 0


def shared_mapping_sizes(target):
    lines = Path(f"/proc/{target.process.pid}/maps").read_text().splitlines()
    spans = [line.split()[0].split("-") for line in lines if line.split()[1] == "rw-s"]
    return [int(end, 16) - int(start, 16) for start, end in spans]


@pytest.mark.parametrize("fields, size", [("", 8 << 20), ("shmem_size_bytes: 1048576", 1 << 20)])
def test_shmem_size_bytes(central, fields, size):
    target = central.start_program()
    recording = central.record(heap(f"pid: {target.pid} {fields}", 4096))
    target.do(WAKE)
    assert size <= max(shared_mapping_sizes(target)) < 1.25 * size
    recording.stop()


def run_against_a_frozen_daemon(central, fields, order):
    target = central.start_program()
    recording = central.record(heap(f"pid: {target.pid} shmem_size_bytes: 262144 {fields}", 512))
    target.do(WAKE)
    freeze(central.daemon.process)
    target.do(order)
    central.daemon.process.send_signal(signal.SIGCONT)
    target.do(WAKE)
    [dump] = recording.stop().find(*HEAP_DUMP)
    return dump


def test_a_full_ring_ends_the_profile(central):
    assert run_against_a_frozen_daemon(central, "", "churn 20000")[OVERRAN]


def test_block_client_loses_nothing(central, cairn):
    dumps = dumps_of(central, "shmem_size_bytes: 8192", "hold 20000")
    assert not any(dump[OVERRAN] for dump in dumps)
    assert cairn.total("live", "hold_blocks") == 20_000_000


def test_block_client_timeout_us(central):
    dump = run_against_a_frozen_daemon(central, "block_client: true block_client_timeout_us: 1000",
                                       "churn 20000")
    assert (dump[OVERRAN], dump[CLIENT_ERROR]) == (1, 1)


def test_adaptive_sampling(central):
    """No ring has that much room, so the interval doubles with each sample, up to its limit."""
    dump = dumps_of(central, "shmem_size_bytes: 65536 adaptive_sampling_shmem_threshold: 1000000 "
                    "adaptive_sampling_max_sampling_interval_bytes: 8192", WAKE, interval=64)[-1]
    assert (dump[FIRST_INTERVAL], dump[INTERVAL]) == (64, 8192)


@pytest.mark.parametrize("fields", ["max_heapprofd_memory_kb: 1",
                                    pytest.param("max_heapprofd_cpu_secs: 1",
                                                 marks=pytest.mark.plain)])
def test_guardrails(central, fields):
    target = central.start_program()
    recording = central.record(LIVE + heap(f"pid: {target.pid} block_client: true {fields}"))
    load = "churn 1000000" if "cpu" in fields else WAKE
    wait_until(lambda: target.do(load) or any(
        dump[GUARDRAIL] for dump in recording.find(*HEAP_DUMP)), "the guardrail")
    recording.stop()
    assert fields.split(":")[0] in central.daemon.log


@pytest.mark.parametrize("fields, blocks", [("", 5), ("disable_vfork_detection: true", 5),
                                            ("disable_fork_teardown: true", 55)])
def test_forked_children(central, cairn, fields, blocks):
    dumps_of(central, fields, "hold 2", "fork 50", "hold 3")
    assert cairn.total("live", "hold_blocks") == blocks * 1000
