"""Kernels for the integer operators without weights, and for the conversions to and from float."""

import math
from dataclasses import dataclass, replace

import numpy as np

from owc_embed.backends.c.graph.kernel import Kernel, Layer
from owc_embed.backends.c.graph.linear_sum import fit_linear_sum
from owc_embed.ir import curves, exponentials, ops, rescaling
from owc_embed.ir.integer_ops import RECTIFIERS, count_pool_elements, evaluate_integer_unary, get_rectifier_activation
from owc_embed.ir.layer_arithmetic import compute_activation_range

_REQUANTIZE = ("common/requantize.c.j2",)
_MAX_LANES = 4  # Cortex-M0 has few registers
_MAX_UNROLLED_POOL_SIZE = 4


@dataclass(frozen=True)
class _Loop:
    count: int
    strides: tuple[int, ...]  # in each input


def _lower_float_quantize(layer: Layer) -> Kernel:
    output = layer.output
    return _create_kernel(
        "quantize", layer, half_scale=output.scale / 2, saturation_bits=int(np.float32(2**18).view(np.uint32))
    )


def lower_dequantize(layer: Layer, _op: ops.Dequantize) -> Kernel:
    return _create_kernel("dequantize", layer)


def lower_quantize(layer: Layer, _op: ops.Quantize) -> Kernel:
    source = layer.inputs[0]
    output = layer.output
    if not source.is_integer:
        return _lower_float_quantize(layer)
    step = rescaling.create_requantization(source, output)
    return _create_kernel("rescale", layer, in_place=source.dtype == output.dtype, above=step, below=step)


def _lower_int8_softmax(layer: Layer, op: ops.Softmax) -> Kernel:
    source = layer.inputs[0]
    powers = curves.build_softmax_table(op, source)
    newton = {"guess": exponentials.INITIAL_ESTIMATE, "steps": exponentials.NEWTON_STEPS}
    helper = "graph/integer/reciprocal.c.j2"
    return _create_kernel("softmax", layer, in_place=True, helper=helper, powers=powers, newton=newton)


def lower_softmax(layer: Layer, op: ops.Softmax) -> Kernel:
    source = layer.inputs[0]
    if layer.output.dtype == "int8":
        return _lower_int8_softmax(layer, op)
    return _create_kernel("softmax", layer, in_place=True, curve=curves.build_softmax_curve(op, source))


def _create_kernel(
    template: str,
    layer: Layer,
    activation: ops.Activation = "none",
    *,
    in_place: bool = False,
    helper: str | None = None,
    **values: object,
) -> Kernel:
    source = layer.inputs[0]
    output = layer.output
    values |= {"source": source, "output": output, "type": layer.get_c_type(output)}
    values["low"], values["high"] = compute_activation_range(activation, output)
    helpers = (*_REQUANTIZE, helper) if helper else _REQUANTIZE
    return Kernel(f"graph/integer/{template}.c.j2", values, helpers, in_place=in_place)


def lower_unary(layer: Layer, op: ops.Unary) -> Kernel:
    source = layer.inputs[0]
    output = layer.output
    if op.kind in RECTIFIERS:
        above, below = rescaling.create_rectifier_rescales(op, source, output)
        if output.dtype == "int16" or above.integer_factor == below.integer_factor == 1:
            return _create_kernel(
                "rescale", layer, get_rectifier_activation(op), in_place=True, above=above, below=below
            )
    if output.dtype == "int16":
        return _create_kernel("curve", layer, in_place=True, curve=curves.build_int16_curve(op, source, output))
    return _create_kernel(
        "table", layer, in_place=True, table=evaluate_integer_unary(op, source, output, np.arange(-128, 128))
    )


