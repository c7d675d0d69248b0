"""Builds Perfetto traces with known contents, as cairn, heapprofd and traced_perf write them.

A stack is a text such as "main@app.c:10;load@app.c:22;+grow@vec.h:5", outermost frame first. "+"
marks an inlined function, "0x1234" a frame with no name, and "name!libc.so.6" another library.
"""
import zlib
from pathlib import Path

from support.cairn import TRACE

BOOT = 1000 * 10**9
REALTIME, MONOTONIC_COARSE, MONOTONIC_RAW, BOOTTIME = 1, 4, 5, 6
CLOCK_AT_START = {REALTIME: 1_700_000_000 * 10**9, MONOTONIC_COARSE: 400 * 10**9,
                  MONOTONIC_RAW: 700 * 10**9, BOOTTIME: BOOT}
EXIT, EXEC = 1, 2


def varint(value):
    value &= 2**64 - 1
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7f | 0x80)
        value >>= 7
    return bytes([*out, value])


def message(fields):
    """Encodes {number: value}. A list repeats the field, a dict nests, and None is left out."""
    out = bytearray()
    for number, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                out += varint(number << 3) + varint(value)
            elif value is not None:
                data = message(value) if isinstance(value, dict) else value
                data = data.encode(errors="surrogateescape") if isinstance(data, str) else data
                out += varint(number << 3 | 2) + varint(len(data)) + data
    return bytes(out)


def packed(values, signed=False):
    return b"".join(varint(value << 1 ^ value >> 63 if signed else value) for value in values)


def clock(seconds, which=BOOTTIME):
    return CLOCK_AT_START[which] + round(seconds * 10**9)


def compress(data):
    return message({1: {50: zlib.compress(data)}})


def zstd_frame(data):
    """A zstd frame of raw blocks, which needs no compressor."""
    blocks = [data[at:at + 1000] for at in range(0, len(data), 1000)]
    return b"\x28\xb5\x2f\xfd\x00\x38" + b"".join(
        (len(block) << 3 | (number == len(blocks))).to_bytes(3, "little") + block
        for number, block in enumerate(blocks, 1))


class Sequence:
    """Interns stacks, and holds their definitions until take() is called."""

    def __init__(self, trace, legacy=False):
        self.trace, self.legacy = trace, legacy
        self.number = trace.sequences = trace.sequences + 1
        self.ids, self.pending = {}, {}

    def write(self, fields):
        self.trace.write({10: self.number, **fields})

    def take(self):
        pending, self.pending = self.pending, {}
        return pending

    def intern(self, table, key, fields):
        if self.legacy:
            table = {6: 2, 7: 3, 19: 4}.get(table, 1)
        ids = self.ids.setdefault(table, {})
        if key not in ids:
            ids[key] = len(ids) + 1
            self.pending.setdefault(table, []).append({1: ids[key], **fields})
        return ids[key]

    def string(self, table, text):
        return self.intern(table, text, {2: text})

    def mapping(self, path):
        parts = [self.string(17, part) for part in path.split("/") if part]
        build_id = self.trace.build_ids.get(path)
        return self.intern(19, path, {2: build_id and self.string(16, build_id), 7: parts})

    def frame(self, lines):
        name, _, library = lines[0].partition("@")[0].partition("!")
        path = "" if name.startswith("ERROR ") else f"/{library or 'bin/app'}"
        unnamed = name.startswith("0x")
        address = int(name, 16) if unnamed else self.trace.address(path, lines)
        return self.intern(6, (path, *lines), {2: None if unnamed else self.string(5, name),
                                               3: self.mapping(path), 4: address})

    def stack(self, stack):
        frames = []
        for name in stack.split(";") if isinstance(stack, str) else stack:
            if name.startswith("+"):
                frames[-1].append(name[1:])
            else:
                frames.append([name])
        ids = [self.frame(lines) for lines in frames]
        return self.intern(7, tuple(ids), {2: ids})


class Heap(Sequence):
    """One heap as cairn writes it: rows of changes."""

    def __init__(self, trace, name="libc.malloc", interval=1):
        super().__init__(trace)
        self.name, self.interval = name, interval
        self.write({13: 1})

    def dump(self, seconds, rows, pid=100, program=1, process="app", start=0, header=None,
             peak=None, end=None, name=None, lost=0, continued=False):
        """Each row is made by row(). `peak` is the time of a new peak."""
        def column(key, signed=False):
            return packed([each[key] for each in rows], signed)
        columns = {1: packed([self.stack(each["stack"]) for each in rows]),
                   2: packed([each["tid"] or pid for each in rows]), 3: column("allocated"),
                   4: column("blocks"), 5: column("live", True), 6: column("live_blocks", True),
                   7: column("peak", True), 9: column("temporary"), 11: column("samples"),
                   13: column("size"), 14: column("size")}
        detail = {1: program, 2: process, 4: clock(start), 5: clock(seconds), 7: end, 8: name,
                  11: peak and clock(peak), 12: peak is not None, 15: lost, 17: columns}
        dump = {1: pid, 3: 1, 11: self.name, 12: self.interval, 13: self.interval, 1000: detail}
        self.write({12: self.take(), 37: {5: {**dump, **(header or {})}, 6: continued}})


