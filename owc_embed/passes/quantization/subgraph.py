"""Selects the subgraph of a float graph that becomes integer."""

import math
from dataclasses import replace

import numpy as np

from owc_embed.common.errors import UnsupportedError
from owc_embed.ir import ops
from owc_embed.ir.graph import Graph, GraphBuilder
from owc_embed.ir.integer_ops import has_integer_kernel

_LAYERS = ops.Weighted | ops.Pool | ops.Mean | ops.Softmax


def find_quantizable_subgraph(
    graph: Graph, per_tensor_input: bool = False, per_tensor_output: bool = False
) -> tuple[int, int]:
    """Returns the ids of its first and last tensor.

    With `per_tensor_input` or `per_tensor_output`, it extends over all operators on that side that have an integer
    form.
    """
    operators = dict(enumerate((node.op for node in graph.nodes), 1))
    for op in operators.values():
        if isinstance(op, ops.KernelSum | ops.Neighbours):
            kind = "A kernel model (SVR, SVC, kernel ridge or RBF network)"
            if isinstance(op, ops.Neighbours):
                kind = "A nearest-neighbours model"
            raise UnsupportedError(f"{kind} cannot be quantised. Export it as float C, or train an MLP.")
    layers = [tensor_id for tensor_id, op in operators.items() if isinstance(op, _LAYERS)]
    if not layers:
        raise UnsupportedError("The model has no dense, convolution or pooling layer to quantise. Export it as float.")

    boundaries = _find_articulation_tensors(graph)
    first = max(boundary for boundary in boundaries if boundary < layers[0])
    for boundary in reversed([boundary for boundary in boundaries if boundary < first]):
        between = [operators[tensor_id] for tensor_id in range(boundary + 1, first + 1)]
        if not all(
            _has_integer_form(op) if per_tensor_input else isinstance(op, ops.Pad | ops.Transpose) for op in between
        ):
            break
        first = boundary
    last = min(boundary for boundary in boundaries if boundary >= layers[-1])
    for boundary in [boundary for boundary in boundaries if boundary > last]:
        between = [operators[tensor_id] for tensor_id in range(last + 1, boundary + 1)]
        if not all(_has_integer_form(op) and (per_tensor_output or isinstance(op, ops.Unary)) for op in between):
            break
        last = boundary

    for op in (operators[tensor_id] for tensor_id in range(first + 1, last + 1)):
        if not _has_integer_form(op):
            name = op.kind if isinstance(op, ops.Unary) else type(op).__name__
            raise UnsupportedError(
                f"The model has {name} among its layers, which has no integer form. Export it as float."
            )
    return first, last


def convert_inner_affines(graph: Graph, first: int, last: int) -> tuple[Graph, int]:
    """Converts each Affine between `first` and `last` to a 1×1 Depthwise. Also returns the new id of `last`."""
    builder = GraphBuilder(graph.input)
    new_ids = [0]
    for tensor_id, node in enumerate(graph.nodes, 1):
        op = node.op
        inputs = [new_ids[source] for source in node.inputs]
        shape = node.output.shape
        if first < tensor_id <= last and isinstance(op, ops.Affine):
            column = builder.add(ops.Reshape((math.prod(shape[:-1]), 1, shape[-1])), *inputs)
            bias = op.offset - op.centre * op.scale
            layer = ops.Depthwise(np.reshape(op.scale, (-1, 1, 1)), bias, window=ops.Window((1, 1)))
            op = ops.Reshape(shape)
            inputs = [builder.add(layer, column)]
        new_ids.append(builder.add(op, *inputs))
    return replace(graph, nodes=tuple(builder.nodes)), new_ids[last]


def _has_integer_form(op: ops.Op) -> bool:
    """An Affine becomes a Depthwise layer, and a Constant is quantised for each of its readers."""
    return has_integer_kernel(op) or isinstance(op, ops.Affine | ops.Constant)


def _find_articulation_tensors(graph: Graph) -> list[int]:
    """Returns the ids of the tensors that lie on every path from the input to the output."""
    constants = {tensor_id for tensor_id, node in enumerate(graph.nodes, 1) if not node.inputs}
    bypassed = set(constants)
    for tensor_id, node in enumerate(graph.nodes, 1):
        bypassed.update(range(min(set(node.inputs) - constants, default=tensor_id) + 1, tensor_id))
    return [tensor_id for tensor_id in range(len(graph.nodes) + 1) if tensor_id not in bypassed]
