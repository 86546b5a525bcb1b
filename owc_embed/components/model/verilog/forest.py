"""Builds the Verilog export of a forest, with test vectors from the integer model."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.verilog.forest.generate import ForestDesign, build_forest_design, compute_forest_outputs
from owc_embed.backends.verilog.forest.inputs import FloatEncoding, InputEncoding, IntegerEncoding
from owc_embed.backends.verilog.forest.pipelined import MAX_THRESHOLDS
from owc_embed.backends.verilog.model_stream import MAX_ROM_WORDS
from owc_embed.common.errors import OwcError, UnsupportedError, format_option
from owc_embed.common.sampling import select_evenly_spaced
from owc_embed.components.model.forest_vectors import prepare_forest
from owc_embed.components.model.spec import ModelSpec
from owc_embed.components.model.verilog.description import (
    compute_vector_limit,
    create_model_metadata,
    format_class_list,
    format_field_list,
    format_offset,
    verify_integer_model,
)
from owc_embed.ir.floats import from_ordered_keys, to_ordered_keys
from owc_embed.ir.forest import Forest
from owc_embed.ir.integer_forest import IntegerForest
from owc_embed.ir.ranked import RankedForest
from owc_embed.ir.signature import Input
from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.metadata import VerilogMetadata
from owc_embed.pipeline.verilog_artifact import LATENCY_PLACEHOLDER, build_verilog_artifact
from owc_embed.report.terminal import format_count

_MAX_REPRESENTATIVE_ROWS = 256
_LINK_FORMULAS = {
    "exp": "exp(m)",
    "expm1": "exp(m) - 1",
    "square": "m * m",
    "signed_square": "m * |m|",
    "sigmoid": "1 / (1 + exp(-m))",
    "softmax": "the softmax of all m",
    "sorted": "all m sorted in ascending order",
}


def build_forest_verilog_artifact(spec: ModelSpec) -> Artifact[VerilogMetadata]:
    name = spec.codegen.name
    is_pipelined = spec.codegen.for_speed
    forest = spec.imported.model
    assert isinstance(forest, Forest)
    _check_options(forest, spec)
    encoding: InputEncoding = FloatEncoding()
    if spec.input_bits:
        encoding = IntegerEncoding(spec.input_bits, spec.signed_inputs)
        tables = [rows for rows in (spec.user_rows, spec.imported.rows) if rows is not None]
        _check_integer_inputs(forest, tables, encoding)
    prepared = prepare_forest(spec.imported, spec.user_rows, spec.tolerance)
    integer_forest = prepared.integer
    vectors = prepared.vectors
    design = build_forest_design(integer_forest, encoding, is_pipelined)

    indices = vectors["exact_rows"]
    classes = compute_forest_outputs(integer_forest, vectors["rows"][indices]).classes
    check = verify_integer_model(name, prepared.metadata, vectors, indices, vectors["exact"], classes)

    all_rows = _generate_test_rows(integer_forest.ranked, vectors["rows"], prepared.metadata.given_rows, encoding)
    row_limit = compute_vector_limit(all_rows.shape[1] * design.stream.input_stride, design.worst_case_clocks)
    rows = all_rows[select_evenly_spaced(len(all_rows), row_limit)]
    is_complete = len(rows) == len(all_rows) and prepared.metadata.probe_stride == 1
    coverage = f"{len(rows):,} rows, on both sides of {'every threshold' if is_complete else 'a subset of thresholds'}"
    beats = design.stream.pack_beats(encoding.encode_rows(rows), *compute_forest_outputs(integer_forest, rows))

    layout = "a pipeline" if is_pipelined else f"an engine with a table of {design.instruction_count:,} words"
    summary = f"{format_count(len(forest.trees), 'tree')} with {format_count(design.split_count, 'split')}, in {layout}"
    description = [
        f"This module is {summary}. It sums the same integer leaves as the C export.",
        *_describe_ports(integer_forest, design, encoding),
    ]
    notes = list(_iter_notes(integer_forest, design, name))
    metadata = create_model_metadata(summary, coverage, is_pipelined, notes, check)
    return build_verilog_artifact(design.stream.design, name, description, beats, metadata)


def _check_options(forest: Forest, spec: ModelSpec) -> None:
    if spec.quantization.dtype or spec.multipliers:
        raise OwcError(
            f"{format_option('quantize')} and {format_option('multipliers')} do not apply to a forest, which uses "
            "integer arithmetic and no multipliers."
        )
    limit = MAX_THRESHOLDS if spec.codegen.for_speed else MAX_ROM_WORDS // 2
    if forest.split_count > limit:
        raise UnsupportedError(
            f"The forest has {forest.split_count:,} splits; the limit in Verilog is {MAX_THRESHOLDS:,}, or "
            f"{MAX_ROM_WORDS // 2:,} with {format_option('optimize', 'size')}."
        )


def _check_integer_inputs(forest: Forest, tables: list[NDArray[np.float32]], encoding: IntegerEncoding) -> None:
    """Checks that `encoding` represents the known values of every input that a tree tests."""
    for index in sorted({int(index) for tree in forest.trees for index in tree.input}):
        column = forest.signature.inputs[index]
        observed = [column.seen.low, column.seen.high, *[np.nan] * column.seen.missing] if column.seen else []
        values = np.concatenate([observed, *(rows[:, index] for rows in tables)])
        invalid_values = values[values != np.rint(values).clip(encoding.low, encoding.high)]
        if len(invalid_values):
            example = "missing values" if np.isnan(invalid_values[0]) else f"{invalid_values[0]:.8g}"
            bits_option = format_option("input_bits")
            raise OwcError(
                f"The input {column.name!r} contains {example}, but the ports represent only integers from "
                f"{encoding.low:,} to {encoding.high:,}. Change {bits_option} or {format_option('signed_inputs')}, "
                f"train on the hardware's integer codes, or omit {bits_option} for float32 inputs."
            )


def _generate_test_rows(
    forest: RankedForest, c_rows: NDArray[np.float32], representative_count: int, encoding: InputEncoding
) -> NDArray[np.float32]:
    """Returns representative rows, the threshold probes that follow them in `c_rows`, and rows to be rejected."""
    blocks = [
        c_rows[select_evenly_spaced(representative_count, _MAX_REPRESENTATIVE_ROWS)],
        c_rows[representative_count:],
    ]
    guard_edges = {guard.feature: np.array(guard.edges) for guard in forest.guards}
    for feature_index, feature in enumerate(forest.features):
        edges = guard_edges.get(feature_index, np.zeros(0, int))
        keys = to_ordered_keys(feature.cuts[edges[(edges >= 0) & (edges < len(feature.cuts))]])
        values = np.concatenate([from_ordered_keys(keys), from_ordered_keys(keys + 1), [np.nan, np.inf, -np.inf]])
        block = np.resize(c_rows, (len(values), c_rows.shape[1]))
        block[:, feature.input] = values
        blocks.append(block)
    rows = np.concatenate(blocks)
    return rows if isinstance(encoding, FloatEncoding) else _round_rows(forest, rows, encoding)


def _round_rows(forest: RankedForest, rows: NDArray[np.float32], encoding: IntegerEncoding) -> NDArray[np.float32]:
    """Rounds each value down, or up if that would cross a threshold, and removes duplicate rows."""
    rows = np.nan_to_num(rows).clip(encoding.low, encoding.high)
    integer_rows = np.floor(rows)
    for feature in forest.features:
        ranks = np.searchsorted(feature.cuts, rows[:, feature.input])
        integer_rows[:, feature.input] += np.searchsorted(feature.cuts, integer_rows[:, feature.input]) < ranks
    return integer_rows[np.sort(np.unique(integer_rows, axis=0, return_index=True)[1])]


def _iter_notes(forest: IntegerForest, design: ForestDesign, name: str) -> Iterator[str]:
    split_count = forest.ranked.split_count
    if omitted_count := split_count - design.split_count:
        yield f"{omitted_count:,} of {split_count:,} splits are omitted, because they cannot affect the outputs."
    if forest.link.kind != "identity":
        formula = _LINK_FORMULAS[forest.link.kind]
        yield f"The outputs are margins m; the model's outputs are {formula}. See the header comment of {name}.v."


def _describe_ports(forest: IntegerForest, design: ForestDesign, encoding: InputEncoding) -> Iterator[str]:
    """Yields the paragraphs of the header comment on timing, inputs, outputs and classes."""
    signature = forest.sums.signature
    stream = design.stream
    if design.instruction_count:
        yield (
            f"It processes one row at a time, and traverses the trees in at most {design.worst_case_clocks:,} clocks. "
            f"Latency: {LATENCY_PLACEHOLDER} clocks for the first test vector."
        )
    else:
        yield f"It accepts one row per clock. Latency: {LATENCY_PLACEHOLDER} clocks from input beat to output beat."
    title = "Inputs, as float32 bit patterns, with NaN for a missing value:"
    if isinstance(encoding, IntegerEncoding):
        title = f"Inputs, as integers from {encoding.low} to {encoding.high}; other bits are ignored:"
    yield format_field_list(title, stream.input_stride, encoding.bits, map(_describe_input, signature.inputs))
    title = "Outputs, as signed integers q with no offset"
    title += ":" if forest.link.kind == "identity" else ". They are margins m; the link function is not applied."
    formulas = (_describe_output(forest, index) for index in range(len(signature.outputs)))
    yield format_field_list(title, stream.output_stride, stream.output_stride, formulas)
    if signature.labels:
        yield f"{format_class_list(signature)}. The class is the index of the first maximum."


def _describe_input(column: Input) -> str:
    rules = [f"{index} is {category}" for index, category in enumerate(column.categories or ())]
    if not column.accepts_missing:
        rules.append("NaN is rejected")
    if column.is_bounded:
        rules.append(f"rejected outside {column.low:.9g} to {column.high:.9g}")
    if column.only is not None:
        rules.append("values absent from the training data are rejected")
    return f"{column.name} ({', '.join(rules)})" if rules else column.name


def _describe_output(forest: IntegerForest, index: int) -> str:
    """Returns the formula that converts the integer q to output `index` of the model."""
    link = forest.link
    name = forest.sums.signature.outputs[index]
    margin = f"q * {forest.readouts[index].step!r}"
    if link.kind == "identity":
        return f"{name} = {margin}"
    formula = _LINK_FORMULAS[link.kind]
    if link.kind == "sorted":
        formula = f"element {index} of {formula}"
    if link.scale:
        formula = f"({formula}) * {float(link.scale[index])!r}"
    if link.offset:
        formula += format_offset(link.offset[index])
    return f"m = {margin}; {name} = {formula}"
