"""A program's own heaps and named snapshots, through cairn.h."""
import json

import pytest

from support.cairn import import_errors, sql
from support.paths import ROOT
from support.processes import run
from support.traced import heap

pytest_plugins = ["support.traced_fixtures"]

ROWS, PAGES = ("--heaps", "rows"), ("--heaps", "pages")


def recorded_heaps(cairn):
    return {each["name"] for each in json.loads(cairn.report("-f", "json"))["heaps"]}


@pytest.mark.parametrize("compiler, flags", [
    ("cc", ["-std=gnu99", "-Wall", "-Wextra", "-Werror"]),
    ("cc", ["-fno-pie", "-no-pie", "-O0"]),
    ("clang", ["-Wall", "-Werror"]),
    ("c++", ["-Wall", "-Wextra", "-Werror"]),
])
def test_blocks_are_counted_by_heap(cairn, program, compiler, flags):
    subject = program("named_heaps.c", *flags, compiler=compiler)
    assert run([subject]).stdout == ""
    printed = cairn.record("--heap", "--exact", "--", subject).stdout
    assert printed.startswith("enabled rows 1\nenabled pages 1\n")
    assert cairn.total("allocated", "fill", *ROWS) == 200_000 * 100
    assert cairn.total("live", "fill", *ROWS) == 100_000 * 100
    pages = cairn.folded("live", *PAGES)
    assert sorted(pages.values()) == [77, 500, 100 * 8192]


def test_the_header_stands_alone_and_asks_for_no_library(program):
    header = ROOT / "include/cairn.h"
    for language in ["c", "-std=c99"], ["c++", "-std=c++98"]:
        run(["cc", "-x", *language, "-pedantic-errors", "-Wall", "-Wextra", "-Werror",
             "-fsyntax-only", "-include", header, "/dev/null"])
    assert run([program("named_heaps.c", "-static")]).stdout == ""


def test_code_that_links_to_heapprofds_functions_works_unchanged(cairn, program):
    cairn.record("--heap", "--", program("heapprofd_api.c", cairn.library))
    assert cairn.total("live", "main", "--heaps", "com.example") == 1 << 20


def test_a_named_snapshot_holds_that_very_moment(cairn, program):
    cairn.record("--heap", "--exact", "--", program("named_heaps.c"))
    assert cairn.total("live", "fill", *ROWS, "--at", "filled") == 200_000 * 100
    assert cairn.total("live", "sample_itself", *PAGES, "--at", "filled") == 0
    assert cairn.json("growth", *ROWS, "--from", "filled")["total"] == -100_000 * 100
    assert "filled" in cairn("report", "--at", "emptied", status=2).stderr


def test_heaps_are_chosen_and_have_their_own_intervals(cairn, program):
    subject = program("named_heaps.c")
    printed = cairn.record("--heap", "--heaps", "rows=1K,pages=1", "--", subject).stdout
    assert printed.startswith("enabled rows 1024\nenabled pages 1\n")
    assert recorded_heaps(cairn) == {"rows", "pages"}
    # About 9,300 samples stay, so sigma is 1%.
    assert cairn.total("live", "fill", *ROWS) == pytest.approx(100_000 * 100, 0.08)
    assert cairn.total("live", "sample_itself", *PAGES) == 77

    assert "rows" not in cairn.record("--heap", "--exclude-heaps", "rows", "--", subject).stdout
    assert "rows" not in recorded_heaps(cairn) and "pages" in recorded_heaps(cairn)


@pytest.mark.parametrize("choice", ["heaps: 'rows' heap_sampling_intervals: 512",
                                    "all_heaps: true exclude_heaps: 'pages'"])
def test_under_traced(central, cairn, program, choice):
    central.served = program("named_heaps.c", "-DSERVE")
    target = central.start_program()
    recording = central.record(heap(f"pid: {target.pid} block_client: true {choice}", 512))
    target.order("wake")
    assert target.process.stdout.readline() == "enabled rows 512\n"
    target.await_done()
    recording.stop()
    assert sql("""select heap_name, sum(size) from heap_profile_allocation
        where heap_name not in ('libc.malloc', 'mmap') group by 1""") == [["rows", str(1000 << 20)]]
    assert not import_errors()
    target.order("again")
    assert target.process.stdout.readline() == "disabled rows\n"


def test_the_worked_example(cairn, program):
    cairn.record("--heap", "--", program(ROOT / "examples/pool.c"))
    growth = cairn.total("growth", "handle_bad_request", "--heaps", "example.messages", "--from",
                         "warmed-up")
    assert growth == pytest.approx(900_000 / 8 * 512, 0.08)
    assert cairn.total("live", "handle_request", "--heaps", "example.messages") == 0
