"""Scales each input and output channel in float, where a shared scale would leave some channels few levels."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir import ops
from owc_embed.ir.graph import DType, Graph, Node
from owc_embed.passes.quantization.calibration import Calibration
from owc_embed.passes.quantization.ranges import USED_LEVELS, compute_shared_width

_MIN_RESOLUTION_GAIN = 1.5  # the factor by which some channel's level count must grow
# In LSB. The midpoint of 255 intervals is a rounding tie, which a discrete input would hit on many rows.
_TIE_OFFSETS = {"int8": 0.037, "int16": 0.0}


def scale_input_channels(graph: Graph, first: int, calibration: Calibration, dtype: DType) -> Graph | None:
    """Inserts an Affine after tensor `first` and folds its inverse into the readers. None if not applicable."""
    readers = {n: node.op for n, node in enumerate(graph.nodes) if first in node.inputs}
    layers = {n: op for n, op in readers.items() if isinstance(op, ops.Weighted)}
    if len(layers) < len(readers):
        return None
    low = calibration.lows[first]
    high = calibration.highs[first]
    # Padding represents a real 0, so it rules out an offset.
    is_padded = any(np.any(op.window.padding) for op in layers.values() if isinstance(op, ops.Conv | ops.Depthwise))
    widths = np.maximum(high, 0) - np.minimum(low, 0) if is_padded else high - low
    varies = widths > 0
    if not varies.any() or compute_shared_width(low, high, dtype) <= _MIN_RESOLUTION_GAIN * widths[varies].min() * (
        1 + (is_padded and dtype == "int16")
    ):
        return None

    # A constant input gets a range over which it contributes as much as the median input.
    max_weights = np.max([_compute_max_weights(op, len(low)) for op in layers.values()], axis=0)
    median_contribution = np.median((max_weights * widths)[varies]) or 1.0
    widths = np.where(varies, widths, median_contribution / np.where(max_weights > 0, max_weights, median_contribution))
    min_level, max_level = USED_LEVELS[dtype]
    gains = (max_level - min_level) / widths
    if is_padded:
        affine = ops.Affine(np.zeros_like(low), gains, np.zeros_like(low))
    else:
        centre = np.where(varies, low, low + min_level / gains).astype(np.float32).astype(np.float64)
        affine = ops.Affine(centre, gains, np.full_like(low, min_level + _TIE_OFFSETS[dtype]))

    nodes = list(graph.nodes)
    for index, op in layers.items():
        nodes[index] = replace(nodes[index], op=_fold_inverse_affine(op, affine))  # type: ignore[arg-type]
    return _insert_affine(replace(graph, nodes=tuple(nodes)), first, affine)


def scale_output_channels(graph: Graph, last: int, calibration: Calibration, dtype: DType) -> Graph | None:
    """Rescales the layer `last` per channel, and inserts the inverse Affine after it. None if not applicable."""
    op = graph.nodes[last - 1].op
    low = calibration.lows[last]
    high = calibration.highs[last]
    if not isinstance(op, ops.Weighted) or op.activation != "none":
        return None
    widths = high - low
    shared_width = compute_shared_width(low, high, dtype)
    varies = widths > 1e-9 * np.abs(high)
    if not varies.any() or shared_width <= _MIN_RESOLUTION_GAIN * widths[varies].min():
        return None
    min_level, max_level = USED_LEVELS[dtype]
    scales = np.where(varies, widths, shared_width) / (max_level - min_level)
    weights = op.weights / scales.reshape(-1, *[1] * (op.weights.ndim - 1))
    nodes = list(graph.nodes)
    nodes[last - 1] = replace(
        nodes[last - 1], op=replace(op, weights=weights, bias=(op.bias - low) / scales + min_level)
    )
    return _insert_affine(
        replace(graph, nodes=tuple(nodes)), last, ops.Affine(np.full_like(low, min_level), scales, low)
    )


def _broadcast_to_weights(op: ops.Weighted, values: NDArray) -> NDArray:
    """Reshapes `values`, one per input channel, so that they broadcast against the weights of `op`."""
    return values.repeat(len(op.weights) // len(values))[:, None, None] if isinstance(op, ops.Depthwise) else values


def _compute_max_weights(op: ops.Weighted, channels: int) -> NDArray:
    magnitudes = np.abs(op.weights)
    return (
        magnitudes.reshape(channels, -1).max(1)
        if isinstance(op, ops.Depthwise)
        else magnitudes.reshape(-1, channels).max(0)
    )


def _fold_inverse_affine(op: ops.Weighted, affine: ops.Affine) -> ops.Weighted:
    bias_terms = op.weights * _broadcast_to_weights(op, affine.centre - affine.offset / affine.scale)
    bias = op.bias + bias_terms.reshape(len(bias_terms), -1).sum(axis=1)
    return replace(op, weights=op.weights / _broadcast_to_weights(op, affine.scale), bias=bias)


def _insert_affine(graph: Graph, after: int, op: ops.Affine) -> Graph:
    later = [replace(node, inputs=tuple(n + (n >= after) for n in node.inputs)) for node in graph.nodes[after:]]
    return replace(graph, nodes=(*graph.nodes[:after], Node(op, (after,), graph.tensors[after]), *later))
