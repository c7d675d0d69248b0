"""Reports of real recordings."""
import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support.paths import PROGRAMS, tool
from support.processes import PATIENCE_S, wait_until

SOURCE = "report_subject.cpp"


def line_of(mark):
    lines = (PROGRAMS / SOURCE).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"// {mark}"))


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_the_line_that_fills_a_container_is_blamed(cairn, program, level):
    cairn.record("--heap", "--exact", program(SOURCE, level))
    text = cairn.report(env={"COLUMNS": 80})
    first = re.search(r"CALL SITE\n(.*)", text)[1]
    assert "shop::fill" in first and f"{SOURCE}:{line_of('FILL')}" in first
    assert "operator new" not in text and len(text.splitlines()) <= 40
    source = cairn.report("-m", "allocated", "--lines", "label")
    assert re.search(rf"MiB +[\d.]+% +{line_of('LABEL')} +return std::string", source)


@pytest.mark.plain
def test_rusts_containers_and_shims_are_not_blamed(cairn):
    Path("words.rs").write_text("""fn index(count: usize) -> std::collections::HashSet<String> {
        (0..count).map(|n| format!("word {n}")).collect()
    }
    fn main() { std::mem::forget(index(20000)); }""")
    subprocess.run([tool("rustc"), "-g", "words.rs"], check=True)
    cairn.record("--heap", "./words")
    sites = cairn.json("live")["call_sites"][:2]
    assert {(site["function"][:12], site["line"]) for site in sites} == {("words::index", 2)}


def test_the_summary_and_the_report_agree(cairn, program):
    summary = cairn.record("--heap", "-i", "4K", program(SOURCE)).stderr
    totals = re.search(r"Heap: .*±.*", cairn.report())[0]
    assert re.sub(r"±\d+", "±", totals) in re.sub(r"±\d+", "±", summary)
    errors = [int(re.search(r"exit [^,]*±(\d+)", text)[1]) for text in (summary, totals)]
    assert errors[0] == errors[1]


def test_a_recording_that_is_still_being_written(cairn, program, spawn):
    recorder = spawn([cairn.path, "record", "--heap", "--exact", program(SOURCE)])
    assert recorder.stdout.readline() == "filled\n"
    recorder.send_signal(signal.SIGUSR1)
    wait_until(lambda: cairn.total_so_far("live", "shop::leak") == 200 * 2100)
    assert "still being written" in cairn.report()
    assert not json.loads(cairn.report("-f", "json"))["complete"]
    assert "still being" in cairn("report", "-m", "live", "--fail-over", "1G", status=2).stderr
    recorder.communicate("\n", PATIENCE_S)
    cairn("report", "-m", "live", "--fail-over", "1G")
