"""Builds the Verilog export of an integer MLP, with test vectors from the integer model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.verilog.network.generate import (
    DecisionRule,
    build_network_design,
    check_network,
    find_decision_rule,
)
from owc_embed.backends.verilog.network.layers import Network, lower_network
from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.sampling import select_evenly_spaced
from owc_embed.components.model.metadata import QuantizationLoss
from owc_embed.components.model.spec import ModelSpec
from owc_embed.components.model.verilog.description import (
    compute_vector_limit,
    create_model_metadata,
    format_class_list,
    format_field_list,
    format_offset,
    verify_integer_model,
)
from owc_embed.ir import ops
from owc_embed.ir.graph import Graph, Node
from owc_embed.ir.interpreter import predict, run_subgraph
from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.metadata import VerilogMetadata
from owc_embed.pipeline.verilog_artifact import LATENCY_PLACEHOLDER, build_verilog_artifact
from owc_embed.report.terminal import format_count

_MAX_ROWS_PER_GROUP = 500
_RANDOM_ROW_COUNT = 500
_RANDOM_CORNER_COUNT = 32
_MULTIPLIERS_FOR_SIZE = 1  # the default with optimize="size"


class _AffineMap(NamedTuple):
    gains: NDArray
    offsets: NDArray


def build_network_verilog_artifact(spec: ModelSpec) -> Artifact[VerilogMetadata]:
    name = spec.codegen.name
    multiplier_count = spec.multipliers or (0 if spec.codegen.for_speed else _MULTIPLIERS_FOR_SIZE)
    _check_options(spec, is_folded=multiplier_count > 0)
    prepared = spec.prepared_graph
    graph = prepared.graph
    c_rows = prepared.vectors["rows"]
    network = lower_network(graph)
    rule = find_decision_rule(graph, network)
    design = build_network_design(graph, network, rule, multiplier_count)
    stream = design.stream

    if loss := prepared.metadata.quantization:
        check = loss.to_check()
    else:
        outputs = predict(graph, c_rows, np.float32)
        indices = np.arange(len(c_rows))
        classes = outputs.argmax(axis=1)
        check = verify_integer_model(name, prepared.metadata, prepared.vectors, indices, outputs, classes)

    rows = _generate_test_rows(graph, network, c_rows, prepared.metadata.given_rows)
    simulation_cost = design.clocks_per_row * (1 + multiplier_count // 8)  # each lane slows the simulator
    row_limit = compute_vector_limit(rows.shape[1] * stream.input_stride, simulation_cost)
    rows = rows[select_evenly_spaced(len(rows), row_limit)]
    outputs = run_subgraph(graph, rows, network.input_id, network.output_id)
    labels = rule.classify(outputs) if rule else np.zeros(len(rows), int)
    beats = stream.pack_beats(rows, outputs, labels, np.zeros(len(rows), bool))

    summary = _summarize_network(graph, network, multiplier_count)
    throughput = "one row at a time" if multiplier_count else "one row per clock"
    description = [
        f"This module is {summary}. It accepts {throughput}. "
        f"Latency: {LATENCY_PLACEHOLDER} clocks from input beat to output beat.",
        _describe_inputs(graph, network, name, stream.input_stride),
        _describe_outputs(graph, network, name, stream.input_stride),
    ]
    if rule:
        criterion = "the index of the first maximum" if rule.threshold is None else f"1 if q > {rule.threshold}"
        description.append(f"{format_class_list(graph.signature)}. The class is {criterion}.")
    notes = [*_iter_notes(graph, network, rule, loss), *prepared.metadata.notes]
    coverage = f"{len(rows):,} rows: representative, random and extreme"
    metadata = create_model_metadata(summary, coverage, not multiplier_count, notes, check)
    return build_verilog_artifact(stream.design, name, description, beats, metadata)


def _check_options(spec: ModelSpec, is_folded: bool) -> None:
    graph = spec.imported.model
    assert isinstance(graph, Graph)
    check_network(graph, is_folded)
    if spec.input_bits:
        raise OwcError(
            f"{format_option('input_bits')} applies only to forests. A network's inputs are its quantised int8 or "
            "int16 values."
        )
    if not (spec.quantization.dtype or graph.is_quantized):
        raise OwcError(
            f"Verilog needs an integer network. Pass {format_option('quantize', 'int8')}, or "
            f"{format_option('quantize', 'int16')} for a smaller quantisation error."
        )


def _generate_test_rows(
    graph: Graph, network: Network, c_rows: NDArray[np.float32], representative_count: int
) -> NDArray[np.int64]:
    """Returns quantised `c_rows`, random rows, and corners that include each first-layer neuron's extreme sums.

    The first `representative_count` of `c_rows` are subsampled separately, so that synthetic rows do not displace them.
    """
    source = graph.tensors[network.input_id]
    generator = np.random.default_rng(0)
    low, high = source.limits
    is_high = np.vstack([network.layers[0].weights > 0, generator.random((_RANDOM_CORNER_COUNT, source.size)) < 0.5])
    groups = np.split(c_rows, [representative_count])
    float_rows = np.vstack([group[select_evenly_spaced(len(group), _MAX_ROWS_PER_GROUP)] for group in groups])
    return np.vstack(
        [
            run_subgraph(graph, float_rows, 0, network.input_id),
            generator.integers(low, high + 1, (_RANDOM_ROW_COUNT, source.size)),
            np.where(np.vstack([is_high, ~is_high]), high, low),
        ]
    )


def _summarize_network(graph: Graph, network: Network, multiplier_count: int) -> str:
    source = graph.tensors[network.input_id]
    widths = [len(layer.weights) for layer in network.layers]
    layout = "in parallel"
    if multiplier_count:
        layout = f"folded onto {format_count(min(multiplier_count, max(widths)), 'multiplier')}"
    return f"an {source.dtype} MLP of {'-'.join(map(str, [source.size, *widths]))}, {layout}"


def _iter_notes(
    graph: Graph, network: Network, rule: DecisionRule | None, loss: QuantizationLoss | None
) -> Iterator[str]:
    if loss:
        worst = max(loss.rmse, key=lambda output: loss.rmse[output] / (loss.output_std[output] or np.inf))
        agreement = "" if loss.same_label is None else f" {loss.same_label:.1%} of the labels are unchanged."
        yield (
            f"On {loss.rows:,} {loss.measured_on} rows, {worst!r} has the largest relative quantisation error: RMS "
            f"{loss.rmse[worst]:.3g}, against a standard deviation of {loss.output_std[worst]:.3g}.{agreement}"
        )
    if network.omits_softmax:
        yield "The final softmax is omitted: the outputs are its logits."
    if graph.signature.labels and not rule:
        yield "There is no class index, because the model's final float operators can reorder the outputs."


def _describe_inputs(graph: Graph, network: Network, name: str, bits: int) -> str:
    source = graph.tensors[network.input_id]
    if affine := _compose_affine(graph.nodes[: network.input_id - 1], source.size):
        gains = (affine.gains / source.scale).tolist()
        offsets = affine.offsets / source.scale + source.zero_point
        terms = zip(graph.signature.inputs, gains, offsets, strict=True)
        formulas = [f"q = {column.name} * {gain!r}{format_offset(offset)}" for column, gain, offset in terms]
    else:
        formulas = [f"value {index} from {name}_quantize, in the C export" for index in range(source.size)]
    title = f"Inputs, the signed integer inputs of the C function {name}_predict_{source.dtype}; round and saturate:"
    return format_field_list(title, bits, bits, formulas)


def _describe_outputs(graph: Graph, network: Network, name: str, bits: int) -> str:
    output = graph.tensors[network.output_id]
    function = f"{name}_predict_{graph.tensors[network.input_id].dtype}"
    if network.omits_softmax:
        title = f"Outputs, the signed logits that {function} passes to its softmax, which is omitted here:"
        names = tuple(f"logit {index}" for index in range(output.size))
        affine = _compose_affine((), output.size)
    else:
        title = f"Outputs, the signed integer outputs of {function}:"
        names = graph.signature.outputs
        affine = _compose_affine(graph.nodes[network.output_id :], output.size)
    if affine:
        gains = affine.gains * output.scale
        terms = zip(names, gains.tolist(), affine.offsets - gains * output.zero_point, strict=True)
        formulas = [f"{output_name} = q * {gain!r}{format_offset(offset)}" for output_name, gain, offset in terms]
    else:
        formulas = [f"value {index} for {name}_dequantize, in the C export" for index in range(output.size)]
    return format_field_list(title, bits, bits, formulas)


def _compose_affine(nodes: Sequence[Node], size: int) -> _AffineMap | None:
    """Returns the elementwise affine map that the float `nodes` compute, or None if they compute anything else."""
    gains = np.ones(size)
    offsets = np.zeros(size)
    for node in nodes:
        if isinstance(op := node.op, ops.Affine) and node.output.size == size:
            centre, scale, offset = (np.resize(values, size) for values in (op.centre, op.scale, op.offset))
            gains = gains * scale
            offsets = (offsets - centre) * scale + offset
        elif not isinstance(op, ops.Reshape | ops.Dequantize | ops.Impute):
            return None
    return _AffineMap(gains, offsets)
