"""Forests that branch on ranks. The rank of an input is the number of its thresholds that are below it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# A set of ranks as ascending bounds (start, stop, start, stop…). NaN is the interval NAN, which comes first.
Ranks = tuple[int, ...]
NAN = (-2, -1)
PAST_ALL_RANKS = 1 << 29
Box = tuple[Ranks, ...]  # for each feature, the ranks that can reach a node


def intersect_ranks(ranks: Ranks, start: int, stop: int) -> Ranks:
    if start >= stop:
        return ()
    first = bisect_right(ranks, start)
    last = bisect_left(ranks, stop)
    return (start,) * (first & 1) + ranks[first:last] + (stop,) * (last & 1)


def get_nan_ranks(ranks: Ranks) -> Ranks:
    return NAN if ranks and ranks[0] < 0 else ()


@dataclass(frozen=True)
class Feature:
    """An input that a split or a guard tests, with its ascending thresholds."""

    input: int
    cuts: NDArray[np.float32]

    @property
    def rank_count(self) -> int:
        return len(self.cuts) + 1


class RankTest(NamedTuple):
    """Sends a rank left when an even number of `edges` lie below it: with one edge, when `rank <= edge`."""

    feature: int
    edges: tuple[int, ...]
    missing_left: bool

    @property
    def is_set(self) -> bool:
        return len(self.edges) > 1 or self.edges[0] < 0

    def partition_ranks(self, box: Box) -> tuple[Ranks, Ranks]:
        """Partitions the ranks of this test's feature in `box` into (left, right)."""
        ranks = box[self.feature]
        start = 0
        current_side, other_side = (get_nan_ranks(ranks), ()) if self.missing_left else ((), get_nan_ranks(ranks))
        for edge in self.edges:
            current_side, other_side = other_side, current_side + intersect_ranks(ranks, start, edge + 1)
            start = edge + 1
        current_side += intersect_ranks(ranks, start, PAST_ALL_RANKS)
        return (other_side, current_side) if len(self.edges) & 1 else (current_side, other_side)

    def constrain_box(self, box: Box, ranks: Ranks) -> Box:
        return (*box[: self.feature], ranks, *box[self.feature + 1 :])


@dataclass(frozen=True)
class RankedTree:
    """Uses the node numbering of Tree. Both children of every split are reachable."""

    tests: list[RankTest]
    left: list[int]
    right: list[int]
    left_share: list[float]
    leaves: list[int]  # the index of each leaf in the source Tree

    @property
    def root(self) -> int:
        return 0 if self.tests else ~0

    def iter_boxes(self, domain: Box) -> Iterator[tuple[int, Box]]:
        """Yields every node with the box of ranks that reach it, parents first."""
        pending = [(self.root, domain)]
        while pending:
            node, box = pending.pop()
            yield node, box
            if node >= 0:
                test = self.tests[node]
                left, right = test.partition_ranks(box)
                pending += (
                    (self.right[node], test.constrain_box(box, right)),
                    (self.left[node], test.constrain_box(box, left)),
                )

    def compute_visit_fractions(self) -> dict[int, float]:
        """Returns the fraction of the training rows that reach each node."""
        fractions = {self.root: 1.0}
        for node, left_fraction in enumerate(self.left_share):
            fractions[self.left[node]] = fractions[node] * left_fraction
            fractions[self.right[node]] = fractions[node] * (1 - left_fraction)
        return fractions


@dataclass(frozen=True)
class RankedForest:
    features: tuple[Feature, ...]
    trees: tuple[RankedTree, ...]
    # The source model rejects a row that any guard sends right.
    guards: tuple[RankTest, ...]
    domain: Box  # the ranks that the guards accept

    @property
    def split_count(self) -> int:
        return sum(len(tree.tests) for tree in self.trees)

    def list_distinct_tests(self) -> list[RankTest]:
        return sorted({test for tree in self.trees for test in tree.tests})
