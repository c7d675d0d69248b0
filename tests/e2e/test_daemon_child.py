"""`cairn daemon -- COMMAND`: a private daemon beside one program."""
import os
import signal

import pytest

from support import processes
from support.cairn import import_errors
from support.processes import NOBODY, PATIENCE_S, wait_until
from support.traced import HEAP_DUMP, METATRACE, Program, heap, source, stacks_of

pytest_plugins = ["support.traced_fixtures"]

BY_NAME = heap("process_cmdline: 'served' block_client: true")


@pytest.fixture
def service(machine):
    machine.start_traced()
    return machine


def launch(machine, *before, wait="80s", **options):
    return machine.launch_daemon("--wait", wait, "--", *before, machine.served, **options)


def daemon_pids(daemon):
    """The processes, other than the program, that write to the log."""
    def writes_log(pid):
        try:
            return os.readlink(f"/proc/{pid}/fd/2") == str(daemon.log_path)
        except OSError:
            return False
    return [pid for pid, _ in processes.all_stats()
            if pid != daemon.process.pid and writes_log(pid)]


def await_exit(daemon):
    wait_until(lambda: not daemon_pids(daemon), "the daemon to exit")


@pytest.mark.tsan
@pytest.mark.parametrize("recording_first", [True, False])
def test_the_program_is_recorded_from_its_start(service, cairn, recording_first):
    config = BY_NAME + stacks_of("target_cmdline: 'serve?'") + source(METATRACE)
    recording = service.launch_recording(config) if recording_first else None
    daemon = launch(service, uid=NOBODY if os.geteuid() == 0 else None)
    if not recording_first:
        daemon.await_log("connected to traced")
        recording = service.launch_recording(config)
    target = Program(daemon.process)
    target.do("hold 30", "fork 5", "spin 100")
    recording.stop()
    await_exit(daemon)
    target.do("churn 1000")
    target.finish()

    assert {(dump[1], dump[3]) for dump in recording.find(*HEAP_DUMP)} == {(target.pid, 1)}
    assert cairn.total("live", "hold_blocks") == 30_000
    assert cairn.total("cpu", "spin") > 0
    assert recording.find(49) and not import_errors()


def test_it_serves_only_its_program_across_exec_until_that_ends(service, cairn):
    bystander = service.start_program()
    recording = service.launch_recording(heap("all: true block_client: true"))
    daemon = launch(service, "env")
    target = Program(daemon.process)
    target.do("hold 30")
    bystander.do("churn 1000", "hold 1")
    target.finish()
    await_exit(daemon)
    recording.stop()
    assert {dump[1] for dump in recording.find(*HEAP_DUMP)} == {target.pid}
    assert cairn.total("live", "hold_blocks") == 30_000


def test_an_allocator_inside_the_executable_is_explained(service, cairn, program):
    subject = program("memory_causes.c", "-l:libjemalloc_pic.a", "-lstdc++", "-lm")
    recording = service.launch_recording(heap("all: true"))
    daemon = service.launch_daemon("--wait", "80s", "--", subject, "small")
    daemon.await_log("allocator statically linked")
    recording.stop()
    await_exit(daemon)
    assert "allocator statically linked" in " ".join(cairn.report().split())


def test_an_unclaimed_program_runs_unprofiled(service):
    recording = service.launch_recording(heap("process_cmdline: 'another'")
                                         + stacks_of("target_cmdline: 'another'"))
    daemon = launch(service, wait="300ms")
    Program(daemon.process).do("hold 5")
    await_exit(daemon)
    assert "runs unprofiled" in daemon.log
    assert not recording.stop().find(*HEAP_DUMP)


def test_the_program_keeps_its_pid_streams_and_status_without_traced(cairn, spawn):
    process = spawn([cairn.path, "daemon", "--wait", "50ms", "sh", "-c", "echo $$; cat; exit 7"])
    output, log = process.communicate("input", PATIENCE_S)
    assert (output, process.returncode) == (f"{process.pid}\ninput", 7)
    assert "runs unprofiled" in log


def test_the_daemon_exits_when_traced_goes_away(service):
    service.launch_recording(BY_NAME)
    daemon = launch(service)
    target = Program(daemon.process)
    service.kill_traced()
    await_exit(daemon)
    target.do("churn 100000")
    target.finish()


def test_a_waiting_program_can_be_interrupted(service):
    daemon = launch(service)
    daemon.await_log("waiting up to")
    daemon.process.send_signal(signal.SIGINT)
    assert daemon.process.wait(PATIENCE_S) == -signal.SIGINT
    await_exit(daemon)


def test_a_waiting_program_runs_if_its_daemon_is_killed(service):
    daemon = launch(service)
    daemon.await_log("connected to traced")
    for pid in daemon_pids(daemon):
        os.kill(pid, signal.SIGKILL)
    Program(daemon.process).finish()


def test_a_command_that_cannot_run_fails_at_once(cairn):
    assert "cannot run ./missing" in cairn("daemon", "--", "./missing", status=127).stderr
    assert "--wait needs a COMMAND" in cairn("daemon", "--wait", "1", status=2).stderr
