"""Detects target leakage, such as a received power among the features of a path loss.

An exact relation does not identify the cause: y = 2a + b may be the true model of a simulation. But inputs are set
independently, whereas a feature derived from the target shares its causes. So a leak is confirmed only if the relation
is exact, the feature alone nearly determines the target, and columns outside the relation also predict the target. A
relation is tested on the rows where its columns have values, and tolerates outliers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.preprocessing import PolynomialFeatures

from owc_embed.training.dataset import Dataset
from owc_embed.training.estimator_config import EstimatorConfig
from owc_embed.training.fitting import fit_estimator, predict_outputs
from owc_embed.training.robust import (
    MIN_ROWS,
    ROWS_PER_FEATURE,
    compute_rank_correlation,
    find_linear_terms,
    find_rank_inliers,
    is_monotone,
    standardize_columns,
)
from owc_embed.training.splits import sample_rows, split_randomly
from owc_embed.training.summary import RelationKind

_MAX_ROWS = 2000
_MAX_FEATURES = 200
_MIN_CORRELATION = 0.25  # of ranks; the tolerated outliers leave more than this of a monotone relation
_NEAR_CORRELATION = 0.995  # rank correlation
_DOMINANT_R2 = 0.9  # R² of one member of a linear relation alone
_EXPLAINED_R2 = 0.2  # R² of the columns outside a relation


@dataclass(frozen=True)
class Leak:
    target: str
    features: tuple[str, ...]
    kind: RelationKind
    left_out: tuple[str, ...] = ()


def detect_leaks(data: Dataset, may_drop: bool) -> tuple[list[int], list[Leak]]:
    """Returns the columns to keep and the detected leaks. Without `may_drop`, all columns are kept."""
    data = sample_rows(data, _MAX_ROWS, 0)
    kept = list(range(len(data.features)))
    leaks = list[Leak]()
    while True:
        remaining = data.select_columns(kept)
        relations = list(_find_relations(remaining))
        confirmed = _confirm_leaks(remaining, relations) if may_drop else set()
        for output, columns, kind in relations:
            if not confirmed or confirmed & set(columns):
                names = tuple(remaining.features[i].name for i in columns)
                dropped = tuple(remaining.features[i].name for i in columns if i in confirmed)
                leaks.append(Leak(data.targets[output], names, kind, dropped))
        if not confirmed:
            return kept, leaks
        kept = [column for i, column in enumerate(kept) if i not in confirmed]


Relation = tuple[int, list[int], RelationKind]  # a target index, the columns that determine it, and how


def _find_relations(data: Dataset) -> Iterator[Relation]:
    columns = range(len(data.features))
    unscaled = data.unscale_targets(data.target_values, is_truth=True)
    for output, y in enumerate(data.target_values.reshape(len(data.rows), -1).T):
        kinds = {i: kind for i in columns if (kind := _classify_relation(data, i, y))}
        exact = [i for i, kind in kinds.items() if kind != "near"]
        numeric = [i for i in columns if data.features[i].categories is None and i not in exact]
        members = _find_linear_members(data.rows, numeric, y) if data.labels is None else []
        if not members and output in data.log_floors:
            members = _find_linear_members(data.rows, numeric, unscaled[:, output])
        if members:
            yield output, members, "linear"
        yield from ((output, [i], kind) for i, kind in kinds.items() if i not in members)


def _classify_relation(data: Dataset, column: int, y: NDArray) -> RelationKind | None:
    present = ~np.isnan(data.rows[:, column])
    x = data.rows[present, column]
    y = y[present]
    x_count = len(np.unique(x))
    y_count = len(np.unique(y))
    if len(x) < MIN_ROWS or min(x_count, y_count) < 2:
        return None
    mode_count = np.unique(y, return_counts=True)[1].max()
    # Values must repeat, or any two columns of distinct numbers would pair up.
    repeats = x_count <= len(x) // ROWS_PER_FEATURE and len(x) - mode_count >= ROWS_PER_FEATURE
    if x_count == y_count and repeats and len(np.unique(np.column_stack([x, y]), axis=0)) == x_count:
        return "relabelled"
    if data.features[column].categories is not None:
        return None
    if data.labels is not None:
        return "near" if _is_separating(x, y) else None
    if abs(compute_rank_correlation(x, y)) < _MIN_CORRELATION:
        return None
    inliers = find_rank_inliers(x, y)
    if abs(compute_rank_correlation(x[inliers], y[inliers])) < _NEAR_CORRELATION:
        return None
    return "monotone" if is_monotone(x, y) else "near"


def _is_separating(x: NDArray, classes: NDArray) -> bool:
    """Tests whether `classes`, sorted by `x`, changes hardly more often than the minimum of class count - 1."""
    shuffled = np.random.default_rng(0).permutation(len(x))  # so that equal values do not keep the table's order
    random_changes, changes = (
        np.count_nonzero(np.diff(classes[order])) for order in (shuffled, np.lexsort((shuffled, x)))
    )
    min_changes = len(np.unique(classes)) - 1
    return bool(random_changes >= min_changes + MIN_ROWS and changes <= min_changes + 0.01 * random_changes)


def _find_linear_members(rows: NDArray, columns: Sequence[int], y: NDArray) -> list[int]:
    """Return the `columns` of which `y` is a linear function.

    Columns with missing values are candidates while enough complete rows remain, the most correlated first.
    """
    present = ~np.isnan(rows)
    usable = [i for i in columns if present[:, i].sum() >= 2 * ROWS_PER_FEATURE]
    usable.sort(key=lambda i: -abs(compute_rank_correlation(rows[present[:, i], i], y[present[:, i]])))
    previous_candidates: list[int] = []
    for min_complete_fraction in (0.5, 0):  # first without the columns that would cost most of the rows
        candidates: list[int] = []
        complete = np.ones(len(rows), bool)
        for column in usable[:_MAX_FEATURES]:
            required = max(ROWS_PER_FEATURE * (len(candidates) + 2), min_complete_fraction * complete.sum())
            if not candidates or (complete & present[:, column]).sum() >= required:
                candidates.append(column)
                complete &= present[:, column]
        if candidates != previous_candidates:
            members = sorted(candidates[i] for i in find_linear_terms(rows[:, candidates], y))
            if members and find_linear_terms(rows[:, members], y):  # on all the rows where the members have values
                return members
        previous_candidates = candidates
    return []


def _confirm_leaks(data: Dataset, relations: Sequence[Relation]) -> set[int]:
    confirmed: set[int] = set()
    for output in range(len(data.targets)):
        exact = [(columns, kind) for target, columns, kind in relations if target == output and kind != "near"]
        single_columns = [columns[0] for columns, kind in exact if kind != "linear"]
        members = single_columns or [i for columns, _ in exact for i in columns]
        suspects = single_columns or [
            i for i in members if _compute_squared_correlation(data, i, output) >= _DOMINANT_R2
        ]
        if suspects and _compute_r2_without(data, members, output) >= _EXPLAINED_R2:
            confirmed.update(suspects)
    return confirmed if len(confirmed) < len(data.features) else set()


def _compute_squared_correlation(data: Dataset, column: int, output: int) -> float:
    """Return the R² of one column alone, without the outliers."""
    present = ~np.isnan(data.rows[:, column])
    x = data.rows[present, column]
    y = data.target_values[present, output]
    inliers = find_rank_inliers(x, y)
    return compute_rank_correlation(x[inliers], y[inliers]) ** 2


def _compute_r2_without(data: Dataset, members: list[int], output: int) -> float:
    """Returns the R² of a forest on the columns that are not in `members` and not computed from them."""
    complete = ~np.isnan(data.rows[:, members]).any(axis=1)
    if not complete.any():
        return 0
    terms = data.rows[complete][:, members]
    if len(members) <= 10:
        terms = PolynomialFeatures(2).fit_transform(standardize_columns(terms))
    independent_columns = [
        i
        for i, column in enumerate(data.rows[complete].T)
        if i not in members and not (len(np.unique(column)) > terms.shape[1] and find_linear_terms(terms, column))
    ]
    data = _convert_to_ranks(data)
    validation_mask = split_randomly(data, 0.5, 0)
    if not independent_columns or validation_mask.sum() < MIN_ROWS:
        return 0
    others = data.select_columns(independent_columns[:_MAX_FEATURES])
    forest = fit_estimator(EstimatorConfig("extra-trees", min_leaf=2), others.select_rows(~validation_mask))
    output_columns = slice(None) if data.labels is not None else [output]
    truth = data.outputs[validation_mask][:, output_columns]
    predicted = predict_outputs(forest, others.rows[validation_mask])[:, output_columns]
    return float(1 - np.mean((predicted - truth) ** 2) / max(truth.var(axis=0).mean(), np.finfo(float).tiny))


def _convert_to_ranks(data: Dataset) -> Dataset:
    """Replace numeric features and targets by their ranks, so that outliers do not dominate a fit or its error."""
    is_numeric = [feature.categories is None for feature in data.features]
    rows = np.where(is_numeric, rankdata(data.rows, axis=0, nan_policy="omit"), data.rows).astype(np.float32)
    return replace(
        data, rows=rows, target_values=data.target_values if data.labels else rankdata(data.target_values, axis=0)
    )
