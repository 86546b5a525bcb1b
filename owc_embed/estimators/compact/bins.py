"""Bins each feature at a few thresholds that all trees share, because every distinct threshold costs flash."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_LOWEST = np.finfo(np.float32).min


@dataclass(frozen=True)
class BinnedColumn:
    """A value's code is the count of `thresholds` below it. With a `category`, the code is 1 for it and 0 otherwise."""

    input: int
    thresholds: NDArray[np.float32]
    missing_code: int = 0
    category: int | None = None

    def encode_rows(self, rows: NDArray[np.float32]) -> NDArray[np.intp]:
        values = rows[:, self.input]
        if self.category is not None:
            return (values == self.category).astype(np.intp)
        return np.where(np.isnan(values), self.missing_code, np.searchsorted(self.thresholds, values))


def build_columns(rows: NDArray[np.float32], category_counts: Sequence[int | None], bins: int) -> list[BinnedColumn]:
    """Returns one column per numeric feature, whose category count is None, and one per category of the others."""
    columns: list[BinnedColumn] = []
    for index, category_count in enumerate(category_counts):
        if category_count is None:
            columns.append(_bin_numeric_column(index, rows[:, index], bins))
        else:
            columns += (BinnedColumn(index, np.zeros(1, np.float32), category=n) for n in range(category_count))
    return columns


def encode(columns: list[BinnedColumn], rows: NDArray[np.float32]) -> NDArray[np.uint16]:
    return np.column_stack([column.encode_rows(rows).astype(np.uint16) for column in columns])


def _bin_numeric_column(index: int, values: NDArray[np.float32], bins: int) -> BinnedColumn:
    """Missing values get the lowest bin. If `values` has none, later missing values are binned as the median."""
    present = values[~np.isnan(values)]
    has_missing = len(present) < len(values)
    distinct, counts = np.unique(present, return_counts=True)
    below = np.arange(len(distinct) - 1)
    if len(distinct) > (bin_count := bins - has_missing):
        # Quantiles are weighted by the square root of the counts, so that a frequent value does not use up the bins.
        mass = np.cumsum(np.sqrt(counts))
        below = np.unique(
            np.searchsorted(mass, mass[-1] * np.arange(1, bin_count) / bin_count).clip(max=len(distinct) - 2)
        )
    low = distinct[below]
    high = distinct[below + 1]
    middle = low / 2 + high / 2
    thresholds = np.where((low <= middle) & (middle < high), middle, low) + np.float32(0)  # never −0.0
    if has_missing:
        return BinnedColumn(index, np.union1d(np.array([_LOWEST]), thresholds))
    return BinnedColumn(index, thresholds, int(np.searchsorted(thresholds, np.quantile(present, 0.5, method="lower"))))
