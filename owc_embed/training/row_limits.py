"""Limits on the rows that the final model is fitted on, which bound the time and memory for a large table."""

from typing import NamedTuple

from owc_embed.training.dataset import Dataset
from owc_embed.training.estimator_config import EstimatorConfig

_ROW_OVERHEAD = 8  # added to the column count in the weight of a row
_MAX_SAMPLED_DEPTH = 8  # the deepest that model selection tries


class _RowLimit(NamedTuple):
    max_weight: int  # of all rows together
    min_rows: int  # however wide the table is


# A model of the default size gains little from more rows than these.
_ROW_LIMITS = {
    "linear": _RowLimit(40_000_000, 100_000),
    "mlp": _RowLimit(60_000_000, 100_000),
    "boosting": _RowLimit(18_000_000, 100_000),
    "tree": _RowLimit(18_000_000, 100_000),
    "forest": _RowLimit(10_000_000, 100_000),
    "extra-trees": _RowLimit(4_000_000, 50_000),
    "rbf": _RowLimit(1_500_000, 25_000),
}


def compute_row_weight(data: Dataset) -> float:
    """Returns the relative cost of fitting one row of `data`, from its counts of inputs and outputs."""
    return (data.width + _ROW_OVERHEAD) * (1 + (len(data.labels or data.targets) - 1) / 4)


def compute_sample_size(config: EstimatorConfig, data: Dataset) -> int:
    """Returns how many rows of `data` to fit on: all of them if `config` sets the model's size or its epochs."""
    limit = _ROW_LIMITS.get(config.model)
    if limit is None or config.leaves or config.centres or config.epochs or (config.depth or 0) > _MAX_SAMPLED_DEPTH:
        return len(data.rows)
    return min(max(int(limit.max_weight / compute_row_weight(data)), limit.min_rows), len(data.rows))