def row(stack, allocated=0, freed=0, blocks=1, peak=0, tid=0, temporary=0, samples=None):
    """What changed for a stack. All its blocks have one size."""
    size = (allocated or freed) // blocks
    return {"stack": stack, "allocated": allocated, "live": allocated - freed, "peak": peak,
            "blocks": allocated // size, "live_blocks": (allocated - freed) // size, "tid": tid,
            "temporary": temporary, "size": size,
            "samples": allocated // size if samples is None else samples}


class Heapprofd(Sequence):
    """Running totals, with the stacks defined after the samples that use them."""

    def __init__(self, trace, legacy=False):
        super().__init__(trace, legacy)
        self.index = 0
        if not legacy:
            self.write({13: 1, 42: 1, 12: {5: {1: 0, 2: ""}, 16: {1: 0, 2: ""}, 17: {1: 0, 2: ""}}})

    def profile(self, seconds, fields):
        self.write({8: clock(seconds), 37: {7: self.index, **fields}})
        self.index += 1

    def dump(self, seconds, totals, pid=100, at_max=False, header=None):
        """`totals` maps each stack to its bytes allocated and freed."""
        samples = [{1: self.stack(stack), **({8: allocated, 9: 1} if at_max else
                                             {2: allocated, 3: freed, 5: allocated // 4096,
                                              6: freed // 4096})}
                   for stack, (allocated, freed) in totals.items()]
        dump = {1: pid, 2: samples, 3: 1, **(header or {})}
        if self.legacy:
            self.profile(seconds, {5: dump, **self.take()})
            return
        dump.update({9: clock(seconds, MONOTONIC_COARSE), 11: "libc.malloc", 12: 4096, 13: 4096})
        self.profile(seconds, {5: dump, 6: True})
        self.write({12: self.take()})
        self.profile(seconds, {})


class Cpu(Sequence):
    """Samples of cpu-clock at 1,000 Hz, as traced_perf writes them."""

    def __init__(self, trace, defaults=None):
        super().__init__(trace)
        self.defaults = defaults or {1: {2: 1000, 4: 1}}
        self.clear()

    def clear(self):
        self.ids = {}
        self.write({8: BOOT, 58: BOOTTIME, 13: 1, 59: {58: MONOTONIC_RAW, 12: self.defaults}})

    def record(self, seconds, fields, **envelope):
        self.write({8: clock(seconds, MONOTONIC_RAW), 13: 2, 12: self.take(), 66: fields,
                    42: envelope.get("after_gap")})

    def samples(self, seconds, stack, count=1, pid=100, tid=0, **envelope):
        for _ in range(count):
            self.record(seconds, {1: 0, 2: pid, 3: tid or pid, 4: self.stack(stack)}, **envelope)


class Trace:
    """With `command`, it has cairn's notes; without, it is what Perfetto's own tools write."""

    def __init__(self, command=None, sources=("heap", "cpu")):
        self.data, self.sequences, self.addresses, self.build_ids = bytearray(), 1, {}, {}
        self.command = command
        self.write({10: 1, 6: {1: [{1: which, 2: time} for which, time in CLOCK_AT_START.items()]}})
        if command:
            self.note(0, {1: 1, 2: {2: command.split(), 3: list(sources)}})

    def write(self, packet):
        self.data += message({1: packet})

    def note(self, seconds, fields):
        self.write({10: 1, 8: clock(seconds), 9000: fields})

    def process(self, pid, command, seconds=0, threads=None):
        threads = [{1: tid, 2: name, 3: pid} for tid, name in (threads or {}).items()]
        self.write({10: 1, 8: clock(seconds), 2: {1: {1: pid, 3: command.split()}, 2: threads}})

    def address(self, path, lines):
        return self.addresses.setdefault((path, *lines), 0x100000 + 16 * len(self.addresses))

    def write_symbols(self):
        for (path, *lines), address in self.addresses.items():
            if len(lines) > 1 or "@" in lines[0]:
                described = []
                for line in reversed(lines):
                    name, _, place = line.partition("@")
                    file, _, number = place.partition(":")
                    described.append({1: name.partition("!")[0], 2: file, 3: int(number or 0)})
                self.write({10: 1, 61: {1: path, 2: self.build_ids.get(path),
                                        3: {1: address, 2: described}}})

    def save(self, path=TRACE, finished=True):
        self.write_symbols()
        if self.command and finished:
            self.write({10: 1, 9000: {5: {1: "exit"}}})
        Path(path).write_bytes(self.data)
        return bytes(self.data)
