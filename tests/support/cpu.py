"""What the tests of CPU profiles share."""
import os
import resource

import pytest

from support.cairn import total_in
from support.processes import default_signals

CUT = "[cut"


def ordinary_user(locked_bytes=64 << 10):
    """Options for run() that give an old distribution's limit on locked memory.

    The kernel's allowance for perf buffers is shared by all of a user's processes, so each test
    process has a user of its own.
    """
    def limit():
        default_signals()
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (locked_bytes, locked_bytes))
    if os.geteuid() != 0:
        pytest.skip("needs root")
    uid = 1_000_000 + os.getpid()
    return {"user": uid, "group": uid, "extra_groups": [], "preexec_fn": limit}


def run_as(who):
    return ordinary_user() if who == "user" else {}


def holding(folded, function):
    return {stack: value for stack, value in folded.items() if total_in({stack: 1}, function)}


def share_of(folded, condition):
    """The part of the samples whose stack, as a list of frames, meets the condition."""
    assert folded
    return sum(value for stack, value in folded.items()
               if condition(stack.split(";")[1:])) / sum(folded.values())


def is_complete(frames):
    return not frames[0].startswith(CUT)


def calls(*chain):
    """A condition: the stack is complete, and holds these frames one after the other."""
    return lambda frames: is_complete(frames) and f";{';'.join(chain)};" in f";{';'.join(frames)};"


def assert_shares(folded, points):
    """Checks a profile of `cpu_work shares`."""
    for name, share in ("half", 1 / 2), ("third", 1 / 3), ("sixth", 1 / 6):
        assert total_in(folded, name) / sum(folded.values()) == \
            pytest.approx(share, abs=points / 100), name


def notes(cairn):
    return "\n".join(note["text"] for note in cairn.json("cpu")["notes"])
