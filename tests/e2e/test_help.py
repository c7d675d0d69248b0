"""Help, man pages and completion, which all come from the option tables; and the doctor."""
import re
import shlex
from pathlib import Path

import pytest

from support.dialogue import ready_pid
from support.paths import tool
from support.processes import AS_USER, needs_root, run

COMMANDS = ["record", "report", "diff", "symbolize", "daemon", "doctor"]


def complete(cairn, *words):
    Path("completion").write_text(cairn("help", "--completion").stdout)
    script = (f"source completion; COMP_WORDS=(cairn {shlex.join(words)}); "
              f"COMP_CWORD={len(words)}; _cairn; echo \"${{COMPREPLY[@]}}\"")
    return run(["bash", "-c", script]).stdout.split()


@pytest.mark.parametrize("command", COMMANDS)
def test_help_man_page_and_completion_list_the_same_options(cairn, command):
    text = cairn(command, "--help").stdout
    options = re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", text, re.MULTILINE)
    assert len(options) > 1 and complete(cairn, command, "--") == options
    Path("page.1").write_text(cairn("help", "--man", command).stdout)
    page = run([tool("man"), "--warnings", "-l", "page.1"], env={"LC_ALL": "C", "MANWIDTH": 200})
    assert not page.stderr and all(option in page.stdout for option in options[:-1])
    assert command in cairn("--help").stdout


def test_completion_knows_values_and_where_the_command_starts(cairn):
    assert complete(cairn, "rec") == ["record"]
    assert complete(cairn, "record", "-e", "cpu") == ["cpu-clock"]
    assert "sqlite3" in complete(cairn, "record", "-i", "4k", "sqlit")
    assert complete(cairn, "record", "ls", "--he") == []


def test_a_wrong_command_gets_a_suggestion(cairn):
    assert "cairn record'" in cairn("recrod", status=2).stderr
    assert "cairn record -- './my app'" in cairn("./my app", status=2).stderr
    assert re.fullmatch(r"cairn \d+\.\d+\.\d+\n", cairn("--version").stdout)


def rows(output):
    return {name: verdict for verdict, name in
            re.findall(r"^(ok|no) +(\w+(?: \w+)?)  ", output, re.MULTILINE)}


def test_the_doctor_tries_each_capability(cairn):
    output = cairn("doctor", status=None).stdout
    found = rows(output)
    assert {"perf events", "kernel symbols", "ptrace"} <= found.keys()
    assert (found["preload"], found["run directory"], found["traced"]) == ("ok", "ok", "no")
    for failure in re.findall(r"^no .*(?:\n .*)*", output, re.MULTILINE):
        assert "hint:" in failure


def test_the_doctor_notices_a_broken_library(cairn):
    run(["cp", cairn.path, "."])
    Path("libcairn.so").write_text("not a library")
    assert rows(run(["./cairn", "doctor"], status=1).stdout)["preload"] == "no"


@needs_root
def test_the_doctor_examines_one_process(cairn, spawn, program):
    pid = ready_pid(spawn([program("record_subject.c")]))
    assert set(rows(cairn("doctor", "-p", pid).stdout).values()) == {"ok"}
    as_other_user = cairn("doctor", "-p", pid, status=1, **AS_USER).stdout
    assert rows(as_other_user) == {"heap": "no", "perf events": "no"} and "sudo" in as_other_user
    static = ready_pid(spawn([program("record_subject.c", "-static")]))
    assert "static" in cairn("doctor", "-p", static, status=1).stdout
    assert "no such process" in cairn("doctor", "-p", 2 ** 31 - 1, status=2).stderr
