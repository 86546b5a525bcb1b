"""Baseline predictors: the mean, and group means by the low-cardinality columns."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from owc_embed.training.dataset import Dataset

_MAX_CARDINALITY = 16
_MIN_ROWS_PER_GROUP = 5


def find_low_cardinality_columns(data: Dataset) -> tuple[int, ...]:
    """Returns columns, chosen by ascending cardinality, while groups average at least `_MIN_ROWS_PER_GROUP` rows."""
    counts = [len(np.unique(column)) for column in data.rows.T]
    columns: list[int] = []
    for i in np.argsort(counts, kind="stable").tolist():
        if counts[i] > 1 and (counts[i] <= _MAX_CARDINALITY or data.features[i].categories):
            if (_assign_groups(data.rows[:, [*columns, i]]).max() + 1) * _MIN_ROWS_PER_GROUP > len(data.rows):
                break
            columns.append(i)
    return tuple(sorted(columns))


def predict_group_means(
    training_data: Dataset, columns: Sequence[int], rows: NDArray[np.float32]
) -> NDArray[np.float64]:
    """Predicts the mean of the training rows that match in `columns`, or the overall mean if none matches."""
    groups = _assign_groups(np.vstack([training_data.rows, rows])[:, list(columns)])
    training_groups = groups[: len(training_data.rows)]
    query_groups = groups[len(training_data.rows) :]
    outputs = training_data.outputs
    counts = np.bincount(training_groups, minlength=groups.max() + 1)[:, None]
    sums = np.column_stack([np.bincount(training_groups, output, len(counts)) for output in outputs.T])
    return np.where(counts > 0, sums / np.maximum(counts, 1), outputs.mean(axis=0))[query_groups]


def _assign_groups(rows: NDArray[np.float32]) -> NDArray[np.intp]:
    if not rows.shape[1]:
        return np.zeros(len(rows), np.intp)
    return np.unique(np.nan_to_num(rows, nan=np.inf), axis=0, return_inverse=True)[1].ravel()
