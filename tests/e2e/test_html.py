"""The HTML report, used in a real browser."""
import json
import re
import shutil
from pathlib import Path

import pytest

from support.browser import start_browser
from support.cairn import TRACE
from support.processes import wait_until
from support.traces import EXIT, Cpu, Heap, Trace, clock, row

M = 1 << 20
PAGE = "report.html"
INDEX = "main@app.c:10;load_index@index.c:42;+grow@vec.h:5"
PARSE = "main@app.c:11;serve@app.c:30;parse@parse.c:7"
CACHE = "main@app.c:11;serve@app.c:31;remember@cache.c:19;+grow@vec.h:5"
LOG = "worker@app.c:50;log_line@log.c:3"
HOSTILE = ["</script><script>throw 1</script>", "<!--<script>", "<img src=x onerror=alert(1)>",
           "\"'&amp;\\${x}`", "bell\a\x1b[31m\nline\u2028", "bad\udcff\udcc3", "__proto__",
           "@DATA@"]

in_browser = pytest.mark.plain


@pytest.fixture(scope="module")
def browser():
    with start_browser() as page:
        yield page


@pytest.fixture
def show(cairn, browser):
    def write_and_open(*arguments, command="report", **options):
        cairn(command, *arguments, "-o", PAGE)
        return browser.open(PAGE, **options)
    return write_and_open


@pytest.fixture
def server():
    """Eight seconds of a server with two threads and two heaps, and of a helper."""
    trace = Trace("server --port 80")
    trace.process(100, "server", threads={100: "main", 101: "logger"})
    trace.process(200, "helper", threads={200: "helper"})
    heap, pool, cpu = Heap(trace), Heap(trace, "pool"), Cpu(trace)
    heap.dump(1, [row(INDEX, 8 * M, blocks=8)], process="server", name="loaded")
    heap.dump(3, [row(PARSE, 16 * M, blocks=4096, peak=16 * M)], process="server", peak=3)
    heap.dump(5, [row(PARSE, freed=16 * M, blocks=4096), row(CACHE, 4 * M, blocks=2)],
              process="server")
    heap.dump(6, [row("main;help", 2 * M, peak=2 * M)], pid=200, program=2, process="helper",
              peak=6, end=EXIT)
    heap.dump(8, [row(LOG, 2 * M, tid=101), row(PARSE, M, M, blocks=1 << 14, temporary=M)],
              process="server", end=EXIT)
    pool.dump(8, [row("main;carve", 3 * M, peak=3 * M)], process="server", peak=8, end=EXIT)
    cpu.samples(0.5, INDEX, 100)
    cpu.samples(4.5, PARSE, 250)
    cpu.samples(7.5, LOG, 50, tid=101)
    trace.save()


def page_data(path=PAGE):
    text = Path(path).read_text(encoding="utf-8")
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script', text, re.S)[1])


def save_hostile_trace():
    trace = Trace("app " + " ".join(HOSTILE))
    trace.process(100, "app", threads={101 + i: name for i, name in enumerate(HOSTILE)})
    rows = [row(["main", f"{name.replace('!', '').replace('@', '')}@{name}:7"], M, peak=M,
                tid=101 + i) for i, name in enumerate(HOSTILE)]
    Heap(trace).dump(1, rows, process=HOSTILE[0], name=HOSTILE[2], peak=1)
    Heap(trace, HOSTILE[0]).dump(1, rows, process=HOSTILE[0], peak=1)
    trace.note(1, {3: {1: 1, 3: HOSTILE[2], 4: HOSTILE[0]}})
    trace.save()


def test_the_page_is_one_file_of_valid_text(cairn):
    save_hostile_trace()
    cairn.report("-o", PAGE)
    text = Path(PAGE).read_text(encoding="utf-8")
    assert text.count("</script") == 2 and "<!--" not in text
    assert not re.search(r"(?:src|href)=[\"'](?!data:)|@import|url\(", text)
    assert {HOSTILE[0], HOSTILE[4], "bad\ufffd\ufffd"} <= {*page_data()["functions"]["name"]}


def test_filtered_names_are_not_in_the_file(cairn, server):
    cairn.report("--process", "helper", "-o", PAGE)
    assert not re.search("load_index|index\\.c|logger|carve|\"loaded\"", json.dumps(page_data()))


