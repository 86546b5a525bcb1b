"""Preprocessed columns as functions of one raw input, and the float32 inputs at which they cross a threshold."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.tracing.raw_input import INFINITY_KEY, RawInput, is_missing, is_text
from owc_embed.ir.floats import from_ordered_keys, to_ordered_keys

Values = NDArray[np.float64]
Keys = NDArray[np.int64]


class Segments(NamedTuple):
    """Ascending ranges of float32 keys that cover an input's domain, and a feature's values at their endpoints."""

    keys: Keys  # (segments, 2): first and last key
    values: Values  # (segments, 2)


class Crossings(NamedTuple):
    """The inputs at which `feature <= threshold` changes, sorted by threshold index and then by key."""

    threshold: NDArray[np.intp]
    key: Keys  # the last key before the change
    starts_left: NDArray[np.bool_]  # for each threshold, the outcome at the lowest input


def get_previous_float(levels: ArrayLike) -> Values:
    """Return the float64 just below each of `levels`, so that `value <= result` is equivalent to `value < level`."""
    return np.nextafter(np.asarray(levels, np.float64), -np.inf)


def concatenate_ranges(starts: NDArray, lengths: NDArray) -> NDArray[np.intp]:
    """Concatenate arange(start, start + length) for each pair of `starts` and `lengths`."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


