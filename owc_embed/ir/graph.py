"""Networks and kernel models, as graphs of tensor operators."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from owc_embed.common.errors import UnsupportedError
from owc_embed.ir import ops
from owc_embed.ir.ops.base import MAX_TENSOR_VALUES, Shape
from owc_embed.ir.signature import Signature

DType = Literal["float", "int8", "int16"]
MAX_NODES = 2000


@dataclass(frozen=True)
class Tensor:
    """An integer q represents (q − zero_point) × scale. `scale` is exact in float32; int16 has zero point 0."""

    shape: tuple[int, ...]
    dtype: DType = "float"
    scale: float = 1.0
    zero_point: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_integer(self) -> bool:
        return self.dtype != "float"

    @property
    def limits(self) -> tuple[int, int]:
        return (-128, 127) if self.dtype == "int8" else (-32768, 32767)


@dataclass(frozen=True)
class Node:
    op: ops.Op
    inputs: tuple[int, ...]  # tensor ids
    output: Tensor


@dataclass(frozen=True)
class Graph:
    """Tensor 0 is the input, and tensor i + 1 is the output of node i. The last tensor is the graph's output.

    Input and output are float, and flatten in C order to the signature's inputs and outputs. An integer network
    lies between a Quantize and a Dequantize. A classifier's label is the argmax of its outputs.
    """

    signature: Signature
    input: Tensor
    nodes: tuple[Node, ...]

    @property
    def tensors(self) -> list[Tensor]:
        return [self.input, *(node.output for node in self.nodes)]

    def get_input_tensors(self, node: Node) -> tuple[Tensor, ...]:
        return tuple(self.nodes[tensor_id - 1].output if tensor_id else self.input for tensor_id in node.inputs)

    @property
    def is_quantized(self) -> bool:
        return any(node.output.is_integer for node in self.nodes)

    def find_quantized_subgraph(self) -> tuple[int, int] | None:
        """Returns the ids of the first and last integer tensor, or None if there are none or data bypasses them."""
        integer_ids = [
            tensor_id for tensor_id, node in enumerate(self.nodes, 1) if node.output.is_integer and node.inputs
        ]
        if not integer_ids:
            return None
        first = integer_ids[0]
        last = integer_ids[-1]
        constants = {tensor_id for tensor_id, node in enumerate(self.nodes, 1) if not node.inputs}
        for tensor_id, node in enumerate(self.nodes, 1):
            if any(
                source < boundary < tensor_id for source in set(node.inputs) - constants for boundary in (first, last)
            ):
                return None
        return first, last


@dataclass
class GraphBuilder:
    """Builds a graph, inferring and checking the shape of each node."""

    input: Tensor
    nodes: list[Node] = field(default_factory=list)

    def __getitem__(self, tensor_id: int) -> Tensor:
        return self.nodes[tensor_id - 1].output if tensor_id else self.input

    def add(self, op: ops.Op, *inputs: int, like: Tensor | None = None) -> int:
        """Returns the id of the output, which has the dtype and quantisation of `like`, or else of the first input."""
        shape = infer_output_shape(op, [self[tensor_id].shape for tensor_id in inputs])
        if like is None:
            like = self[inputs[0]] if inputs and not isinstance(op, ops.Dequantize) else Tensor(())
        if min(shape, default=1) < 1 or math.prod(shape) > MAX_TENSOR_VALUES:
            raise UnsupportedError(f"A tensor has shape {shape}; it must hold 1 to {MAX_TENSOR_VALUES:,} values.")
        if len(self.nodes) == MAX_NODES:
            raise UnsupportedError(f"The model has over {MAX_NODES:,} operators, which is the limit.")
        self.nodes.append(Node(op, inputs, replace(like, shape=shape)))
        return len(self.nodes)

    def finish(self, signature: Signature, output: int | None = None) -> Graph:
        """Returns the graph of the nodes that tensor `output` depends on. `output` defaults to the last tensor."""
        output = len(self.nodes) if output is None else output
        needed = {output}
        for tensor_id in range(output, 0, -1):
            if tensor_id in needed:
                needed.update(self.nodes[tensor_id - 1].inputs)
        kept = sorted(needed - {0})
        renumbered = {0: 0} | {old: new for new, old in enumerate(kept, 1)}
        nodes = [self.nodes[old - 1] for old in kept]
        if (self.input.size, self[output].size) != (len(signature.inputs), len(signature.outputs)):
            raise UnsupportedError("The model's tensors do not match its inputs and outputs.")
        renamed = (replace(node, inputs=tuple(renumbered[source] for source in node.inputs)) for node in nodes)
        return Graph(signature, self.input, tuple(renamed))


def infer_output_shape(op: ops.Operator, shapes: Sequence[Shape]) -> Shape:
    """Raises UnsupportedError if `op` is unknown or does not accept inputs of `shapes`."""
    name = type(op).__name__
    if not isinstance(op, ops.Operator):
        raise UnsupportedError(f"The operator {name} is unknown.")
    try:
        shape = op.infer_shape(*shapes) if op.accepts_input_count(len(shapes)) else None
    except ValueError, IndexError, ZeroDivisionError:
        shape = None
    if shape is None:
        raise UnsupportedError(f"A {name} operator does not fit its input of shape {' and '.join(map(str, shapes))}.")
    return tuple(map(int, shape))
