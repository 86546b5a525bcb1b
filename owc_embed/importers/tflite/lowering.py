"""Lowers the operators of a parsed .tflite file to a graph."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.naming import create_output_names
from owc_embed.importers.networks.layout import BinaryKind
from owc_embed.importers.tflite import layers, movement
from owc_embed.importers.tflite.dilation import RESHAPE_OPERATORS, fuse_dilated_convolutions
from owc_embed.importers.tflite.file import FileOperator, TfliteModel, create_corrupt_file_error
from owc_embed.importers.tflite.operands import OperandTable
from owc_embed.importers.tflite.options import check_options
from owc_embed.ir import ops
from owc_embed.ir.graph import Graph
from owc_embed.ir.signature import Input, Signature


def lower_model(file: TfliteModel) -> Graph:
    if unknown := sorted({operator.name for operator in file.operators} - SUPPORTED_OPERATORS):
        advice = f"The supported operators are {', '.join(sorted(_OPERATOR_LOWERINGS))}."
        if unknown == ["REDUCE_PROD"]:
            advice = (
                "Keras writes it for Dense on a sequence or image when the batch size is dynamic. Set batch_size=1."
            )
        raise UnsupportedError(
            f"The TFLite operator{'s' * (len(unknown) > 1)} {', '.join(unknown)} cannot be exported. {advice}"
        )
    for operator in file.operators:
        check_options(operator)
    name = "the graph"
    try:
        operands = OperandTable(file)
        for operator in fuse_dilated_convolutions(file):
            name = operator.name
            _OPERATOR_LOWERINGS[name](operands, operator)
        return _finish_graph(operands)
    except (ValueError, IndexError, KeyError, AttributeError, TypeError, ArithmeticError) as error:
        raise create_corrupt_file_error(f"the tensors or options of {name} are inconsistent") from error


def _finish_graph(operands: OperandTable) -> Graph:
    builder = operands.builder
    output_id = operands.resolve_in_current_shape(operands.file.output)
    if builder[output_id].is_integer:
        output_id = builder.add(ops.Dequantize(), output_id)
    size = builder[output_id].size
    inputs = tuple(Input(f"x{index}", accepts_missing=False) for index in range(builder.input.size))
    outputs = create_output_names(size, None)
    graph = builder.finish(Signature(inputs, outputs, named=False), output_id)
    compute_nodes = [
        node for node in graph.nodes if not isinstance(node.op, ops.Reshape | ops.Quantize | ops.Dequantize)
    ]
    if (
        compute_nodes
        and isinstance(compute_nodes[-1].op, ops.Softmax)
        and compute_nodes[-1].output.shape[-1] == size > 1
    ):
        return builder.finish(
            Signature(inputs, tuple(map(str, range(size))), tuple(range(size)), named=False), output_id
        )
    return graph


def _strip_leading_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    return _strip_leading_ones(shape[1:]) if len(shape) > 1 and shape[0] == 1 else shape or (1,)


def _lower_binary(kind: BinaryKind, operands: OperandTable, operator: FileOperator) -> None:
    sources = [
        operands.resolve_tensor(index, _strip_leading_ones(operands.get_shape(index))) for index in operator.inputs
    ]
    op = ops.Binary(kind, layers.get_fused_activation(operator.options))
    operands.emit_operator(operator.outputs[0], op, *sources)


def _lower_unary(kind: ops.UnaryKind, operands: OperandTable, operator: FileOperator) -> None:
    source = operands.resolve_in_current_shape(operator.inputs[0])
    slope = operator.options.alpha if kind == "leaky_relu" else 0.0
    if not math.isfinite(slope):
        raise create_corrupt_file_error(f"LEAKY_RELU has slope {slope}")
    if kind == "relu6":  # TFLite Micro ignores the output scale of RELU6
        operands.bind_tensor(operator.outputs[0], operands.builder.add(ops.Unary(kind), source))
    else:
        operands.emit_operator(operator.outputs[0], ops.Unary(kind, slope), source)


def _lower_softmax(operands: OperandTable, operator: FileOperator) -> None:
    if not 0 < operator.options.beta < math.inf:
        raise UnsupportedError(f"SOFTMAX has beta {operator.options.beta}, and it must be positive.")
    source = operands.resolve_tensor(operator.inputs[0], _strip_leading_ones(operands.get_shape(operator.inputs[0])))
    operands.emit_operator(operator.outputs[0], ops.Softmax(operator.options.beta), source)


def _get_reduction(operands: OperandTable, operator: FileOperator) -> tuple[tuple[int, ...], list[int]]:
    """Return the input shape of `operator` and the axes that it reduces."""
    shape = operands.get_shape(operator.inputs[0])
    axes = operands.get_constant(operator.inputs[1], f"axes of {operator.name}").ravel().tolist()
    return shape, sorted({range(len(shape))[axis] for axis in axes})


def _lower_reduce_max(operands: OperandTable, operator: FileOperator) -> None:
    """Lower REDUCE_MAX over the leading axes as global max pooling."""
    shape, axes = _get_reduction(operands, operator)
    length = math.prod(shape[axis] for axis in axes)
    channels = math.prod(shape[axes[-1] + 1 :])
    if length * channels != math.prod(shape):
        raise UnsupportedError("REDUCE_MAX can be exported only over the leading axes, as in global max pooling.")
    source = operands.resolve_tensor(operator.inputs[0], (length, 1, channels))
    operands.emit_operator(operator.outputs[0], ops.Pool("max", ops.Window((length, 1))), source)


def _lower_mean(operands: OperandTable, operator: FileOperator) -> None:
    shape, axes = _get_reduction(operands, operator)
    first_axis = int(shape[0] == 1 and 0 not in axes)
    op = ops.Mean(tuple(axis - first_axis for axis in axes))
    operands.emit_operator(operator.outputs[0], op, operands.resolve_tensor(operator.inputs[0], shape[first_axis:]))


def _lower_conversion(operands: OperandTable, operator: FileOperator, *, quantizes: bool) -> None:
    source = operator.inputs[0]
    output = operator.outputs[0]
    if source in operands.constants and operands.constants[source].dtype == np.float16:
        operands.constants[output] = operands.constants[source].astype(np.float32)
        return
    if operands.get_declared_tensor(output).is_integer != quantizes or not (
        quantizes or operands.get_declared_tensor(source).is_integer
    ):
        raise create_corrupt_file_error(f"{operator.name} has tensors of the wrong types")
    operands.emit_operator(
        output, ops.Quantize() if quantizes else ops.Dequantize(), operands.resolve_in_current_shape(source)
    )


_OPERATOR_LOWERINGS: dict[str, Callable[[OperandTable, FileOperator], None]] = {
    "FULLY_CONNECTED": layers.lower_dense,
    "SOFTMAX": _lower_softmax,
    "MEAN": _lower_mean,
    "REDUCE_MAX": _lower_reduce_max,
    "SHAPE": movement.lower_shape,
    "TRANSPOSE": movement.lower_transpose,
    "CONV_2D": partial(layers.lower_convolution, is_depthwise=False),
    "DEPTHWISE_CONV_2D": partial(layers.lower_convolution, is_depthwise=True),
    "MAX_POOL_2D": partial(layers.lower_pooling, "max"),
    "AVERAGE_POOL_2D": partial(layers.lower_pooling, "average"),
    "ADD": partial(_lower_binary, "add"),
    "SUB": partial(_lower_binary, "subtract"),
    "MUL": partial(_lower_binary, "multiply"),
    "RELU": partial(_lower_unary, "relu"),
    "RELU6": partial(_lower_unary, "relu6"),
    "RELU_N1_TO_1": partial(_lower_unary, "relu1"),
    "LEAKY_RELU": partial(_lower_unary, "leaky_relu"),
    "TANH": partial(_lower_unary, "tanh"),
    "LOGISTIC": partial(_lower_unary, "sigmoid"),
    "QUANTIZE": partial(_lower_conversion, quantizes=True),
    "DEQUANTIZE": partial(_lower_conversion, quantizes=False),
    **dict.fromkeys(RESHAPE_OPERATORS, movement.lower_reshape),
    **dict.fromkeys(("PAD", "PADV2"), movement.lower_pad),
    "CONCATENATION": partial(movement.lower_concatenation, is_pack=False),
    "PACK": partial(movement.lower_concatenation, is_pack=True),
    "GATHER": partial(movement.lower_selection, movement.gather_indices),
    "STRIDED_SLICE": partial(movement.lower_selection, movement.slice_indices),
}
SUPPORTED_OPERATORS = frozenset({*_OPERATOR_LOWERINGS, "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"})
