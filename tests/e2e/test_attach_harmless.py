"""An attach leaves the program as it was, whatever that was doing."""
import os
import random
import re
import signal
import struct
import time
from pathlib import Path

import pytest

from support.attaching import MIB, await_state, finish, has_ring, maps, obey, start_recording, tell
from support.dialogue import ready_pid
from support.processes import (descriptor_count, needs_root, stat_fields, status_number,
                               wait_until)

pytestmark = needs_root

RELEASED = ["read", "fgetc", "recv", "recv-timeout", "write", "accept", "open", "flock", "semop",
            "sem_wait", "wait", "sigtimedwait", "sigsuspend", "pause", "poll", "ppoll", "select",
            "epoll_wait", "epoll_pwait", "handler"]
SPINS = ["registers", "malloc", "big-malloc", "memcpy", "printf", "loader", "fork"]
TIMED = ["usleep", "nanosleep", "futex", "poll", "ppoll", "select", "epoll_wait", "epoll_pwait",
         "epoll_pwait2", "sigtimedwait"]


def start_blocked(spawn, program, *arguments):
    process = spawn([program("attach_blocked.c"), *arguments])
    await_state(ready_pid(process), "S")
    return process


def pids(processes):
    return ",".join(str(process.pid) for process in processes)


def test_blocked_calls_go_on_waiting_and_then_succeed(cairn, spawn, program):
    targets = {kind: start_blocked(spawn, program, kind) for kind in RELEASED}
    arguments = ["--heap", "--no-children", "-p", pids(targets.values())]
    cairn.record("-d", "10ms", *arguments)
    record = start_recording(cairn, spawn, *arguments)
    for kind, target in targets.items():
        await_state(target.pid, "S")
        assert tell(target).isdigit() and target.wait() == 0, kind
    finish(record)
    assert cairn.total("live", "leak_afterwards") == len(RELEASED) * MIB


def test_sleeps_are_not_cut_short(cairn, spawn, program):
    targets = {kind: start_blocked(spawn, program, kind, 2000) for kind in TIMED}
    cairn.record("--heap", "-d", "10ms", "-p", pids(targets.values()))
    for kind, target in targets.items():
        assert int(target.stdout.readline() or 0) >= 2000, kind


@pytest.mark.skipif(not Path("/proc/self/sched").exists(), reason="needs scheduler statistics")
@pytest.mark.parametrize("kind", ["epoll_wait", "epoll_pwait2", "sigtimedwait"])
def test_a_timeout_does_not_start_again(cairn, spawn, program, kind):
    start = time.monotonic()
    target = start_blocked(spawn, program, kind)

    def timeout_ms():
        await_state(target.pid, "S")
        call = wait_until(lambda: Path(f"/proc/{target.pid}/syscall").read_text().split()[3:])
        argument = int(call[kind != "sigtimedwait"], 16)
        if kind == "epoll_wait":
            return argument
        with open(f"/proc/{target.pid}/mem", "rb", buffering=0) as memory:
            seconds, nanoseconds = struct.unpack("qq", os.pread(memory.fileno(), 16, argument))
        return seconds * 1000 + nanoseconds / 1e6
    whole = timeout_ms()
    wait_until(lambda: cairn.record("--heap", "--no-children", "-d", "10ms", "-p", target.pid)
               and timeout_ms() < whole)
    assert whole - timeout_ms() <= (time.monotonic() - start) * 1000


def test_a_call_that_a_stop_would_cut_short_is_left_alone(cairn, spawn, program):
    target = start_blocked(spawn, program, "long-write")
    said = cairn.record("--heap", "--no-children", "-p", target.pid, status=125).stderr
    assert "a system call that a stop could cut short" in said and "hint:" in said
    assert tell(target).isdigit()


def test_errno_and_dlerror_are_kept(cairn, spawn, program):
    target = spawn([program("attach_subject.c")])
    pid = ready_pid(target)
    assert tell(target, "errors") == "waiting"
    await_state(pid, "S")
    cairn.record("--heap", "-d", "10ms", "-p", pid)
    obey(target, "")


@pytest.mark.parametrize("handlers", [["die-of-urg"], ["die-of-urg", "die-of-winch"]])
def test_no_handler_runs_for_a_signal_of_cairns(cairn, spawn, program, handlers):
    target = spawn([program("attach_subject.c")])
    pid = ready_pid(target)
    obey(target, *handlers)
    record = start_recording(cairn, spawn, "--heap", "-p", pid)
    obey(target, "")
    finish(record)
    assert cairn.total("live", "leak_directly") == MIB


def end_spinner(target):
    """Returns how many signals it has counted."""
    target.terminate()
    out, err = target.communicate()
    assert target.returncode == 0, err
    return int(out)


@pytest.mark.parametrize("way, flags", [
    *[(way, "") for way in SPINS], ("malloc", "-Wl,--no-as-needed -ljemalloc")])
