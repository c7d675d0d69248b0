"""CPU sampling with perf events: what is sampled, how often, and what is said of the rest.

A stalled machine can make any ring overflow, so no test of a clock event expects that none did.
"""
import os
import shutil
import signal
from pathlib import Path

import pytest

from support.cairn import import_errors, sql, total_in
from support.cpu import assert_shares, calls, holding, notes, ordinary_user, run_as, share_of
from support.paths import WORKLOADS, missing
from support.processes import PATIENCE_S, needs_root, run, stat_fields, wait_until

ONE_CPU = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
FAMILY = "in_thread", "in_child", "in_late_thread", "in_late_child"


@pytest.fixture
def work(program):
    return program("cpu_work.c")


def taken(cairn):
    quality = cairn.json("cpu")["quality"]
    return quality["samples"] + quality["lost"]


def tell(process):
    process.stdin.write("\n")
    process.stdin.flush()
    assert process.stdout.readline() == "done\n"


def start_recording(cairn, spawn, subject, *options, **who):
    """Returns once the running process is being sampled."""
    assert subject.stdout.readline() == "ready\n"
    record = spawn([cairn.path, "record", "--cpu", "-p", subject.pid, *options], **who)
    while "recording" not in (line := record.stderr.readline()):
        assert line
    return record


def follow(cairn, spawn, command, *options, **who):
    subject = spawn(command, **who)
    return subject, start_recording(cairn, spawn, subject, *options, **who)


def stop(record):
    record.send_signal(signal.SIGINT)
    _, errors = record.communicate(timeout=PATIENCE_S)
    assert record.returncode == 0, errors


@pytest.mark.parametrize("who", ["caller", "user"])
def test_known_shares_are_measured_and_perfetto_counts_the_same(cairn, work, who):
    cairn.record("--cpu", work, "shares", "2", **run_as(who))
    folded = cairn.folded("cpu")
    assert_shares(folded, points=3)
    assert not import_errors()
    assert sql("select count(*) from perf_sample where callsite_id is not null") == \
        [[str(sum(folded.values()))]]
    assert 700 < taken(cairn) < 6000


@pytest.mark.tsan
def test_a_sample_has_its_cpu_thread_mode_and_unwind_error(cairn, work):
    cairn.record("--cpu", *ONE_CPU, work, "deep", "0.3")
    rows = sql("select cpu, thread.name, cpu_mode, unwind_error from perf_sample "
               "join thread using (utid) group by 1, 2, 3, 4 order by count(*) desc")
    assert rows[0] == [ONE_CPU[-1], "cpu_work", "user", "memory_invalid"]


@pytest.mark.parametrize("options", [["-F", "100"], ["-e", "task-clock", "-c", "10000000"]])
def test_the_rate_can_be_chosen(cairn, work, options):
    cairn.record("--cpu", *options, work, "shares", "0.6")
    assert 20 < taken(cairn) < 200


@needs_root
def test_a_software_event_is_counted_exactly(cairn, work):
    cairn.record("--cpu", "-e", "page-faults", "-c", "200", *ONE_CPU, work, "faults", "0")
    assert cairn.total("cpu", "touch_pages") in (50, 51)
    assert "page-faults" in cairn.report("-m", "cpu")


@needs_root
def test_a_tracepoint_is_sampled_each_time(cairn):
    if run(["unshare", "--mount", "true"], status=None).returncode:
        missing("the right to create namespaces")
    script = 'cd /sys/kernel; mountpoint -q tracing || mount -t tracefs none tracing; cd - && "$@"'
    record = ["unshare", "--mount", "sh", "-ec", script, "-", cairn.path, "record", "--cpu", "-e"]
    run([*record, "sched:sched_process_fork", "sh", "-c", "(:); (:); (:); :"])
    assert cairn.json("cpu")["total"] == 3
    assert "no tracepoint" in run([*record, "sched:nothing", "true"], status=125).stderr


def test_an_unknown_event_is_refused_with_those_that_work(cairn):
    errors = cairn.record("--cpu", "-e", "nonsense", "true", status=125).stderr
    assert "no event named 'nonsense'" in errors and "page-faults" in errors


@needs_root
def test_kernel_frames_are_named_and_joined_to_the_programs(cairn, work):
    for _ in "listed", "cached":
        cairn.record("--cpu", work, "calls", "0.4")
        in_kernel = holding(cairn.folded("cpu"), "do_syscall_64")
        assert share_of(in_kernel, calls("main", "system_calls", "syscall")) > 0.3
        assert "kernel time" not in notes(cairn)


def test_a_user_is_told_that_kernel_time_is_not_shown(cairn, work):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 2:
        pytest.skip("any user may sample the kernel here")
    cairn.record("--cpu", work, "calls", "0.2", **ordinary_user())
    assert not cairn.total("cpu", "do_syscall_64")
    assert "kernel time is not shown" in notes(cairn)
    assert "kernel" in cairn.record("--cpu", "-e", "cs", "true", status=125,
                                    **ordinary_user()).stderr


