"""Interval analysis of an integer network: bounds on each element of each integer tensor, over every input."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir import ops
from owc_embed.ir.graph import Node, Tensor
from owc_embed.ir.integer_ops import evaluate_integer
from owc_embed.ir.layer_arithmetic import compute_layer_arithmetic

type Interval = NDArray[np.int64]  # (2, *shape): the inclusive minimum and maximum of each element

# Each output element is a non-decreasing function of the input elements.
_MONOTONIC_OPERATORS = (
    ops.Pool,
    ops.Mean,
    ops.Quantize,
    ops.Reshape,
    ops.Transpose,
    ops.Concatenate,
    ops.Gather,
    ops.Pad,
)


def create_full_interval(tensor: Tensor) -> Interval:
    """Returns the limits of the dtype of `tensor`, as a read-only view."""
    return np.broadcast_to(np.reshape(tensor.limits, (2, *(1,) * len(tensor.shape))), (2, *tensor.shape))


def compute_sum_interval(op: ops.Weighted, source: Tensor, interval: Interval) -> Interval:
    """Returns the bounds of the accumulators of `op`, including the bias, for inputs within `interval`."""
    offsets = (interval - source.zero_point).astype(np.float64)
    positive = replace(op, weights=op.weights.clip(min=0)).compute_weighted_sums(offsets)
    negative = replace(op, weights=op.weights.clip(max=0)).compute_weighted_sums(offsets[::-1])
    return (positive + negative).astype(np.int64) + op.bias


def compute_output_interval(node: Node, sources: tuple[Tensor, ...], intervals: list[Interval]) -> Interval:
    """Returns the bounds of the output of `node`, whose input tensors `sources` lie within `intervals`."""
    if not all(tensor.is_integer for tensor in (*sources, node.output)):
        return create_full_interval(node.output)
    match node.op:
        case ops.Constant(values=values):
            return np.stack([values, values]).astype(np.int64)
        case ops.Weighted():
            sums = compute_sum_interval(node.op, sources[0], intervals[0])
            return compute_layer_arithmetic(node.op, sources[0], node.output).requantize_sums(sums, node.output)
        case ops.Binary():  # monotonic in each operand while the other is fixed, so the extrema are at corners
            left, right = intervals
            corners = np.concatenate(
                [evaluate_integer(node, sources, [left, bounds]) for bounds in (right, right[::-1])]
            )
            return np.stack([corners.min(axis=0), corners.max(axis=0)])
        case ops.Unary():
            outputs = evaluate_integer(node, sources, intervals)
            return np.where(intervals[0][0] == intervals[0][1], outputs, create_full_interval(node.output))
    if isinstance(node.op, _MONOTONIC_OPERATORS):
        return evaluate_integer(node, sources, intervals)
    return create_full_interval(node.output)
