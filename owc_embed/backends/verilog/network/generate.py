"""Builds the design of an integer MLP."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.verilog.arithmetic import create_constant
from owc_embed.backends.verilog.model_stream import ModelStream
from owc_embed.backends.verilog.network.folded import build_folded_layers
from owc_embed.backends.verilog.network.layers import Network, check_operators
from owc_embed.backends.verilog.network.parallel import build_parallel_layers
from owc_embed.backends.verilog.pipeline import StagedValue
from owc_embed.common.errors import UnsupportedError, format_option
from owc_embed.ir import ops
from owc_embed.ir.graph import Graph
from owc_embed.ir.interpreter import run_subgraph

MAX_PARALLEL_WEIGHTS = 2048
MAX_PARALLEL_NEURONS = 128
MAX_FOLDED_WEIGHTS = 1 << 18


@dataclass(frozen=True)
class DecisionRule:
    """The class is the index of the first maximum output or, with a single output, int(output > threshold)."""

    threshold: int | None = None

    def classify(self, outputs: NDArray) -> NDArray:
        return outputs.argmax(axis=1) if self.threshold is None else (outputs[:, 0] > self.threshold).astype(int)


@dataclass(frozen=True)
class NetworkDesign:
    stream: ModelStream
    clocks_per_row: int


def check_network(graph: Graph, is_folded: bool) -> None:
    """Rejects unsupported operators and sizes."""
    check_operators(graph)
    matrices = [node.op.weights for node in graph.nodes if isinstance(node.op, ops.Dense)]
    weight_count = sum(matrix.size for matrix in matrices)
    neuron_count = sum(map(len, matrices))
    if weight_count > MAX_FOLDED_WEIGHTS:
        raise UnsupportedError(
            f"The model has {weight_count:,} weights; the limit in Verilog is {MAX_FOLDED_WEIGHTS:,}."
        )
    if not is_folded and (weight_count > MAX_PARALLEL_WEIGHTS or neuron_count > MAX_PARALLEL_NEURONS):
        raise UnsupportedError(
            f"The model has {weight_count:,} weights and {neuron_count:,} neurons; the limits for a parallel design "
            f"are {MAX_PARALLEL_WEIGHTS:,} and {MAX_PARALLEL_NEURONS}. Use a folded design, for example with "
            f"{format_option('multipliers', 16)}."
        )


def find_decision_rule(graph: Graph, network: Network) -> DecisionRule | None:
    """Returns None for a regressor, or if the operators after `network` can change the order of its outputs."""
    if not graph.signature.labels:
        return None
    output = graph.tensors[network.output_id]
    if output.size > 1:
        order_preserving = (ops.Reshape, ops.Dequantize, ops.Softmax)
        preserves_order = all(isinstance(node.op, order_preserving) for node in graph.nodes[network.output_id :])
        return DecisionRule() if preserves_order else None
    values = np.arange(output.limits[0], output.limits[1] + 1)
    classes = run_subgraph(graph, values[:, None], network.output_id, len(graph.nodes)).argmax(axis=1)
    rule = DecisionRule(int(values[0]) - 1 + int(np.sum(classes == 0)))
    return rule if np.array_equal(rule.classify(values[:, None]), classes) else None


def build_network_design(
    graph: Graph, network: Network, rule: DecisionRule | None, multiplier_count: int
) -> NetworkDesign:
    """A `multiplier_count` of 0 selects the parallel design."""
    source = graph.tensors[network.input_id]
    bits = np.iinfo(source.dtype).bits
    stream = ModelStream(source.size, bits, is_signed=True)
    inputs = [StagedValue(value, 0, *source.limits) for value in stream.inputs]
    if multiplier_count:
        outputs, done, clocks_per_row = build_folded_layers(network.layers, inputs, stream, multiplier_count)
    else:
        outputs = build_parallel_layers(network.layers, inputs, stream)
        done = None
        clocks_per_row = 1
    label = None
    if rule:
        scores = outputs if rule.threshold is None else [create_constant(rule.threshold), *outputs]
        label = stream.pipeline.compute_argmax(scores)
    stream.connect_outputs(outputs, done, min_bits=bits, label=label, label_count=len(graph.signature.outputs))
    return NetworkDesign(stream, clocks_per_row)
