"""Lowers int8 nodes to TFLite operators, using the oldest operator versions that support int8."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.tflite.flatbuffer import FileBuilder
from owc_embed.common.errors import UnsupportedError, format_option
from owc_embed.common.tflite_schema import ACTIVATIONS, compute_same_padding
from owc_embed.ir import ops
from owc_embed.ir.graph import Node, Tensor, infer_output_shape
from owc_embed.ir.integer_ops import quantize_values
from owc_embed.ir.ops.base import get_lowering

_PADDING_SAME = 0
_PADDING_VALID = 1
_BINARY_OPTIONS = {"add": "Add", "subtract": "Sub", "multiply": "Mul"}
_UNARY_NAMES = {"relu": "RELU", "relu6": "RELU6", "tanh": "TANH", "sigmoid": "LOGISTIC"}


@dataclass(frozen=True)
class _NodeContext:
    """`inputs` and `output` are tensor indices in `file`. `source` describes the first input."""

    file: FileBuilder
    source: Tensor
    inputs: list[int]
    output: int

    def add_operator(self, name: str, version: int, *constants: int, options: str = "", **fields: object) -> None:
        self.file.add_operator(name, version, [*self.inputs, *constants], self.output, options, **fields)


def write_node(file: FileBuilder, node: Node, source: Tensor, inputs: list[int]) -> int:
    """Returns the index in `file` of the output of `node`. `source` describes the first of its `inputs`."""
    if isinstance(node.op, ops.Unary) and node.op.kind == "relu1":
        return _write_relu1(file, source, inputs[0])
    lowering = get_lowering(LOWERINGS, node.op, "int8 TFLite", _format_hint())
    context = _NodeContext(file, source, inputs, file.add_activation(node.output))
    lowering(context, node.op)
    return context.output


def _format_hint() -> str:
    return f"Use {format_option('target', 'c')}."


def _write_relu1(file: FileBuilder, source: Tensor, index: int) -> int:
    """TFLite Micro clamps to [-1, 1] only as a fused activation, so this fuses it into a 1×1 max pool."""
    column = replace(source, shape=(source.size, 1, 1))
    pool = ops.Pool("max", ops.Window((1, 1)), "relu1")
    index = write_node(file, Node(ops.Reshape(column.shape), (), column), source, [index])
    index = write_node(file, Node(pool, (), column), column, [index])
    return write_node(file, Node(ops.Reshape(source.shape), (), source), column, [index])


def _encode_activation(activation: ops.Activation) -> dict[str, Any]:
    return {"fusedActivationFunction": ACTIVATIONS.index(activation)}


def _add_parameters(node: _NodeContext, op: ops.Weighted, weights: NDArray, channel_axis: int) -> list[int]:
    assert op.weight_scales is not None
    bias_scales = op.weight_scales.astype(np.float64) * node.source.scale
    return [
        node.file.add_constant(weights, "int8", op.weight_scales, channel_axis),
        node.file.add_constant(op.bias, "int32", bias_scales),
    ]


def _resolve_padding(
    node: _NodeContext, op: ops.Conv | ops.Depthwise | ops.Pool, fill: float | None
) -> tuple[_NodeContext, dict[str, Any]]:
    """Returns the context and the window options. Padding other than SAME becomes a Pad with the value `fill`."""
    window = op.window
    source = node.source
    mode = _PADDING_VALID
    if np.any(window.padding):
        if window.padding == tuple(map(compute_same_padding, source.shape, window.reach, window.stride, strict=False)):
            mode = _PADDING_SAME
        elif fill is None:
            raise UnsupportedError(f"TFLite's average pooling has only 'same' and 'valid' padding. {_format_hint()}")
        else:
            pad = ops.Pad((*window.padding, (0, 0)), fill)
            padded = replace(source, shape=infer_output_shape(pad, [source.shape]))
            node = replace(node, inputs=[write_node(node.file, Node(pad, (), padded), source, node.inputs)])
    fields = {"padding": mode, "strideH": window.stride[0], "strideW": window.stride[1]}
    return node, fields | _encode_activation(op.activation)


def _lower_dense(node: _NodeContext, op: ops.Dense) -> None:
    keeps_axes = len(node.source.shape) > 1
    parameters = _add_parameters(node, op, op.weights, 0)
    fields = {"keepNumDims": keeps_axes} | _encode_activation(op.activation)
    node.add_operator("FULLY_CONNECTED", 5 if keeps_axes else 4, *parameters, options="FullyConnected", **fields)


def _lower_convolution(node: _NodeContext, op: ops.Conv | ops.Depthwise) -> None:
    node, fields = _resolve_padding(node, op, 0.0)
    fields["dilationHFactor"], fields["dilationWFactor"] = op.window.dilation
    if isinstance(op, ops.Conv):
        node.add_operator("CONV_2D", 3, *_add_parameters(node, op, op.weights, 0), options="Conv2D", **fields)
    else:
        parameters = _add_parameters(node, op, np.moveaxis(op.weights, 0, 2)[None], 3)
        fields["depthMultiplier"] = len(op.weights) // node.source.shape[2]
        node.add_operator("DEPTHWISE_CONV_2D", 3, *parameters, options="DepthwiseConv2D", **fields)


def _lower_pool(node: _NodeContext, op: ops.Pool) -> None:
    if op.window.dilation != (1, 1):
        raise UnsupportedError(f"TFLite has no pooling with dilation. {_format_hint()}")
    node, fields = _resolve_padding(node, op, -np.inf if op.kind == "max" else None)
    fields["filterHeight"], fields["filterWidth"] = op.window.size
    node.add_operator(f"{op.kind.upper()}_POOL_2D", 2, options="Pool2D", **fields)


def _lower_mean(node: _NodeContext, op: ops.Mean) -> None:
    node.add_operator("MEAN", 2, node.file.add_constant(np.add(op.axes, 1)), options="Reducer")


def _lower_binary(node: _NodeContext, op: ops.Binary) -> None:
    options = _BINARY_OPTIONS[op.kind]
    node.add_operator(options.upper(), 2, options=options, **_encode_activation(op.activation))


def _lower_unary(node: _NodeContext, op: ops.Unary) -> None:
    if op.kind == "leaky_relu":
        node.add_operator("LEAKY_RELU", 1, options="LeakyRelu", alpha=op.slope)
    elif op.kind in _UNARY_NAMES:
        node.add_operator(_UNARY_NAMES[op.kind], 2)
    else:
        raise UnsupportedError(f"The function {op.kind} has no int8 form in TFLite. {_format_hint()}")


def _lower_softmax(node: _NodeContext, op: ops.Softmax) -> None:
    node.add_operator("SOFTMAX", 2, options="Softmax", beta=op.beta)


def _lower_quantize(node: _NodeContext, op: ops.Quantize) -> None:
    node.add_operator("QUANTIZE", 1)


def _lower_reshape(node: _NodeContext, op: ops.Reshape) -> None:
    node.add_operator("RESHAPE", 1, node.file.add_constant((1, *op.shape)))


def _lower_transpose(node: _NodeContext, op: ops.Transpose) -> None:
    node.add_operator("TRANSPOSE", 2, node.file.add_constant((0, *np.add(op.order, 1))))


def _lower_concatenate(node: _NodeContext, op: ops.Concatenate) -> None:
    node.add_operator("CONCATENATION", 2, options="Concatenation", axis=op.axis + 1)


def _lower_gather(node: _NodeContext, op: ops.Gather) -> None:
    node.add_operator("GATHER", 2, node.file.add_constant(op.indices), options="Gather", axis=len(node.source.shape))


def _lower_pad(node: _NodeContext, op: ops.Pad) -> None:
    widths = node.file.add_constant(((0, 0), *op.widths))
    if op.value:
        fill = node.file.add_activation(
            replace(node.source, shape=()), quantize_values(np.array(op.value), node.source)
        )
        node.add_operator("PADV2", 2, widths, fill)
    else:
        node.add_operator("PAD", 2, widths)


LOWERINGS: dict[type, Callable[[_NodeContext, Any], None]] = {
    ops.Dense: _lower_dense,
    ops.Conv: _lower_convolution,
    ops.Depthwise: _lower_convolution,
    ops.Pool: _lower_pool,
    ops.Mean: _lower_mean,
    ops.Binary: _lower_binary,
    ops.Unary: _lower_unary,
    ops.Softmax: _lower_softmax,
    ops.Quantize: _lower_quantize,
    ops.Reshape: _lower_reshape,
    ops.Transpose: _lower_transpose,
    ops.Concatenate: _lower_concatenate,
    ops.Gather: _lower_gather,
    ops.Pad: _lower_pad,
}
