"""Converts the selected subgraph of a calibrated float graph to int8 or int16."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from owc_embed.ir import ops
from owc_embed.ir.curves import get_fixed_output_quantization
from owc_embed.ir.graph import DType, Graph, GraphBuilder, Tensor
from owc_embed.ir.integer_ops import quantize_values
from owc_embed.ir.ops.base import get_lowering
from owc_embed.passes.quantization.calibration import Calibration
from owc_embed.passes.quantization.ranges import (
    Range,
    choose_quantization,
    compute_required_ranges,
    is_quantization_preserving,
)
from owc_embed.passes.quantization.weights import quantize_layer

_MAX_RESCALE_FACTOR = 2**12  # input scale / output scale; a larger factor can overflow 32 bits


def convert_to_integers(graph: Graph, first: int, last: int, calibration: Calibration, dtype: DType) -> Graph:
    """Inserts Quantize after tensor `first` and Dequantize after tensor `last`, and lowers the nodes between them."""
    ranges = compute_required_ranges(graph, last, calibration, dtype)
    return _Quantizer(graph, dtype, calibration, ranges, GraphBuilder(graph.input)).convert_graph(first, last)


@dataclass
class _Quantizer:
    """A `tensor_id` refers to the float `graph`. `inputs` and return values are ids in `builder`."""

    graph: Graph
    dtype: DType
    calibration: Calibration
    ranges: dict[int, Range]
    builder: GraphBuilder

    def convert_graph(self, first: int, last: int) -> Graph:
        new_ids = {0: 0}
        for tensor_id in range(len(self.graph.nodes) + 1):
            if tensor_id and (node := self.graph.nodes[tensor_id - 1]).inputs:
                is_integer = first < tensor_id <= last
                inputs = [
                    new_ids[source] if source in new_ids else self._add_constant(source, is_integer)
                    for source in node.inputs
                ]
                if is_integer:
                    lowering = get_lowering(LOWERINGS, node.op, self.dtype, "Export the float model.")
                    new_ids[tensor_id] = lowering(self, node.op, tensor_id, inputs)
                else:
                    new_ids[tensor_id] = self.builder.add(node.op, *inputs)
            if tensor_id == first:
                new_ids[first] = self.builder.add(ops.Quantize(), new_ids[first], like=self._choose_quantization(first))
            if tensor_id == last:
                new_ids[last] = self.builder.add(ops.Dequantize(), new_ids[last])
        return self.builder.finish(self.graph.signature)

    def lower_weighted(self, op: ops.Dense | ops.Conv | ops.Depthwise, tensor_id: int, inputs: list[int]) -> int:
        source = self.builder[inputs[0]]
        layer = quantize_layer(
            op, source, self._choose_quantization(tensor_id).scale, self.calibration.moments[tensor_id]
        )
        assert layer.weight_scales is not None
        return self._add_rescaling(layer, tensor_id, inputs, 1.01 * source.scale * float(layer.weight_scales.max()))

    def lower_binary(self, op: ops.Binary, tensor_id: int, inputs: list[int]) -> int:
        left, right = (self.builder[source] for source in inputs)
        min_scale = 2.02 * left.scale * right.scale if op.kind == "multiply" else self._compute_min_scale(inputs)
        return self._add_rescaling(op, tensor_id, inputs, min_scale)

    def lower_mean(self, op: ops.Mean, tensor_id: int, inputs: list[int]) -> int:
        source = self.builder[inputs[0]]
        output_size = self.graph.nodes[tensor_id - 1].output.size
        return self._add_rescaling(op, tensor_id, inputs, 2.02 * source.scale * output_size / source.size)

    def lower_unary(self, op: ops.Unary, tensor_id: int, inputs: list[int]) -> int:
        if is_quantization_preserving(op):
            return self.lower_unchanged(op, tensor_id, inputs)
        max_slope = max(1, abs(op.slope)) if op.kind == "leaky_relu" else 1
        return self._add_rescaling(op, tensor_id, inputs, self._compute_min_scale(inputs) * max_slope)

    def lower_softmax(self, op: ops.Softmax, tensor_id: int, inputs: list[int]) -> int:
        return self._add_rescaling(op, tensor_id, inputs, self._compute_min_scale(inputs))

    def lower_unchanged(self, op: ops.Op, tensor_id: int, inputs: list[int]) -> int:
        """Adds an operator whose output has the quantisation of its input."""
        return self.builder.add(op, *inputs)

    def lower_concatenate(self, op: ops.Concatenate, tensor_id: int, inputs: list[int]) -> int:
        """Requantises the inputs that do not have the output's quantisation, such as the result of a tanh."""
        quantizations = [replace(self.builder[source], shape=()) for source in inputs]
        shared = quantizations[0]
        if len(set(quantizations)) > 1:
            shared = self._choose_quantization(tensor_id, self._compute_min_scale(inputs))
        converted = [
            source if quantization == shared else self.builder.add(ops.Quantize(), source, like=shared)
            for source, quantization in zip(inputs, quantizations, strict=True)
        ]
        return self.builder.add(op, *converted)

    def _add_rescaling(self, op: ops.Op, tensor_id: int, inputs: list[int], min_scale: float) -> int:
        """Adds an operator with its own output quantisation. Below `min_scale`, rescaling could overflow."""
        output = get_fixed_output_quantization(op, self.dtype) or self._choose_quantization(tensor_id, min_scale)
        return self.builder.add(op, *inputs, like=output)

    def _add_constant(self, tensor_id: int, is_integer: bool) -> int:
        op = self.graph.nodes[tensor_id - 1].op
        assert isinstance(op, ops.Constant)
        if not is_integer:
            return self.builder.add(op)
        tensor = self._choose_quantization(tensor_id)
        return self.builder.add(ops.Constant(quantize_values(op.values, tensor).astype(self.dtype)), like=tensor)

    def _choose_quantization(self, tensor_id: int, min_scale: float = 0.0) -> Tensor:
        return choose_quantization(self.ranges[tensor_id], self.dtype, min_scale)

    def _compute_min_scale(self, inputs: list[int]) -> float:
        return max(self.builder[source].scale for source in inputs) / _MAX_RESCALE_FACTOR


LOWERINGS: dict[type, Callable[[_Quantizer, Any, int, list[int]], int]] = {
    ops.Dense: _Quantizer.lower_weighted,
    ops.Conv: _Quantizer.lower_weighted,
    ops.Depthwise: _Quantizer.lower_weighted,
    ops.Pool: _Quantizer.lower_unchanged,
    ops.Mean: _Quantizer.lower_mean,
    ops.Binary: _Quantizer.lower_binary,
    ops.Unary: _Quantizer.lower_unary,
    ops.Softmax: _Quantizer.lower_softmax,
    ops.Reshape: _Quantizer.lower_unchanged,
    ops.Transpose: _Quantizer.lower_unchanged,
    ops.Concatenate: _Quantizer.lower_concatenate,
    ops.Gather: _Quantizer.lower_unchanged,
    ops.Pad: _Quantizer.lower_unchanged,
}