def test_a_program_that_never_waits(cairn, spawn, program, way, flags):
    target = spawn([program("attach_spinner.c", *flags.split()), way])
    arguments = ["--heap", "--no-children", "-i", "1M", "-p", ready_pid(target)]
    cairn.record("-d", "10ms", *arguments)
    record = start_recording(cairn, spawn, *arguments)
    end_spinner(target)
    finish(record)
    assert "libcairn" not in "".join(cairn.folded("allocated"))
    if way != "big-malloc":  # Its flood of samples may end the profile.
        assert cairn.total("live", "leak_afterwards") == MIB


def test_no_signal_is_lost(cairn, spawn, program):
    target = spawn([program("attach_spinner.c"), "registers"])
    pid, sent = ready_pid(target), 0

    def pending():
        return re.search(r"ShdPnd:\s*0*[1-9a-f]", Path(f"/proc/{pid}/status").read_text())
    for _ in range(10):
        record = spawn([cairn.path, "record", "--heap", "-d", "1ms", "-p", pid])
        while record.poll() is None:
            for _ in range(3):
                os.kill(pid, signal.SIGRTMIN)
            sent += 3
            wait_until(lambda: not pending())
        assert record.returncode == 0, record.stderr.read()
    assert end_spinner(target) == sent


def test_a_stopped_process_stays_stopped_and_keeps_its_signals(cairn, spawn, program):
    for way in "registers", "malloc", "printf":
        target = spawn([program("attach_spinner.c"), way])
        pid = ready_pid(target)
        target.send_signal(signal.SIGSTOP)
        await_state(pid, "T")
        target.send_signal(signal.SIGRTMIN)
        record = spawn([cairn.path, "record", "--heap", "-i", "1M", "-p", pid])
        record.said = record.stderr.readline()
        await_state(pid, "T")
        if "recording to" not in record.said:
            # It was stopped where it cannot be led out of the allocator without a system call.
            assert way != "registers" and "kill -CONT" in record.stderr.read()
        else:
            assert has_ring(pid)
            finish(record)
        assert stat_fields(pid)[0] == "T"
        target.send_signal(signal.SIGCONT)
        assert end_spinner(target) == 1


def test_a_process_that_was_stopped_in_a_wait(cairn, spawn, program):
    target = start_blocked(spawn, program, "poll")
    target.send_signal(signal.SIGSTOP)
    await_state(target.pid, "T")
    record = start_recording(cairn, spawn, "--heap", "--no-children", "-p", target.pid)
    await_state(target.pid, "T")
    target.send_signal(signal.SIGCONT)
    assert tell(target).isdigit()
    finish(record)
    assert cairn.total("live", "leak_afterwards") == MIB


def kill_while_it_holds(record, pid, stops):
    """Kills cairn when the thread has made about that many stops for it."""
    goal = status_number(pid, "voluntary_ctxt_switches") + stops
    while record.poll() is None and status_number(pid, "voluntary_ctxt_switches") < goal:
        pass
    record.kill()
    record.wait()


@pytest.mark.parametrize("source, way", [("attach_spinner.c", "registers"),
                                         ("attach_blocked.c", "read"),
                                         ("attach_blocked.c", "sigsuspend")])
def test_cairn_may_be_killed_while_it_holds_a_thread(cairn, spawn, program, source, way):
    for stops in random.Random(1).sample(range(1, 60), 8):
        target = spawn([program(source), way])
        pid = ready_pid(target)
        descriptors = descriptor_count(pid)
        arguments = ["--heap", "--no-children", "-d", "1ms", "-p", pid]
        kill_while_it_holds(spawn([cairn.path, "record", *arguments]), pid, stops)
        cairn.record(*arguments)
        assert descriptor_count(pid) == descriptors
        if way == "registers":
            end_spinner(target)
        else:
            assert tell(target).isdigit() and target.wait() == 0


@pytest.mark.plain
@pytest.mark.timeout(900)
@pytest.mark.parametrize("is_dormant, cycles", [(False, 200), (True, 30)])
def test_cycles_leave_a_busy_program_correct_and_flat(cairn, spawn, program, is_dormant, cycles):
    target = spawn([program("attach_busy.c")], env={"LD_PRELOAD": cairn.library * is_dormant})
    pid = ready_pid(target)

    def cycle(count):
        for _ in range(count):
            cairn.record("-q", "--heap", "-d", "10ms", "-p", pid)
        assert tell(target) == "paused"
        use = (descriptor_count(pid), status_number(pid, "Threads"),
               len(maps(pid).splitlines()), status_number(pid, "VmRSS"))
        assert tell(target) == "working"
        return use
    *before, mappings, resident = cycle(10)
    *after, later_mappings, later_resident = cycle(cycles - 10)
    assert after == before and later_mappings < mappings + 30 and later_resident < resident + 3000
    assert target.communicate() == ("", "") and target.returncode == 0