def test_a_user_whose_locked_memory_is_used_up_is_told_so(cairn, spawn, work):
    user = ordinary_user(locked_bytes=(36 << 10) * os.cpu_count())
    follow(cairn, spawn, [work, "told", "0"], "-o", "first.pftrace", **user)
    assert "ulimit -l" in cairn.record("--cpu", "true", status=None, **user).stderr


@pytest.mark.tsan
def test_threads_and_children_are_followed(cairn, work):
    cairn.record("--cpu", work, "family", "0.3", input="\n\n")
    folded = cairn.folded("cpu")
    assert all(total_in(folded, name) for name in FAMILY)
    early = cairn.folded("cpu", "--thread", "early")
    assert [name for name in FAMILY if total_in(early, name)] == ["in_thread"]


@pytest.mark.tsan
@pytest.mark.parametrize("who, options, expected", [
    ("caller", [], FAMILY), ("user", [], FAMILY),
    ("caller", ["--no-children"], ("in_thread", "in_late_thread"))])
def test_a_running_process_is_sampled(cairn, spawn, work, who, options, expected):
    subject, record = follow(cairn, spawn, [work, "family", "0.3"], *options, **run_as(who))
    tell(subject)
    stop(record)
    folded = cairn.folded("cpu")
    assert tuple(name for name in FAMILY if total_in(folded, name)) == expected
    assert share_of(holding(folded, "in_thread"), calls("thread_main", "in_thread")) > 0.95


def test_another_users_process_is_refused(cairn, spawn, work):
    subject = spawn([work, "told", "0"])
    errors = cairn.record("--cpu", "-p", subject.pid, status=125, **ordinary_user()).stderr
    assert "sudo" in errors


@needs_root
@pytest.mark.tsan
def test_no_sample_taken_before_the_stop_is_dropped(cairn, spawn, work):
    subject, record = follow(cairn, spawn, [*ONE_CPU, work, "told-faults", "0"],
                             "-e", "page-faults", "-c", "500")
    tell(subject)
    stop(record)
    assert cairn.total("cpu", "touch_pages") in (20, 21)


def test_what_the_kernel_lost_is_counted_and_shown(cairn, spawn, work):
    subject, record = follow(cairn, spawn, [*ONE_CPU, work, "told", "0.6"])
    record.send_signal(signal.SIGSTOP)
    wait_until(lambda: all((stat_fields(tid) or "T")[0] == "T"
                           for tid in os.listdir(f"/proc/{record.pid}/task")))
    tell(subject)
    record.send_signal(signal.SIGCONT)
    tell(subject)
    stop(record)
    assert cairn.json("cpu")["quality"]["lost"] > 100
    assert 400 < taken(cairn) < 3600
    assert "records were lost" in cairn.report("-m", "cpu")


@pytest.mark.parametrize("options, expected", [
    (["--include-cmdline", "ke*"], {"kept"}), (["--exclude-cmdline", "left"], {"kept"}),
    (["--include-cmdline", "/*/left"], {"left"}),
    (["--include-cmdline", "*t", "--exclude-cmdline", "kept"], {"left"})])
def test_filters_by_command_line(cairn, folder, work, options, expected):
    for name in "kept", "left":
        shutil.copy(work, name)
    script = f"{folder}/kept shares 0.3; {folder}/left shares 0.3"
    cairn.record("--cpu", *options, "sh", "-c", script)
    assert {stack.split(";")[0] for stack in holding(cairn.folded("cpu"), "half")} == expected


@pytest.mark.parametrize("option, in_parent", [("--include-pid", True), ("--exclude-pid", False)])
def test_filters_by_pid(cairn, spawn, work, option, in_parent):
    subject = spawn([work, "family", "0.2"])
    record = start_recording(cairn, spawn, subject, option, subject.pid)
    tell(subject)
    stop(record)
    folded = cairn.folded("cpu")
    assert bool(total_in(folded, "in_thread")) == in_parent
    assert bool(total_in(folded, "in_child")) != in_parent


def test_samples_that_fall_short_of_the_cpu_time_are_remarked_on(cairn, work):
    cairn.record("--cpu", "-c", "60000000000", work, "shares", "0.5")
    assert "the samples account for only" in notes(cairn)


def test_time_inside_the_client_is_cairns_own(cairn, program):
    cairn.record("--exact", program(WORKLOADS / "churn.c"), "1000000")
    folded = cairn.folded("cpu")
    assert share_of(folded, lambda frames: "[cairn]" in frames) > 0.1
    assert not any(";session_" in stack for stack in folded)
    overview = cairn.report("--top", "10")
    assert "Heap:" in overview and "CPU:" in overview and "[cairn]" in overview