def test_the_size_of_the_page_does_not_follow_the_length_of_the_run(cairn):
    trace = Trace("app")
    heap = Heap(trace)
    for second in range(1, 5001):
        heap.dump(second, [row(CACHE, 4096)])
    trace.save()
    cairn.report("-o", PAGE)
    recording = page_data()["recording"]
    assert sum(recording["changes"]["allocatedBytes"]) == 5000 * 4096
    assert len(recording["changes"]["site"]) < 300 and len(recording["heaps"][0]["times"]) < 1100


@in_browser
def test_it_opens_on_the_peak_with_every_metric(show, server):
    page = show()
    assert page.text("#title") == "server --port 80"
    assert page.figures() == {"peak": "26.0 MiB", "live": "16.0 MiB", "allocated": "33.0 MiB",
                              "temporary": "1.00 MiB", "growth": "+16.0 MiB", "cpu": "400 ms"}
    assert page.text("#metrics [aria-pressed=true]").startswith("Sum of 2 peaks")
    assert page.text("#peak") == "peak 24.0 MiB in server at 3.00 s"
    assert page.selves() == {"parse": "16.0 MiB", "grow": "8.00 MiB", "help": "2.00 MiB"}
    assert page.each(".lane b", "node.textContent") == ["Heap", "CPU"]


@in_browser
def test_tooltips_zoom_and_direction(show, server):
    page = show("-m", "live")
    assert page.frame_at(0.1, 2)[:3] == ["load_index", "8.00 MiB · 50.0%", "index.c:42"]
    assert page.frame_at(0.1, 3)[2:] == ["vec.h:5", "inlined · in app"]
    assert page.frame_at(0.1, 1)[2:4] == ["app.c:10 · 8.00 MiB", "app.c:11 · 4.00 MiB"]
    assert page.frame_at(0.6, 2)[0] == "serve"
    page.tap()
    assert page.frame_at(0.05, 3)[0] == page.frame_at(0.95, 3)[0] == "remember"
    assert page.text("#details .name") == "serve"
    page.click("#unzoom")
    assert page.frame_at(0.05, 3)[0] == "grow"
    page.click("#bottom-up")
    assert page.frame_at(0.1, 1)[:2] == ["grow", "12.0 MiB · 75.0%"]
    assert [page.frame_at(across, 2)[0] for across in (0.1, 0.6)] == ["load_index", "remember"]


@in_browser
def test_search_counts_each_stack_once(show, server):
    page = show("-m", "live")
    plain = page.colour_at(0.3, 2)
    for text, matched in [("gr.w|^load_", "75.0% matched · 12.0 MiB"), ("GROW", "No match"),
                          ("parse(", "No match"), ("_(index|line)$", "62.5% matched · 10.0 MiB")]:
        page.call("fill", "#search", text)
        assert page.text("#matched") == matched
    assert [name for name, *_ in page.rows("#functions")] == ["log_line", "load_index"]
    red, green, blue = page.colour_at(0.3, 2)
    assert [red, green, blue] != plain and green < min(red, blue)


@in_browser
def test_the_table_sorts_and_shows_callers_callees_and_sizes(show, server):
    page = show("-m", "allocated")
    assert page.rows("#functions")[0] == ["parse", "17.0 MiB", "51.5%", "17.0 MiB", "51.5%"]
    assert [cells[:2] for cells in page.section("Sizes")] == [["64 B", "16,384"],
                                                              ["4.00 KiB", "4,096"]]
    assert page.section("Lines")[0][0] == "parse.c:7 · blocks of 64 B – 4.00 KiB"
    page.click("th [data-key=total]")
    assert [name for name, *_ in page.rows("#functions")][:3] == ["main", "serve", "parse"]
    page.click("th [data-key=name]")
    page.click("th [data-key=name]")
    assert page.rows("#functions")[0][0] == "worker"
    page.click("#functions button[title=serve]")
    assert page.section("Callers") == [["main", "21.0 MiB", "100.0%"]]
    assert [cells[:2] for cells in page.section("Callees")] == [["parse", "17.0 MiB"],
                                                                ["remember", "4.00 MiB"]]
    page.click("#details button[title=remember]")
    assert page.section("Callees")[0][0] == "grow"


