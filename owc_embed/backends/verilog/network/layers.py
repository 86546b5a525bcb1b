"""Lowers an integer graph to a chain of dense layers, each with one lookup table for the activations after it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import UnsupportedError
from owc_embed.ir import ops
from owc_embed.ir.graph import Graph, Node, Tensor
from owc_embed.ir.integer_ops import evaluate_integer
from owc_embed.ir.layer_arithmetic import compute_layer_arithmetic

TABLE_INPUTS = np.arange(-128, 128)
_SUPPORT_HINT = "Verilog supports a chain of Dense layers and their activations. Export the model as C."


@dataclass(frozen=True, eq=False)
class Layer:
    """table[clip(rescale(weights @ q + biases) + zero_point, low, high)], where q are the quantised inputs."""

    weights: NDArray[np.int64]
    biases: NDArray[np.int64]
    multipliers: NDArray[np.int64]  # including any left shift
    shifts: NDArray[np.int64]  # right shifts
    zero_point: int
    low: int
    high: int
    table: NDArray[np.int64] | None = None  # one entry for each of TABLE_INPUTS


@dataclass(frozen=True)
class Network:
    """The layers between two tensors of the graph. `output_id` precedes a final softmax."""

    layers: list[Layer]
    input_id: int
    output_id: int
    omits_softmax: bool


def _lower_dense(node: Node, source: Tensor, layers: list[Layer]) -> None:
    """Appends a layer."""
    assert isinstance(node.op, ops.Dense)
    if not _is_vector(source):
        raise _create_operator_error(node, " over several rows")
    arithmetic = compute_layer_arithmetic(node.op, source, node.output)
    weights = node.op.weights.astype(np.int64)
    layer = Layer(
        weights=weights,
        biases=node.op.bias - source.zero_point * weights.sum(axis=1),
        multipliers=arithmetic.multipliers << arithmetic.shifts.clip(min=0),
        shifts=(-arithmetic.shifts).clip(min=0),
        zero_point=node.output.zero_point,
        low=arithmetic.low,
        high=arithmetic.high,
    )
    layers.append(layer)


def _lower_elementwise(node: Node, source: Tensor, layers: list[Layer]) -> None:
    """Composes the operator with the lookup table of the last layer."""
    if not layers:
        raise _create_operator_error(node, " before its first Dense layer")
    if source.dtype != "int8":
        raise _create_operator_error(node, " in int16, but it is supported only in int8")
    table = TABLE_INPUTS if layers[-1].table is None else layers[-1].table
    layers[-1] = replace(layers[-1], table=evaluate_integer(node, (source,), [table]))


# Each lowering takes the node, its input tensor and the layers so far, which it updates.
_LOWERINGS: dict[type, Callable[[Node, Tensor, list[Layer]], None]] = {
    ops.Dense: _lower_dense,
    ops.Unary: _lower_elementwise,
    ops.Quantize: _lower_elementwise,
}
# Unlike other operators without a lowering, these can be neither optimised away nor left to float pre-processing.
_REJECTED_OPERATORS = (ops.Conv, ops.Depthwise, ops.Pool, ops.KernelSum, ops.Neighbours)


def check_operators(graph: Graph) -> None:
    """Rejects unsupported operators before time is spent on quantisation."""
    for node in graph.nodes:
        if isinstance(node.op, _REJECTED_OPERATORS):
            raise _create_operator_error(node)


def lower_network(graph: Graph) -> Network:
    if (subgraph := graph.find_quantized_subgraph()) is None:
        raise UnsupportedError(f"The model has a float branch in parallel with its integer layers. {_SUPPORT_HINT}")
    input_id, output_id = subgraph
    nodes = [node for node in graph.nodes[input_id:output_id] if node.inputs and not isinstance(node.op, ops.Reshape)]
    omits_softmax = bool(nodes) and isinstance(nodes[-1].op, ops.Softmax) and _is_vector(nodes[-1].output)
    if omits_softmax:
        output_id = nodes.pop().inputs[0]
    layers: list[Layer] = []
    for node in nodes:
        source = graph.get_input_tensors(node)[0]
        if not source.is_integer or node.output.dtype != graph.tensors[input_id].dtype:
            raise _create_operator_error(node, " that changes the data type")
        if type(node.op) not in _LOWERINGS:
            raise _create_operator_error(node)
        _LOWERINGS[type(node.op)](node, source, layers)
    if not layers:
        raise UnsupportedError(f"The model has no Dense layer. {_SUPPORT_HINT}")
    return Network(layers, input_id, output_id, omits_softmax)


def _is_vector(tensor: Tensor) -> bool:
    return tensor.shape[-1:] == (tensor.size,)


def _create_operator_error(node: Node, detail: str = "") -> UnsupportedError:
    name = node.op.kind if isinstance(node.op, ops.Unary | ops.Binary) else type(node.op).__name__
    return UnsupportedError(f"The model has the operator {name}{detail}. {_SUPPORT_HINT}")
