"""A small machine for each test: Perfetto's traced, cairn's daemon, and programs to profile.

Where it may, it has pid and mount namespaces of its own, so that a config that asks for every
process, or for a name, meets only the test's.
"""
import ctypes
import os
import signal
import socket
import subprocess
from pathlib import Path

from support import packets, processes
from support.cairn import TRACE
from support.dialogue import await_words
from support.paths import missing, perfetto_tool
from support.processes import PATIENCE_S, wait_until

HEAP, CPU, METATRACE = "android.heapprofd", "linux.perf", "perfetto.metatrace"
HEAP_DUMP, PERF_SAMPLE = (37, 5), (66,)
BUFFER = "buffers { size_kb: 32768 }\n"
# A busy machine must not look like a producer that never answers.
ACK_TIMEOUT_MS = 60000
# Has traced keep the file up to date, for tests that wait until something is in it.
LIVE = "write_into_file: true file_write_period_ms: 100 flush_period_ms: 100\n"
# Nor may it cost samples.
LOSSLESS = "ring_buffer_pages: 4096 remote_descriptor_timeout_ms: 60000 "

libc = ctypes.CDLL(None, use_errno=True)


def source(name, fields=""):
    return f'data_sources {{ config {{ name: "{name}" {fields} }} }}\n'


def heap(fields, interval=1):
    return source(HEAP, f"heapprofd_config {{ sampling_interval_bytes: {interval} {fields} }}")


def cpu(fields):
    return source(CPU, f"perf_event_config {{ {fields} }}")


def stacks_of(scope, stacks="", timebase="frequency: 499", fields=LOSSLESS):
    return cpu(f"timebase {{ {timebase} }} callstack_sampling {{ scope {{ {scope} }} {stacks} }} "
               + fields)


def metatrace_count(recording, event_id):
    return sum(event[1] == event_id for event in recording.find(49))


def freeze(process):
    process.send_signal(signal.SIGSTOP)
    wait_until(lambda: processes.stat_fields(process.pid)[0] == "T", "it to stop")


def join_namespace(path):
    with open(path, "rb") as namespace:
        if libc.setns(namespace.fileno(), 0):
            raise OSError(ctypes.get_errno(), f"cannot join {path}")


def is_listening(path):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(path) == 0


class Program:
    """tests/programs/served.c, which carries out one order a line."""

    def __init__(self, process):
        self.process = process
        self.pid = int(process.stdout.readline())  # As the machine sees it.

    def order(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def await_done(self):
        assert self.process.stdout.readline() == "done\n"

    def do(self, *lines):
        for line in lines:
            self.order(line)
            self.await_done()

    def finish(self):
        self.process.stdin.close()
        assert self.process.wait(PATIENCE_S) == 0


class Daemon:
    def __init__(self, process, log_path):
        self.process = process
        self.log_path = log_path

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def await_log(self, text, count=1):
        try:
            wait_until(lambda: self.log.count(text) >= count, f"'{text}' in the log")
        except AssertionError as failure:
            raise AssertionError(f"{failure}:\n{self.log}") from None

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE_S) == 0, self.log


class Recording:
    """A run of Perfetto's own client."""

    def __init__(self, process, trace):
        self.process = process
        self.trace = trace

    def find(self, *path):
        return packets.find(self.trace, *path) if os.path.exists(self.trace) else []

    def stop(self):
        self.process.terminate()
        _, log = self.process.communicate(timeout=PATIENCE_S)
        assert self.process.returncode == 0, log
        return self


class Machine:
    def __init__(self, cairn, spawn, served):
        self.cairn = cairn
        self.spawn = spawn
        self.served = served
        self.traced = self.daemon = self.init = None
        self.logs = 0
        holder = spawn(["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", "echo; exec cat"])
        if holder.stdout.readline():
            self.init = processes.children(holder.pid)[0]

    def require_namespaces(self):
        if not self.init:
            missing("the right to create namespaces")

    def start(self, command, uid=None, **options):
        """Starts a process inside the machine, as a child of the test."""
        if uid is not None:
            command = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", *command]
        if not self.init:
            return self.spawn(command, **options)
        folder = os.getcwd()
        with open(f"/proc/{self.init}/ns/mnt", "rb") as mounts:
            def enter():
                processes.default_signals()
                assert libc.setns(mounts.fileno(), 0) == 0
                os.chdir(folder)
            join_namespace(f"/proc/{self.init}/ns/pid")
            try:
                return self.spawn(command, preexec_fn=enter, **options)
            finally:
                join_namespace("/proc/self/ns/pid")

    def shell(self, script):
        """For mounts that only the machine sees."""
        self.require_namespaces()
        process = self.start(["sh", "-ec", script])
        _, complaints = process.communicate(timeout=PATIENCE_S)
        assert process.returncode == 0, complaints

    def start_traced(self):
        self.traced = self.spawn([perfetto_tool("traced")], stderr=subprocess.DEVNULL, umask=0)
        for name in "PERFETTO_PRODUCER_SOCK_NAME", "PERFETTO_CONSUMER_SOCK_NAME":
            wait_until(lambda: is_listening(os.environ[name]), "traced")

    def kill_traced(self):
        self.traced.send_signal(signal.SIGKILL)
        self.traced.wait()

    def launch_daemon(self, *arguments, before=(), **options):
        self.logs += 1
        log_path = Path(f"daemon{self.logs}.log").resolve()
        with open(log_path, "w") as log:
            process = self.start([*before, self.cairn.path, "daemon", *arguments], stderr=log,
                                 **options)
        return Daemon(process, log_path)

    def start_daemon(self, *arguments, **options):
        self.daemon = self.launch_daemon(*arguments, **options)
        self.daemon.await_log("connected to traced")
        return self.daemon

    def start_program(self, name="served", client=True, **options):
        """`name` becomes its argument 0."""
        preload = f"LD_PRELOAD={self.cairn.library} " if client else ""
        return Program(self.start(["bash", "-c", f'{preload}exec -a "$0" "$1"', name, self.served],
                                  **options))

    def launch_recording(self, config, trace=TRACE, buffer=BUFFER, timeout_ms=ACK_TIMEOUT_MS):
        Path(trace).unlink(missing_ok=True)
        timeouts = f"flush_timeout_ms: {timeout_ms} data_source_stop_timeout_ms: {timeout_ms}\n"
        Path(trace + ".txt").write_text(buffer + timeouts + config.replace("'", '"'))
        command = [perfetto_tool("perfetto"), "--txt", "-c", trace + ".txt", "-o", trace]
        process = self.spawn(command)
        await_words(process.stderr, "Connected to")  # From now on it takes SIGTERM to mean stop.
        return Recording(process, trace)

    def record(self, config, trace=TRACE, **options):
        """Returns once the central daemon has started the config's heap and CPU sources."""
        sources = sum(config.count(f' name: "{name}"') for name in (HEAP, CPU))
        earlier = len(self.daemon.log)
        recording = self.launch_recording(config, trace, **options)

        def has_started():
            log = self.daemon.log[earlier:]
            assert "cannot start" not in log and "rejected a config" not in log, log
            assert recording.process.poll() is None, recording.process.stderr.read()
            return log.count(": started ") >= sources
        wait_until(has_started, "the sources to start")
        return recording
