"""Lowers the TFLite data movement operators. Those on constants, such as Flatten's shape arithmetic, are folded."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.tflite.file import FileOperator
from owc_embed.importers.tflite.layers import get_fused_activation
from owc_embed.importers.tflite.operands import RECONVERSION_HINT, OperandTable
from owc_embed.ir import ops


def lower_shape(operands: OperandTable, operator: FileOperator) -> None:
    operands.constants[operator.outputs[0]] = np.array(operands.get_shape(operator.inputs[0]), np.int32)


def lower_reshape(operands: OperandTable, operator: FileOperator) -> None:
    source = operator.inputs[0]
    output = operator.outputs[0]
    if source in operands.constants:
        operands.constants[output] = operands.constants[source].reshape(operands.get_shape(output))
    else:
        operands.bind_tensor(output, operands.resolve_in_current_shape(source))


def lower_transpose(operands: OperandTable, operator: FileOperator) -> None:
    shape = operands.get_shape(operator.inputs[0])
    order = [axis % len(shape) for axis in operands.get_constant(operator.inputs[1], "axes of TRANSPOSE").tolist()]
    first_axis = int(shape[0] == 1 and order[0] == 0 and len(shape) > 1)
    op = ops.Transpose(tuple(axis - first_axis for axis in order[first_axis:]))
    operands.emit_operator(operator.outputs[0], op, operands.resolve_tensor(operator.inputs[0], shape[first_axis:]))


def lower_pad(operands: OperandTable, operator: FileOperator) -> None:
    shape = operands.get_shape(operator.inputs[0])
    widths = operands.get_constant(operator.inputs[1], "widths of PAD").tolist()
    value = 0.0
    if len(operator.inputs) > 2:
        tensor = operands.get_declared_tensor(operator.outputs[0])
        value = (operands.get_constant(operator.inputs[2], "values of PADV2").item() - tensor.zero_point) * tensor.scale
    first_axis = int(shape[0] == 1 and widths[0] == [0, 0] and len(shape) > 1)
    op = ops.Pad(tuple((before, after) for before, after in widths[first_axis:]), value)
    operands.emit_operator(operator.outputs[0], op, operands.resolve_tensor(operator.inputs[0], shape[first_axis:]))


def lower_concatenation(operands: OperandTable, operator: FileOperator, *, is_pack: bool) -> None:
    """With `is_pack`, each input gets a new axis before the concatenation."""
    output = operator.outputs[0]
    shape = operands.get_shape(output)
    axis = (operator.options.axis if operator.options else 0) % len(shape)
    parts = [(n, (*shape[:axis], 1, *shape[axis + 1 :]) if is_pack else operands.get_shape(n)) for n in operator.inputs]
    if not is_pack and get_fused_activation(operator.options) != "none":
        raise UnsupportedError("CONCATENATION with a fused activation cannot be exported.")
    if all(index in operands.constants for index in operator.inputs):
        operands.constants[output] = np.concatenate([operands.constants[n].reshape(part) for n, part in parts], axis)
        return
    if len({replace(operands.get_declared_tensor(index), shape=()) for index in (*operator.inputs, output)}) > 1:
        raise UnsupportedError(
            f"The tensors of {operator.name} differ in scale or zero point, which TFLite Micro does not allow. "
            + RECONVERSION_HINT
        )
    first_axis = int(shape[0] == 1 and axis > 0)
    operands.emit_operator(
        output,
        ops.Concatenate(axis - first_axis),
        *(operands.resolve_tensor(n, part[first_axis:]) for n, part in parts),
    )


def lower_selection(
    select_indices: Callable[[Any, NDArray, list[NDArray]], NDArray], operands: OperandTable, operator: FileOperator
) -> None:
    """Lower an operator to a gather of the flat indices that `select_indices(options, indices, arguments)` returns."""
    source = operator.inputs[0]
    output = operator.outputs[0]
    shape = operands.get_shape(source)
    arguments = [operands.get_constant(index, f"indices of {operator.name}") for index in operator.inputs[1:]]
    selected = select_indices(operator.options, np.arange(math.prod(shape)).reshape(shape), arguments).ravel()
    if source in operands.constants:
        operands.constants[output] = operands.constants[source].ravel()[selected].reshape(operands.get_shape(output))
    else:
        operands.emit_operator(
            output, ops.Gather(tuple(selected.tolist())), operands.resolve_tensor(source, (math.prod(shape),))
        )


def gather_indices(options: Any, flat_indices: NDArray, arguments: list[NDArray]) -> NDArray:
    if options.batchDims:
        raise UnsupportedError(f"GATHER with batch_dims={options.batchDims} cannot be exported.")
    return np.take(flat_indices, arguments[0], options.axis)


def slice_indices(options: Any, flat_indices: NDArray, arguments: list[NDArray]) -> NDArray:
    if options.ellipsisMask or options.newAxisMask or options.offset:
        raise UnsupportedError("STRIDED_SLICE with an ellipsis, a new axis or an offset cannot be exported.")
    slices = []
    for axis, (begin, end, step) in enumerate(zip(*(argument.tolist() for argument in arguments), strict=True)):
        begin = None if options.beginMask >> axis & 1 else begin
        end = None if options.endMask >> axis & 1 else end
        slices.append(begin or 0 if options.shrinkAxisMask >> axis & 1 else slice(begin, end, step))
    return np.asarray(flat_indices[tuple(slices)])
