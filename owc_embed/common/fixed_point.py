"""Fixed-point rounding and saturation, identical to those of the generated code."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

INT16_MAX = 32767


def saturate(values: NDArray, bits: int = 16) -> NDArray:
    """Clamps `values` to the range of a signed integer of `bits` bits."""
    return values.clip(-(1 << (bits - 1)), (1 << (bits - 1)) - 1)


def round_shift(values: NDArray, shift: int) -> NDArray:
    """Divides by 2^shift, rounding half up."""
    return (values + (1 << shift >> 1)) >> shift


def round_shift_away(values: NDArray, shifts: NDArray | int) -> NDArray:
    """Divides by 2^shift, rounding half away from zero."""
    return (values + (1 << shifts >> 1) - ((values < 0) & (shifts > 0))) >> shifts


def to_q15(values: ArrayLike) -> NDArray[np.int64]:
    """Converts to Q15, clamped to ±32767 so that negating a result cannot overflow."""
    return np.rint(np.asarray(values) * 32768).clip(-INT16_MAX, INT16_MAX).astype(np.int64)


def round_half_away(values: NDArray) -> NDArray[np.float64]:
    """Rounds half away from zero, as C's `round` does."""
    wide = np.asarray(values, np.float64)
    return np.trunc(wide + np.copysign(0.5, wide))


def to_multiplier(reals: ArrayLike) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Factors `reals` as multiplier × 2^(shift − 31), with |multiplier| in [2^30, 2^31), or 0 below 2^−32."""
    fractions, shifts = np.frexp(np.asarray(reals, np.float64))
    multipliers = round_half_away(fractions * 2**31).astype(np.int64)
    has_carry = multipliers == 2**31
    shifts = shifts.astype(np.int64) + has_carry
    return np.where(shifts < -31, 0, multipliers >> has_carry), np.where(shifts < -31, 0, shifts)


def requantize(values: NDArray[np.int64], multipliers: ArrayLike, shifts: ArrayLike) -> NDArray[np.int64]:
    """Scales as TFLite Micro does, rounding twice: the product half up, then the shift half away from zero."""
    left = np.maximum(shifts, 0)
    right = np.maximum(np.negative(shifts), 0)
    return round_shift_away(round_shift((values << left) * np.asarray(multipliers), 31), right)
