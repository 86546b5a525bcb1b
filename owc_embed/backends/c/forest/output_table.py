"""Computes the outputs of a single tree, or of a very small forest, at export time: the leaves then select a row."""

import math

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.forest.leaves import LeafTree, Leaves, TreeGroup
from owc_embed.cpus import Cpu
from owc_embed.ir.integer_forest import IntegerForest

MAX_FOREST_ENTRIES = 256  # the table has a row for each combination of leaves
MAX_TREE_ENTRIES = 8191  # the largest array of floats on an AVR


def tabulate_outputs(forest: IntegerForest, leaves: Leaves, cpu: Cpu) -> tuple[Leaves, NDArray[np.float32]] | None:
    """Returns leaves whose sum is the offset of a row, and the table of outputs; or None if a table does not pay."""
    trees = leaves.trees
    output_count = len(forest.readouts)
    # NumPy rounds a link differently from C, so with a link the choice is the same for every `cpu`.
    is_readout_fast = cpu.has_fpu and forest.link.kind == "identity"
    if not trees or len(trees) > (1 if is_readout_fast else MAX_FOREST_ENTRIES.bit_length()):
        return None
    distinct = [np.unique(tree.values, axis=0, return_inverse=True) for tree in trees]
    entry_count = output_count * math.prod(len(values) for values, _ in distinct)
    if entry_count > (MAX_TREE_ENTRIES if len(trees) == 1 else MAX_FOREST_ENTRIES):
        return None
    first_sums = [group.first for group in leaves.groups for _ in group.trees]
    sums = leaves.start[None]
    offset_trees = []
    for tree, first, (values, indices) in zip(trees, first_sums, distinct, strict=True):
        offset_trees.append(LeafTree(tree.shape, indices.reshape(-1, 1) * len(sums) * output_count))
        padded = np.pad(values, ((0, 0), (first, forest.sum_count - first - leaves.width)))
        sums = (padded[:, None] + sums).reshape(-1, forest.sum_count)
    with np.errstate(over="ignore", under="ignore"):
        outputs = forest.convert_sums(sums.astype(np.float64)).astype(np.float32)
    if not np.isfinite(outputs).all():
        return None
    return Leaves([TreeGroup(0, offset_trees)], np.zeros(1, np.int64), 1), outputs
