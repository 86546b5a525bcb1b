"""Tests for monotone and linear relations that tolerate missing values and a fraction of outliers."""

from bisect import bisect_right

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

MIN_INLIER_FRACTION = 0.85
MIN_ROWS = 20
ROWS_PER_FEATURE = 5  # with fewer, a fit can be exact by chance
_EXACT_TOLERANCE = 2e-3  # relative to the target's standard deviation; allows for cells rounded to a few digits
_MAX_REFITS = 12


def compute_rank_correlation(x: NDArray, y: NDArray) -> float:
    """Return Spearman's correlation, or 0 if `x` or `y` is constant."""
    return float(np.corrcoef(rankdata(x), rankdata(y))[0, 1]) if np.ptp(x) and np.ptp(y) else 0.0


def compute_rank_distances(x: NDArray, y: NDArray) -> NDArray[np.float64]:
    """Return each row's absolute difference in rank, with `y` reversed if it falls as `x` rises."""
    return np.abs(rankdata(x) - rankdata(y if compute_rank_correlation(x, y) >= 0 else -y))


def find_rank_inliers(x: NDArray, y: NDArray) -> NDArray[np.intp]:
    """Return the indices of the rows whose rank distance is ordinary, or of all rows if too few are."""
    inliers = np.arange(len(x))
    for _ in range(3):
        distances = compute_rank_distances(x[inliers], y[inliers])
        inliers = inliers[distances <= max(5 * np.median(distances), 0.05 * len(x))]
    is_enough = len(inliers) >= MIN_INLIER_FRACTION * len(x) and len(np.unique(y[inliers])) >= MIN_ROWS
    return inliers if is_enough else np.arange(len(x))


def is_monotone(x: NDArray, y: NDArray) -> bool:
    """Test whether `y` is a monotone function of `x`, except on outliers. Small noise does not count as outliers."""
    ascending_y = y if compute_rank_correlation(x, y) >= 0 else -y
    order = np.lexsort((ascending_y, x))
    inliers = order[_find_longest_ascending_run(ascending_y[order].tolist())]
    if len(inliers) == len(x):
        return True
    if len(inliers) < MIN_INLIER_FRACTION * len(x) or min(len(np.unique(each[inliers])) for each in (x, y)) < MIN_ROWS:
        return False
    return bool(np.delete(compute_rank_distances(x, y), inliers).mean() > 0.05 * len(x))


def _find_longest_ascending_run(values: list[float]) -> list[int]:
    """Return the indices of a longest non-decreasing subsequence, last first."""
    tails: list[int] = []
    predecessors = []
    for index, value in enumerate(values):
        length = bisect_right(tails, value, key=values.__getitem__)
        predecessors.append(tails[length - 1] if length else -1)
        tails[length : length + 1] = [index]
    indices = [tails[-1]]
    while predecessors[indices[-1]] >= 0:
        indices.append(predecessors[indices[-1]])
    return indices


def standardize_columns(values: NDArray, reference_rows: NDArray | slice = slice(None)) -> NDArray[np.float64]:
    """Standardize `values` with the mean and deviation of `reference_rows`. Constant columns become 0."""
    reference = values[reference_rows].astype(np.float64)
    return (values - reference.mean(axis=0)) / np.where(np.ptp(reference, axis=0) > 0, reference.std(axis=0), np.inf)


def find_linear_terms(rows: NDArray, y: NDArray) -> list[int]:
    """Return the columns of `rows` of which `y` is a linear function except on outliers; empty if there are none."""
    complete = ~np.isnan(rows).any(axis=1) & ~np.isnan(y)
    if not rows.shape[1] or complete.sum() < ROWS_PER_FEATURE * (rows.shape[1] + 1):
        return []
    rows = rows[complete]
    y = y[complete]
    if terms := _fit_trimmed(rows, y, np.arange(len(y))):
        return terms
    # Outliers with high leverage capture a fit that starts from all rows. They disagree in rank, or are extreme.
    strongest = max(rows.T, key=lambda column: abs(compute_rank_correlation(column, y)))
    agreeing = np.argsort(compute_rank_distances(strongest, y), kind="stable")[: int(0.7 * len(y))]
    table = np.column_stack([rows, y]).astype(np.float64)
    low, high = np.quantile(table, [0.15, 0.85], axis=0)
    margin = np.where(high > low, 3 * (high - low), np.inf)
    in_range = np.flatnonzero(((table >= low - margin) & (table <= high + margin)).all(axis=1))
    start = np.intersect1d(agreeing, in_range)
    return _fit_trimmed(rows, y, start) if len(start) > rows.shape[1] + 1 else []


def _fit_trimmed(rows: NDArray, y: NDArray, inliers: NDArray[np.intp]) -> list[int]:
    """Run least trimmed squares from `inliers`, and return the columns with a weight if the fit becomes exact."""
    inlier_count = int(np.ceil(MIN_INLIER_FRACTION * len(y)))
    previous_error = np.inf
    for _ in range(_MAX_REFITS):
        features = standardize_columns(rows, inliers)
        target = standardize_columns(y, inliers)
        weights = np.linalg.lstsq(features[inliers], target[inliers], rcond=1e-6)[0]
        residuals = np.abs(features @ weights - target)
        if len(inliers) >= inlier_count:
            error = np.sqrt(np.mean(residuals[inliers] ** 2))
            has_variety = len(inliers) == len(y) or len(np.unique(y[inliers])) >= MIN_ROWS
            if error < _EXACT_TOLERANCE and has_variety:
                return np.flatnonzero(np.abs(weights) > _EXACT_TOLERANCE).tolist()
            if error > 0.9 * previous_error:
                break
            previous_error = error
        inliers = np.argsort(residuals, kind="stable")[:inlier_count]
    return []
