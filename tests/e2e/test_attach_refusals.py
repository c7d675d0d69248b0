"""Each refusal to attach names its cause and a remedy, and leaves the process unharmed."""
import os

import pytest

from support.attaching import MIB, finish, maps, obey, start_recording
from support.dialogue import ready_pid
from support.paths import tool
from support.processes import AS_USER, needs_root, run

pytestmark = needs_root


@pytest.fixture
def subject(program):
    return program("attach_subject.c")


def refusal(cairn, target, *wrapper, **options):
    """What cairn says; the target must still work and the file must not be there."""
    command = [*wrapper, cairn.path, "record", "--heap", "-p", target.pid]
    said = run(command, status=125, **options).stderr
    assert "hint: " in said and str(target.pid) in said and not os.path.exists("cairn.pftrace")
    obey(target, "no-errors")
    return said


def start(spawn, path, *commands, **options):
    target = spawn([path], **options)
    ready_pid(target)
    obey(target, *commands)
    return target


def test_no_such_process(cairn):
    said = cairn.record("-p", 2 ** 22 + 1, status=125).stderr
    assert "no such process" in said and "pgrep" in said


def test_another_user(cairn, spawn, subject):
    said = refusal(cairn, start(spawn, subject), **AS_USER)
    assert "another user, root" in said and "run cairn as root" in said


@pytest.mark.parametrize("command, user, cause, remedy", [
    ("undumpable", AS_USER, "undumpable", "as root"),
    ("trace-me", {}, "already traced by", "detach"),
    ("kill-on-memfd", {}, "could kill it for calling memfd_create()", "LD_PRELOAD"),
    ("kill-on-reboot", AS_USER, "may not read the filter", "as root"),
    ("fail-on-memfd", {}, "cannot give it the client library", "LD_PRELOAD"),
    ("fail-on-socketpair", {}, "cannot reach cairn", "LD_PRELOAD"),
    ("use-up-descriptors", {}, "Too many open files", "prlimit"),
])
def test_what_the_process_has_done(cairn, spawn, subject, command, user, cause, remedy):
    said = refusal(cairn, start(spawn, subject, command, **user), **user)
    assert cause in said and remedy in said


def test_strict_seccomp(cairn, spawn, subject):
    assert "strict mode" in refusal(cairn, start(spawn, subject, "strict"))


def test_a_filter_that_spares_the_attach_is_no_obstacle(cairn, spawn, subject):
    target = start(spawn, subject, "kill-on-reboot")
    record = start_recording(cairn, spawn, "--heap", "-p", target.pid)
    obey(target, "")
    finish(record)
    assert cairn.total("live", "leak_directly") == MIB


@pytest.mark.plain  # The leak checker needs ptrace.
def test_ptrace_forbidden_to_cairn(cairn, spawn, program, subject):
    launcher = [program("attach_launcher.c"), "--forbid-ptrace"]
    said = refusal(cairn, start(spawn, subject), *launcher)
    assert "ptrace is not permitted" in said and "SYS_PTRACE" in said


@pytest.mark.plain  # The leak checker needs ptrace.
@pytest.mark.parametrize("scope, user, remedy", [
    (1, AS_USER, "sysctl kernel.yama.ptrace_scope=0"), (2, AS_USER, "as root"), (3, {}, "restart")])
def test_yama(cairn, spawn, program, subject, scope, user, remedy):
    """A private mount shows the setting, and a filter of our own gives Yama's answer."""
    os.makedirs("kernel/yama")
    with open("kernel/yama/ptrace_scope", "w") as setting:
        print(scope, file=setting)
    become = ["setpriv", f"--reuid={user['user']}", f"--regid={user['group']}",
              "--clear-groups"] if user else []
    mount = 'mount --bind kernel /proc/sys/kernel && exec "$@"'
    wrapper = ["unshare", "-m", "sh", "-c", mount, "-",
               *become, program("attach_launcher.c"), "--forbid-ptrace"]
    said = refusal(cairn, start(spawn, subject, **user), *wrapper)
    assert f"ptrace_scope is {scope}" in said and remedy in said and "LD_PRELOAD" in said


@pytest.mark.parametrize("flags, compiler, cause", [
    (["-static"], "cc", "statically linked"), ([], "musl-gcc", "musl")])
def test_a_program_that_cannot_take_the_client(cairn, spawn, program, flags, compiler, cause):
    target = spawn([program("record_subject.c", *flags, compiler=tool(compiler))])
    said = cairn.record("--heap", "-p", ready_pid(target), status=125).stderr
    assert cause in said and "hint: " in said and "libcairn" not in maps(target.pid)


def test_without_a_named_source_the_cpu_is_still_recorded(cairn, spawn, program):
    target = start(spawn, program("attach_subject.c", "-static"))
    said = cairn.record("-d", "10ms", "-p", target.pid).stderr
    assert "warning: " in said and "statically linked" in said and "wrote cairn.pftrace" in said