@in_browser
def test_recursion_counts_once_and_the_runtime_is_folded_away(show):
    trace = Trace("app")
    grow = "std::vector<int, std::allocator<int> >::_M_realloc_insert(int const&, unsigned long)"
    Heap(trace).dump(1, [row(["main", "walk", "walk", "walk", grow, "malloc"], M)])
    trace.save()
    page = show("-m", "live")
    assert page.rows("#functions")[0] == ["walk", "1.00 MiB", "100.0%", "1.00 MiB", "100.0%"]
    page.call("check", "#allocators")
    assert page.selves() == {"malloc": "1.00 MiB"}
    assert page.frame_at(0.5, 5)[0] == grow
    assert page.section("Callers")[0][0].endswith("::_M_realloc_insert")


@in_browser
def test_a_moment_or_a_range_narrows_the_graph(show, server):
    page = show()
    page.point("#timeline", 0.5, 50)
    assert "Heap 24.0 MiB" in page.text("#tooltip")
    page.tap()
    assert page.text("#metrics [aria-pressed=true]").startswith("Live at 3.00 s")
    assert page.selves() == {"parse": "16.0 MiB", "grow": "8.00 MiB"}
    page.call("mouse.down")
    page.point("#timeline", 0.7, 50)
    page.call("mouse.up")
    assert page.figures()["growth"] == "-12.0 MiB"
    page.click("[data-key=growth]")
    assert page.selves() == {"parse": "-16.0 MiB", "grow": "+4.00 MiB"}
    page.click("[data-key=cpu]")
    assert page.selves() == {"parse": "250 ms"}
    page.click("[data-key=live]")
    page.choose("#snapshot", "loaded")
    assert page.selves() == {"grow": "8.00 MiB"}
    page.click("#whole-run")
    assert page.figures()["live"] == "16.0 MiB"
    page.open(PAGE, "#metric=allocated&from=1.5&to=2.5")
    assert "--dump-every" in page.text("#nothing")


@in_browser
def test_switches_for_heap_process_thread_and_count(show, server):
    page = show("-m", "live")
    page.choose("#process", "helper (200)")
    assert page.selves() == {"help": "2.00 MiB"}
    page.choose("#process", "server (100)")
    page.choose("#count", "blocks")
    assert page.selves() == {"grow": "10", "log_line": "1"}
    page.choose("#thread", "logger (101)")
    assert page.selves() == {"log_line": "1"} and page.figures()["cpu"] == "50.0 ms"
    page.choose("#thread", "all 2")
    page.choose("#heap", "pool")
    assert page.selves() == {"carve": "1"} and page.figures()["live"] == "3.00 MiB"


@in_browser
def test_processes_and_threads_are_ranked_and_namesakes_grouped(show):
    trace = Trace("make")
    trace.process(4, "ld", threads={4: "ld", 5: "writer"})
    heap = Heap(trace)
    for pid in 1, 2, 3:
        heap.dump(pid, [row("main;parse", pid * M)], pid=pid, program=pid, process="cc1")
    heap.dump(4, [row("main;link", M), row("write", 3 * M, tid=5)], pid=4, program=4, process="ld")
    trace.save()
    page = show("-m", "live")
    assert page.rows("#process-panel") == [["cc1 (3 processes)", "6.00 MiB", "60.0%"],
                                           ["ld (4)", "4.00 MiB", "40.0%"]]
    page.click("#process-rows button")
    assert page.selves() == {"parse": "6.00 MiB"}
    assert page.each("#process :checked", "node.text") == ["cc1 (3 processes)"]
    assert [name for name, *_ in page.rows("#process-panel")] == ["cc1 (3)", "cc1 (2)", "cc1 (1)"]
    page.choose("#process", "ld (4)")
    assert page.rows("#thread-panel")[0] == ["writer (5)", "3.00 MiB", "75.0%"]
    page.click("#thread-rows button")
    assert page.selves() == {"write": "3.00 MiB"}


