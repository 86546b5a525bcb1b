"""The size layout: trees as a stream of records of two to six bytes. forest/packed.c.j2 describes and reads them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.forest.leaves import LeafTree, Leaves
from owc_embed.backends.c.forest.packed_format import INNER, LEAF, LEAF_PAIR, NodeArrays, PackedLayout, select_layout
from owc_embed.backends.c.forest.slots import Slots
from owc_embed.ir.ranked import RankedForest, RankTest


@dataclass(frozen=True)
class PackedForest:
    plan: PackedLayout
    sets: list[RankTest]
    start: NDArray[np.int64]
    groups: list[tuple[int, int]]  # (first sum index, index after the group's last tree)
    rows: NDArray[np.int64] | None  # the table of leaf values, if leaves index one
    top_heads: list[int]
    entries: list[int]
    stream: bytes


def plan_packed(ranked: RankedForest, leaves: Leaves, flash_overhead_fraction: float) -> PackedForest:
    """Encodes the forest. The tables may exceed their minimum size by `flash_overhead_fraction` to gain speed."""
    rows = None
    if leaves.width == 1:
        leaves = leaves.subtract_offsets([int(tree.values.min()) for tree in leaves.trees])
    else:
        leaves, rows = leaves.extract_leaf_table()
    tests = ranked.list_distinct_tests()
    sets = [test for test in tests if test.is_set]
    nodes = NodeArrays(leaves.trees)
    plan = select_layout(nodes, Slots.list_candidates(ranked.features, tests), len(sets), flash_overhead_fraction)
    writer = _StreamWriter(plan, nodes, sets)
    for tree, first in zip(leaves.trees, nodes.root_indices, strict=True):
        writer.write_tree(tree, first)
    groups = [(first, trees.stop) for first, trees in leaves.list_group_ranges()]
    return PackedForest(plan, sets, leaves.start, groups, rows, writer.top_heads, writer.entries, bytes(writer.stream))


class _StreamWriter:
    def __init__(self, plan: PackedLayout, nodes: NodeArrays, sets: list[RankTest]) -> None:
        self._plan = plan
        self._format = plan.format
        self._kinds, self._skips = (values.tolist() for values in nodes.compute_kinds_and_skips(plan.format))
        self._set_codes = {test: plan.format.slots.code_count + index for index, test in enumerate(sets)}
        self.top_heads: list[int] = []
        self.entries: list[int] = []
        self.stream = bytearray()

    def write_tree(self, tree: LeafTree, first: int) -> None:
        """Appends `tree`. Its top levels form a complete tree, in which both sides of a padding node share a record."""
        shape = tree.shape
        level = [0]
        for _ in range(self._plan.top_depth):
            next_level: list[int] = []
            for node in level:
                splits = node >= 0 and not shape.tests[node].is_set
                self.top_heads.append(
                    self._format.encode_inner_head(self._get_code(shape.tests[node])) + 1 if splits else 0
                )
                next_level += (shape.left[node], shape.right[node]) if splits else (node, node)
            level = next_level
        written: dict[int, int] = {}
        values = tree.values[:, 0].tolist()
        for node in level:
            if node not in written:
                written[node] = len(self.stream)
                self._write_subtree(tree, values, first, node)
            self.entries.append(written[node])

    def _get_code(self, test: RankTest) -> int:
        return self._set_codes[test] if test.is_set else self._format.slots.encode_test(test)

    def _write_subtree(self, tree: LeafTree, values: list[int], first: int, root: int) -> None:
        shape = tree.shape
        pending = [root]
        while pending:
            node = pending.pop()
            kind = LEAF if node < 0 else self._kinds[first + node]
            if kind == LEAF:
                self.stream += self._format.encode_leaf(values[~node])
                continue
            code = self._get_code(shape.tests[node])
            left = shape.left[node]
            right = shape.right[node]
            if kind == LEAF_PAIR:
                self.stream += self._format.encode_leaf_pair(code, values[~left], values[~right])
            else:
                record = self._format.encode_inner if kind == INNER else self._format.encode_far
                self.stream += record(code, self._skips[first + node])
                pending += right, left
