"""Starting, watching and ending real processes."""
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

PATIENCE_S = float(os.environ.get("CAIRN_TEST_PATIENCE", 90))
NOBODY = 65534
# Keyword arguments for run() and spawn() that make an ordinary user's process.
AS_USER = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def wait_until(condition, what="the condition", timeout=PATIENCE_S):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return result


def default_signals():
    """A background job inherits an ignored SIGINT and SIGQUIT; a user's shell gives neither."""
    for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
        signal.signal(number, signal.SIG_DFL)


def start(command, env=None, **options):
    """Starts a process in a session of its own, with text pipes. `env` adds to ours."""
    defaults = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
                "text": True, "errors": "replace", "start_new_session": True,
                "preexec_fn": default_signals}
    environment = {**os.environ, **{key: str(value) for key, value in (env or {}).items()}}
    return subprocess.Popen([str(word) for word in command], env=environment,
                            **{**defaults, **options})


def end(process):
    """Kills what is left of a process from start(), and its group."""
    if process.returncode is None or group_members(process.pid):
        try:
            os.killpg(process.pid, signal.SIGKILL)
        except ProcessLookupError:
            process.kill()
    process.wait()


def group_members(group):
    return [pid for pid, fields in all_stats() if int(fields[2]) == group == int(fields[3])]


def children(parent):
    return [pid for pid, fields in all_stats() if int(fields[1]) == parent]


def all_stats():
    pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    return [(pid, fields) for pid in pids if (fields := stat_fields(pid))]


def stat_fields(pid):
    """The fields of /proc/PID/stat from the state on, or None if the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except OSError:
        return None


def is_running(pid):
    fields = stat_fields(pid)
    return bool(fields) and fields[0] not in "ZX"


def status_number(pid, key):
    """A field of /proc/PID/status, such as Threads or RssAnon (in KiB)."""
    lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    return int(next(line for line in lines if line.startswith(key + ":")).split()[1])


def descriptor_count(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def run(command, status=0, input="", timeout=PATIENCE_S, **options):
    """Runs a command to its end and checks its exit status, unless `status` is None."""
    with start(command, **options) as process:
        try:
            out, err = process.communicate(input if process.stdin else None, timeout)
        except BaseException:
            end(process)
            raise
    assert status in (None, process.returncode), \
        f"{process.args} exited with {process.returncode}, not {status}:\n{err}"
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)
