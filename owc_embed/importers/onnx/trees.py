"""Lowers the three ONNX tree operators to an Ensemble, next_row onnxruntime where the standard is ambiguous."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, UnsupportedError
from owc_embed.importers.onnx.traversal import BoundNode
from owc_embed.importers.tracing.ensemble import Ensemble, FeatureTree, NodeArrays, compute_summation_error_bound
from owc_embed.importers.tracing.features import Feature, get_previous_float
from owc_embed.ir.forest import LinkFunction

TREE_OPERATORS = ("TreeEnsembleRegressor", "TreeEnsembleClassifier", "TreeEnsemble")
# Indexed by the enumeration values of TreeEnsemble.
_MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF")
_LEQ, _LT, _GTE, _GT, _EQ, _NEQ, _MEMBER, _LEAF = range(len(_MODES))
_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
_LINKS = {"NONE": LinkFunction(), "SOFTMAX": LinkFunction("softmax"), "LOGISTIC": LinkFunction("sigmoid")}


@dataclass(frozen=True)
class _NodeTable:
    """The nodes of all trees. A child is a row index, and may have several parents."""

    roots: Sequence[int]
    modes: list[int]
    features: NDArray
    thresholds: NDArray
    if_true: list[int]
    if_false: list[int]
    missing_is_true: NDArray
    members: dict[int, NDArray]
    values: NDArray[np.float64]


def lower_tree_ensemble(node: BoundNode, features: Sequence[Feature]) -> Ensemble:
    dtype = features[0].dtype
    table = _parse_tree_ensemble(node) if node.op_type == "TreeEnsemble" else _parse_legacy_ensemble(node, dtype)
    trees = [_build_tree(table, root, len(features)) for root in table.roots]
    aggregate = _get_enum_name(node.get_attribute("aggregate_function", "SUM"), _AGGREGATES)
    transform = _get_enum_name(node.get_attribute("post_transform", "NONE"), _TRANSFORMS)
    if aggregate not in ("SUM", "AVERAGE") or transform not in _LINKS:
        raise UnsupportedError(f"aggregate_function={aggregate} with post_transform={transform} is not supported")
    if aggregate == "AVERAGE":
        trees = [replace(tree, values=tree.values / len(trees)) for tree in trees]
    base_values = _get_array_attribute(node, "base_values", dtype)
    width = table.values.shape[1]
    base = np.broadcast_to(base_values if len(base_values) else 0.0, width).astype(np.float64)
    ensemble = Ensemble(
        _split_features_at_members(features, trees),
        trees,
        base,
        LinkFunction(),
        "",
        rounding_error_bound=compute_summation_error_bound(trees, base),
    )
    if node.op_type == "TreeEnsembleClassifier" and width == 1:
        return _expand_binary_score(ensemble, transform, all_positive=bool(table.values.min() >= 0))
    # onnxruntime applies no post_transform but PROBIT to a single score.
    return replace(ensemble, link=_LINKS[transform if width > 1 else "NONE"])


def _get_enum_name(value: Any, names: Sequence[str]) -> str:
    return value if isinstance(value, str) else names[value]


def _get_array_attribute(node: BoundNode, name: str, dtype: np.dtype) -> NDArray:
    return np.asarray(node.get_attribute(f"{name}_as_tensor", node.get_attribute(name, [])), dtype).ravel()


def _parse_legacy_ensemble(node: BoundNode, dtype: np.dtype) -> _NodeTable:
    """Parse TreeEnsembleRegressor or TreeEnsembleClassifier, which identify a node by (tree id, node id)."""
    trees = node.get_attribute("nodes_treeids")
    prefix = "class" if node.op_type.endswith("Classifier") else "target"
    modes = [_MODES.index(mode) for mode in node.get_attribute("nodes_modes")]
    rows = {key: row for row, key in enumerate(zip(trees, node.get_attribute("nodes_nodeids"), strict=True))}

    def get_children(name: str) -> list[int]:
        return [
            -1 if mode == _LEAF else rows[t, n]
            for mode, t, n in zip(modes, trees, node.get_attribute(name), strict=True)
        ]

    columns = np.array(node.get_attribute(f"{prefix}_ids"))
    width = node.get_attribute("n_targets") or len(
        node.get_attribute("classlabels_int64s") or node.get_attribute("classlabels_strings")
    )
    if prefix == "class" and width == 2:
        if columns.any() or len(_get_array_attribute(node, "base_values", dtype)) > 1:
            raise UnsupportedError(
                "a binary classifier must have one score, for class id 0, because runtimes disagree otherwise"
            )
        width = 1
    values = np.zeros((len(modes), width))
    leaves = [
        rows[key]
        for key in zip(node.get_attribute(f"{prefix}_treeids"), node.get_attribute(f"{prefix}_nodeids"), strict=True)
    ]
    np.add.at(values, (np.array(leaves, np.intp), columns), _get_array_attribute(node, f"{prefix}_weights", dtype))
    return _NodeTable(
        np.sort(np.unique(trees, return_index=True)[1]).tolist(),
        modes,
        np.array(node.get_attribute("nodes_featureids")),
        _get_array_attribute(node, "nodes_values", dtype),
        get_children("nodes_truenodeids"),
        get_children("nodes_falsenodeids"),
        np.array(node.get_attribute("nodes_missing_value_tracks_true") or [0] * len(modes), bool),
        {},
        values,
    )


def _parse_tree_ensemble(node: BoundNode) -> _NodeTable:
    """Parse TreeEnsemble, which stores splits and leaves separately. In the result, the leaves follow the splits."""
    modes = node.get_attribute("nodes_modes").tolist()
    weights = node.get_attribute("leaf_weights")

    def get_children(side: str) -> list[int]:
        return (
            np.array(node.get_attribute(f"nodes_{side}leafs")) * len(modes) + node.get_attribute(f"nodes_{side}nodeids")
        ).tolist()

    def pad_with_leaves(split_values: Any) -> NDArray:
        return np.pad(split_values, (0, len(weights)))

    values = np.zeros((len(modes) + len(weights), node.get_attribute("n_targets")))
    values[len(modes) + np.arange(len(weights)), node.get_attribute("leaf_targetids")] = weights
    listed = np.asarray(node.get_attribute("membership_values", []))
    sets = [part[~np.isnan(part)] for part in np.split(listed, np.flatnonzero(np.isnan(listed)))]
    return _NodeTable(
        node.get_attribute("tree_roots"),
        modes + [_LEAF] * len(weights),
        pad_with_leaves(node.get_attribute("nodes_featureids")),
        pad_with_leaves(node.get_attribute("nodes_splits")),
        get_children("true"),
        get_children("false"),
        pad_with_leaves(node.get_attribute("nodes_missing_value_tracks_true") or [0] * len(modes)).astype(bool),
        dict(zip((row for row, mode in enumerate(modes) if mode == _MEMBER), sets, strict=False)),
        values,
    )


def _build_tree(table: _NodeTable, root: int, feature_count: int) -> FeatureTree:
    rows = [root]
    first_child = []
    categories = {}
    for node, row in enumerate(rows):  # `rows` grows during iteration, so a shared child is duplicated
        first_child.append(-1 if table.modes[row] == _LEAF else len(rows))
        if len(rows) > 2 * len(table.modes):
            raise OwcError("The model is corrupt: its nodes do not form a tree.")
        if table.modes[row] in (_EQ, _NEQ, _MEMBER):
            categories[node], false_child = _collect_members(table, row)
            rows += [table.if_true[row], false_child]
        elif table.modes[row] != _LEAF:
            rows += [table.if_true[row], table.if_false[row]]
    modes = np.array([table.modes[row] for row in rows])
    first = np.array(first_child)
    thresholds = table.thresholds[rows].astype(np.float64)
    values = table.values[rows]
    if np.isnan(thresholds[modes < _EQ]).any():
        raise UnsupportedError("one of its thresholds is NaN")
    swapped = np.isin(modes, (_GTE, _GT, _NEQ))  # the true branch is the right child
    used = np.flatnonzero(values.any(axis=0)).tolist() or [0]
    return NodeArrays(
        left=first + swapped,
        right=first + ~swapped,
        feature=table.features[rows],
        threshold=np.where(np.isin(modes, (_LT, _GTE)), get_previous_float(thresholds), thresholds),
        missing_left=(table.missing_is_true[rows] | (modes == _NEQ)) != swapped,
        weight=np.zeros(len(rows)),
        values=values[:, used[0] : used[-1] + 1],
        categories=categories,
    ).build_tree(feature_count, used[0])


def _collect_members(table: _NodeTable, row: int) -> tuple[NDArray, int]:
    """Return the values that the split at `row` matches, and its false child.

    A chain of equality tests with the same true child counts as one split.
    """
    if table.modes[row] == _MEMBER:
        return table.members[row], table.if_false[row]

    def get_split_key(index: int) -> tuple[Any, ...]:
        return table.modes[index], table.features[index], table.if_true[index], table.missing_is_true[index]

    chain = [row]
    while (next_row := table.if_false[chain[-1]]) not in chain:
        if not table.modes[next_row] == table.modes[row] == _EQ or get_split_key(next_row) != get_split_key(row):
            break
        chain.append(next_row)
    return table.thresholds[chain], next_row


def _split_features_at_members(features: Sequence[Feature], trees: Sequence[FeatureTree]) -> list[Feature]:
    listed: defaultdict[int, list[float]] = defaultdict(list)
    for tree in trees:
        for split, members in tree.categories.items():
            listed[tree.feature[split]].extend(members)
    return [feature.compose(lambda values: values, listed[index]) for index, feature in enumerate(features)]


def _expand_binary_score(ensemble: Ensemble, transform: str, all_positive: bool) -> Ensemble:
    """Return scores for both classes from the score s of the second class.

    Without a `transform`, the first class has 1 − s if `all_positive`, and −s otherwise.
    """
    if transform == "LOGISTIC":
        return ensemble.expand_to_two_classes()
    trees = [replace(tree, values=tree.values * [-1, 1]) for tree in ensemble.trees]
    base = ensemble.base * [-1, 1] + [all_positive and transform == "NONE", 0]
    return replace(
        ensemble,
        trees=trees,
        base=base,
        link=_LINKS[transform],
        rounding_error_bound=ensemble.rounding_error_bound + 2.0**-24,
    )
