"""Replaces the requantisation of an int8 layer with a ReLU by one multiply-add and a constant shift.

Above the zero point, TFLite Micro's two roundings form a staircase, which is defined by the smallest sum that reaches
each output level. Any line that passes through the same steps gives the same outputs for every sum.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir.graph import Tensor
from owc_embed.ir.layer_arithmetic import LayerArithmetic

_MAX_RIGHT_SHIFT = 22  # keeps the search within 64 bits
_MULTIPLIER_OFFSETS = np.arange(-2, 4)[:, None]
_BIAS_OFFSET_LIMITS = (1 << 10, 1 << 13, 1 << 16)
_MAX_SUM = 2**29


@dataclass(frozen=True)
class ReluScaling:
    """output = saturate((multiply_high(sum + bias_offset, multiplier) + addend) >> shift), for each channel."""

    bias_offsets: NDArray[np.int64]
    rows: NDArray[np.int64]  # (multiplier, addend)
    shift: int


def fit_relu_scaling(arithmetic: LayerArithmetic, output: Tensor) -> ReluScaling | None:
    """Returns None unless the layer clamps to all of int8, from its zero point up, and every channel has a line."""
    right_shifts = -arithmetic.shifts
    shift = int(right_shifts.min()) - 1
    is_relu = (arithmetic.low, arithmetic.high, output.zero_point) == (-128, 127, -128)
    if not is_relu or shift < 1 or right_shifts.max() > _MAX_RIGHT_SHIFT or arithmetic.largest_sums.max() >= _MAX_SUM:
        return None
    lines = []
    for multiplier, right_shift in zip(arithmetic.multipliers.tolist(), right_shifts.tolist(), strict=True):
        if (line := _fit_line(multiplier, right_shift, shift)) is None:
            return None
        lines.append(line)
    table = np.array(lines)
    return ReluScaling(table[:, 0], table[:, 1:], shift)


@lru_cache(maxsize=1 << 14)  # each layer is described twice: for the flash budget, and for its kernel
def _fit_line(multiplier: int, right_shift: int, shift: int) -> tuple[int, int, int] | None:
    """Returns the bias offset, the multiplier and the addend of one channel."""
    levels = np.arange(1, 256)  # above the zero point
    rounding = 2**30 + 2 ** (30 + right_shift)
    first_sums = -((rounding - (levels << 31 + right_shift)) // multiplier)
    # With each slope, the intercepts in [lows, highs] reach every level at its first sum, and not at the sum before.
    slopes = ((multiplier >> right_shift - shift - 1) + _MULTIPLIER_OFFSETS).clip(max=2**31 - 1)
    shortfalls = (levels - 128 << 32 + shift) - first_sums * slopes
    lows = shortfalls.max(axis=1)
    highs = (shortfalls + slopes).min(axis=1) - 1
    best = np.argmax(highs - lows)
    slope = int(slopes[best, 0])
    # The intercept is bias_offset * slope + addend * 2^32, plus 2^31 by which multiply_high rounds.
    for limit in _BIAS_OFFSET_LIMITS:
        bias_offsets = np.arange(-limit, limit)
        addends, remainders = np.divmod(highs[best] - 2**31 - bias_offsets * slope, 2**32)
        if len(matches := np.flatnonzero(remainders <= highs[best] - lows[best])):
            return int(bias_offsets[matches[0]]), slope, int(addends[matches[0]])
    return None
