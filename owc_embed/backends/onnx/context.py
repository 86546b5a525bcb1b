"""The state that the lowering of one node to ONNX needs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from owc_embed.backends.onnx.writer import OnnxWriter
from owc_embed.ir.ops.base import Shape


@dataclass(frozen=True)
class NodeContext:
    """Tensors are ONNX names. Shapes are those of the IR: channels last, without the batch axis."""

    writer: OnnxWriter
    float_dtype: type
    graph_input: str  # supplies the batch size
    inputs: list[str]
    input_shapes: list[Shape]
    output_shape: Shape
    is_channels_first: bool  # the layout of `inputs` and of the output

    @property
    def x(self) -> str:
        return self.inputs[0]

    def add(self, op_type: str, *inputs: str, **attributes: object) -> str:
        return self.writer.add(op_type, *inputs, **attributes)

    def add_floats(self, values: ArrayLike) -> str:
        return self.writer.add_constant(values, self.float_dtype)

    def cast_to_float32(self, x: str) -> str:
        return x if self.float_dtype is np.float32 else self.writer.cast(x, np.float32)

    def cast_from_float32(self, x: str) -> str:
        return x if self.float_dtype is np.float32 else self.writer.cast(x, self.float_dtype)
