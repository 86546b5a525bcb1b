"""Convolution and pooling over one or two axes, for views of shape (1, *spatial_shape, channels)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.networks.layout import LayoutBuilder, View
from owc_embed.ir import ops


def create_window(
    size: Sequence[int], stride: Sequence[int], dilation: Sequence[int] = (), padding: Sequence[Sequence[int]] = ()
) -> ops.Window:
    if len(size) not in (1, 2):
        raise UnsupportedError(f"it has {len(size)} spatial axes, and only 1 or 2 are supported")

    def to_pair(values: Sequence[int], default: int) -> tuple[int, int]:
        padded_values = (*map(int, values), default, default)
        return padded_values[0], padded_values[1]

    axis_padding = (*padding, (), ())
    window = ops.Window(
        to_pair(size, 1),
        to_pair(stride, 1),
        to_pair(dilation, 1),
        (to_pair(axis_padding[0], 0), to_pair(axis_padding[1], 0)),
    )
    if min(*window.size, *window.stride, *window.dilation) < 1 or np.min(window.padding) < 0:
        raise UnsupportedError("its size, stride, dilation or padding is out of range")
    return window


def apply_same_padding(window: ops.Window, view: View, *, extra_first: bool = False) -> ops.Window:
    """Pad `window` to give ceil(length / stride) outputs. An odd padding element goes last, unless `extra_first`."""
    widths = []
    for length, reach, stride in zip(get_image_shape(view), window.reach, window.stride, strict=False):
        total = max((length - 1) // stride * stride + reach - length, 0)
        before = (total + extra_first) // 2
        widths.append((before, total - before))
    return replace(window, padding=(widths[0], widths[1]))


def add_convolution(builder: LayoutBuilder, view: View, weights: NDArray, bias: NDArray, window: ops.Window) -> View:
    """`weights` has shape (outputs, *window.size, input channels per group)."""
    weights = np.ascontiguousarray(weights, np.float64).reshape(len(weights), *window.size, -1)
    bias = bias.astype(np.float64)
    if weights.shape[-1] == view.shape[-1]:
        return _add_window_operator(builder, ops.Conv(weights, bias, window=window), view)
    if weights.shape[-1] == 1:
        return _add_window_operator(builder, ops.Depthwise(weights[..., 0], bias, window=window), view)
    raise UnsupportedError(
        f"it has {view.shape[-1] // weights.shape[-1]} groups, and only 1 or one for each channel are supported"
    )


def add_pooling(builder: LayoutBuilder, view: View, kind: Literal["max", "average"], window: ops.Window) -> View:
    for axis, output_length in enumerate(window.compute_output_size(get_image_shape(view))):
        taps = np.arange(window.size[axis]) * window.dilation[axis] - window.padding[axis][0]
        taps = taps + np.arange(output_length)[:, None] * window.stride[axis]
        if not ((taps >= 0) & (taps < get_image_shape(view)[axis])).any(axis=1).all():
            raise UnsupportedError("one of its windows contains only padding")
    return _add_window_operator(builder, ops.Pool(kind, window), view)


def add_global_max_pooling(builder: LayoutBuilder, view: View) -> View:
    return add_pooling(builder, view, "max", create_window(view.shape[1:-1], ()))


def get_image_shape(view: View) -> tuple[int, int, int]:
    if view.shape[0] != 1 or len(view.shape) not in (3, 4):
        raise UnsupportedError(f"its input of shape {view.shape[1:]} is not one signal or image for each row")
    return view.shape[1], view.shape[2] if len(view.shape) == 4 else 1, view.shape[-1]


def _add_window_operator(builder: LayoutBuilder, op: ops.Op, view: View) -> View:
    result = builder.add_operator(op, view.reshape(get_image_shape(view)))
    return result.reshape((1, *result.shape[: len(view.shape) - 2], -1))
