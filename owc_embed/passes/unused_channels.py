"""Removes the channels of an integer network that no output depends on. A channel is an index of the last axis."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir import ops
from owc_embed.ir.graph import Graph, Node, Tensor

type Mask = NDArray[np.bool_]  # one element per channel
type ChannelMap = NDArray[np.intp]  # for each output channel, the one input channel that it reads


def remove_unused_channels(graph: Graph) -> Graph:
    """Keeps every node, and the shape of each tensor that a float operator reads or writes."""
    channel_maps = [_map_channels(node, graph.get_input_tensors(node)) for node in graph.nodes]
    kept = _extend_to_linked_channels(graph, channel_maps, _find_used_channels(graph, channel_maps))
    nodes = (_select_channels(node, kept, tensor_id) for tensor_id, node in enumerate(graph.nodes, 1))
    return replace(graph, nodes=tuple(nodes))


def _count_channels(tensor: Tensor) -> int:
    return tensor.shape[-1] if tensor.shape else 1


def _mixes_channels(node: Node) -> bool:
    """Whether any input channel and any output channel of `node` can be removed independently."""
    return isinstance(node.op, ops.Dense | ops.Conv) and node.output.is_integer


def _map_channels(node: Node, sources: tuple[Tensor, ...]) -> ChannelMap | None:
    """Returns None unless `node` is an integer operator that processes each channel separately."""
    if not sources or not all(tensor.is_integer and tensor.shape for tensor in (*sources, node.output)):
        return None
    input_count = sources[0].shape[-1]
    channels = np.arange(node.output.shape[-1])
    match node.op:
        case ops.Depthwise():
            return channels // (len(channels) // input_count)
        case ops.Reshape() if len(channels) % input_count == 0:
            return channels % input_count
        case ops.Pool() | ops.Unary() | ops.Quantize():
            return channels
        case ops.Mean(axes=axes) if len(sources[0].shape) - 1 not in axes:
            return channels
        case ops.Pad(widths=widths) if not any(widths[-1]):
            return channels
        case ops.Binary() if input_count == sources[1].shape[-1]:
            return channels
    return None


def _find_used_channels(graph: Graph, channel_maps: list[ChannelMap | None]) -> list[Mask]:
    """Returns, for each tensor, the channels whose values can affect the graph's output."""
    used = [np.zeros(_count_channels(tensor), bool) for tensor in graph.tensors]
    used[-1][:] = True
    for index, node in reversed(list(enumerate(graph.nodes))):
        outputs = used[index + 1]
        channel_map = channel_maps[index]
        if isinstance(node.op, ops.Weighted) and _mixes_channels(node):
            weights = node.op.weights[outputs]
            used[node.inputs[0]] |= weights.reshape(-1, weights.shape[-1]).any(axis=0)
            continue
        for source in node.inputs:
            used[source][slice(None) if channel_map is None else channel_map[outputs]] = True
    return used


def _extend_to_linked_channels(graph: Graph, channel_maps: list[ChannelMap | None], used: list[Mask]) -> list[Mask]:
    """Returns the `used` channels, plus those that the operators' shapes require. No tensor becomes empty."""
    kept = [mask.copy() for mask in used]
    links = []
    for tensor_id, (node, channel_map) in enumerate(zip(graph.nodes, channel_maps, strict=True), 1):
        if channel_map is not None:
            links += [(kept[source], kept[tensor_id], channel_map) for source in node.inputs]
        elif not _mixes_channels(node):
            kept[tensor_id][:] = True
    for mask in kept:
        mask[0] |= not mask.any()
    previous_count = 0
    while (kept_count := sum(map(np.count_nonzero, kept))) > previous_count:
        previous_count = kept_count
        for inputs, outputs, channel_map in (*reversed(links), *links):
            inputs[channel_map[outputs]] = True
            outputs |= inputs[channel_map]
    return kept


def _select_channels(node: Node, kept: list[Mask], tensor_id: int) -> Node:
    outputs = kept[tensor_id]
    if all(kept[key].all() for key in (*node.inputs, tensor_id)):
        return node
    shape = (*node.output.shape[:-1], int(outputs.sum()))
    op = node.op
    if isinstance(op, ops.Reshape):
        op = ops.Reshape(shape)
    elif isinstance(op, ops.Weighted):
        assert op.weight_scales is not None
        weights = op.weights[..., kept[node.inputs[0]]] if _mixes_channels(node) else op.weights
        scales = op.weight_scales[outputs] if len(op.weight_scales) == len(outputs) else op.weight_scales
        op = replace(op, weights=weights[outputs], bias=op.bias[outputs], weight_scales=scales)
    return replace(node, op=op, output=replace(node.output, shape=shape))
