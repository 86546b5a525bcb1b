"""Integer tanh, sigmoid and softmax, defined by tables that the interpreter and the generated code share."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from owc_embed.common.errors import UnsupportedError
from owc_embed.common.fixed_point import (
    INT16_MAX,
    requantize,
    round_half_away,
    round_shift,
    round_shift_away,
    to_multiplier,
)
from owc_embed.ir import ops
from owc_embed.ir.exponentials import (
    ONE,
    Integers,
    compute_negative_exp,
    compute_one_minus_over_one_plus,
    compute_one_over_one_plus,
    multiply_q31,
)
from owc_embed.ir.graph import DType, Tensor

MAX_CLASSES = 4095  # the sum of exponentials has 12 integer bits
_MAX_INTERPOLATION_ERROR = 2  # in LSB of int16
_MAX_SEGMENT_BITS = 14  # so that a knot difference times a position fits in 32 bits


@dataclass(frozen=True, eq=False)
class Curve:
    """Linear interpolation between `knots`, spaced 2^bits apart from `low`. Constant outside [low, high]."""

    knots: Integers
    low: int
    high: int
    bits: int

    def __call__(self, values: Integers) -> Integers:
        index, position = np.divmod(values.clip(self.low, self.high) - self.low, 1 << self.bits)
        return self.knots[index] + round_shift((self.knots[index + 1] - self.knots[index]) * position, self.bits)


def get_fixed_output_quantization(op: ops.Op, dtype: DType) -> Tensor | None:
    """Returns the quantisation that the output of `op` must have, or None if it is unconstrained."""
    kind = op.kind if isinstance(op, ops.Unary) else "sigmoid" if isinstance(op, ops.Softmax) else None
    if kind not in ("tanh", "sigmoid"):
        return None
    if dtype == "int16":
        return Tensor((), dtype, 2**-15)
    return Tensor((), dtype, 2**-7) if kind == "tanh" else Tensor((), dtype, 2**-8, -128)


def build_int8_table(op: ops.Unary, source: Tensor) -> Integers:
    """Returns tanh or sigmoid for each input from −128 to 127."""
    offsets = np.arange(-128, 128) - source.zero_point
    values, max_offset = _to_fixed_point(offsets, source.scale, 27)
    negative = -np.abs(values)
    if op.kind == "tanh":
        outputs = round_shift_away(
            np.sign(values) * compute_one_minus_over_one_plus(compute_negative_exp(negative, 26)), 24
        )
    else:
        upper = compute_one_over_one_plus(compute_negative_exp(negative, 27))
        outputs = round_shift_away(np.select([values > 0, values < 0], [upper, ONE - upper], 2**30), 23) - 128
    return np.select([offsets <= -max_offset, offsets >= max_offset], [-128, 127], outputs.clip(-128, 127))


@lru_cache(maxsize=64)
def build_int16_curve(op: ops.Unary, source: Tensor, output: Tensor) -> Curve:
    with np.errstate(all="ignore"):
        float_values = op.evaluate_float(np.arange(-32768, 32768 + (1 << _MAX_SEGMENT_BITS)) * source.scale)
    return _fit_curve(round_half_away(float_values / output.scale).clip(*output.limits).astype(np.int64), -32768)


def build_softmax_table(op: ops.Softmax, source: Tensor) -> Integers:
    """Returns exp(−d) in Q0.31 for an int8 input d LSB below the maximum. Larger d use the last entry."""
    _check_class_count(source)
    distances = np.arange(256)
    values, max_offset = _to_fixed_point(-distances, min(op.beta * source.scale, ONE / 2**26), 26)
    powers = np.where(distances <= max_offset, compute_negative_exp(values, 26), 0)
    powers[powers < 2**11] = 0  # these round to 0 in the sum and in the output
    return powers[: np.flatnonzero(powers)[-1] + 2]


@lru_cache(maxsize=64)
def build_softmax_curve(op: ops.Softmax, source: Tensor) -> Curve:
    """Returns exp(−d) in Q0.15 for an int16 input d LSB below the maximum."""
    _check_class_count(source)
    powers = np.exp(-np.arange(65536 + (1 << _MAX_SEGMENT_BITS)) * op.beta * source.scale)
    return _fit_curve(np.rint(powers * INT16_MAX).astype(np.int64), 0)


def evaluate_integer_softmax(op: ops.Softmax, source: Tensor, x: Integers) -> Integers:
    distances = x.max(axis=-1, keepdims=True) - x
    if source.dtype == "int16":
        powers = build_softmax_curve(op, source)(distances)
        totals = powers.sum(axis=-1, keepdims=True)
        return (((powers << 15) + totals // 2) // totals).clip(max=INT16_MAX)
    powers = build_softmax_table(op, source).take(distances, mode="clip")
    totals = round_shift(powers, 12).sum(axis=-1, keepdims=True)  # Q12.19, and at least 1
    integer_bits = np.frexp(totals)[1].astype(np.int64) - 20
    reciprocals = compute_one_over_one_plus((totals << (12 - integer_bits)) - 2**31)
    return (round_shift_away(multiply_q31(reciprocals, powers), 23 + integer_bits) - 128).clip(max=127)


def _check_class_count(source: Tensor) -> None:
    if source.shape[-1] > MAX_CLASSES:
        raise UnsupportedError(f"An integer Softmax can have up to {MAX_CLASSES:,} classes. Export the float model.")


def _to_fixed_point(offsets: Integers, scale: float, fraction_bits: int) -> tuple[Integers, int]:
    """Returns `offsets` × `scale` in 32-bit fixed point, and the largest offset that cannot overflow."""
    multiplier, shift = map(int, to_multiplier(scale * 2**fraction_bits))
    max_offset = int((2**31 - 2**fraction_bits) / 2.0**shift)
    return requantize(offsets.clip(-min(max_offset, 256), min(max_offset, 256)), multiplier, min(shift, 31)), max_offset


def _fit_curve(exact: Integers, first_input: int) -> Curve:
    """Returns the curve with the fewest knots that approximates `exact`, which covers 65,536 inputs plus a segment."""
    changes = np.flatnonzero(np.diff(exact[:65536]))
    low, high = (int(changes[0]), int(changes[-1]) + 1) if len(changes) else (0, 0)
    for bits in range(_MAX_SEGMENT_BITS, -1, -1):
        curve = Curve(exact[low : high + (1 << bits) + 1 : 1 << bits], first_input + low, first_input + high, bits)
        if (
            np.abs(curve(np.arange(low, high + 1) + first_input) - exact[low : high + 1]).max()
            <= _MAX_INTERPOLATION_ERROR
        ):
            break
    return curve
