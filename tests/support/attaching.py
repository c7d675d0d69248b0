"""Recording processes that are already running."""
from pathlib import Path

from support.dialogue import await_words
from support.processes import PATIENCE_S, stat_fields, wait_until

MIB = 1 << 20


def tell(process, command=""):
    """Gives attach_subject.c a command, and returns its answer."""
    process.stdin.write(command + "\n")
    process.stdin.flush()
    return process.stdout.readline().strip()


def obey(process, *commands):
    for command in commands:
        assert tell(process, command) == "done", process.stderr.read()


def start_recording(cairn, spawn, *arguments, **options):
    """Returns cairn's process once it has entered its targets."""
    record = spawn([cairn.path, "record", *arguments], **options)
    record.said = await_words(record.stderr, "recording to")
    return record


def finish(record):
    """Ends a recording that may have ended by itself, and returns all that it said."""
    record.terminate()
    said = record.said + record.stderr.read()
    assert record.wait(PATIENCE_S) == 0, said
    return said


def await_state(pid, state):
    wait_until(lambda: stat_fields(pid)[0] == state, f"state {state}")


def maps(pid):
    return Path(f"/proc/{pid}/maps").read_text()


def has_ring(pid):
    return "memfd:cairn-ring" in maps(pid)
