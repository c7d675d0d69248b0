"""What `cairn report` prints for people."""
import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios
from pathlib import Path

import pytest

from support.traces import EXIT, Cpu, Heap, Trace, row

M = 1 << 20


def save_heap(*rows, interval=1):
    trace = Trace("app", ["heap"])
    Heap(trace, interval=interval).dump(1, rows, peak=1, end=EXIT)
    trace.save()


def on_terminal(cairn, *arguments, size=(0, 0), **environment):
    reader, writer = pty.openpty()
    fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("4H", *size, 0, 0))
    with subprocess.Popen([cairn.path, "report", *arguments], stdout=writer,
                          env={**os.environ, "TERM": "xterm", **environment}):
        os.close(writer)
        output = b""
        try:
            while chunk := os.read(reader, 4096):
                output += chunk
        except OSError:
            pass
    os.close(reader)
    return output.decode()


@pytest.mark.parametrize("machinery", [
    "_Znwm!libstdc++.so.6", "xmalloc@util.c:4", "strdup!libc.so.6",
    "+std::vector<int>::push_back(int const&)@/usr/include/c++/12/bits/stl_vector.h:9;"
    "void std::vector<int>::_M_realloc_insert<int>(int*, int&&)",
    "alloc::vec::Vec<T>::push;alloc::raw_vec::finish_grow;__rust_alloc",
    "<T as alloc::string::ToString>::to_string", "PyObject_Malloc;0x4f00",
])
def test_the_caller_is_blamed(cairn, machinery):
    save_heap(row(f"main@app.c:5;leak_malloc@app.c:22;{machinery}", M, peak=M))
    assert re.search(r"(1.00 MiB +){3}leak_malloc +app.c:22 +← main\n", cairn.report())
    assert cairn.json("live")["functions"][0] == {"name": "leak_malloc", "self": M, "total": M}


def test_a_busy_overview_fits_one_screen(cairn):
    trace = Trace("./server " + "--option " * 30)
    heap, cpu = Heap(trace, interval=4096), Cpu(trace)
    names = [f"server::Handler<std::map<int, std::string>, {n}>::handle(Request const&)"
             f"@handler.h:{n}" for n in range(1, 60)]
    for second in range(1, 9):
        heap.dump(second, [row(["main", name], M, peak=M) for name in names], peak=second)
    for tid, name in enumerate(names, 100):
        cpu.samples(1, ["main", name], 3, tid=tid)
    trace.save()
    lines = cairn.report(env={"COLUMNS": 80}).splitlines()
    assert len(lines) <= 30 and max(map(len, lines)) <= 80
    parts = ["peak 472 MiB", "handler.h:", "Leak suspects", "CPU: 177 ms"]
    assert all(part in "\n".join(lines) for part in [*parts, "█"])
    for height in 14, 18, 24, 28, 50:
        text = on_terminal(cairn, size=(height, 80), NO_COLOR="1", COLUMNS="")
        assert min(height - 6, 25) <= len(text.splitlines()) < height
        assert all(part in text for part in parts)
    assert len(on_terminal(cairn, "--top", "20", size=(24, 80)).splitlines()) > 60


def test_leak_suspects(cairn):
    trace = Trace("app")
    heap = Heap(trace)
    for second in range(1, 41):
        rows = [row("main;steady_leak", 2048), row("main;on_error;copy", 512),
                row("main;sawtooth", M) if second % 4
                else row("main;sawtooth", freed=3 * M, blocks=3),
                row("main;queue;copy", 9 * M) if second % 2
                else row("main;queue;copy", freed=9 * M)]
        rows += [row("main;fill_cache", M)] * (second < 25)
        rows += [row("main;one_step", M)] * (second == 38)
        rows += [row("main;late_leak", 4096)] * (second > 24)
        heap.dump(second, rows)
    trace.save()
    suspects = json.loads(cairn.report("-f", "json"))["leak_suspects"]
    assert [(each["function"], each["bytes_per_second"]) for each in suspects] == [
        ("late_leak", 4096), ("steady_leak", 2048), ("copy", 512)]
    assert re.search(r"\+2.00 KiB/s +now 80.0 KiB +steady_leak", cairn.report())


def suspects(cairn):
    found = json.loads(cairn.report("-f", "json"))["leak_suspects"]
    return {each["function"]: each["freed_at_exit"] for each in found}


