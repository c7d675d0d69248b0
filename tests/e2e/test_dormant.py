"""Programs started with LD_PRELOAD=libcairn.so, which recordings wake through the run directory."""
import os
import shutil
from pathlib import Path

import pytest

from support.attaching import MIB, finish, has_ring, obey, start_recording
from support.cairn import sql
from support.dialogue import await_words, ready_pid
from support.processes import (AS_USER, descriptor_count, needs_root, status_number, wait_until)

NOT_SEEN = "blocks allocated before that are not seen"


@pytest.fixture
def name(program, folder):
    """The subject, in the test's folder, under a name that no other process has."""
    shutil.copy(program("attach_subject.c"), folder.name)
    return folder.name


@pytest.fixture
def dormant(cairn, spawn, name):
    def start(path=name, env={}, **options):
        process = spawn([f"./{path}"], env={"LD_PRELOAD": cairn.library, **env}, **options)
        ready_pid(process)
        return process
    return start


def leaked(cairn, *arguments):
    return cairn.total("live", "leak_directly", *arguments)


def test_it_adds_no_thread_descriptor_or_handler(spawn, dormant, name):
    plain, target = spawn([f"./{name}"]), dormant()
    ready_pid(plain)

    def traits(process):
        obey(process, "churn")
        lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        signals = [line for line in lines if line.startswith(("SigBlk", "SigIgn", "SigCgt"))]
        return descriptor_count(process.pid), status_number(process.pid, "Threads"), signals
    assert traits(target) == traits(plain)


@pytest.mark.plain  # The leak checker needs ptrace.
@pytest.mark.parametrize("by", ["-p", "-n"])
def test_it_is_woken_without_ptrace_again_and_again(cairn, spawn, program, dormant, name, by):
    target = dormant()
    for count in 1, 2, 3:
        record = spawn([program("attach_launcher.c"), "--forbid-ptrace", cairn.path, "record",
                        "--heap", by, target.pid if by == "-p" else name])
        record.said = await_words(record.stderr, "recording to")
        obey(target, *[""] * count)
        assert "warning" not in finish(record)
        obey(target, "")
        assert leaked(cairn) == count * MIB and NOT_SEEN in cairn.report()
        assert not has_ring(target.pid)


@needs_root
def test_root_wakes_a_users_program(cairn, spawn, dormant):
    dormant()  # Root's page is there first, as the system's is.
    target = dormant(**AS_USER)
    obey(target, "undumpable")
    record = start_recording(cairn, spawn, "--heap", "-p", target.pid)
    assert not has_ring(target.pid)
    obey(target, "")
    finish(record)
    assert leaked(cairn) == MIB


@needs_root
def test_root_without_ptrace_rights_wakes_a_users_program(cairn, spawn, dormant):
    dormant()
    target = dormant(**AS_USER)
    record = spawn(["setpriv", "--bounding-set", "-sys_ptrace", cairn.path, "record", "-p",
                    target.pid])
    record.said = ""
    wait_until(lambda: obey(target, "") or cairn.total_so_far("live", "leak_directly"))
    finish(record)


def test_a_user_meets_programs_in_the_runtime_folder(cairn, spawn, dormant, folder):
    env = {"CAIRN_RUN_DIR": "", "XDG_RUNTIME_DIR": folder}
    target = dormant(env=env, **AS_USER)
    record = start_recording(cairn, spawn, "--heap", "-p", target.pid, env=env, **AS_USER)
    assert not has_ring(target.pid)
    obey(target, "")
    finish(record)
    assert leaked(cairn) == MIB and Path("cairn/wanted").exists()


@needs_root
@pytest.mark.parametrize("run_directory", ["elsewhere", "/dev/null/run", "removed"])
def test_one_that_watches_no_page_of_ours_is_attached_to(cairn, spawn, dormant, run_directory):
    target = dormant(env={} if run_directory == "removed" else {"CAIRN_RUN_DIR": run_directory})
    shutil.rmtree("run", ignore_errors=True)
    record = start_recording(cairn, spawn, "--heap", "-p", target.pid)
    obey(target, "")
    finish(record)
    assert leaked(cairn) == MIB


