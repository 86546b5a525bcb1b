"""Splitters, which select both the held-out rows and the validation rows within the training rows."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError
from owc_embed.training.dataset import Dataset

Splitter = Callable[[Dataset, float, int], NDArray[np.bool_]]  # (data, fraction, seed) to the mask of held-out rows


def split_randomly(data: Dataset, fraction: float, seed: int) -> NDArray[np.bool_]:
    """Holds out `fraction` of the rows at random, stratified by class, and leaves at least one row of each class."""
    order = np.random.default_rng(seed).permutation(len(data.rows))
    groups = (
        [order] if data.labels is None else [order[data.target_values[order] == c] for c in range(len(data.labels))]
    )
    is_holdout = np.zeros(len(order), bool)
    for group in groups:
        is_holdout[group[: min(round(fraction * len(group)), len(group) - 1)]] = True
    return is_holdout


def split_latest(times: NDArray[np.float64], data: Dataset, fraction: float, seed: int) -> NDArray[np.bool_]:
    """Holds out the latest rows. `times` is indexed by table row, and rows with equal times stay together."""
    return _select_period(times, data, 1 - fraction, fraction)


def split_by_period(times: NDArray[np.float64], data: Dataset, fraction: float, seed: int) -> NDArray[np.bool_]:
    """Holds out one contiguous period, whose start depends on `seed`."""
    return _select_period(times, data, np.random.default_rng(seed).uniform(0, 1 - fraction), fraction)


def _select_period(times: NDArray[np.float64], data: Dataset, start: float, length: float) -> NDArray[np.bool_]:
    _, timestamp_indices, counts = np.unique(times[data.row_indices], return_inverse=True, return_counts=True)
    midpoints = (np.cumsum(counts) - counts / 2) / len(timestamp_indices)
    selected = (start <= midpoints) & (midpoints <= start + length)
    selected[np.abs(midpoints - start - length / 2).argmin()] = length > 0
    selected[0] &= not selected.all()
    return _ensure_class_coverage(data, selected[timestamp_indices])


def split_by_group(groups: NDArray[np.intp], data: Dataset, fraction: float, seed: int) -> NDArray[np.bool_]:
    """Holds out groups in random order, each if it brings the total nearer `fraction`. `groups` is by table row."""
    _, group, counts = np.unique(groups[data.row_indices], return_inverse=True, return_counts=True)
    if len(counts) < 2 and fraction:
        raise OwcError("There are too few groups to hold some out, and to compare models within the others.")
    selected = np.zeros(len(counts), bool)
    remaining_rows = fraction * len(group)
    for index in np.random.default_rng(seed).permutation(len(counts))[:-1].tolist():
        if counts[index] < 2 * remaining_rows:
            selected[index] = True
            remaining_rows -= counts[index]
    selected[counts.argmin()] |= fraction > 0 and not selected.any()
    return _ensure_class_coverage(data, selected[group])


def _ensure_class_coverage(data: Dataset, is_holdout: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Moves one row of each class that `is_holdout` covers entirely back to the training rows."""
    if data.labels is not None:
        classes, first = np.unique(data.target_values, return_index=True)
        is_holdout[first[~np.isin(classes, data.target_values[~is_holdout])]] = False
    return is_holdout


def sample_rows(data: Dataset, row_count: int, seed: int) -> Dataset:
    """Returns a stratified sample of about `row_count` rows, in their original order."""
    return (
        data
        if row_count >= len(data.rows)
        else data.select_rows(~split_randomly(data, 1 - row_count / len(data.rows), seed))
    )
