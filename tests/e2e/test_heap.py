"""The heap engine under `record`: when it takes snapshots, and what they hold.

sql() fails if Perfetto's importer reports any error.
"""
import os
import resource
import signal
import time
from pathlib import Path

import pytest

from support import packets
from support.cairn import TRACE, sql, total_in
from support.dialogue import ask, ready_pid
from support.heap_dumps import PROFILE_PACKET, dumps
from support.paths import ROOT
from support.processes import (descriptor_count, needs_root, run, status_number,
                               wait_until)
from support.traced import Program, freeze

BLOCK = 1000
MB = 1_000_000
NO_TIMER = "--dump-every", "1h"
STACKS = ROOT / "bench/programs/stacks.c"


@pytest.fixture
def served(cairn, spawn, program):
    """Records a program that holds and drops blocks when told to."""
    def start(*options):
        return Program(spawn([cairn.path, "record", "-q", "--heap", "--exact", *options,
                              program("served.c", "-D_GNU_SOURCE")]))
    return start


@pytest.mark.tsan
@pytest.mark.parametrize("options", [(), ("--dump-every", "20ms")], ids=["automatic", "chosen"])
def test_the_timer_writes_what_has_changed(cairn, served, options):
    target = served(*options)
    target.do("hold 100")
    wait_until(lambda: cairn.total_so_far("live", "hold_blocks") == 100 * BLOCK)
    target.do("drop 60")
    wait_until(lambda: cairn.total_so_far("live", "hold_blocks") == 40 * BLOCK)
    assert dumps()[-1].reason == "timer"
    target.finish()


@pytest.mark.tsan
def test_sigusr1_takes_a_snapshot_of_that_moment(cairn, served):
    target = served(*NO_TIMER)
    for count, order in enumerate(["hold 50", "drop 20", "drop 0"], 1):
        target.do(order)
        target.process.send_signal(signal.SIGUSR1)
        wait_until(lambda: len(dumps(reason="request")) == count)
    target.finish()
    first, second, third = (dump.live for dump in dumps(reason="request"))
    assert (first - second, second - third) == (20 * BLOCK, 0) and not dumps(reason="timer")


@pytest.mark.parametrize("death", ["exit", "SIGKILL"])
def test_the_last_snapshot_has_all_that_came_before_the_end(cairn, served, death):
    target = served(*NO_TIMER)
    target.do("hold 500", "drop 123")
    if death == "exit":
        target.finish()
    else:
        os.kill(target.pid, signal.SIGKILL)
        assert target.process.wait() == 137
    last = dumps()[-1]
    assert (last.reason, last.end, last.flags) == ("last", "exit", {"from_startup", "disconnected"})
    assert cairn.total("live", "hold_blocks") == 377 * BLOCK


@pytest.mark.tsan
def test_stopping_takes_a_last_snapshot_and_the_program_goes_on(cairn, spawn, program):
    target = Program(spawn([program("served.c", "-D_GNU_SOURCE")],
                           env={"LD_PRELOAD": cairn.library}))
    record = spawn([cairn.path, "record", "-q", "--heap", "--exact", *NO_TIMER, "-p", target.pid])
    wait_until(lambda: target.do("churn 1000") or dumps())
    target.do("hold 70", "drop 30")
    record.terminate()
    assert record.wait() == 0
    last = dumps()[-1]
    assert (last.reason, last.end, last.flags) == ("last", "stopped", set())
    target.do("churn 100000", "hold 5")
    assert cairn.total("live", "hold_blocks") == 40 * BLOCK


def test_the_peak_is_true_though_no_snapshot_saw_it(cairn, program):
    cairn.record("--heap", *NO_TIMER, program("heap_peaks.c", "-D_GNU_SOURCE"))
    for metric, expected in ("peak", [MB, 5 * MB, 0]), ("live", [MB, 0, 4 * MB]):
        stacks = cairn.folded(metric)
        assert [total_in(stacks, name) for name in ("early", "brief", "late")] == expected


def test_killed_together_the_file_has_the_peak_with_names(cairn, served):
    target = served(*NO_TIMER)
    held = 0
    for count in 20000, 500, 700, 9000, 1000, 40000, 2000:
        target.do(f"hold {count}")
        held += count * BLOCK
        wait_until(lambda: cairn.total_so_far("peak", "hold_blocks") >= 0.95 * held)
    os.killpg(target.process.pid, signal.SIGKILL)
    target.process.wait()
    assert {dump.reason for dump in dumps()} == {"peak"}
    assert 0.95 * held <= cairn.total("peak", "hold_blocks") <= held
    assert "served.c:" in cairn.report()
    assert int(sql("select sum(size) from heap_profile_allocation")[0][0]) >= 0.95 * held


