"""The table from operator type to the function that lowers it to a C kernel."""

from collections.abc import Callable
from typing import Any, NamedTuple

from owc_embed.backends.c.graph import (
    float_kernels,
    float_layers,
    float_tables,
    helium,
    integer_kernels,
    movement_kernels,
    weighted,
)
from owc_embed.backends.c.graph.kernel import Kernel, Layer
from owc_embed.common.errors import UnsupportedError
from owc_embed.ir import ops
from owc_embed.ir.ops.base import get_lowering

type LoweringFunction = Callable[[Layer, Any], Kernel]  # takes the layer and its operator


class Lowering(NamedTuple):
    """The function for a layer with only float tensors, and for one with an integer tensor. None is unsupported."""

    for_float: LoweringFunction | None = None
    for_integer: LoweringFunction | None = None


NO_CODE_OPERATORS = (ops.Reshape, ops.Constant)  # a view of another tensor, and a table
LOWERINGS: dict[type[ops.Op], Lowering] = {
    ops.Affine: Lowering(float_kernels.lower_affine),
    ops.Binary: Lowering(float_kernels.lower_binary, integer_kernels.lower_binary),
    ops.Concatenate: Lowering(movement_kernels.lower_concatenate, movement_kernels.lower_concatenate),
    ops.Conv: Lowering(float_layers.lower_weighted, weighted.lower_weighted),
    ops.Dense: Lowering(float_layers.lower_weighted, weighted.lower_weighted),
    ops.Depthwise: Lowering(float_layers.lower_channelwise, weighted.lower_weighted),
    ops.Dequantize: Lowering(for_integer=integer_kernels.lower_dequantize),
    ops.Gather: Lowering(movement_kernels.lower_gather, movement_kernels.lower_gather),
    ops.Impute: Lowering(float_kernels.lower_impute),
    ops.KernelSum: Lowering(float_tables.lower_kernel_sum),
    ops.Lookup: Lowering(float_tables.lower_lookup),
    ops.Mean: Lowering(float_kernels.lower_mean, integer_kernels.lower_mean),
    ops.Monomials: Lowering(float_tables.lower_monomials),
    ops.Neighbours: Lowering(float_tables.lower_neighbours),
    ops.Pad: Lowering(movement_kernels.lower_pad, movement_kernels.lower_pad),
    ops.Pool: Lowering(float_layers.lower_channelwise, integer_kernels.lower_pool),
    ops.Quantize: Lowering(for_integer=integer_kernels.lower_quantize),
    ops.Softmax: Lowering(float_kernels.lower_softmax, integer_kernels.lower_softmax),
    ops.Transpose: Lowering(movement_kernels.lower_transpose, movement_kernels.lower_transpose),
    ops.Unary: Lowering(float_kernels.lower_unary, integer_kernels.lower_unary),
    ops.Votes: Lowering(float_kernels.lower_votes),
}


def lower_layer(layer: Layer) -> Kernel:
    """Returns the kernel of `layer`. Raises UnsupportedError if LOWERINGS has none for its operator and tensors."""
    is_integer = any(tensor.is_integer for tensor in (*layer.inputs, layer.output))
    lowering = get_lowering(LOWERINGS, layer.op, "C")
    lower = lowering.for_integer if is_integer else lowering.for_float
    if lower is None:
        arithmetic = "integer" if is_integer else "float"
        raise UnsupportedError(f"The operator {type(layer.op).__name__} has no {arithmetic} lowering for C.")
    kernel = lower(layer, layer.op)
    if is_integer and isinstance(layer.op, ops.Weighted):
        return helium.add_helium_variant(layer, layer.op, kernel)
    return kernel
