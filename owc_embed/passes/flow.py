"""Declares the order of the passes for float graphs, quantisation and forests. Callers run passes only through here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError
from owc_embed.ir.contract import Contract
from owc_embed.ir.forest import Forest
from owc_embed.ir.graph import DType, Graph
from owc_embed.ir.integer_forest import IntegerForest
from owc_embed.ir.ranked import RankedForest
from owc_embed.ir.verifier import verify_forest_ir, verify_graph_ir, verify_integer_forest_ir, verify_ranked_ir
from owc_embed.passes.extremes import find_extreme_rows
from owc_embed.passes.fold_channels import fold_constant_channels
from owc_embed.passes.integer_leaves import quantize_leaves
from owc_embed.passes.manager import Flow, Pass
from owc_embed.passes.probes import create_probe_rows
from owc_embed.passes.quantization.calibration import Calibration, calibrate_tensors
from owc_embed.passes.quantization.channel_scaling import scale_input_channels, scale_output_channels
from owc_embed.passes.quantization.subgraph import convert_inner_affines, find_quantizable_subgraph
from owc_embed.passes.quantize import convert_to_integers
from owc_embed.passes.rank import rank_forest
from owc_embed.passes.simplify import remove_dead_nodes, simplify_graph
from owc_embed.passes.unused_channels import remove_unused_channels


@dataclass
class GraphState:
    graph: Graph

    def verify_graph(self) -> None:
        verify_graph_ir(self.graph)

    def remove_dead_nodes(self) -> None:
        self.graph = remove_dead_nodes(self.graph)

    def simplify_graph(self) -> None:
        self.graph = simplify_graph(self.graph)

    def fold_constant_channels(self) -> None:
        self.graph = fold_constant_channels(self.graph)

    def remove_unused_channels(self) -> None:
        self.graph = remove_unused_channels(self.graph)


@dataclass
class QuantizationState(GraphState):
    rows: NDArray
    dtype: DType
    per_tensor_input: bool
    per_tensor_output: bool
    first: int = field(init=False)  # the ids of the first and last tensor that become integer
    last: int = field(init=False)
    calibration: Calibration = field(init=False)
    calibrated_graph: Graph | None = None

    def select_subgraph(self) -> None:
        self.first, self.last = find_quantizable_subgraph(self.graph, self.per_tensor_input, self.per_tensor_output)

    def convert_affines(self) -> None:
        self.graph, self.last = convert_inner_affines(self.graph, self.first, self.last)

    def calibrate_tensors(self) -> None:
        if self.graph is not self.calibrated_graph:
            self.calibration = calibrate_tensors(self.graph, self.rows, self.first, self.last)
            self.calibrated_graph = self.graph

    def scale_outputs(self) -> None:
        if not self.per_tensor_output:
            self.graph = scale_output_channels(self.graph, self.last, self.calibration, self.dtype) or self.graph

    def scale_inputs(self) -> None:
        if self.per_tensor_input:
            return
        if scaled := scale_input_channels(self.graph, self.first, self.calibration, self.dtype):
            self.graph = scaled
            self.first += 1
            self.last += 1

    def convert_to_integers(self) -> None:
        self.graph = convert_to_integers(self.graph, self.first, self.last, self.calibration, self.dtype)


@dataclass
class ForestState:
    forest: Forest
    tolerance: float
    predict_source: Callable[[NDArray[np.float32]], NDArray[np.float64]]  # called once, on `probe_rows`
    margin_noise: float  # a bound on the source model's own rounding error
    ranked: RankedForest = field(init=False)
    probe_rows: NDArray[np.float32] = field(init=False)
    extreme_rows: NDArray[np.float32] = field(init=False)
    extreme_margins: NDArray[np.float64] = field(init=False)
    contract: Contract = field(init=False)
    integer: IntegerForest = field(init=False)

    def rank_thresholds(self) -> None:
        self.ranked = rank_forest(self.forest)

    def probe_splits(self) -> None:
        self.probe_rows = create_probe_rows(self.ranked, self.forest.signature)

    def estimate_output_range(self) -> None:
        self.extreme_rows = find_extreme_rows(self.forest, self.probe_rows, self.predict_source(self.probe_rows))
        self.extreme_margins = self.forest.compute_margins(self.extreme_rows)
        self.contract = Contract.from_margins(self.forest.link, self.extreme_margins, self.tolerance, self.margin_noise)

    def quantize_leaves(self) -> None:
        self.integer = quantize_leaves(self.forest, self.ranked, self.contract, self.extreme_margins)


GRAPH_FLOW = Flow[GraphState](
    "graph",
    GraphState.verify_graph,
    (
        Pass("remove_dead_nodes", GraphState.remove_dead_nodes, GraphState.verify_graph),
        Pass("simplify", GraphState.simplify_graph, GraphState.verify_graph),
    ),
)
QUANTIZATION_FLOW = Flow[QuantizationState](
    "quantization",
    GraphState.verify_graph,
    (
        Pass("select_subgraph", QuantizationState.select_subgraph),
        Pass("convert_affines", QuantizationState.convert_affines, GraphState.verify_graph),
        Pass("calibrate", QuantizationState.calibrate_tensors),
        Pass("scale_outputs", QuantizationState.scale_outputs, GraphState.verify_graph),
        Pass("scale_inputs", QuantizationState.scale_inputs, GraphState.verify_graph),
        Pass("recalibrate", QuantizationState.calibrate_tensors),
        Pass("convert_to_integers", QuantizationState.convert_to_integers, GraphState.verify_graph),
        Pass("simplify", GraphState.simplify_graph, GraphState.verify_graph),  # merges adjacent float scalings
    ),
)
INTEGER_FLOW = Flow[GraphState](
    "integer",
    GraphState.verify_graph,
    (
        Pass("fold_constant_channels", GraphState.fold_constant_channels, GraphState.verify_graph),
        Pass("remove_unused_channels", GraphState.remove_unused_channels, GraphState.verify_graph),
    ),
)
FOREST_FLOW = Flow[ForestState](
    "forest",
    lambda state: verify_forest_ir(state.forest),
    (
        Pass("rank_thresholds", ForestState.rank_thresholds, lambda state: verify_ranked_ir(state.ranked)),
        Pass("probe_splits", ForestState.probe_splits),
        Pass("estimate_output_range", ForestState.estimate_output_range),
        Pass("quantize_leaves", ForestState.quantize_leaves, lambda state: verify_integer_forest_ir(state.integer)),
    ),
)


def optimize_graph(graph: Graph) -> Graph:
    """Runs GRAPH_FLOW on an imported `graph`."""
    return GRAPH_FLOW.run(GraphState(graph)).graph


def optimize_integer_graph(graph: Graph) -> Graph:
    """Runs INTEGER_FLOW, which keeps the outputs bit-exact. A float `graph` is returned unchanged."""
    return INTEGER_FLOW.run(GraphState(graph)).graph if graph.is_quantized else graph


def trace_graph_flow(graph: Graph) -> Iterator[tuple[str, Graph]]:
    """Yields the name and the result of each pass of GRAPH_FLOW."""
    state = GraphState(graph)
    for name in GRAPH_FLOW.iter_passes(state):
        yield name, state.graph


def quantize_graph(
    graph: Graph, rows: NDArray, dtype: DType, *, per_tensor_input: bool = False, per_tensor_output: bool = False
) -> Graph:
    """Runs QUANTIZATION_FLOW on a float `graph`, calibrating it on `rows`.

    The result has a float prologue, one Quantize, the integer layers, one Dequantize and a float epilogue.
    `per_tensor_input` and `per_tensor_output` disable per-channel float scaling, at any cost in accuracy.
    """
    if dtype not in ("int8", "int16"):
        raise OwcError(f"Cannot quantise to {dtype!r}. Choose int8 or int16.")
    if graph.is_quantized:
        raise OwcError("The model is already quantised. Start from the float model.")
    return QUANTIZATION_FLOW.run(QuantizationState(graph, rows, dtype, per_tensor_input, per_tensor_output)).graph
