"""The order in which an integer dot product reads its inputs and its weights."""

import math
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

_STEPS_PER_PASS = 8


@dataclass(frozen=True)
class Steps:
    """The offsets of the inputs that are read in groups of four, and of the remaining ones in pairs."""

    quads: list[int]
    pairs: list[tuple[int, int | None]]

    def list_runs(self) -> list[tuple[int, int]]:
        """Returns the offset and the length of each contiguous run of quads."""
        groups = (list(group) for _, group in groupby(enumerate(self.quads), lambda item: item[1] - 4 * item[0]))
        return [(group[0][1], len(group)) for group in groups]

    def list_input_order(self, wide_inputs: bool) -> list[int | None]:
        """Returns the input offsets in weight order. A word of bytes unpacks to its even bytes, then its odd ones."""
        lanes = (0, 1, 2, 3) if wide_inputs else (0, 2, 1, 3)
        return [
            *(quad + lane for quad in self.quads for lane in lanes),
            *(position for pair in self.pairs for position in pair),
        ]


@dataclass(frozen=True)
class DotProductPlan:
    """From each of `starts`, `body` runs `passes` times, advancing by `advance` elements; then `tail` runs."""

    starts: list[int]
    passes: int
    advance: int
    body: Steps
    tail: Steps

    def list_input_order(self, wide_inputs: bool) -> list[int | None]:
        parts = [(self.advance * n, self.body if n < self.passes else self.tail) for n in range(self.passes + 1)]
        return [
            None if position is None else start + moved + position
            for start in self.starts
            for moved, steps in parts
            for position in steps.list_input_order(wide_inputs)
        ]

    def order_weights(self, weights: NDArray, offsets: list[int], wide_inputs: bool) -> NDArray:
        """Reorders the columns of `weights`, which apply to `offsets`. An unpaired input gets a partner of weight 0."""
        columns = {offset: column for column, offset in enumerate(offsets)}
        order = [-1 if position is None else columns[position] for position in self.list_input_order(wide_inputs)]
        return np.pad(weights, ((0, 0), (0, 1)))[:, order]

    def count_executed_steps(self) -> tuple[int, int, int]:
        """Returns the numbers of quads, pairs and loop iterations in one dot product."""
        run_count = len(self.starts)
        quad_count = self.passes * len(self.body.quads) + len(self.tail.quads)
        return run_count * quad_count, run_count * len(self.tail.pairs), run_count * (self.passes + 2 * (run_count > 1))

    def count_emitted_steps(self) -> tuple[int, int]:
        """Returns the numbers of quads and pairs in the code."""
        return len(self.body.quads) * bool(self.passes) + len(self.tail.quads), len(self.tail.pairs)


def plan_dot_product(offsets: list[int], maximum_steps: int) -> DotProductPlan:
    breaks = [0, *(np.flatnonzero(np.diff(offsets) != 1) + 1).tolist()]
    length = math.gcd(len(offsets), *breaks)
    starts = offsets[::length]
    if len(offsets) <= 4 * maximum_steps:
        return DotProductPlan([0], 0, 0, Steps([], []), plan_steps(starts, length))
    advance = 4 * min(_STEPS_PER_PASS, 1 << maximum_steps.bit_length() - 1)
    passes = length // advance if length >= 2 * advance else 0
    return DotProductPlan(starts, passes, advance, plan_steps([0], advance), plan_steps([0], length - passes * advance))


def plan_steps(starts: list[int], length: int) -> Steps:
    remainder = [start + position for start in starts for position in range(length // 4 * 4, length)]
    partners: list[int | None] = [*remainder[1::2], None]
    quads = [start + position for start in starts for position in range(0, length - 3, 4)]
    return Steps(quads, list(zip(remainder[::2], partners, strict=False)))


def pack_blocks(tile: NDArray, dot: DotProductPlan) -> NDArray:
    """Orders `tile` into blocks of 2 outputs by 2 inputs. Each step reads its blocks for four outputs at a time."""
    widths = [
        width
        for _ in dot.starts
        for steps in (*[dot.body] * dot.passes, dot.tail)
        for width in [4] * len(steps.quads) + [2] * len(steps.pairs)
    ]
    blocks = tile.reshape(len(tile) // 2, 2, -1, 2).transpose(2, 0, 3, 1).reshape(-1, 4)
    input_pair, output_pair = np.divmod(np.arange(len(blocks)), len(tile) // 2)
    step = np.repeat(np.arange(len(widths)), np.array(widths) // 2)[input_pair]
    return blocks[np.lexsort((output_pair // 2, step))]
