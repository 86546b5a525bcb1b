"""Converts splits on preprocessed features to thresholds on raw inputs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from owc_embed.importers.tracing.ensemble import Ensemble
from owc_embed.importers.tracing.features import Feature, Keys, Values, concatenate_ranges
from owc_embed.ir.floats import from_ordered_keys
from owc_embed.ir.forest import Tree


class _SplitThresholds(NamedTuple):
    """The raw-input thresholds of `splits`, which are indexed across all trees of the ensemble."""

    splits: NDArray[np.intp]
    counts: NDArray[np.intp]
    keys: Keys  # concatenated; `counts` gives the number for each split
    lowest_left: NDArray[np.bool_]  # whether the lowest input is routed left
    nan_left: NDArray[np.bool_]


def fold_preprocessing(ensemble: Ensemble) -> tuple[Tree, ...]:
    if not ensemble.trees:
        return ()
    first_split = np.cumsum([0] + [len(tree.feature) for tree in ensemble.trees])
    groups = list(_compute_raw_thresholds(ensemble, first_split))
    counts = np.zeros(first_split[-1], np.intp)
    lowest_left = np.zeros(first_split[-1], bool)
    nan_left = np.zeros(first_split[-1], bool)
    for group in groups:
        counts[group.splits] = group.counts
        lowest_left[group.splits] = group.lowest_left
        nan_left[group.splits] = group.nan_left
    threshold_offsets = np.concatenate([[0], np.cumsum(counts)])
    raw_thresholds = np.zeros(threshold_offsets[-1], np.float32)
    for group in groups:
        raw_thresholds[concatenate_ranges(threshold_offsets[group.splits], group.counts)] = from_ordered_keys(
            group.keys
        )

    inputs = np.array([feature.source.index for feature in ensemble.features], np.int32)
    trees = []
    for tree, start, stop in zip(ensemble.trees, first_split, first_split[1:], strict=False):
        # The IR routes the lowest input left. A split that routes it right has its children swapped.
        keeps_child_order = lowest_left[start:stop]
        trees.append(
            Tree(
                input=inputs[tree.feature],
                cut_start=(threshold_offsets[start : stop + 1] - threshold_offsets[start]).astype(np.int32),
                cuts=raw_thresholds[threshold_offsets[start] : threshold_offsets[stop]],
                missing_left=nan_left[start:stop] == keeps_child_order,
                left=np.where(keeps_child_order, tree.left, tree.right),
                right=np.where(keeps_child_order, tree.right, tree.left),
                left_share=np.where(keeps_child_order, tree.left_fraction, 1 - tree.left_fraction),
                values=tree.values,
                first_margin=tree.first_margin,
            )
        )
    return tuple(trees)


def _compute_raw_thresholds(ensemble: Ensemble, first_split: NDArray[np.intp]) -> Iterator[_SplitThresholds]:
    feature_indices = np.concatenate([tree.feature for tree in ensemble.trees])
    thresholds = np.concatenate([tree.threshold for tree in ensemble.trees])
    missing_left = np.concatenate([tree.missing_left for tree in ensemble.trees])
    categories = {
        start + split: members
        for tree, start in zip(ensemble.trees, first_split, strict=False)
        for split, members in tree.categories.items()
    }
    is_categorical = np.isin(np.arange(len(feature_indices)), list(categories))
    group = feature_indices * 4 + is_categorical * 2 + missing_left
    order = np.argsort(group, kind="stable")
    for splits in np.split(order, np.flatnonzero(np.diff(group[order])) + 1) if len(order) else ():
        feature = ensemble.features[feature_indices[splits[0]]]
        goes_left = bool(missing_left[splits[0]])
        if is_categorical[splits[0]]:
            yield _fold_categorical_splits(feature, splits, [categories[split] for split in splits], goes_left)
        else:
            yield _fold_numeric_splits(feature, splits, thresholds[splits], goes_left)


def _fold_numeric_splits(
    feature: Feature, splits: NDArray[np.intp], thresholds: Values, missing_left: bool
) -> _SplitThresholds:
    distinct, threshold_indices = np.unique(thresholds, return_inverse=True)
    crossings = feature.find_crossings(distinct, missing_left)
    counts = np.bincount(crossings.threshold, minlength=len(distinct))
    keys = crossings.key[concatenate_ranges((np.cumsum(counts) - counts)[threshold_indices], counts[threshold_indices])]
    nan_value = _evaluate_nan_input(feature)
    nan_left = np.where(np.isnan(nan_value), missing_left, nan_value <= thresholds)
    return _SplitThresholds(splits, counts[threshold_indices], keys, crossings.starts_left[threshold_indices], nan_left)


def _fold_categorical_splits(
    feature: Feature, splits: NDArray[np.intp], categories: list[NDArray[np.intp]], missing_left: bool
) -> _SplitThresholds:
    """`feature` must be constant on each segment."""
    keys, values = feature.compute_segments()
    codes = np.append(values[:, 0], _evaluate_nan_input(feature))
    left = np.array([np.isin(codes, members) for members in categories])
    left[:, np.isnan(codes)] = missing_left
    changes = np.diff(left[:, :-1], axis=1)
    return _SplitThresholds(splits, changes.sum(axis=1), keys[np.nonzero(changes)[1], 1], left[:, 0], left[:, -1])


def _evaluate_nan_input(feature: Feature) -> float:
    return feature.evaluate_missing() if feature.source.accepts_missing else np.nan
