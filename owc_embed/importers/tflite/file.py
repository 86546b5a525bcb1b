"""Parses the tensors and operators of a .tflite file, and validates every index and size."""

import math
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, UnsupportedError
from owc_embed.common.tflite_schema import IDENTIFIER, get_enum_names, load_schema
from owc_embed.ir.graph import MAX_NODES
from owc_embed.ir.ops.base import MAX_TENSOR_VALUES

ABSENT = -1  # the tensor index of an omitted optional input
_MAX_AXES = 8
_MAX_OPERANDS = 256
_MAX_OPTION_FIELDS = 32
_STORED_TYPES = ("float32", "float16", "int8", "int32", "int64")


@dataclass(frozen=True, eq=False)
class FileTensor:
    shape: tuple[int, ...]  # with the batch axis
    dtype: str
    scales: NDArray[np.float32]
    zero_points: NDArray[np.int64]
    scaled_axis: int
    values: NDArray | None


@dataclass(frozen=True)
class FileOperator:
    name: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: Any  # the schema's object, or None
    unknown_options: str | None = None  # describes options that the schema does not define


@dataclass(frozen=True)
class TfliteModel:
    tensors: dict[int, FileTensor]
    operators: tuple[FileOperator, ...]
    input: int
    output: int


def create_corrupt_file_error(reason: object) -> OwcError:
    return OwcError(f"The TFLite file is truncated or corrupt ({reason}). Copy or convert it again.")


def parse_tflite(data: bytes) -> TfliteModel:
    if data[4:8] != IDENTIFIER:
        raise create_corrupt_file_error("it lacks the TFLite identifier")
    try:
        return _parse_model(load_schema().Model.GetRootAs(data, 0), data)
    except (struct.error, TypeError, ValueError, IndexError, AttributeError, OverflowError) as error:
        raise create_corrupt_file_error("an offset points outside the file") from error


def _parse_model(model: Any, data: bytes) -> TfliteModel:
    if model.Version() != 3 or not model.SubgraphsLength():
        raise create_corrupt_file_error("it has no graph of schema version 3")
    graph = model.Subgraphs(0)
    inputs = _get_integers(graph, "Inputs")
    outputs = _get_integers(graph, "Outputs")
    if graph.OperatorsLength() > MAX_NODES:
        raise UnsupportedError(f"The model has over {MAX_NODES:,} operators, which is the limit.")
    operators = tuple(_parse_operator(model, graph.Operators(index)) for index in range(graph.OperatorsLength()))
    if (len(inputs), len(outputs)) != (1, 1):
        raise UnsupportedError(
            f"The model has {len(inputs)} input and {len(outputs)} output tensors, and only one of each can be "
            "exported. Concatenate them in the model, and convert it again."
        )
    used = {index for operator in operators for index in operator.inputs + operator.outputs} - {ABSENT}
    indices = sorted(used | {*inputs, *outputs})
    tensors = {index: _parse_tensor(model, _get_item(graph, "Tensors", index), data) for index in indices}
    return TfliteModel(tensors, operators, inputs[0], outputs[0])


def _get_item(table: Any, vector: str, index: int) -> Any:
    if not 0 <= index < getattr(table, f"{vector}Length")():
        raise create_corrupt_file_error(f"it refers to entry {index} of its {vector}, which is out of range")
    return getattr(table, vector)(index)


def _get_array(table: Any, vector: str) -> NDArray:
    return getattr(table, f"{vector}AsNumpy")() if table and getattr(table, f"{vector}Length")() else np.empty(0, int)


def _get_integers(table: Any, vector: str, limit: int = _MAX_OPERANDS) -> tuple[int, ...]:
    numbers = _get_array(table, vector)
    if len(numbers) > limit:
        raise create_corrupt_file_error(f"a list of {vector} has {len(numbers)} entries")
    return tuple(numbers.tolist())


def _parse_operator(model: Any, operator: Any) -> FileOperator:
    code = _get_item(model, "OperatorCodes", operator.OpcodeIndex())
    opcode = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
    name = get_enum_names("BuiltinOperator").get(opcode, f"number {opcode}")
    if name == "CUSTOM":
        name = f"{(code.CustomCode() or b'')[:60].decode(errors='replace')!r} (custom)"
    options = load_schema().BuiltinOptionsCreator(operator.BuiltinOptionsType(), operator.BuiltinOptions())
    unknown_options = _describe_unknown_options(operator, options)
    return FileOperator(
        name, _get_integers(operator, "Inputs"), _get_integers(operator, "Outputs"), options, unknown_options
    )


def _describe_unknown_options(operator: Any, options: Any) -> str | None:
    """Describe an options table or field of `operator` that the installed schema does not define, if there is one."""
    if operator.BuiltinOptions2Type():
        return f"builtin_options_2 of type {operator.BuiltinOptions2Type()}"
    if operator.BuiltinOptionsType() not in get_enum_names("BuiltinOptions"):
        return f"builtin_options of type {operator.BuiltinOptionsType()}"
    if options is not None:
        table = operator.BuiltinOptions()
        for field_id in range(len(vars(options)), _MAX_OPTION_FIELDS):
            if table.Offset(4 + 2 * field_id):  # a vtable has two 16-bit sizes, then a 16-bit offset for each field
                return f"option field {field_id}"
    return None


def _parse_tensor(model: Any, tensor: Any, data: bytes) -> FileTensor:
    shape = _get_integers(tensor, "Shape", _MAX_AXES)
    dtype = get_enum_names("TensorType").get(tensor.Type(), "unknown").lower()
    if min(shape, default=0) < 0 or math.prod(shape) > MAX_TENSOR_VALUES:
        raise UnsupportedError(
            f"A tensor has shape {shape}; it must be fixed, with up to {MAX_TENSOR_VALUES:,} values."
        )
    if tensor.Sparsity() is not None:
        raise UnsupportedError("The model has sparse tensors. Convert it again without sparsity.")

    buffer = _get_item(model, "Buffers", tensor.Buffer())
    appended_data = memoryview(data)[buffer.Offset() :][: buffer.Size()]  # models over 2 GB store weights here
    content = _get_array(buffer, "Data").data or appended_data
    values = None
    if content and dtype in _STORED_TYPES:
        if content.nbytes != math.prod(shape) * np.dtype(dtype).itemsize:
            raise create_corrupt_file_error(f"a tensor of shape {shape} has {content.nbytes} bytes")
        values = np.frombuffer(content, dtype).reshape(shape)
    quantization = tensor.Quantization()
    if quantization and quantization.DetailsType():
        details = get_enum_names("QuantizationDetails").get(quantization.DetailsType(), "unknown quantisation details")
        raise UnsupportedError(f"A tensor has {details}; only a scale for each tensor or channel is supported.")
    scales = _get_array(quantization, "Scale")
    zero_points = _get_array(quantization, "ZeroPoint")
    return FileTensor(
        shape, dtype, scales, zero_points, quantization.QuantizedDimension() if quantization else 0, values
    )
