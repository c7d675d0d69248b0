"""Building inlined_names.cpp in the test's folder, and checking how its allocation is named."""
import json
import re
from pathlib import Path

from support.paths import PROGRAMS, tool
from support.processes import run

SOURCE = PROGRAMS / "inlined_names.cpp"
BLOCK_BYTES = 100_000


def build(*flags, compiler="c++", output="subject"):
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    run([tool(compiler), "-O2", f"-I{PROGRAMS}", SOURCE, *flags, "-o", output])
    return f"./{output}"


def split_off_debug_file(debug_file, *options, subject="subject"):
    Path(debug_file).parent.mkdir(parents=True, exist_ok=True)
    run(["objcopy", "--only-keep-debug", *options, subject, debug_file])
    run(["strip", subject])


def marked_line(mark, source=SOURCE):
    return next(number for number, line in enumerate(source.read_text().splitlines(), 1)
                if line.endswith(f"MARK {mark}"))


def block_stack(cairn, *arguments):
    """The frames of the allocation, without their parameters."""
    stack, = [stack for stack, size in cairn.folded("allocated", *arguments).items()
              if size == BLOCK_BYTES]
    return [re.sub(r"\([^()]*\)$", "", frame) for frame in stack.split(";")]


def assert_fully_named(cairn, *arguments):
    assert block_stack(cairn, *arguments)[-3:] == [
        "main", "store::Index::load", "store::(anonymous namespace)::take"]
    sites = json.loads(cairn.report("-m", "live", "-f", "json", *arguments))["call_sites"]
    assert (Path(sites[0]["file"]).resolve(), sites[0]["line"]) == (SOURCE, marked_line("take"))


def assert_named_by_symbols(cairn):
    assert block_stack(cairn)[-2:] == ["main", "store::Index::load"]


def assert_unnamed(cairn):
    assert all(re.fullmatch(r"subject\+0x[0-9a-f]+", frame) for frame in block_stack(cairn)[-2:])
