"""Plans unrolled code from payload words to QAM points, in which every shift is a constant."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

MAX_UNROLLED_CARRIERS = 640  # about 10 bytes of code each


@dataclass(frozen=True)
class BitField:
    """The position of a carrier's bits. Word 0 is the remainder of the previous segment."""

    bits: int
    word: int
    shift: int


@dataclass(frozen=True)
class Segment:
    """A repeated segment consumes complete words, so that its fields have the same positions in every iteration."""

    first_carrier: int  # an index into the data carriers
    repeat_count: int
    fields: list[BitField]
    byte_offset: int  # in the payload
    word_sizes: list[int]  # the number of payload bytes in each word that the segment loads
    has_remainder: bool  # whether the next segment uses bits of the last word


def plan_mapper(carrier_bits: Sequence[int], byte_count: int) -> list[Segment] | None:
    """Returns None if more than MAX_UNROLLED_CARRIERS carriers would be unrolled."""
    segments: list[Segment] = []
    carrier_index = 0
    bit_offset = 0

    def add_segment(carrier_count: int, repeat_count: int = 1) -> None:
        nonlocal carrier_index, bit_offset
        loaded_word_count = -(-bit_offset // 32)
        starts = [bit_offset + sum(carrier_bits[carrier_index : carrier_index + i]) for i in range(carrier_count + 1)]
        fields = [
            BitField(carrier_bits[carrier_index + i], start // 32 - loaded_word_count + 1, start % 32)
            for i, start in enumerate(starts[:-1])
        ]
        word_sizes = [min(max(byte_count - 4 * word, 0), 4) for word in range(loaded_word_count, -(-starts[-1] // 32))]
        first = carrier_index
        carrier_index = carrier_index + carrier_count * repeat_count
        bit_offset = bit_offset + (starts[-1] - bit_offset) * repeat_count
        segments.append(
            Segment(
                first,
                repeat_count,
                fields,
                4 * loaded_word_count,
                word_sizes,
                bit_offset % 32 > 0 and carrier_index < len(carrier_bits),
            )
        )

    for bits, run in groupby(carrier_bits):
        end = carrier_index + len(list(run))
        group_size = math.lcm(32, 8 * bits) // bits
        full_word_count = byte_count // 4 - -(-bit_offset // 32)
        repeat_count = min((end - carrier_index) // group_size, full_word_count * 32 // (group_size * bits))
        if repeat_count > 1:
            add_segment(group_size, repeat_count)
        while carrier_index < end:
            add_segment(min(end - carrier_index, 8))
    return segments if sum(len(segment.fields) for segment in segments) <= MAX_UNROLLED_CARRIERS else None
