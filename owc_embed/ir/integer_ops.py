"""Evaluates integer operators in NumPy. The int8 results equal those of TFLite Micro bit for bit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import UnsupportedError
from owc_embed.common.fixed_point import round_half_away
from owc_embed.ir import curves, ops, rescaling
from owc_embed.ir.exponentials import Integers
from owc_embed.ir.graph import Node, Tensor
from owc_embed.ir.layer_arithmetic import compute_activation_range, compute_layer_arithmetic
from owc_embed.ir.ops.base import get_lowering
from owc_embed.ir.ops.elementwise import align_ranks

RECTIFIERS = ("relu", "relu6", "relu1", "leaky_relu")
INTEGER_UNARY = (*RECTIFIERS, "tanh", "sigmoid")


class _Operand(NamedTuple):
    tensor: Tensor
    values: NDArray

    @property
    def offsets(self) -> Integers:
        """The values relative to the zero point."""
        return self.values - self.tensor.zero_point


def quantize_values(values: NDArray, tensor: Tensor) -> Integers:
    """Converts real `values` to the quantisation of `tensor`. NaN becomes the zero point."""
    with np.errstate(over="ignore"):
        offsets = round_half_away(values.astype(np.float32) / np.float32(tensor.scale))
    return (np.nan_to_num(offsets) + tensor.zero_point).clip(*tensor.limits).astype(np.int64)


def has_integer_kernel(op: ops.Op) -> bool:
    return op.kind in INTEGER_UNARY if isinstance(op, ops.Unary) else type(op) in INTEGER_KERNELS


def evaluate_integer(node: Node, sources: Sequence[Tensor], arrays: Sequence[NDArray]) -> Integers:
    """Evaluates a `node` with an integer output. `arrays` are the values of its input tensors `sources`."""
    kernel = get_lowering(INTEGER_KERNELS, node.op, "the integer interpreter")
    return kernel(node.op, node.output, *map(_Operand, sources, arrays, strict=True))


def evaluate_integer_unary(op: ops.Unary, source: Tensor, output: Tensor, x: Integers) -> Integers:
    if op.kind not in INTEGER_UNARY:
        raise UnsupportedError(f"The function {op.kind} has no integer form. Export the float model.")
    if op.kind in RECTIFIERS:
        positive_rescale, negative_rescale = rescaling.create_rectifier_rescales(op, source, output)
        offsets = x - source.zero_point
        rescaled = np.where(offsets < 0, negative_rescale(offsets), positive_rescale(offsets))
        return _saturate_output(rescaled, output, get_rectifier_activation(op))
    if output.dtype == "int8":
        return curves.build_int8_table(op, source)[x + 128]
    return curves.build_int16_curve(op, source, output)(x)


def get_rectifier_activation(op: ops.Unary) -> ops.Activation:
    return "none" if op.kind == "leaky_relu" else cast(ops.Activation, op.kind)


def count_pool_elements(op: ops.Pool, source: Tensor) -> Integers:
    """Returns the number of input elements in each window, as (1, output height, output width, 1)."""
    counts = op.window.extract_patches(np.ones((1, *source.shape[:2], 1), np.int64), 0).sum(axis=(4, 5))
    if not counts.min():
        raise UnsupportedError("A Pool operator's window lies entirely in the padding. Use less padding.")
    if op.kind == "average" and counts.max() * -source.limits[0] >= rescaling.SUM_LIMIT:
        raise UnsupportedError(
            "A Pool operator's sum can overflow the 32 bits of its accumulator. Use smaller windows."
        )
    return counts


def _saturate_output(offsets: Integers, output: Tensor, activation: ops.Activation = "none") -> Integers:
    return (offsets + output.zero_point).clip(*compute_activation_range(activation, output))


def _evaluate_quantize(op: ops.Quantize, output: Tensor, x: _Operand) -> Integers:
    if not x.tensor.is_integer:
        return quantize_values(x.values, output)
    return _saturate_output(rescaling.create_requantization(x.tensor, output)(x.offsets), output)


def _evaluate_weighted(op: ops.Weighted, output: Tensor, x: _Operand) -> Integers:
    layer = compute_layer_arithmetic(op, x.tensor, output)
    # float64 is exact for 32-bit sums, and its matrix product is faster than that of int64.
    sums = op.compute_weighted_sums(x.offsets.astype(np.float64)).astype(np.int64) + op.bias
    return layer.requantize_sums(sums, output)


def _evaluate_pool(op: ops.Pool, output: Tensor, x: _Operand) -> Integers:
    """Pools the stored values, regardless of the zero point. An average rounds half away from 0."""
    counts = count_pool_elements(op, x.tensor)
    if op.kind == "max":
        pooled = op.window.extract_patches(x.values, x.tensor.limits[0]).max(axis=(4, 5))
    else:
        sums = op.window.extract_patches(x.values, 0).sum(axis=(4, 5))
        pooled = np.sign(sums) * ((np.abs(sums) + counts // 2) // counts)
    return pooled.clip(*compute_activation_range(op.activation, output))


def _evaluate_mean(op: ops.Mean, output: Tensor, x: _Operand) -> Integers:
    sums = x.offsets.sum(axis=tuple(axis + 1 for axis in op.axes))
    return _saturate_output(rescaling.create_mean_rescale(x.tensor, output)(sums), output)


def _evaluate_binary(op: ops.Binary, output: Tensor, left: _Operand, right: _Operand) -> Integers:
    arithmetic = rescaling.compute_binary_arithmetic(op, (left.tensor, right.tensor), output)
    terms = align_ranks(left.offsets, right.offsets)
    if arithmetic.terms:
        terms = [rescale(term) for rescale, term in zip(arithmetic.terms, terms, strict=True)]
    combined = getattr(np, op.kind)(*terms) >> arithmetic.narrowing
    return _saturate_output(arithmetic.result(combined), output, op.activation)


def _evaluate_pad(op: ops.Pad, output: Tensor, x: _Operand) -> Integers:
    return replace(op, value=int(quantize_values(np.array(op.value), output))).evaluate_float(x.values)


def _evaluate_layout(op: ops.Operator, output: Tensor, *operands: _Operand) -> Integers:
    """A layout operator only copies values, so its float form applies to integers too."""
    return op.evaluate_float(*(operand.values for operand in operands))


# Each kernel takes the operator, the output tensor and an _Operand for each input.
INTEGER_KERNELS: dict[type, Callable[..., Integers]] = {
    ops.Dense: _evaluate_weighted,
    ops.Conv: _evaluate_weighted,
    ops.Depthwise: _evaluate_weighted,
    ops.Pool: _evaluate_pool,
    ops.Mean: _evaluate_mean,
    ops.Binary: _evaluate_binary,
    ops.Unary: lambda op, output, x: evaluate_integer_unary(op, x.tensor, output, x.values),
    ops.Softmax: lambda op, output, x: curves.evaluate_integer_softmax(op, x.tensor, x.values),
    ops.Quantize: _evaluate_quantize,
    ops.Reshape: _evaluate_layout,
    ops.Transpose: _evaluate_layout,
    ops.Concatenate: _evaluate_layout,
    ops.Gather: _evaluate_layout,
    ops.Pad: _evaluate_pad,
}
