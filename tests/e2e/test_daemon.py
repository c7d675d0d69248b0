"""The central daemon with Perfetto's own traced and client."""
import os
import re
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

import pytest

from support import packets
from support.cairn import TRACE, import_errors, sql
from support.paths import ROOT, perfetto_tool, tool
from support.processes import (NOBODY, descriptor_count, needs_root, run, status_number,
                               wait_until)
from support.traced import (CPU, HEAP, HEAP_DUMP, LIVE, LOSSLESS, METATRACE, PERF_SAMPLE, heap,
                            source, stacks_of)

pytest_plugins = ["support.traced_fixtures"]

WAKE = "churn 1000"
SYSTEM_STATS = 7
UNITS = ROOT / "packaging/systemd"


def record_blocks(machine, target, count=100, **options):
    recording = machine.record(heap(f"pid: {target.pid} block_client: true"), **options)
    target.do(WAKE, f"hold {count}")
    return recording.stop()


@pytest.mark.tsan
def test_heap_cpu_and_metatrace_land_in_one_clean_trace(central, cairn):
    target = central.start_program()
    recording = central.record(heap(f"pid: {target.pid} block_client: true")
                               + stacks_of(f"target_pid: {target.pid}") + source(METATRACE))
    target.do(WAKE, "hold 300", "drop 100", "spin 100")
    recording.stop()

    assert cairn.total("live", "hold_blocks") == 200_000
    assert cairn.total("cpu", "spin") > 0
    quality = cairn.json("cpu")["quality"]
    assert quality["lost"] == 0
    errors, live, samples, events, counters = sql("""select
        (select ifnull(group_concat(name), '-') from stats where value > 0 and severity != 'info'),
        (select sum(size) from heap_profile_allocation),
        (select count(*) from perf_sample),
        (select group_concat(distinct name) from slice),
        (select group_concat(distinct name) from counter_track)""")[0]
    assert (errors, live, int(samples)) == ("-", "200000", quality["samples"])
    assert {"PROFILER_READ_TICK", "PROFILER_UNWIND_SAMPLE", "HEAP_DRAIN"} <= set(events.split(","))
    assert "PROFILER_MAPS_PARSE" in events or "PROFILER_MAPS_REPARSE" in events
    assert "PROFILER_UNWIND_QUEUE_SZ" in counters
    assert "warning" not in central.daemon.log


def test_the_documented_configs_work(central, cairn):
    """All the configs in the manual at once, each into its own trace, beside traced_probes."""
    central.require_namespaces()
    central.start([perfetto_tool("traced_probes")], stderr=subprocess.DEVNULL)
    wait_until(lambda: "linux.process_stats" in run([perfetto_tool("perfetto"), "--query"]).stdout)
    configs = re.findall(r"```textproto\n(.*?)```", (ROOT / "docs/perfetto.md").read_text(), re.S)
    target = central.start_program("server")
    profiles, counters = (
        central.record(re.sub(r"(?m)^duration_ms.*", "", config).replace(
            "perf_event_config {", "perf_event_config { " + LOSSLESS), name, buffer="")
        for name, config in zip([TRACE, "counters"], configs, strict=True))
    target.do(WAKE, "hold 20000", "spin 200")
    for recording in profiles, counters:
        assert not import_errors(recording.stop().trace)
    assert cairn.total("live", "hold_blocks") == pytest.approx(20e6, rel=0.1)
    assert cairn.total("cpu", "spin") > 0
    assert any(len(sample.all(7)) == 2 for sample in counters.find(*PERF_SAMPLE))
    assert profiles.find(SYSTEM_STATS)


def test_producers_have_upstreams_names(central):
    def only_from(name, config):
        return config.replace("data_sources {", f'data_sources {{ producer_name_filter: "{name}"')
    central.record(only_from("android.heapprofd", heap("process_cmdline: 'none'"))
                   + only_from("perfetto.traced_perf", stacks_of("target_cmdline: 'none'"))).stop()
    assert "no process connected" in central.daemon.log


