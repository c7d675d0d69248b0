"""What a recording sees of a process that was not prepared for it, and how it leaves."""
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from support.attaching import MIB, finish, has_ring, maps, obey, start_recording, tell
from support.cairn import total_in
from support.dialogue import ready_pid
from support.paths import tool
from support.processes import (AS_USER, children, descriptor_count, is_running, needs_root,
                               status_number, wait_until)

pytestmark = needs_root

WAYS = ["leak_directly", "leak_by_strdup", "leak_by_pointer", "leak_by_dlsym", "leak_aligned",
        "leak_by_growing", "leak_in_linked"]


@pytest.fixture
def subject(program):
    return program("attach_subject.c")


@pytest.fixture
def target(spawn, subject):
    process = spawn([subject])
    ready_pid(process)
    return process


def leaked(cairn, *arguments):
    return cairn.total("live", "leak_directly", *arguments)


@pytest.mark.parametrize("flags", [
    "-Wl,-z,lazy", "-Wl,-z,relro,-z,now", "-fno-plt", "-fno-pie -no-pie",
    "-Wl,--no-as-needed -ljemalloc", "-Wl,--no-as-needed -ltcmalloc_minimal",
])
def test_every_way_to_the_allocator_is_seen(cairn, spawn, program, flags):
    linked = program("attach_library.c", "-shared", "-fPIC", "-DLEAK=leak_in_linked", "-Wl,-z,now")
    target = spawn([program("attach_subject.c", *flags.split(), "-Wl,--no-as-needed", linked)])
    pid = ready_pid(target)
    record = start_recording(cairn, spawn, "--heap", "-p", pid)
    # A stack is cut short if the engine is slow to answer, which it will not be each time.
    obey(target, "all", "all", "all", "no-errors")
    finish(record)
    live = cairn.folded("live")
    assert [way for way in WAYS if not MIB <= total_in(live, way) <= 3 * MIB] == []
    assert not total_in(live, "free_again") and not total_in(live, "leak_at_start")
    assert cairn.total("allocated", "free_again") == 3 * MIB and total_in(live, "main")
    assert "blocks allocated before that are not seen" in cairn.report()


def test_read_only_tables_are_read_only_again(cairn, spawn, program):
    target = spawn([program("attach_subject.c", "-Wl,-z,relro,-z,now")])
    pid = ready_pid(target)

    def writable_file_pages():
        rows = [line.split() for line in maps(pid).splitlines() if "cairn.so" not in line]
        return [row[0] for row in rows if len(row) > 5 and row[5][0] == "/" and row[1] == "rw-p"]
    before = writable_file_pages()
    cairn.record("--heap", "-d", "10ms", "-p", pid)
    assert writable_file_pages() == before


def test_a_later_library_is_found_by_the_run_path_and_seen(cairn, spawn, program):
    os.mkdir("plugins")
    shutil.copy(program("attach_library.c", "-shared", "-fPIC", "-DLEAK=leak_in_loaded"),
                "plugins/libplugin.so")
    host = program("attach_subject.c", "-Wl,--enable-new-dtags,-rpath,$ORIGIN/plugins")
    shutil.copy(host, "host")
    target = spawn(["./host"])
    record = start_recording(cairn, spawn, "--heap", "-p", ready_pid(target))
    obey(target, "plugin", "plugin")
    finish(record)
    obey(target, "plugin")
    assert cairn.total("live", "leak_in_loaded") == 2 * MIB


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, "exit", "kill"])
def test_the_file_is_complete_however_the_recording_ends(cairn, spawn, target, ending):
    record = start_recording(cairn, spawn, "-p", target.pid)
    obey(target, "", "")
    if ending == "exit":
        target.stdin.close()
    elif ending == "kill":
        target.kill()
    else:
        record.send_signal(ending)
    assert record.wait() == 0
    assert leaked(cairn) == 2 * MIB
    cairn.report("-m", "live", "--fail-over", "1G")


def test_each_attach_starts_afresh_and_leaves_nothing_shared(cairn, spawn, target):
    descriptors = descriptor_count(target.pid)
    for count in 1, 2, 3:
        record = start_recording(cairn, spawn, "--heap", "-p", target.pid)
        assert has_ring(target.pid)
        obey(target, *[""] * count)
        finish(record)
        obey(target, "")
        assert leaked(cairn) == count * MIB
        assert "memfd:cairn" not in maps(target.pid)
    assert descriptor_count(target.pid) == descriptors
    assert status_number(target.pid, "Threads") == 1 and not status_number(target.pid, "TracerPid")


def test_the_target_outlives_a_killed_recording_and_can_be_entered_again(cairn, spawn, target):
    for commands in [], ["churn", "all"]:
        record = start_recording(cairn, spawn, "--heap", "--exact", "-p", target.pid)
        record.kill()
        record.wait()
        obey(target, *commands)
    record = start_recording(cairn, spawn, "--heap", "-p", target.pid)
    obey(target, "")
    finish(record)
    assert leaked(cairn) == MIB


def test_a_stalled_recording_does_not_hold_the_target_up(cairn, spawn, target):
    record = start_recording(cairn, spawn, "--heap", "--exact", "-p", target.pid)
    record.send_signal(signal.SIGSTOP)
    obey(target, "", "churn", "churn", "churn")
    record.send_signal(signal.SIGCONT)
    finish(record)
    assert leaked(cairn) == MIB and re.search("widened|wider interval", cairn.report())


def test_a_second_recording_is_refused_and_names_the_first(cairn, spawn, target):
    first = start_recording(cairn, spawn, "--heap", "-p", target.pid)
    obey(target, "")
    said = cairn.record("--heap", "-o", "second", "-p", target.pid, status=125).stderr
    assert "rejected_concurrent" in said and f"cairn record (pid {first.pid})" in said
    obey(target, "")
    finish(first)
    assert leaked(cairn) == 2 * MIB


