"""How cairn's own cost grows with what it is given."""
import re
import subprocess
from pathlib import Path

from measure import Command, Run, median, ratio, wall
from overhead import SAMPLED, shell_loop
from subjects import (WORKLOADS, Settings, cairn, cairn_report, heaptrack, heaptrack_report,
                      perf_record, perf_report, program)
from tables import goal, print_runs, size

EXACT = ("--heap", "--exact")
LARGE_DWARF_BYTES = 105_000_000


def memory(run: Run) -> float:
    return run.memory


def live_blocks(settings: Settings) -> None:
    """ten million live blocks in exact mode"""
    few, many = 10_000, 10_000_000
    # The first two differ only in what is live. In the last, no allocations come between the
    # frees, so the ring fills and they go at the engine's pace.
    subjects = {"few": program("blocks", 0, few, many // few),
                "many": program("blocks", many, few, many // few),
                "all at once": program("blocks", 0, many, 1)}
    commands: dict[str, Command] = {}
    for name, subject in subjects.items():
        commands |= {f"bare, {name}": subject, f"cairn, {name}": cairn(subject, *EXACT)}
    runs = settings.measure(commands)
    print_runs("10 million frees: 10,000 at a time, the same beside 10 million live blocks, and "
               "all at once", runs)
    free_ns = {name: median(each, lambda run: float(re.findall(r"[\d.]+", run.printed)[0]))
               for name, each in runs.items()}
    print("ns for each free:", "; ".join(f"{name} {ns:.1f}" for name, ns in free_ns.items()), "\n")
    added_ns = {name: free_ns[f"cairn, {name}"] - free_ns[f"bare, {name}"] for name in subjects}
    goal("engine memory for each of 10 million blocks",
         median(runs["cairn, many"], memory) / many, 48, " B")
    goal("time added to a free beside 10 million live blocks, to that beside few",
         added_ns["many"] / added_ns["few"], 1)
    goal("time added to a free of 10 million blocks at once, to that of few",
         added_ns["all at once"] / added_ns["few"], 1)


def tenfold(settings: Settings) -> None:
    """ten times the run time, the stacks, the processes and the file"""
    def compare(what: str, small: Command, large: Command) -> float:
        runs = settings.measure({"once": small, "ten times": large})
        print_runs(what, runs)
        goal(f"ten times the {what}, wall", ratio(runs["ten times"], runs["once"], wall), 11)
        return median(runs["ten times"], memory) / max(median(runs["once"], memory), 1)

    growth = compare("run time", cairn(program("churn", 50_000_000), *SAMPLED),
                     cairn(program("churn", 500_000_000), *SAMPLED))
    goal("ten times the run time, engine memory", growth, 1.1)
    compare("processes", cairn(shell_loop(300)), cairn(shell_loop(3000)))
    compare("stacks", cairn(program("stacks", 50_000), *EXACT, output="small.pftrace"),
            cairn(program("stacks", 500_000), *EXACT, output="large.pftrace"))
    compare("file", cairn_report("small.pftrace"), cairn_report("large.pftrace"))


def build_large_program() -> Command:
    """Links copies of one template-heavy unit, each with its own code and DWARF, and runs all."""
    Path("unit.cc").write_text(f'#include "{WORKLOADS}/templates.cc"\n'
                               'extern "C" int entry() { int n = 0; for (int i = 0; i < 500; i++)'
                               ' n += count_words("the quick brown fox").size(); return n; }\n')
    subprocess.run(["g++", "-O2", "-g", "-fno-gnu-unique", "-c", "unit.cc"], check=True)
    # The linker merges the copies' strings.
    each = dwarf_size("unit.o") - dwarf_size("unit.o", "str")
    names = [f"entry{i}" for i in range(LARGE_DWARF_BYTES // each + 1)]
    for name in names:
        subprocess.run(["objcopy", "--remove-section=.group", f"--redefine-sym=entry={name}",
                        f"--keep-global-symbol={name}", "unit.o", f"{name}.o"], check=True)
    Path("large.c").write_text("".join(f"int {name}(void);\n" for name in names) +
                               f"int main(void) {{ return !({'() + '.join(names)}()); }}\n")
    subprocess.run(["cc", "-g", "large.c", *[f"{name}.o" for name in names], "-lstdc++", "-o",
                    "large"], check=True)
    return Command(["./large"])


def dwarf_size(path: str, section: str = r"\w+") -> int:
    listing = subprocess.check_output(["size", "-A", path], text=True)
    return sum(map(int, re.findall(rf"^\.debug_{section} +(\d+)", listing, re.MULTILINE)))


def large_dwarf(settings: Settings) -> None:
    """from start to a named report, for a program with over 100 MB of DWARF"""
    subject = build_large_program()
    runs = settings.measure({"bare": subject, "cairn record": cairn(subject),
                             "heaptrack record": heaptrack(subject),
                             "perf record": perf_record(subject)})
    runs |= settings.measure({"cairn report": cairn_report("run.pftrace"),
                              "heaptrack report": heaptrack_report(), "perf report": perf_report()})
    print_runs(f"{size(dwarf_size('large'))} of DWARF", runs)
    steps = {tool: [runs[f"{tool} record"], runs[f"{tool} report"]]
             for tool in ("cairn", "heaptrack", "perf") if f"{tool} record" in runs}
    times = {tool: sum(median(step, wall) for step in each) for tool, each in steps.items()}
    peaks = {tool: max(median(step, memory) for step in each) for tool, each in steps.items()}
    for peer in list(steps)[1:]:
        goal(f"large DWARF, time to {peer}'s", times["cairn"] / times[peer], 1)
        goal(f"large DWARF, memory to {peer}'s", peaks["cairn"] / peaks[peer], 1)
