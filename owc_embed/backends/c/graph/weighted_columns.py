"""The im2col kernel: two output channels at several positions, from windows that are unpacked once into a buffer."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from owc_embed.backends.c.graph.dot_product import DotProductPlan, plan_dot_product
from owc_embed.backends.c.graph.kernel import Kernel
from owc_embed.backends.c.graph.weighted_layer import Candidate, WeightedLayer

_COLUMN_COUNT = 3  # their sums and inputs, the weights and three pointers fill the 14 registers
_MAX_WINDOW_SIZE = 160  # limits the buffer to 960 bytes; larger windows gain little
_PAIRS_PER_PASS = (16, 8, 4)
_UNROLLED_UNPACK_STEPS = (8, 2)


def list_column_candidates(weighted: WeightedLayer) -> Iterator[Candidate]:
    output_count, window_size = weighted.weights.shape
    is_worthwhile = output_count > 1 and window_size <= _MAX_WINDOW_SIZE and weighted.position_count >= _COLUMN_COUNT
    # A partial first block writes the outputs of positions whose input rows may not be buffered yet.
    overwrites_input = weighted.sweep.columns < _COLUMN_COUNT and weighted.can_overwrite_input
    if overwrites_input or not (is_worthwhile and weighted.is_packable.all()):
        return
    block_count = -(-weighted.position_count // _COLUMN_COUNT)
    for unpack_limit in _UNROLLED_UNPACK_STEPS:
        unpack = plan_dot_product(weighted.offsets, unpack_limit)
        quads, pairs, iterations = unpack.count_executed_steps()
        pair_count = 2 * quads + pairs
        unpack_cycles = weighted.position_count * (6 * quads + 5 * pairs + 6 * iterations + 22)
        quads, pairs = unpack.count_emitted_steps()
        for limit in _PAIRS_PER_PASS:
            pass_length = _select_pass_length(pair_count, limit)
            passes, remainder = divmod(pair_count, pass_length)
            cycles = block_count * -(-output_count // 2) * (12 * pair_count + 6 * passes * (passes > 1) + 58)
            code_bytes = 42 * (pass_length + remainder) + 18 * (quads + pairs) + 310 + weighted.traversal_bytes
            code_bytes += 70 * (output_count % 2) - 50 * bool(weighted.scaling.common_shift)
            yield Candidate(cycles + unpack_cycles, code_bytes, partial(_create_kernel, weighted, unpack, pass_length))


def _select_pass_length(pair_count: int, limit: int) -> int:
    """Returns the longest loop body for which the body and the remainder have at most `limit` pairs."""
    return max(length for length in range(1, min(limit, pair_count) + 1) if length + pair_count % length <= limit)


def _create_kernel(weighted: WeightedLayer, unpack: DotProductPlan, pass_length: int) -> Kernel:
    output_count = len(weighted.weights)
    # The last pair of an odd number of channels overlaps the previous pair.
    channels = np.array([(first, first + 1) for first in (*range(0, output_count - 2, 2), output_count - 2)])
    ordered = unpack.order_weights(weighted.weights, weighted.offsets, wide_inputs=False)
    pair_count = ordered.shape[1] // 2
    buffer_offset = -(-weighted.sweep.line_buffer_size // 4) * 4
    values = {
        "layout": weighted.packed_layout,
        "unpack": unpack,
        "column_count": _COLUMN_COUNT,
        "first_count": weighted.position_count % _COLUMN_COUNT,
        "pair_count": pair_count,
        "pass_length": pass_length,
        "buffer_offset": buffer_offset,
        "blocks": ordered[channels].transpose(0, 2, 1).reshape(-1, 4),
        "biases": weighted.biases[channels.ravel()],
        "table_scaling": replace(weighted.scaling, rows=weighted.scaling.rows[channels.ravel()]),
    }
    helpers = (f"graph/weighted/products_{weighted.packed_layout}.c.j2", "graph/weighted/column_steps.c.j2")
    scratch = buffer_offset + 4 * _COLUMN_COUNT * pair_count
    return Kernel("graph/weighted/columns.c.j2", values, helpers, scratch, weighted.can_overwrite_input)
