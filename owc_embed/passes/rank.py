"""Replaces float thresholds by ranks, and drops the branches that no input can take."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir.floats import from_ordered_keys, to_ordered_keys
from owc_embed.ir.forest import Forest, Tree
from owc_embed.ir.ranked import NAN, Box, Feature, RankedForest, RankedTree, RankTest
from owc_embed.ir.signature import Input


def rank_forest(forest: Forest) -> RankedForest:
    inputs = forest.signature.inputs
    features = _collect_features(forest)
    guards = tuple(
        _create_guard(index, feature, inputs[feature.input])
        for index, feature in enumerate(features)
        if inputs[feature.input].is_guarded
    )
    domain: Box = tuple((*NAN, 0, feature.rank_count) for feature in features)
    for guard in guards:
        domain = guard.constrain_box(domain, guard.partition_ranks(domain)[0])
    trees = tuple(_prune_tree(tree, _convert_splits(tree, features, inputs), domain) for tree in forest.trees)
    return RankedForest(features, trees, guards, domain)


def _compute_guard_thresholds(column: Input) -> NDArray[np.float32]:
    """Returns the thresholds that separate the accepted values of `column` from the rejected ones."""
    if column.is_bounded:
        limits = np.array([column.low, column.high])
        return from_ordered_keys((to_ordered_keys(limits) - [1, 0])[np.isfinite(limits)])
    keys = to_ordered_keys(column.only or ())
    edges, counts = np.unique(np.concatenate([keys - 1, keys]), return_counts=True)
    return from_ordered_keys(edges[counts == 1])


def _list_threshold_inputs(tree: Tree) -> NDArray[np.int32]:
    return np.repeat(tree.input, np.diff(tree.cut_start))


def _collect_features(forest: Forest) -> tuple[Feature, ...]:
    thresholds = np.concatenate([np.empty(0, np.float32), *(tree.cuts for tree in forest.trees)])
    input_indices = np.concatenate([np.empty(0, np.int32), *(_list_threshold_inputs(tree) for tree in forest.trees)])
    tested = {int(index) for tree in forest.trees for index in np.unique(tree.input)}
    return tuple(
        Feature(index, np.union1d(thresholds[input_indices == index], _compute_guard_thresholds(column)))
        for index, column in enumerate(forest.signature.inputs)
        if index in tested or column.is_guarded
    )


def _create_guard(index: int, feature: Feature, column: Input) -> RankTest:
    max_rank = len(feature.cuts)
    if column.only is None and not column.is_bounded:
        return RankTest(index, (max_rank,), column.accepts_missing)
    edges = np.searchsorted(feature.cuts, _compute_guard_thresholds(column)).tolist()
    if column.is_bounded and column.low == -np.inf:  # a redundant edge, as every range guard is a set test
        return RankTest(index, (*edges, max_rank), column.accepts_missing)
    # An edge below rank 0 swaps the sides, so that the allowed values go left.
    return RankTest(index, (-1, *edges), column.accepts_missing)


def _convert_splits(tree: Tree, features: Sequence[Feature], inputs: Sequence[Input]) -> list[RankTest]:
    feature_indices = {feature.input: index for index, feature in enumerate(features)}
    input_indices = _list_threshold_inputs(tree)
    ranks = np.empty(len(input_indices), np.int64)
    for input_index in np.unique(input_indices):
        ranks[input_indices == input_index] = np.searchsorted(
            features[feature_indices[input_index]].cuts, tree.cuts[input_indices == input_index]
        )
    edges = ranks.tolist()
    starts = tree.cut_start.tolist()
    return [
        RankTest(
            feature_indices[input_index],
            tuple(edges[starts[split] : starts[split + 1]]) or (len(features[feature_indices[input_index]].cuts),),
            missing_left and inputs[input_index].accepts_missing,
        )
        for split, (input_index, missing_left) in enumerate(
            zip(tree.input.tolist(), tree.missing_left.tolist(), strict=True)
        )
    ]


def _prune_tree(tree: Tree, tests: Sequence[RankTest], domain: Box) -> RankedTree:
    pruned = RankedTree([], [], [], [], [])
    lefts = tree.left.tolist()
    rights = tree.right.tolist()
    left_fractions = tree.left_share.tolist()
    pending = [(0 if tests else ~0, domain, [0], 0)]
    while pending:
        node, box, parent_side, parent = pending.pop()
        if node < 0:
            parent_side[parent] = ~len(pruned.leaves)
            pruned.leaves.append(~node)
            continue
        test = tests[node]
        left, right = test.partition_ranks(box)
        if not left or not right:
            pending.append((lefts[node] if left else rights[node], box, parent_side, parent))
            continue
        parent_side[parent] = split = len(pruned.tests)
        pruned.tests.append(test)
        pruned.left.append(0)
        pruned.right.append(0)
        pruned.left_share.append(left_fractions[node])
        pending.append((rights[node], test.constrain_box(box, right), pruned.right, split))
        pending.append((lefts[node], test.constrain_box(box, left), pruned.left, split))
    return pruned
