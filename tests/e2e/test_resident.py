"""Where the resident memory is, and what is said when a process is killed."""
import json
import os
import signal
from pathlib import Path

import pytest

from support.cairn import import_errors, sql
from support.dialogue import ask
from support.paths import WORKLOADS
from support.processes import PATIENCE_S, needs_root, status_number

MIB = 1 << 20
TOTAL = 64 * MIB
# A leak is told from a level heap by its course, which a stalled machine can flatten.
BLOCKS, MAPPINGS = {"leak", "live"}, {"mmap-leak", "mmap"}


def accounts(cairn, *arguments):
    found = json.loads(cairn.report("-f", "json", *arguments))["resident_memory"]
    for account in found:
        assert sum(account["parts"].values()) == account["resident"]
    return found


def start_waiting(cairn, spawn, program, way, before=(), shell=()):
    """Returns cairn's process, and the pid of the program, which has grown."""
    recorder = spawn([*before, cairn.path, "record", "--heap", "--", *shell,
                      program("memory_causes.c"), way, "wait"])
    return recorder, int(recorder.stdout.readline())


def account_when_grown(cairn, program, way, *options, **run_options):
    cairn.record("--heap", *options, "--", program("memory_causes.c"), way, "wait", **run_options)
    return accounts(cairn, "--at", "grown")[0]


@pytest.mark.parametrize("way, causes, part, size", [
    ("small", BLOCKS, "malloc_live", TOTAL),
    ("large", BLOCKS, "malloc_live", TOTAL),
    ("arenas", BLOCKS, "malloc_live", TOTAL),
    ("tiny", {"leak", "overhead"}, "allocator_held", TOTAL * 3 // 4),
    ("mmap", MAPPINGS, "mappings", TOTAL),
    ("fragment", {"fragmentation"}, "allocator_held", TOTAL),
    ("pool", {"pool"}, "mappings", TOTAL),
    ("stacks", {"stacks"}, "stacks", 48 * MIB),
    ("globals", {"globals"}, "globals", TOTAL),
])
def test_the_cause_is_named(cairn, program, way, causes, part, size):
    account = account_when_grown(cairn, program, way)
    assert account["cause"] in causes
    assert account["parts"][part] == pytest.approx(size, 0.15)
    assert account["parts"]["remainder"] < account["resident"] * 0.05


@pytest.mark.plain  # A sanitized cairn cannot start with an allocator preloaded.
@pytest.mark.parametrize("allocator", ["libjemalloc.so.2", "libtcmalloc.so.4", "libmimalloc.so.2"])
@pytest.mark.parametrize("way, causes", [("small", BLOCKS), ("fragment", {"fragmentation"})])
def test_other_allocators_are_explained_too(cairn, program, allocator, way, causes):
    account = account_when_grown(cairn, program, way, env={"LD_PRELOAD": allocator})
    assert account["cause"] in causes
    assert account["parts"]["mappings"] < MIB
    assert account["parts"]["remainder"] < account["resident"] * 0.05


def test_what_is_not_known_is_not_guessed(cairn, program):
    account = account_when_grown(cairn, program, "unseen")
    assert account["cause"] == "unknown"
    assert account["parts"]["remainder"] == pytest.approx(TOTAL, 0.15)


def test_mappings_are_known_without_their_heap(cairn, program):
    account = account_when_grown(cairn, program, "mmap", "--heaps", "libc.malloc")
    assert account["parts"]["mappings"] == pytest.approx(TOTAL, 0.15)


def test_64_gigabytes_of_addresses_are_sampled_and_not_taken_for_memory(cairn, program):
    account = account_when_grown(cairn, program, "reserve")
    assert account["estimated"] and account["mappings_reserved"] == 64 << 30
    assert account["parts"]["mappings"] == pytest.approx(8 * MIB, abs=4 * MIB)
    assert account["cause"] in BLOCKS


def test_the_overview_says_fragmentation_of_a_program_that_has_ended(cairn, program):
    cairn.record("--heap", "--", program("memory_causes.c"), "fragment")
    overview = " ".join(cairn.report().split())
    assert "Cause: fragmentation, not a leak" in overview
    assert "live malloc blocks" in overview and "remainder" in overview


@pytest.mark.plain
@pytest.mark.parametrize("command", [["/usr/bin/python3", WORKLOADS / "objects.py", "1"],
                                     ["g++", "-fsyntax-only", WORKLOADS / "templates.cc"]])
def test_real_programs_leave_little_unexplained(cairn, command):
    cairn.record("--heap", "--", *command)
    account = accounts(cairn)[0]
    assert account["parts"]["remainder"] < account["resident"] * 0.1


@pytest.mark.tsan
def test_perfetto_gets_the_kernels_counters(cairn, spawn, program):
    recorder, pid = start_waiting(cairn, spawn, program, "small")
    anonymous = status_number(pid, "RssAnon") << 10
    ask(recorder)
    assert recorder.wait(PATIENCE_S) == 0
    highest = dict(sql("""select track.name, cast(max(value) as int) from counter
        join process_counter_track as track on track.id = track_id group by 1"""))
    assert {"mem.rss", "mem.rss.anon", "mem.rss.file", "mem.rss.shmem", "mem.swap"} <= set(highest)
    assert int(highest["mem.rss.anon"]) == pytest.approx(anonymous, 0.1)
    assert not import_errors()


def summary_of(recorder, status):
    _, said = recorder.communicate(timeout=PATIENCE_S)
    assert recorder.returncode == status, said
    return " ".join(said.replace("cairn:", "").split())


def with_kill_count(count):
    """A prefix for commands that see this count of the out-of-memory killer's victims."""
    Path("vmstat").write_text(f"nr_free_pages 1\noom_kill {count}\n")
    return ["unshare", "--mount", "sh", "-ec",
            'mount --bind vmstat /proc/vmstat; mount -t tmpfs none /sys/fs/cgroup; exec "$@"', "-"]


def count_one_more_kill():
    with open("vmstat", "r+") as counts:
        counts.write("nr_free_pages 1\noom_kill 8\n")


@needs_root
@pytest.mark.parametrize("killer, words", [("sigkill", "SIGKILL"), ("oom", "out-of-memory")])
def test_the_summary_shows_what_a_killed_process_held(cairn, spawn, program, killer, words):
    recorder, pid = start_waiting(cairn, spawn, program, "small", before=with_kill_count(7))
    if killer == "oom":
        count_one_more_kill()
    os.kill(pid, signal.SIGKILL)
    summary = summary_of(recorder, 128 + signal.SIGKILL)
    assert words in summary and "leak_blocks" in summary and "live malloc blocks" in summary
    account = accounts(cairn)[0]
    assert account["killed_by"] == killer
    assert account["parts"]["malloc_live"] == pytest.approx(TOTAL, 0.15)


@needs_root
def test_a_victim_that_is_not_cairns_child_is_found(cairn, spawn, program):
    recorder, pid = start_waiting(cairn, spawn, program, "mmap", before=with_kill_count(7),
                                  shell=["sh", "-c", '"$@"; exit 3', "-"])
    count_one_more_kill()
    os.kill(pid, signal.SIGKILL)
    summary = summary_of(recorder, 3)
    assert "out-of-memory" in summary and "own mappings" in summary
    assert [each["pid"] for each in accounts(cairn) if each["killed_by"] == "oom"] == [pid]
