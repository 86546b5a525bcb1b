"""Converts a fitted estimator to a verified model that has the table's column names."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import VerificationError, format_option
from owc_embed.components.model.loading import compute_outputs
from owc_embed.importers.load import import_estimator
from owc_embed.ir.forest import Forest
from owc_embed.ir.graph import Graph
from owc_embed.ir.signature import FLOAT32_MAX, Input, ObservedRange, Signature
from owc_embed.ir.stability import find_duplicate_neighbour_ties, find_unstable_rows
from owc_embed.passes.bounds import add_bound_outputs
from owc_embed.passes.log_outputs import exponentiate_outputs
from owc_embed.training.bounds import Bounds
from owc_embed.training.dataset import Dataset
from owc_embed.training.estimator_config import EstimatorConfig
from owc_embed.training.fitting import fit_estimator

_TOLERANCE = 1e-6  # of the outputs' range; the IR and scikit-learn both sum in float64
_KERAS_TOLERANCE = 1e-4  # Keras sums in float32
_MAX_VERIFIED_ROWS = 50_000


@dataclass(frozen=True)
class OutputStage:
    """Adds bounds to a model of a dataset's `target_values`, and converts its outputs to the table's units."""

    bounds: Bounds | None = None
    log_targets: tuple[bool, ...] = (False,)  # for each target, whether it is fitted as its log10

    @staticmethod
    def from_dataset(data: Dataset, bounds: Bounds | None) -> OutputStage:
        return OutputStage(bounds, tuple(index in data.log_floors for index in range(len(data.targets))))

    def __call__(self, model: Forest | Graph) -> Forest | Graph:
        return self.restore_units(self.add_bounds(model))

    def add_bounds(self, model: Forest | Graph) -> Forest | Graph:
        return add_bound_outputs(model, self.bounds.lower, self.bounds.upper) if self.bounds else model

    def restore_units(self, model: Forest | Graph) -> Forest | Graph:
        outputs_per_target = len(model.signature.outputs) // len(self.log_targets)
        return exponentiate_outputs(model, np.repeat(self.log_targets, outputs_per_target))


def fit_model(config: EstimatorConfig, data: Dataset) -> Forest | Graph:
    return convert_estimator(fit_estimator(config, data), config, data)


def convert_estimator(estimator: Any, config: EstimatorConfig, data: Dataset) -> Forest | Graph:
    """Imports `estimator`, verifies it on rows of `data`, and attaches the names of the features and targets."""
    tolerance = _KERAS_TOLERANCE if config.model == "cnn" else _TOLERANCE
    imported = import_estimator(estimator)
    rows = _select_verified_rows(data.rows)
    expected = imported.predict_reference(rows).outputs
    # The targets' range is included, or a nearly constant model would fail on rounding error alone.
    output_range = np.maximum(np.ptp(expected, axis=0), np.ptp(data.target_values, axis=0))
    bound = tolerance * output_range + 1e-12 * np.abs(expected).max(axis=0)
    difference = np.abs(compute_outputs(imported.model, rows) - expected)
    mismatches = np.flatnonzero(~(difference <= (bound if data.labels is None else tolerance)).all(axis=1))
    if len(mismatches) and isinstance(imported.model, Graph):  # scikit-learn breaks ties between neighbours arbitrarily
        rows = rows[mismatches]
        mismatches = mismatches[
            ~(find_unstable_rows(imported.model, rows) | find_duplicate_neighbour_ties(imported.model, rows))
        ]
    if len(mismatches):
        raise VerificationError(
            f"The converted model differs from the fitted one by up to {difference[mismatches].max():g}, so it was not "
            f"saved. This is a bug in owc-embed; another {format_option('model')} may avoid it."
        )
    return replace(imported.model, signature=build_signature(data, isinstance(imported.model, Forest)))


def _select_verified_rows(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Returns all `rows`, or a random sample with each column's minimum, maximum and first missing value."""
    if len(rows) <= _MAX_VERIFIED_ROWS:
        return rows
    is_missing = np.isnan(rows)
    indices = [
        np.random.default_rng(0).choice(len(rows), _MAX_VERIFIED_ROWS, replace=False),
        np.where(is_missing, np.inf, rows).argmin(axis=0),
        np.where(is_missing, -np.inf, rows).argmax(axis=0),
        is_missing.argmax(axis=0),
    ]
    return rows[np.unique(np.concatenate(indices))]


def build_signature(data: Dataset, is_forest: bool) -> Signature:
    # scikit-learn rejects infinities, but a tree handles them as values beyond every threshold.
    limit = math.inf if is_forest else FLOAT32_MAX
    inputs = tuple(
        Input(
            item.name,
            item.categories,
            low=-limit,
            high=limit,
            seen=_measure_range(column),
            missing_codes=item.missing_codes,
        )
        for item, column in zip(data.features, data.rows.T, strict=True)
    )
    return Signature(inputs, tuple(map(str, data.labels or data.targets)), data.labels)


def _measure_range(column: NDArray[np.float32]) -> ObservedRange:
    present = column[~np.isnan(column)].tolist() or [0.0]
    return ObservedRange(min(present), max(present), bool(np.isnan(column).any()))
