"""Programs whose heap cannot be profiled run unharmed, and cairn says why."""
import os
import shutil
from pathlib import Path

import pytest

from support.paths import CACHE, tool
from support.processes import AS_USER, needs_root, run

PLAIN_C = '#include <stdio.h>\nint main(void) { puts("hello"); return 6; }\n'
PLAIN_GO = r"""package main
import "os"
func main() { os.Stdout.WriteString("hello\n"); os.Exit(6) }
"""


def check_runs_unharmed(cairn, words, **options):
    done = cairn.record("./hello", status=6, **options)
    assert done.stdout == "hello\n" and words in done.stderr and "ld.so" not in done.stderr
    assert words in " ".join(cairn.report().split()), "an empty profile says why"
    refused = cairn.record("--heap", "./hello", status=125, **options)
    assert words in refused.stderr and not refused.stdout


def compile_hello(compiler, *flags):
    Path("hello.c").write_text(PLAIN_C)
    run([tool(compiler), "hello.c", *flags, "-o", "hello"])


@pytest.mark.parametrize("command, words", [
    (["cc", "-static"], "statically linked"),
    (["cc", "-static-pie"], "statically linked"),
    (["musl-gcc"], "musl"),
])
def test_other_kinds_of_program(cairn, command, words):
    compile_hello(*command)
    check_runs_unharmed(cairn, words)


@pytest.mark.plain
def test_a_sanitized_program(cairn):
    compile_hello("cc", "-fsanitize=leak")
    done = run(["setarch", "-R", cairn.path, "record", "./hello"], status=6)
    assert done.stdout == "hello\n" and "anitizer" in done.stderr


def test_a_32_bit_program(cairn):
    Path("hello.c").write_text('int puts(const char *); void exit(int);\n'
                               'void _start(void) { puts("hello"); exit(6); }\n')
    run(["cc", "-m32", "-mstackrealign", "-nostdlib", "hello.c", "-lc", "-o", "hello"])
    try:
        run(["./hello"], status=6)
    except OSError:
        assert "32-bit" in cairn.record("--heap", "./hello", status=125).stderr
    else:
        check_runs_unharmed(cairn, "32-bit")


@pytest.mark.plain
def test_go_without_cgo(cairn):
    Path("hello.go").write_text(PLAIN_GO)
    run([tool("go"), "build", "hello.go"], env={"CGO_ENABLED": 0, "GOCACHE": CACHE / "go"})
    check_runs_unharmed(cairn, "Go")


@needs_root
def test_a_setuid_program(cairn):
    compile_hello("cc")
    os.chmod("hello", 0o4755)
    check_runs_unharmed(cairn, "setuid", **AS_USER)


def test_python_is_told_about_its_small_objects(cairn):
    command = ["/usr/bin/python3", "-c", "import os; print(os.getenv('PYTHONMALLOC'))"]
    done = cairn.record("-q", "--heap", *command)
    assert done.stdout == "None\n" and "PYTHONMALLOC=malloc" in done.stderr
    assert not cairn.record("-q", "--heap", *command, env={"PYTHONMALLOC": "malloc"}).stderr


@pytest.mark.parametrize("entry, is_python", [("Py_BytesMain", True), ("Py_Initialize", False)])
def test_linking_libpython_does_not_make_a_program_python(cairn, entry, is_python):
    run(["cc", "-shared", "-o", "libpython3.so", "-xc", "-"], input=f"void {entry}(void) {{}}")
    run(["cc", "-o", "user", "-xc", "-", "-L.", "-lpython3", "-Wl,-rpath,$ORIGIN"],
        input=f"void {entry}(void); int main(void) {{ {entry}(); }}")
    assert ("CPython" in cairn.record("-q", "--heap", "./user").stderr) == is_python


def test_cairn_works_from_a_path_that_ld_preload_cannot_hold(cairn, program):
    os.mkdir("my tools:1")
    for path in cairn.path, cairn.library:
        shutil.copy(path, "my tools:1")
    done = run(["my tools:1/cairn", "record", "-q", "env", "-i", program("record_subject.c")],
               input="\n", status=7)
    assert not done.stderr and cairn.total("live", "leak_on_request") == 1 << 20


def test_a_missing_library_is_named(cairn):
    shutil.copy(cairn.path, ".")
    assert "cannot find libcairn.so" in run(["./cairn", "record", "true"], status=125).stderr
