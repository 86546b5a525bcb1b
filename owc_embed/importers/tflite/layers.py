"""Lowers the TFLite dense, convolution and pooling operators."""

import math
from dataclasses import replace
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import UnsupportedError
from owc_embed.common.tflite_schema import ACTIVATIONS, compute_same_padding, get_enum_names
from owc_embed.importers.tflite.dilation import DilatedOptions
from owc_embed.importers.tflite.file import ABSENT, FileOperator, create_corrupt_file_error
from owc_embed.importers.tflite.operands import RECONVERSION_HINT, OperandTable
from owc_embed.ir import ops
from owc_embed.ir.ops.base import MAX_TENSOR_VALUES


def get_fused_activation(options: Any) -> ops.Activation:
    code = options.fusedActivationFunction if options else 0
    if not 0 <= code < len(ACTIVATIONS):
        name = get_enum_names("ActivationFunctionType").get(code, code)
        raise UnsupportedError(f"The fused activation {name} cannot be exported.")
    return cast(ops.Activation, ACTIVATIONS[code])


def lower_dense(operands: OperandTable, operator: FileOperator) -> None:
    if operator.options and operator.options.weightsFormat:
        raise UnsupportedError(f"A FULLY_CONNECTED operator has shuffled weights. {RECONVERSION_HINT}")
    weights, bias, scales = _get_parameters(operands, operator, 0)
    _, input_count = weights.shape
    vector_count = math.prod(operands.get_shape(operator.inputs[0])) // input_count
    source = operands.resolve_tensor(
        operator.inputs[0], (input_count,) if vector_count == 1 else (vector_count, input_count)
    )
    operands.emit_operator(
        operator.outputs[0], ops.Dense(weights, bias, get_fused_activation(operator.options), scales), source
    )


def lower_convolution(operands: OperandTable, operator: FileOperator, *, is_depthwise: bool) -> None:
    weights, bias, scales = _get_parameters(operands, operator, 3 if is_depthwise else 0)
    options = operator.options
    shape = operands.get_shape(operator.inputs[0])
    _, height, width, channels = weights.shape
    if isinstance(options, DilatedOptions):
        if len(shape) == 3:
            shape = (shape[0], 1, *shape[1:])
        dilation = (1, *options.dilation)[-2:]
        padding = ((0, 0), *options.padding)[-2:]
        window = ops.Window((height, width), (1, 1), (dilation[0], dilation[1]), (padding[0], padding[1]))
        options = options.convolution_options
    else:
        window = _create_window(shape, options, (height, width), (options.dilationHFactor, options.dilationWFactor))
    if not is_depthwise and channels != shape[-1]:
        raise UnsupportedError("A CONV_2D operator has groups, which cannot be exported. Use groups=1.")
    source, window = _prepare_image_input(operands, operator, shape, window)
    activation = get_fused_activation(options)
    op: ops.Op
    if is_depthwise:
        weights = np.moveaxis(weights, 3, 0).reshape(channels, *window.size)
        op = ops.Depthwise(weights, bias, activation, scales, window=window)
    else:
        op = ops.Conv(weights.reshape(len(weights), *window.size, channels), bias, activation, scales, window=window)
    operands.emit_operator(operator.outputs[0], op, source)


def lower_pooling(kind: Literal["max", "average"], operands: OperandTable, operator: FileOperator) -> None:
    options = operator.options
    shape = operands.get_shape(operator.inputs[0])
    window = _create_window(shape, options, (options.filterHeight, options.filterWidth), (1, 1))
    source, window = _prepare_image_input(operands, operator, shape, window)
    op = ops.Pool(kind, window, get_fused_activation(options))
    operands.emit_operator(operator.outputs[0], op, source)


def _create_window(
    shape: tuple[int, ...], options: Any, size: tuple[int, int], dilation: tuple[int, int]
) -> ops.Window:
    window = ops.Window(size, (options.strideH, options.strideW), dilation)
    if options.padding:  # VALID
        return window
    above_below, left_right = map(compute_same_padding, shape[1:3], window.reach, window.stride, strict=False)
    return replace(window, padding=(above_below, left_right))


def _prepare_image_input(
    operands: OperandTable, operator: FileOperator, shape: tuple[int, ...], window: ops.Window
) -> tuple[int, ops.Window]:
    batch, height, width, channels = shape
    if batch != 1:
        raise UnsupportedError(f"{operator.name} has a batch of {batch}. Convert the model with a batch size of 1.")
    padded = (height + sum(window.padding[0])) * (width + sum(window.padding[1])) * channels
    if min(*window.size, *window.stride, *window.dilation) < 1 or padded > 4 * MAX_TENSOR_VALUES:
        raise create_corrupt_file_error(f"{operator.name} has an invalid window")
    # The IR stores a 1-D signal along the height axis.
    if height == 1 and window.size[0] == 1 and window.padding[0] == (0, 0):
        height = width
        width = 1
        window = ops.Window(
            (window.size[1], 1), (window.stride[1], 1), (window.dilation[1], 1), (window.padding[1], (0, 0))
        )
    return operands.resolve_tensor(operator.inputs[0], (height, width, channels)), window


def _get_parameters(
    operands: OperandTable, operator: FileOperator, output_axis: int
) -> tuple[NDArray, NDArray, NDArray[np.float32] | None]:
    """Return the weights, bias and weight scales of `operator`. The scales are None for a float operator."""
    source, weights_index, bias_index = (*operator.inputs, ABSENT)[:3]
    weights = operands.get_constant(weights_index, f"weights of {operator.name}")
    output_count = weights.shape[output_axis]
    is_integer = operands.get_declared_tensor(source).is_integer
    if weights.dtype != ("int8" if is_integer else "float32"):
        raise UnsupportedError(
            f"{operator.name} has hybrid weights: {weights.dtype} with {'int8' if is_integer else 'float32'} inputs, "
            f"as from dynamic-range quantisation. {RECONVERSION_HINT}"
        )
    bias_type = "int32" if is_integer else "float32"
    bias = (
        np.zeros(output_count, bias_type)
        if bias_index == ABSENT
        else operands.get_constant(bias_index, "biases").ravel()
    )
    if bias.dtype != bias_type:
        raise UnsupportedError(f"{operator.name} has {bias.dtype} biases. {RECONVERSION_HINT}")
    if not is_integer:
        return weights.astype(np.float64), bias.astype(np.float64), None

    stored = operands.file.tensors[weights_index]
    if stored.zero_points.any():
        raise UnsupportedError(f"The weights of {operator.name} have a zero point other than 0. {RECONVERSION_HINT}")
    has_valid_count = len(stored.scales) == 1 or (len(stored.scales), stored.scaled_axis) == (output_count, output_axis)
    if not has_valid_count or not ((stored.scales >= 0) & (stored.scales < 1e30)).all():
        raise create_corrupt_file_error(f"the weights of {operator.name} have invalid scales")
    return weights, bias.astype(np.int64), stored.scales
