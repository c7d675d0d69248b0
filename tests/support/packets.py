"""Reads a trace's packets as they were encoded, by field number."""
import zlib
from pathlib import Path

COMPRESSED_PACKETS = 50


class Message:
    """message[n] is the last value of field n, or None."""

    def __init__(self, data):
        self.fields = {}
        at = 0
        while at < len(data):
            tag, at = read_varint(data, at)
            if tag & 7 == 0:
                value, at = read_varint(data, at)
            else:
                size, at = read_varint(data, at) if tag & 7 == 2 else ({1: 8, 5: 4}[tag & 7], at)
                value, at = data[at:at + size], at + size
            if at <= len(data):
                self.fields.setdefault(tag >> 3, []).append(value)

    def __getitem__(self, number):
        return self.fields.get(number, [None])[-1]

    def all(self, number):
        return self.fields.get(number, [])

    def inside(self, *path):
        """The messages at the end of a path of field numbers."""
        found = [self]
        for number in path:
            found = [Message(value) for message in found for value in message.all(number)]
        return found


def read_varint(data, at):
    """Gives a position past the end if the data is cut."""
    value = 0
    for shift, index in enumerate(range(at, len(data))):
        value |= (data[index] & 0x7f) << 7 * shift
        if data[index] < 0x80:
            return value, index + 1
    return 0, len(data) + 1


def encode_varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7f | 0x80]) + encode_varint(
        value >> 7)


def encode(*fields):
    """Encodes pairs of a field number and an int or bytes."""
    return b"".join(encode_varint(number << 3) + encode_varint(value) if isinstance(value, int)
                    else encode_varint(number << 3 | 2) + encode_varint(len(value)) + value
                    for number, value in fields)


def read_packets(trace):
    """A file that is still being written gives its whole packets."""
    packets = []
    for packet in Message(Path(trace).read_bytes()).inside(1):
        batch = packet[COMPRESSED_PACKETS]
        packets += Message(zlib.decompress(batch)).inside(1) if batch else [packet]
    return packets


def find(trace, *path):
    """The messages at that path within each packet."""
    return [message for packet in read_packets(trace) for message in packet.inside(*path)]
