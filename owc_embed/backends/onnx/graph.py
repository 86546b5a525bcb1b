"""Writes a float graph as ONNX nodes. An image stays channels-first until an operator needs it channels-last."""

from collections.abc import Callable
from typing import Any

import numpy as np

from owc_embed.backends.onnx import table_ops, tensor_ops
from owc_embed.backends.onnx.context import NodeContext
from owc_embed.backends.onnx.elementwise import write_elementwise
from owc_embed.backends.onnx.writer import OnnxWriter
from owc_embed.ir import ops
from owc_embed.ir.graph import Graph
from owc_embed.ir.ops.base import get_lowering

# Each lowering returns the name of its output, before any fused activation.
LOWERINGS: dict[type, Callable[[NodeContext, Any], str]] = {
    ops.Dense: tensor_ops.lower_dense,
    ops.Conv: tensor_ops.lower_conv,
    ops.Depthwise: tensor_ops.lower_depthwise,
    ops.Pool: tensor_ops.lower_pool,
    ops.Mean: tensor_ops.lower_mean,
    ops.Binary: tensor_ops.lower_binary,
    ops.Unary: tensor_ops.lower_unary,
    ops.Softmax: tensor_ops.lower_softmax,
    ops.Affine: tensor_ops.lower_affine,
    ops.Constant: tensor_ops.lower_constant,
    ops.Reshape: tensor_ops.lower_reshape,
    ops.Transpose: tensor_ops.lower_transpose,
    ops.Concatenate: tensor_ops.lower_concatenate,
    ops.Pad: tensor_ops.lower_pad,
    ops.Gather: tensor_ops.lower_gather,
    ops.Impute: table_ops.lower_impute,
    ops.Lookup: table_ops.lower_lookup,
    ops.Monomials: table_ops.lower_monomials,
    ops.KernelSum: table_ops.lower_kernel_sum,
    ops.Neighbours: table_ops.lower_neighbours,
    ops.Votes: table_ops.lower_votes,
}


def write_graph(writer: OnnxWriter, graph: Graph, x: str, float_dtype: type) -> str:
    """Writes `graph`, computing in `float_dtype`. The input `x` and the returned output are flat float32 rows."""
    shapes = [tensor.shape for tensor in graph.tensors]
    x = x if float_dtype is np.float32 else writer.cast(x, float_dtype)
    names = {(0, False): x if len(shapes[0]) == 1 else writer.reshape(x, shapes[0])}  # by (id, is_channels_first)
    channels_first_ids: set[int] = set()  # tensors that are computed in that layout

    def get_tensor(tensor_id: int, is_channels_first: bool) -> str:
        if (tensor_id, is_channels_first) not in names:
            order = [0, 3, 1, 2] if is_channels_first else [0, 2, 3, 1]
            transposed = writer.add("Transpose", names[tensor_id, not is_channels_first], perm=order)
            names[tensor_id, is_channels_first] = transposed
        return names[tensor_id, is_channels_first]

    for tensor_id, node in enumerate(graph.nodes, 1):
        lowering = get_lowering(LOWERINGS, node.op, "ONNX")
        is_channels_first = isinstance(node.op, ops.Conv | ops.Depthwise | ops.Pool) or (
            isinstance(node.op, ops.Unary | ops.Binary | ops.Affine) and channels_first_ids.issuperset(node.inputs)
        )
        inputs = [get_tensor(source, is_channels_first) for source in node.inputs]
        input_shapes = [shapes[source] for source in node.inputs]
        context = NodeContext(writer, float_dtype, x, inputs, input_shapes, node.output.shape, is_channels_first)
        activation = getattr(node.op, "activation", "none")
        y = lowering(context, node.op)
        names[tensor_id, is_channels_first] = write_elementwise(writer, activation, y, float_dtype)
        if is_channels_first:
            channels_first_ids.add(tensor_id)
    y = get_tensor(len(graph.nodes), False)
    if len(shapes[-1]) != 1:
        y = writer.reshape(y, (graph.tensors[-1].size,))
    return y if float_dtype is np.float32 else writer.cast(y, np.float32)
