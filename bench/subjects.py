"""The programs that are measured, and the profilers that are run on them."""
import functools
import math
import shutil
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path

from measure import Command, Runs, interleave, run_once

BENCH = Path(__file__).resolve().parent
BUILD = BENCH.parent / "build"
WORKLOADS = BENCH / "workloads"
JEMALLOC = "libjemalloc.so.2"
LEAST_SECONDS = 2.2


@dataclass
class Settings:
    rounds: int = 5
    peers: bool = True
    workloads: list[str] = field(default_factory=lambda: ["churn", "python", "sqlite", "g++"])

    def measure(self, commands: dict[str, Command], rounds_factor: int = 1) -> dict[str, Runs]:
        """Leaves out the peers if they are unwanted or not installed."""
        wanted = {name: command for name, command in commands.items() if not command.is_peer
                  or self.peers and shutil.which(command.words[0])}
        return interleave(wanted, self.rounds * rounds_factor)


@functools.cache
def compiled(source: Path) -> str:
    subprocess.run(["cc", "-O2", "-g", "-fomit-frame-pointer", "-pthread", source, "-o",
                    source.stem], check=True)
    return f"./{source.stem}"


def program(name: str, *arguments: int) -> Command:
    source = WORKLOADS / "churn.c" if name == "churn" else BENCH / "programs" / f"{name}.c"
    return Command([compiled(source), *map(str, arguments)])


def compiler_proper() -> list[str]:
    """The command for cc1plus itself, since heaptrack does not follow children."""
    subprocess.run(["g++", "-E", WORKLOADS / "templates.cc", "-o", "templates.ii"], check=True)
    cc1plus = subprocess.check_output(["g++", "-print-prog-name=cc1plus"], text=True).strip()
    return [cc1plus, "-quiet", "-fpreprocessed", "-O2", "-g", "templates.ii", "-o", "/dev/null"]


def sized(name: str, times: int) -> Command:
    if name == "churn":
        return program("churn", 20_000_000 * times)
    if name == "python":
        return Command(["/usr/bin/python3", WORKLOADS / "objects.py", str(12 * times)],
                       {"PYTHONMALLOC": "malloc"})
    if name == "sqlite":
        return Command(["sqlite3", ":memory:",
                        *[f'.read "{WORKLOADS}/orders.sql"', "DROP TABLE orders"] * times])
    return Command(["g++", "-O1", "-c", "-S", *[WORKLOADS / "templates.cc"] * times])


@functools.cache
def workload(name: str) -> Command:
    """Repeats its work until it runs for two seconds or more."""
    if name == "cc1plus":
        return Command(compiler_proper())
    once = min(run_once(sized(name, 1)).wall for _ in range(2))
    return sized(name, math.ceil(LEAST_SECONDS / once))


def cairn(subject: Command, *options: str, output: str = "run.pftrace") -> Command:
    return replace(subject, engine="cairn", output=output,
                   words=[BUILD / "cairn", "record", "-q", "-o", output, *options, "--",
                          *subject.words])


def cairn_report(trace: str) -> Command:
    return Command([BUILD / "cairn", "report", trace], engine="cairn")


def dormant(subject: Command) -> Command:
    return replace(subject, env={**subject.env, "LD_PRELOAD": str(BUILD / "libcairn.so")})


def heaptrack(subject: Command, raw: bool = False) -> Command:
    return replace(subject, engine="heaptrack_interpret", output="heaptrack.*", is_peer=True,
                   words=["heaptrack", *["--raw"] * raw, "-o", "heaptrack", *subject.words])


def heaptrack_report() -> Command:
    return Command(["heaptrack_print", next(Path().glob("heaptrack.*"), "")],
                   engine="heaptrack_print", is_peer=True)


def jemalloc(subject: Command, profile: bool) -> Command:
    settings = "prof:true,prof_final:true,lg_prof_sample:12" if profile else ""
    return replace(subject, output="jeprof.*" if profile else "", is_peer=True,
                   env={**subject.env, "LD_PRELOAD": JEMALLOC, "MALLOC_CONF": settings})


def perf_record(subject: Command) -> Command:
    return replace(subject, engine="perf", output="perf.data", is_peer=True,
                   words=["perf", "record", "-q", "--no-buildid-cache", "-e", "cpu-clock", "-F",
                          "999", "--call-graph", "dwarf", "--", *subject.words])


def perf_report() -> Command:
    # With inlined frames perf starts addr2line, and is several times slower.
    return Command(["perf", "report", "--stdio", "--no-inline"], engine="perf", is_peer=True)
