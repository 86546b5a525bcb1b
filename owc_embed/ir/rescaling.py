"""The constants of integer operators that change scale, as TFLite Micro derives them, and their range analysis."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import UnsupportedError
from owc_embed.common.fixed_point import requantize, to_multiplier
from owc_embed.ir import ops
from owc_embed.ir.graph import Tensor

SUM_LIMIT = 2**30  # generated code doubles a value before its multiplication
ADD_HEADROOM = {"int8": 20, "int16": 14}  # bits by which terms are widened, to limit the rounding error of rescaling


@dataclass(frozen=True)
class Rescale:
    """requantize(value << widening, multiplier, shift)."""

    multiplier: int
    shift: int
    widening: int = 0

    def __call__(self, values: NDArray[np.int64]) -> NDArray[np.int64]:
        return requantize(values << self.widening, self.multiplier, self.shift)

    @property
    def integer_factor(self) -> int | None:
        """The factor, if the rescaling is an exact multiplication by a power of two."""
        exact = self.multiplier == 2**30 and self.shift >= 0 and self.shift + self.widening >= 1
        return 1 << (self.shift + self.widening - 1) if exact else None


@dataclass(frozen=True)
class BinaryArithmetic:
    """Operands are relative to their zero points. A sum rescales them by `terms`; a product is >> `narrowing`."""

    terms: tuple[Rescale, ...]
    result: Rescale
    narrowing: int = 0


def compute_max_offset(tensor: Tensor) -> int:
    """Returns the largest possible |value − zero point| of `tensor`."""
    return max(abs(limit - tensor.zero_point) for limit in tensor.limits)


def create_rescale(factor: float, max_magnitude: int, operator: str, widening: int = 0) -> Rescale:
    """Returns a multiplication by `factor`. Raises UnsupportedError if `max_magnitude` could overflow."""
    multiplier, shift = map(int, to_multiplier(factor)) if math.isfinite(factor) else (0, 31)
    return _check_overflow(Rescale(multiplier, shift, widening), max_magnitude, operator)


def _check_overflow(rescale: Rescale, max_magnitude: int, operator: str) -> Rescale:
    if (max_value := max_magnitude << (rescale.widening + max(rescale.shift, 0))) >= SUM_LIMIT:
        raise UnsupportedError(
            f"A {operator} operator's values can reach {max_value:.3g}, too large to rescale in 32 bits. "
            "Quantise the model again with more varied data, or export the float model."
        )
    return rescale


def create_requantization(source: Tensor, output: Tensor) -> Rescale:
    return create_rescale(source.scale / output.scale, compute_max_offset(source), "Quantize")


def create_rectifier_rescales(op: ops.Unary, source: Tensor, output: Tensor) -> tuple[Rescale, Rescale]:
    """Returns the rescalings of non-negative and of negative values. TFLite Micro derives them in float32."""
    slopes = np.array([1, op.slope if op.kind == "leaky_relu" else 1], np.float32)
    with np.errstate(over="ignore"):
        positive_factor, negative_factor = (np.float32(source.scale) * slopes / np.float32(output.scale)).tolist()
    return create_rescale(positive_factor, compute_max_offset(source), op.kind), create_rescale(
        negative_factor, compute_max_offset(source), op.kind
    )


def create_mean_rescale(source: Tensor, output: Tensor) -> Rescale:
    """Folds the division by the element count into the multiplier, which is rounded down."""
    count = source.size // output.size
    sum_rescale = create_rescale(source.scale / output.scale, 1, "Mean")
    bits = min(count.bit_length() - 1, 31 + sum_rescale.shift)
    return _check_overflow(
        Rescale((sum_rescale.multiplier << bits) // count, sum_rescale.shift - bits),
        count * compute_max_offset(source),
        "Mean",
    )


def compute_binary_arithmetic(op: ops.Binary, sources: tuple[Tensor, ...], output: Tensor) -> BinaryArithmetic:
    first, second = sources
    if op.kind == "multiply":
        narrowing = int(output.dtype == "int16")
        factor = first.scale * second.scale / output.scale * 2**narrowing
        return BinaryArithmetic(
            (),
            create_rescale(factor, compute_max_offset(first) * compute_max_offset(second) >> narrowing, op.kind),
            narrowing,
        )
    widening = ADD_HEADROOM[output.dtype]
    common_scale = 2 * max(first.scale, second.scale)
    terms = tuple(
        create_rescale(source.scale / common_scale, compute_max_offset(source), op.kind, widening) for source in sources
    )
    max_magnitude = (compute_max_offset(first) + compute_max_offset(second)) << (widening - 1)
    return BinaryArithmetic(terms, create_rescale(common_scale / (2**widening * output.scale), max_magnitude, op.kind))
