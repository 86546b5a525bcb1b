"""Encodes and decodes a whole frame with any of the codes. Bytes are serialised least significant bit first."""

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, create_choice_error
from owc_embed.ofdm.coding import convolutional, reed_solomon

REED_SOLOMON = "rs-255-239"
CODES = ("none", REED_SOLOMON, *convolutional.PUNCTURING_PATTERNS)  # the index is the identifier in a header


def count_coded_bits(code: str, byte_count: int) -> int:
    """Returns the number of bits that `code` transmits for a frame of `byte_count` bytes."""
    _check_code(code)
    if code in convolutional.PUNCTURING_PATTERNS:
        return convolutional.count_coded_bits(code, 8 * byte_count)
    return 8 * (reed_solomon.count_coded_bytes(byte_count) if code == REED_SOLOMON else byte_count)


def encode_frame(code: str, frame: bytes) -> NDArray[np.uint8]:
    """Returns the coded bits of `frame`, each 0 or 1."""
    _check_code(code)
    if code == REED_SOLOMON:
        frame = reed_solomon.encode_blocks(frame)
    bits = np.unpackbits(np.frombuffer(frame, np.uint8), bitorder="little")
    return convolutional.encode_bits(code, bits) if code in convolutional.PUNCTURING_PATTERNS else bits


def decode_frame(code: str, soft: NDArray[np.uint8], byte_count: int) -> bytes:
    """Returns the frame of `byte_count` bytes. An uncorrectable Reed-Solomon block is returned as received.

    `soft` has one value for each coded bit, from 0 (certainly 0) to 7 (certainly 1). Further values are ignored.
    """
    bit_count = count_coded_bits(code, byte_count)
    if len(soft) < bit_count:
        raise OwcError(f"A {code} frame of {byte_count} bytes needs {bit_count} soft values, got {len(soft)}.")
    soft = soft[:bit_count]
    if code in convolutional.PUNCTURING_PATTERNS:
        bits = convolutional.decode_bits(code, soft, 8 * byte_count)
    else:
        bits = (soft > convolutional.MAX_SOFT // 2).astype(np.uint8)
    received = np.packbits(bits, bitorder="little").tobytes()
    return reed_solomon.decode_blocks(received) if code == REED_SOLOMON else received


def _check_code(code: str) -> None:
    if code not in CODES:
        raise create_choice_error("code", code, CODES)