def test_a_vector_that_keeps_doubling_is_a_suspect(cairn):
    trace = Trace("app")
    heap = Heap(trace)
    for second in range(1, 51):
        rows = [row("main;history", second * M)] * (second.bit_count() == 1)
        rows += [row("main;history", freed=second * M // 2)] * (second > 1 and len(rows))
        rows += [row("main;fill_cache", M)] * (second < 30)
        heap.dump(second, rows)
    trace.save()
    assert suspects(cairn) == {"history": False}


@pytest.mark.parametrize("step, expected", [(1, {"sessions": True, "lost": False}),
                                            (0.1, {"lost": False})])
def test_a_service_is_judged_before_it_cleans_up(cairn, step, expected):
    trace = Trace("app")
    heap = Heap(trace)
    for tick in range(1, 41):
        heap.dump(tick * step, [row("main;sessions", M), row("main;lost", 4096)])
    heap.dump(40.5 * step, [row("main;sessions", freed=40 * M, blocks=40)], end=EXIT)
    trace.save()
    assert suspects(cairn) == expected


def test_a_brief_process_in_a_long_recording_is_no_suspect(cairn):
    trace = Trace("make")
    heap = Heap(trace)
    for tick in range(1, 21):
        heap.dump(tick / 10, [row("main;parse", M)], end=EXIT if tick == 20 else None)
    trace.note(60, {})
    trace.save()
    assert suspects(cairn) == {}


def test_cpu_time_in_libraries_counts_for_the_calling_line(cairn):
    trace = Trace("app", ["cpu"])
    cpu = Cpu(trace)
    cpu.samples(1, "main@a.cc:1;lookup@a.cc:7;+std::map<int>::find@/usr/include/c++/map:9", 5)
    cpu.samples(1, "main@a.cc:1;lookup@a.cc:7;read!libc.so.6;ksys_read!kernel", 2)
    cpu.samples(1, "main@a.cc:1;lookup@a.cc:8", 1)
    cpu.samples(1, "main@a.cc:2", 2)
    trace.save()
    assert re.search(r"10.0% +70.0% +80.0% +lookup +a.cc:7 ", cairn.report())
    text = cairn.report("-m", "cpu")
    assert re.search(r"50.0% +50.0% +std::map<int>::find", text)
    assert re.search(r"70.0% +lookup +a.cc:7 ", text)


def test_an_unnamed_site_shows_its_nearest_named_caller(cairn):
    save_heap(row("0x10;__libc_start_main!libc.so.6;insert_row;0x20;0x30", M, peak=M))
    assert re.search(r"app\+0x30 +← insert_row\n", cairn.report(env={"COLUMNS": 80}))


def test_many_processes_share_rows_by_name(cairn):
    trace = Trace("make -j", ["heap"])
    heap = Heap(trace)
    for pid in range(100, 130):
        heap.dump(1, [row("main", M, peak=M)], pid, pid, "cc1" if pid % 3 else "as", peak=1)
    trace.save()
    assert "cc1 (20 processes) 20.0 MiB, as (10 processes) 10.0 MiB" in cairn.report()
    assert "sum of peaks" in cairn.report("-m", "peak")


@pytest.mark.parametrize("title, name", [
    ("nginx: worker process", "nginx"), ("/usr/bin/redis-server 127.0.0.1:6379", "redis-server"),
    ("redis-server unixsocket:/run/r.sock", "redis-server"), ("/opt/my tools/my app", "my app"),
    ("/opt/my tools/chrome --type=gpu --dir=/a/b", "chrome")])
def test_a_title_gives_the_programs_name(cairn, title, name):
    trace = Trace()
    trace.write({10: 1, 2: {1: {1: 100, 3: title}}})
    Cpu(trace).samples(1, "main")
    trace.save()
    assert cairn.folded("cpu") == {f"{name};main": 1}


@pytest.mark.parametrize("columns", [50, 60, 80, 132])
@pytest.mark.parametrize("view", ["", "-m peak", "-m cpu", "--tree", "--callers malloc"])
def test_views_fit_the_width(cairn, columns, view):
    trace = Trace("./server " + "--option " * 30)
    name = "server::Handler<std::map<int, long>, {0}>::handle(Request const&)@request_handler.h:{0}"
    stacks = [["main", name.format(n), name.format(n + 10)] for n in range(1, 5)]
    Heap(trace).dump(1, [row(stack, M, peak=M) for stack in stacks], peak=1)
    cpu = Cpu(trace)
    for stack in stacks:
        cpu.samples(1, stack, 3)
    trace.save()
    lines = cairn.report(*view.split(), env={"COLUMNS": columns}).splitlines()
    assert max(map(len, lines)) <= columns, "\n".join(lines)


def test_errors_show_where_they_matter(cairn):
    save_heap(row("main;few", 16 * 4096, blocks=1024, samples=16),
              row("main;many", 4096 * 10**4, blocks=64 * 10**4, samples=10**4),
              row("main;large", M), interval=4096)
    rows = re.findall(r"[KM]iB +(?:±(\d+)%)? .* ([a-z]+) +app", cairn.report("-m", "live"))
    assert {name: error for error, name in rows} == {"many": "", "large": "", "few": "49"}


def test_shortened_names_stay_apart(cairn):
    pattern = "project::storage::Table<std::vector<{}, std::allocator<char> >, Policy>::insert({})"
    names = [pattern.format(*parts)
             for parts in [("int", "Key"), ("long", "Key"), ("int", "Row")]]
    save_heap(*[row([name], M) for name in names])
    lines = cairn.report("-m", "live", env={"COLUMNS": 70}).splitlines()
    rows = [line for line in lines if "33.3%" in line]
    assert len(set(rows)) == 3 and all("insert" in each and len(each) <= 70 for each in rows)


def test_tree_and_callers(cairn):
    save_heap(row("main@a.c:1;run@a.c:5;load@a.c:9;copy@a.c:20", 3 * M),
              row("main@a.c:1;run@a.c:6;save@a.c:13;copy@a.c:20", M))

    def shape(*arguments):
        return re.findall(r"([\d.]+)% +(?:[\d.]+ MiB)? +([├└│ ]*\w+)", cairn.report(*arguments))
    assert [(share, name.strip()) for share, name in shape("--tree")] == [
        ("100.0", "main"), ("100.0", "run"), ("75.0", "├ load"), ("75.0", "│ copy"),
        ("25.0", "└ save"), ("25.0", "copy")]
    assert [name for _, name in shape("--callers", "copy")[:3]] == ["copy", "├ load", "│ run"]
    assert shape("--callers", "malloc") == shape("--callers", "copy")


def test_lines_show_the_source(cairn):
    Path("src").mkdir()
    Path("src/a.c").write_bytes(
        b"\xef\xbb\xbfvoid f()\r\n{\r\n\tp = malloc(n);\r\n\tg();\x1b[2J\r\n}")
    save_heap(row("ns::f()@/gone/src/a.c:3", 3 * M), row("ns::f()@/gone/src/a.c:4;g@b.c:1", M))
    assert "--source-dir" in cairn.report("--lines", "f")
    text = cairn.report("--lines", "f", "--source-dir", ".")
    assert re.search(r"3.00 MiB +3.00 MiB +75.0% +3 +p = malloc\(n\);\n", text)
    assert re.search(r"\n +1.00 MiB +25.0% +4 +g\(\);\\x1b\[2J\n +5 +}\n", text)
    assert re.search(r" 1  void f\(\)\n", text)


def test_colour_on_a_terminal_only(cairn):
    save_heap(row("main", M, peak=M))
    assert "\x1b[" in on_terminal(cairn)
    assert "\x1b" not in on_terminal(cairn, NO_COLOR="1") + cairn.report()


@pytest.mark.parametrize("view", [
    "", "-m live", "--tree", "-m cpu", "-f folded", "-f json", "--pid 1"])
def test_names_cannot_reach_the_terminal(cairn, view):
    evil = "x\x1b]0 title\x07\x9b2J\r\udcff"
    trace = Trace(evil)
    trace.process(100, evil, threads={101: evil})
    trace.note(0, {3: {1: 1, 3: evil, 4: evil}})
    Heap(trace).dump(1, [row([f"{evil}@{evil}:1"], M, peak=M)], process=evil, peak=1)
    Cpu(trace).samples(1, [evil], tid=101)
    trace.save()
    result = subprocess.run([cairn.path, "report", *view.split()], capture_output=True, check=True)
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", (result.stdout + result.stderr).decode())


def test_an_empty_profile_says_why(cairn):
    trace = Trace("app")
    trace.note(0, {3: {1: 2, 3: "app is linked statically", 4: "link it dynamically"}})
    Cpu(trace)
    trace.save()
    text = cairn.report()
    assert "linked statically" in text and "link it dynamically" in text and "idle" in text
    save_heap(row("main", M, M))
    assert "had been freed" in cairn.report("-m", "live")
    assert "recorded without CPU" in cairn.report("-m", "cpu")
    assert "app (pid 100)" in cairn.report("--process", "other")
    assert "--focus" in cairn("report", "--focus", "other", "-f", "folded").stderr


def test_a_shortfall_of_cpu_samples_is_shown(cairn):
    trace = Trace("make")
    cpu = Cpu(trace)
    cpu.samples(1, "main", 100)
    cpu.write({9002: {1: 10**9}})
    trace.save()
    assert "only 100 ms of the 1.00 s" in cairn.report("-m", "cpu")
