"""`cairn record` around a program that it starts: streams, signals, statuses and the file."""
import os
import pty
import re
import signal
from pathlib import Path

import pytest

from support.cairn import TRACE
from support.dialogue import ask, await_words, ready_pid
from support.processes import children, is_running, needs_root, run, wait_until

MIB = 1 << 20


@pytest.fixture
def subject(program):
    return program("record_subject.c")


def leaked(cairn, *arguments):
    return cairn.total_so_far("live", "leak_on_request", *arguments)


def is_complete(cairn, trace=TRACE):
    return cairn("report", trace, "-m", "live", "--fail-over", "1G", status=None).returncode == 0


@pytest.mark.tsan
def test_streams_and_status_are_the_programs(cairn):
    done = cairn.record("-q", "sh", "-c", "cat; echo oops >&2; exit 3", input="hello", status=3)
    assert (done.stdout, done.stderr) == ("hello", "oops\n")


def test_death_by_signal_is_128_and_the_number(cairn):
    cairn.record("-q", "sh", "-c", "kill -TERM $$", status=143)


@pytest.mark.parametrize("mode", [[], ["--exec"]])
def test_the_program_inherits_what_cairn_was_given(cairn, mode):
    show = ["grep", "-E", "^(Sig[BIP]|ShdPnd|Max open)", "/proc/self/status", "/proc/self/limits"]
    setup = ["bash", "-c", "ulimit -Sn 200; trap '' PIPE CHLD; exec \"$@\" 7</dev/null <&-", "-"]
    for command in show, ["ls", "/proc/self/fd"]:
        assert run([*setup, cairn.path, "record", "-q", *mode, *command]).stdout == \
            run([*setup, *command]).stdout


def test_a_closed_output_reaches_the_reader_while_the_program_runs(cairn, spawn):
    record = spawn([cairn.path, "record", "-q", "sh", "-c", "exec >&-; read line; exit 5"])
    assert record.stdout.read() == ""
    record.stdin.close()
    assert record.wait() == 5


@pytest.mark.parametrize("content, mode, status, words", [
    (None, 0, 127, "No such file"),
    ("echo", 0o644, 126, "chmod +x"),
    ("#!/no/such/shell\n", 0o755, 127, "interpreter"),
])
def test_a_command_that_cannot_run(cairn, content, mode, status, words):
    Path(TRACE).write_text("earlier")
    if content:
        Path("tool").write_text(content)
        os.chmod("tool", mode)
    assert words in cairn.record("./tool", status=status).stderr
    assert {path.name: path.read_text() for path in Path().glob("*cairn*")} == {TRACE: "earlier"}


def test_signals_are_passed_on_and_usr1_takes_a_snapshot(cairn, spawn, subject):
    record = spawn([cairn.path, "record", "-q", "--dump-every", "1h", subject])
    ready_pid(record)
    for number in signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR2:
        record.send_signal(number)
        assert record.stdout.readline() == f"signal {number:02}\n"
    for _ in range(30):  # The last is too little for a new peak's snapshot.
        ask(record)
    record.send_signal(signal.SIGUSR1)
    wait_until(lambda: leaked(cairn) == 30 * MIB)
    record.terminate()
    assert record.stdout.read() == "signal 15\n" and record.wait() == 7
    assert is_complete(cairn)


def read_terminal(terminal, pattern):
    text = b""
    while not re.search(pattern, text):
        text += os.read(terminal, 4096)
    return text


def test_on_a_terminal_ctrl_c_arrives_once_and_a_status_line_shows(cairn, spawn, subject):
    ours, theirs = pty.openpty()
    record = spawn(["setsid", "--ctty", cairn.path, "record", subject], env={"TERM": "xterm"},
                   stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=False)
    os.close(theirs)
    screen = read_terminal(ours, b"ready")
    for key, answer in (b"\n", rb"heap 1.00 MiB"), (b"\x03", b"signal 02"), (b"\x1c", b"signal 03"):
        os.write(ours, key)
        screen += read_terminal(ours, answer)
    os.write(ours, b"\x04")
    screen += read_terminal(ours, b"cairn report")
    assert record.wait() == 7
    os.close(ours)
    assert screen.count(b"signal") == 2
    assert re.findall(rb"\033\[[\d;]*r", screen)[-1] == b"\033[r", "the terminal is given back"


