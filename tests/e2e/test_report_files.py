"""Traces by other writers, and files that are compressed, cut, foreign or hostile."""
import gzip
import random
import re
import subprocess
from pathlib import Path

import pytest

from support.cairn import TRACE, import_errors, sql
from support.processes import run
from support.traces import Cpu, Heap, Heapprofd, Trace, clock, compress, message, row, zstd_frame

K = 4096


def heapprofd_trace(legacy=False):
    trace = Trace()
    trace.process(100, "/system/bin/app")
    trace.write({10: 9, 8: clock(9), 7: {1: {1: 1, 2: 4096}}})  # System statistics.
    heap = Heapprofd(trace, legacy)
    heap.dump(1, {"main;_ZN5Cache3addEi": (8 * K, 0), "main;0x1234!lib/libz.so": (2 * K, K)})
    heap.dump(2, {"main;_ZN5Cache3addEi": (10 * K, 7 * K)})
    return trace


LIVE = {"app;main;Cache::add(int)": 3 * K, "app;main;libz.so+0x1234": K}


@pytest.mark.parametrize("legacy", [False, True])
def test_heapprofd(cairn, legacy):
    heapprofd_trace(legacy).save()
    assert cairn.folded("live") == LIVE
    assert cairn.json("peak")["total"] == cairn.json("live", "--at", "1.5")["total"] == 9 * K
    assert cairn.json("growth", "--from", "1")["total"] == -5 * K


@pytest.mark.plain
def test_perfetto_reads_the_same_totals_from_built_traces(cairn):
    trace = heapprofd_trace()
    Cpu(trace).samples(1, "main;work", 7)
    trace.save()
    assert import_errors() == []
    query = "select sum(size), (select count(*) from perf_sample) from heap_profile_allocation"
    assert sql(query) == [[str(cairn.json("live")["total"]), str(cairn.json("cpu")["total"])]]


@pytest.mark.parametrize("wrap", [
    compress, gzip.compress, lambda data: message({1: {133: zstd_frame(data)}}),
    lambda data: message({1: {50: gzip.compress(data)}}),
    lambda data: gzip.compress(data[:50]) + gzip.compress(data[50:]),
], ids=["zlib", "gzipped file", "zstd", "gzip packet", "two gzip members"])
def test_compression(cairn, wrap):
    Path(TRACE).write_bytes(wrap(heapprofd_trace().save()))
    assert cairn.folded("live") == LIVE


def test_standard_input(cairn):
    data = heapprofd_trace().save("elsewhere")
    result = subprocess.run([cairn.path, "report", "-", "-f", "folded"], input=data,
                            capture_output=True, check=True)
    assert b"Cache::add(int) 12288\n" in result.stdout


def test_dump_at_max(cairn):
    trace = Trace()
    Heapprofd(trace).dump(1, {"main;grow": (5 * K, 0)}, at_max=True)
    trace.save()
    assert cairn.json("peak")["total"] == 5 * K
    assert "dump_at_max" in cairn.report()


def test_a_total_that_falls_is_dropped_and_counted(cairn):
    trace = Trace()
    heap = Heapprofd(trace)
    heap.dump(1, {"main": (8 * K, 0)})
    heap.dump(2, {"main": (K, 0)})
    trace.save()
    result = cairn("report", "-f", "folded")
    assert result.stdout == "pid-100;main 32768\n" and "damaged" in result.stderr


def test_traced_perf(cairn):
    trace = Trace()
    trace.process(100, "app", threads={100: "app"})
    cpu = Cpu(trace)
    cpu.samples(1, "main;read;ksys_read!kernel", 4)
    cpu.samples(1, "ERROR MEMORY_INVALID;lost_root", 2)
    cpu.record(1, {1: 0, 17: 5})
    cpu.record(1, {1: 0, 2: 100, 3: 100, 18: 3})
    cpu.record(1, {1: 0, 2: 300, 3: 300, 18: 4})
    cpu.samples(2, "main;read;ksys_read!kernel", after_gap=1)
    cpu.clear()
    cpu.samples(3, "main;after_clearing")
    trace.save()
    assert cairn.folded("cpu") == {"app;main;read;ksys_read": 4, "app;main;after_clearing": 1,
                                   "app;[cut: cannot unwind];lost_root": 2}
    assert cairn.json("cpu")["quality"] == {"samples": 7, "complete_stacks": 5, "lost": 7,
                                            "file_complete": True}
    text = cairn.report()
    assert "(7 lost)" in text and "could not keep up" in text and "2 of 7 CPU stacks" in text


