"""Deterministic subsampling of test vectors."""

import numpy as np
from numpy.typing import NDArray


def select_evenly_spaced(row_count: int, max_count: int) -> NDArray[np.intp]:
    """Returns up to `max_count` sorted indices below `row_count`, and at least one unless `row_count` is 0."""
    return np.unique(np.linspace(0, row_count - 1, min(row_count, max(max_count, 1))).astype(np.intp))
