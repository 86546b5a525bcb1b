"""Lowers the layers, elementwise operators and layout operators of networks to ONNX."""

import numpy as np
from numpy.typing import ArrayLike

from owc_embed.backends.onnx.context import NodeContext
from owc_embed.backends.onnx.elementwise import write_elementwise
from owc_embed.ir import ops

_BINARY_TYPES = {"add": "Add", "subtract": "Sub", "multiply": "Mul"}


def lower_dense(node: NodeContext, op: ops.Dense) -> str:
    if len(node.input_shapes[0]) == 1:
        return node.add("Gemm", node.x, node.add_floats(op.weights), node.add_floats(op.bias), transB=1)
    return node.add("Add", node.add("MatMul", node.x, node.add_floats(op.weights.T)), node.add_floats(op.bias))


# Runtimes implement convolution and pooling only for float32.
def lower_conv(node: NodeContext, op: ops.Conv) -> str:
    x = node.cast_to_float32(node.x)
    return node.cast_from_float32(_write_conv(node, op.window, 1, x, op.weights.transpose(0, 3, 1, 2), op.bias))


def lower_depthwise(node: NodeContext, op: ops.Depthwise) -> str:
    x = node.cast_to_float32(node.x)
    channel_count = node.input_shapes[0][-1]
    return node.cast_from_float32(_write_conv(node, op.window, channel_count, x, op.weights[:, None], op.bias))


def lower_pool(node: NodeContext, op: ops.Pool) -> str:
    x = node.cast_to_float32(node.x)
    window = op.window
    attributes = _build_window_attributes(window)
    has_wide_padding = (np.max(window.padding, axis=1) >= window.size).any()  # which runtimes reject in a pool
    if op.kind == "max" and has_wide_padding:
        widths = node.writer.add_integers(np.transpose([(0, 0), (0, 0), *window.padding]).ravel())
        x = node.add("Pad", x, widths, node.writer.add_constant(-np.inf, np.float32))
        del attributes["pads"]
    if op.kind == "average" and (has_wide_padding or "dilations" in attributes):  # opset 17 has no dilated AveragePool
        channel_count = node.input_shapes[0][-1]
        kernel = np.ones((channel_count, 1, *window.size))
        ones = node.add("Expand", node.writer.add_constant(1, np.float32), node.add("Shape", x))
        y = node.add("Div", *(_write_conv(node, window, channel_count, image, kernel) for image in (x, ones)))
    else:
        y = node.add("MaxPool" if op.kind == "max" else "AveragePool", x, **attributes)
    return node.cast_from_float32(y)


def _build_window_attributes(window: ops.Window) -> dict[str, object]:
    attributes: dict[str, object] = {
        "kernel_shape": window.size,
        "strides": window.stride,
        "pads": np.transpose(window.padding).ravel().tolist(),
    }
    return attributes | ({"dilations": window.dilation} if window.dilation != (1, 1) else {})


def _write_conv(node: NodeContext, window: ops.Window, group_count: int, x: str, *parameters: ArrayLike) -> str:
    constants = [node.writer.add_constant(values, np.float32) for values in parameters]
    return node.add("Conv", x, *constants, group=group_count, **_build_window_attributes(window))


def lower_mean(node: NodeContext, op: ops.Mean) -> str:
    return node.add("ReduceMean", node.x, axes=[axis + 1 for axis in op.axes], keepdims=0) if op.axes else node.x


def lower_binary(node: NodeContext, op: ops.Binary) -> str:
    operands = []
    for name, shape in zip(node.inputs, node.input_shapes, strict=True):
        missing_axes = (1,) * (len(node.output_shape) - len(shape))
        operands.append(node.writer.reshape(name, missing_axes + shape) if missing_axes else name)
    return node.add(_BINARY_TYPES[op.kind], *operands)


def lower_unary(node: NodeContext, op: ops.Unary) -> str:
    return write_elementwise(node.writer, op.kind, node.x, node.float_dtype, op.slope)


def lower_softmax(node: NodeContext, op: ops.Softmax) -> str:
    return node.add("Softmax", node.x if op.beta == 1 else node.add("Mul", node.x, node.add_floats(op.beta)), axis=-1)


def lower_affine(node: NodeContext, op: ops.Affine) -> str:
    x = node.x
    for op_type, constants, identity in (("Sub", op.centre, 0), ("Mul", op.scale, 1), ("Add", op.offset, 0)):
        if (constants != identity).any():
            x = node.add(op_type, x, node.add_floats(constants[:, None, None] if node.is_channels_first else constants))
    return x


def lower_constant(node: NodeContext, op: ops.Constant) -> str:
    """Repeats the values for each row of the batch."""
    batch_size = node.add("Shape", node.graph_input, end=1)
    values = node.add_floats(op.values)
    return node.add("Expand", values, node.add("Concat", batch_size, node.writer.add_integers(op.values.shape), axis=0))


def lower_reshape(node: NodeContext, op: ops.Reshape) -> str:
    return node.writer.reshape(node.x, op.shape)


def lower_transpose(node: NodeContext, op: ops.Transpose) -> str:
    return node.add("Transpose", node.x, perm=[0, *(axis + 1 for axis in op.order)])


def lower_concatenate(node: NodeContext, op: ops.Concatenate) -> str:
    return node.add("Concat", *node.inputs, axis=op.axis + 1)


def lower_pad(node: NodeContext, op: ops.Pad) -> str:
    widths = node.writer.add_integers(np.transpose([(0, 0), *op.widths]).ravel())
    return node.add("Pad", node.x, widths, node.add_floats(op.value))


def lower_gather(node: NodeContext, op: ops.Gather) -> str:
    return node.writer.gather_columns(node.x, op.indices)
