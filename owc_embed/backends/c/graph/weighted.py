"""Selects the kernel of each integer Dense, Conv and Depthwise, by estimated cycles and code size."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from owc_embed.backends.c.graph.kernel import Kernel, Layer
from owc_embed.backends.c.graph.weighted_columns import list_column_candidates
from owc_embed.backends.c.graph.weighted_layer import Candidate, WeightedLayer, describe_weighted_layer
from owc_embed.backends.c.graph.weighted_planar import list_planar_candidates
from owc_embed.backends.c.graph.weighted_sliding import list_sliding_candidates
from owc_embed.backends.c.graph.weighted_tiles import list_tile_candidates
from owc_embed.ir import ops
from owc_embed.ir.curves import build_softmax_table

_HELPERS = (
    "common/requantize.c.j2",
    "graph/integer/stores.c.j2",
    "graph/weighted/shared.c.j2",
    "graph/weighted/relu.c.j2",
)
# The flash budget of a network is its weights and biases, plus this fraction of them, plus these bytes.
_FLASH_OVERHEAD_FRACTION = 0.2
_FLASH_OVERHEAD_BYTES = 8000
_SHARED_CODE_BYTES = 500  # estimated, as is the next
_OTHER_LAYER_BYTES = 250
_SCALING_BYTES = 8  # of a channel's multiplier and shift
_BYTE_COSTS = np.geomspace(1e-6, 3e-4, 16)  # cycles per byte of code, per multiply-accumulate of the network


def lower_weighted(layer: Layer, op: ops.Weighted) -> Kernel:
    """Lowers an integer Dense, Conv or Depthwise."""
    weighted = describe_weighted_layer(layer, op)
    sweep = weighted.sweep
    kernel = _select_candidate(_list_candidates(weighted), layer.options.cycles_per_byte).create_kernel()
    values = {"sweep": sweep, "scaling": weighted.scaling, "type": layer.get_c_type(layer.inputs[0]), **kernel.values}
    return replace(
        kernel,
        values=values,
        helpers=(*_HELPERS, *kernel.helpers),
        scratch=max(kernel.scratch, sweep.line_buffer_size),
        is_noinline=True,
    )


def find_cycles_per_byte(layers: Sequence[Layer], removed_weight_count: int) -> float:
    """Returns the lowest cost of code size at which `layers` fit the flash budget, or else the highest cost."""
    weighted_layers = [
        describe_weighted_layer(layer, layer.op)
        for layer in layers
        if isinstance(layer.op, ops.Weighted) and layer.output.is_integer
    ]
    if not weighted_layers:
        return 0.0
    budget: float = _FLASH_OVERHEAD_BYTES - _SHARED_CODE_BYTES
    for layer in layers:
        if layer.inputs[0].is_integer and layer.output.is_integer and not isinstance(layer.op, ops.Weighted):
            budget -= _OTHER_LAYER_BYTES
        if isinstance(layer.op, ops.Softmax) and layer.output.dtype == "int8":
            budget -= 4 * len(build_softmax_table(layer.op, layer.inputs[0]))
    budget += (1 + _FLASH_OVERHEAD_FRACTION) * removed_weight_count
    for weighted in weighted_layers:
        budget += _FLASH_OVERHEAD_FRACTION * (weighted.weights.size + weighted.biases.nbytes)
        budget -= _SCALING_BYTES * len(weighted.biases) * (not weighted.scaling.shared)
        if weighted.group_count == 1:  # both dimensions of the weights are padded to even lengths
            budget -= math.prod(length + length % 2 for length in weighted.weights.shape) - weighted.weights.size
    mac_count = sum(weighted.position_count * weighted.weights.size for weighted in weighted_layers)
    candidates = list(map(_list_candidates, weighted_layers))
    for cost in (mac_count * _BYTE_COSTS).tolist():
        if sum(_select_candidate(choices, cost).code_bytes for choices in candidates) <= budget:
            break
    return float(cost)


def _list_candidates(weighted: WeightedLayer) -> list[Candidate]:
    options = weighted.layer.options
    if weighted.group_count > 1:
        candidates = list(list_sliding_candidates(weighted))
    else:
        candidates = list(list_tile_candidates(weighted))
    if not options.cpu.has_dsp:  # the estimates do not rank the kernels, only the variants of one
        return [_select_candidate(candidates, 0)]
    if weighted.group_count == 1 and options.for_speed:
        candidates += [*list_column_candidates(weighted), *list_sliding_candidates(weighted)]
    if options.for_speed:
        candidates += list_planar_candidates(weighted)
    return candidates


def _select_candidate(candidates: Sequence[Candidate], cycles_per_byte: float) -> Candidate:
    return min(candidates, key=lambda candidate: candidate.cycles + cycles_per_byte * candidate.code_bytes)
