"""One input column of a model, with the domain and categories that tracing determines for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import UnsupportedError
from owc_embed.ir.floats import from_ordered_keys, to_ordered_keys
from owc_embed.ir.signature import Input

INFINITY_KEY = int(to_ordered_keys(np.inf))


def is_nan(value: object) -> bool:
    return isinstance(value, float | np.floating) and bool(np.isnan(value))


def is_missing(value: object) -> bool:
    return value is None or is_nan(value)


def is_text(value: object) -> bool:
    return not (value is None or isinstance(value, Real | np.bool_))


def create_unseen_text(known: Sequence[object]) -> str:
    return "?" * (1 + max((len(str(value)) for value in known), default=0))


def find_indices(values: NDArray, candidates: NDArray) -> NDArray[np.intp]:
    """Return the index of each of `values` in `candidates`, or len(candidates) if it is absent. NaN matches NaN."""
    if not len(candidates):
        return np.zeros(len(values), np.intp)
    order = np.argsort(candidates)
    nearest = order[np.searchsorted(candidates, values, sorter=order).clip(max=len(candidates) - 1)]
    found = (candidates[nearest] == values) | (np.isnan(candidates[nearest]) & np.isnan(values))
    return np.where(found, nearest, len(candidates))


@dataclass(eq=False)
class RawInput:
    """Tracing mutates this object. Text values get numeric codes, so that all later steps operate on numbers."""

    index: int
    name: str
    accepts_missing: bool = True
    # A key is in the domain of the source model if an odd number of these edges are at or below it.
    domain_edges: NDArray[np.int64] = field(default_factory=lambda: np.array([-INFINITY_KEY, INFINITY_KEY + 1]))
    codes: dict[object, float] = field(default_factory=dict)
    special_values: dict[float, float] = field(default_factory=dict)  # float32 value → float64 category or sentinel
    missing_markers: list[float | None] = field(default_factory=list)  # NaN encodes the first marker
    has_object_dtype: bool = False
    pandas_categories: Sequence[object] | None = None

    def encode_values(self, values: Sequence[Any]) -> NDArray[np.float64]:
        """Register the categories, sentinels or fill values `values`, and return their numeric codes."""
        is_text_column = bool(self.codes) or any(is_text(value) for value in values)
        if is_text_column and self.special_values:
            raise self.create_mixed_type_error()
        if any(is_nan(value) for value in values):
            self.missing_markers.append(np.nan)
        if any(value is None for value in values):
            self.missing_markers.append(None)
        return np.array([self._encode_value(value, is_text_column) for value in values], np.float64)

    def _encode_value(self, value: Any, is_text_column: bool) -> float:
        if is_missing(value):
            if (value is None) == (self.missing_markers[0] is None):
                return np.nan
            if not is_text_column:
                raise UnsupportedError(
                    f"Column {self.name!r} distinguishes None from NaN. Use one of them, and fit again."
                )
            value = None if value is None else np.nan  # dictionary lookup matches NaN by identity
        if is_text_column:
            return self.codes.setdefault(value, float(len(self.codes)))
        number = float(value)
        with np.errstate(over="ignore"):
            known = self.special_values.setdefault(float(np.float32(number)), number)
        if known != number:
            raise UnsupportedError(
                f"Column {self.name!r} has the special values {known!r} and {number!r}, which are the same float32. "
                "Recode them as text or small integers, and fit again."
            )
        return number

    def create_mixed_type_error(self) -> UnsupportedError:
        return UnsupportedError(
            f"Column {self.name!r} is used both as text and as numbers. Use separate imputers for text and numeric "
            "columns, each with a fill_value of the same type, and fit again."
        )

    def get_inexact_values(self) -> dict[float, float]:
        return {rounded: number for rounded, number in self.special_values.items() if rounded != number}

    def restore_float64(self, x: NDArray[np.float32]) -> NDArray[np.float64]:
        """Convert `x` to float64, and restore the special values that float32 cannot represent."""
        numbers = x.astype(np.float64)
        if rounded := self.get_inexact_values():
            found = find_indices(numbers, np.array(list(rounded)))
            is_special = found < len(rounded)
            numbers[is_special] = np.array(list(rounded.values()))[found[is_special]]
        return numbers

    def decode_column(self, x: NDArray[np.float32]) -> Any:
        """Convert `x` to the column type that the source model expects."""
        numbers = self.restore_float64(x)
        if self.pandas_categories is not None:
            import pandas as pd

            found = find_indices(numbers, self.encode_values(self.pandas_categories))
            return pd.Categorical.from_codes(
                np.where(found < len(self.pandas_categories), found, -1), list(self.pandas_categories)
            )
        marker = self.missing_markers[0] if self.missing_markers else np.nan
        if self.codes:
            texts = np.array([*self.codes, create_unseen_text(list(self.codes))], object)
            cells = texts[find_indices(numbers, np.array(list(self.codes.values())))]
        elif self.has_object_dtype or marker is None:
            cells = numbers.astype(object)
        else:
            return numbers
        cells[np.isnan(numbers)] = marker
        return cells

    def is_in_domain(self, keys: NDArray[np.int64]) -> NDArray[np.bool_]:
        return np.searchsorted(self.domain_edges, keys, side="right") % 2 == 1

    def set_domain(self, first: NDArray[np.int64], last: NDArray[np.int64]) -> None:
        """Set the domain to the disjoint, inclusive key ranges from `first` to `last`."""
        if not len(first):
            raise UnsupportedError(f"The model rejects every value of column {self.name!r}.")
        self.domain_edges = np.setxor1d(first, last + 1)

    def to_input(self) -> Input:
        first = from_ordered_keys(self.domain_edges[::2])
        last = from_ordered_keys(self.domain_edges[1::2] - 1)
        categories = tuple(str(value) for value in self.codes) or None
        ranges = np.flatnonzero(first < last)
        if not len(ranges):
            allowed_values = tuple(first.tolist())
            return Input(
                self.name, categories, self.accepts_missing, allowed_values[0], allowed_values[-1], allowed_values
            )
        # A logarithm excludes its pole from the domain. Use the last range, which is above the pole.
        return Input(self.name, categories, self.accepts_missing, float(first[ranges[-1]]), float(last[ranges[-1]]))
