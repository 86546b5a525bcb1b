"""Finds the rows at a discontinuity of a graph, where float rounding alone determines the output."""

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir import ops
from owc_embed.ir.graph import Graph, Node
from owc_embed.ir.interpreter import run_chunks
from owc_embed.ir.ops.tabular import compute_distances

_ROUNDING_FACTOR = 8  # a safety factor on the observed float32 rounding error
_EPSILON = 2.0**-24
_COPY_OPERATORS = (
    ops.Reshape,
    ops.Transpose,
    ops.Gather,
    ops.Concatenate,
    ops.Pad,
    ops.Constant,
    ops.Impute,
    ops.Lookup,
)


def find_bit_exact_tensors(graph: Graph) -> set[int]:
    """Returns the ids of the tensors for which generated code equals the float32 interpreter on every CPU."""
    exact_types = (
        *_COPY_OPERATORS,
        ops.Quantize,
        ops.Dequantize,
        ops.Monomials,
        *([ops.Affine] if graph.is_quantized else []),
    )
    exact_ids = {0}
    for tensor_id, node in enumerate(graph.nodes, 1):
        has_integer_inputs = all(tensor.is_integer for tensor in graph.get_input_tensors(node))
        if has_integer_inputs or (isinstance(node.op, exact_types) and exact_ids.issuperset(node.inputs)):
            exact_ids.add(tensor_id)
    return exact_ids


def find_unstable_rows(graph: Graph, rows: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Marks `rows` with a tie for the k-th neighbour, a zero vote decision, or a rounding tie in a Quantize."""
    exact_ids = find_bit_exact_tensors(graph)
    discontinuous_nodes = [
        node
        for node in graph.nodes
        if isinstance(node.op, ops.Neighbours | ops.Votes)
        or (isinstance(node.op, ops.Quantize) and node.inputs[0] not in exact_ids)
    ]
    if not discontinuous_nodes:
        return np.zeros(len(rows), bool)
    last = max(node.inputs[0] for node in discontinuous_nodes)
    chunks = zip(run_chunks(graph, rows.astype(np.float64), 0, last), run_chunks(graph, rows, 0, last), strict=True)
    return np.concatenate(
        [
            np.any(
                [
                    _is_near_discontinuity(node, float64_values[node.inputs[0]], float32_values[node.inputs[0]])
                    for node in discontinuous_nodes
                ],
                axis=0,
            )
            for float64_values, float32_values in chunks
        ]
    )


def find_duplicate_neighbour_ties(graph: Graph, rows: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Marks `rows` whose k neighbours include only some duplicates of a point. The lowest indices are selected."""
    is_tied = np.zeros(len(rows), bool)
    for node in graph.nodes:
        if isinstance(op := node.op, ops.Neighbours) and op.k < len(op.points):
            chunks = run_chunks(graph, rows.astype(np.float64), 0, node.inputs[0])
            is_tied |= np.concatenate([_has_boundary_tie(op, tensors[node.inputs[0]]) for tensors in chunks])
    return is_tied


def _has_boundary_tie(op: ops.Neighbours, x: NDArray[np.float64]) -> NDArray[np.bool_]:
    point_distances = np.partition(compute_distances(x, op.points, op.metric), (op.k - 1, op.k))
    return point_distances[:, op.k - 1] == point_distances[:, op.k]


def _is_near_discontinuity(
    node: Node, float64_values: NDArray[np.float64], float32_values: NDArray[np.float32]
) -> NDArray[np.bool_]:
    float64_values = float64_values.reshape(len(float64_values), -1)
    float32_values = float32_values.reshape(float64_values.shape)
    rounding = _ROUNDING_FACTOR * (
        np.abs(float64_values - float32_values).max(axis=0) + _EPSILON * np.abs(float64_values)
    )
    if isinstance(node.op, ops.Votes):
        return (np.abs(float64_values) <= rounding).any(axis=1)
    if isinstance(node.op, ops.Neighbours):
        return _has_distinct_point_tie(node.op, float64_values, rounding.sum(axis=1))
    scaled = float64_values / node.output.scale
    low, high = (limit - node.output.zero_point for limit in node.output.limits)
    return ((np.abs(scaled % 1 - 0.5) <= rounding / node.output.scale) & (low < scaled) & (scaled < high)).any(axis=1)


def _has_distinct_point_tie(
    op: ops.Neighbours, x: NDArray[np.float64], rounding: NDArray[np.float64]
) -> NDArray[np.bool_]:
    if op.k == len(op.points):
        return np.zeros(len(x), bool)
    point_distances = compute_distances(x, op.points, op.metric) ** (0.5 if op.metric == "euclidean" else 1)
    kth_distance = np.partition(point_distances, op.k - 1)[:, op.k - 1, None]
    is_close = (
        np.abs(point_distances - kth_distance) <= rounding[:, None] + _ROUNDING_FACTOR * _EPSILON * point_distances
    )
    # Duplicates of a point round identically, so an unstable tie needs two distinct points.
    point_ids = np.unique(op.points, axis=0, return_inverse=True)[1].ravel()
    has_distinct_points = (is_close & (point_ids != point_ids[is_close.argmax(axis=1), None])).any(axis=1)
    return has_distinct_points & ((is_close | (point_distances < kth_distance)).sum(axis=1) > op.k)