@pytest.mark.parametrize("wrap", [bytes, gzip.compress])
def test_a_cut_file_gives_its_last_whole_snapshot(cairn, wrap):
    trace = Trace("app")
    heap = Heap(trace)
    heap.dump(1, [row("main;first", 100)])
    heap.dump(2, [row("main;second", 100)], continued=True)
    heap.dump(2, [row(f"main;{random.Random(1).randbytes(500).hex()}", 100)])
    Path(TRACE).write_bytes(wrap(trace.save())[:-200])
    result = cairn("report", "-f", "folded")
    assert result.stdout == "app;main;first 100\n" and "cut short" in result.stderr


@pytest.mark.parametrize("content, words", [
    (b"", "is empty"), (b"\x7fELF\2\1\1" + bytes(99), "an ELF file"),
    (b"PERFILE2" + bytes(99), "perf"),
    (b"\nDear reader,\nthis is not a trace.\n" * 9, "text"), (bytes(4096), "not a recording"),
    (b"\n\xff\xff\xff\xff\x7f", "limit"), (compress(compress(message({1: {8: 1}}))), "nested"),
    (message({1: {9000: {1: 2}}}), "format version 2"),
])
def test_foreign_files_are_refused(cairn, content, words):
    Path(TRACE).write_bytes(content)
    assert words in cairn("report", status=2).stderr


def deep_stack(depth):
    trace = Trace()
    cpu = Cpu(trace)
    stack = cpu.intern(7, "deep", {2: [cpu.frame(["recurse"])] * depth})
    cpu.record(1, {2: 100, 3: 100, 4: stack})
    return trace.save()


@pytest.mark.plain
@pytest.mark.parametrize("bomb", [
    lambda: compress(bytes(70 << 20)),
    lambda: compress(message({1: {2: message({1: {1: 1, 3: "a"}}) * 3_000_000}})),
    lambda: compress(b"\n\0" * (8 << 20)) * 1000,
    lambda: gzip.compress(message({1: {5: bytes(16 << 20)}})) * 1000,
    lambda: deep_stack(65537),
], ids=["one packet", "entries", "empty packets", "whole file", "depth"])
def test_bombs_are_refused_under_a_cap(cairn, bomb):
    Path(TRACE).write_bytes(bomb())
    result = run(["prlimit", "--as=700000000", "--cpu=30", cairn.path, "report"], status=2)
    assert "limit" in result.stderr


@pytest.mark.parametrize("view", ["", "-m cpu", "--tree", "--callers recurse", "-f json"])
def test_the_deepest_stack_allowed(cairn, view):
    deep_stack(65536)
    assert "recurse" in cairn.report(*view.split())


def test_counters_without_stacks_are_explained(cairn):
    trace = Trace()
    Cpu(trace).record(1, {1: 0, 6: 12345})
    trace.save()
    text = cairn.report()
    assert "readings of polled counters" in text and "callstack_sampling" in text
    assert "idle" not in text and "CPU samples" not in text


@pytest.mark.parametrize("counted", [{1: 0, 6: 12345}, {1: 0, 2: 100, 3: 100, 6: 12345}])
def test_an_event_that_is_only_counted_does_not_hide_one_with_stacks(cairn, counted):
    trace = Trace()
    faults = Cpu(trace, {1: {1: 1, 4: 2, 10: "page-faults"}})
    faults.record(1, counted)
    Cpu(trace).samples(2, "main;work", 5)
    faults.record(3, counted)
    trace.save()
    answer = cairn.json("cpu")
    assert (answer["event"], answer["total"], answer["cpu_seconds"]) == ("cpu-clock", 5, 0.005)
    assert [note["text"][:2] for note in answer["notes"] if note["text"][0].isdigit()] == ["2 "]


def test_a_file_cut_or_damaged_anywhere_never_crashes(cairn):
    data, chance = heapprofd_trace().save(), random.Random(7)
    for size in range(1, len(data), 23):
        damaged = bytearray(data)
        damaged[size] = chance.randrange(256)
        for content in data[:size], damaged:
            Path(TRACE).write_bytes(content)
            assert cairn("report", status=None).returncode in (0, 2)


def test_debug_dir_names_a_stripped_program(cairn, program):
    Path("named.c").write_text(
        "int answer(void)\n{\n\treturn 42;\n}\nint main(void) { return 0; }\n")
    binary = program(Path("named.c").resolve(), "-O0", "-Wl,--build-id=0x0123456789abcdef")
    symbols = subprocess.run(["nm", binary], capture_output=True, text=True, check=True).stdout
    address = int(re.search(r"(\w+) T answer", symbols)[1], 16) + 4
    trace = Trace("app")
    trace.build_ids["/bin/app"] = bytes.fromhex("0123456789abcdef")
    Heap(trace).dump(1, [row(hex(address), 64)])
    trace.save()
    assert re.search(r"no symbols for app.*cairn\s+symbolize", cairn.report("-m", "live"), re.S)
    site = cairn.json("live", "--debug-dir", Path(binary).parent)["call_sites"][0]
    assert (site["function"], site["line"]) == ("answer", 3)
