"""Times commands in interleaved rounds, so that a slow moment of the machine hits all alike."""
import os
import resource
import select
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

PEER_MEMORY_LIMIT = 8 << 30
POLL_S = 0.05


@dataclass
class Command:
    words: Sequence[str | Path]
    env: dict[str, str] = field(default_factory=dict)
    # The name of the process whose memory is the profiler's own.
    engine: str = ""
    # A pattern for the files that it writes. They are removed before each run.
    output: str = ""
    is_peer: bool = False


@dataclass
class Run:
    wall: float
    cpu: float  # Of all its processes, the profiler's too.
    memory: int
    size: int
    printed: str
    ended_at: float  # By the clock that `date` shows.


Runs = list[Run]


def engine_memory(pid: int, name: str) -> int:
    """The peak resident size of the process, or of a descendant, that has the name."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        if status.split("\n")[0].split("\t")[1] == name[:15]:
            return int(status.split("VmHWM:")[1].split()[0]) << 10
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (OSError, IndexError):
        return 0
    return max((engine_memory(int(child), name) for child in children), default=0)


def limit_memory() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (PEER_MEMORY_LIMIT, PEER_MEMORY_LIMIT))


def outputs(command: Command) -> list[Path]:
    return list(Path().glob(command.output)) if command.output else []


def run_once(command: Command) -> Run:
    for path in outputs(command):
        path.unlink()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        start = time.perf_counter()
        process = subprocess.Popen(command.words, env={**os.environ, **command.env}, stdout=log,
                                   stderr=log, stdin=subprocess.DEVNULL,
                                   preexec_fn=limit_memory if command.is_peer else None)
        ended, memory = os.pidfd_open(process.pid), 0
        while not select.select([ended], [], [], POLL_S if command.engine else None)[0]:
            memory = max(memory, engine_memory(process.pid, command.engine))
        wall, ended_at = time.perf_counter() - start, time.time()
        os.close(ended)
        _, status, used = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        printed = log.read(1 << 16)
    if process.returncode:
        sys.exit(f"{command.words} exited with {process.returncode}:\n{printed}")
    size = sum(path.stat().st_size for path in outputs(command))
    return Run(wall, used.ru_utime + used.ru_stime, memory, size, printed, ended_at)


def interleave(commands: dict[str, Command], rounds: int) -> dict[str, Runs]:
    runs: dict[str, Runs] = {name: [] for name in commands}
    for number in range(rounds):
        for name in commands if number % 2 == 0 else reversed(commands):
            runs[name].append(run_once(commands[name]))
    return runs


def wall(run: Run) -> float:
    return run.wall


def cpu(run: Run) -> float:
    return run.cpu


def median(runs: Runs, figure: Callable[[Run], float]) -> float:
    return statistics.median(map(figure, runs))


def ratios(runs: Runs, base: Runs, figure: Callable[[Run], float]) -> list[float]:
    """One for each round."""
    return [figure(run) / figure(other) for run, other in zip(runs, base)]


def ratio(runs: Runs, base: Runs, figure: Callable[[Run], float]) -> float:
    return statistics.median(ratios(runs, base, figure))
