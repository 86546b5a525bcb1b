"""Categorical features and splits of scikit-learn's decision trees and forests."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, UnsupportedError
from owc_embed.importers.sklearn.encoding import trace_encoder
from owc_embed.importers.tracing.ensemble import NodeArrays, decode_bitset
from owc_embed.importers.tracing.features import FeatureTable

# Values of a node's `split_kind`.
_NUMERIC_SPLIT = 0
_BITSET_SPLIT = 1
_HASH_SPLIT = 2


def encode_categorical_features(model: Any, table: FeatureTable) -> FeatureTable:
    """Replace each categorical column of `table` with its ordinal code. An unseen category becomes NaN."""
    if model.is_categorical_ is None:
        return table
    if model._categorical_encoder is None:
        raise UnsupportedError(
            f"This {type(model).__name__} is a member of a forest with categorical_features, and only the forest "
            "stores the categories. Export the forest."
        )
    columns = np.flatnonzero(model.is_categorical_).tolist()
    encoded = trace_encoder(model._categorical_encoder, table.select_columns(columns))
    by_column = dict(zip(columns, encoded.features, strict=True))
    return FeatureTable([by_column.get(column, feature) for column, feature in enumerate(table.features)])


def add_categorical_splits(
    nodes: NodeArrays, records: NDArray[np.void], category_counts: NDArray[np.intp]
) -> NodeArrays:
    """Return `nodes` with the category sets of the node array `records`.

    A set lists only codes that reach its node and do not follow NaN, with the children swapped where NaN goes left.
    Each listed code costs up to two thresholds in the export, and a hash split assigns half of all codes to each side.
    """
    is_split = nodes.left >= 0
    split_kinds = records["split_kind"]
    if unknown_kinds := set(split_kinds[is_split].tolist()) - {_NUMERIC_SPLIT, _BITSET_SPLIT, _HASH_SPLIT}:
        raise UnsupportedError(f"A scikit-learn tree has split_kind={min(unknown_kinds)}, which is not supported.")
    is_categorical = is_split & (split_kinds != _NUMERIC_SPLIT)
    if not is_categorical.any():
        return nodes
    all_codes = {column: np.arange(count) for column, count in enumerate(category_counts) if count >= 0}
    if not np.isin(nodes.feature[is_categorical], list(all_codes)).all():
        raise OwcError("The model is corrupt: a categorical split tests a feature that has no categories.")

    categories = {}
    reachable_by_node: dict[int, dict[int, NDArray[np.intp]]] = {}
    for node in np.flatnonzero(is_split).tolist():  # a parent precedes its children
        reachable = reachable_by_node.pop(node, all_codes)
        left_reachable = reachable
        right_reachable = reachable
        if is_categorical[node]:
            column = int(nodes.feature[node])
            codes = reachable[column]
            goes_left = _route_codes(codes, split_kinds[node], records["left_cat_bitset"][node])
            categories[node] = codes[goes_left != nodes.missing_left[node]]
            left_reachable = reachable | {column: codes[goes_left]}
            right_reachable = reachable | {column: codes[~goes_left]}
        reachable_by_node[int(nodes.left[node])] = left_reachable
        reachable_by_node[int(nodes.right[node])] = right_reachable

    is_swapped = is_categorical & (nodes.missing_left != 0)
    return replace(
        nodes,
        left=np.where(is_swapped, nodes.right, nodes.left),
        right=np.where(is_swapped, nodes.left, nodes.right),
        missing_left=np.where(is_swapped, 0, nodes.missing_left),
        categories=categories,
    )


def _route_codes(codes: NDArray[np.intp], split_kind: int, bitset: NDArray[np.uint32]) -> NDArray[np.bool_]:
    """Return whether each of `codes` goes left. A hash split stores its seed in the first word of `bitset`."""
    if split_kind == _BITSET_SPLIT:
        return np.isin(codes, decode_bitset(bitset))
    state = codes.astype(np.uint32) ^ bitset[0]
    for shift, multiplier in ((16, 0x7FEB352D), (15, 0x846CA68B)):  # the lowbias32 hash
        state = (state ^ (state >> shift)) * np.uint32(multiplier)
    return ((state ^ (state >> 16)) & 1).astype(bool)
