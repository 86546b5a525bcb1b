"""The description of an integer Dense, Conv or Depthwise that its kernels share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.graph.kernel import Kernel, Layer
from owc_embed.backends.c.graph.relu_scaling import fit_relu_scaling
from owc_embed.backends.c.graph.sweep import Sweep, plan_sweep
from owc_embed.ir import ops
from owc_embed.ir.layer_arithmetic import LayerArithmetic, compute_layer_arithmetic

_MAX_PAIRED_WEIGHTS = 1 << 16  # beyond it, CPUs without packed arithmetic use one byte per weight
_PACKED_SUM_LIMIT = 2**23


class Candidate(NamedTuple):
    """One kernel for a layer. The estimates are for a CPU with the DSP extension, and only rank the candidates."""

    cycles: float
    code_bytes: float
    create_kernel: Callable[[], Kernel]


@dataclass(frozen=True)
class Scaling:
    """The requantisation of sums. Constants that are equal in all channels are `shared`, and not in the table."""

    arithmetic: LayerArithmetic
    is_fast: bool  # every shift is to the right, and every sum can be doubled
    rows: NDArray[np.int64]  # (multiplier, shift) by channel; if `is_fast`, the shift is to the right, minus one
    common_shift: int = 0  # if set, `rows` holds the (multiplier, addend) of a ReluScaling

    @cached_property
    def shared(self) -> list[int] | None:
        return self.rows[0].tolist() if (self.rows == self.rows[0]).all() else None


@dataclass(frozen=True)
class WeightedLayer:
    layer: Layer
    sweep: Sweep
    weights: NDArray[np.int64]  # (outputs, inputs of one output)
    biases: NDArray[np.int32]  # minus the input's zero point times the weights, modulo 2^32
    scaling: Scaling
    group_count: int  # of outputs that read the same input channels

    @property
    def has_wide_inputs(self) -> bool:
        return self.layer.inputs[0].dtype == "int16"

    @property
    def position_count(self) -> int:
        return self.sweep.rows * self.sweep.columns

    @property
    def can_overwrite_input(self) -> bool:
        """Whether a kernel that follows `sweep` may write its outputs over its inputs."""
        return self.sweep.can_overwrite_input(len(self.weights))

    @property
    def traversal_bytes(self) -> int:
        """The estimated code size of the loops over the windows, and of the line buffer."""
        return 50 + 130 * bool(self.sweep.line_buffer_size)

    @property
    def packed_layout(self) -> str:
        options = self.layer.options
        return "paired" if options.for_speed and options.n_weights <= _MAX_PAIRED_WEIGHTS else "bytes"

    @cached_property
    def is_packable(self) -> NDArray[np.bool_]:
        """For each output, whether `packed_layout` can hold its weights and its sum."""
        fits = self.scaling.arithmetic.largest_sums < _PACKED_SUM_LIMIT
        return fits & (np.abs(self.weights).max(axis=1) <= 127) & (not self.has_wide_inputs)

    @cached_property
    def offsets(self) -> list[int]:
        """From a window's start to the input of each weight of the first group."""
        return [tap + channel for tap in self.sweep.taps for channel in range(self.sweep.channels // self.group_count)]


def describe_weighted_layer(layer: Layer, op: ops.Weighted) -> WeightedLayer:
    (source,) = layer.inputs
    weights = op.weights.reshape(len(op.weights), -1).astype(np.int64)
    biases = op.bias - source.zero_point * weights.sum(axis=1)
    arithmetic = compute_layer_arithmetic(op, source, layer.output)
    scaling = _plan_scaling(arithmetic)
    # Other CPUs gain more by skipping the multiplication of negative sums.
    if layer.options.cpu.has_dsp and not scaling.shared and (relu := fit_relu_scaling(arithmetic, layer.output)):
        biases += relu.bias_offsets
        arithmetic = replace(arithmetic, largest_sums=arithmetic.largest_sums + np.abs(relu.bias_offsets))
        scaling = Scaling(arithmetic, True, relu.rows, relu.shift)
    group_count = source.shape[-1] if isinstance(op, ops.Depthwise) else 1
    return WeightedLayer(layer, plan_sweep(op, source.shape), weights, biases.astype(np.int32), scaling, group_count)


def _plan_scaling(arithmetic: LayerArithmetic) -> Scaling:
    shifts = np.where(arithmetic.multipliers == 0, -1, arithmetic.shifts)
    is_fast = bool(shifts.max() < 0 and arithmetic.largest_sums.max() < 2**30)
    return Scaling(arithmetic, is_fast, np.stack([arithmetic.multipliers, -shifts - 1 if is_fast else shifts], axis=1))
