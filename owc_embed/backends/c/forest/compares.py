"""Turns a test with one edge into steps: a compare of the input's rank, or directly of its bits."""

from dataclasses import dataclass

import numpy as np

from owc_embed.backends.c.forest.steps import Step
from owc_embed.ir.ranked import Feature, RankTest

MAX_ENCODED_RANKS = 3072
_MAX_NEAR_INPUT = 1023  # the range of a Thumb-2 load's immediate offset


@dataclass(frozen=True)
class RankSlot:
    """A feature's element of work->ranks."""

    index: int
    is_encoded: bool

    def encode_edge(self, edge: int) -> int:
        """An encoded rank keeps its order, and is 8 bits shifted left: an immediate of one Thumb-2 compare."""
        return (128 + (edge & 127)) << (edge >> 7) if self.is_encoded and edge >= 0 else edge


def create_rank_compare(test: RankTest, feature: Feature, slot: RankSlot, left_label: str) -> Step:
    """Jumps if the row goes left. NaN's rank of -1 is lowest if compared signed, and highest if unsigned."""
    arguments = (f"f{slot.index}", "le" if test.missing_left else "ls", slot.encode_edge(test.edges[0]), left_label)
    return Step("IF", arguments, _describe_sides(test, feature))


def create_bits_compare(test: RankTest, feature: Feature, left_label: str) -> Step:
    """Jumps if the row goes left. NaN goes left if its sign bit is set, and right otherwise.

    As signed integers, all negative floats precede the others, which ascend. As unsigned integers, all negative floats
    follow the others, and descend. A threshold is never -0.0, so both zeros go the same way.
    """
    threshold = _get_threshold(test, feature)
    bits = int(threshold.view(np.uint32))
    condition, operand = ("hi", bits - 1) if threshold < 0 else ("le", bits)
    return Step("IF_BITS", (condition, f"0x{operand:08X}", left_label), _describe_sides(test, feature))


def create_load(feature: Feature) -> Step:
    return Step("LOAD" if feature.input <= _MAX_NEAR_INPUT else "LOAD_FAR", (feature.input,))


def create_nan_jump(test: RankTest, label: str) -> Step:
    """Jumps for the NaN that the compare of bits sends to the wrong side of `test`."""
    return Step("IF_POSITIVE_NAN" if test.missing_left else "IF_NEGATIVE_NAN", (label,))


def _get_threshold(test: RankTest, feature: Feature) -> np.float32:
    return np.float32(feature.cuts[test.edges[0]] if test.edges[0] < len(feature.cuts) else np.inf)


def _describe_sides(test: RankTest, feature: Feature) -> tuple[str, str]:
    """Returns the conditions for going left and right, such as "x[2] <= 0.5 or NaN"."""
    threshold = _get_threshold(test, feature)
    left = f"x[{feature.input}] <= {threshold!s}"
    right = f"x[{feature.input}] > {threshold!s}"
    return (f"{left} or NaN", right) if test.missing_left else (left, f"{right} or NaN")
