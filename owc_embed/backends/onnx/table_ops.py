"""Lowers the tabular operators to tensor arithmetic, because ONNX lacks them or has them only for float32."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.onnx.context import NodeContext
from owc_embed.ir import ops


def lower_impute(node: NodeContext, op: ops.Impute) -> str:
    is_missing = node.add("Or", node.add("IsNaN", node.x), node.add("Equal", node.x, node.add_floats(op.markers)))
    return node.add("Where", is_missing, node.add_floats(op.fills), node.x)


def lower_lookup(node: NodeContext, op: ops.Lookup) -> str:
    is_missing = node.add("IsNaN", node.x)
    key_matches = [node.add("Equal", node.x, node.add_floats(op.keys))] if len(op.keys) else []
    matches = node.add("Concat", *key_matches, node.add("Not", is_missing), is_missing, axis=1)
    matches = node.writer.cast(matches, np.float32)
    return node.add("Gather", node.add_floats(op.table), node.add("ArgMax", matches, axis=1, keepdims=0))


def lower_monomials(node: NodeContext, op: ops.Monomials) -> str:
    """Each output multiplies gathered factors. A column of ones pads all outputs to the same number of factors."""
    degrees = op.powers.sum(axis=1)
    padded_powers = np.column_stack([op.powers, degrees.max(initial=1) - degrees])
    factors = np.array([np.repeat(np.arange(len(counts)), counts) for counts in padded_powers])
    x = node.add("Pad", node.x, node.writer.add_integers([0, 0, 0, 1]), node.add_floats(1))
    product = node.writer.gather_columns(x, factors[:, 0])
    for indices in factors.T[1:]:
        product = node.add("Mul", product, node.writer.gather_columns(x, indices))
    return product


def lower_kernel_sum(node: NodeContext, op: ops.KernelSum) -> str:
    sums = node.add("MatMul", _write_kernel(node, op), node.add_floats(op.coefficients.T))
    return node.add("Add", sums, node.add_floats(op.intercept))


def lower_neighbours(node: NodeContext, op: ops.Neighbours) -> str:
    writer = node.writer
    all_distances = _write_distances(node, op.points, op.metric)
    distances, nearest = writer.add_multi_output(2, "TopK", all_distances, writer.add_integers([op.k]), largest=0)
    targets = node.add("Gather", node.add_floats(op.targets), nearest)
    if not op.by_distance:
        return node.add("ReduceMean", targets, axes=[1], keepdims=0)
    is_zero = node.add("Equal", distances, node.add_floats(0))
    reciprocals = node.add("Reciprocal", node.add("Sqrt", distances) if op.metric == "euclidean" else distances)
    has_zero = writer.gather_columns(is_zero, [0])
    weights = node.add("Where", has_zero, writer.cast(is_zero, node.float_dtype), reciprocals)
    sums = writer.reduce_sum(node.add("Mul", targets, writer.reshape(weights, (op.k, 1))), 1)
    return node.add("Div", sums, writer.reduce_sum(weights, 1, keep_axis=True))


def lower_votes(node: NodeContext, op: ops.Votes) -> str:
    first, second = np.eye(op.classes)[np.transpose(list(combinations(range(op.classes), 2)))]
    wins = node.writer.cast(node.add("Greater", node.x, node.add_floats(0)), node.float_dtype)
    return node.add("Add", node.add("MatMul", wins, node.add_floats(first - second)), node.add_floats(second.sum(0)))


def _write_distances(node: NodeContext, points: NDArray, metric: str) -> str:
    """Euclidean distances are squared. They use differences, because x² − 2xv + v² cancels near a point."""
    differences = node.add("Sub", node.writer.reshape(node.x, (1, points.shape[1])), node.add_floats(points))
    if metric == "chebyshev":
        return node.add("ReduceMax", node.add("Abs", differences), axes=[2], keepdims=0)
    terms = node.add("Mul", differences, differences) if metric == "euclidean" else node.add("Abs", differences)
    return node.writer.reduce_sum(terms, 2)


def _write_kernel(node: NodeContext, op: ops.KernelSum) -> str:
    if op.kind in ("rbf", "laplacian"):
        distances = _write_distances(node, op.vectors, "euclidean" if op.kind == "rbf" else "manhattan")
        return node.add("Exp", node.add("Mul", distances, node.add_floats(-op.gammas)))
    products = node.add("Mul", node.add("MatMul", node.x, node.add_floats(op.vectors.T)), node.add_floats(op.gammas))
    shifted = node.add("Add", products, node.add_floats(op.coef0))
    return node.add("Pow", shifted, node.add_floats(op.degree)) if op.kind == "poly" else node.add("Tanh", shifted)
