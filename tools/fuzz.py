"""Runs the fuzz targets for a long time. Corpora grow in build/fuzz/corpus, and findings land in
build/fuzz/findings.

usage: fuzz.py [SECONDS [TARGET...]]
"""
import shutil
import sys
from pathlib import Path

from checks import (ROOT, Check, Outcome, Tally, build, build_folder, run_checks,
                    without_address_randomization)

FOLDER = build_folder("fuzz")


def all_targets() -> list[str]:
    return sorted(path.stem.removeprefix("fuzz_") for path in ROOT.glob("tests/fuzz/fuzz_*.c"))


def fuzz_check(target: str, corpus: Path, options: list[str], time_limit_s: int) -> Check:
    seeds, findings = ROOT / "tests/fuzz/seeds" / target, FOLDER / "findings"
    for folder in corpus, findings:
        folder.mkdir(parents=True, exist_ok=True)
    command: list[str | Path] = [FOLDER / "tests" / f"fuzz_{target}", "-timeout=60",
                                 "-close_fd_mask=3", f"-artifact_prefix={findings}/{target}-",
                                 *options, corpus]
    if seeds.is_dir():
        command.append(seeds)
    return Check(f"fuzz {target}", without_address_randomization(command), time_limit_s)


def short_run() -> list[Outcome]:
    """The seeds, and a fixed number of mutations from a fixed seed."""
    built = build("fuzz", "all", "fuzz-targets")
    corpora = FOLDER / "short-corpus"
    shutil.rmtree(corpora, ignore_errors=True)
    # Values seen in comparisons include addresses and times, and would make runs differ.
    options = ["-seed=1", "-runs=2000", "-use_cmp=0", "-reload=0"]
    checks = [fuzz_check(target, corpora / target, options, 600) for target in all_targets()]
    return run_checks(checks) if built.passed else [built]


def main() -> int:
    seconds = int(sys.argv[1]) if len(sys.argv) > 1 and sys.argv[1].isdigit() else 600
    targets = [word for word in sys.argv[1:] if not word.isdigit()] or all_targets()
    if unknown := set(targets) - set(all_targets()):
        sys.exit(f"no fuzz target {', '.join(unknown)}; there are: {', '.join(all_targets())}")
    tally = Tally()
    tally.add([build("fuzz", "fuzz-targets")])
    if not tally.failures:
        tally.add(run_checks(fuzz_check(target, FOLDER / "corpus" / target,
                                        [f"-max_total_time={seconds}"], seconds + 600)
                             for target in targets))
    return tally.close()


if __name__ == "__main__":
    sys.exit(main())
