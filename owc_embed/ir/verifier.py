"""Checks the structural invariants of the IR: shapes, types and order."""

import math
from collections.abc import Sequence
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from owc_embed.common.errors import UnsupportedError, VerificationError
from owc_embed.ir import ops
from owc_embed.ir.forest import Forest
from owc_embed.ir.graph import Graph, Node, Tensor, infer_output_shape
from owc_embed.ir.integer_forest import IntegerForest
from owc_embed.ir.integer_ops import has_integer_kernel
from owc_embed.ir.ranked import RankedForest

_OPERATOR_TYPES = frozenset(get_args(ops.Op))


class InvalidIrError(VerificationError):
    """A graph or forest violates an invariant of the IR."""


def verify_graph_ir(graph: Graph) -> None:
    """Raises InvalidIrError, naming the first node whose order, shape or type is wrong."""
    tensors = graph.tensors
    for tensor_id, node in enumerate(graph.nodes, 1):
        try:
            _require(type(node.op) in _OPERATOR_TYPES, "the operator is unknown")
            is_ordered = all(0 <= source < tensor_id for source in node.inputs)
            _require(is_ordered, f"its inputs {node.inputs} are not all earlier tensors")
            sources = [tensors[source] for source in node.inputs]
            shape = infer_output_shape(node.op, [source.shape for source in sources])
            _require(node.output.shape == shape, f"its output shape is {node.output.shape}, expected {shape}")
            _verify_types(node, sources)
        except (InvalidIrError, UnsupportedError) as error:
            raise InvalidIrError(f"node {tensor_id} ({type(node.op).__name__}): {str(error).rstrip('.')}") from None
    signature = graph.signature
    for role, tensor, names in (("input", tensors[0], signature.inputs), ("output", tensors[-1], signature.outputs)):
        _require(not tensor.is_integer, f"the {role} tensor is {tensor.dtype}, expected float")
        _require(tensor.size == len(names), f"the {role} tensor has {tensor.size} values, expected {len(names)}")


def _verify_types(node: Node, sources: Sequence[Tensor]) -> None:
    op = node.op
    output = node.output
    if isinstance(op, ops.Quantize):
        is_consistent = output.is_integer
    elif isinstance(op, ops.Dequantize):
        is_consistent = sources[0].is_integer and not output.is_integer
    else:
        is_consistent = all(source.dtype == output.dtype for source in sources)
    _require(is_consistent, f"it maps {', '.join(source.dtype for source in sources)} to {output.dtype}")
    if isinstance(op, ops.Weighted):
        _require((op.weight_scales is not None) == output.is_integer, f"weight_scales does not match {output.dtype}")
    if output.is_integer:
        _require(not sources or has_integer_kernel(op), "the operator has no integer form")
        _require(0 < output.scale < math.inf, f"its scale is {output.scale}")
        low, high = output.limits if output.dtype == "int8" else (0, 0)
        _require(low <= output.zero_point <= high, f"its {output.dtype} zero point is {output.zero_point}")


def verify_forest_ir(forest: Forest) -> None:
    """Raises InvalidIrError unless every index in `forest` is in range and every split precedes its children."""
    for index, tree in enumerate(forest.trees):
        _verify_children(index, tree.left, tree.right, len(tree.values))
        _require(_is_in_range(tree.input, len(forest.signature.inputs)), f"tree {index} tests an unknown input")
        has_margins = tree.margins.start >= 0 and tree.margins.stop <= len(forest.base)
        _require(has_margins, f"tree {index} adds to a margin that does not exist")


def verify_ranked_ir(ranked: RankedForest) -> None:
    """Raises InvalidIrError unless thresholds ascend, indices are in range and every split precedes its children."""
    for feature in ranked.features:
        is_ascending = (feature.cuts[1:] > feature.cuts[:-1]).all()
        _require(is_ascending, f"the thresholds of input {feature.input} do not ascend")
    for index, tree in enumerate(ranked.trees):
        _verify_children(index, tree.left, tree.right, len(tree.leaves))
        feature_indices = [test.feature for test in tree.tests]
        _require(_is_in_range(feature_indices, len(ranked.features)), f"tree {index} tests an unknown feature")


def verify_integer_forest_ir(forest: IntegerForest) -> None:
    """Raises InvalidIrError unless leaves are integers, no sum can overflow int32, and each output has a readout."""
    verify_forest_ir(forest.sums)
    max_sums = np.abs(forest.sums.base)
    for index, tree in enumerate(forest.sums.trees):
        _require((tree.values == np.rint(tree.values)).all(), f"tree {index} has a leaf that is not an integer")
        max_sums[tree.margins] += np.abs(tree.values).max(axis=0)
    _require((max_sums < 2**31).all(), "a sum can overflow int32")
    _require(len(forest.readouts) == len(forest.sums.signature.outputs), "the readouts do not match the outputs")
    sum_indices = [index for readout in forest.readouts for index, _ in readout.terms]
    _require(_is_in_range(sum_indices, forest.sum_count), "a readout uses a sum that does not exist")


def _verify_children(tree_index: int, left: ArrayLike, right: ArrayLike, leaf_count: int) -> None:
    children = np.array([left, right], np.int64)
    split_count = children.shape[1]
    is_leaf = (children < 0) & (~children < leaf_count)
    is_later_split = (children > np.arange(split_count)) & (children < split_count)
    _require((is_leaf | is_later_split).all(), f"tree {tree_index} has a child that is not a leaf or a later split")


def _is_in_range(indices: ArrayLike, count: int) -> bool:
    array = np.asarray(indices)
    return bool(((array >= 0) & (array < count)).all())


def _require(condition: object, message: str) -> None:
    if not condition:
        raise InvalidIrError(message)
