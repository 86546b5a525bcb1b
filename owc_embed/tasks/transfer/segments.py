"""Splits a file into packet payloads and reassembles it, as docs/transfer.md describes."""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from owc_embed.common.errors import OwcError

_HEADER = struct.Struct("<III")


class SegmentHeader(NamedTuple):
    packet_index: int
    packet_count: int
    file_crc: int

    @staticmethod
    def from_payload(payload: bytes) -> SegmentHeader | None:
        """Returns None if `payload` cannot be a segment of a file."""
        if len(payload) < _HEADER.size:
            return None
        header = SegmentHeader(*_HEADER.unpack_from(payload))
        return header if header.packet_index < header.packet_count else None


def count_segments(byte_count: int, max_bytes: int) -> int:
    """An empty file has one segment. `max_bytes` limits a payload, including its header."""
    if max_bytes <= _HEADER.size:
        raise OwcError(f"packet.max_bytes must exceed the {_HEADER.size} bytes of the file header, got {max_bytes}.")
    return max(-(-byte_count // (max_bytes - _HEADER.size)), 1)


def split_file(content: bytes, max_bytes: int) -> Iterator[bytes]:
    packet_count = count_segments(len(content), max_bytes)
    file_crc = zlib.crc32(content)
    length = max_bytes - _HEADER.size
    for index in range(packet_count):
        yield _HEADER.pack(index, packet_count, file_crc) + content[index * length : (index + 1) * length]


@dataclass
class PartialFile:
    """The received segments of one file, in any order and with any repeats."""

    packet_count: int
    file_crc: int
    segments: dict[int, bytes] = field(default_factory=dict)

    def list_missing_ranges(self) -> list[tuple[int, int]]:
        """Returns the first and the last index of each run of missing packets."""
        bounds = pairwise([-1, *sorted(self.segments), self.packet_count])
        return [(before + 1, after - 1) for before, after in bounds if after - before > 1]

    def assemble_content(self) -> bytes | None:
        """Returns None if a packet is missing or the file's checksum is wrong."""
        if len(self.segments) < self.packet_count:
            return None
        content = b"".join(self.segments[index] for index in range(self.packet_count))
        return content if zlib.crc32(content) == self.file_crc else None


class Reassembler:
    """Groups payloads by file, since a capture may include packets of another transmission."""

    def __init__(self) -> None:
        self._files: dict[tuple[int, int], PartialFile] = {}

    def add_payload(self, payload: bytes) -> SegmentHeader | None:
        if header := SegmentHeader.from_payload(payload):
            key = (header.packet_count, header.file_crc)
            file = self._files.setdefault(key, PartialFile(*key))
            file.segments.setdefault(header.packet_index, payload[_HEADER.size :])
        return header

    def select_file(self) -> PartialFile | None:
        """Returns the file with the most packets received; of equals, the first."""
        return max(self._files.values(), key=lambda file: len(file.segments), default=None)
