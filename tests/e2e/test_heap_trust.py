"""An engine that is root serves clients that are anyone's, and may be broken."""
import os
import re
import zlib
from pathlib import Path

import pytest

from support import packets
from support.cairn import TRACE
from support.dialogue import ready_pid
from support.heap_dumps import dumps
from support.paths import ROOT, perfetto_tool
from support.processes import needs_root, run, wait_until
from support.traced import heap

pytest_plugins = ["support.traced_fixtures"]
pytestmark = needs_root

ALICE, BOB = 60001, 60002
BLOCK = 1000
TARGETS = "process_cmdline: 'served' process_cmdline: 'heap_faulty_client' block_client: true "
WIRE = [ROOT / f"src/wire/{name}.c"
        for name in ("contact", "handshake", "ring_writer", "doorbell", "shared_file")]


@pytest.fixture
def faulty(machine, program, folder):
    """Starts a faulty client of the test's own daemon."""
    machine.require_namespaces()
    path = program("heap_faulty_client.c", "-D_GNU_SOURCE", f"-I{ROOT}/src", *WIRE)

    def start(fault, *operands, uid=ALICE, socket=folder / "run/engine-0.sock"):
        client = machine.start([path, socket, fault, *operands], uid=uid)
        client.own_pid = ready_pid(client)
        return client
    return start


def outcome(client):
    return client.stdout.readline().strip() or client.stderr.read()


def flags_of(client):
    return set().union(*(dump.flags for dump in dumps(pid=client.own_pid)))


def trace_content():
    """The file's bytes, and those that its compressed packets stand for."""
    content = Path(TRACE).read_bytes()
    batches = [packet[packets.COMPRESSED_PACKETS] for packet in packets.Message(content).inside(1)]
    return content + b"".join(zlib.decompress(batch) for batch in batches if batch)


def start_with(machine, *options):
    machine.start_traced()
    machine.start_daemon(*options)
    return machine.record(heap(TARGETS))


@pytest.mark.tsan
def test_a_faulty_client_is_ended_and_the_others_go_on(central, cairn, faulty):
    recording = central.record(heap(TARGETS))
    before = central.start_program(uid=BOB)
    before.do("hold 100")
    expected = {"stall": "dropped", "garbage": "dropped", "one-descriptor": "dropped",
                "devices": "dropped", "other-proc-files": "dropped", "other-version": "dropped",
                "scribbled-records": "ended", "scribbled-control": "ended"}
    clients = {fault: faulty(fault) for fault in expected}
    same_user = central.start_program(uid=ALICE)
    same_user.do("hold 30")
    assert {fault: outcome(client) for fault, client in clients.items()} == expected
    before.do("hold 11")
    recording.stop()

    assert all("buffer_corrupted" in flags_of(client) for client in clients.values())
    imported = run([perfetto_tool("trace-sql"), TRACE, "select 1"], status=1)
    assert re.findall(r"import error: (.*)", imported.stderr) == \
        [f"heapprofd_buffer_corrupted = {len(clients)}"]
    for target, count in (before, 111), (same_user, 30):
        assert cairn.total("live", "hold_blocks", "--pid", str(target.pid)) == count * BLOCK
        assert dumps(pid=target.pid)[-1].end == "stopped"
    for words in b"stalled in the", b"malformed", b"another version", b"damaged the memory":
        assert words in trace_content()


def test_one_users_waiting_connections_keep_nobody_out(central, cairn, faulty):
    recording = central.record(heap("process_cmdline: 'served' block_client: true"))
    stalled = [faulty("stall") for _ in range(70)]
    central.start_program(uid=BOB).do("hold 5")
    assert {outcome(client) for client in stalled} == {"dropped"}
    recording.stop()
    assert cairn.total("live", "hold_blocks") == 5 * BLOCK


def test_a_user_has_only_so_many_profiled_processes(machine, cairn, faulty):
    recording = start_with(machine, "--user-processes", "2")
    targets = [machine.start_program(uid=uid) for uid in (ALICE, ALICE, ALICE, BOB, 0, 0, 0)]
    for target in targets:
        target.do("hold 7")
    targets[0].finish()
    wait_until(lambda: outcome(faulty("none")) == "welcomed", "the place to come free")
    recording.stop()
    assert [dumps(pid=target.pid)[-1].end for target in targets] == \
        ["exit", "stopped", "guardrail"] + ["stopped"] * 4
    assert cairn.total("live", "hold_blocks") == 6 * 7 * BLOCK
    assert f"user {ALICE} has reached the limit of 2 profiled processes" in machine.daemon.log


