"""The stacks of CPU samples, in real programs and in awkward places."""
from pathlib import Path

import pytest

from support.cairn import total_in
from support.cpu import calls, holding, is_complete, run_as, share_of
from support.paths import PROGRAMS, WORKLOADS, python_312, tool
from support.processes import run

MIB = 1 << 20
# The kernel's own samples can catch it half way through changing a thread's registers.
USER_TIME = "--cpu", "-e", "cpu-clock:u"
FRAME_POINTERS = "-fno-omit-frame-pointer"
NO_CFI = "-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"


@pytest.fixture
def remove_perf_maps(cairn):
    yield
    for process in cairn.json("cpu")["processes"]:
        Path(f"/tmp/perf-{process['pid']}.map").unlink(missing_ok=True)


def named(prefix):
    return lambda frames: any(frame.startswith(prefix) for frame in frames)


@pytest.mark.plain
@pytest.mark.parametrize("who, command, workload", [
    ("caller", ["/usr/bin/python3", "objects.py", "6"], "objects.py"),
    ("user", ["/usr/bin/python3", "objects.py", "6"], "objects.py"),
    ("user", ["sqlite3", ":memory:", ".read orders.sql"], "orders.sql"),
    ("user", ["g++", "-O1", "-S", "templates.cc"], "templates.cc")])
def test_stacks_of_real_programs_are_complete(cairn, who, command, workload):
    Path(workload).write_bytes((WORKLOADS / workload).read_bytes())
    cairn.record("--cpu", *command, timeout=200, **run_as(who))
    assert share_of(cairn.folded("cpu"), is_complete) >= 0.99


@pytest.mark.plain
def test_a_parallel_build_of_small_files_has_named_stacks(cairn):
    for i in range(200):
        Path(f"f{i}.c").write_text(f"int f{i}(int x) {{ return x * {i}; }}\n")
    Path("Makefile").write_text("all: $(patsubst %.c,%.o,$(wildcard *.c))\n")
    cairn.record("--cpu", "make", "-j4", "CC=gcc", timeout=200, **run_as("user"))
    compilers = {stack: value for stack, value in cairn.folded("cpu").items()
                 if stack.startswith("cc1;")}
    assert share_of(compilers, is_complete) > 0.9
    assert share_of(holding(compilers, "main"), named("toplev::main")) > 0.9


@pytest.mark.parametrize("flags", [[], ["-static"], ["-fcf-protection", "-no-pie"],
                                   ["-fno-asynchronous-unwind-tables"]], ids=str)
def test_prologues_stubs_the_vdso_and_signal_handlers(cairn, program, flags):
    cairn.record(*USER_TIME, program("cpu_work.c", "-fno-builtin", *flags), "edges", "0.8")
    folded = cairn.folded("cpu")
    assert share_of(folded, is_complete) > 0.97
    for chain in (["prologues", "tiny_aligned"], ["prologues", "tiny_aligned", "tiny_leaf"],
                  ["stubs"], ["clocks"]):
        assert share_of(holding(folded, chain[-1]), calls("main", "edges", *chain)) > 0.9
    assert share_of(holding(folded, "in_handler"), calls("main", "edges", "signals")) > 0.9


def test_a_stack_beyond_the_copy_is_marked_and_not_guessed(cairn, program):
    cairn.record(*USER_TIME, program("cpu_work.c"), "deep", "0.3")
    deep = holding(cairn.folded("cpu"), "at_bottom")
    assert share_of(deep, is_complete) == 0
    assert not total_in(deep, "main")
    assert "incomplete" in cairn.report("-m", "cpu")


@pytest.mark.parametrize("flags", [[], NO_CFI], ids=["after the copy", "without rows"])
def test_frame_pointers_carry_a_stack_on(cairn, program, flags):
    cairn.record(*USER_TIME, program("cpu_work.c", FRAME_POINTERS, *flags), "deep", "0.4")
    deep = holding(cairn.folded("cpu"), "at_bottom")
    assert share_of(deep, calls("main", *["descend"] * 81, "at_bottom")) > 0.8


@pytest.mark.parametrize("flags", [[], [FRAME_POINTERS]], ids=["cut", "by frame pointers"])
def test_a_handler_on_an_alternate_stack(cairn, program, flags):
    cairn.record(*USER_TIME, program("cpu_work.c", *flags), "altstack", "0.3")
    handler = holding(cairn.folded("cpu"), "in_handler")
    assert share_of(handler, named("signals_on_other_stack")) > 0.9
    assert (share_of(handler, calls("main", "signals_on_other_stack")) > 0.5) == bool(flags)


def test_code_with_neither_rows_nor_frame_pointers_is_cut(cairn, program):
    cairn.record(*USER_TIME, program("cpu_work.c", *NO_CFI), "deep", "0.3")
    assert share_of(holding(cairn.folded("cpu"), "at_bottom"), is_complete) == 0


@pytest.mark.plain
def test_rust(cairn):
    run([tool("rustc"), "-O", PROGRAMS / "cpu_rust.rs"], timeout=200)
    cairn.record("--cpu", "./cpu_rust", "90", **run_as("user"))
    folded = cairn.folded("cpu")
    assert share_of(folded, is_complete) > 0.95
    assert share_of(folded, named("cpu_rust::count_words")) > 0.8


@pytest.mark.plain
def test_go(cairn, folder):
    run([tool("go"), "build", PROGRAMS / "cpu_go.go"], env={"GOCACHE": folder / "go"}, timeout=200)
    cairn.record("./cpu_go")
    folded = cairn.folded("cpu")
    assert share_of(folded, is_complete) > 0.85
    assert share_of(holding(folded, "sort.Strings"), calls("main.worker", "main.sortWords")) > 0.85


@pytest.mark.usefixtures("remove_perf_maps")
@pytest.mark.parametrize("when, name", [("first", "made up"), ("last", "made up"),
                                        ("never", "[jit")])
def test_generated_code_is_named_from_its_perf_map(cairn, program, when, name):
    cairn.record(program("cpu_jit.c"), when)
    for metric in "cpu", "live":
        stacks = holding(cairn.folded(metric), "called_back")
        assert share_of(stacks, lambda frames: is_complete(frames) and
                        frames[frames.index("main") + 1].startswith(name)) > 0.9


@pytest.mark.plain
@pytest.mark.usefixtures("remove_perf_maps")
def test_node(cairn):
    cairn.record(tool("node"), "--perf-basic-prof", "--interpreted-frames-native-stack",
                 PROGRAMS / "cpu_node.js", "1.5")
    folded = cairn.folded("cpu")
    assert share_of(folded, is_complete) > 0.9
    assert any("fibonacci" in stack and "drive" in stack for stack in folded)
    assert sum(size for stack, size in cairn.folded("allocated").items()
               if "keepBuffer" in stack) >= 10 * MIB


@pytest.mark.usefixtures("remove_perf_maps")
def test_python_and_its_forked_child(cairn):
    cairn.record(python_312(), "-X", "perf", PROGRAMS / "cpu_python.py")
    folded = cairn.folded("cpu")
    for function in "py::step", "py::in_child":
        stacks = {stack: value for stack, value in folded.items() if function in stack}
        assert share_of(stacks, lambda frames: is_complete(frames) and
                        named("py::drive")(frames)) > 0.9
    assert sum(size for stack, size in cairn.folded("allocated").items()
               if "py::drive" in stack and "py::keep_buffers" in stack) >= 20 * MIB
