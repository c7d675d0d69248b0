"""cairn diff: what it matches, what it prints, and the gate."""
import json
import re
import shutil
from pathlib import Path

import pytest

from support.paths import PROGRAMS, tool
from support.processes import run
from support.traces import Cpu, Heap, Trace, row

K, M = 1 << 10, 1 << 20
BLOCK = 64 * K
FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"


def save_heap(path, *rows, interval=1, finished=True, heap="libc.malloc", **dump):
    trace = Trace("app")
    Heap(trace, heap, interval).dump(1, rows, **dump)
    trace.save(path, finished)


def save_cpu(path, seconds, samples):
    trace = Trace("app")
    cpu = Cpu(trace)
    for stack, count in samples.items():
        cpu.samples(seconds, stack, count)
    trace.save(path)


def compare(cairn, metric, *arguments):
    return json.loads(cairn("diff", "old", "new", "-m", metric, "-f", "json", *arguments).stdout)


def changes(result):
    return {each["name"]: each["self"] for each in result["functions"] if each["self"]}


def gate(cairn, limit, status, metric="live", *arguments):
    return cairn("diff", "old", "new", "-m", metric, "--fail-over", limit, *arguments,
                 status=status).stderr


def test_two_builds_differ_only_where_the_program_does(cairn, program):
    shutil.copy(program("views_subject.c", "-O1", "-no-pie", "-DCLONED", "-g0"), "server-1.0")
    shutil.copy(program("views_subject.c", "-O2"), "server-2.0")
    cairn.record("--heap", "--exact", "-o", "old", "./server-1.0")
    cairn.record("--heap", "-i", "16K", "-o", "new", "./server-2.0", "5")
    # Without -g, the old build cannot tell inlined functions from their callers.
    result = compare(cairn, "live", "--focus", "^(cache_reply|make_table)")
    assert changes(result) == {"cache_reply": 5 * BLOCK}
    assert (result["total"], result["old"]["total"]) == (5 * BLOCK, 20 * BLOCK)
    assert [each["frames"][-2:] for each in result["stacks"]] == [["main", "cache_reply"]]
    source = Path(result["functions"][0]["file"]).read_text().splitlines()
    assert "a diff is to blame" in source[result["functions"][0]["line"] - 1]


@pytest.mark.plain
def test_rust_builds_compare_whatever_their_hashes_and_mangling(cairn):
    for side, blocks in ("old", 3), ("new", 5):
        run([tool("rustc"), "-O", "-g", f"-Cmetadata={side}", PROGRAMS / "views_rust.rs", "-o",
             f"app-{side}"], timeout=200)
        cairn.record("--heap", "--exact", "-o", side, f"./app-{side}", blocks)
    result = compare(cairn, "live")
    [(name, change)] = changes(result).items()
    assert "views_rust::remember" in name and change == 2 * BLOCK
    assert [each["old"] for each in result["stacks"]] == [3 * BLOCK]


@pytest.mark.parametrize("old, new", [
    ("load.isra.0", "load"), ("load.constprop.0.isra.0", "load.part.3"),
    ("load.llvm.1234567", "load.llvm.89"), ("load.cold", "load.lto_priv.0"),
    ("_Z4loadi.isra.0", "_Z4loadi"), ("load(int) [clone .cold]", "load(int)"),
    ("_ZN3app4load17h0123456789abcdefE", "_ZN3app4load17hfedcba9876543210E.llvm.42"),
    ("_RNvCs1234_3app4load", "_RNvCs9876_3app4load"),
    ("app::load::h0123456789abcdef", "app::load::hfedcba9876543210"),
    ("JS:~load app.js:3", "JS:*load app.js:3"), ("load@a.c:10", "load@b.c:99"),
    ("0x1234!libz.so.1.2.11", "0x9876!libz.so.1.3;0x5432!libz.so.1.3"),
    ("0x1234!app-1", "0x5678!app-2"),
])
def test_names_that_mean_the_same_function(cairn, old, new):
    save_heap("old", row(f"main;{old}", M), process="before", pid=1)
    save_heap("new", row(f"main;{new}", M), process="after", pid=2)
    folded = cairn("diff", "old", "new", "-f", "folded").stdout
    assert re.fullmatch(rf"main;[^;]+ {M} {M}\n", folded)


