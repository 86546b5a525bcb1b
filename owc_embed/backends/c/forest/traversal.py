"""Turns a group of trees into steps. The more probable child of a split falls through.

Each leaf has a box of inputs that reach it. The box often implies the next tree's first splits, which are skipped.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, count
from typing import Literal

import numpy as np

from owc_embed.backends.c.forest.compares import (
    RankSlot,
    create_bits_compare,
    create_load,
    create_nan_jump,
    create_rank_compare,
)
from owc_embed.backends.c.forest.leaves import LeafTree, TreeGroup
from owc_embed.backends.c.forest.sets import Comparison, build_comparison_tree
from owc_embed.backends.c.forest.steps import (
    Step,
    collect_jump_targets,
    create_add,
    create_label,
    insert_literal_pools,
    simplify_steps,
    split_after,
    split_immediates,
)
from owc_embed.ir.ranked import Box, RankedForest, RankTest, get_nan_ranks

MAX_SPLITS_PER_FUNCTION = 4_000  # compilers slow down sharply on long functions
MAX_SKIPPED_TREES = 8

# What a leaf does: add to one sum in a register (with "add_bytes", its lowest byte separately), set that register, add
# to several sums, or record its row of a table.
LeafAction = Literal["add", "add_bytes", "set", "add_to", "row"]
SCALAR_ACTIONS = ("add", "add_bytes", "set")


@dataclass(frozen=True)
class BranchFunction:
    """Consecutive trees that form one C function."""

    lines: list[list[Step]]
    ranks: list[int]  # indices in work->ranks
    has_loads: bool  # it compares the bits of an input
    exits: list[str]  # labels in the next function; in C, the function returns at them


@dataclass(frozen=True)
class Traversal:
    first: int  # index of the first sum
    functions: list[BranchFunction]
    ranks: list[int]  # sorted by descending visit frequency


def _format_label(tree: int, node: int) -> str:
    return f"t{tree}_{node}" if node >= 0 else f"t{tree}_leaf{~node}"


class TraversalBuilder:
    def __init__(
        self, ranked: RankedForest, group: TreeGroup, slots: Mapping[int, RankSlot], leaf_action: LeafAction
    ) -> None:
        """`slots` has the ranked features. The splits on all others compare bits."""
        self._ranked = ranked
        self._first = group.first
        self._trees = group.trees
        self._slots = slots
        self._leaf_action = leaf_action
        self._is_scalar = leaf_action in SCALAR_ACTIONS
        self._partial_sums = [self._compute_partial_sums(tree) for tree in self._trees]
        self._label_counter = count()

    def build_traversal(self, uses_pools: bool) -> Traversal:
        bounds = self._partition_trees()
        steps = [[step for tree in span for step in self._arrange_tree(tree, span.stop)] for span in bounds]
        steps[-1].append(create_label("done"))
        targets = collect_jump_targets(chain.from_iterable(steps))
        functions = []
        for part, span in zip(steps, bounds, strict=True):
            simplified = simplify_steps(part, targets)
            if uses_pools:
                simplified = insert_literal_pools(simplified, f"pool{span.start}")
            labels = {str(step.arguments[0]) for step in simplified if step.macro == "AT"}
            exits = sorted(collect_jump_targets(simplified) - labels)
            has_loads = any(step.macro.startswith("LOAD") for step in simplified)
            lines = split_after(simplified, lambda step: step.is_jump)
            functions.append(BranchFunction(lines, self._list_ranks(span), has_loads, exits))
        return Traversal(self._first, functions, self._list_ranks(range(len(self._trees))))

    def _list_ranks(self, span: range) -> list[int]:
        """Returns the ranks that the trees in `span` test, in order of descending visit frequency."""
        visits: defaultdict[int, float] = defaultdict(float)
        for index in span:
            shape = self._trees[index].shape
            visit_probabilities = shape.compute_visit_fractions()
            for node, test in enumerate(shape.tests):
                if test.feature in self._slots:
                    visits[self._slots[test.feature].index] += visit_probabilities[node]
        return sorted(visits, key=lambda rank: (-visits[rank], rank))

    def _partition_trees(self) -> list[range]:
        bounds = []
        first = 0
        size = 0
        for index, tree in enumerate(self._trees):
            if size and size + len(tree.shape.tests) > MAX_SPLITS_PER_FUNCTION:
                bounds.append(range(first, index))
                first = index
                size = 0
            size += len(tree.shape.tests)
        return [*bounds, range(first, len(self._trees))]

    def _sort_children(self, tree: LeafTree, node: int) -> tuple[int, int, bool]:
        """Returns the more probable child of `node`, the other child, and whether the first is the left one."""
        shape = tree.shape
        if shape.left_share[node] >= 0.5:
            return shape.left[node], shape.right[node], True
        return shape.right[node], shape.left[node], False

    def _is_speculative_add(self, tree: LeafTree, node: int) -> bool:
        """Whether the probable child is a leaf that is added before the test, which then jumps to the next tree."""
        return self._is_scalar and self._sort_children(tree, node)[0] < 0 and not tree.shape.tests[node].is_set

    def _compute_partial_sums(self, tree: LeafTree) -> dict[int, int]:
        """Returns, for each node, the value that `tree` has already added to the sum on reaching it."""
        added = {0: 0}
        for node in range(len(tree.shape.tests)):
            likely, other, _ = self._sort_children(tree, node)
            added[likely] = added[other] = (
                int(tree.values[~likely, 0]) if self._is_speculative_add(tree, node) else added[node]
            )
        return added

    def _resolve_jump(
        self, tree: int, leaf: int, box: Box, function_end: int
    ) -> tuple[list[tuple[int, int]], int, str]:
        """Returns the (tree, leaf) pairs that `box` implies, the partial sum at the jump target, and its label."""
        resolved_leaves = [(tree, leaf)]
        for index in range(tree + 1, len(self._trees)):
            shape = self._trees[index].shape
            added = self._partial_sums[index]
            node = 0
            while node >= 0:
                left, right = shape.tests[node].partition_ranks(box)
                child = shape.left[node] if left else shape.right[node]
                # In C, the next function starts at its root, so none of its leaves may be added here.
                stops = index == function_end and (child < 0 or added[child] != 0)
                if (left and right) or stops or (child < 0 and len(resolved_leaves) > MAX_SKIPPED_TREES):
                    return resolved_leaves, added[node], _format_label(index, node)
                node = child
            resolved_leaves.append((index, ~node))
        return resolved_leaves, 0, "done"

    def _arrange_tree(self, index: int, function_end: int) -> list[Step]:
        """Returns the steps of a tree. The last leaf needs no jump to the next root, so it is the most probable one."""
        steps = list(self._generate_tree_steps(index, function_end))
        fractions = self._trees[index].shape.compute_visit_fractions()
        weights = {create_label(_format_label(index, node)): fractions[node] for node in fractions if node < 0}
        exit_jump = Step("GOTO", (_format_label(index + 1, 0) if index + 1 < len(self._trees) else "done",))
        first, *blocks = split_after(steps, lambda step: step.macro == "GOTO")
        gains = [sum(weights.get(step, 0) for step in block) * (block[-1] == exit_jump) for block in blocks]
        if any(gains):
            blocks.append(blocks.pop(gains.index(max(gains))))
        return list(chain(first, *blocks))

    def _generate_tree_steps(self, index: int, function_end: int) -> Iterator[Step]:
        tree = self._trees[index]
        exits = {}
        nan_nodes = set()  # the splits that NaN can reach
        for node, box in tree.shape.iter_boxes(self._ranked.domain):
            if node < 0:
                exits[node] = self._resolve_jump(index, ~node, box, function_end)
            elif get_nan_ranks(box[tree.shape.tests[node].feature]):
                nan_nodes.add(node)

        format_label = partial(_format_label, index)

        def compute_total(node: int) -> int:
            resolved_leaves, expected, _ = exits[node]
            return sum(int(self._trees[t].values[leaf, 0]) for t, leaf in resolved_leaves) + expected

        pending: list[tuple[int, int, list[Step]]] = [(0, 0, [])]
        while pending:
            node, added, entry_steps = pending.pop()
            yield from entry_steps
            if node < 0:
                yield create_label(format_label(node))
                yield from (
                    self._generate_update(added, compute_total(node))
                    if self._is_scalar
                    else self._generate_leaf_stores(exits[node][0])
                )
                yield Step("GOTO", (exits[node][2],))
                continue
            yield from self._generate_update(added, self._partial_sums[index][node])
            added = self._partial_sums[index][node]
            yield create_label(format_label(node))
            likely, other, likely_left = self._sort_children(tree, node)
            test = tree.shape.tests[node]
            sees_nan = node in nan_nodes
            if self._is_speculative_add(tree, node):
                yield from self._generate_update(added, compute_total(likely))
                yield from self._generate_branch(test, likely_left, exits[likely][2], sees_nan)
                pending.append((other, compute_total(likely), []))
                continue
            other_entry = []
            if test.is_set:
                left_label = format_label(tree.shape.left[node])
                right_label = format_label(tree.shape.right[node])
                yield from self._generate_set_search(build_comparison_tree(test), left_label, right_label, sees_nan)
            elif sees_nan and test.feature not in self._slots and test.missing_left == likely_left:
                # Only the rows that take the less probable side pay for the NaN test.
                nan_label = f"{format_label(node)}_nan"
                yield from self._generate_branch(test, not likely_left, nan_label, sees_nan=False)
                other_entry = [create_label(nan_label), create_nan_jump(test, format_label(likely))]
            else:
                yield from self._generate_branch(test, not likely_left, format_label(other), sees_nan)
            pending += (other, added, other_entry), (likely, added, [])

    def _generate_branch(self, test: RankTest, if_left: bool, target: str, sees_nan: bool) -> list[Step]:
        """Returns steps that jump to `target` for one side of `test`, and fall through for the other."""
        feature = self._ranked.features[test.feature]
        slot = self._slots.get(test.feature)
        compare = (
            create_rank_compare(test, feature, slot, target) if slot else create_bits_compare(test, feature, target)
        )
        if not if_left:
            compare = compare.invert_compare(target)
        if slot:
            return [compare]
        if not sees_nan:
            return [create_load(feature), compare]
        if test.missing_left == if_left:
            return [create_load(feature), compare, create_nan_jump(test, target)]
        label = f"nan{next(self._label_counter)}"
        return [create_load(feature), create_nan_jump(test, label), compare, create_label(label)]

    def _generate_set_search(self, compare: Comparison | bool, left: str, right: str, sees_nan: bool) -> Iterator[Step]:
        if isinstance(compare, bool):
            yield Step("GOTO", (left if compare else right,))
        elif isinstance(compare.right, bool):
            yield from self._generate_branch(compare.test, False, left if compare.right else right, sees_nan)
            yield from self._generate_set_search(compare.left, left, right, sees_nan)
        else:
            upper = f"set{next(self._label_counter)}"
            yield from self._generate_branch(compare.test, False, upper, sees_nan)
            yield from self._generate_set_search(compare.left, left, right, sees_nan)
            yield create_label(upper)
            yield from self._generate_set_search(compare.right, left, right, sees_nan)

    def _generate_update(self, current: int, required: int) -> list[Step]:
        """Returns the steps that change the sum from `current` to `required`."""
        if self._leaf_action == "set":
            return [Step("SET", (f"0x{required:08X}",))] if required != current else []
        terms = split_immediates(required - current, splits_lowest_byte=self._leaf_action == "add_bytes")
        return list(map(create_add, terms))

    def _generate_leaf_stores(self, resolved_leaves: list[tuple[int, int]]) -> Iterator[Step]:
        if self._leaf_action == "row":
            yield from (Step("ROW", (tree, int(self._trees[tree].values[leaf, 0]))) for tree, leaf in resolved_leaves)
            return
        values = sum(self._trees[tree].values[leaf] for tree, leaf in resolved_leaves)
        for column, value in enumerate(np.asarray(values).tolist()):
            yield from (Step("ADD_TO", (self._first + column, term)) for term in split_immediates(value))
