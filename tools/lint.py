"""Formatter check, linters and type checkers, on the named files or on all.

usage: lint.py [--format] [FILE...]
"""
import os
import subprocess
import sys

from checks import ROOT, Check, Outcome, Tally, build, run_checks

# Inputs whose exact text matters: cases report failures by line number, and workloads are what the
# published figures were measured on.
KEPT_AS_WRITTEN = ("tests/cases/", "bench/workloads/")
BUILT_BY_CMAKE = ("src/", "tests/unit/", "tests/fuzz/")
PYTHON = "/usr/bin/python3"


def project_files() -> list[str]:
    listed = subprocess.run(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"],
                            cwd=ROOT, capture_output=True, text=True, check=True).stdout
    return [name for name in listed.split("\0") if (ROOT / name).is_file()]


def language(name: str) -> str:
    path = ROOT / name
    if path.suffix:
        return {".cc": "cpp", ".mjs": "js", ".cjs": "js"}.get(path.suffix, path.suffix[1:])
    first_line = path.read_bytes().partition(b"\n")[0]
    if not first_line.startswith(b"#!"):
        return ""
    return "py" if b"python" in first_line else "sh" if first_line.endswith(b"sh") else ""


def select(files: list[str], *languages: str) -> list[str]:
    return [name for name in files if language(name) in languages]


def formatted(files: list[str]) -> list[str]:
    return [name for name in select(files, "c", "h", "cpp") if not name.startswith(KEPT_AS_WRITTEN)]


def tidy(name: str) -> Check:
    standard = "-std=gnu++17" if language(name) == "cpp" else "-std=gnu11"
    flags = ["-p", "build"] if name.startswith(BUILT_BY_CMAKE) else \
        ["--", standard, "-Iinclude", "-Isrc", "-Itests/programs"]
    return Check(f"clang-tidy {name}", ["clang-tidy", "--quiet", name, *flags])


def checks_for(files: list[str]) -> list[Check]:
    python, scripts = select(files, "py"), select(files, "js")
    typed = [name for name in python if name.startswith(("tools/", "bench/"))
             and not name.startswith(KEPT_AS_WRITTEN)]
    batches = [
        ("clang-format", ["clang-format", "--dry-run", "--Werror"], formatted(files)),
        ("flake8", [PYTHON, "-m", "flake8"], python),
        ("mypy", [PYTHON, "-m", "mypy", "--cache-dir=build/mypy", "--scripts-are-modules"], typed),
        ("shellcheck", ["shellcheck"], select(files, "sh")),
        ("eslint", ["npx", "--no-install", "eslint"], scripts),
    ]
    checks = [Check(name, [*command, *names]) for name, command, names in batches if names]
    if scripts:
        checks.append(Check("tsc", ["npx", "--no-install", "tsc", "-p", "."]))
    return checks + [tidy(name) for name in select(formatted(files), "c", "cpp")]


def lint(files: list[str]) -> list[Outcome]:
    generated = build("plain", "protos")
    return run_checks(checks_for(files)) if generated.passed else [generated]


def main() -> int:
    named = [os.path.relpath(word, ROOT) for word in sys.argv[1:] if word != "--format"]
    files = [name for name in project_files()
             if not named or any(name == each or name.startswith(each + "/") for each in named)]
    if "--format" in sys.argv:
        return subprocess.run(["clang-format", "-i", *formatted(files)], cwd=ROOT,
                              stdin=subprocess.DEVNULL).returncode
    tally = Tally()
    tally.add(lint(files))
    return tally.close()


if __name__ == "__main__":
    sys.exit(main())