@pytest.mark.parametrize("page_kb, total_kb", [(4, 4), (32, 64)])
def test_everything_gets_through_a_tiny_shared_memory(machine, page_kb, total_kb):
    machine.start_traced()
    daemon = machine.start_daemon()
    target = machine.start_program()
    recording = machine.record(
        f'producers {{ producer_name: "{HEAP}" page_size_kb: {page_kb} shm_size_kb: {total_kb} }}'
        + heap(f"pid: {target.pid} block_client: true stream_allocations: true"))
    target.do(WAKE, "churn 10000")
    recording.stop()
    numbers = [number for path, field in ((74, 6), (75, 3))
               for event in recording.find(path) for number in event.all(field)]
    assert len(numbers) >= 20000 and sorted(numbers) == list(range(1, len(numbers) + 1))
    daemon.stop()


@pytest.mark.tsan
def test_recordings_run_side_by_side_and_the_first_keeps_a_heap(central, cairn):
    one, two = central.start_program(), central.start_program()
    first = central.record(heap(f"pid: {one.pid} block_client: true"), "first")
    one.do(WAKE, "hold 10")
    second = central.record(heap(f"pid: {one.pid} pid: {two.pid} block_client: true"), "second")
    one.do(WAKE, "hold 20")
    two.do(WAKE, "hold 7")
    central.daemon.await_log("traced's recording 1")
    second.stop()
    one.do("hold 40")
    first.stop()

    assert cairn.total("live", "hold_blocks", "first") == 70_000
    assert cairn.total("live", "hold_blocks", "second") == 7_000
    assert {dump[1] for dump in second.find(*HEAP_DUMP) if dump[4]} == {one.pid}
    assert not any(dump[4] for dump in first.find(*HEAP_DUMP))


def test_a_bad_config_is_logged_and_acknowledged(central, cairn):
    recording = central.launch_recording(
        heap("pid: 1 shmem_size_bytes: 12345")
        + source(CPU, "perf_event_config { ring_buffer_pages: 3 }"))
    central.daemon.await_log("heapprofd_config: shmem_size_bytes")
    central.daemon.await_log("perf_event_config: ring_buffer_pages: 3 is not a power of two")
    recording.stop()
    assert not import_errors()
    assert "shmem_size_bytes" in "".join(vars(cairn("report", status=None))[stream]
                                         for stream in ("stdout", "stderr"))


def test_a_target_without_a_client_is_logged_with_the_remedy(central):
    target = central.start_program(client=False)
    recording = central.record(heap(f"pid: {target.pid}"))
    central.daemon.await_log("cairn daemon --attach")
    recording.stop()
    assert "LD_PRELOAD" in central.daemon.log


@needs_root
@pytest.mark.parametrize("target_first", [True, False])
def test_attach_enters_a_target_without_a_client(machine, cairn, target_first):
    """Another user's, and with no more capabilities than the systemd service has."""
    machine.require_namespaces()
    machine.start_traced()
    kept = re.findall(r"\bCAP_(\w+)", (UNITS / "cairn.service").read_text())
    daemon = machine.start_daemon("--attach", before=[
        "setpriv", "--no-new-privs", "--bounding-set", ",+".join(["-all", *kept]).lower()])
    target = machine.start_program(client=False, uid=NOBODY) if target_first else None
    recording = machine.record(
        LIVE + stacks_of("target_cmdline: 'served'") + heap(
            "process_cmdline: 'served' block_client: true "
            "continuous_dump_config { dump_interval_ms: 20 }"))
    target = target or machine.start_program(client=False, uid=NOBODY)
    wait_until(lambda: target.do("hold 1") or any(
        dump.all(2) for dump in recording.find(*HEAP_DUMP)), "the attach")
    target.do("churn 500", "spin 50")
    recording.stop()
    assert cairn.total("cpu", "spin") > 0
    assert cairn.total("allocated", "churn") == 500_000
    daemon.stop()


