"""Where perf events are forbidden: the heap alone by default, and timers on request."""
import pytest

from support.cairn import import_errors
from support.cpu import (assert_shares, calls, holding, is_complete, notes, ordinary_user,
                         share_of)
from support.processes import run


@pytest.fixture
def record(cairn, program):
    def forbidden(*arguments, **options):
        return run([program("forbid_perf.c"), cairn.path, "record", *arguments], **options)
    return forbidden


@pytest.fixture
def work(program):
    return program("cpu_work.c", "-fno-builtin")


def test_the_heap_is_still_recorded_and_two_remedies_are_given(cairn, record):
    errors = record("ls").stderr
    assert "recording the heap only" in errors
    assert "seccomp" in errors and "--cpu" in errors
    assert cairn.json("allocated")["total"] > 0


def test_timers_measure_known_shares(cairn, record, work):
    done = record("--cpu", work, "shares", "2", **ordinary_user())
    assert "timers" in done.stderr and "timers" in notes(cairn)
    folded = cairn.folded("cpu")
    # A timer fires only on the scheduler's tick, which is as long as the shortest turn.
    assert_shares(folded, points=12)
    assert 1000 < sum(folded.values()) < 4000
    assert not import_errors()


@pytest.mark.tsan
def test_timers_follow_threads_forks_and_exec_beside_the_heap(cairn, record, work):
    record("--heap", "--cpu", "sh", "-c", f"{work} family 0.3; :", input="\n\n")
    folded = cairn.folded("cpu")
    for name in "in_thread", "in_child", "in_late_thread", "in_late_child":
        assert share_of(holding(folded, name), is_complete) > 0.9
    assert cairn.json("allocated")["total"] > 0


def test_timers_unwind_awkward_places_and_any_depth(cairn, record, work):
    record("--cpu", work, "edges", "1")
    assert share_of(cairn.folded("cpu"), calls("main", "edges")) > 0.9
    record("--cpu", work, "deep", "0.3")
    assert share_of(holding(cairn.folded("cpu"), "at_bottom"),
                    calls("main", *["descend"] * 81, "at_bottom")) > 0.9


def test_timers_obey_the_filters(cairn, record, work):
    record("--cpu", "--exclude-cmdline", "cpu_w*", "sh", "-c", f"{work} shares 0.2; :")
    assert not cairn.total_so_far("cpu", "half")


def test_what_timers_cannot_do_is_refused(record, program, spawn, work):
    static = program("cpu_work.c", "-static")
    assert "statically linked" in record("--cpu", static, "shares", "0", status=125).stderr
    assert "perf events" in record("--cpu", "-e", "page-faults", "true", status=125).stderr
    subject = spawn([work, "told", "0"])
    assert "perf events" in record("--cpu", "-p", subject.pid, status=125).stderr
