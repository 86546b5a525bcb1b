"""Plans the conversion of a forest's integer sums to its outputs, for forest/readout.c.j2."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from owc_embed.cpus import Cpu
from owc_embed.ir.integer_forest import IntegerForest, Readout

_EXPONENT_FRACTION_BITS = 22  # of the base-2 exponents in forest/softmax.c.j2
_MAX_EXPONENT = 127
_MAX_SOFTMAX_CLASSES = 16
_MAX_PRODUCT = 1e38
_MANTISSA_BITS = 24


class Factor(NamedTuple):
    """A constant that multiplies an integer margin, in the form that its template needs."""

    multiplier: int
    shift: int


@dataclass(frozen=True)
class IntegerScaling:
    """Computes (float)total * step with integers, and with the same rounding. It is for CPUs without an FPU."""

    factors: list[Factor]  # by output: the step's mantissa, and the exponent field for a total with `total_bits` bits
    total_bits: int
    is_signed: bool


@dataclass(frozen=True)
class ReadoutPlan:
    # By output: the base-2 exponent is multiply_high(total << shift, multiplier), or `multiplier` if there is no sum.
    softmax: list[Factor] | None = None
    scaling: IntegerScaling | None = None


def plan_readout(forest: IntegerForest, cpu: Cpu) -> ReadoutPlan:
    readouts = forest.readouts
    if not forest.sum_count or any(readout.terms and readout.needs_double for readout in readouts):
        return ReadoutPlan()
    ranges = _compute_total_ranges(forest)
    magnitudes = [max(-low, high, 1) for low, high in ranges]
    max_margin = max(magnitude * readout.step for magnitude, readout in zip(magnitudes, readouts, strict=True))
    link = forest.link
    is_unscaled_softmax = link.kind == "softmax" and not link.scale and not link.offset
    if is_unscaled_softmax and len(readouts) <= _MAX_SOFTMAX_CLASSES and max_margin / math.log(2) < _MAX_EXPONENT:
        return ReadoutPlan(softmax=list(map(_create_exponent_factor, readouts, magnitudes, strict=True)))
    if cpu.has_fpu or max_margin > _MAX_PRODUCT:
        return ReadoutPlan()
    summed = [index for index, readout in enumerate(readouts) if readout.terms]
    total_bits = max(magnitudes[index] for index in summed).bit_length()
    factors = [_create_float_factor(readout.step, total_bits) for readout in readouts]
    return ReadoutPlan(scaling=IntegerScaling(factors, total_bits, any(ranges[index][0] < 0 for index in summed)))


def _compute_total_ranges(forest: IntegerForest) -> list[tuple[int, int]]:
    """Returns the minimum and the maximum of each readout's integer total."""
    bounds = np.tile(forest.sums.base, (2, 1))
    for tree in forest.sums.trees:
        bounds[:, tree.margins] += tree.values.min(axis=0), tree.values.max(axis=0)
    ranges = []
    for readout in forest.readouts:
        totals = [readout.constant + sum(weight * int(row[index]) for index, weight in readout.terms) for row in bounds]
        ranges.append((min(totals), max(totals)))
    return ranges


def _create_exponent_factor(readout: Readout, magnitude: int) -> Factor:
    scale = math.ldexp(readout.step / math.log(2), _EXPONENT_FRACTION_BITS)
    if not readout.terms:
        return Factor(round(readout.constant * scale), 0)
    shift = 31 - magnitude.bit_length()
    return Factor(round(math.ldexp(scale, 32 - shift)), shift)


def _create_float_factor(step: float, total_bits: int) -> Factor:
    fraction, exponent = math.frexp(step)
    return Factor(int(math.ldexp(fraction, _MANTISSA_BITS)), 125 + exponent + total_bits)