def test_sigterm_ends_recordings_with_their_last_dump(central, cairn):
    target = central.start_program()
    recording = central.record(heap(f"pid: {target.pid} block_client: true"))
    target.do(WAKE, "hold 50")
    central.daemon.stop()
    recording.stop()
    if "does not answer" not in central.daemon.log:
        assert cairn.total("live", "hold_blocks") == 50_000
    target.do(WAKE)


def test_it_may_start_before_traced(machine, cairn):
    machine.daemon = machine.launch_daemon()
    machine.daemon.await_log("cannot reach traced")
    machine.start_traced()
    record_blocks(machine, machine.start_program())
    assert cairn.total("live", "hold_blocks") == 100_000
    assert machine.daemon.log.count("cannot reach traced") <= 2
    machine.daemon.stop()


def test_the_pause_between_attempts_doubles(machine):
    """Each of the two producers waits 100, 200 and 400 ms before its fourth."""
    with socket.socket(socket.AF_UNIX) as service:
        service.bind(os.environ["PERFETTO_PRODUCER_SOCK_NAME"])
        service.listen()
        started = time.monotonic()
        daemon = machine.launch_daemon()
        for _ in range(7):
            service.accept()[0].close()
        assert time.monotonic() - started >= 0.7
    daemon.stop()


def test_under_nohup_it_outlives_its_terminal(machine, cairn):
    machine.start_traced()
    daemon = machine.start_daemon(before=["nohup"])
    daemon.process.send_signal(signal.SIGHUP)
    record_blocks(machine, machine.start_program())
    assert cairn.total("live", "hold_blocks") == 100_000
    daemon.stop()


def test_socket_activation(machine, cairn, folder):
    machine.start_traced()
    path = str(folder / "activated.sock")
    daemon = machine.daemon = machine.launch_daemon(before=[
        tool("systemd-socket-activate"), "--seqpacket", "-l", path,
        *(f"--setenv={name}" for name in os.environ if re.match("CAIRN|PERFETTO|.*SAN_", name))])
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as first:
        wait_until(lambda: first.connect_ex(path) == 0, "the socket")
    daemon.await_log("connected to traced")
    record_blocks(machine, machine.start_program())
    assert cairn.total("live", "hold_blocks") == 100_000
    assert not [entry for entry in (folder / "run").iterdir() if entry.is_socket()]
    daemon.stop()
    assert os.path.exists(path)


@pytest.mark.plain
def test_the_units_are_valid_and_hardened(cairn):
    Path("cairn.socket").write_text((UNITS / "cairn.socket").read_text())
    Path("cairn.service").write_text((UNITS / "cairn.service").read_text().replace(
        "/usr/bin/cairn", cairn.path))
    analyze = tool("systemd-analyze")
    result = run([analyze, "verify", "--man=no", "./cairn.socket", "./cairn.service"])
    assert "cairn" not in result.stderr + result.stdout
    run([analyze, "security", "--offline=true", "--threshold=45", "./cairn.service"])


@needs_root
def test_another_users_socket_in_tmp_is_not_trusted(machine, cairn):
    """In a /tmp of the test's own, which hides the machine's."""
    machine.require_namespaces()
    listener = ("import socket; s = socket.socket(socket.AF_UNIX); "
                "s.bind('/tmp/perfetto-producer'); s.listen(); print(flush=True); input()")
    script = f"""exec 3< {cairn.path}
        mount -t tmpfs none /tmp && mount -t tmpfs none /run || exit
        cat | setpriv --reuid={NOBODY} /usr/bin/python3 -c "{listener}" | {{
            unset PERFETTO_PRODUCER_SOCK_NAME CAIRN_RUN_DIR; read && /proc/self/fd/3 daemon; }}"""
    process = machine.start(["unshare", "--mount", "bash", "-c", script])
    assert f"not serving user {NOBODY}" in process.stderr.readline()
    assert "PERFETTO_PRODUCER_SOCK_NAME" in process.stderr.readline()


