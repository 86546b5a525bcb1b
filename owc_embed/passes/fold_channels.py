"""Folds the channels of an integer network that are constant for every input. The outputs keep their bits."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir import ops
from owc_embed.ir.graph import Graph, Tensor
from owc_embed.passes.intervals import Interval, compute_output_interval, compute_sum_interval, create_full_interval

_CONSTANT_SUM_PER_LSB = 256  # of the output, in a constant channel that has its own scale


def fold_constant_channels(graph: Graph) -> Graph:
    """Zeroes the weights that read or produce a constant channel, and moves their contribution into the bias.

    Shapes do not change; `remove_unused_channels` then drops the channels that no weight reads.
    """
    last_uses = {source: tensor_id for tensor_id, node in enumerate(graph.nodes, 1) for source in node.inputs}
    intervals = {0: create_full_interval(graph.input)}
    nodes = []
    for tensor_id, node in enumerate(graph.nodes, 1):
        sources = graph.get_input_tensors(node)
        inputs = [intervals[source] for source in node.inputs]
        intervals[tensor_id] = compute_output_interval(node, sources, inputs)
        op = node.op
        if isinstance(op, ops.Weighted) and node.output.is_integer:
            op = _fold_constant_inputs(op, sources[0], inputs[0])
            op = _fold_constant_outputs(op, sources[0], node.output, inputs[0], intervals[tensor_id])
        nodes.append(replace(node, op=op))
        intervals = {key: interval for key, interval in intervals.items() if last_uses.get(key, 0) > tensor_id}
    return replace(graph, nodes=tuple(nodes))


def _reduce_to_channels(interval: Interval) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Returns the minimum and the maximum of each channel, over all positions."""
    low, high = interval.reshape(2, -1, interval.shape[-1])
    return low.min(axis=0), high.max(axis=0)


def _fold_constant_inputs[Op: ops.Weighted](op: Op, source: Tensor, interval: Interval) -> Op:
    if isinstance(op, ops.Depthwise):  # a constant input channel can only give a constant output channel
        return op
    low, high = _reduce_to_channels(interval)
    is_constant = low == high
    if isinstance(op, ops.Conv) and any(map(any, op.window.padding)):
        is_constant &= low == source.zero_point  # any other value differs from the padding
    products = op.weights * np.where(is_constant, low - source.zero_point, 0)
    bias = op.bias + products.reshape(len(products), -1).sum(axis=1)
    return replace(op, weights=op.weights * ~is_constant, bias=bias.astype(op.bias.dtype))


def _fold_constant_outputs[Op: ops.Weighted](
    op: Op, source: Tensor, output: Tensor, input_interval: Interval, output_interval: Interval
) -> Op:
    """Gives each constant channel a small bias, because large sums need slower kernels."""
    low, high = _reduce_to_channels(output_interval)
    is_constant = low == high
    if not is_constant.any():
        return op
    scales = op.weight_scales
    assert scales is not None
    if len(scales) == len(op.weights):
        scales = np.where(is_constant, np.float32(output.scale / source.scale / _CONSTANT_SUM_PER_LSB), scales)
        bias = (low - output.zero_point) * _CONSTANT_SUM_PER_LSB
    else:  # every sum within the bounds gives the same output
        bias = np.clip(0, *_reduce_to_channels(compute_sum_interval(op, source, input_interval)))
    weights = op.weights.copy()
    weights[is_constant] = 0
    bias = np.where(is_constant, bias, op.bias).astype(op.bias.dtype)
    return replace(op, weights=weights, bias=bias, weight_scales=scales)