@in_browser
@pytest.mark.parametrize("arguments, selves", [
    (["--at", "loaded"], {"grow": "8.00 MiB"}),
    (["-m", "alloc-count", "--from", "3", "--to", "5"], {"grow": "2"}),
    (["-m", "cpu", "--focus", "^worker$"], {"log_line": "50.0 ms"}),
    (["--heaps", "pool"], {"carve": "3.00 MiB"}),
])
def test_it_opens_on_what_the_command_line_asks(show, server, arguments, selves):
    assert show(*arguments).selves() == selves


@in_browser
def test_the_keyboard_reaches_everything(show, server):
    page = show()
    page.press("m", "f", "ArrowDown", "ArrowDown", "ArrowRight")
    assert page.text("#status") == "serve · 4.00 MiB · 25.0%"
    page.press("Enter", "ArrowDown")
    assert page.text("#status").startswith("remember") and "zoom=" in page.fragment()
    page.press("/", "b", "t", "Enter", "b", "t")
    assert {"search=bt", "direction=bottom-up", "theme=dark"} <= {*page.fragment().split("&")}
    page.press("Escape")
    assert "search" not in page.fragment()
    page.call("focus", "#timeline")
    page.press("ArrowLeft", "Shift+ArrowLeft")
    assert page.text("#span") == "From 7.50 s to 7.75 s"
    page.press("Escape")
    page.call("focus", "[data-key=growth]")
    page.press("Tab", "Enter")
    assert page.evaluate("document.activeElement.ariaPressed") == "true"
    assert page.selves()["parse"] == "250 ms"


@in_browser
def test_the_view_is_kept_in_the_fragment(show, server):
    page = show()
    page.click("[data-key=allocated]")
    page.choose("#process", "server (100)")
    page.call("fill", "#search", "par|&=%")
    page.frame_at(0.1, 2)
    page.tap()
    fragment, shown = page.fragment(), [page.text("#functions"), page.text("#matched")]
    page.evaluate("history.back()")
    wait_until(lambda: page.each("#unzoom", "node.hidden") == [True], "Back to undo the zoom")
    page.open(PAGE, fragment)
    assert [page.text("#functions"), page.text("#matched")] == shown
    assert page.frame_at(0.99, 2)[0] == "serve"
    page.open(PAGE, "#metric=x&heap=x&process=99&thread=-1&from=9e99&to=x&zoom=7..x&chosen=1e9"
                    "&sort=__proto__&direction=%ff&search=%5B")
    assert page.figures()["peak"] == "26.0 MiB"


