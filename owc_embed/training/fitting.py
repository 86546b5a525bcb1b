"""Fits estimators, computes their outputs, and counts duplicate rows."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.parallel import use_single_thread
from owc_embed.training.classical import find_incompatibility, get_row_limit
from owc_embed.training.dataset import Dataset
from owc_embed.training.estimator_config import EstimatorConfig
from owc_embed.training.estimators import build_estimator
from owc_embed.training.splits import sample_rows

_BATCH_ROWS = 65_536  # limits the memory of one-hot encoding and of hidden layers


def fit_estimator(config: EstimatorConfig, data: Dataset, selection: NDArray[np.bool_] | slice = slice(None)) -> Any:
    if reason := find_incompatibility(config.model, data):
        raise OwcError(f"{format_option('model', config.model)} {reason}. Choose another, or omit the option.")
    training_data = sample_rows(data.select_rows(selection), get_row_limit(config, data), config.seed)
    # Default sizes follow all of `data`, to match the saved model. The neighbour count must follow the fitted rows.
    estimator = build_estimator(config, training_data if config.model == "knn" else data)
    # float64 represents the float32 values exactly, and is the reference type of the export contract.
    rows = training_data.rows.astype(np.float64)
    target_values = training_data.target_values
    rows[:, np.isnan(rows).all(axis=0)] = 0  # a sparse column whose values were all held out
    # Reaching the epoch limit is expected, and the held-out error shows its effect.
    # The matrices are too small to benefit from threads, and the thread count would change the result.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), use_single_thread():
        return estimator.fit(rows, target_values[:, 0] if target_values.shape[1:] == (1,) else target_values)


def predict_outputs(estimator: Any, rows: NDArray[np.float32]) -> NDArray[np.float64]:
    """Returns one column per target, or per class probability."""
    predict = getattr(estimator, "predict_proba", estimator.predict)
    with use_single_thread():
        batches = np.split(rows, range(_BATCH_ROWS, len(rows), _BATCH_ROWS))
        return np.concatenate([predict(batch.astype(np.float64)).reshape(len(batch), -1) for batch in batches])


def count_duplicate_rows(data: Dataset, is_holdout: NDArray[np.bool_]) -> int:
    """Counts the held-out rows that equal a training row, as after bootstrap resampling.

    Returns 0 if all features have low cardinality, because duplicates are then expected.
    """
    frame = pd.DataFrame(np.column_stack([data.rows, data.target_values]))
    _, first, row_groups = np.unique(
        pd.util.hash_pandas_object(frame, index=False), return_index=True, return_inverse=True
    )
    if 2 * max(len(np.unique(column)) for column in data.rows[first].T) <= max(len(first), 40):
        return 0
    return int(np.isin(row_groups[is_holdout], row_groups[~is_holdout]).sum())
