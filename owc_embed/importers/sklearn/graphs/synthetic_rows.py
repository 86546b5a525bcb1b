"""Generates plausible input rows from the training statistics that the steps of a pipeline store."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from owc_embed.importers.tracing.features import Feature, Values
from owc_embed.importers.tracing.raw_input import RawInput
from owc_embed.ir.floats import to_ordered_keys
from owc_embed.ir.signature import UNKNOWN_CATEGORY, Input

ROW_COUNT = 400
_SPECIAL_VALUE_FRACTION = 0.05
_JITTER = 0.1  # in standard deviations; also avoids distance ties between neighbours
_MAGNITUDES = np.geomspace(1e30, 1e-30, 601)
_GRID = np.concatenate([_MAGNITUDES, -_MAGNITUDES]).astype(np.float32)  # for inverting features


class SyntheticRowGenerator:
    def __init__(self, inputs: Sequence[RawInput]) -> None:
        self._inputs = inputs
        self._rng = np.random.default_rng(0)
        self._values: dict[RawInput, Values] = {}
        self._categorical: set[RawInput] = set()

    def sample_normal(self, width: int) -> Values:
        return self._rng.normal(size=(ROW_COUNT, width)).clip(-3, 3)

    def record_values(self, features: Sequence[Feature], rows: Values) -> None:
        """Record the raw inputs for which `features` take the values `rows`, of shape (ROW_COUNT, features).

        A later call overrides an earlier one, because later steps have more specific statistics.
        """
        for feature, target_values in zip(features, rows.T, strict=True):
            grid = _GRID[feature.source.is_in_domain(to_ordered_keys(_GRID))]
            mapped = feature.evaluate(grid) if len(grid) else np.zeros(0)
            values, first = np.unique(mapped, return_index=True)
            finite = np.isfinite(values)
            if finite.sum() > 2 and np.isfinite(target_values).all():  # excludes indicators and empty columns
                self._values[feature.source] = np.asarray(np.interp(target_values, values[finite], grid[first[finite]]))

    def record_examples(self, features: Sequence[Feature], examples: Values) -> None:
        if len(examples):
            samples = examples[self._rng.integers(len(examples), size=ROW_COUNT)]
            self.record_values(features, samples + _JITTER * examples.std(axis=0) * self.sample_normal(len(features)))

    def mark_categorical(self, features: Sequence[Feature]) -> None:
        self._categorical |= {feature.source for feature in features}

    def generate_rows(self) -> NDArray[np.float32]:
        columns = [self._generate_column(source, source.to_input()) for source in self._inputs]
        return np.column_stack(columns).astype(np.float32)

    def _generate_column(self, source: RawInput, input_spec: Input) -> Values:
        special = [*source.codes.values(), *source.special_values]
        if input_spec.only:
            column = self._rng.choice(input_spec.only, ROW_COUNT)
        elif source in self._categorical:
            column = self._rng.choice([*special, UNKNOWN_CATEGORY], ROW_COUNT)
        else:
            column = self._values[source] if source in self._values else self.sample_normal(1)[:, 0]
            if special:
                column = np.where(self._sample_special_mask(), self._rng.choice(special, ROW_COUNT), column)
        # Reflect at the domain bounds: clipping would give implausible values, such as the edge of a logarithm's
        # domain.
        column = np.where(column < input_spec.low, 2 * input_spec.low - column, column)
        column = np.where(column > input_spec.high, 2 * input_spec.high - column, column).clip(
            input_spec.low, input_spec.high
        )
        return np.where(self._sample_special_mask() & input_spec.accepts_missing, np.nan, column)

    def _sample_special_mask(self) -> NDArray[np.bool_]:
        return self._rng.random(ROW_COUNT) < _SPECIAL_VALUE_FRACTION
