"""Writes a forest as TreeEnsembleRegressor nodes. Their input is double, because runtimes sum in the input's type."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx
from numpy.typing import NDArray

from owc_embed.backends.onnx.elementwise import write_elementwise
from owc_embed.backends.onnx.writer import OnnxWriter
from owc_embed.ir.forest import Forest, Tree

_SetSplit = tuple[int, tuple[float, ...], bool]  # the input, the thresholds, and whether NaN goes left


def write_forest(writer: OnnxWriter, forest: Forest, x: str) -> str:
    x = writer.cast(x, np.float64)
    sets: dict[_SetSplit, int] = {}
    trees = [_replace_set_splits(tree, sets, len(forest.signature.inputs)) for tree in forest.trees]
    if sets:
        searches = [_build_search_tree(*set_split, column) for set_split, column in sets.items()]
        x = writer.add(
            "Concat", x, writer.cast(_write_tree_ensemble(writer, searches, len(sets), x), np.float64), axis=1
        )
    y = _write_tree_ensemble(writer, [_create_constant_tree(forest.base), *trees], len(forest.base), x)
    link = forest.link
    if link.kind == "identity":
        return y
    y = writer.cast(y, np.float64)
    if link.kind == "sorted":
        y = writer.add_multi_output(2, "TopK", y, writer.add_integers([len(forest.base)]), largest=0)[0]
    else:
        y = write_elementwise(writer, link.kind, y, np.float64)
    for kind, constants in (("Mul", link.scale), ("Add", link.offset)):
        y = y if constants is None else writer.add(kind, y, writer.add_constant(constants, np.float64))
    return writer.cast(y, np.float32)


def _create_constant_tree(base: NDArray[np.float64]) -> Tree:
    """Replaces base_values, which onnxruntime omits from an output that no leaf adds to."""
    integers = np.zeros(0, np.int32)
    floats = np.zeros(0, np.float32)
    return Tree(integers, np.zeros(1, np.int32), floats, np.zeros(0, bool), integers, integers, floats, base[None])


def _replace_set_splits(tree: Tree, sets: dict[_SetSplit, int], input_count: int) -> Tree:
    """ONNX has no range test, so each set split reads an extra column, which is 0 for left and 1 for right."""
    inputs = tree.input.copy()
    counts = np.diff(tree.cut_start)
    cuts = np.where(counts == 1, np.append(tree.cuts, np.float32(0))[tree.cut_start[:-1]], np.float32(np.inf))
    for split in np.flatnonzero(counts > 1).tolist():
        set_split = (int(tree.input[split]), tuple(tree.get_thresholds(split).tolist()), bool(tree.missing_left[split]))
        inputs[split] = input_count + sets.setdefault(set_split, len(sets))
        cuts[split] = 0.5
    return replace(tree, input=inputs, cuts=cuts, cut_start=np.arange(len(cuts) + 1, dtype=np.int32))


def _build_search_tree(column: int, cuts: Sequence[float], missing_left: bool, margin: int) -> Tree:
    """Returns a tree for the parity of the number of `cuts` below the input. Its root sends NaN to an extra leaf."""
    splits: list[tuple[float, int, int]] = [(np.inf, 0, 0)]

    def search(low: int, high: int) -> int:
        if low == high:
            return ~low
        index = len(splits)
        middle = (low + high) // 2
        splits.append((0, 0, 0))
        splits[index] = (cuts[middle], search(low, middle), search(middle + 1, high))
        return index

    splits[0] = (np.inf, search(0, len(cuts)), ~(len(cuts) + 1))
    thresholds, left, right = zip(*splits, strict=True)
    return Tree(
        input=np.full(len(splits), column, np.int32),
        cut_start=np.arange(len(splits) + 1, dtype=np.int32),
        cuts=np.array(thresholds, np.float32),
        missing_left=np.zeros(len(splits), bool),
        left=np.array(left, np.int32),
        right=np.array(right, np.int32),
        left_share=np.full(len(splits), 0.5, np.float32),
        values=np.append(np.arange(len(cuts) + 1) % 2, not missing_left).astype(np.float64)[:, None],
        first_margin=margin,
    )


def _write_tree_ensemble(writer: OnnxWriter, trees: Sequence[Tree], width: int, x: str) -> str:
    tables = [_build_tree_attributes(tree, tree_id) for tree_id, tree in enumerate(trees)]
    joined = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    attributes = {
        name: onnx.numpy_helper.from_array(values.astype(np.float64)) if name.endswith("tensor") else values.tolist()
        for name, values in joined.items()
    }
    return writer.add("TreeEnsembleRegressor", x, domain="ai.onnx.ml", n_targets=width, **attributes)


def _build_tree_attributes(tree: Tree, tree_id: int) -> dict[str, NDArray]:
    """Node ids number the splits first, then the leaves."""
    leaf_count = len(tree.values)

    def pad_to_nodes(split_values: NDArray) -> NDArray:
        return np.pad(split_values, (0, leaf_count))

    def to_node_ids(side: NDArray[np.int32]) -> NDArray:
        return pad_to_nodes(np.where(side < 0, tree.split_count + ~side, side))

    is_listed = tree.values != 0
    is_listed[:, 0] |= ~is_listed.any(axis=1)  # runtimes expect a weight at every leaf
    leaves, margins = np.nonzero(is_listed)
    return {
        "nodes_treeids": np.full(tree.split_count + leaf_count, tree_id),
        "nodes_nodeids": np.arange(tree.split_count + leaf_count),
        "nodes_modes": np.repeat(["BRANCH_LEQ", "LEAF"], [tree.split_count, leaf_count]),
        "nodes_featureids": pad_to_nodes(tree.input),
        "nodes_values_as_tensor": pad_to_nodes(tree.cuts),
        "nodes_missing_value_tracks_true": pad_to_nodes(tree.missing_left).astype(int),
        "nodes_truenodeids": to_node_ids(tree.left),
        "nodes_falsenodeids": to_node_ids(tree.right),
        "target_treeids": np.full(len(leaves), tree_id),
        "target_nodeids": tree.split_count + leaves,
        "target_ids": tree.first_margin + margins,
        "target_weights_as_tensor": tree.values[is_listed],
    }
