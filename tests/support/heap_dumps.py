"""The heap dumps in a trace, with the fields of proto/heap.proto by name."""
from dataclasses import dataclass
from pathlib import Path

from support import packets
from support.cairn import TRACE

PROFILE_PACKET, PROCESS_DUMP, DETAIL = 37, 5, 1000
REASONS = [None, "timer", "peak", "request", "last"]
ENDS = [None, "exit", "exec", "stopped", "overran", "corrupted", "guardrail"]
FLAGS = {3: "from_startup", 4: "rejected_concurrent", 6: "disconnected", 7: "buffer_overran",
         8: "buffer_corrupted", 10: "hit_guardrail"}


@dataclass
class Dump:
    """One packet's share of a dump."""
    pid: int
    flags: set
    interval: int
    first_interval: int
    stats: packets.Message
    program: int
    name: str
    reason: str
    end: str
    live: int
    peak: int
    samples: int
    thinned: int


def parse(message):
    detail = packets.Message(message[DETAIL] or b"")
    return Dump(pid=message[1], flags={name for number, name in FLAGS.items() if message[number]},
                interval=message[12], first_interval=message[13],
                stats=packets.Message(message[5] or b""), program=detail[1],
                name=(detail[2] or b"").decode(), reason=REASONS[detail[6] or 0],
                end=ENDS[detail[7] or 0], live=detail[9], peak=detail[10], samples=detail[13],
                thinned=detail[16] or 0)


def dumps(trace=TRACE, **wanted):
    """Those of malloc's heap that have the given values, in the order of the file."""
    found = packets.find(trace, PROFILE_PACKET, PROCESS_DUMP) if Path(trace).exists() else []
    parsed = [parse(message) for message in found if message[11] == b"libc.malloc"]
    return [dump for dump in parsed
            if all(getattr(dump, name) == value for name, value in wanted.items())]
