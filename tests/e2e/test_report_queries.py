"""Metrics, filters and the CI gate of `cairn report`, on traces with known contents."""
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from support.paths import tool
from support.traces import EXEC, EXIT, Cpu, Heap, Trace, row

INDEX = "main@app.c:10;load_index@index.c:42"
PARSE = "main@app.c:11;serve@app.c:30;parse@parse.c:7"
LOG = "worker@app.c:50;log_line@log.c:3"


@pytest.fixture
def server():
    trace = Trace("./server --port 80")
    trace.process(100, "/bin/server --port 80", threads={100: "server", 101: "logger"})
    trace.process(200, "helper")
    heap = Heap(trace)
    heap.dump(1, [row(INDEX, 1000, peak=1000),
                  row(PARSE, 9000, 9000, 3, peak=3000, temporary=6000)],
              process="server", peak=0.5)
    heap.dump(2, [row(LOG, 200, blocks=2, tid=101)], process="server", name="warm")
    heap.dump(2.5, [row("main;help", 70, peak=70)], pid=200, program=2, process="helper", peak=2,
              end=EXIT)
    heap.dump(3, [row(INDEX, freed=1000), row(LOG, 400, blocks=4, tid=101)], process="server",
              end=EXIT)
    Heap(trace, "arena").dump(3, [row(INDEX, 5, peak=5)], process="server", peak=1, end=EXIT)
    cpu = Cpu(trace)
    cpu.samples(0.5, PARSE, 30)
    cpu.samples(1.5, LOG, 10, tid=101)
    cpu.samples(2.4, "main;help;help;help", 5, pid=200)
    trace.save()


@pytest.mark.parametrize("arguments, total", [
    ("live", 670), ("peak", 4070), ("allocated", 10670), ("growth", 670), ("temporary", 6000),
    ("live-count", 7), ("alloc-count", 11), ("cpu", 45),
    ("live --at 1", 1000), ("live --at 2999ms", 1270), ("live --at 1h", 670),
    ("live --at warm --pid 100", 1200), ("live --at 0.2", 0),
    ("growth --from 1s --to 2s", 200), ("growth --from warm --process server", -600),
    ("allocated --from 1", 670), ("cpu --from 1 --to 2", 10), ("cpu --to warm", 40),
    ("live --heaps arena", 5), ("live --pid 200", 70), ("live --pid 100,200", 670),
    ("allocated --process s*r", 10600), ("live --thread 101", 600), ("cpu --thread log*", 10),
    ("cpu --thread 100,101", 40), ("allocated --focus ^serve$", 9000),
    ("allocated --focus main --ignore parse|help", 1000), ("peak --focus load_", 1000),
])
def test_totals(cairn, server, arguments, total):
    metric, *options = arguments.split()
    assert cairn.json(metric, *options)["total"] == total
    assert sum(cairn.folded(metric, *options).values()) == total


def test_json_has_functions_processes_and_sizes(cairn, server):
    report = cairn.json("allocated", "--pid", "100")
    functions = {each["name"]: (each["self"], each["total"]) for each in report["functions"]}
    assert functions["parse"] == (9000, 9000) and functions["main"] == (0, 10000)
    assert (report["metric"], report["unit"]) == ("allocated", "bytes")
    assert [(each["pid"], each["name"]) for each in report["processes"]] == [(100, "server")]
    assert report["quality"] == {"samples": 10, "complete_stacks": 10, "lost": 0,
                                 "file_complete": True}
    site = report["call_sites"][0]
    assert (site["function"], site["file"], site["line"]) == ("parse", "parse.c", 7)
    assert site["sizes"] == [{"min": 3000, "max": 3000, "blocks": 3}]


def test_recursion_counts_once(cairn, server):
    report = cairn.json("cpu", "--process", "helper")
    assert report["functions"][0] == {"name": "help", "self": 5, "total": 5}
    assert report["cpu_seconds"] == 0.005


def test_json_overview(cairn, server):
    report = json.loads(cairn.report("-f", "json"))
    assert {name: part["total"] for name, part in report["metrics"].items()} == {
        "peak": 4070, "live": 670, "allocated": 10670, "cpu": 45}
    assert report["heaps"][1] == {"name": "arena", "peak": 5, "live": 5}
    assert report["metrics"]["peak"]["sum_of_peaks"]


def test_folded_lines(cairn, server):
    assert cairn.folded("live") == {"server;worker;log_line": 600, "helper;main;help": 70}


def test_format_follows_the_file_name(cairn, server):
    assert cairn.report("-m", "live", "-o", "out.JSON") == ""
    assert json.loads(Path("out.JSON").read_text())["total"] == 670


def test_exec_keeps_programs_apart_and_has_one_peak(cairn):
    trace = Trace("sh")
    heap, cpu = Heap(trace), Cpu(trace)
    trace.process(100, "sh -c tool")
    trace.process(100, "/usr/bin/tool", 1.0)
    heap.dump(1, [row("main;read", 500, 500, peak=500)], process="sh", peak=0.5, end=EXEC)
    heap.dump(2, [row("main;work", 300, peak=300)], program=2, process="tool", start=1.1, peak=2)
    cpu.samples(1.05, "start")
    cpu.samples(0.5, "main;read")
    trace.save()
    assert cairn.folded("allocated") == {"sh;main;read": 500, "tool;main;work": 300}
    assert cairn.folded("peak") == {"sh;main;read": 500}
    assert cairn.folded("peak", "--process", "tool") == {"tool;main;work": 300}
    assert cairn.folded("cpu") == {"sh;main;read": 1, "tool;start": 1}