def lower_pool(layer: Layer, op: ops.Pool) -> Kernel:
    source = layer.inputs[0]
    counts = count_pool_elements(op, source)
    is_clipped = bool((counts != math.prod(op.window.size)).any())
    reciprocal = None
    if op.kind == "average" and not is_clipped:
        reciprocal = _find_reciprocal(int(counts.max()), -source.limits[0])
    high = compute_activation_range(op.activation, layer.output)[1]
    has_byte_lanes = op.kind == "max" and source.dtype == "int8" and high == source.limits[1]
    has_byte_lanes &= layer.options.for_speed and source.shape[2] >= _MAX_LANES
    lanes = _MAX_LANES if has_byte_lanes else _select_lane_count(source.shape[2], layer)
    is_unrolled = layer.options.for_speed and not is_clipped
    return _create_kernel(
        "pool",
        layer,
        op.activation,
        helper="arch/dsp/maximum.c.j2" if has_byte_lanes else None,
        is_clipped=is_clipped,
        is_unrolled=is_unrolled and math.prod(op.window.size) <= _MAX_UNROLLED_POOL_SIZE,
        has_byte_lanes=has_byte_lanes,
        lanes=lanes,
        reciprocal=reciprocal,
    )


def _find_reciprocal(count: int, largest: int) -> tuple[int, int] | None:
    """Returns a factor and a shift that divide every rounded sum by `count` in 32 bits, or None if none exist."""
    maximum_sum = count * largest + count // 2
    for shift in range(32):
        factor = -(-(1 << shift) // count)
        if maximum_sum * factor < 2**32 and maximum_sum * (factor * count - (1 << shift)) < 1 << shift:
            return factor, shift
    return None


def lower_mean(layer: Layer, op: ops.Mean) -> Kernel:
    source = layer.inputs[0]
    strides = _compute_broadcast_strides(source.shape, source.shape)
    axes = [(axis in op.axes, _Loop(count, (strides[axis],))) for axis, count in enumerate(source.shape)]
    kept, summed = (_merge_loops([loop for is_summed, loop in axes if is_summed == side]) for side in (False, True))
    lanes = 1
    overlap = 0
    if kept[-1].strides == (1,):
        lanes = _select_lane_count(kept[-1].count, layer)
        overlap = -kept[-1].count % lanes
        kept[-1] = _Loop((kept[-1].count + overlap) // lanes, (lanes,))
    step = rescaling.create_mean_rescale(source, layer.output)
    return _create_kernel("mean", layer, kept=kept, summed=summed, lanes=lanes, overlap=overlap, step=step)


def lower_binary(layer: Layer, op: ops.Binary) -> Kernel:
    shape = layer.output.shape
    strides = zip(*(_compute_broadcast_strides(source.shape, shape) for source in layer.inputs), strict=True)
    loops = _merge_loops([_Loop(count, steps) for count, steps in zip(shape, strides, strict=True)])
    arithmetic = rescaling.compute_binary_arithmetic(op, layer.inputs, layer.output)
    if form := fit_linear_sum(layer, op):
        lanes = _select_lane_count(layer.output.size, layer) if loops[0] == _Loop(layer.output.size, (1, 1)) else 1
        kernel = _create_kernel(
            "linear_sum", layer, op.activation, helper="graph/integer/stores.c.j2", loops=loops, form=form, lanes=lanes
        )
        return replace(kernel, is_noinline=True)  # inlined, its three pointers become offsets that cost instructions
    return _create_kernel("binary", layer, op.activation, loops=loops, arithmetic=arithmetic)


def _select_lane_count(channels: int, layer: Layer) -> int:
    """Returns the number of adjacent channels that share one pass over the window. The last group may overlap."""
    return math.ceil(channels / math.ceil(channels / _MAX_LANES)) if layer.options.for_speed else 1


def _compute_broadcast_strides(shape: tuple[int, ...], broadcast_to: tuple[int, ...]) -> list[int]:
    shape = (1,) * (len(broadcast_to) - len(shape)) + shape
    return [math.prod(shape[axis + 1 :]) * (count > 1) for axis, count in enumerate(shape)]


def _merge_loops(loops: list[_Loop]) -> list[_Loop]:
    """Returns the fewest loops, at least one, that visit the same elements in the same order."""
    merged: list[_Loop] = []
    for loop in (loop for loop in loops if loop.count > 1):
        continues = merged and merged[-1].strides == tuple(stride * loop.count for stride in loop.strides)
        merged.append(_Loop(merged.pop().count * loop.count, loop.strides) if continues else loop)
    return merged or [_Loop(1, (0, 0))]
