"""The recording's format: what docs/format.md says, and that released recordings stay readable."""
import json
import zlib
from pathlib import Path

import pytest

from support.cairn import TRACE, import_errors, sql
from support.packets import COMPRESSED_PACKETS, Message, find, read_packets
from support.paths import ROOT
from support.traces import message

# Of tests/programs/views_subject.c, by: cairn record --exact ./views_subject 0 100
VERSION_1 = ROOT / "tests/recordings/version1.pftrace"
BLOCK = 64 << 10
CLOCK_SNAPSHOT, NOTES = 6, 9000
FORMAT_VERSION, START, END = 1, 2, 5


@pytest.mark.parametrize("metric, arguments, function, total", [
    ("live", [], "load_index", 64 * BLOCK),
    ("live", [], "cache_reply", 16 * BLOCK),
    ("live", ["--at", "loaded"], "cache_reply", 0),
    ("live", ["--at", "loaded"], "make_table", 4 * BLOCK),
    ("live", ["--heaps", "mmap"], "main", 32 * BLOCK),
    ("peak", [], "sort_everything;filled_block", 128 * BLOCK),
    ("alloc-count", ["--thread", "worker"], "parse_request", 20000),
    ("temporary", [], "parse_request", 20000 * 100),
    ("cpu", [], "sort_everything", 107),
])
def test_version_1_keeps_its_totals(cairn, metric, arguments, function, total):
    assert cairn.total(metric, function, VERSION_1, *arguments) == total


def test_version_1_opens_whole(cairn):
    for metric in "live", "cpu":
        result = cairn.json(metric, VERSION_1)
        assert result["quality"]["samples"] == result["quality"]["complete_stacks"]
        assert not [note for note in result["notes"] if note["level"] == "warning"]
    cairn.report(VERSION_1, "-m", "live", "--fail-over", "6M")
    assert "views_subject.c:20" in cairn.report(VERSION_1, "-m", "live")
    resident = json.loads(cairn.report(VERSION_1, "-f", "json"))["resident_memory"][0]
    assert resident["resident"] == sum(resident["parts"].values()) > 64 * BLOCK


def test_unknown_packets_are_skipped_and_a_later_version_is_refused(cairn):
    recording = VERSION_1.read_bytes()
    unknown = message({1: [{10: 1, 9999: {1: "new"}}, {10: 1, NOTES: {99: "new"}}]})
    Path(TRACE).write_bytes(recording + unknown)
    assert cairn.folded("live") == cairn.folded("live", VERSION_1)
    cairn.report("-m", "live", "--fail-over", "6M")

    Path(TRACE).write_bytes(message({1: {10: 1, NOTES: {FORMAT_VERSION: 2}}}) + recording)
    later = Path(TRACE).read_bytes()
    for command in ["report"], ["diff", VERSION_1, TRACE], ["symbolize", TRACE, "--debug-dir", "."]:
        assert "format version 2" in cairn(*command, status=2).stderr
    assert Path(TRACE).read_bytes() == later


def test_a_new_recording_is_laid_out_as_documented(cairn, program):
    cairn.record("--exact", program("views_subject.c"), env={"SECRET": "a-secret-value"})
    packets = read_packets(TRACE)
    assert packets[0][CLOCK_SNAPSHOT] and packets[1].inside(NOTES)[0][FORMAT_VERSION] == 1
    assert len(find(TRACE, NOTES, START)) == len(find(TRACE, NOTES, END)) == 1
    batches = [packet[COMPRESSED_PACKETS] or b"" for packet in
               Message(Path(TRACE).read_bytes()).inside(1)]
    assert 0 < max(map(len, batches)) < 512_000
    contents = Path(TRACE).read_bytes() + b"".join(map(zlib.decompress, filter(None, batches)))
    assert b"load_index" in contents and b"a-secret-value" not in contents


def test_any_bytes_in_a_programs_names_reach_every_reader(cairn, program):
    hostile = b"</b>\";\n\x1b\xff\xc3"
    binary = Path(program("views_subject.c")).read_bytes()
    for name in b"load_index", b"views_subject.c":
        binary = binary.replace(name, hostile.ljust(len(name), b"_"))
    path = Path("odd \udcff\n;name")
    path.write_bytes(binary)
    path.chmod(0o755)
    cairn.record("--heap", "--exact", path.resolve())

    names = {each["name"]: each["total"] for each in cairn.json("live")["functions"]}
    assert names["</b>\";\n\x1b\ufffd\ufffd"] == 64 * BLOCK
    assert sum(cairn.folded("live").values()) == cairn.json("live")["total"]
    for ending in "html", "txt", "json":
        cairn.report("-o", f"report.{ending}")
        cairn("diff", TRACE, TRACE, "-o", f"diff.{ending}")
        for output in f"report.{ending}", f"diff.{ending}":
            assert "\x1b" not in Path(output).read_text(encoding="utf-8")
    assert not import_errors()
    assert sql("select sum(size) from heap_profile_allocation where heap_name = 'libc.malloc'") \
        == [[str(cairn.json("live")["total"])]]
