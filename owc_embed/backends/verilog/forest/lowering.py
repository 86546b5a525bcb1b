"""Lowers an integer forest to tests on input keys and non-negative leaf values."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from owc_embed.backends.verilog.forest.inputs import InputEncoding
from owc_embed.ir.integer_forest import IntegerForest
from owc_embed.ir.ranked import Box, RankedTree, Ranks, RankTest, get_nan_ranks


class KeyTest(NamedTuple):
    """Selects the right child if the key exceeds an odd number of `thresholds`. Every key exceeds -1."""

    input_index: int
    thresholds: tuple[int, ...]
    missing_right: bool | None  # None if the input cannot be NaN


@dataclass(frozen=True)
class KeyTree:
    """Nodes are numbered as in `Tree`. Value i of a leaf is added to sum `first_sum` + i."""

    tests: list[KeyTest]
    children: list[list[int]]
    leaves: list[list[int]]
    first_sum: int

    @property
    def root(self) -> int:
        return 0 if self.tests else ~0

    @property
    def leaf_maxima(self) -> list[int]:
        return [max(column) for column in zip(*self.leaves, strict=True)]

    def iter_leaf_depths(self) -> Iterator[int]:
        depths = {self.root: 0}
        for node, children in enumerate(self.children):
            depths |= dict.fromkeys(children, depths[node] + 1)
        return (depth for node, depth in depths.items() if node < 0)


@dataclass(frozen=True)
class KeyForest:
    """Sum i of the C export is offsets[i] plus the leaf values. One additional sum counts the rejected inputs."""

    trees: list[KeyTree]
    offsets: list[int]
    encoding: InputEncoding

    @property
    def split_count(self) -> int:
        return sum(len(tree.tests) for tree in self.trees if tree.first_sum < len(self.offsets))

    @property
    def sum_maxima(self) -> list[int]:
        maxima = [0] * (len(self.offsets) + 1)
        for tree in self.trees:
            for index, maximum in enumerate(tree.leaf_maxima, tree.first_sum):
                maxima[index] += maximum
        return maxima


def lower_forest(forest: IntegerForest, encoding: InputEncoding) -> KeyForest:
    """Also removes the branches that no input in `encoding` can reach, and the trees that are constant."""
    ranked = forest.ranked
    max_key = (1 << encoding.bits) - 1
    port_ranks = [encoding.find_representable_ranks(feature) for feature in ranked.features]
    domain = tuple(map(_intersect_ranks, port_ranks, ranked.domain, strict=False))
    edge_keys = [[*encoding.convert_thresholds(feature.cuts), max_key, -1] for feature in ranked.features]

    def lower_test(test: RankTest, ranks: Ranks) -> KeyTest:
        counts = Counter(edge_keys[test.feature][edge] for edge in test.edges)
        thresholds = tuple(key for key, count in counts.items() if count % 2 and key < max_key)
        missing_right = not test.missing_left if get_nan_ranks(ranks) else None
        return KeyTest(ranked.features[test.feature].input, thresholds, missing_right)

    trees = []
    offsets = forest.sums.base.astype(np.int64)
    for tree_index, tree in enumerate(ranked.trees):
        rank_tests, children, leaves = _prune_unreachable(tree, domain)
        values = forest.get_leaf_values(tree_index)[leaves]
        sum_slice = forest.sums.trees[tree_index].margins
        offsets[sum_slice] += values.min(axis=0)
        if np.ptp(values, axis=0).any():
            tests = [lower_test(test, domain[test.feature]) for test in rank_tests]
            trees.append(KeyTree(tests, children, (values - values.min(axis=0)).tolist(), sum_slice.start))
    for guard in ranked.guards:
        test = lower_test(guard, port_ranks[guard.feature])
        if test.thresholds or test.missing_right:
            trees.append(KeyTree([test], [[~0, ~1]], [[0], [1]], len(offsets)))
    return KeyForest(trees, offsets.tolist(), encoding)


def _prune_unreachable(tree: RankedTree, domain: Box) -> tuple[list[RankTest], list[list[int]], list[int]]:
    """Returns the tests with two reachable children in `domain`, those children, and the leaves' indices in `tree`."""
    tests: list[RankTest] = []
    children: list[list[int]] = []
    leaves: list[int] = []
    pending = [(tree.root, domain, [0], 0)]
    while pending:
        node, box, parent, side = pending.pop()
        if node < 0:
            parent[side] = ~len(leaves)
            leaves.append(~node)
            continue
        test = tree.tests[node]
        left, right = test.partition_ranks(box)
        if left and right:
            parent[side] = len(tests)
            tests.append(test)
            children.append([0, 0])
            pending.append((tree.right[node], test.constrain_box(box, right), children[-1], 1))
            pending.append((tree.left[node], test.constrain_box(box, left), children[-1], 0))
        else:
            pending.append((tree.left[node] if left else tree.right[node], box, parent, side))
    return tests, children, leaves


def _intersect_ranks(a: Ranks, b: Ranks) -> Ranks:
    bounds = np.union1d(a, b).astype(int)
    is_inside = np.searchsorted(a, bounds, "right") & np.searchsorted(b, bounds, "right") & 1
    return tuple(bounds[np.diff(is_inside, prepend=0) != 0].tolist())
