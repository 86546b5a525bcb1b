"""Evaluates a tensor graph in NumPy."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir import ops
from owc_embed.ir.graph import Graph, Node, Tensor
from owc_embed.ir.integer_ops import evaluate_integer

_MAX_CHUNK_VALUES = 1 << 22


def predict(graph: Graph, rows: NDArray[np.float32], float_dtype: type = np.float64) -> NDArray[np.float64]:
    """Maps (rows, inputs) to (rows, outputs), evaluating float operators in `float_dtype`."""
    return run_subgraph(graph, rows.astype(float_dtype), 0, len(graph.nodes)).astype(np.float64)


def run_subgraph(graph: Graph, values: NDArray, first: int, last: int) -> NDArray:
    """Maps the `values` of tensor `first` to those of tensor `last`, both as (rows, size). Integers are int64."""
    results = [tensors[last].reshape(len(tensors[first]), -1) for tensors in run_chunks(graph, values, first, last)]
    return np.concatenate(results) if results else np.empty((0, graph.tensors[last].size))


def run_chunks(graph: Graph, values: NDArray, first: int = 0, last: int | None = None) -> Iterator[dict[int, NDArray]]:
    """Yields the tensors `first` to `last` by id, for each chunk of rows.

    Floats have the dtype of `values`, or float32 if `values` are integers.
    """
    last = len(graph.nodes) if last is None else last
    start = graph.tensors[first]
    float_dtype = values.dtype if values.dtype.kind == "f" else np.dtype(np.float32)
    chunk_size = max(1, _MAX_CHUNK_VALUES // (start.size + sum(map(_estimate_value_count, graph.nodes))))
    for offset in range(0, len(values), chunk_size):
        chunk = values[offset : offset + chunk_size].reshape(-1, *start.shape)
        tensors = {first: chunk.astype(np.int64) if start.is_integer else chunk}
        for tensor_id, node in enumerate(graph.nodes[:last], 1):
            if isinstance(node.op, ops.Constant):
                dtype = np.int64 if node.output.is_integer else float_dtype
                tensors[tensor_id] = node.op.evaluate_float(np.empty((len(chunk), 0), dtype))
            elif tensor_id > first:
                arrays = [tensors[source] for source in node.inputs]
                with np.errstate(all="ignore"):
                    tensors[tensor_id] = _evaluate_node(node, graph.get_input_tensors(node), arrays, float_dtype)
        yield tensors


def _estimate_value_count(node: Node) -> int:
    """Estimates the number of temporary values that `node` needs for one row."""
    match node.op:
        case ops.Conv():
            return node.output.size + math.prod(node.output.shape[:2]) * node.op.weights[0].size
        case ops.Monomials():
            return node.op.powers.size
        case ops.KernelSum(vectors=points) | ops.Neighbours(points=points):
            return 3 * len(points)
    return node.output.size


def _evaluate_node(node: Node, sources: tuple[Tensor, ...], arrays: list[NDArray], float_dtype: np.dtype) -> NDArray:
    if node.output.is_integer:
        return evaluate_integer(node, sources, arrays)
    if isinstance(node.op, ops.Dequantize):
        return ((arrays[0] - sources[0].zero_point) * sources[0].scale).astype(np.float32).astype(float_dtype)
    return node.op.evaluate_float(*arrays)
