"""The sliding kernel: one output channel at several adjacent positions, which share the loads of their inputs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import batched

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.graph.kernel import Kernel
from owc_embed.backends.c.graph.sweep import Sweep
from owc_embed.backends.c.graph.weighted_layer import Candidate, WeightedLayer

_MAX_UNROLLED_TAPS = 32
_MAX_LIVE_WEIGHTS = 3
_MAX_BLOCK_LENGTHS = {"thumb1": 2, "thumb2": 6, "rv32": 8, "xtensa": 4}  # as many sums as the registers hold
_VALUE_REGISTERS = 12  # of Thumb-2, for sums, weights and inputs


@dataclass(frozen=True)
class _Step:
    """Consecutive loads, and the products that use them."""

    loads: dict[str, str]  # the C expression to load, by variable
    products: list[tuple[int, str, str]]  # (position in the block, input variable, weight variable)


def list_sliding_candidates(weighted: WeightedLayer) -> Iterator[Candidate]:
    options = weighted.layer.options
    if not options.for_speed:
        yield _create_candidate(weighted, weighted.sweep, 1)
        return
    window_size = weighted.weights.shape[1]
    for block_length in range(1, min(_MAX_BLOCK_LENGTHS[options.cpu.isa], weighted.sweep.sliding_length) + 1):
        sweep = weighted.sweep.group_windows(block_length)
        line_length = weighted.sweep.window.size[not sweep.is_vertical]
        run_lengths = {max(n for n in range(1, _MAX_UNROLLED_TAPS + 1) if line_length % n == 0)}
        if window_size <= _MAX_UNROLLED_TAPS:
            run_lengths.add(window_size)
        for run_length in sorted(run_lengths):
            yield _create_candidate(weighted, sweep, run_length)


def _create_candidate(weighted: WeightedLayer, sweep: Sweep, run_length: int) -> Candidate:
    """The code is a loop over runs of `run_length` weights, in the order of lines along the sliding direction."""
    size = weighted.sweep.window.size
    order = np.arange(weighted.weights.shape[1]).reshape(*size, -1)
    order = np.moveaxis(order, int(not sweep.is_vertical), -1)
    offsets = np.add.outer(sweep.taps, np.arange(order.shape[1])).ravel()[order].reshape(-1, run_length)
    steps = _plan_steps(offsets[0].tolist(), math.gcd(order.shape[-1], run_length), sweep)
    instruction_count = sum(len(step.loads) + len(step.products) for step in steps)
    run_cycles = instruction_count + len(steps) + 10 * (len(offsets) > 1)
    block_count = weighted.position_count // sweep.sliding_length * -(-sweep.sliding_length // sweep.block_length)
    cycles = block_count * (len(weighted.weights) * (len(offsets) * run_cycles + 6 * sweep.block_length + 18) + 12)
    code_bytes = 4 * instruction_count + 20 * sweep.block_length + 70 + weighted.traversal_bytes
    code_bytes += (30 + 2 * len(offsets)) * (len(offsets) > 1)
    return Candidate(cycles, code_bytes, partial(_create_kernel, weighted, sweep, order.ravel(), offsets, steps))


def _plan_steps(offsets: list[int], line_length: int, sweep: Sweep) -> list[_Step]:
    """Each line of `line_length` weights is split into chunks that stay in registers while their inputs are loaded."""
    steps = []
    for line in batched(range(len(offsets)), line_length, strict=True):
        for chunk in batched(line, _MAX_LIVE_WEIGHTS, strict=False):
            products = [
                (position, offsets[index] + position * sweep.position_step, f"w{slot}")
                for position in range(sweep.block_length)
                for slot, index in enumerate(chunk)
            ]
            loads = {f"w{slot}": f"w[{index}]" for slot, index in enumerate(chunk)}
            load_count = max(_VALUE_REGISTERS - sweep.block_length - len(chunk), 2)
            for batch in batched(sorted({offset for _, offset, _ in products}), load_count, strict=False):
                inputs = {offset: f"x{slot}" for slot, offset in enumerate(batch)}
                loads |= {variable: f"in[{offset}]" for offset, variable in inputs.items()}
                terms = [
                    (position, inputs[offset], weight) for position, offset, weight in products if offset in inputs
                ]
                steps.append(_Step(loads, terms))
                loads = {}
    return steps


def _create_kernel(
    weighted: WeightedLayer, sweep: Sweep, order: NDArray, offsets: NDArray, steps: list[_Step]
) -> Kernel:
    values = {
        "block_sweep": sweep,
        "weights": weighted.weights[:, order],
        "biases": weighted.biases,
        "group_count": weighted.group_count,
        "runs": offsets[:, 0],
        "run_length": offsets.shape[1],
        "steps": steps,
        "variables": sorted({variable for step in steps for variable in step.loads}),
    }
    return Kernel("graph/weighted/sliding.c.j2", values, (), sweep.line_buffer_size, weighted.can_overwrite_input)
