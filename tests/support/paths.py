"""Where the sources, the build under test and the downloaded tools are."""
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests/programs"
WORKLOADS = ROOT / "bench/workloads"
BUILD = ROOT / os.environ.get("CAIRN_BUILD", "build")
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "cairn-dev"
PERFETTO = Path(os.environ.get("CAIRN_PERFETTO", CACHE / "perfetto"))
PYTHON = Path(os.environ.get("CAIRN_PYTHON", CACHE / "python"))
SANITIZED = BUILD.name in ("asan", "tsan")


def missing(what):
    """Skips the test aloud. In CI nothing may be missing."""
    if os.environ.get("CI"):
        pytest.fail(f"CI needs {what}")
    pytest.skip(f"needs {what}")


def tool(name):
    """The path of an installed program."""
    path = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin:/sbin")
    return path or missing(name)


def perfetto_tool(name):
    path = PERFETTO / "bin" / name
    return str(path) if path.exists() else missing(f"Perfetto's {name}: run tools/get-perfetto")


def python_312():
    path = PYTHON / "bin/python3.12"
    return str(path) if path.exists() else missing("Python 3.12: run tools/get-python")
