"""Helium variants of the int8 dense, convolution and depthwise kernels: their weight order and loop shape."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.graph.kernel import Kernel, Layer
from owc_embed.backends.c.graph.sweep import Sweep
from owc_embed.ir import ops
from owc_embed.ir.layer_arithmetic import compute_layer_arithmetic

_VECTOR_BYTES = 16
_DENSE_GROUP = 4  # outputs: a sum in each of four even registers, then in the lanes of one vector
_DEPTHWISE_GROUP = 8  # outputs: the 16-bit lanes of one vector
_MAX_UNROLLED_VECTORS = 12  # of 36 bytes of code each
_VECTORS_PER_PASS = 8
_MAX_RESIDENT_VECTORS = 4  # inputs that stay in registers for all outputs of a window
_MAX_PATCH_BYTES = 256  # on the stack
_MAX_UNROLLED_TAPS = 32
_MAX_FLOAT_SCALE = 2.0**40
# Instructions for one vector of inputs.
_COPY_COST = 3
_GROUP_COST = 1 + 2 * _DENSE_GROUP


@dataclass(frozen=True)
class Runs:
    """The inputs of one window: `length` contiguous bytes from each of `starts`."""

    starts: list[int]
    length: int

    @property
    def vector_count(self) -> int:
        return len(self.starts) * math.ceil(self.length / _VECTOR_BYTES)

    def list_vectors(self) -> list[tuple[int, int]]:
        """Returns the offset and the byte count of each vector load."""
        return [
            (start + offset, min(_VECTOR_BYTES, self.length - offset))
            for start in self.starts
            for offset in range(0, self.length, _VECTOR_BYTES)
        ]


def add_helium_variant(layer: Layer, op: ops.Weighted, kernel: Kernel) -> Kernel:
    """Returns a kernel that compiles to Helium code where that is available, and to the scalar `kernel` elsewhere.

    The scratch of `kernel` must hold the line buffer of its sweep.
    """
    (source,) = layer.inputs
    weights = op.weights.reshape(len(op.weights), -1).astype(np.int64)
    if not layer.options.cpu.has_helium or source.dtype != "int8" or (weights != weights.astype(np.int8)).any():
        return kernel
    sweep = kernel.values["sweep"]
    assert isinstance(sweep, Sweep)
    # With one input channel, a depthwise layer is a convolution.
    if isinstance(op, ops.Depthwise) and sweep.channels > 1:
        values = _plan_depthwise(sweep, weights, layer.options.for_speed)
        channel_order = np.arange(_DEPTHWISE_GROUP).reshape(-1, 2).T  # even lanes, then odd lanes
    else:
        values = _plan_dense(sweep, weights, layer.options.for_speed)
        channel_order = np.arange(_DENSE_GROUP).reshape(1, -1)
    values |= _plan_requantization(layer, op, weights, channel_order)
    values["ignores_scratch"] = kernel.scratch and not sweep.line_buffer_size
    return replace(
        kernel,
        template="arch/helium/select.c.j2",
        values={**kernel.values, "scalar_template": kernel.template, "helium": values},
        helpers=(*kernel.helpers, "arch/helium/layers.c.j2"),
        in_place=kernel.in_place and sweep.can_overwrite_input(len(weights)),
    )


def can_use_float_vectors(layer: Layer, weights: NDArray) -> bool:
    """Helium flushes subnormal floats to zero. That is far below rounding unless the scale of `weights` is extreme."""
    return layer.options.cpu.has_helium and bool(1 / _MAX_FLOAT_SCALE < np.abs(weights).max() < _MAX_FLOAT_SCALE)


def _plan_requantization(layer: Layer, op: ops.Weighted, weights: NDArray, channel_order: NDArray) -> dict[str, object]:
    """Each row of `channel_order` gives the channels of a group that share one vector of sums."""
    (source,) = layer.inputs
    arithmetic = compute_layer_arithmetic(op, source, layer.output)
    biases = op.bias - source.zero_point * weights.sum(axis=1)
    scales = np.stack([arithmetic.multipliers, np.where(arithmetic.multipliers == 0, -1, arithmetic.shifts)])
    is_shared = bool((scales == scales[:, :1]).all())
    rows = biases[None] if is_shared else np.vstack([biases, scales])
    groups = np.pad(rows, ((0, 0), (0, -len(biases) % channel_order.size))).reshape(len(rows), -1, channel_order.size)
    return {
        "constants": groups[:, :, channel_order].transpose(1, 2, 0, 3).astype(np.int32),  # biases may wrap
        "shared_scale": scales[:, 0].tolist() if is_shared else None,
        "shifts_right": bool(scales[1].max() < 0),
        "low": arithmetic.low,
        "high": arithmetic.high,
    }


def _find_runs(sweep: Sweep) -> Runs:
    breaks = np.flatnonzero(np.diff(sweep.taps) != sweep.channels) + 1
    taps_per_run = math.gcd(len(sweep.taps), *breaks.tolist())
    return Runs(sweep.taps[::taps_per_run], taps_per_run * sweep.channels)


def _plan_dense(sweep: Sweep, weights: NDArray, for_speed: bool) -> dict[str, object]:
    """Short runs waste lanes. If copying them to one contiguous patch costs less, the products read that patch."""
    window_runs = _find_runs(sweep)
    patch = Runs([0], weights.shape[1])
    group_count = math.ceil(len(weights) / _DENSE_GROUP)
    saving = group_count * _GROUP_COST * (window_runs.vector_count - patch.vector_count)
    uses_patch = patch.length <= _MAX_PATCH_BYTES and saving > _COPY_COST * window_runs.vector_count
    runs = patch if uses_patch else window_runs
    is_unrolled = runs.vector_count <= (_MAX_UNROLLED_VECTORS if for_speed else 1)
    pass_length = _VECTOR_BYTES * (_VECTORS_PER_PASS if for_speed else 1)
    passes = runs.length // pass_length if not is_unrolled and runs.length >= 2 * pass_length else 0
    return {
        "template": "arch/helium/dense.c.j2",
        "weights": _pack_dense_weights(weights, runs),
        "patch_runs": window_runs if uses_patch else None,
        "starts": [0] if is_unrolled else runs.starts,
        "passes": passes,
        "pass_vectors": Runs([0], pass_length).list_vectors(),
        "tail_vectors": (runs if is_unrolled else Runs([0], runs.length - passes * pass_length)).list_vectors(),
        "has_resident_inputs": is_unrolled and runs.vector_count <= _MAX_RESIDENT_VECTORS,
    }


def _pack_dense_weights(weights: NDArray, runs: Runs) -> NDArray:
    """Orders `weights` by group, vector and output. A partial vector is padded only to a whole word."""
    sizes = [size for _, size in runs.list_vectors()]
    vectors = [np.pad(part, ((0, 0), (0, -part.shape[1] % 4))) for part in np.hsplit(weights, np.cumsum(sizes)[:-1])]
    full_count = len(weights) // _DENSE_GROUP * _DENSE_GROUP
    full_groups = np.hstack([part[:full_count].reshape(-1, _DENSE_GROUP * part.shape[1]) for part in vectors])
    overrun = np.zeros(_VECTOR_BYTES - vectors[-1].shape[1], np.int64)
    return np.concatenate([full_groups.ravel(), *(part[full_count:].ravel() for part in vectors), overrun])


def _plan_depthwise(sweep: Sweep, weights: NDArray, for_speed: bool) -> dict[str, object]:
    padding = -len(weights) % _DEPTHWISE_GROUP
    groups = np.pad(weights, ((0, padding), (0, 0))).reshape(-1, _DEPTHWISE_GROUP, len(sweep.taps))
    multiplier = len(weights) // sweep.channels
    return {
        "template": "arch/helium/depthwise.c.j2",
        "weights": groups.transpose(0, 2, 1),
        "input_channels": np.pad(np.arange(len(weights)) // multiplier, (0, padding)) if multiplier > 1 else None,
        "is_unrolled": for_speed and len(sweep.taps) <= _MAX_UNROLLED_TAPS,
    }
