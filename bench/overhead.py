"""What recording costs a program."""
import os
import re
import statistics
import subprocess
from collections.abc import Callable
from dataclasses import replace

from measure import Command, Run, Runs, cpu, median, ratio, wall
from subjects import (BUILD, Settings, cairn, cairn_report, dormant, heaptrack, heaptrack_report,
                      jemalloc, perf_record, perf_report, program, workload)
from tables import goal, print_runs

SAMPLED = ("--heap", "-i", "4K")


def heap(settings: Settings) -> None:
    """sampled heap profiles, beside jemalloc's profiler"""
    for name in settings.workloads:
        subject = workload(name)
        commands = {"bare": subject, "cairn --heap -i 4K": cairn(subject, *SAMPLED)}
        if name == "churn":
            commands["cairn --heap -i 512K"] = cairn(subject, "--heap", "-i", "512K")
            commands["dormant client"] = dormant(subject)
        commands["jemalloc"] = jemalloc(subject, profile=False)
        commands["jemalloc's profiler, 4K"] = jemalloc(subject, profile=True)
        runs = settings.measure(commands)
        print_runs(name, runs)
        limits = {"cairn --heap -i 4K": 1.25 if name == "churn" else 1.05,
                  "cairn --heap -i 512K": 1.05, "dormant client": 1.03}
        for tool in runs.keys() & limits.keys():
            goal(f"{tool} on {name}, wall", ratio(runs[tool], runs["bare"], wall), limits[tool])


def exact(settings: Settings) -> None:
    """every allocation, beside heaptrack; and the report of that"""
    for name in (name.replace("g++", "cc1plus") for name in settings.workloads):
        # heaptrack takes minutes over the full churn, and too much memory to interpret these two.
        subject = program("churn", 20_000_000) if name == "churn" else workload(name)
        runs = settings.measure({"bare": subject, "cairn --heap --exact":
                                 cairn(subject, "--heap", "--exact"),
                                 "heaptrack": heaptrack(subject, raw=name in ("churn", "cc1plus"))})
        print_runs(name, runs)
        if "heaptrack" not in runs:
            continue
        ours, theirs = (ratio(runs[tool], runs["bare"], wall) - 1 for tool in list(runs)[1:])
        goal(f"--exact on {name}, share of heaptrack's overhead", ours / theirs, 0.2)
        if name == "python":
            runs = settings.measure({"heaptrack_print": heaptrack_report(),
                                     "cairn report": cairn_report("run.pftrace")})
            print_runs("report of python", runs)
            goal("report of python's exact recording, to heaptrack_print",
                 ratio(runs["cairn report"], runs["heaptrack_print"], wall), 0.2)


def telling_its_end(subject: Command) -> Command:
    return replace(subject, words=["sh", "-c", '"$@" && date +"ended at %s.%N"', "-",
                                   *subject.words])


def time_after_end(run: Run) -> float:
    return run.ended_at - float(re.findall(r"ended at ([\d.]+)", run.printed)[0])


def compare_with_perf(name: str, runs: dict[str, Runs]) -> None:
    def total(figure: Callable[[Run], float], *tools: str) -> float:
        return sum(median(runs[tool], figure) for tool in tools)

    ours, theirs = ("cairn --cpu", "cairn report"), ("perf record", "perf report")
    goal(f"--cpu and report on {name}, CPU time to perf's",
         total(cpu, *ours) / total(cpu, *theirs), 1)
    goal(f"--cpu on {name}, file size to perf's",
         ratio(runs[ours[0]], runs[theirs[0]], lambda run: run.size), 0.02)
    # perf record's own wait, of up to a second, is not held against it.
    wait = total(time_after_end, ours[0]) + total(wall, ours[1])
    goal(f"--cpu on {name}, exit to report, to perf report", wait / total(wall, theirs[1]), 0.2)


def cpu_samples(settings: Settings) -> None:
    """CPU profiles at 999 Hz, beside perf with DWARF stacks"""
    for name in settings.workloads:
        subject = telling_its_end(workload(name))
        runs = settings.measure({"bare": subject, "cairn --cpu": cairn(subject, "--cpu"),
                                 "cairn, both sources": cairn(subject, output="both.pftrace"),
                                 "perf record": perf_record(subject)})
        runs |= settings.measure({"cairn report": cairn_report("run.pftrace"),
                                  "perf report": perf_report()})
        print_runs(name, runs)
        goal(f"--cpu on {name}, wall", ratio(runs["cairn --cpu"], runs["bare"], wall), 1.03)
        if "perf record" in runs:
            compare_with_perf(name, runs)


def threads(settings: Settings) -> None:
    """the same number of allocations, shared among more threads"""
    counts = sorted({1, min(len(os.sched_getaffinity(0)), 256), 64})
    commands: dict[str, Command] = {}
    for count in counts:
        subject = program("churn", 128_000_000 // count, count)
        commands |= {f"bare, {count}": subject, f"cairn, {count}": cairn(subject, *SAMPLED)}
    runs = settings.measure(commands)
    print_runs("churn, by threads", runs)
    for count in counts[1:]:
        goal(f"{count} threads, CPU for each allocation to one thread's",
             ratio(runs[f"cairn, {count}"], runs["cairn, 1"], cpu), 1.2)


def start_up(settings: Settings) -> None:
    """the cost of a recording, and of a process, as such"""
    nothing = Command(["true"])
    runs = settings.measure({"perf stat true": Command(["perf", "stat", "true"], is_peer=True),
                             "cairn record -- true": cairn(nothing)}, rounds_factor=6)
    print_runs("true", runs)
    if len(runs) == 2:
        goal("cairn record -- true, to perf stat true",
             ratio(runs["cairn record -- true"], runs["perf stat true"], wall), 3)
    loop = shell_loop(1000)
    runs = settings.measure({"bare": loop, "cairn": cairn(loop), "cairn --heap":
                             cairn(loop, "--heap"), "cairn --cpu": cairn(loop, "--cpu")})
    print_runs("1,000 short commands", runs)
    goal("1,000 short commands, wall", ratio(runs["cairn"], runs["bare"], wall), 1.5)


def shell_loop(count: int) -> Command:
    return Command(["sh", "-c", f"for i in $(seq {count}); do cat /dev/null; done"])


def attach(settings: Settings) -> None:
    """the longest pause that a busy program notices when it is attached to"""
    pauses = []
    for _ in range(settings.rounds * 2):
        with subprocess.Popen(program("pauses").words, stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE, text=True) as target:
            assert target.stdout
            target.stdout.readline()
            subprocess.run([BUILD / "cairn", "record", "-q", "--heap", "-d", "200ms", "-p",
                            str(target.pid)], check=True)
            pauses.append(float(re.findall(r"[\d.]+", target.communicate()[0])[0]))
    print(f"Pause by an attach: median {statistics.median(pauses):.1f} ms, "
          f"longest {max(pauses):.1f} ms\n")
    goal("longest pause by an attach", max(pauses), 20, " ms")
