"""Splits on sets of ranks, such as categories: as a few compares, or as lists of edges."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from owc_embed.ir.ranked import RankTest


@dataclass(frozen=True)
class Comparison:
    """One step of a binary search among a test's edges. A bool ends it, and is True for going left."""

    test: RankTest
    left: Comparison | bool
    right: Comparison | bool


@dataclass(frozen=True)
class EdgeLists:
    """For forest/sets.c.j2: each test's feature, its number of edges, then the edges, where NaN has rank −1."""

    starts: list[int]
    entries: list[int]


def build_comparison_tree(test: RankTest) -> Comparison:
    nan_region = 0 if test.missing_left else 1

    def build_subtree(low: int, high: int) -> Comparison:
        """Returns the search over regions `low` to `high` between the edges. Even regions go left."""
        middle = (low + high) // 2
        return Comparison(
            RankTest(test.feature, (test.edges[middle],), nan_region <= middle),
            build_subtree(low, middle) if low < middle else low % 2 == 0,
            build_subtree(middle + 1, high) if middle + 1 < high else high % 2 == 0,
        )

    return build_subtree(0, len(test.edges))


def build_edge_lists(tests: Sequence[RankTest]) -> EdgeLists:
    lists = []
    for test in tests:
        edges = sorted(set(test.edges) ^ (set() if test.missing_left else {-2, -1}))
        lists.append([test.feature, len(edges), *edges])
    starts = list(accumulate(map(len, lists), initial=0))[:-1]
    return EdgeLists(starts, [entry for entries in lists for entry in entries])
