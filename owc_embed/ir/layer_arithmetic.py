"""The integer constants of dense and convolution layers, as TFLite Micro derives them, and their range analysis."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import UnsupportedError
from owc_embed.common.fixed_point import requantize, round_half_away, to_multiplier
from owc_embed.ir import ops
from owc_embed.ir.graph import Tensor


@dataclass(frozen=True)
class LayerArithmetic:
    """output = clip(requantize(bias + Σ weight × (x − zero point), multiplier, shift) + zero point, low, high)."""

    multipliers: NDArray[np.int64]  # each array has one element per output channel
    shifts: NDArray[np.int64]
    largest_sums: NDArray[np.int64]  # in magnitude, over every possible input
    low: int
    high: int

    def requantize_sums(self, sums: NDArray[np.int64], output: Tensor) -> NDArray[np.int64]:
        """Converts `sums`, which include the bias, to `output`. It is non-decreasing in each sum."""
        if self.low < output.zero_point:
            return (requantize(sums, self.multipliers, self.shifts) + output.zero_point).clip(self.low, self.high)
        # Negative results are clamped, so both roundings are half up, and they merge into one addend and one shift.
        right_shifts = np.maximum(-self.shifts, 0)
        results = sums * (self.multipliers << np.maximum(self.shifts, 0))
        results += (1 << 30) + (1 << right_shifts >> 1 << 31)
        results >>= 31 + right_shifts
        results += output.zero_point
        return results.clip(self.low, self.high, out=results)


def compute_activation_range(activation: ops.Activation, tensor: Tensor) -> tuple[int, int]:
    limits = np.array(ops.ACTIVATION_LIMITS[activation], np.float32) / np.float32(tensor.scale)
    low, high = (round_half_away(limits) + tensor.zero_point).clip(*tensor.limits)
    return int(low), int(high)


def compute_max_sums(op: ops.Weighted, source: Tensor) -> NDArray[np.int64]:
    weights = op.weights.reshape(len(op.weights), -1).astype(np.int64)
    extremes = [weights * (limit - source.zero_point) for limit in source.limits]
    return np.maximum(
        op.bias + np.maximum(*extremes).sum(axis=1), -op.bias.astype(np.int64) - np.minimum(*extremes).sum(axis=1)
    )


def compute_layer_arithmetic(op: ops.Weighted, source: Tensor, output: Tensor) -> LayerArithmetic:
    """Raises UnsupportedError if any input could overflow the 32-bit accumulator."""
    assert op.weight_scales is not None
    products = op.weight_scales.astype(np.float64) * source.scale
    multipliers, shifts = to_multiplier(np.broadcast_to(products / output.scale, op.bias.shape))

    max_sums = compute_max_sums(op, source)
    if (max_value := (max_sums * 2.0 ** shifts.clip(min=0)).max()) >= 2**31:
        raise UnsupportedError(
            f"A {type(op).__name__} layer's sum can reach {max_value:.3g}, which overflows the 32 bits "
            "of its accumulator. Use smaller layers, or export the float model."
        )
    return LayerArithmetic(multipliers, shifts, max_sums, *compute_activation_range(op.activation, output))
