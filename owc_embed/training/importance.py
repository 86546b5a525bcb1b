"""Permutation feature importance."""

from collections.abc import Callable
from itertools import batched

import numpy as np
from numpy.typing import NDArray

_MAX_BATCH_CELLS = 8_000_000  # feature values in one call of `predict`


def compute_permutation_importance(
    predict: Callable[[NDArray[np.float32]], NDArray[np.float64]],
    rows: NDArray[np.float32],
    compute_loss: Callable[[NDArray[np.float64]], float],
    seed: int,
) -> list[float]:
    """Returns, for each column of `rows`, the increase in `compute_loss(predict(rows))` when it is shuffled."""
    order = np.random.default_rng(seed).permutation(len(rows))
    losses: list[float] = []
    for columns in batched([None, *range(rows.shape[1])], max(_MAX_BATCH_CELLS // rows.size, 1), strict=False):
        copies = np.repeat(rows[None], len(columns), axis=0)
        for copy, column in zip(copies, columns, strict=True):
            if column is not None:
                copy[:, column] = rows[order, column]
        losses += map(compute_loss, np.split(predict(np.concatenate(copies)), len(columns)))
    return [loss - losses[0] for loss in losses[1:]]