def test_the_last_peak_counts_with_stacks_that_did_not_change(cairn):
    trace = Trace("app")
    heap = Heap(trace)
    heap.dump(1, [row("old", 100, peak=100), row("gone", 50, 50, peak=50)], peak=1)
    heap.dump(2, [row("spike", 900, 900, peak=900)], peak=1.5, continued=True)
    heap.dump(2, [row("second", 40, peak=20, blocks=2)], peak=1.5)
    heap.dump(3, [row("old", freed=100), row("late", 10)])
    trace.save()
    assert cairn.folded("peak") == {"app;old": 100, "app;spike": 900, "app;second": 20}


def test_time_in_the_client_is_cairns_own(cairn):
    trace = Trace("app")
    cpu = Cpu(trace)
    cpu.samples(1, "main;malloc!libcairn.so;walk!libcairn.so;memcpy!libc.so.6", 2)
    cpu.samples(1, "main;malloc!libcairn.so;malloc!libc.so.6;_int_malloc!libc.so.6", 3)
    trace.save()
    assert cairn.folded("cpu") == {"pid-100;main;[cairn]": 2, "pid-100;main;malloc;_int_malloc": 3}


def test_flamegraph_reads_folded_output_whatever_the_names(cairn):
    trace = Trace("app")
    Heap(trace).dump(1, [row(["main", "<[u8; 4]>::new\nline"], 600), row(["main", "stage 2"], 400)])
    trace.save()
    folded = cairn.report("-m", "live", "-f", "folded")
    assert [line.count(";") for line in folded.splitlines()] == [2, 2]
    script = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
    script = script if os.path.exists(script) else tool("flamegraph.pl")
    graph = subprocess.run(["perl", script], input=folded, capture_output=True, text=True,
                           check=True)
    assert re.search(r"all \(1,000 samples", graph.stdout) and not graph.stderr


@pytest.mark.parametrize("arguments, status", [
    ("-m live --fail-over 670", 0), ("-m live --fail-over 669", 1), ("-m peak --fail-over 4k", 0),
    ("-m allocated --fail-over 10KiB", 1), ("-m live --focus parse --fail-over 0", 0),
    ("-m cpu --fail-over 44", 1), ("-m cpu --fail-over 44ms", 1), ("-m cpu --fail-over 1s", 0),
    ("-m live --focus absent --fail-over 1G", 2), ("-m live --pid 7 --fail-over 1G", 2),
    ("-m live --at 0.2 --fail-over 1G", 2), ("-m growth --from 1h --fail-over 1G", 2),
    ("-m growth --from 2.6 --fail-over 0", 0), ("-m cpu --fail-over 1k", 0),
    ("-m cpu --fail-over 0.00001M", 1), ("-m cpu --fail-over 0.01m", 0),
])
def test_gate(cairn, server, arguments, status):
    cairn("report", *arguments.split(), status=status)


@pytest.mark.parametrize("typed", ["4096", "4k", "4K", "4KB", "4kb", "4 KiB", "4.0k", " 4k "])
def test_limits_as_people_type_them(cairn, server, typed):
    result = cairn("report", "-m", "peak", "--fail-over", typed)
    assert "within the limit of 4.00 KiB" in result.stderr


@pytest.mark.parametrize("typed", ["1.5", "1.5s", "1.5 s", "1500ms", "0.025m"])
def test_times_as_people_type_them(cairn, server, typed):
    assert cairn.json("live", "--at", typed)["total"] == 1000


def test_samples_of_an_event_weigh_as_much_as_their_periods(cairn):
    trace = Trace("app")
    cpu = Cpu(trace, {1: {2: 1000}, 1000: {1: "page-faults"}})
    for stack, events in [("start", 2)] * 5 + [("touch", 18)] * 5:
        cpu.record(1, {2: 100, 3: 100, 4: cpu.stack(stack), 1000: {2: events}})
    trace.save()
    assert cairn.folded("cpu") == {"pid-100;start": 1, "pid-100;touch": 9}


@pytest.mark.parametrize("options, finished, reason", [
    ({"lost": 3}, True, "lost"), ({"header": {7: 1}}, True, "lost"), ({}, False, "cut short")])
def test_gate_refuses_incomplete_recordings(cairn, options, finished, reason):
    trace = Trace("app")
    Heap(trace).dump(1, [row("main", 10)], **options)
    trace.save(finished=finished)
    result = cairn("report", "-m", "live", "--fail-over", "1G", status=2)
    assert reason in result.stderr and "warning" in result.stdout


@pytest.mark.parametrize("arguments, words", [
    ("-m lvie", "did you mean live"), ("-f xml", "formats are"),
    ("--heaps aren", "libc.malloc, arena"),
    ("--heaps a,b", "never added"), ("--at soon", "named snapshots: warm"),
    ("--pid server", "--process"),
    ("-m cpu --from 2 --to 1", "after its end"), ("--focus (", "not a regular expression"),
    ("--fail-over 1M", "needs -m"), ("-m live --fail-over 5%", "cairn diff"),
    ("-m live --fail-over lots", "not a size"), ("-m peak --at 1", "-m live --at"),
    ("--callers pars", "did you mean parse"), ("--tree -f json", "for text"),
    ("-o cairn.pftrace", "overwrite"), ("-o /dev/full", "No space"), ("a b", "cairn diff"),
    ("absent.pftrace", "No such file"),
])
def test_mistakes_are_explained(cairn, server, arguments, words):
    assert words in cairn("report", *arguments.split(), status=2).stderr
