"""The batch layout for the host: uniform nodes, so that several rows descend a tree in parallel without branches."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.forest.leaves import LeafTree, Leaves
from owc_embed.backends.c.forest.search import compute_threshold_keys
from owc_embed.backends.c.forest.sets import Comparison, build_comparison_tree
from owc_embed.ir.ranked import RankedForest, RankTest

_INFINITY_KEY = 0x7F800000  # the key of +inf; a NaN that goes right has a higher one
_LEAF_KEY = 0x7FFFFFFF
_BLOCK_BYTES = 96 << 10  # keys and sums of one block of rows, which stay in cache while all trees run
_NODE_WORDS = 4
LANE_COUNT = 8


@dataclass(frozen=True)
class BatchLayout:
    nodes: NDArray[np.int64]  # (key, slot, left, right); a leaf has itself as `left` and its value as `right`
    trees: list[tuple[int, int, int]]  # (root offset, first sum, mean leaf depth)
    rows: NDArray[np.int64] | None
    start: NDArray[np.int64]
    block_rows: int


def plan_batch(ranked: RankedForest, leaves: Leaves, input_count: int) -> BatchLayout:
    rows = None
    if leaves.width > 1 and leaves.trees:
        leaves, rows = leaves.extract_leaf_table()
    keys = [[*compute_threshold_keys(feature.cuts).tolist(), _INFINITY_KEY] for feature in ranked.features]
    nodes: list[tuple[int, int, int, int]] = []
    trees = []
    for group in leaves.groups:
        for tree in group.trees:
            trees.append((_NODE_WORDS * len(nodes), group.first, _estimate_mean_depth(tree)))
            _append_tree(nodes, tree, keys)
    row_bytes = 4 * (2 * len(keys) + len(leaves.start) + input_count)
    block_rows = min(max(_BLOCK_BYTES // row_bytes // LANE_COUNT, 1), 128) * LANE_COUNT
    return BatchLayout(np.array(nodes, np.int64).reshape(-1, 4), trees, rows, leaves.start, block_rows)


def _estimate_mean_depth(tree: LeafTree) -> int:
    visit_probabilities = tree.shape.compute_visit_fractions()
    return round(sum(visit_probabilities[node] for node in range(len(tree.shape.tests))))


def _append_tree(nodes: list[tuple[int, int, int, int]], tree: LeafTree, keys: list[list[int]]) -> None:
    shape = tree.shape
    first = len(nodes)
    first_leaf = first + len(shape.tests)
    nodes += [(0, 0, 0, 0)] * len(shape.tests)
    nodes += [
        (_LEAF_KEY, 0, _NODE_WORDS * (first_leaf + leaf), value)
        for leaf, value in enumerate(tree.values[:, 0].tolist())
    ]

    def create_node(test: RankTest, left: int, right: int) -> tuple[int, int, int, int]:
        slot = 2 * test.feature + (not test.missing_left)
        return keys[test.feature][test.edges[0]], slot, _NODE_WORDS * left, _NODE_WORDS * right

    def append_comparison(compare: Comparison | bool, left: int, right: int) -> int:
        if isinstance(compare, bool):
            return left if compare else right
        nodes.append(
            create_node(
                compare.test,
                append_comparison(compare.left, left, right),
                append_comparison(compare.right, left, right),
            )
        )
        return len(nodes) - 1

    for split, (test, *children) in enumerate(zip(shape.tests, shape.left, shape.right, strict=True)):
        left, right = (first + child if child >= 0 else first_leaf + ~child for child in children)
        if test.is_set:
            append_comparison(build_comparison_tree(test), left, right)
            nodes[first + split] = nodes.pop()
        else:
            nodes[first + split] = create_node(test, left, right)
