"""Quantises a model for export, and enforces the limit on its loss against the float model."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, format_option
from owc_embed.components.model.metadata import QuantizationLoss, RowSource
from owc_embed.components.model.quantization_loss import (
    Comparison,
    Quantizer,
    compute_row_ids,
    cross_validate,
)
from owc_embed.importers.imported import ImportedModel
from owc_embed.ir.graph import DType, Graph
from owc_embed.ir.interpreter import predict
from owc_embed.ir.signature import FLOAT32_MAX
from owc_embed.passes.flow import quantize_graph
from owc_embed.passes.quantization.input_ranges import compute_input_ranges
from owc_embed.passes.quantization.outliers import find_outlier_rows
from owc_embed.passes.quantization.subgraph import find_quantizable_subgraph

DEFAULT_MAX_LOSS = 0.1  # an error variance of 1% of the output's variance
_NEGLIGIBLE_LOSS = 0.03
_MIN_EXCLUSION_GAIN = 2  # outliers calibrate too, unless excluding them divides the inliers' loss by this

# From the float graph, the calibration rows and their outlier mask, to the function that quantises that graph.
type QuantizerFactory = Callable[[Graph, NDArray[np.float32], NDArray[np.bool_]], Quantizer]


@dataclass(frozen=True)
class QuantizationOptions:
    dtype: DType | None = None  # None leaves the graph as it is
    max_loss: float | None = None  # None selects DEFAULT_MAX_LOSS


@dataclass(frozen=True)
class QuantizationResult:
    graph: Graph
    loss: QuantizationLoss | None  # None when the graph is unchanged, so the source model still defines its outputs
    notes: list[str]


NO_QUANTIZATION = QuantizationOptions()


@dataclass(frozen=True)
class _CalibrationSet:
    rows: NDArray[np.float32]
    is_outlier: NDArray[np.bool_]
    is_selected: NDArray[np.bool_]  # the rows that calibrate

    @property
    def selected_rows(self) -> NDArray[np.float32]:
        return self.rows[self.is_selected]


def quantize_model(
    imported: ImportedModel,
    graph: Graph,
    user_rows: NDArray[np.float32] | None,
    options: QuantizationOptions,
    create_quantizer: QuantizerFactory | None = None,
) -> QuantizationResult:
    """Quantises `graph`, the simplified `imported.model`, on `user_rows` or else on `imported.rows`.

    Raises OwcError if the loss exceeds `options.max_loss`.
    """
    dtype = options.dtype
    if dtype and graph.is_quantized and any(tensor.dtype not in ("float", dtype) for tensor in graph.tensors):
        raise OwcError(f"The model is already quantised, so it cannot become {dtype}. Export the float model.")
    if not dtype or graph.is_quantized:
        return QuantizationResult(graph, None, [])
    rows = user_rows if user_rows is not None and len(user_rows) else imported.rows
    calibration = _select_calibration_rows(graph, rows, dtype)
    quantizer: Quantizer = partial(quantize_graph, graph, dtype=dtype)
    if create_quantizer:
        quantizer = create_quantizer(graph, calibration.selected_rows, calibration.is_outlier[calibration.is_selected])
    result = _calibrate_graph(graph, quantizer, calibration)

    comparisons = list(_compare_with_float(imported, graph, result, quantizer, calibration))
    max_loss = DEFAULT_MAX_LOSS if options.max_loss is None else float(options.max_loss)
    worst = max(comparisons, key=Comparison.compute_limited_loss)
    limited_loss = worst.compute_limited_loss()
    if limited_loss > max_loss:
        raise _create_loss_error(worst, dtype, max_loss)
    if len(comparisons) == 1 and math.isfinite(max_loss):
        raise OwcError(
            "Measuring the quantisation loss needs at least 2 distinct calibration rows, got 1. "
            f"Pass more with {format_option('rows')}."
        )
    independent = [comparison for comparison in comparisons if comparison.source != "calibration"]
    loss = max(independent or comparisons, key=Comparison.compute_loss).summarize_errors()
    excluded_count = int((~calibration.is_selected).sum())
    stored_limit = max_loss if math.isfinite(max_loss) else None
    loss = loss.model_copy(update={"loss": limited_loss, "max_loss": stored_limit, "excluded_outliers": excluded_count})
    notes = []
    if excluded_count:
        notes.append(
            f"Calibration excluded outliers: {excluded_count:,} of {len(calibration.rows):,} rows. "
            "The quantised model saturates on them."
        )
    if limited_loss > DEFAULT_MAX_LOSS:
        notes.append(f"The {dtype} loss of {limited_loss:.3g} exceeds the default limit of {DEFAULT_MAX_LOSS:g}.")
    return QuantizationResult(result, loss, notes)


def quantize_without_loss_check(graph: Graph, rows: NDArray[np.float32] | None, dtype: DType) -> Graph:
    """Returns the graph that `quantize_model` gives for `rows`, without measuring or limiting its loss."""
    calibration = _select_calibration_rows(graph, rows, dtype)
    return _calibrate_graph(graph, partial(quantize_graph, graph, dtype=dtype), calibration)


def _calibrate_graph(graph: Graph, quantizer: Quantizer, calibration: _CalibrationSet) -> Graph:
    rows = calibration.selected_rows
    return replace(quantizer(rows), signature=compute_input_ranges(graph, rows).restrict_signature(graph.signature))


def _drop_non_finite_rows(graph: Graph, rows: NDArray[np.float32]) -> NDArray[np.float32]:
    return rows[(np.abs(predict(graph, rows)) < FLOAT32_MAX).all(axis=1)]


def _select_calibration_rows(graph: Graph, rows: NDArray[np.float32] | None, dtype: DType) -> _CalibrationSet:
    """Excludes outliers from `rows` only where they cost the other rows accuracy."""
    if rows is None:
        raise OwcError(
            f"Quantising needs representative inputs, and this model stores none. "
            f"Pass them with {format_option('rows')}."
        )
    find_quantizable_subgraph(graph)  # rejects an unsupported model before evaluating it
    rows = _drop_non_finite_rows(graph, rows)
    if not len(rows):
        raise OwcError("Quantising needs rows on which the model gives finite values, and there are none.")
    is_outlier = find_outlier_rows(graph, rows)
    is_selected = np.ones(len(rows), bool)
    if not is_outlier.any():
        return _CalibrationSet(rows, is_outlier, is_selected)

    expected = predict(graph, rows)
    is_numeric = [column.categories is None for column in graph.signature.inputs]
    is_out_of_range = compute_input_ranges(graph, rows[~is_outlier]).find_out_of_range(rows)[:, is_numeric].any(axis=1)

    def compute_inlier_loss(mask: NDArray[np.bool_]) -> float:
        actual = predict(quantize_graph(graph, rows[mask], dtype), rows, np.float32)
        comparison = Comparison(graph, "calibration", expected, actual, is_outlier, is_out_of_range)
        return comparison.compute_loss(~is_outlier)

    # An outlier that NAME_in_range cannot detect is excluded only if the export would otherwise fail.
    min_loss = compute_inlier_loss(~is_outlier)
    for is_excluded, threshold in ((is_outlier & is_out_of_range, _NEGLIGIBLE_LOSS), (is_outlier, DEFAULT_MAX_LOSS)):
        if compute_inlier_loss(is_selected) > max(threshold, _MIN_EXCLUSION_GAIN * min_loss):
            is_selected = ~is_excluded
    return _CalibrationSet(rows, is_outlier, is_selected)


def _compare_with_float(
    imported: ImportedModel, graph: Graph, result: Graph, quantizer: Quantizer, calibration: _CalibrationSet
) -> Iterator[Comparison]:
    """Compares `result` on the calibration rows, on held-out rows, and on stored rows if the user gave others."""
    ranges = compute_input_ranges(graph, calibration.selected_rows)

    def compare_rows(source: RowSource, rows: NDArray[np.float32], is_outlier: NDArray[np.bool_]) -> Comparison:
        expected = imported.predict_reference(rows).outputs
        actual = predict(result, rows, np.float32)
        is_out_of_range = ranges.find_out_of_range(rows).any(axis=1)
        return Comparison(graph, source, expected, actual, is_outlier, is_out_of_range)

    baseline = compare_rows("calibration", calibration.rows, calibration.is_outlier)
    if compute_row_ids(calibration.selected_rows).any():
        yield cross_validate(graph, quantizer, calibration.rows, calibration.is_selected, baseline)
    if imported.rows is not None:
        stored_rows = _drop_non_finite_rows(graph, imported.rows)
        row_ids = compute_row_ids(np.concatenate([calibration.rows, stored_rows]))
        if not np.isin(row_ids, row_ids[: len(calibration.rows)]).all():
            yield compare_rows("stored", stored_rows, find_outlier_rows(graph, stored_rows))
    yield baseline


def _create_loss_error(comparison: Comparison, dtype: DType, max_loss: float) -> OwcError:
    row_count = len(comparison.expected)
    metric = "RMSE divided by the output's standard deviation"
    if comparison.graph.signature.labels:
        metric = "RMS change of the class outputs, or fraction of changed labels"
    coverage = ""
    if out_of_range_count := int(comparison.is_out_of_range.sum()):
        coverage = f" Rows outside the calibrated range: {out_of_range_count:,}."
    alternative = f"{format_option('quantize', 'int16')} (C and Verilog) or float C" if dtype == "int8" else "float C"
    return OwcError(
        f"The {dtype} quantisation loss is {comparison.compute_limited_loss():.3g} on {row_count:,} "
        f"{comparison.source} rows ({metric}), above the limit of {max_loss:g}.{coverage} Calibrate on "
        f"{format_option('rows')} that cover the full input range, use {alternative}, or raise "
        f"{format_option('max_loss')}."
    )