def test_perfetto_shows_a_named_flame_graph_at_the_right_time(cairn, program):
    subject = program("heap_peaks.c", "-D_GNU_SOURCE")
    start = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    cairn.record("--heap", "--exact", subject)
    end = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    rows = sql("""
        select process.name, heap_name, frame.name, sum(size),
               (select count(*) from thread where name = 'peak-maker'), min(ts), max(ts)
        from heap_profile_allocation allocation join process using (upid)
        join stack_profile_callsite site on site.id = allocation.callsite_id
        join stack_profile_frame frame on frame.id = site.frame_id
        where frame.name in ('early', 'brief', 'late') group by 1, 2, 3 order by 3""")
    assert [row[:5] for row in rows] == [
        [subject, "libc.malloc", name, str(size), "1"]
        for name, size in (("brief", 0), ("early", MB), ("late", 4 * MB))]
    # Dumps are stamped with the coarse clock, which a stalled machine leaves behind.
    assert all(start - 10**10 < int(ts) < end + 10**10 for row in rows for ts in row[5:])


def test_statistics_and_the_histogram_of_unwinding_times(cairn, program):
    cairn.record("--heap", "--exact", "--heaps", "libc.malloc", *NO_TIMER, program(STACKS), "300")
    last = dumps()[-1]
    errors, samples, map_reads, total_us = (last.stats[number] for number in (1, 2, 3, 5))
    assert (errors, samples) == (0, 300) and map_reads > 0
    buckets = last.stats.inside(4, 1)
    assert [(bucket[1], bucket[2]) for bucket in buckets] == \
        [(1 << bits, None) for bits in range(19)] + [(None, 1)]
    assert 0 < sum(bucket[3] << bits >> 1 for bits, bucket in enumerate(buckets)) <= total_us
    seen = dict(sql(f"select name, value from stats where idx = {last.pid}"))
    assert (seen["heapprofd_unwind_samples"], seen["heapprofd_unwind_time_us"],
            seen["heapprofd_client_disconnected"]) == ("300", str(total_us), "1")


@pytest.mark.plain
def test_a_large_dump_is_split_and_perfetto_joins_it(cairn, program):
    count = 40000
    Path("at_max.txt").write_text("""data_sources { config { name: "android.heapprofd"
        heapprofd_config { sampling_interval_bytes: 1 block_client: true dump_at_max: true } } }""")
    cairn.record("--config", "at_max.txt", program(STACKS), str(count))
    parts = [part for packet in packets.read_packets(TRACE) for part in packet.all(PROFILE_PACKET)]
    assert len(parts) > 1 and all(300_000 < len(part) < 450_000 for part in parts[:-1])
    assert [(part[7], part[6]) for part in map(packets.Message, parts)] == \
        [(index, 1 if index + 1 < len(parts) else None) for index in range(len(parts))]
    assert sql("select count(*), sum(size) from heap_profile_allocation") == \
        [[str(count), str(32 * count)]]


@pytest.mark.tsan
def test_exec_frees_the_first_programs_blocks(cairn, program):
    cairn.record("--heap", program("heap_generations.c"), "exec")
    first, second = dumps(reason="last")
    assert first.pid == second.pid and first.program != second.program
    assert [(dump.end, dump.peak, dump.live) for dump in (first, second)] == \
        [("exec", MB, 0), ("exit", 2 * MB, 2 * MB)]
    assert sql("select sum(size), sum(max(size, 0)) from heap_profile_allocation") == \
        [[str(2 * MB), str(3 * MB)]]


@needs_root
def test_two_processes_with_one_pid_stay_apart(cairn, program):
    run(["unshare", "-pf", "--mount-proc", cairn.path, "record", "--heap",
         program("heap_generations.c"), "reuse"])
    assert [(dump.name, dump.end, dump.live) for dump in dumps(pid=5000, reason="last")] == \
        [("first", "exit", MB), ("second", "exit", 2 * MB)]
    assert [cairn.total("live", "leak", "--process", name) for name in ("first", "second")] == \
        [MB, 2 * MB]
    assert sql("select sum(size) from heap_profile_allocation") == [[str(3 * MB)]]


@pytest.mark.tsan
def test_many_short_processes_each_get_a_complete_profile(cairn, program):
    loop = f"for i in $(seq 25); do {program(STACKS)} 10; done"
    cairn.record("--heap", "--exact", "sh", "-c", f"{loop} & {loop} & {loop}; wait")
    assert [dump.live for dump in dumps(name="stacks", end="exit")] == [320] * 75
    live = cairn.json("live", "--process", "stacks")
    assert live["quality"]["complete_stacks"] == 750 and cairn.total("live", "main") >= 75 * 320


