"""Requantises a neuron's accumulator with the double rounding of TFLite Micro."""

from collections.abc import Iterable

from amaranth.hdl import Mux, Value
from numpy.typing import NDArray

from owc_embed.backends.verilog.arithmetic import ArithmeticPipeline, WeightedTerm, is_less
from owc_embed.backends.verilog.logic import Expression
from owc_embed.backends.verilog.pipeline import StagedValue

_FRACTION_BITS = 31


def compute_rounding_offset[T: (int, NDArray)](shift: T, zero_point: int) -> T:
    """Returns the constant added before the right `shift`: half an output LSB plus the shifted `zero_point`."""
    return (1 << shift >> 1) + (zero_point << shift)


def requantize(
    pipeline: ArithmeticPipeline,
    product_terms: Iterable[WeightedTerm],
    shift: StagedValue,
    rounding_offset: StagedValue,
    low: StagedValue,
    high: StagedValue,
) -> StagedValue:
    """Rounds, shifts and clamps accumulator * multiplier, which is the sum of `product_terms`, to [low, high]."""

    def add_offset(product: Expression, shift: Expression, offset: Expression) -> Expression:
        rounded = Value.cast(product).shift_right(_FRACTION_BITS)
        rounds_down = is_less(rounded, 0) & Value.cast(shift).any()  # ties round away from zero
        return rounded + offset - rounds_down

    def clamp(value: Expression, low: Expression, high: Expression) -> Expression:
        return Mux(is_less(value, low), low, Mux(is_less(high, value), high, value))

    product = pipeline.sum_weighted("product", product_terms, 1 << _FRACTION_BITS - 1)
    minimum = (product.low >> _FRACTION_BITS) + rounding_offset.low - 1
    maximum = (product.high >> _FRACTION_BITS) + rounding_offset.high
    value = pipeline.add_stage("rounded", minimum, maximum, add_offset, product, shift, rounding_offset)

    extremes = [limit >> bits for limit in (value.low, value.high) for bits in (shift.low, shift.high)]
    value = pipeline.add_stage("shifted", min(extremes), max(extremes), lambda a, b: a >> b, value, shift)

    minimum = min(max(value.low, low.low), high.low)
    maximum = max(min(value.high, high.high), low.high)
    return pipeline.add_stage("clamped", minimum, maximum, clamp, value, low, high)