def test_a_user_has_only_so_much_of_the_daemons_memory(machine, cairn):
    recording = start_with(machine, "--user-memory", "9M")
    greedy, second, modest = (machine.start_program(uid=uid) for uid in (ALICE, ALICE, BOB))
    greedy.do("hold 100000")
    machine.daemon.await_log(f"(pid {greedy.pid}) ended early")
    for target in greedy, second, modest:
        target.do("churn 1000", "drop 1", "hold 1")
    recording.stop()
    assert [dumps(pid=target.pid)[-1].end for target in (greedy, second, modest)] == \
        ["guardrail", "guardrail", "stopped"]
    assert cairn.total("live", "hold_blocks", "--pid", str(modest.pid)) == BLOCK


def test_shared_memory_is_sealed_and_users_share_no_rules(central, faulty):
    central.record(heap(TARGETS))
    first, second, other = (int(outcome(faulty("seals", uid=uid))) for uid in (ALICE, ALICE, BOB))
    assert first == second != other


def build_library(name, function, *flags):
    """Returns its path, the extent that the loader would give it, and the function's address."""
    Path("library.c").write_text(f"int {function}(int x) {{ return x + 1; }}\n")
    run(["cc", "-shared", "-fPIC", "library.c", "-o", name, *flags])
    segments = run(["readelf", "-lW", name]).stdout
    start, size = re.findall(r"LOAD +\S+ (\S+) \S+ \S+ (\S+)", segments)[-1]
    address = re.search(rf"(\w+) T {function}", run(["nm", name]).stdout)[1]
    return os.path.abspath(name), int(start, 16) + int(size, 16), int(address, 16)


def test_a_file_is_opened_only_for_a_user_who_may_read_it(central, cairn, faulty):
    path, extent, address = build_library("private.so", "bobs_own_function")
    os.chown(path, BOB, 0)
    os.chmod(path, 0o640)
    os.symlink(path, "link.so")
    recording = central.record(heap(TARGETS))
    owner = faulty("claim", path, extent, address, uid=BOB)
    assert outcome(owner) == "opened"
    others = [faulty("claim", name, extent, address) for name in (path, os.path.abspath("link.so"))]
    assert [outcome(client) for client in others] == ["not opened"] * 2
    recording.stop()
    assert [cairn.total("live", "bobs_own_function", "--pid", str(client.own_pid))
            for client in (owner, *others)] == [1000, 0, 0]


def test_a_copied_build_id_changes_no_other_users_names(central, cairn, faulty):
    recording = central.record(heap(TARGETS))
    functions = {ALICE: "function_one", BOB: "function_two"}
    clients = {}
    for uid, function in functions.items():
        library = build_library(f"{uid}.so", function, "-Wl,--build-id=0x" + "ab" * 20)
        clients[uid] = faulty("claim", *library, uid=uid)
        assert outcome(clients[uid]) == "opened"
    recording.stop()
    for uid, function in functions.items():
        assert cairn.total("live", function, "--pid", str(clients[uid].own_pid)) == 1000


def test_a_private_socket_needs_its_token(machine, cairn, faulty):
    script = "echo $CAIRN_ENGINE; read line"
    record = machine.start([cairn.path, "record", "--heap", "sh", "-c", script])
    socket = re.search(r"@[\w-]+", record.stdout.readline())[0]
    clients = [faulty("none", socket=socket, uid=uid) for uid in (ALICE, 0)]
    assert [outcome(client) for client in clients] == ["refused"] * 2
    record.communicate("\n")
    assert {dump.name for dump in dumps()} == {"sh"}


def test_a_recording_holds_nothing_from_stacks_heaps_or_the_environment(cairn, program):
    secret = "correct-horse-battery"
    cairn.record("--exact", program("heap_secrets.c"), env={"SECRET": secret})
    content = trace_content()
    assert b"handle_secret" in content and secret[:8].encode() not in content