@pytest.mark.parametrize("old, new", [
    ("_Z4loadi", "_Z4loadl"), ("main.load.func1", "main.load.func2"), ("a;load", "b;load"),
    ("0x10!libz.so", "0x10!libm.so")])
def test_names_that_do_not(cairn, old, new):
    save_heap("old", row(f"main;{old}", M))
    save_heap("new", row(f"main;{new}", M))
    assert sorted(each["change"] for each in compare(cairn, "live")["stacks"]) == [-M, M]


def test_text_names_the_line_and_shows_changes_that_cancel_out(cairn):
    save_heap("old", row("main;a;copy@c.c:3", 4 * M), row("main;b;copy@c.c:3", M),
              row("main;cache@k.c:7", M), row("main;cache@k.c:9", M), row("main;gone@g.c:1", M))
    save_heap("new", row("main;a;copy@c.c:3", M), row("main;b;copy@c.c:3", 4 * M),
              row("main;cache@k.c:17", M), row("main;cache@k.c:19", 3 * M))
    text = cairn("diff", "old", "new", "-m", "live").stdout
    assert "8.00 MiB → 9.00 MiB, +1.00 MiB (+12.5%)" in text
    assert re.search(r"\+2\.00 MiB +2\.00 MiB +4\.00 MiB +cache +k\.c:19 ", text)
    assert re.search(r"-1\.00 MiB +1\.00 MiB +0 B +gone +g\.c:1 ", text)
    assert re.search(r"\+3\.00 MiB .* copy.* b\b", text)
    assert re.search(r"-3\.00 MiB .* copy.* a\b", text)


def test_the_overview_has_what_both_recorded(cairn):
    for path, size in ("old", M), ("new", 2 * M):
        trace = Trace("app")
        Heap(trace).dump(1, [row("main;load", size, peak=size)], peak=1)
        Cpu(trace).samples(1, "main;load", 10)
        trace.save(path)
    assert re.findall(r"^(\w+).* → ", cairn("diff", "old", "new").stdout, re.M) == [
        "Peak", "Live", "Allocated", "CPU"]
    cairn("diff", "old", "new", "-o", "diff.json")
    metrics = json.loads(Path("diff.json").read_text())["metrics"]
    assert {name: each["total"] for name, each in metrics.items()} == {
        "peak": M, "live": M, "allocated": M, "cpu": 0}


