"""Replaces the three requantisations of an int8 add or subtract by one linear form that gives the same outputs."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from owc_embed.backends.c.graph.kernel import Layer
from owc_embed.ir import ops
from owc_embed.ir.graph import Node
from owc_embed.ir.integer_ops import evaluate_integer
from owc_embed.ir.layer_arithmetic import compute_activation_range

_FACTOR_OFFSETS = (0, -1, 1, -2, 2, -3, 3)  # from the nearest integers, in the order of the search


@dataclass(frozen=True)
class LinearSum:
    """output = clamp((factors[0] * x + factors[1] * x2 + offset) >> shift), with no overflow of 32 bits."""

    factors: tuple[int, int]
    offset: int
    shift: int


def fit_linear_sum(layer: Layer, op: ops.Binary) -> LinearSum | None:
    """Returns a form that equals `layer` on all 65,536 pairs of inputs, or None if the search finds none."""
    output = layer.output
    if op.kind == "multiply" or output.dtype != "int8":
        return None
    left, right = np.mgrid[-128:128, -128:128].reshape(2, -1)
    expected = evaluate_integer(Node(op, (0, 0), output), layer.inputs, [left, right])
    low, high = compute_activation_range(op.activation, output)
    is_above_low = expected > low
    is_below_high = expected < high
    ratios = np.array([source.scale / output.scale for source in layer.inputs]) * (1, 1 if op.kind == "add" else -1)
    real_offset = output.zero_point - ratios @ [source.zero_point for source in layer.inputs]
    shift = math.floor(31 - math.log2(128 * np.abs(ratios).sum() + abs(real_offset) + 2))
    if shift < 1 or not (is_above_low.any() and is_below_high.any()):
        return None
    nearest = np.rint(ratios * 2**shift).astype(np.int64)
    for factor_offsets in sorted(product(_FACTOR_OFFSETS, repeat=2), key=lambda pair: math.hypot(*pair)):
        first, second = (nearest + factor_offsets).tolist()
        shortfalls = (expected << shift) - first * left - second * right
        offset = int(shortfalls.max(where=is_above_low, initial=-(2**62)))
        is_exact = offset < shortfalls.min(where=is_below_high, initial=2**62) + (1 << shift)
        if is_exact and 128 * (abs(first) + abs(second)) + abs(offset) < 2**31:
            return LinearSum((first, second), offset, shift)
    return None
