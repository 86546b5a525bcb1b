"""Lowers the operators of the default ONNX domain to graph operators."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Literal

import numpy as np

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.networks import windows
from owc_embed.importers.networks.layout import BinaryKind, LayoutBuilder, View
from owc_embed.importers.onnx.interface import FLOAT_TYPES
from owc_embed.importers.onnx.traversal import BoundNode
from owc_embed.ir import ops
from owc_embed.ir.signature import FLOAT32_MAX


def get_cast_type(node: BoundNode) -> type:
    if node.get_attribute("to") not in FLOAT_TYPES:
        raise UnsupportedError("only casts to float and double are supported")
    return FLOAT_TYPES[node.get_attribute("to")]


def get_clip_limits(node: BoundNode) -> tuple[float, float]:
    low, high = (np.ravel(node.get_constant(*arguments))[0] for arguments in ((1, "min", -np.inf), (2, "max", np.inf)))
    return -np.inf if low <= -FLOAT32_MAX else float(low), np.inf if high >= FLOAT32_MAX else float(high)


def _lower_cast(builder: LayoutBuilder, node: BoundNode) -> View:
    get_cast_type(node)
    return node.data_input


def _lower_dropout(builder: LayoutBuilder, node: BoundNode) -> View:
    _require_inference(node.get_constant(2, default=False))
    return node.data_input


def _require_inference(is_training: bool) -> None:
    if is_training:
        raise UnsupportedError("it is in training mode. Call the model's eval() before exporting it")


def _lower_unary(kind: ops.UnaryKind, builder: LayoutBuilder, node: BoundNode) -> View:
    return builder.add_unary(ops.Unary(kind), node.data_input)


def _lower_prelu(builder: LayoutBuilder, node: BoundNode) -> View:
    slopes = np.unique(node.get_constant(1))
    if len(slopes) > 1:
        raise UnsupportedError("its slopes differ, and only one slope for all channels is supported")
    return builder.add_unary(ops.Unary("leaky_relu", float(slopes[0])), node.data_input)


def _lower_clip(builder: LayoutBuilder, node: BoundNode) -> View:
    low, high = get_clip_limits(node)
    for kind, limits in ops.ACTIVATION_LIMITS.items():
        if limits == (low, high):
            return node.data_input if kind == "none" else builder.add_unary(ops.Unary(kind), node.data_input)
    if low >= high:
        raise UnsupportedError(f"its min ({low:g}) is not below its max ({high:g})")
    # Sum one ReLU ramp on each side of the in-range value nearest zero, so that small values keep their precision.
    start = min(max(low, 0.0), high)

    def add_ramp(length: float) -> View:
        unit = length / 6 if math.isfinite(length) else math.copysign(1, length)
        op = ops.Unary("relu6" if math.isfinite(length) else "relu")
        return builder.add_affine(
            builder.add_unary(op, builder.add_affine(node.data_input, start, 1 / unit)), scale=unit
        )

    ramps = [add_ramp(limit - start) for limit in (low, high) if limit != start]
    return builder.add_affine(reduce(partial(builder.add_binary, "add"), ramps), offset=start)


def _lower_softmax(builder: LayoutBuilder, node: BoundNode) -> View:
    if node.opset >= 13:
        return builder.add_along_axis(ops.Softmax(), node.data_input, node.get_attribute("axis", -1))
    as_matrix = node.data_input.reshape((*node.data_input.shape[: node.get_attribute("axis", 1)], -1))
    return builder.add_along_axis(ops.Softmax(), as_matrix).reshape(node.data_input.shape)


def _lower_binary(kind: BinaryKind, builder: LayoutBuilder, node: BoundNode) -> View:
    return builder.add_binary(kind, *node.inputs)


def _lower_power(builder: LayoutBuilder, node: BoundNode) -> View:
    if np.ravel(node.get_constant(1)).tolist() != [2]:
        raise UnsupportedError("only the exponent 2 is supported")
    return builder.add_unary(ops.Unary("square"), node.data_input)


def _lower_matmul(builder: LayoutBuilder, node: BoundNode) -> View:
    weights = node.get_constant(1)
    if weights.ndim > 2:
        raise UnsupportedError("its weights have more than two axes")
    matrix = weights.reshape(len(weights), -1).T
    return builder.add_dense(node.data_input, matrix, np.zeros(len(matrix))).reshape(
        node.data_input.shape[:-1] + weights.shape[1:]
    )


def _lower_gemm(builder: LayoutBuilder, node: BoundNode) -> View:
    x = node.data_input.move_axis(-1, -2) if node.get_attribute("transA") else node.data_input
    weights = (node.get_constant(1) if node.get_attribute("transB") else node.get_constant(1).T) * np.float64(
        node.get_attribute("alpha", 1)
    )
    bias = np.broadcast_to(
        node.get_constant(2, default=0) * np.float64(node.get_attribute("beta", 1)), (1, len(weights))
    )
    return builder.add_dense(x, weights, bias[0])


def _create_window(node: BoundNode, size: tuple[int, ...], x: View) -> ops.Window:
    padding = np.reshape(node.get_attribute("pads", []), (2, -1)).T.tolist()
    window = windows.create_window(
        size, node.get_attribute("strides", ()), node.get_attribute("dilations", ()), padding
    )
    if (mode := node.get_attribute("auto_pad", "NOTSET")).startswith("SAME"):
        return windows.apply_same_padding(window, x, extra_first=mode == "SAME_LOWER")
    return window


def _lower_convolution(builder: LayoutBuilder, node: BoundNode) -> View:
    x = node.data_input.move_axis(1, -1)
    weights = node.get_constant(1)
    bias = node.get_constant(2, default=np.zeros(len(weights)))
    return windows.add_convolution(
        builder, x, np.moveaxis(weights, 1, -1), bias, _create_window(node, weights.shape[2:], x)
    ).move_axis(-1, 1)


def _lower_pooling(kind: Literal["max", "average"], builder: LayoutBuilder, node: BoundNode) -> View:
    x = node.data_input.move_axis(1, -1)
    window = _create_window(node, node.get_attribute("kernel_shape"), x)
    ceil_padding = [
        _compute_ceil_padding(window, axis, windows.get_image_shape(x)[axis]) * node.get_attribute("ceil_mode", 0)
        for axis in (0, 1)
    ]
    if node.get_attribute("count_include_pad"):  # `pads` then count towards the average, but `ceil_padding` does not
        x = builder.add_padding(x, [(0, 0), *window.padding[: len(x.shape) - 2], (0, 0)])
        window = replace(window, padding=((0, 0), (0, 0)))
    (above, below), (left, right) = window.padding
    window = replace(window, padding=((above, below + ceil_padding[0]), (left, right + ceil_padding[1])))
    return windows.add_pooling(builder, x, kind, window).move_axis(-1, 1)


def _compute_ceil_padding(window: ops.Window, axis: int, length: int) -> int:
    """Return the padding that ceil_mode adds to `axis`, or 0 if the last window would start after the data."""
    (before, after) = window.padding[axis]
    stride = window.stride[axis]
    slack = before + length + after - window.reach[axis]
    ceil_padding = -slack % stride
    return ceil_padding if slack + ceil_padding < before + length else 0


def _get_reduced_axes(node: BoundNode) -> list[int]:
    all_axes = range(len(node.data_input.shape))
    axes = np.ravel(node.get_constant(1, "axes", [])).tolist() or (
        [] if node.get_attribute("noop_with_empty_axes") else all_axes
    )
    return sorted(all_axes[axis] for axis in axes)


def _reshape_reduction(node: BoundNode, result: View) -> View:
    axes = _get_reduced_axes(node)
    keep = node.get_attribute("keepdims", 1)
    return result.reshape(
        [1 if a in axes else size for a, size in enumerate(node.data_input.shape) if keep or a not in axes]
    )


def _lower_reduce_mean(builder: LayoutBuilder, node: BoundNode) -> View:
    return _reshape_reduction(node, builder.add_mean(node.data_input, _get_reduced_axes(node)))


def _lower_reduce_sum(builder: LayoutBuilder, node: BoundNode) -> View:
    mean = _lower_reduce_mean(builder, node)
    return builder.add_affine(mean, scale=node.data_input.index.size / mean.index.size)


def _move_reduced_axes_first(node: BoundNode) -> View:
    """Return the input of `node` with shape (reduced size, output size)."""
    axes = _get_reduced_axes(node)
    moved = np.moveaxis(node.data_input.index, axes, range(len(axes)))
    return View(node.data_input.tensor_id, moved.reshape(math.prod(moved.shape[: len(axes)]), -1))


def _lower_reduce_max(builder: LayoutBuilder, node: BoundNode) -> View:
    signal = _move_reduced_axes_first(node)
    return _reshape_reduction(node, windows.add_global_max_pooling(builder, signal.reshape((1, *signal.shape))))


def _lower_reduce_product(builder: LayoutBuilder, node: BoundNode) -> View:
    factors = [View(node.data_input.tensor_id, index) for index in _move_reduced_axes_first(node).index]
    return _reshape_reduction(node, reduce(partial(builder.add_binary, "multiply"), factors))


def _lower_batch_normalization(builder: LayoutBuilder, node: BoundNode) -> View:
    _require_inference(node.get_attribute("training_mode", False))
    scale, offset, mean, variance = (node.get_constant(position).astype(np.float64) for position in (1, 2, 3, 4))
    scale = scale / np.sqrt(variance + node.get_attribute("epsilon", 1e-5))
    return builder.add_affine(node.data_input.move_axis(1, -1), mean, scale, offset).move_axis(-1, 1)


def _lower_pad(builder: LayoutBuilder, node: BoundNode) -> View:
    widths = np.zeros((len(node.data_input.shape), 2), int)
    widths[node.get_constant(3, default=slice(None))] = np.reshape(node.get_constant(1, "pads"), (2, -1)).T
    if node.get_attribute("mode", "constant") != "constant" or widths.min() < 0:
        raise UnsupportedError("only mode='constant' with non-negative pads is supported")
    return builder.add_padding(node.data_input, widths.tolist(), float(np.ravel(node.get_constant(2, "value", 0.0))[0]))


def _lower_concat(builder: LayoutBuilder, node: BoundNode) -> View:
    views = [x if isinstance(x, View) else builder.add_constant(x) for x in node.inputs]
    return builder.add_concatenation(views, node.get_attribute("axis"))


TENSOR_LOWERINGS: dict[str, Callable[[LayoutBuilder, BoundNode], View]] = {
    "Cast": _lower_cast,
    "Dropout": _lower_dropout,
    "Relu": partial(_lower_unary, "relu"),
    "Tanh": partial(_lower_unary, "tanh"),
    "Sigmoid": partial(_lower_unary, "sigmoid"),
    "Exp": partial(_lower_unary, "exp"),
    "Log": partial(_lower_unary, "log"),
    "LeakyRelu": lambda builder, node: builder.add_unary(
        ops.Unary("leaky_relu", node.get_attribute("alpha", 0.01)), node.data_input
    ),
    "PRelu": _lower_prelu,
    "Clip": _lower_clip,
    "Softmax": _lower_softmax,
    "Add": partial(_lower_binary, "add"),
    "Sub": partial(_lower_binary, "subtract"),
    "Mul": partial(_lower_binary, "multiply"),
    "Div": lambda builder, node: builder.add_affine(node.data_input, scale=1 / node.get_constant(1).astype(np.float64)),
    "Neg": lambda builder, node: builder.add_affine(node.data_input, scale=-1.0),
    "Pow": _lower_power,
    "MatMul": _lower_matmul,
    "Gemm": _lower_gemm,
    "Conv": _lower_convolution,
    "MaxPool": partial(_lower_pooling, "max"),
    "AveragePool": partial(_lower_pooling, "average"),
    "GlobalMaxPool": lambda builder, node: windows.add_global_max_pooling(
        builder, node.data_input.move_axis(1, -1)
    ).move_axis(-1, 1),
    "GlobalAveragePool": lambda builder, node: builder.add_mean(node.data_input, range(2, len(node.data_input.shape))),
    "ReduceMean": _lower_reduce_mean,
    "ReduceSum": _lower_reduce_sum,
    "ReduceMax": _lower_reduce_max,
    "ReduceProd": _lower_reduce_product,
    "BatchNormalization": _lower_batch_normalization,
    "Pad": _lower_pad,
    "Concat": _lower_concat,
}