@pytest.mark.parametrize("answer, complaint", [
    (b"HTTP/1.1 400 Bad Request\r\n", "more than the protocol allows"),
    (struct.pack("<I", 2) + b"\xff\xff", "cannot be read"),
    (struct.pack("<I", 4) + packets.encode((2, 1), (4, b"")), "takes no producers"),
])
def test_a_service_that_is_not_traced_is_explained(machine, answer, complaint):
    with socket.socket(socket.AF_UNIX) as service:
        service.bind(os.environ["PERFETTO_PRODUCER_SOCK_NAME"])
        service.listen()
        daemon = machine.launch_daemon()
        with service.accept()[0] as connection:
            connection.sendall(answer)
            daemon.await_log(complaint)
    daemon.stop()


def idle_state(pid):
    return status_number(pid, "Threads"), descriptor_count(pid)


def record_many_times(machine, count):
    """Returns the daemon's anonymous memory in KiB, once its threads and descriptors are back."""
    target, pid = machine.start_program(), machine.daemon.process.pid
    config = (heap(f"pid: {target.pid}", 4096) + stacks_of(f"target_pid: {target.pid}")
              + source(METATRACE))
    for _ in range(count):
        recording = machine.record(config, buffer="buffers { size_kb: 1024 }")
        target.do(WAKE, "spin 3")
        assert recording.stop().find(*HEAP_DUMP)
    target.finish()
    return status_number(pid, "RssAnon")


@pytest.mark.plain
@pytest.mark.parametrize("count", [20, pytest.param(200, marks=pytest.mark.soak)])
def test_memory_and_descriptors_stay_flat(central, count):
    pid = central.daemon.process.pid
    fresh = idle_state(pid)
    memory = record_many_times(central, 3)
    record_many_times(central, count)
    wait_until(lambda: idle_state(pid) == fresh, "threads and descriptors to be released")
    wait_until(lambda: status_number(pid, "RssAnon") < memory + 1024, "memory to be released")
    wait_until(lambda: status_number(pid, "VmRSS") < 10 * 1024, "less than 10 MiB")


@pytest.mark.plain
def test_an_idle_daemon_sleeps(central):
    def wake_ups():
        return [Path(f"{task}/schedstat").read_text()
                for task in Path(f"/proc/{central.daemon.process.pid}/task").iterdir()]

    def sleeps_through_a_second():
        before = wake_ups()
        run(["sleep", "1.1"])
        return wake_ups() == before
    record_blocks(central, central.start_program())
    wait_until(sleeps_through_a_second, "a second without a wake-up", timeout=60)


def test_sigusr1_dumps_every_heap(central, cairn):
    target = central.start_program()
    recording = central.record(LIVE + heap(f"pid: {target.pid} block_client: true"))
    target.do(WAKE, "hold 5")
    assert not recording.find(*HEAP_DUMP)
    central.daemon.process.send_signal(signal.SIGUSR1)
    wait_until(lambda: recording.find(*HEAP_DUMP), "the dump")
    recording.stop()


def test_incremental_state_is_cleared_for_cpu_samples_only(central, cairn):
    def clearings():
        return sum(bool((packet[13] or 0) & 1 and packet.inside(59, 12))
                   for packet in recording.find())
    target = central.start_program()
    recording = central.record(LIVE + "incremental_state_config { clear_period_ms: 20 }"
                               + heap(f"pid: {target.pid} block_client: true")
                               + stacks_of(f"target_pid: {target.pid}"))
    target.do(WAKE, "hold 5")
    wait_until(lambda: target.do("spin 20") or clearings() >= 4, "four clearings")
    recording.stop()
    assert cairn.total("live", "hold_blocks") == 5000
    assert cairn.json("cpu")["quality"]["samples"] == len(recording.find(*PERF_SAMPLE))
    assert not import_errors()
