"""Maps the tensors of a .tflite file to graph tensors and constants."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.tflite.file import TfliteModel, create_corrupt_file_error
from owc_embed.ir import ops
from owc_embed.ir.graph import GraphBuilder, Tensor

RECONVERSION_HINT = "Convert the model again, as float32 or as fully int8 with a representative dataset."


class OperandTable:
    """Reshapes are deferred until an operator requests a shape, which eliminates most of them."""

    def __init__(self, file: TfliteModel) -> None:
        self.file = file
        self.constants = {index: tensor.values for index, tensor in file.tensors.items() if tensor.values is not None}
        input_tensor = self.get_declared_tensor(file.input)
        shape = (
            input_tensor.shape[1:]
            if len(input_tensor.shape) > 1 and input_tensor.shape[0] == 1
            else input_tensor.shape or (1,)
        )
        if len(shape) == 3 and shape[0] == 1:
            shape = (shape[1], 1, shape[2])
        self.builder = GraphBuilder(Tensor(shape))
        self.tensor_ids = {
            file.input: self.builder.add(ops.Quantize(), 0, like=input_tensor) if input_tensor.is_integer else 0
        }

    def get_shape(self, index: int) -> tuple[int, ...]:
        return self.file.tensors[index].shape

    def get_declared_tensor(self, index: int) -> Tensor:
        tensor = self.file.tensors[index]
        if tensor.dtype == "float32":
            return Tensor(tensor.shape)
        if tensor.dtype != "int8":
            raise UnsupportedError(f"The model computes with {tensor.dtype} tensors. {RECONVERSION_HINT}")
        if len(tensor.scales) != 1 or len(tensor.zero_points) != 1:
            raise create_corrupt_file_error("an int8 tensor does not have one scale and one zero point")
        scale = float(tensor.scales[0])
        zero_point = int(tensor.zero_points[0])
        if not (1e-30 < scale < 1e30 and -128 <= zero_point <= 127):
            raise create_corrupt_file_error(f"an int8 tensor has scale {scale:g} and zero point {zero_point}")
        return Tensor(tensor.shape, "int8", scale, zero_point)

    def get_constant(self, index: int, role: str) -> NDArray:
        if index not in self.constants:
            raise UnsupportedError(f"The {role} must be constant, but the model computes them.")
        if not np.isfinite(self.constants[index]).all():
            raise UnsupportedError(f"The {role} contain NaN or infinity. Train the model again.")
        return self.constants[index]

    def resolve_tensor(self, index: int, shape: tuple[int, ...]) -> int:
        """Return the id of a graph tensor that holds the file's tensor `index` with `shape`."""
        expected = replace(self.get_declared_tensor(index), shape=shape)
        if index in self.constants:
            values = self.get_constant(index, "operands").reshape(shape)
            return self.builder.add(
                ops.Constant(values if expected.is_integer else values.astype(float)), like=expected
            )
        if index not in self.tensor_ids:
            raise create_corrupt_file_error("an operator reads a tensor that nothing has written")
        tensor_id = self.tensor_ids[index]
        if self.builder[tensor_id].dtype != expected.dtype:
            raise create_corrupt_file_error("an operator changes the type of a tensor")
        return (
            tensor_id
            if self.builder[tensor_id] == expected
            else self.builder.add(ops.Reshape(shape), tensor_id, like=expected)
        )

    def resolve_in_current_shape(self, index: int) -> int:
        """Return the id of a graph tensor that holds the file's tensor `index`, without adding a reshape."""
        return self.resolve_tensor(
            index, self.builder[self.tensor_ids[index]].shape if index in self.tensor_ids else self.get_shape(index)
        )

    def bind_tensor(self, index: int, tensor_id: int) -> None:
        if self.builder[tensor_id].size != math.prod(self.get_shape(index)):
            raise create_corrupt_file_error(
                f"a tensor of shape {self.builder[tensor_id].shape} is declared as {self.get_shape(index)}"
            )
        self.tensor_ids[index] = tensor_id

    def emit_operator(self, index: int, op: ops.Op, *inputs: int) -> None:
        output = self.get_declared_tensor(index)
        converts = isinstance(op, ops.Quantize | ops.Dequantize)
        if not converts and any(self.builder[tensor_id].dtype != output.dtype for tensor_id in inputs):
            raise UnsupportedError(f"A {type(op).__name__} operator mixes float and int8 tensors. {RECONVERSION_HINT}")
        self.bind_tensor(index, self.builder.add(op, *inputs, like=output))
