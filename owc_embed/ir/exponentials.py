"""The 32-bit fixed-point exponential and reciprocal of TFLite Micro's int8 softmax, tanh and sigmoid.

Their rounding errors determine the last bit of some outputs, so exact functions cannot replace them. Results are Q0.31.
"""

import math

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.fixed_point import round_shift, round_shift_away, saturate

Integers = NDArray[np.int64]
ONE = 2**31 - 1
INITIAL_ESTIMATE = (round(48 / 17 * 2**29), round(-32 / 17 * 2**29))  # offset and slope of a line near 1/d, in Q2.29
NEWTON_STEPS = 3


def multiply_q31(a: Integers | int, b: Integers | int) -> Integers:
    return round_shift(np.multiply(a, b, dtype=np.int64), 31)


def compute_negative_exp(values: Integers, fraction_bits: int) -> Integers:
    """Returns exp(`values` ≤ 0): a Taylor series for the remainder in [−1/4, 0), times a factor per higher bit."""
    quarter = 1 << (fraction_bits - 2)
    remainder = values % quarter - quarter
    x = (remainder << (31 - fraction_bits)) + 2**28  # the series is centred on −1/8
    square = multiply_q31(x, x)
    high_terms = round_shift_away(multiply_q31(square, square), 2) + multiply_q31(square, x)
    series = x + round_shift_away(multiply_q31(high_terms, round(2**31 / 3)) + square, 1)
    centre = round(math.exp(-1 / 8) * 2**31)
    result = centre + multiply_q31(centre, series)
    for bit in range(fraction_bits - 2, 31):
        factor = round(math.exp(-(2.0 ** (bit - fraction_bits))) * 2**31)
        result = np.where((remainder - values) >> bit & 1, multiply_q31(result, factor), result)
    return np.where(values == 0, ONE, result)


def compute_one_over_one_plus(values: Integers) -> Integers:
    return saturate(_compute_two_over_one_plus(values) << 1, 32)


def compute_one_minus_over_one_plus(values: Integers) -> Integers:
    return saturate((_compute_two_over_one_plus(values) - 2**29) << 2, 32)


def _compute_two_over_one_plus(values: Integers) -> Integers:
    """Returns 2 / (1 + `values`) in Q2.29, by Newton's method."""
    half = (values + 2**31) >> 1
    estimate = INITIAL_ESTIMATE[0] + multiply_q31(half, INITIAL_ESTIMATE[1])
    for _ in range(NEWTON_STEPS):
        estimate = estimate + (multiply_q31(estimate, 2**29 - multiply_q31(half, estimate)) << 2)
    return estimate
