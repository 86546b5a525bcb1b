"""Creates rows that reach each split of a forest with its threshold, both adjacent floats and NaN."""

from array import array
from bisect import bisect_right

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir.floats import from_ordered_keys, to_ordered_keys
from owc_embed.ir.ranked import (
    NAN,
    PAST_ALL_RANKS,
    Feature,
    RankedForest,
    RankedTree,
    Ranks,
    get_nan_ranks,
    intersect_ranks,
)
from owc_embed.ir.signature import Input, Signature

RANDOM_ROW_COUNT = 256  # the first rows of the result
# Checking costs rows × trees, so past these limits only some splits are probed.
MAX_TREE_WALKS = 150_000_000
MAX_VALUES = 1 << 26


class _RankValues:
    """The values of one feature that the source model accepts, by rank."""

    def __init__(self, feature: Feature, column: Input, domain: Ranks) -> None:
        self.input = feature.input
        keys = to_ordered_keys(feature.cuts)
        low, high = to_ordered_keys([column.low, column.high])
        first = np.maximum(np.append(low, keys + 1), low)
        last = np.minimum(np.append(keys, high), high)
        self.lowest = from_ordered_keys(first).tolist()
        self.highest = from_ordered_keys(last).tolist()
        self.below_highest = from_ordered_keys(np.maximum(last - 1, first)).tolist()
        in_range = np.flatnonzero(first <= last).tolist()
        self.allowed = get_nan_ranks(domain) + intersect_ranks(domain, in_range[0], in_range[-1] + 1)

    def list_adjacent_values(self, edge: int, ranks: Ranks) -> list[tuple[int, float]]:
        """Returns (rank, value) for the values in `ranks` that are closest to `edge` on each side."""
        adjacent = []
        if below := intersect_ranks(ranks, 0, edge + 1):
            rank = below[-1] - 1
            adjacent += [(rank, value) for value in sorted({self.below_highest[rank], self.highest[rank]})]
        if above := intersect_ranks(ranks, edge + 1, PAST_ALL_RANKS):
            adjacent.append((above[0], self.lowest[above[0]]))
        return adjacent


def compute_probe_stride(ranked: RankedForest, signature: Signature) -> int:
    """Returns n such that every n-th split is probed."""
    rows = sum(3 * len(test.edges) + 1 for tree in ranked.trees for test in tree.tests)
    width = len(signature.inputs) + 4 * len(signature.outputs)
    return max(1, -(-rows * len(ranked.trees) // MAX_TREE_WALKS), -(-rows * width // MAX_VALUES))


def create_probe_rows(ranked: RankedForest, signature: Signature) -> NDArray[np.float32]:
    values = [
        _RankValues(feature, signature.inputs[feature.input], domain)
        for feature, domain in zip(ranked.features, ranked.domain, strict=True)
    ]
    background = _create_random_rows(ranked, signature, values)
    parts = [background, _create_special_rows(signature, background)]
    stride = compute_probe_stride(ranked, signature)
    for index, tree in enumerate(ranked.trees):
        probed_splits = range(index % stride, len(tree.tests), stride)
        parts.append(_create_tree_rows(tree, probed_splits, values, background[index % RANDOM_ROW_COUNT]))
    return np.concatenate(parts)


def _create_random_rows(ranked: RankedForest, signature: Signature, values: list[_RankValues]) -> NDArray[np.float32]:
    """Draws each value from those adjacent to the input's thresholds, which follow the training distribution."""
    generator = np.random.default_rng(0)
    defaults = [min(max(0.0, column.low), column.high) for column in signature.inputs]
    rows = np.tile(np.array(defaults, np.float32), (RANDOM_ROW_COUNT, 1))
    for feature, rank_values in zip(ranked.features, values, strict=True):
        column = signature.inputs[feature.input]
        if column.only is not None:
            choices = np.array(column.only or [np.nan])
        elif column.categories is not None:
            choices = np.arange(-1, len(column.categories))
        else:
            choices = np.array(rank_values.highest[:-1] + rank_values.lowest[1:] or [defaults[feature.input]])
        rows[:, feature.input] = generator.choice(choices.clip(column.low, column.high), RANDOM_ROW_COUNT)
    return rows


def _create_special_rows(signature: Signature, background: NDArray[np.float32]) -> NDArray[np.float32]:
    min_subnormal = float(from_ordered_keys(1))
    rows = [background[0]]
    for index, column in enumerate(signature.inputs):
        specials = [column.low, column.high, 0.0, -0.0, min_subnormal, -min_subnormal]
        specials = [v for v in specials if column.low <= v <= column.high and (column.only is None or v in column.only)]
        for value in specials + [np.nan, -np.nan] * column.accepts_missing:
            rows.append(background[len(rows) % RANDOM_ROW_COUNT].copy())
            rows[-1][index] = value
    return np.array(rows)


def _create_tree_rows(
    tree: RankedTree, probed_splits: range, values: list[_RankValues], start: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Varies the tested input of a row that reaches each split. Two of the results are reused for its children."""
    flat = array("f")
    pending = [(tree.root, tuple(rank_values.allowed for rank_values in values), array("f", start.tobytes()))]
    while pending:
        node, box, row = pending.pop()
        if node < 0:
            continue
        test = tree.tests[node]
        rank_values = values[test.feature]
        ranks = box[test.feature]
        probes = [probe for edge in test.edges for probe in rank_values.list_adjacent_values(edge, ranks)]
        if get_nan_ranks(ranks):
            probes.append((NAN[0], np.nan))
        for _, value in probes if node in probed_splits else ():
            row[rank_values.input] = value
            flat.extend(row)
        for child, side in zip((tree.left[node], tree.right[node]), test.partition_ranks(box), strict=True):
            if child >= 0 and side:
                row = row[:]
                row[rank_values.input] = next(value for rank, value in probes if bisect_right(side, rank) & 1)
                pending.append((child, test.constrain_box(box, side), row))
    return np.frombuffer(flat, np.float32).reshape(-1, len(start))
