"""Runs the stages of the test suite, all or the named ones, and closes with one count."""
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from xml.etree import ElementTree

import fuzz
import lint
from checks import (JOBS, ROOT, Check, Outcome, Tally, build, build_folder, run_checks,
                    without_address_randomization)


def suited(variant: str, command: Sequence[str | Path]) -> Sequence[str | Path]:
    return command if variant == "plain" else without_address_randomization(command)


def run_unit_tests(tally: Tally, variant: str, pattern: str) -> None:
    names = sorted(path.stem for path in ROOT.glob(f"tests/unit/{pattern}.c"))
    checks = [Check(f"{variant} {name}", suited(variant, [build_folder(variant) / "tests" / name]))
              for name in names]
    for outcome in run_checks(checks):
        cases = len(re.findall(r"^\[ +OK \]", outcome.output, re.MULTILINE))
        if outcome.passed and cases:
            tally.passed += cases
        else:
            tally.failures.append(outcome)


def run_whole_program_tests(tally: Tally, variant: str, *options: str) -> None:
    results = build_folder(variant) / "results.xml"
    results.unlink(missing_ok=True)
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--durations=5", "-n",
               str(min(JOBS, 8)), f"--junitxml={results}", *options]
    environment = {**os.environ, "CAIRN_BUILD": str(build_folder(variant))}
    status = subprocess.run(suited(variant, command), cwd=ROOT, stdin=subprocess.DEVNULL,
                            env=environment).returncode
    failures_before = len(tally.failures)
    for case in ElementTree.parse(results).iter("testcase") if results.exists() else ():
        faults = [*case.iter("failure"), *case.iter("error")]
        if case.find("skipped") is not None and not faults:
            tally.skipped += 1
        else:
            name = f"{variant} {case.get('classname')}::{case.get('name')}"
            tally.add([Outcome(name, not faults, "\n".join(fault.text or "" for fault in faults))])
    if status and len(tally.failures) == failures_before:
        tally.failures.append(Outcome(f"{variant} pytest", False, f"exited with {status}"))


def built(tally: Tally, variant: str, *targets: str) -> bool:
    outcome = build(variant, "all", *targets)
    if not outcome.passed:
        tally.failures.append(outcome)
    return outcome.passed


def unit_stage(tally: Tally) -> None:
    if built(tally, "plain", "unit-tests"):
        run_unit_tests(tally, "plain", "test_*")


def e2e_stage(tally: Tally) -> None:
    if built(tally, "plain"):
        run_whole_program_tests(tally, "plain")


def asan_stage(tally: Tally) -> None:
    if built(tally, "asan", "unit-tests"):
        run_unit_tests(tally, "asan", "test_*")
        run_whole_program_tests(tally, "asan")


def tsan_stage(tally: Tally) -> None:
    if built(tally, "tsan", "thread-tests"):
        run_unit_tests(tally, "tsan", "test_*_threads*")
        run_whole_program_tests(tally, "tsan", "-m", "tsan and not soak")


STAGES: dict[str, Callable[[Tally], None]] = {
    "lint": lambda tally: tally.add(lint.lint(lint.project_files())),
    "unit": unit_stage,
    "e2e": e2e_stage,
    "asan": asan_stage,
    "tsan": tsan_stage,
    "fuzz": lambda tally: tally.add(fuzz.short_run()),
}


def main() -> int:
    if unknown := set(sys.argv[1:]) - set(STAGES):
        sys.exit(f"no stage {', '.join(unknown)}; there are: {', '.join(STAGES)}")
    tally = Tally()
    for name in sys.argv[1:] or STAGES:
        print(f"== {name}", flush=True)
        start, passed, failed = time.monotonic(), tally.passed, len(tally.failures)
        STAGES[name](tally)
        print(f"== {name}: {tally.passed - passed} ok and {len(tally.failures) - failed} not, "
              f"in {time.monotonic() - start:.0f} s", flush=True)
    return tally.close()


if __name__ == "__main__":
    sys.exit(main())