@in_browser
def test_dark_follows_the_system_and_a_phone_needs_no_sideways_scrolling(show, server):
    page = show(width=360, scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    dark = sum(page.colour_at(0.5, 1))
    page.click("#theme")
    assert dark < 384 < sum(page.colour_at(0.5, 1))
    assert page.evaluate("getComputedStyle(document.body).colorScheme") == "light"


@in_browser
def test_what_was_lost_or_cut_stands_by_the_numbers(show):
    trace = Trace("app")
    Heap(trace, interval=4096).dump(1, [row(INDEX, 3 * M, blocks=3000, samples=600),
                                        row("ERROR MEMORY_INVALID;parse", M)], lost=17)
    trace.save(finished=False)
    page = show("-m", "live")
    assert "25.0% of this graph has cut stacks" in page.text("#remarks")
    assert re.search(r"\b17\b.* lost", page.text("#remarks .warning"))
    assert "still being written" in page.text("#remarks .warning")
    assert "lost" in page.each("[data-key=peak] .flag", "node.title")[0]
    assert page.frame_at(0.1, 2)[1] == "3.00 MiB ±7% · 75.0%"


@in_browser
def test_an_empty_recording_says_why(show):
    trace = Trace("app")
    trace.note(1, {3: {1: 2, 3: "app is linked statically"}})
    trace.save()
    page = show()
    assert "linked statically" in page.text("#remarks")
    assert page.text("#nothing") == "Nothing in this view."


@in_browser
def test_names_stay_text(show):
    save_hostile_trace()
    shutil.copy(TRACE, "<b>.pftrace")
    for command, *others in ["diff", TRACE], ["report"]:
        page = show(*others, "<b>.pftrace", command=command)
        tooltips = [page.frame_at((i + 0.5) / len(HOSTILE), 2) for i in range(len(HOSTILE))]
        assert {HOSTILE[0], *HOSTILE[2:5], "__proto__"} <= {lines[0] for lines in tooltips}
        assert f"{HOSTILE[2]}:7" in {lines[2] for lines in tooltips}
        assert HOSTILE[2] in page.text("#remarks") and "<b>.pftrace" in page.text("header")
        assert page.each("img, script, header b", "node.tagName") == ["SCRIPT", "SCRIPT"]
    page.choose("#thread", f"{HOSTILE[2]} (103)")
    page.choose("#heap", HOSTILE[0])
    assert page.selves() == {HOSTILE[2]: "1.00 MiB"}


@in_browser
def test_a_real_program(cairn, program, show):
    cairn.record("--heap", program("views_subject.c"))
    page = show()
    was_read = bool(json.loads(cairn.report("-f", "json"))["resident_memory"])
    assert page.each(".lane b", "node.textContent") == ["Heap"] + ["Resident memory"] * was_read
    assert page.selves()["filled_block"] == "12.0 MiB"
    assert re.match(r"views_subject\.c:\d+ · blocks of .* – 8\.00 MiB",
                    page.section("Lines")[0][0])


@in_browser
def test_the_timeline_splits_resident_memory(cairn, show):
    trace = Trace("app")
    Heap(trace).dump(4, [row(INDEX, 10 * M)])
    for second, allocator, live in (1, 50, 50), (2, 60, 40), (3, 100, 10), (4, 100, 10):
        split = {1: 100, 2: (allocator + 9) * M, 4: allocator * M, 5: 4 * M, 8: 5 * M,
                 11: live * M, 15: 1}
        trace.write({10: 1, 8: clock(second), 9003: {1: split}})
    trace.save()
    page = show()
    verdict = json.loads(cairn.report("-f", "json"))["resident_memory"][0]["verdict"]
    assert page.text("#legend p") == verdict
    page.point("#timeline", 0.6, 50)
    assert "Resident 69.0 MiB" in page.text("#tooltip")
    page.tap()
    parts = page.each("#legend .swatch", "node.textContent")
    assert [part.split()[-2] for part in parts] == ["40.0", "20.0", "4.00", "5.00"]
    assert parts[0] == "live malloc blocks 40.0 MiB"


@in_browser
def test_a_hundred_thousand_stacks_make_a_small_page(cairn, program, show):
    cairn.record("--heap", "--exact", program("views_subject.c"), "many")
    page = show("-m", "live-count")
    assert page.selves()["branch"] == "100,000"
    page.press("b")
    page.call("fill", "#search", "^left$")
    assert page.frame_at(0.1, 2)[:2] == ["left", "65,536 · 65.5%"]
    assert page.evaluate("document.querySelectorAll('*').length") < 2000
    assert Path(PAGE).stat().st_size < 12 * M


@in_browser
def test_a_diff_is_red_and_blue(show):
    for path, index, cache in ("old", 8, 2), ("new", 4, 6):
        trace = Trace("app")
        Heap(trace, interval=4096).dump(1, [
            row(INDEX, index * M, peak=M), row(CACHE, cache * M, peak=M),
            row(LOG, M + index * 1024, blocks=1024, samples=256)], peak=1)
        trace.save(path)
    page = show("old", "new", "-m", "live", command="diff")
    assert page.text("#metrics").endswith("within noise")
    assert page.frame_at(0.1, 2)[:2] == ["load_index", "-4.00 MiB · 8.00 MiB → 4.00 MiB"]
    assert page.frame_at(0.7, 3)[:2] == ["remember", "+4.00 MiB · 2.00 MiB → 6.00 MiB"]
    assert page.frame_at(0.99, 1)[1].endswith("within sampling noise")
    shrank, grew, same = page.colour_at(0.1, 2), page.colour_at(0.7, 2), page.colour_at(0.99, 2)
    assert shrank[2] > shrank[0] + 50 and grew[0] > grew[2] + 50 and max(same) - min(same) < 10
    page.choose("#width", "new")
    assert page.frame_at(0.1, 2)[0] == "serve"
    assert page.each("#functions .grew", "node.textContent") == ["+4.00 MiB"] * 2
