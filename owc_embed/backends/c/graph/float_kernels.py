"""Float kernels for the elementwise operators and reductions."""

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.graph.float_math import (
    MAX_UNCOMPENSATED_TERMS,
    MathFunction,
    select_constant_helpers,
    select_math_helpers,
)
from owc_embed.backends.c.graph.kernel import Kernel, Layer
from owc_embed.backends.c.graph.strides import compute_strides, plan_loop_nest
from owc_embed.ir import ops

_MATH_FUNCTIONS: dict[ops.UnaryKind, MathFunction] = {
    "tanh": "tanh",
    "sigmoid": "exp",
    "exp": "exp",
    "expm1": "expm1",
    "log": "log",
}


def lower_unary(layer: Layer, op: ops.Unary) -> Kernel:
    options = layer.options
    helpers = select_math_helpers(options, _MATH_FUNCTIONS[op.kind]) if op.kind in _MATH_FUNCTIONS else ()
    return Kernel("graph/float/unary.c.j2", helpers=helpers, in_place=True)


def lower_softmax(layer: Layer, _op: ops.Softmax) -> Kernel:
    options = layer.options
    values = {"is_compensated": layer.output.shape[-1] > MAX_UNCOMPENSATED_TERMS}
    return Kernel("graph/float/softmax.c.j2", values, select_math_helpers(options, "exp"), in_place=True)


def lower_impute(layer: Layer, op: ops.Impute) -> Kernel:
    options = layer.options
    # A NaN marker has no literal, so the fill is used as that marker: replacing it with itself is harmless.
    markers = None if np.isnan(op.markers).all() else np.where(np.isnan(op.markers), op.fills, op.markers)
    helpers = select_constant_helpers(options, op.fills, 0 if markers is None else markers)
    return Kernel("graph/float/impute.c.j2", {"markers": markers}, helpers, in_place=True)


def lower_votes(_layer: Layer, _op: ops.Votes) -> Kernel:
    return Kernel("graph/float/votes.c.j2")


def lower_mean(layer: Layer, op: ops.Mean) -> Kernel:
    (source,) = layer.inputs
    steps = compute_strides(source.shape)
    terms = source.size // layer.output.size
    kept = [step for axis, step in enumerate(steps) if axis not in op.axes]
    values = {
        "outer": plan_loop_nest(layer.output.shape, kept),
        "inner": plan_loop_nest(
            [source.shape[axis] for axis in op.axes], [steps[axis] for axis in op.axes], counter="j"
        ),
        "terms": terms,
        "is_compensated": terms > MAX_UNCOMPENSATED_TERMS,
    }
    return Kernel("graph/float/mean.c.j2", values)


def lower_binary(layer: Layer, _op: ops.Binary) -> Kernel:
    shape = layer.output.shape
    shapes = [(1,) * (len(shape) - len(tensor.shape)) + tensor.shape for tensor in layer.inputs]
    loops = plan_loop_nest(shape, compute_strides(shape), *map(compute_strides, shapes))
    return Kernel("graph/float/binary.c.j2", {"loops": loops}, in_place=shapes[0] == shape)


def lower_affine(layer: Layer, op: ops.Affine) -> Kernel:
    centre, scale, offset = op.round_constants(np.float32 if layer.options.real == "float" else np.float64)
    parts = {"centre": (centre, 0), "scale": (scale, 1), "offset": (offset, 0)}
    needed: dict[str, NDArray] = {
        part: values[:1] if (values == values[0]).all() else values
        for part, (values, neutral) in parts.items()
        if (values != neutral).any()
    }
    width = max(map(len, needed.values()), default=1)
    values = {"parts": needed, "width": width if width > 1 else layer.output.size}
    return Kernel(
        "graph/float/affine.c.j2", values, select_constant_helpers(layer.options, *needed.values()), in_place=True
    )