def test_without_a_terminal_the_summary_is_plain(cairn, subject):
    summary = cairn.record(subject, input="\n", status=7).stderr
    assert "cairn report" in summary and "1.00 MiB" in summary
    assert "\033" not in summary and "\r" not in summary


@pytest.mark.parametrize("interrupt", [False, True])
def test_background_processes_are_waited_for(cairn, spawn, subject, interrupt):
    record = spawn([cairn.path, "record", "-q", "sh", "-c", f"exec 3<&0; {subject} <&3 & exit 4"])
    pid = ready_pid(record)
    assert f"(pid {pid})" in await_words(record.stderr, "waiting for background processes")
    ask(record)
    record.send_signal(signal.SIGINT) if interrupt else record.stdin.close()
    assert record.wait() == 4 and leaked(cairn) == MIB and is_complete(cairn)
    assert not interrupt or ask(record) == "leaked"


def test_children_that_cairn_was_born_with_are_not_waited_for(cairn):
    run(["bash", "-c", f"exec 2> >(cat >log); exec {cairn.path} record ls"])
    wait_until(lambda: Path("log").exists() and "cairn report" in Path("log").read_text())


def test_after_the_duration_the_file_is_complete_and_the_program_goes_on(cairn, spawn, subject):
    record = spawn([cairn.path, "record", "-d", "300ms", subject])
    ready_pid(record)
    await_words(record.stderr, "cairn report")
    finished = Path(TRACE).read_bytes()
    assert ask(record) == "leaked"
    record.stdin.close()
    assert record.wait() == 7 and Path(TRACE).read_bytes() == finished


def test_exec_gives_the_program_the_pid_and_no_child(cairn, spawn, subject):
    record = spawn([cairn.path, "record", "--exec", subject])
    assert ready_pid(record) == record.pid and not children(record.pid)
    ask(record)
    os.killpg(record.pid, signal.SIGTERM)
    assert record.wait() == 7 and "cairn report" in record.stderr.read()
    assert leaked(cairn) == MIB and is_complete(cairn)


@needs_root
@pytest.mark.plain
def test_as_pid_1_orphans_are_reaped(cairn):
    script = "pid=$(sh -c 'sleep 0.05 >/dev/null & echo $!'); while [ -e /proc/$pid ]; do :; done"
    run(["unshare", "-pf", "--mount-proc", "--kill-child", cairn.path, "record", "sh", "-c",
         script])
    assert is_complete(cairn)


@needs_root
@pytest.mark.plain
def test_as_pid_1_with_exec_the_program_finds_no_child_to_wait_for(cairn):
    code = "import os\ntry: os.wait()\nexcept ChildProcessError: print(os.getpid())"
    assert run(["unshare", "-pf", "--mount-proc", "--kill-child", cairn.path, "record", "--exec",
                "/usr/bin/python3", "-c", code]).stdout == "1\n"


@needs_root
@pytest.mark.plain
def test_as_pid_1_with_exec_the_file_is_finished_before_the_namespace_ends(cairn, subject):
    done = run(["unshare", "-pf", "--mount-proc", "--kill-child", cairn.path, "record", "--exec",
                subject], input="\n", status=7)
    assert leaked(cairn) == MIB and is_complete(cairn) and "cairn report" in done.stderr


