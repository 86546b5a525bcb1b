"""The speed layout: every split is one compare and one branch, on a rank or directly on the input's bits."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.forest.compares import MAX_ENCODED_RANKS, RankSlot
from owc_embed.backends.c.forest.costs import select_ranked_features
from owc_embed.backends.c.forest.leaves import LeafTree, Leaves, TreeGroup
from owc_embed.backends.c.forest.output_table import tabulate_outputs
from owc_embed.backends.c.forest.search import RankSearch, plan_search
from owc_embed.backends.c.forest.steps import MAX_ADD_IMMEDIATE
from owc_embed.backends.c.forest.traversal import SCALAR_ACTIONS, LeafAction, Traversal, TraversalBuilder
from owc_embed.cpus import Cpu
from owc_embed.ir.integer_forest import IntegerForest
from owc_embed.ir.ranked import Feature, RankedForest

# Compilers slow down sharply on long functions, and a Thumb-2 conditional branch reaches 1 MB.
MAX_COMPARES = 32_000
MAX_COMPARES_PER_TREE = 8_000

MAX_DIRECT_ADDS = 2.5  # mean adds per leaf; above it, leaves index a table of values
MAX_TOTAL_DIRECT_ADDS = 8_000  # an add costs several times the flash and compile time of a table entry


@dataclass(frozen=True)
class RankedInput:
    feature: Feature
    slot: RankSlot
    search: RankSearch


@dataclass(frozen=True)
class BranchLayout:
    traversals: list[Traversal]
    start: NDArray[np.int64]
    ranked_inputs: dict[int, RankedInput]  # by feature
    leaf_action: LeafAction
    outputs: NDArray[np.float32] | None  # the table of outputs, if the sum is an offset in one
    rows: NDArray[np.int64] | None  # the table of leaf values, if leaves index one
    row_runs: list[tuple[int, range]]  # with `rows`: each group's first sum and tree indices

    @property
    def is_scalar(self) -> bool:
        return self.leaf_action in SCALAR_ACTIONS

    @property
    def macros(self) -> set[str]:
        functions = (function for traversal in self.traversals for function in traversal.functions)
        return {step.macro for function in functions for line in function.lines for step in line}


def can_use_branches(ranked: RankedForest) -> bool:
    compares = [sum(len(test.edges) for test in tree.tests) for tree in ranked.trees]
    return sum(compares) <= MAX_COMPARES and max(compares, default=0) <= MAX_COMPARES_PER_TREE


def plan_branches(forest: IntegerForest, leaves: Leaves, cpu: Cpu) -> BranchLayout:
    ranked_inputs = _plan_ranked_inputs(forest.ranked, cpu)
    leaves, outputs = tabulate_outputs(forest, leaves, cpu) or (leaves, None)
    leaf_action: LeafAction = "add_to"
    rows = None
    row_runs = []
    if outputs is not None and outputs.shape[1] == len(leaves.trees) == 1:  # a leaf holds the bits of the output
        leaf_action = "set"
        (tree,) = leaves.trees
        bits = outputs.view(np.uint32)[tree.values, 0].astype(np.int64)
        leaves = Leaves([TreeGroup(0, [LeafTree(tree.shape, bits)])], leaves.start, 1)
        outputs = None
    elif leaves.width == 1:
        leaf_action = "add_bytes" if cpu.isa == "thumb1" and outputs is None else "add"
        leaves = leaves.subtract_offsets([_select_leaf_offset(tree) for tree in leaves.trees])
    elif leaves.trees and _has_too_many_adds(leaves):
        leaf_action = "row"
        row_runs = leaves.list_group_ranges()
        leaves, rows = leaves.extract_leaf_table()
        leaves = Leaves([TreeGroup(0, leaves.trees)], leaves.start, 1)
    slots = {feature: ranked_input.slot for feature, ranked_input in ranked_inputs.items()}
    uses_pools = cpu.isa == "thumb2" and not cpu.flash_model  # data in flash has no prefetch
    traversals = [
        TraversalBuilder(forest.ranked, group, slots, leaf_action).build_traversal(uses_pools)
        for group in leaves.groups
    ]
    return BranchLayout(traversals, leaves.start, ranked_inputs, leaf_action, outputs, rows, row_runs)


def _plan_ranked_inputs(ranked: RankedForest, cpu: Cpu) -> dict[int, RankedInput]:
    searches = [plan_search(feature, cpu) for feature in ranked.features]
    ranked_inputs = {}
    for slot_index, index in enumerate(select_ranked_features(ranked, searches, cpu)):
        feature = ranked.features[index]
        is_encoded = cpu.architecture.name == "arm" and 256 < feature.rank_count < MAX_ENCODED_RANKS
        ranked_inputs[index] = RankedInput(feature, RankSlot(slot_index, is_encoded), searches[index])
    return ranked_inputs


def _has_too_many_adds(leaves: Leaves) -> bool:
    adds = np.concatenate([np.count_nonzero(tree.values, axis=1) for tree in leaves.trees])
    return bool(adds.mean() > MAX_DIRECT_ADDS or adds.sum() > MAX_TOTAL_DIRECT_ADDS)


def _select_leaf_offset(tree: LeafTree) -> int:
    """Returns the offset that needs fewer adds: the most probable leaf's value, or the middle of the range."""
    values = tree.values[:, 0]
    visit_probabilities = tree.shape.compute_visit_fractions()
    leaf_weights = np.array([visit_probabilities[~leaf] for leaf in range(len(values))]) + 1 / len(values)
    offsets = (values[leaf_weights.argmax()], (values.min() + values.max()) // 2)
    return int(
        min(offsets, key=lambda o: leaf_weights @ ((values != o).astype(int) + (abs(values - o) > MAX_ADD_IMMEDIATE)))
    )