def test_one_that_never_allocates_is_explained(cairn, dormant):
    said = cairn.record("--heap", "-d", "10ms", "-p", dormant().pid).stderr
    assert "allocated too little to notice" in said


def test_it_is_woken_after_a_recording_was_killed(cairn, spawn, dormant):
    target = dormant()
    record = start_recording(cairn, spawn, "--heap", "-p", target.pid)
    obey(target, "")
    record.kill()
    record.wait()
    record = start_recording(cairn, spawn, "--heap", "-p", target.pid)
    wait_until(lambda: obey(target, "") or cairn.total_so_far("live", "leak_directly"))
    finish(record)


def test_a_wanted_name_is_profiled_from_its_first_allocation(cairn, spawn, dormant, name):
    shutil.copy(name, "unwanted")
    record = start_recording(cairn, spawn, "--heap", "-n", name)
    wanted, unwanted = dormant(), dormant("unwanted")
    assert has_ring(wanted.pid) and not has_ring(unwanted.pid)
    finish(record)
    assert cairn.total("live", "leak_at_start") == MIB and NOT_SEEN not in cairn.report()
    assert sql("select distinct pid from heap_profile_allocation join process using (upid)") \
        == [[str(wanted.pid)]]


def test_a_name_is_wanted_while_any_recording_wants_it(cairn, spawn, dormant, name):
    first, second, third = [start_recording(cairn, spawn, "--heap", "-o", file, "-n", name)
                            for file in ("first", "second", "third")]
    finish(first)
    second.kill()
    second.wait()
    assert has_ring(dormant().pid)
    third.kill()
    third.wait()
    assert not has_ring(dormant().pid)


def test_the_second_recording_of_a_name_is_told_of_the_first(cairn, spawn, dormant, name):
    first, second = [start_recording(cairn, spawn, "--heap", "-o", file, "-n", name)
                     for file in ("first", "second")]
    target = dormant()
    assert f"(pid {first.pid})" in await_words(second.stderr, "rejected_concurrent")
    obey(target, "")
    finish(second)
    finish(first)
    assert leaked(cairn, "first") == MIB
    assert "recorded by heapprofd" not in cairn("report", "second").stdout


def test_descendants_are_woken_too(cairn, spawn, dormant):
    target, bystander = dormant(), dormant()
    record = start_recording(cairn, spawn, "--heap", "-p", target.pid)
    obey(target, "fork", "")
    obey(bystander, "")
    finish(record)
    assert leaked(cairn) == 2 * MIB and not has_ring(bystander.pid)


@needs_root
def test_all_takes_dormant_heaps_and_never_uses_ptrace(cairn, spawn, name):
    os.mkfifo("early")
    os.mkfifo("plain")
    shutil.copy(name, "unprepared")
    box = spawn(["unshare", "-pf", "--mount-proc", "sh", "-c", f"""
        LD_PRELOAD={cairn.library} ./{name} 0<>early &
        ./unprepared 0<>plain & plain=$!
        read go
        {cairn.path} record --all & record=$!
        read go
        LD_PRELOAD={cairn.library} ./{name} </dev/null
        read go
        grep -c libcairn /proc/$plain/maps
        kill $record && wait $record"""])

    def go_on():
        print(file=box.stdin, flush=True)
    ready_pid(box)
    ready_pid(box)
    go_on()
    await_words(box.stderr, "recording to")
    go_on()
    ready_pid(box)
    for fifo in "early", "plain":
        Path(fifo).write_text("churn\n" * 20 + "\n")
        assert [box.stdout.readline() for _ in range(21)] == ["done\n"] * 21
    go_on()
    assert box.stdout.readline() == "0\n" and box.wait() == 0
    assert leaked(cairn) == MIB and cairn.total("live", "leak_at_start") == MIB
    sampled = {process["name"] for process in cairn.json("cpu")["processes"]}
    assert "unprepared" in sampled and "cairn" not in sampled
