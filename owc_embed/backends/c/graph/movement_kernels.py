"""Kernels that only move values, of any type."""

import math

import numpy as np

from owc_embed.backends.c.graph.float_math import select_constant_helpers
from owc_embed.backends.c.graph.kernel import Kernel, Layer
from owc_embed.backends.c.graph.strides import Loop, compute_strides, plan_loop_nest
from owc_embed.ir import ops
from owc_embed.ir.integer_ops import quantize_values


def lower_transpose(layer: Layer, op: ops.Transpose) -> Kernel:
    source = layer.inputs[0].shape
    shape = layer.output.shape
    return _create_copy_kernel(
        [
            (
                plan_loop_nest(shape, compute_strides(shape), [compute_strides(source)[axis] for axis in op.order]),
                0,
            )
        ]
    )


def lower_concatenate(layer: Layer, op: ops.Concatenate) -> Kernel:
    shape = layer.output.shape
    parts = []
    start = 0
    for tensor in layer.inputs:
        parts.append((plan_loop_nest(tensor.shape, compute_strides(shape), compute_strides(tensor.shape)), start))
        start += math.prod(tensor.shape[op.axis :])
    return _create_copy_kernel(parts)


def lower_pad(layer: Layer, op: ops.Pad) -> Kernel:
    source = layer.inputs[0].shape
    shape = layer.output.shape
    start = sum(before * stride for (before, _), stride in zip(op.widths, compute_strides(shape), strict=True))
    inside = [(plan_loop_nest(source, compute_strides(shape), compute_strides(source)), start)]
    if layer.output.is_integer:
        return _create_copy_kernel(inside, int(quantize_values(np.array(op.value), layer.output)))
    return _create_copy_kernel(inside, op.value, select_constant_helpers(layer.options, op.value))


def lower_gather(_layer: Layer, _op: ops.Gather) -> Kernel:
    return Kernel("graph/movement/gather.c.j2")


def _create_copy_kernel(
    parts: list[tuple[list[Loop], int]], fill: float | None = None, helpers: tuple[str, ...] = ()
) -> Kernel:
    """Each of `parts` is one input's loop nest over (y, that input), and its offset in y."""
    return Kernel("graph/movement/copies.c.j2", {"parts": parts, "fill": fill}, helpers)