def test_an_earlier_file_is_kept_and_names_are_filled_in(cairn):
    Path(TRACE).write_text("earlier")
    cairn.record("true")
    assert Path(TRACE + ".old").read_text() == "earlier"
    pid = cairn.record("-o", "a b-%p-%t-100%%.pftrace", "sh", "-c", "echo $$").stdout.strip()
    [name] = Path().glob("a b*")
    assert re.fullmatch(rf"a b-{pid}-\d{{8}}-\d{{6}}-100%\.pftrace", name.name)


def test_a_file_that_is_being_written_is_left_alone(cairn, spawn, subject):
    first = spawn([cairn.path, "record", "-q", subject])
    ready_pid(first)
    assert "another recording is writing" in cairn.record("true").stderr
    first.communicate("\n")
    assert leaked(cairn) == MIB and len(list(Path().glob("cairn.*.pftrace"))) == 1


def test_the_file_stays_within_max_size_and_has_the_last_snapshot(cairn, spawn, program):
    record = spawn([cairn.path, "record", "-q", "--max-size", "2M", "--dump-every", "10ms",
                    program("record_worker.c")])
    ready_pid(record)
    # Long enough to fill the file, and then to change all that the last snapshot has to hold.
    for _ in range(100):
        ask(record)
    record.communicate()
    assert record.returncode == 0 and Path(TRACE).stat().st_size <= 2 * MIB
    assert "thinned out" in cairn.report()
    assert cairn.total("live", "work") > 0


def test_running_processes_end_the_recording_when_they_end(cairn, spawn, subject):
    target = spawn([subject])
    record = spawn([cairn.path, "record", "-p", ready_pid(target)])
    await_words(record.stderr, "recording to")
    wait_until(lambda: ask(target) and leaked(cairn))
    target.stdin.close()
    assert record.wait() == 0 and is_complete(cairn)
    assert Path(TRACE).stat().st_mode & 0o077 == 0


def test_a_name_finds_unprepared_processes_that_start_later(cairn, spawn, subject, folder):
    name = folder.name.replace("cairn", "late")
    os.symlink(subject, name)
    record = spawn([cairn.path, "record", "--heap", "-n", name])
    assert f"no process is named '{name}' yet" in await_words(record.stderr, "recording to")
    target = spawn([f"./{name}"])
    ready_pid(target)
    wait_until(lambda: ask(target) and leaked(cairn))
    record.terminate()
    assert record.wait() == 0 and is_running(target.pid) and is_complete(cairn)


@pytest.mark.parametrize("arguments, words", [
    ([], "nothing to record"),
    (["-i", "4x", "true"], "4 KiB or 1.5M"),
    (["-i", "0", "true"], "too small"),
    (["-d", "1,5", "true"], "500ms"),
    (["-d"], "needs a value"),
    (["-F", "fast", "true"], "whole number"),
    (["-e", "cylces", "true"], "cylces"),
    (["--exakt", "true"], "did you mean --exact"),
    (["--heap=yes", "true"], "takes no value"),
    (["--heap", "-F", "99", "true"], "add --cpu"),
    (["--heaps", "a,,b", "true"], "heap names"),
    (["-p", "nginx"], "use --name"),
    (["-p", ""], "found no process"),
    (["-p", "2147483647"], "no such process"),
    (["-p", "2147483647", "true"], "either a command"),
    (["-o", "no/such/folder/file", "true"], "choose another file"),
    (["-o", ".", "true"], "directory"),
    (["--config", "missing.cfg"], "missing.cfg"),
    (["--\033[2J", "true"], "\\x1b[2J"),
])
def test_bad_arguments_name_the_cause_and_leave_no_file(cairn, arguments, words):
    assert words in cairn.record(*arguments, status=125).stderr
    assert not list(Path().iterdir())


def test_heap_names_that_are_short_or_unknown(cairn, program):
    subject = program("two_call_sites.c")
    cairn.record("--heap", "--heaps", "malloc", subject)
    assert cairn.total("live", "hold") == 500000
    said = cairn.record("--heap", "--heaps", "maloc", subject).stderr
    assert "nothing was recorded for --heaps maloc" in said
