"""Builds a forest's design (leaf sums, outputs and class index), and computes its expected outputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.verilog.arithmetic import ArithmeticPipeline, create_constant
from owc_embed.backends.verilog.forest.engine import ForestEngine
from owc_embed.backends.verilog.forest.inputs import InputEncoding
from owc_embed.backends.verilog.forest.lowering import lower_forest
from owc_embed.backends.verilog.forest.pipelined import build_pipelined_sums
from owc_embed.backends.verilog.model_stream import ModelStream
from owc_embed.backends.verilog.pipeline import StagedValue
from owc_embed.ir.integer_forest import IntegerForest


@dataclass(frozen=True)
class ForestDesign:
    stream: ModelStream
    split_count: int  # reachable from the input ports
    instruction_count: int  # of an engine; 0 for a pipeline
    worst_case_clocks: int  # of an engine; 0 for a pipeline


class ForestOutputs(NamedTuple):
    totals: NDArray  # the integers that the C export scales to float
    classes: NDArray  # the index of the first maximum margin
    is_rejected: NDArray[np.bool_]


def build_forest_design(forest: IntegerForest, encoding: InputEncoding, is_pipelined: bool) -> ForestDesign:
    signature = forest.sums.signature
    stream = ModelStream(len(signature.inputs), encoding.bits, is_signed=False)
    pipeline = stream.pipeline
    lowered = lower_forest(forest, encoding)
    if is_pipelined:
        sums = build_pipelined_sums(lowered, stream)
        done = None
        design = ForestDesign(stream, lowered.split_count, 0, 0)
    else:
        engine = ForestEngine(lowered)
        sums, done = engine.build_sums(stream)
        design = ForestDesign(stream, lowered.split_count, engine.instruction_count, engine.count_worst_case_clocks())
    rejected_count = sums.pop()
    totals = [
        pipeline.sum_weighted(
            f"total{output_index}",
            [(sums[index], weight) for index, weight in readout.terms],
            readout.constant + sum(lowered.offsets[index] * weight for index, weight in readout.terms),
        )
        for output_index, readout in enumerate(forest.readouts)
    ]
    label = _build_argmax(pipeline, totals, _get_scales(forest)) if signature.labels else None
    is_rejected = None
    if rejected_count.high:
        is_rejected = pipeline.add_stage("is_rejected", 0, 1, lambda count: count.any(), rejected_count)
    stream.connect_outputs(totals, done, label=label, label_count=len(totals), is_rejected=is_rejected)
    return design


def compute_forest_outputs(forest: IntegerForest, rows: NDArray[np.float32]) -> ForestOutputs:
    """Returns the expected outputs of the design for `rows`."""
    sums = forest.sums.compute_margins(rows).astype(np.int64).astype(object)
    totals = np.zeros((len(rows), len(forest.readouts)), object)
    for output_index, readout in enumerate(forest.readouts):
        totals[:, output_index] = readout.constant + sum(sums[:, index] * weight for index, weight in readout.terms)
    is_rejected = np.zeros(len(rows), bool)
    for guard in forest.ranked.guards:
        feature = forest.ranked.features[guard.feature]
        values = rows[:, feature.input]
        goes_right = np.searchsorted(guard.edges, np.searchsorted(feature.cuts, values)) % 2 == 1
        is_rejected |= np.where(np.isnan(values), not guard.missing_left, goes_right)
    scales = _get_scales(forest)
    unit = _compute_gcd(scales)
    scores = totals * np.array([int(scale / unit) for scale in scales], object)
    return ForestOutputs(totals, scores.argmax(axis=1), is_rejected)


def _get_scales(forest: IntegerForest) -> list[Fraction]:
    return [Fraction(readout.step) for readout in forest.readouts]


def _build_argmax(
    pipeline: ArithmeticPipeline, totals: Sequence[StagedValue], scales: Sequence[Fraction]
) -> StagedValue:
    """Returns the index of the first maximum of total * scale. Totals are converted exactly to a common unit."""
    pairs = list(zip(totals, scales, strict=True))
    unit = _compute_gcd([scale for total, scale in pairs if not total.is_constant] or [Fraction(1)]) / 2
    max_constant = max((total.low * scale for total, scale in pairs if total.is_constant), default=0)

    def build_score(total: StagedValue, scale: Fraction) -> StagedValue:
        if not total.is_constant:
            return pipeline.sum_weighted("score", [(total, int(scale / unit))])
        # Variable scores are even, so an odd score represents every constant between two consecutive ones.
        half_score = total.low * scale / unit / 2
        return create_constant(math.floor(half_score) + math.ceil(half_score) - (total.low * scale < max_constant))

    return pipeline.compute_argmax([build_score(total, scale) for total, scale in pairs])


def _compute_gcd(values: Sequence[Fraction]) -> Fraction:
    numerator = math.gcd(*(value.numerator for value in values))
    return Fraction(numerator, math.lcm(*(value.denominator for value in values)))
