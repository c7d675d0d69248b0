"""The names, files, lines and inlined frames that `cairn record` writes."""
import lzma
import os
import shutil
from pathlib import Path

import pytest

from support.cairn import sql
from support.names import (assert_fully_named, assert_named_by_symbols, assert_unnamed, block_stack,
                           build, marked_line, split_off_debug_file)
from support.paths import PROGRAMS, tool
from support.processes import run

RUST_SOURCE = PROGRAMS / "inlined_names.rs"


def record(cairn, subject="./subject"):
    cairn.record("--heap", "--", subject)


@pytest.mark.parametrize("compiler, flags", [
    ("c++", "-gdwarf-5"),
    ("c++", "-gdwarf-4 -no-pie"),
    ("c++", "-gdwarf-3"),
    ("c++", "-g -gdwarf64 -fdebug-types-section"),
    ("c++", "-g -flto"),
    ("c++", "-g -ffunction-sections -Wl,--gc-sections -Wl,--build-id=none"),
    ("c++", "-gdwarf-5 -gsplit-dwarf"),
    ("c++", "-gdwarf-4 -gsplit-dwarf"),
    ("c++", "-g -Wl,--compress-debug-sections=zlib"),
    ("c++", "-g -Wl,--compress-debug-sections=zlib-gnu"),
    ("c++", "-g -Wl,--compress-debug-sections=zstd"),
    ("clang++", "-gdwarf-5"),
    ("clang++", "-gdwarf-4"),
    ("clang++", "-gdwarf-5 -gsplit-dwarf"),
])
def test_dwarf_of_every_kind(cairn, compiler, flags):
    record(cairn, build(*flags.split(), compiler=compiler))
    os.remove("subject")
    assert_fully_named(cairn)


def test_perfetto_shows_the_inlined_frame_and_its_callers_line(cairn):
    record(cairn, build("-g"))
    lines = sql("""select line_number from stack_profile_symbol
        where source_file glob '*inlined_names.cpp' order by line_number""")
    marked = [marked_line(mark) for mark in ("take", "load", "main")]
    assert [int(line) for line, in lines] == marked


@pytest.mark.parametrize("options", ["", "-C symbol-mangling-version=v0"])
def test_rust(cairn, options):
    run([tool("rustc"), "-O", "-g", *options.split(), RUST_SOURCE, "-o", "subject"])
    record(cairn)
    frames = [frame.strip("<").replace(">::", "::") for frame in block_stack(cairn)]
    load = frames.index("inlined_names::store::Index::load")
    assert frames[load - 1:load + 2:2] == ["inlined_names::main", "inlined_names::store::take"]
    site = cairn.json("live")["call_sites"][0]
    assert (site["file"], site["line"]) == (str(RUST_SOURCE), marked_line("take", RUST_SOURCE))


def test_a_package_of_split_units(cairn):
    build("-gdwarf-4", "-gsplit-dwarf")
    unit, = Path().glob("*.dwo")
    run([tool("dwp"), unit, "-o", "subject.dwp"])
    unit.unlink()
    record(cairn)
    assert_fully_named(cairn)


def test_a_split_unit_of_another_build_is_not_used(cairn):
    build("-g", "-gsplit-dwarf")
    shutil.copy("subject", "first")
    build("-g", "-gsplit-dwarf", "-Dtake=other")
    record(cairn, "./first")
    assert_named_by_symbols(cairn)


def test_symbols_alone(cairn):
    record(cairn, build())
    assert_named_by_symbols(cairn)
    assert "no source lines for subject" in cairn.report()


def test_a_stripped_program_gets_addresses_and_advice(cairn):
    record(cairn, build("-s"))
    assert_unnamed(cairn)
    report = " ".join(cairn.report().split())
    assert "no symbols for subject" in report
    assert "cairn symbolize cairn.pftrace --debug-dir DIR" in report
    piped = run(["sh", "-c", '"$0" report - <cairn.pftrace', cairn.path]).stdout
    assert "cairn symbolize FILE --debug-dir DIR" in " ".join(piped.split())


def test_stripped_code_is_grouped_by_function_and_keeps_its_call_sites(cairn, program):
    whole = program("two_call_sites.c")
    run(["strip", "-o", "subject", whole])
    record(cairn)
    start = next(int(line.split()[0], 16) for line in run(["nm", whole]).stdout.splitlines()
                 if line.endswith(" hold"))
    name = f"subject+{start:#x}"
    assert [value for stack, value in cairn.folded("live").items()
            if stack.endswith(name)] == [500000]
    sites = [site for site in cairn.json("live")["call_sites"] if site["function"] == name]
    places = run(["addr2line", "-se", whole, *(site["address"] for site in sites)]).stdout
    assert places.split() == ["two_call_sites.c:8", "two_call_sites.c:9"]
    assert f"{name}  at {sites[0]['address']}" in cairn.report()


@pytest.mark.parametrize("place, build_id", [("subject.debug", "sha1"), (".debug/other", "sha1"),
                                             ("subject.debug", "none")])
def test_a_debug_link_is_followed_only_to_the_same_build(cairn, place, build_id):
    build("-g", f"-Wl,--build-id={build_id}")
    split_off_debug_file(place, "--compress-debug-sections")
    run(["objcopy", f"--add-gnu-debuglink={place}", "subject"])
    record(cairn)
    assert_fully_named(cairn)

    shutil.move(build("-g", f"-Wl,--build-id={build_id}", "-Dtake=other", output="later"), place)
    record(cairn)
    assert_unnamed(cairn)


@pytest.mark.parametrize("options", [[], ["--dwarf-5"]])
def test_a_file_shared_by_dwz(cairn, options):
    shutil.copy(build("-g"), "twin")
    run([tool("dwz"), *options, "-m", "common.debug", "subject", "twin"])
    record(cairn)
    assert_fully_named(cairn)


def test_mini_debug_info(cairn):
    build()
    split_off_debug_file("symbols")
    Path("symbols.xz").write_bytes(lzma.compress(Path("symbols").read_bytes()))
    run(["objcopy", "--add-section", ".gnu_debugdata=symbols.xz", "subject"])
    record(cairn)
    assert_named_by_symbols(cairn)


def test_the_c_librarys_lines_are_the_same_from_the_cache(cairn):
    def sites_in_libc():
        cairn.record("--heap", "--exact", "--", "ls", "-l", "/usr", env={"LC_ALL": "C.UTF-8"})
        return cairn.folded("allocated"), sorted(
            (site["function"], site["file"] or "", site["line"] or 0)
            for site in cairn.json("allocated")["call_sites"])

    record(cairn, build())
    start_only = {path: path.stat().st_size for path in Path("run").glob("libc.debug_*")}
    assert start_only
    extended = sites_in_libc()
    assert any(path.stat().st_size > size for path, size in start_only.items())
    assert sites_in_libc() == extended
    for path in start_only:
        path.write_bytes(b"\xff" * path.stat().st_size)
    assert sites_in_libc() == extended