def starve(record):
    """Holds the engine up for one of the periods by which it judges pressure."""
    freeze(record)
    time.sleep(0.25)
    size = os.path.getsize(TRACE)
    record.send_signal(signal.SIGCONT)
    wait_until(lambda: os.path.getsize(TRACE) > size)


@pytest.mark.plain
@pytest.mark.parametrize("chosen", [(), ("-i", "4K")], ids=["default", "chosen"])
def test_lasting_pressure_widens_only_the_default_interval(cairn, spawn, program, chosen):
    record = spawn([cairn.path, "record", "-q", "--heap", "--ring-size", "8K", "--dump-every",
                    "10ms", *chosen, program("record_worker.c")])
    ready_pid(record)
    wait_until(dumps)
    while True:
        for _ in range(7):
            starve(record)
        if chosen or dumps()[-1].interval > 4096:
            break
    record.communicate()
    last = dumps()[-1]
    assert (last.end, last.first_interval, last.interval > 4096) == ("exit", 4096, not chosen)
    assert ("interval was widened" in cairn.report()) == (not chosen)
    assert cairn.json("allocated")["quality"]["lost"] == 0


@pytest.mark.plain
def test_near_max_size_snapshots_thin_out_and_the_last_is_exact(cairn, served):
    target = served("--max-size", "128K", "--dump-every", "1ms")
    wait_until(lambda: target.do("hold 1", "drop 1") or dumps() and dumps()[-1].thinned)
    target.do("hold 4321")
    target.finish()
    assert os.path.getsize(TRACE) <= 128 << 10 and dumps()[-1].end == "exit"
    assert cairn.total("live", "hold_blocks") == 4321 * BLOCK
    assert "thinned out" in cairn.report()


def await_applied(record):
    """Waits until the engine has applied all that the waiting program has sent."""
    count = len(dumps(reason="request"))
    record.send_signal(signal.SIGUSR1)
    wait_until(lambda: len(dumps(reason="request")) > count)


@pytest.mark.plain
def test_a_live_block_takes_at_most_48_bytes_of_the_engines_memory(cairn, spawn, program):
    count = 2_000_000
    record = spawn([cairn.path, "record", "-q", "--heap", "--exact", program("heap_blocks.c"),
                    count])
    assert record.stdout.readline() == "ready\n"
    wait_until(lambda: cairn.total_so_far("live", "hold_blocks"))
    before = status_number(record.pid, "RssAnon")
    assert ask(record) == "holding"
    await_applied(record)
    assert (status_number(record.pid, "RssAnon") - before) * 1024 <= 48 * count
    record.communicate("\n")
    assert cairn.total("peak", "hold_blocks") == 16 * (count + 1)
    assert cairn.total("live", "hold_blocks") == 16


@pytest.mark.plain
def test_ended_processes_leave_nothing_behind(cairn, spawn, program):
    script = "while echo done; read line; do for i in $(seq 20); do $0 500; done; done"
    record = spawn([cairn.path, "record", "-q", "--heap", "--exact", "sh", "-c", script,
                    program(STACKS)])
    assert record.stdout.readline() == "done\n"
    memory, descriptors = [], []
    for _ in range(6):
        assert ask(record) == "done"
        await_applied(record)
        memory.append(status_number(record.pid, "RssAnon"))
        descriptors.append(descriptor_count(record.pid))
    # A leak shows in every round, and loading debug files only in some. A ledger has over 150 KiB.
    assert min(b - a for a, b in zip(memory, memory[1:])) < 20 * 50
    assert min(b - a for a, b in zip(descriptors, descriptors[1:])) < 15


def test_an_allocator_in_a_descendant_is_explained_once(cairn, program):
    own = program("memory_causes.c", "-l:libjemalloc_pic.a", "-lm")
    said = cairn.record("--heap", "--exact", "sh", "-c", f"{own} small; {own} small; :").stderr
    assert said.count("has an allocator linked into it") == 1 and "memory_causes (pid" in said


@pytest.mark.plain
@pytest.mark.parametrize("spare", range(6))
def test_with_few_descriptors_left_a_process_is_profiled_or_named(cairn, spawn, program, spare):
    record = spawn([cairn.path, "record", "-q", "--heap", "--exact", "sh", "-c",
                    "$0 1; echo ready; read line; $0 10; exit 9", program(STACKS)])
    assert record.stdout.readline() == "ready\n"
    wait_until(lambda: dumps(name="stacks", end="exit"))
    limit = descriptor_count(record.pid) + spare
    resource.prlimit(record.pid, resource.RLIMIT_NOFILE, (limit, limit))
    _, said = record.communicate("\n")
    assert record.returncode == 9 and "buffer_corrupted" not in said
    assert dumps(end="exit", live=320) or ("heap of stacks (pid" in said and "ulimit -n" in said)
