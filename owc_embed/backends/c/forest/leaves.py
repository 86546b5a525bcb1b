"""Groups a forest's integer leaves, for every layout."""

from dataclasses import dataclass
from itertools import accumulate, groupby

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir.integer_forest import IntegerForest
from owc_embed.ir.ranked import RankedTree, RankTest


@dataclass(frozen=True)
class LeafTree:
    shape: RankedTree
    values: NDArray[np.int64]  # (leaves, width)


@dataclass(frozen=True)
class TreeGroup:
    """The trees that add to the sums starting at index `first`."""

    first: int
    trees: list[LeafTree]


@dataclass(frozen=True)
class Leaves:
    groups: list[TreeGroup]
    start: NDArray[np.int64]  # initial sums, which include the trees without splits
    width: int

    @property
    def trees(self) -> list[LeafTree]:
        return [tree for group in self.groups for tree in group.trees]

    def list_group_ranges(self) -> list[tuple[int, range]]:
        """Returns each group's first sum index and its range of indices in `trees`."""
        ends = accumulate(len(group.trees) for group in self.groups)
        return [(g.first, range(end - len(g.trees), end)) for g, end in zip(self.groups, ends, strict=True)]

    def subtract_offsets(self, offsets: list[int]) -> Leaves:
        """Subtracts one of `offsets` from each tree's scalar leaves, and adds it to the initial sum."""
        start = self.start.copy()
        remaining = iter(offsets)
        groups = []
        for group in self.groups:
            trees = []
            for tree, offset in zip(group.trees, remaining, strict=False):
                start[group.first] += offset
                trees.append(LeafTree(tree.shape, tree.values - offset))
            groups.append(TreeGroup(group.first, trees))
        return Leaves(groups, start, self.width)

    def extract_leaf_table(self) -> tuple[Leaves, NDArray[np.int64]]:
        """Returns the trees with leaves that index a table of distinct value rows, and that table."""
        rows, row_indices = np.unique(np.concatenate([tree.values for tree in self.trees]), axis=0, return_inverse=True)
        by_tree = iter(np.split(row_indices.reshape(-1, 1), np.cumsum([len(tree.values) for tree in self.trees])))
        groups = [TreeGroup(g.first, [LeafTree(tree.shape, next(by_tree)) for tree in g.trees]) for g in self.groups]
        return Leaves(groups, self.start, 1), rows


def _list_probable_tests(shape: RankedTree) -> list[RankTest]:
    """Returns the tests on the path that takes the more probable child of each split."""
    tests = []
    node = 0
    while node >= 0:
        tests.append(shape.tests[node])
        node = shape.left[node] if shape.left_share[node] >= 0.5 else shape.right[node]
    return tests


def arrange_leaves(forest: IntegerForest) -> Leaves:
    """Pads all leaves to one width, and sorts the trees so that those with equal first splits are adjacent."""
    width = max((tree.values.shape[1] for tree in forest.sums.trees), default=1)
    start = forest.sums.base.astype(np.int64)
    indexed_trees = []
    for index, (tree, shape) in enumerate(zip(forest.sums.trees, forest.ranked.trees, strict=True)):
        values = forest.get_leaf_values(index)
        if not shape.tests:
            start[tree.margins] += values[0]
            continue
        first = min(tree.first_margin, forest.sum_count - width)
        before = tree.first_margin - first
        indexed_trees.append(
            (first, LeafTree(shape, np.pad(values, ((0, 0), (before, width - before - values.shape[1])))))
        )
    indexed_trees.sort(key=lambda item: (item[0], _list_probable_tests(item[1].shape)))
    groups = [
        TreeGroup(first, [tree for _, tree in items]) for first, items in groupby(indexed_trees, lambda item: item[0])
    ]
    return Leaves(groups, start, width)
