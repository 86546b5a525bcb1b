"""The tile kernel: several output channels at one position, from inputs that are read where they are stored."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.graph.dot_product import DotProductPlan, pack_blocks, plan_dot_product
from owc_embed.backends.c.graph.kernel import Kernel
from owc_embed.backends.c.graph.weighted_layer import Candidate, WeightedLayer

_UNROLLED_STEP_LIMITS = (20, 8, 4, 2)  # of four inputs for four outputs
_MAX_PACKED_GROUPS = 2  # each group has its own loop


@dataclass(frozen=True)
class _ChannelGroup:
    """Consecutive output channels with one weight layout."""

    layout: str
    channels: range
    blocks: NDArray[np.int64]


def list_tile_candidates(weighted: WeightedLayer) -> Iterator[Candidate]:
    """The first candidate is the most unrolled."""
    output_count = len(weighted.weights)
    tile_count = (output_count + 1) // 2 / 2
    emitted_tiles = (output_count >= 4) + (output_count % 4 + 1) // 2 / 2
    for limit in _UNROLLED_STEP_LIMITS if weighted.layer.options.for_speed else (1,):
        dot = plan_dot_product(weighted.offsets, limit)
        quads, pairs, iterations = dot.count_executed_steps()
        shared_cycles = 4 * quads + 5 * pairs + 6 * iterations + 8
        cycles = -(-output_count // 4) * shared_cycles + tile_count * (16 * quads + 8 * pairs + 44) + 6
        quads, pairs = dot.count_emitted_steps()
        code_bytes = emitted_tiles * (76 * quads + 46 * pairs + 150) + weighted.traversal_bytes
        yield Candidate(weighted.position_count * cycles, code_bytes, partial(_create_kernel, weighted, dot))


def _select_layouts(weighted: WeightedLayer, tile: int) -> list[tuple[str, range]]:
    """Gives the packed layout to the longest runs of tiles that it can hold."""
    output_count = len(weighted.weights)
    is_packed = np.logical_and.reduceat(weighted.is_packable, range(0, output_count, tile)).repeat(tile)[:output_count]
    packed_runs = sorted((run for fits, run in _list_runs(is_packed) if fits), key=len, reverse=True)
    kept_count = _MAX_PACKED_GROUPS if weighted.layer.options.for_speed or is_packed.all() else 0
    for run in packed_runs[kept_count:]:
        is_packed[run] = False
    fallback = "wide" if weighted.has_wide_inputs else "unpacked"
    return [(weighted.packed_layout if fits else fallback, run) for fits, run in _list_runs(is_packed)]


def _list_runs(mask: NDArray[np.bool_]) -> list[tuple[bool, range]]:
    runs = ((value, list(indices)) for value, indices in groupby(range(len(mask)), lambda index: bool(mask[index])))
    return [(value, range(indices[0], indices[-1] + 1)) for value, indices in runs]


def _create_kernel(weighted: WeightedLayer, dot: DotProductPlan) -> Kernel:
    options = weighted.layer.options
    tile = 8 if options.cpu.register_count >= 32 and options.for_speed else 4  # as many sums as the registers hold
    padding = (0, len(weighted.weights) % 2)
    weights = np.pad(weighted.weights, (padding, (0, 0)))
    ordered = dot.order_weights(weights, weighted.offsets, weighted.has_wide_inputs)
    groups = []
    for layout, channels in _select_layouts(weighted, tile):
        blocks = [pack_blocks(ordered[first : first + tile], dot) for first in channels[::tile]]
        groups.append(_ChannelGroup(layout, channels, np.concatenate(blocks)))
    values = {
        "groups": groups,
        "pair_layouts": [group.layout for group in groups for _ in group.channels[::2]],
        "dot": dot,
        "tile": tile,
        "biases": np.pad(weighted.biases, padding),
        "pair_count": ordered.shape[1] // 2,
    }
    helpers = tuple(f"graph/weighted/products_{group.layout}.c.j2" for group in groups)
    return Kernel("graph/weighted/tiles.c.j2", values, helpers, in_place=weighted.can_overwrite_input)