@dataclass(frozen=True, eq=False)
class Feature:
    """A function of one raw input. Between consecutive `breaks`, it is either monotone and never NaN, or always NaN."""

    source: RawInput
    function: Callable[[NDArray[np.float32]], Values]
    breaks: Keys = field(default_factory=lambda: np.array([1 - INFINITY_KEY, INFINITY_KEY]))
    dtype: np.dtype = field(default_factory=lambda: np.dtype(np.float64))  # as passed to the next step
    is_untransformed: bool = True  # whether the values are still the raw input, which may be text

    @classmethod
    def from_input(cls, source: RawInput) -> Feature:
        return cls(source, source.restore_float64)

    def evaluate(self, x: NDArray[np.float32]) -> Values:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return self.function(x)

    def evaluate_missing(self) -> float:
        return float(self.evaluate(np.array([np.nan], np.float32))[0])

    def compose(
        self, transform: Callable[[Values], NDArray], breakpoints: ArrayLike = (), dtype: DTypeLike = np.float64
    ) -> Feature:
        """Return `transform` of this feature.

        It must be monotone between `breakpoints`, and may be arbitrary at them.
        """
        if self.is_untransformed and self.source.codes:
            raise self.source.create_mixed_type_error()
        inner = self.function
        return Feature(
            self.source,
            lambda x: np.asarray(transform(inner(x)), np.float64),
            self._split_at_levels(breakpoints).breaks,
            np.dtype(dtype),
            is_untransformed=False,
        )

    def allow_text_codes(self) -> Feature:
        """Return a copy that `compose` accepts for a text input.

        Only for steps that compare values without arithmetic.
        """
        return replace(self, is_untransformed=False)

    def cast(self, dtype: DTypeLike) -> Feature:
        return self.compose(lambda values: values.astype(dtype), dtype=dtype)

    def replace_value(self, old: float, new: float) -> Feature:
        if np.isnan(old):
            return self.compose(lambda values: np.where(np.isnan(values), new, values), dtype=self.dtype)
        return self.compose(lambda values: np.where(values == old, new, values), [old], self.dtype)

    def encode_values(self, values: Sequence[Any]) -> Values:
        """Return the numbers that represent the categories or sentinels `values` in this feature."""
        if self.is_untransformed:
            return self.source.encode_values(values)
        if not any(is_text(value) for value in values):
            numbers = np.array([np.nan if is_missing(value) else value for value in values], np.float64)
            segment_bounds = np.sort(self.compute_segments().values)
            skipped = np.setdiff1d(numbers, self._split_at_levels(numbers).compute_segments().values)[:, None]
            if not ((segment_bounds[:, 0] < skipped) & (skipped < segment_bounds[:, 1])).any():
                return numbers
        raise UnsupportedError(
            f"Column {self.source.name!r} is matched against categories or a sentinel after it has been transformed, "
            "and no float32 input gives some of them. Encode or impute it first, and fit again."
        )

    def restrict_domain(self, is_accepted: Callable[[Values], NDArray[np.bool_]], breakpoints: ArrayLike = ()) -> None:
        """Remove the inputs on which the source model raises an error from the domain.

        `is_accepted` maps feature values to booleans, and may change only at `breakpoints`.
        """
        keys, values = self._split_at_levels(breakpoints).compute_segments()
        self.source.set_domain(*keys[is_accepted(values[:, 0])].T)
        if self.source.accepts_missing:
            self.source.accepts_missing = bool(is_accepted(np.array([self.evaluate_missing()]))[0])

    def require_finite(self, *, allow_missing: bool) -> None:
        self.restrict_domain(
            lambda values: ~np.isinf(values) if allow_missing else np.isfinite(values), [-np.inf, np.inf]
        )

    def compute_segments(self) -> Segments:
        restored = to_ordered_keys(list(self.source.get_inexact_values()))
        edges = np.unique(np.concatenate([self.breaks, self.source.domain_edges, restored, restored + 1]))
        keys = np.column_stack([edges[:-1], edges[1:] - 1])
        keys = keys[self.source.is_in_domain(keys[:, 0])]
        return Segments(keys, self.evaluate(from_ordered_keys(keys.ravel())).reshape(-1, 2))

    def find_crossings(self, thresholds: Values, missing_left: bool) -> Crossings:
        """`thresholds` must be ascending. Where the feature is NaN, the outcome is `missing_left`."""
        segments = self.compute_segments()
        keys = segments.keys.ravel()
        values = segments.values.ravel()
        # For each segment endpoint, the index of the first threshold that routes its value left.
        first_left = np.searchsorted(thresholds, values)
        first_left[np.isnan(values)] = 0 if missing_left else len(thresholds)
        change_counts = np.abs(np.diff(first_left))
        threshold = concatenate_ranges(np.minimum(first_left[:-1], first_left[1:]), change_counts)
        endpoint_indices = np.repeat(np.arange(len(change_counts)), change_counts)
        key = keys[endpoint_indices]
        is_inside_segment = endpoint_indices % 2 == 0  # other changes are between two segments
        key[is_inside_segment] = self._find_crossing_keys(
            key[is_inside_segment],
            keys[endpoint_indices[is_inside_segment] + 1],
            thresholds[threshold[is_inside_segment]],
            (threshold >= first_left[endpoint_indices])[is_inside_segment],
        )
        order = np.argsort(threshold, kind="stable")
        return Crossings(threshold[order], key[order], np.arange(len(thresholds)) >= first_left[0])

    def _find_crossing_keys(self, low: Keys, high: Keys, thresholds: Values, low_goes_left: NDArray[np.bool_]) -> Keys:
        """Bisect each range from `low` to `high` for the last key with the same outcome as `low`."""
        while (high - low > 1).any():
            middle = (low + high) >> 1
            matches_low = (self.evaluate(from_ordered_keys(middle)) <= thresholds) == low_goes_left
            low = np.where(matches_low, middle, low)
            high = np.where(matches_low, high, middle)
        return low

    def _split_at_levels(self, levels: ArrayLike) -> Feature:
        """Return the same function, with each segment entirely below, at or above each of `levels`."""
        numbers = np.asarray(levels, np.float64)
        numbers = numbers[~np.isnan(numbers)]
        if not len(numbers):
            return self
        crossings = self.find_crossings(np.union1d(numbers, get_previous_float(numbers)), missing_left=False)
        return replace(self, breaks=np.union1d(self.breaks, crossings.key + 1))


@dataclass(frozen=True)
class FeatureTable:
    """The columns that one step of a pipeline passes to the next."""

    features: Sequence[Feature]
    sparse: bool = False
    stores_zeros: bool = False  # whether a sparse matrix has explicitly stored zeros

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(np.bool_, *{feature.dtype for feature in self.features})

    @property
    def float_dtype(self) -> np.dtype:
        return self.dtype if self.dtype.kind == "f" else np.dtype(np.float64)

    def select_columns(self, indices: Sequence[int]) -> FeatureTable:
        return replace(self, features=[self.features[index] for index in indices])

    def promote_dtypes(self) -> FeatureTable:
        dtype = self.dtype
        return replace(self, features=[replace(feature, dtype=dtype) for feature in self.features])

    def require_finite(self, *, allow_missing: bool) -> None:
        for feature in self.features:
            feature.require_finite(allow_missing=allow_missing)
