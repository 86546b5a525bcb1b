"""Collects the nodes and weights of an ONNX graph."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike


class OnnxWriter:
    """Tensor names are numbered sequentially, so that the same model gives the same bytes."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.weights: list[Any] = []

    def add_constant(self, values: ArrayLike, dtype: DTypeLike) -> str:
        with np.errstate(over="ignore"):
            array = np.asarray(values).astype(dtype)
        self.weights.append(onnx.numpy_helper.from_array(array, f"constant_{len(self.weights)}"))
        return self.weights[-1].name

    def add_integers(self, values: ArrayLike) -> str:
        return self.add_constant(values, np.int64)

    def add(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        return self.add_multi_output(1, op_type, *inputs, **attributes)[0]

    def add_multi_output(self, output_count: int, op_type: str, *inputs: str, **attributes: Any) -> list[str]:
        name = f"{op_type}_{len(self.nodes)}"
        outputs = [f"{name}_{index}" for index in range(output_count)]
        self.nodes.append(onnx.helper.make_node(op_type, inputs, outputs, name, **attributes))
        return outputs

    def cast(self, x: str, dtype: DTypeLike) -> str:
        return self.add("Cast", x, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, x: str, shape: tuple[int, ...]) -> str:
        """`shape` excludes the batch axis."""
        return self.add("Reshape", x, self.add_integers([-1, *shape]))

    def reduce_sum(self, x: str, axis: int, *, keep_axis: bool = False) -> str:
        return self.add("ReduceSum", x, self.add_integers([axis]), keepdims=int(keep_axis))

    def gather_columns(self, x: str, indices: ArrayLike) -> str:
        return self.add("Gather", x, self.add_integers(indices), axis=-1)

    def rename_last_output(self, name: str) -> None:
        self.nodes[-1].output[0] = name
