"""Runs independent commands side by side and counts how they end."""
import os
import subprocess
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
JOBS = len(os.sched_getaffinity(0))
TIME_LIMIT_S = 600


@dataclass
class Check:
    name: str
    command: Sequence[str | Path]
    time_limit_s: int = TIME_LIMIT_S


@dataclass
class Outcome:
    name: str
    passed: bool
    output: str


@dataclass
class Tally:
    passed: int = 0
    skipped: int = 0
    failures: list[Outcome] = field(default_factory=list)

    def add(self, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            if outcome.passed:
                self.passed += 1
            else:
                self.failures.append(outcome)

    def close(self) -> int:
        """Prints the failures last, where a log that is cut still shows them."""
        for failure in self.failures:
            print(f"\n---- {failure.name} ----", *failure.output.splitlines()[-120:], sep="\n")
        for failure in self.failures:
            print(f"FAILED {failure.name}")
        print(f"{self.passed} passed, {len(self.failures)} failed, {self.skipped} skipped")
        return 1 if self.failures else 0


def run_check(check: Check) -> Outcome:
    try:
        done = subprocess.run(check.command, cwd=ROOT, stdin=subprocess.DEVNULL,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                              errors="replace", timeout=check.time_limit_s)
    except (subprocess.TimeoutExpired, OSError) as error:
        return Outcome(check.name, False, str(error))
    return Outcome(check.name, done.returncode == 0, done.stdout)


def run_checks(checks: Iterable[Check]) -> list[Outcome]:
    with ThreadPoolExecutor(JOBS) as pool:
        return list(pool.map(run_check, checks))


def build(variant: str, *targets: str) -> Outcome:
    return run_check(Check(f"build {variant}", [ROOT / "tools/build", variant, *targets], 3600))


def build_folder(variant: str) -> Path:
    return ROOT / "build" / ("" if variant == "plain" else variant)


def without_address_randomization(command: Sequence[str | Path]) -> list[str | Path]:
    """The sanitizers of gcc 12 and clang 14 crash at start with today's widest randomization."""
    works = subprocess.run(["setarch", "-R", "true"], stderr=subprocess.DEVNULL).returncode == 0
    return ["setarch", "-R", *command] if works else list(command)
