"""-f pprof, as read by the real pprof."""
import gzip
import re
from pathlib import Path

import pytest

from support.cairn import TRACE
from support.paths import tool
from support.processes import run
from support.traces import Heap, Trace, row

PROFILE = "profile.pb.gz"


@pytest.fixture(scope="module")
def recording(cairn, program, shared_folder):
    path = shared_folder / "pprof.pftrace"
    cairn.record("-o", path, program("views_subject.c"), 0, 200, cwd=shared_folder)
    return path


def pprof(*arguments):
    result = run([tool("go"), "tool", "pprof", *arguments, PROFILE],
                 env={"GOCACHE": Path("go").resolve(), "PPROF_TMPDIR": Path("pprof").resolve()})
    return result.stdout


def top(*arguments):
    """The total, and each function's flat and cumulative values."""
    text = pprof("-top", "-nodefraction=0", "-nodecount=100000", *arguments)
    rows = re.findall(r"^ *(-?\d+)\S* +\S+% +\S+% +(-?\d+)\S* +\S+%  (.*?)(?: \(\S*inline\))?$",
                      text, re.M)
    return int(re.search(r" of (-?\d+)\S* total", text)[1]), {
        name: (int(flat), int(cumulative)) for flat, cumulative, name in rows}


@pytest.mark.parametrize("metric, kind, unit", [
    ("live", "inuse_space", "B"), ("live-count", "inuse_objects", "count"),
    ("allocated", "alloc_space", "B"), ("alloc-count", "alloc_objects", "count"),
    ("peak", "inuse_space", "B"), ("temporary", "temporary_space", "B"),
    ("cpu", "samples", "count")])
def test_pprof_gives_the_same_totals(cairn, recording, metric, kind, unit):
    cairn.report(recording, "-m", metric, "-o", PROFILE)
    expected = cairn.json(metric, recording)
    total, functions = top(f"-sample_index={kind}", f"-unit={unit}")
    assert total == expected["total"] > 0
    assert {name: flat for name, (flat, _) in functions.items() if flat} == {
        each["name"]: each["self"] for each in expected["functions"] if each["self"]}
    for each in expected["functions"]:
        if each["name"] in ("main", "serve"):
            assert functions[each["name"]][1] == each["total"]


def test_sample_types_are_those_of_go(cairn, recording):
    cairn.report(recording, "-o", PROFILE)
    assert gzip.decompress(Path(PROFILE).read_bytes())
    assert "alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes[dflt]" \
        in pprof("-raw")
    cairn.report(recording, "-m", "cpu", "-o", PROFILE)
    raw = pprof("-raw")
    assert "samples/count cpu/nanoseconds[dflt]" in raw and "Period: 1001001" in raw
    samples = cairn.json("cpu", recording)["total"]
    assert top("-unit=ns")[0] == pytest.approx(samples * 1e9 / 999, 1e-3)


def test_mappings_build_ids_lines_and_inlining(cairn, recording, program):
    subject = program("views_subject.c")
    build_id = re.search(r"Build ID: (\w+)", run([tool("readelf"), "-n", subject]).stdout)[1]
    cairn.report(recording, "-o", PROFILE)
    raw = pprof("-raw")
    assert re.search(rf"^1: \S+ {subject} {build_id} ", raw, re.M)
    address, line = re.search(r"(0x\w+) M=1 filled_block \S+views_subject\.c:(\d+)\b.*\n"
                              r" +load_index ", raw).groups()
    assert f"views_subject.c:{line}" in run([tool("addr2line"), "-e", subject, address]).stdout
    assert re.search(r"4MB .*Every block is allocated here", pprof("-list=filled_block"))


def test_labels_choose_processes_and_threads(cairn):
    trace = Trace("app")
    trace.process(100, "app", threads={101: "worker"})
    heap = Heap(trace)
    heap.dump(1, [row("main", 1), row("serve", 20, tid=101)])
    heap.dump(1, [row("main", 300)], pid=200, program=2, process="helper")
    trace.save()
    cairn.report("-o", PROFILE)
    assert top("-unit=B", "-tagfocus=thread=worker")[1] == {"serve": (20, 20)}
    assert top("-unit=B", "-tagfocus=process=helper")[1] == {"main": (300, 300)}


def test_names_reach_pprof_as_they_are(cairn):
    names = ["Table<int>::add(long) const", "Table<char>::add(long) const", "a;b", "0x1234!libz.so"]
    trace = Trace("app")
    Heap(trace).dump(1, [row(["main", name], 100) for name in names] + [row([], 7)])
    trace.save()
    cairn.report(TRACE, "-o", PROFILE)
    total, functions = top("-unit=B")
    assert total == 407 and {*names[:3], "libz.so+0x1234"} <= {*functions}


def test_an_empty_selection_is_a_valid_profile(cairn, recording):
    cairn.report(recording, "--focus", "nothing_has_this_name", "-o", PROFILE)
    assert "inuse_space/bytes" in pprof("-raw")
