"""Limits on model selection. They depend on the table's size and not on elapsed time, so results are reproducible."""

from dataclasses import dataclass

from owc_embed.training.dataset import Dataset
from owc_embed.training.row_limits import compute_row_weight

_CELLS_PER_FIT = 120_000  # maximum of rows times weight per row, in one fit of the quick zoo
_MIN_ROWS = 300
_SLOW_MODELS = ("mlp", "gradient-boosting")


@dataclass(frozen=True)
class SearchLimits:
    max_rows: int  # larger tables are sampled
    split_count: int
    tuning_split_count: int  # the first splits, for feature selection, tuning and the learning curve
    variants: int  # maximum count of feature subsets, and of grid points
    slow_variants: int

    def get_variant_limit(self, model: str) -> int:
        return self.slow_variants if model in _SLOW_MODELS else self.variants


def compute_search_limits(data: Dataset, thorough: bool) -> SearchLimits:
    weight = compute_row_weight(data)
    rows = max(int(_CELLS_PER_FIT * (3 if thorough else 1) / weight), _MIN_ROWS)
    relative_size = min(rows, len(data.rows)) * weight / _CELLS_PER_FIT
    if relative_size <= 0.15:
        return SearchLimits(rows, 10, 10, 12, 9)
    if thorough:
        return SearchLimits(rows, 10, 5, 12, 9)
    return SearchLimits(rows, 5, 3, 9, 3) if relative_size <= 1.5 else SearchLimits(rows, 3, 3, 3, 3)
