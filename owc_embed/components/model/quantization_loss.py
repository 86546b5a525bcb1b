"""The error of a quantised graph against its float model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from owc_embed.components.model.metadata import QuantizationLoss, RowSource
from owc_embed.ir.contract import FLOAT32_TINY
from owc_embed.ir.graph import Graph
from owc_embed.ir.interpreter import predict
from owc_embed.passes.log_outputs import find_exponential_outputs
from owc_embed.passes.quantization.input_ranges import compute_input_ranges

type Quantizer = Callable[[NDArray[np.float32]], Graph]  # from calibration rows to the quantised graph

_FOLD_COUNT = 5
_MAX_CROSS_VALIDATED_VALUES = 1 << 25  # rows * tensor elements; above this, only one fold is held out


@dataclass(frozen=True)
class Comparison:
    """The float model's `expected` outputs and the quantised graph's `actual` outputs, on the same rows."""

    graph: Graph  # the float graph
    source: RowSource
    expected: NDArray[np.float64]
    actual: NDArray[np.float64]
    is_outlier: NDArray[np.bool_]
    is_out_of_range: NDArray[np.bool_]

    def compute_loss(self, mask: NDArray[np.bool_] | slice = slice(None)) -> float:
        """Returns the largest normalised RMSE on the rows in `mask`, or the fraction of changed labels if larger."""
        rmse = float(np.sqrt(np.mean(self._normalized_errors[mask] ** 2, axis=0)).max())
        return max(rmse, float(self._find_changed_labels()[mask].mean())) if self.graph.signature.labels else rmse

    def compute_limited_loss(self) -> float:
        """Returns the loss that `max_loss` limits. It omits outliers and the few worst rows, if out of range.

        Any finite sample has rows beyond the range of the others. In a heavy tail, one of them dominates the RMSE.
        Held-out rows need not be out of range: they calibrate the exported graph, which is compared on them separately.
        """
        is_eligible = self.is_out_of_range | (self.source == "held-out")
        row_count = len(self.expected)
        exempt_count = max(row_count // 100, min(row_count // 20, 5))  # 1%, or 5 rows up to 5%
        is_exempt = self.is_outlier.copy()
        errors = np.where(is_eligible & ~self.is_outlier, self._normalized_errors.max(axis=1), 0)
        is_exempt[np.argsort(-errors, kind="stable")[:exempt_count]] = True
        return self.compute_loss(~(is_exempt & is_eligible))

    def summarize_errors(self) -> QuantizationLoss:
        """Returns statistics of every row, in each output's own units."""
        errors = self.actual - self.expected
        names = self.graph.signature.outputs
        return QuantizationLoss(
            rows=len(errors),
            measured_on=self.source,
            out_of_range_rows=int(self.is_out_of_range.sum()),
            rmse=dict(zip(names, np.sqrt(np.mean(errors**2, axis=0)).tolist(), strict=True)),
            max_error=dict(zip(names, np.abs(errors).max(axis=0).tolist(), strict=True)),
            output_std=dict(zip(names, self.expected.std(axis=0).tolist(), strict=True)),
            same_label=float(np.mean(~self._find_changed_labels())) if self.graph.signature.labels else None,
        )

    def _find_changed_labels(self) -> NDArray[np.bool_]:
        return np.asarray(self.expected.argmax(axis=1) != self.actual.argmax(axis=1))

    @cached_property
    def _normalized_errors(self) -> NDArray[np.float64]:
        """Absolute errors: one column per regression output, or one for all classes.

        Exponential outputs are compared in decades. In linear units only their largest values would count.
        """
        outputs = np.stack([self.expected, self.actual])
        is_exponential = find_exponential_outputs(self.graph)
        expected, actual = np.where(is_exponential, np.log10(np.maximum(outputs, FLOAT32_TINY)), outputs)
        errors = np.nan_to_num(np.abs(actual - expected), nan=np.inf, posinf=np.inf)
        inliers = expected[~self.is_outlier]  # an outlier would inflate the standard deviation
        stds = inliers.std(axis=0)
        if self.graph.signature.labels:
            scale = (stds.max() or 1.0) if self.graph.signature.scores else 1.0
            return np.asarray(errors.max(axis=1, keepdims=True) / scale)
        magnitudes = np.abs(inliers).max(axis=0)
        is_constant = stds <= np.finfo(np.float32).eps * magnitudes
        return np.asarray(errors / np.where(is_constant, np.where(magnitudes > 0, magnitudes, 1), stds))


def compute_row_ids(rows: NDArray[np.float32]) -> NDArray[np.intp]:
    """Returns consecutive ids from 0. Equal rows share an id; NaN equals NaN, and -0 equals 0."""
    canonical = np.ascontiguousarray(np.where(np.isnan(rows), np.nan, rows + 0), np.float32)
    return np.unique(canonical.view(f"V{canonical[0].nbytes}").ravel(), return_inverse=True)[1]


def assign_folds(rows: NDArray[np.float32]) -> NDArray[np.intp]:
    """Returns each row's fold index. Duplicates share a fold, and the order of `rows` has no effect."""
    row_ids = compute_row_ids(rows)
    return np.random.default_rng(0).permutation(row_ids.max() + 1)[row_ids] % _FOLD_COUNT


def cross_validate(
    graph: Graph, quantizer: Quantizer, rows: NDArray[np.float32], is_selected: NDArray[np.bool_], baseline: Comparison
) -> Comparison:
    """Repeats the `baseline` comparison of `rows`, with each fold predicted by a graph calibrated on the others.

    `graph` is the float graph. Only rows in `is_selected` calibrate, and at least two of them must differ.
    """
    folds = assign_folds(rows)
    is_large = len(rows) * sum(tensor.size for tensor in graph.tensors) > _MAX_CROSS_VALIDATED_VALUES
    fold_indices = np.unique(folds)[: 1 if is_large else None]
    actual = baseline.actual.copy()
    is_out_of_range = baseline.is_out_of_range.copy()
    for fold_index in fold_indices:
        is_holdout = folds == fold_index
        calibration_rows = rows[is_selected & ~is_holdout]
        actual[is_holdout] = predict(quantizer(calibration_rows), rows[is_holdout], np.float32)
        ranges = compute_input_ranges(graph, calibration_rows)
        is_out_of_range[is_holdout] = ranges.find_out_of_range(rows[is_holdout]).any(axis=1)
    mask = np.isin(folds, fold_indices)
    return replace(
        baseline,
        source="held-out",
        expected=baseline.expected[mask],
        actual=actual[mask],
        is_outlier=baseline.is_outlier[mask],
        is_out_of_range=is_out_of_range[mask],
    )