def test_sampling_noise_is_not_listed_as_a_change(cairn):
    for path, size in ("old", 1000), ("new", 1100):
        save_heap(path, row("main;small", size * K, blocks=size, samples=size // 4),
                  row("main;large", size * K), interval=4096)
    text = cairn("diff", "old", "new", "-m", "live").stdout
    assert "large" in text and "small" not in text and "1 within sampling noise" in text
    assert "small" in cairn("diff", "old", "new", "-m", "live", "--top", "5").stdout
    assert {each["name"] for each in compare(cairn, "live")["functions"]
            if each["significant"]} == {"large"}


def test_an_unchanged_program_passes_at_another_interval(cairn, program):
    # Of 7 MiB, 2 MB are small blocks: one standard deviation is 130 KB, a seventh of the limit.
    cairn.record("--heap", "-i", "1K", "-o", "old", program("views_subject.c"))
    cairn.record("--heap", "-i", "8K", "-o", "new", program("views_subject.c"))
    assert "noise" not in gate(cairn, "1M", 0, "allocated")
    assert "noise" not in gate(cairn, "1%", 0, "live", "--focus", "load_index")
    assert "within sampling noise" in gate(cairn, "1K", None, "allocated")


@pytest.mark.parametrize("kib, status", [(130, 0), (250, 1)])
def test_only_an_increase_beyond_the_noise_fails(cairn, kib, status):
    for path, size in ("old", 100), ("new", kib):
        save_heap(path, row("main;load", size * K, blocks=size * 16, samples=size // 4),
                  interval=4096)
    assert "the limit of 5.00 KiB is within sampling noise" in gate(cairn, "5%", status)


@pytest.mark.parametrize("limit, status", [
    ("1M", 0), ("1023K", 1), ("0", 1), ("10%", 0), ("9.9%", 1), ("+20 %", 0),
    ("-5%", 2), ("nan%", 2), ("5%%", 2), ("much", 2), ("2s", 2)])
def test_the_gate(cairn, limit, status):
    save_heap("old", row("main;load", 10 * M))
    save_heap("new", row("main;load", 11 * M))
    assert ("live rose by 1.00 MiB" in gate(cairn, limit, status)) == (status == 1)


def test_the_gate_passes_a_fall_and_sees_a_new_function(cairn):
    save_heap("old", row("main;load", 10 * M))
    save_heap("new", row("main;leak", M))
    gate(cairn, "0", 0)
    gate(cairn, "5%", 1, "live", "--focus", "leak")
    assert "matched" in gate(cairn, "5%", 2, "live", "--focus", "misspelt")
    assert "matched" in gate(cairn, "5%", 2, "cpu")


@pytest.mark.parametrize("side", ["old", "new"])
@pytest.mark.parametrize("fault, words", [({"lost": 3}, "lost"), ({"finished": False}, "cut")])
def test_the_gate_refuses_an_incomplete_recording(cairn, side, fault, words):
    for path in "old", "new":
        save_heap(path, row("main;load", M), **fault if path == side else {})
    assert words in gate(cairn, "5%", 2)
    assert f"warning: {side}: " in cairn("diff", "old", "new").stdout


def test_cpu_has_seconds_and_shares_and_warns_of_durations(cairn):
    save_cpu("old", 1, {"main;parse": 300, "main;sort": 100})
    save_cpu("new", 2, {"main;parse": 300, "main;sort": 700})
    text = cairn("diff", "old", "new").stdout
    assert re.search(r"\+0\.600 s .* 0\.100 s +0\.700 s +25\.0% +70\.0% +sort", text)
    assert "the durations differ" in text
    result = compare(cairn, "cpu")
    assert (result["unit"], result["total"]) == ("nanoseconds", 600_000_000)
    assert result["functions"][0]["new"]["share"] == 0.7
    gate(cairn, "500ms", 1, "cpu")
    gate(cairn, "1s", 0, "cpu")
    assert "durations" not in cairn("diff", "new", "new").stdout


def test_frequencies_compare_as_time(cairn, program):
    for path, frequency in ("old", 199), ("new", 997):
        cairn.record("--cpu", "-F", frequency, "-o", path, program("views_subject.c"), 0, 200)
    result = compare(cairn, "cpu")
    for side, frequency in ("old", 199), ("new", 997):
        samples = result[side]["quality"]["samples"]
        assert samples and result[side]["total"] == pytest.approx(samples * 1e9 / frequency, 1e-3)


def test_flamegraph_draws_the_folded_diff(cairn):
    save_heap("old", row(["main", "a;b\nc 12"], 100))
    save_heap("new", row(["main", "a;b\nc 12"], 300))
    folded = cairn("diff", "old", "new", "-f", "folded").stdout
    assert folded.count("\n") == folded.count(";") == 1 and folded.endswith(" 100 300\n")
    picture = run([tool("perl"), FLAMEGRAPH], input=folded)
    assert "(300 samples" in picture.stdout and not picture.stderr


@pytest.mark.parametrize("arguments, words", [
    (["old"], "two recordings"), (["old", "absent"], "absent"), (["old", "pool"], "--heaps"),
    (["old", "old", "-f", "pprof"], "-diff_base"), (["old", "old", "--fail-over", "5%"], "-m"),
    (["old", "old", "-o", "old"], "old")])
def test_mistakes_are_explained(cairn, arguments, words):
    save_heap("old", row("main;load", M))
    save_heap("pool", row("main;load", M), heap="pool")
    assert words in cairn("diff", *arguments, status=2).stderr
