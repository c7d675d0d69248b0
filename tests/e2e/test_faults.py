"""Whatever befalls the engine, the program is not harmed and what was written still opens."""
import os
import random
import resource
import signal
import time
from pathlib import Path

import pytest

from support.cairn import TRACE, sql
from support.dialogue import ask, await_words, ready_pid
from support.processes import is_running, needs_root, run, status_number, wait_until


@pytest.fixture
def recorded(cairn, spawn, program):
    """Starts the worker under cairn, and returns once the file has a snapshot."""
    def start(*options):
        record = spawn([cairn.path, "record", "-q", "--dump-every", "50ms", *options,
                        program("record_worker.c")])
        pid = ready_pid(record)
        wait_until(lambda: cairn.total_so_far("allocated", "work"))
        return record, pid
    return start


def finish_unharmed(record):
    assert ask(record) == "worked"
    record.stdin.close()
    assert record.stdout.read() == "done\n"
    return record.wait()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("victim", ["engine", "program"])
def test_sigkill_at_any_moment(cairn, recorded, victim, seed):
    record, pid = recorded(*["--exact"] * (seed == 0))
    time.sleep(random.Random(seed).uniform(0, 0.1))
    os.kill(record.pid if victim == "engine" else pid, signal.SIGKILL)
    if victim == "engine":
        finish_unharmed(record)
    else:
        assert record.wait() == 137
    assert cairn.total("allocated", "work") > 0
    if seed == 1 and victim == "engine":
        assert int(sql("select count(*) from heap_profile_allocation")[0][0]) > 0


@pytest.mark.tsan
def test_sigstop_of_either_at_any_moment(cairn, recorded):
    record, pid = recorded()
    moments = random.Random(7)
    for victim in [record.pid, pid] * 4:
        os.kill(victim, signal.SIGSTOP)
        time.sleep(moments.uniform(0, 0.05))
        os.kill(victim, signal.SIGCONT)
        time.sleep(moments.uniform(0, 0.02))
    assert finish_unharmed(record) == 0 and cairn.total("allocated", "work") > 0


@pytest.mark.plain
def test_the_program_goes_on_while_the_engine_stays_stopped(cairn, recorded):
    record, _ = recorded("--exact", "--ring-size", "64K")
    record.send_signal(signal.SIGSTOP)
    assert ask(record) == "worked"
    record.send_signal(signal.SIGCONT)
    assert finish_unharmed(record) == 0 and cairn.total("allocated", "work") > 0


@pytest.mark.plain
def test_the_engine_runs_out_of_memory(cairn, recorded):
    record, pid = recorded("--exact")
    # Nothing more can be made writable, and what malloc holds in reserve soon runs out.
    assert status_number(record.pid, "VmData") > 1
    resource.prlimit(record.pid, resource.RLIMIT_DATA, (1024, 1024))
    wait_until(lambda: ask(record) and not is_running(record.pid), "the engine to give up")
    assert is_running(pid) and finish_unharmed(record) == 125
    assert "out of memory" in record.stderr.read() and cairn.total("allocated", "work") > 0


@pytest.mark.plain
def test_the_engine_runs_out_of_descriptors(cairn, spawn, program):
    subject = program("record_subject.c")
    script = f"{subject} </dev/null; read line; for i in 1 2 3; do echo | {subject}; done; exit 9"
    record = spawn([cairn.path, "record", "-q", "sh", "-c", script])
    ready_pid(record)
    resource.prlimit(record.pid, resource.RLIMIT_NOFILE, (3, 3))
    out, err = record.communicate("\n")
    assert out.count("leaked") == 3 and record.returncode == 9 and "warning" in err
    cairn.report()


@pytest.mark.plain
@pytest.mark.parametrize("limit", [5, 8, 11, 14, 17, 20, 26])
def test_few_descriptors_from_the_start(cairn, limit):
    done = run(["prlimit", f"--nofile={limit}", cairn.path, "record", "sh", "-c",
                "echo hi; exit 9"], status=None)
    assert (done.returncode, done.stdout) in ((9, "hi\n"), (125, ""))
    assert done.returncode == 9 or "open files" in done.stderr


@needs_root
def test_a_full_disk(cairn, spawn, program):
    os.mkdir("disk")
    script = 'mount -t tmpfs -o size=64k none disk; "$@"; status=$?; cp disk/* .; exit $status'
    record = spawn(["unshare", "-m", "sh", "-c", script, "-", cairn.path, "record", "-o",
                    f"disk/{TRACE}", "--dump-every", "20ms", program("record_worker.c")])
    ready_pid(record)
    await_words(record.stderr, "No space left")
    assert finish_unharmed(record) == 125 and Path(TRACE).stat().st_size > 0
    cairn.report()


def test_a_device_that_takes_nothing(cairn):
    done = cairn.record("-o", "/dev/full", "sh", "-c", "echo hi", status=125)
    assert done.stdout == "hi\n" and "No space left" in done.stderr
