"""Parses the subset of Universal Binary JSON that XGBoost writes. XGBoost's parser is unsafe on a corrupt file."""

import io
from typing import Any

import numpy as np

_NUMBERS = {b"i": ">i1", b"U": ">u1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4", b"D": ">f8"}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def parse_ubjson(content: bytes) -> Any:
    """Raises ValueError or KeyError if `content` is malformed."""
    stream = io.BytesIO(content)

    def read_bytes(size: int) -> bytes:
        if not 0 <= size <= len(content) - stream.tell():
            raise ValueError("the UBJSON data is truncated")
        return stream.read(size)

    def read_numbers(marker: bytes, count: int) -> list[Any]:
        dtype = np.dtype(_NUMBERS[marker])
        return np.frombuffer(read_bytes(count * dtype.itemsize), dtype).tolist()

    def read_length(marker: bytes) -> int:
        return int(read_numbers(marker, 1)[0])

    def read_array() -> list[Any]:
        marker = read_bytes(1)
        if marker == b"$":
            element = read_bytes(1)
            _ = read_bytes(1)
            return read_numbers(element, read_length(read_bytes(1)))
        if marker == b"#":
            return [read_value(read_bytes(1)) for _ in range(read_length(read_bytes(1)))]
        stream.seek(-1, io.SEEK_CUR)
        return [read_value(marker) for marker in iter(lambda: read_bytes(1), b"]")]

    def read_value(marker: bytes) -> Any:
        if marker == b"{":
            return {
                read_bytes(read_length(size)).decode(): read_value(read_bytes(1))
                for size in iter(lambda: read_bytes(1), b"}")
            }
        if marker == b"[":
            return read_array()
        if marker == b"S":
            return read_bytes(read_length(read_bytes(1))).decode()
        return _CONSTANTS[marker] if marker in _CONSTANTS else read_numbers(marker, 1)[0]

    return read_value(read_bytes(1))