def test_of_recordings_that_start_together_one_gets_the_heap(cairn, spawn, target):
    records = {name: spawn([cairn.path, "record", "--heap", "-o", name, "-p", target.pid])
               for name in "abcd"}

    def winner():
        running = [name for name, record in records.items() if record.poll() is None]
        return len(running) <= 1 and running + ["none"]
    name = wait_until(winner)[0]
    first = records.pop(name)
    first.said = first.stderr.readline()
    for record in records.values():
        assert f"(pid {first.pid}) is recording it already" in record.stderr.read()
    obey(target, "")
    finish(first)
    assert leaked(cairn, name) == MIB


def test_a_recording_inside_a_container_is_not_displaced(cairn, spawn, subject):
    box = spawn(["unshare", "-pf", "--mount-proc", cairn.path, "record", "--heap", subject])
    ready_pid(box)
    [engine] = children(box.pid)
    [pid] = children(engine)
    said = cairn.record("--heap", "-o", "second", "-p", pid, status=125).stderr
    assert f"cairn record (pid {engine})" in said
    obey(box, "")
    box.communicate()
    assert leaked(cairn) == MIB


@pytest.mark.parametrize("flags, processes", [([], 2), (["--no-children"], 1)])
def test_children_from_before_and_after_are_followed(cairn, spawn, target, flags, processes):
    obey(target, "fork")
    [earlier] = children(target.pid)
    record = start_recording(cairn, spawn, "--heap", *flags, "-p", target.pid)
    assert has_ring(earlier) == (not flags)
    obey(target, "", "fork")
    finish(record)
    assert leaked(cairn) == processes * MIB


def test_the_recording_goes_on_across_exec(cairn, spawn, target):
    record = start_recording(cairn, spawn, "--heap", "-p", target.pid)
    assert tell(target, "exec").startswith("ready")
    finish(record)
    assert cairn.total("live", "leak_at_start") == MIB


def test_later_children_of_a_refused_parent_are_entered(cairn, spawn, program):
    parent = spawn([program("attach_launcher.c", "-static"), program("attach_subject.c")])
    record = start_recording(cairn, spawn, "-p", ready_pid(parent))
    child = int(tell(parent).split()[1])
    wait_until(lambda: has_ring(child))
    obey(parent, "")
    assert "statically linked" in finish(record)
    assert leaked(cairn) == MIB


def test_a_name_takes_each_process_that_has_it(cairn, spawn, subject, folder):
    shutil.copy(subject, folder.name)
    targets = [spawn([f"./{folder.name}"]), spawn(["rewritten"], executable=f"./{folder.name}"),
               spawn([folder.name], executable=subject)]
    other = spawn([subject])
    for each in *targets, other:
        ready_pid(each)
    record = start_recording(cairn, spawn, "--heap", "-n", folder.name)
    for each in *targets, other:
        obey(each, "")
    finish(record)
    assert leaked(cairn) == 3 * MIB and "libcairn" not in maps(other.pid)


@pytest.mark.parametrize("recorder", [{}, AS_USER], ids=["root", "owner"])
def test_an_ordinary_users_process(cairn, spawn, subject, recorder):
    target = spawn([subject], **AS_USER)
    pid = ready_pid(target)
    for _ in range(2):
        record = start_recording(cairn, spawn, "--heap", "-p", pid, **recorder)
        obey(target, "", "fork")
        finish(record)
        assert leaked(cairn) == 2 * MIB
        assert all(stack.endswith(";leak_directly") for stack in cairn.folded("live"))


def test_a_jailed_process_that_has_dropped_its_rights(cairn, spawn, target):
    os.mkdir("jail")
    obey(target, "jail")
    record = start_recording(cairn, spawn, "--heap", "-p", target.pid)
    obey(target, "")
    finish(record)
    assert leaked(cairn) == MIB


@pytest.mark.parametrize("namespaces", ["-m", "-mp", "-mpn", "-mpnUr"])
def test_a_container_whose_file_system_lacks_the_library(cairn, spawn, subject, namespaces):
    hide = f"mount -t tmpfs none {Path(cairn.path).parent}"
    shutil.copy(subject, "subject")
    box = spawn(["unshare", namespaces, "-f", "sh", "-c", f"{hide} && exec ./subject"])
    ready_pid(box)
    [pid] = children(box.pid)
    record = start_recording(cairn, spawn, "--heap", "-p", pid)
    obey(box, "")
    assert tell(box, "exec").startswith("ready")
    wait_until(lambda: has_ring(pid), "an attach to the new program")
    obey(box, "", "")
    finish(record)
    assert cairn.total("allocated", "leak_directly", "--pid", pid) == 3 * MIB


def test_a_program_whose_files_were_replaced(cairn, spawn, subject):
    shutil.copy(subject, "subject")
    shutil.copy("/lib/x86_64-linux-gnu/libc.so.6", ".")
    target = spawn(["./subject"], env={"LD_LIBRARY_PATH": Path.cwd()})
    pid = ready_pid(target)
    for name in "subject", "libc.so.6":
        os.remove(name)
        shutil.copy(tool("true"), name)
    record = start_recording(cairn, spawn, "--heap", "-p", pid)
    obey(target, "")
    finish(record)
    assert leaked(cairn) == MIB and is_running(pid)


def test_where_descriptors_cannot_be_taken_the_client_connects(cairn, spawn, program, target):
    record = spawn([program("attach_launcher.c"), "--forbid-getfd", cairn.path, "record", "--heap",
                    "-p", target.pid])
    record.said = record.stderr.readline()
    obey(target, "")
    finish(record)
    assert leaked(cairn) == MIB
