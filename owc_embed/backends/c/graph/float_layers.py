"""Float kernels for dense, convolution and pooling layers."""

import math
from dataclasses import dataclass

import numpy as np

from owc_embed.backends.c.graph.float_math import MAX_UNCOMPENSATED_TERMS, has_hardware_reals, select_constant_helpers
from owc_embed.backends.c.graph.helium import can_use_float_vectors
from owc_embed.backends.c.graph.kernel import Kernel, Layer
from owc_embed.ir import ops

# Eight sums, eight weights and four inputs fit the FPU's registers, and eight floats fill a host's vector register.
_TILE_WIDTHS = (8, 4, 2, 1)
_CHANNEL_LANES = (8, 6, 4, 3, 2, 1)


@dataclass(frozen=True)
class WindowAxis:
    """One axis along which a window slides."""

    name: str  # of the C variable that holds the window's start
    length: int
    size: int
    stride: int
    dilation: int
    first: int  # start of the first window: negative in the padding
    last: int
    input_step: int  # elements between adjacent input positions
    tap_step: int  # taps between adjacent window positions

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def clips_start(self) -> bool:
        return self.first < 0

    @property
    def clips_end(self) -> bool:
        return self.last + self.reach > self.length

    @property
    def can_miss(self) -> bool:
        """Whether a window can have no tap in the input, because of padding or dilation."""
        return self.first + self.reach <= 0 or self.last >= self.length or self.dilation > self.length


def _compute_window_axes(window: ops.Window, shape: tuple[int, ...]) -> list[WindowAxis]:
    """Returns the axes of `window` over `shape`, omitting an unpadded axis of length 1."""
    axes = []
    for a, (name, position_count) in enumerate(zip(("row", "column"), window.compute_output_size(shape), strict=True)):
        first = -window.padding[a][0]
        size = window.size[a]
        if shape[a] > 1 or any(window.padding[a]):
            last = first + (position_count - 1) * window.stride[a]
            dilation = window.dilation[a] if size > 1 else 1
            steps = math.prod(shape[a + 1 :]), math.prod(window.size[a + 1 :])
            axes.append(WindowAxis(name, shape[a], size, window.stride[a], dilation, first, last, *steps))
    return axes


def lower_weighted(layer: Layer, op: ops.Dense | ops.Conv) -> Kernel:
    """Lowers a float Dense or Conv. Outputs are computed in tiles, so that one input load serves a whole tile."""
    source = layer.inputs[0]
    weights = op.weights.reshape(len(op.weights), -1)
    tiled = layer.options.for_speed and has_hardware_reals(layer.options)
    tiles = []
    table = []
    first_output = 0
    for width in _TILE_WIDTHS if tiled else (1,):
        if count := (len(weights) - first_output) // width:
            rows = np.column_stack([op.bias, weights])[first_output : first_output + count * width]
            table.append(rows.reshape(count, width, -1).transpose(0, 2, 1).ravel())
            tiles.append((width, count))
            first_output += count * width
    slides = isinstance(op, ops.Conv) and op.window != ops.Window((1, 1))
    axes = _compute_window_axes(op.window, source.shape) if isinstance(op, ops.Conv) and slides else []
    values = {
        "table": np.concatenate(table),
        "tiles": tiles,
        "tiled": tiled,
        "vector_widths": (8, 4) if can_use_float_vectors(layer, weights) else (),
        "terms": weights.shape[1],
        "is_compensated": weights.shape[1] > MAX_UNCOMPENSATED_TERMS,
        "channels": source.shape[-1],
        "repeats": 1 if axes else source.size // source.shape[-1],
        "axes": axes,
        # Along the last axis a window's taps are adjacent in memory, so they make one run.
        "run_axis": axes[-1] if axes and axes[-1].dilation == 1 else None,
    }
    helpers = tuple(f"graph/float/tile_{width}.c.j2" for width, _ in tiles if tiled)
    return Kernel(
        "graph/float/weighted.c.j2", values, helpers + select_constant_helpers(layer.options, weights, op.bias)
    )


def lower_channelwise(layer: Layer, op: ops.Depthwise | ops.Pool) -> Kernel:
    """Lowers a float Depthwise or Pool. Adjacent channels are computed together, to share the loop overhead."""
    source = layer.inputs[0]
    outputs = layer.output.shape[-1]
    multiplier = outputs // source.shape[-1]
    taps = math.prod(op.window.size)
    is_vectorized = layer.options.for_speed and has_hardware_reals(layer.options) and multiplier == 1
    axes = _compute_window_axes(op.window, source.shape)
    values: dict[str, object] = {
        "kind": "depthwise" if isinstance(op, ops.Depthwise) else op.kind,
        "axes": axes,
        "lanes": next(lanes for lanes in _CHANNEL_LANES if outputs % lanes == 0) if is_vectorized else 1,
        "outputs": outputs,
        "multiplier": multiplier,
        "taps": taps,
        "is_compensated": taps > MAX_UNCOMPENSATED_TERMS,
        "clips": any(axis.clips_start or axis.clips_end for axis in axes),
    }
    helpers: tuple[str, ...] = ()
    if isinstance(op, ops.Depthwise):
        values["weights"] = op.weights.reshape(outputs, taps).T
        helpers = select_constant_helpers(layer.options, op.weights, op.bias)
    return Kernel("graph/float/channels.c.j2", values, helpers)
