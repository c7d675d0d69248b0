"""Fixtures for whole-program tests.

Each test runs in an empty folder of its own that any user may write to, with its own run directory
and Perfetto socket names in the environment.
"""
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import processes
from support.cairn import Cairn
from support.paths import BUILD, PROGRAMS, SANITIZED


def pytest_collection_modifyitems(items):
    if SANITIZED:
        items[:] = [item for item in items if not item.get_closest_marker("plain")]


def open_folder(mode):
    """A folder with a path short enough for sockets, which other users can reach."""
    path = Path(tempfile.mkdtemp(prefix="cairn-", dir="/tmp"))
    path.chmod(mode)
    return path


@pytest.fixture(scope="session")
def shared_folder():
    path = open_folder(0o755)
    yield path
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture(autouse=True)
def folder(monkeypatch):
    path, logs = open_folder(0o777), open_folder(0o777)
    monkeypatch.chdir(path)
    monkeypatch.setenv("CAIRN_RUN_DIR", str(path / "run"))
    monkeypatch.setenv("PERFETTO_PRODUCER_SOCK_NAME", str(path / "producer.sock"))
    monkeypatch.setenv("PERFETTO_CONSUMER_SOCK_NAME", str(path / "consumer.sock"))
    for name in "DEBUGINFOD_URLS", "NO_COLOR", "COLUMNS", "LD_PRELOAD":
        monkeypatch.delenv(name, raising=False)
    if SANITIZED:
        for name in "ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS":
            monkeypatch.setenv(name, f"log_path={logs}/report:print_stacktrace=1")
    yield path
    findings = [text for log in logs.iterdir() if "SUMMARY:" in (text := log.read_text())
                or "runtime error:" in text]
    for each in path, logs:
        shutil.rmtree(each, ignore_errors=True)
    assert not findings, "\n".join(findings)


@pytest.fixture(scope="session")
def cairn(shared_folder):
    """The build under test, copied to where an ordinary user can run it."""
    for name in "cairn", "libcairn.so":
        shutil.copy(BUILD / name, shared_folder)
    return Cairn(shared_folder)


@pytest.fixture(scope="session")
def program(shared_folder):
    """program("leak.c", "-static") builds tests/programs/leak.c, or any path, once."""
    def build(source, *flags, compiler=None):
        source = PROGRAMS / source
        compiler = compiler or ("cc" if source.suffix == ".c" else "c++")
        command = [compiler, "-O2", "-g", "-fomit-frame-pointer", "-pthread", f"-I{PROGRAMS}",
                   f"-I{PROGRAMS}/../../include", str(source), *map(str, flags)]
        name = hashlib.sha1(repr(command).encode() + source.read_bytes()).hexdigest()[:8]
        output = shared_folder / name / (source.stem + (".so" if "-shared" in flags else ""))
        if not output.exists():
            os.makedirs(output.parent, exist_ok=True)
            subprocess.run([*command, "-o", output], check=True)
        return str(output)
    return build


@pytest.fixture
def spawn(folder):
    """Starts processes as processes.start() does, and ends them after the test."""
    started = []

    def start(command, **options):
        started.append(processes.start(command, **options))
        return started[-1]
    yield start
    for process in reversed(started):
        processes.end(process)
