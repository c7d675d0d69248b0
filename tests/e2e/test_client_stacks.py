"""The stacks that the client walks are whole, and are those that the engine's unwinder finds."""
import re

import pytest

from support.paths import ROOT, WORKLOADS, tool

PYTHON = ["/usr/bin/python3", WORKLOADS / "objects.py", 1]
SQLITE = ["sqlite3", ":memory:", f'.read "{WORKLOADS}/orders.sql"']
COMPILER = ["g++", "-O1", "-S", WORKLOADS / "templates.cc"]
ENVIRONMENT = {"PYTHONMALLOC": "malloc"}
NAMES = ["python", "sqlite", "g++"]


def compare_walks(cairn, *arguments):
    """Has the engine unwind each sample as well. Returns how many it compared."""
    done = cairn.record("--heap", *arguments, env={**ENVIRONMENT, "CAIRN_CHECK_WALKS": 1})
    compared, differing = re.search(r"walks: (\d+) compared, (\d+) differ", done.stderr).groups()
    assert differing == "0"
    return int(compared)


@pytest.mark.plain
@pytest.mark.parametrize("command", [PYTHON, SQLITE, COMPILER], ids=NAMES)
def test_stacks_of_stripped_programs_are_complete(cairn, command):
    cairn.record("-q", "--heap", "-i", "4K", tool(command[0]), *command[1:], env=ENVIRONMENT)
    quality = cairn.json("allocated")["quality"]
    assert quality["samples"] > 5000 and quality["lost"] == 0
    assert quality["complete_stacks"] >= 0.999 * quality["samples"]


@pytest.mark.plain
@pytest.mark.parametrize("command", [PYTHON, SQLITE, [*COMPILER, "-fsyntax-only"]], ids=NAMES)
def test_walker_and_unwinder_agree_on_real_programs(cairn, command):
    assert compare_walks(cairn, "-i", "32K", tool(command[0]), *command[1:]) > 200


@pytest.mark.parametrize("case", ["coroutines.c", "cxx_exceptions.cpp", "startup_shutdown.c",
                                  "more/signal_handlers.c", "more/inside_libc.c"])
def test_walker_and_unwinder_agree_on_unusual_frames(cairn, program, case):
    assert compare_walks(cairn, "--exact", program(ROOT / "tests/cases" / case)) > 0


def test_deep_stacks_are_whole_and_deeper_ones_are_marked(cairn, program):
    cairn.record("-q", "--heap", "--exact", program("deep_stack.c"), 1000, 2000, 50_000)
    stacks = {stack.count(";descend"): stack.split(";") for stack in cairn.folded("live")}
    assert sorted(stacks) == [1000, 2000, 2048]
    assert stacks[1000][1] == stacks[2000][1] == "_start"
    assert stacks[2048][1] == "[cut: too deep]"
    assert cairn.json("live")["quality"]["complete_stacks"] == 2
    assert "1 of 3 heap stacks" in cairn("report", "-m", "live", "-f", "folded").stderr
