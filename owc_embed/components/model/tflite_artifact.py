"""Builds a network's fully int8 TFLite file, and verifies it in TFLite Micro and LiteRT."""

import json
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.tflite import describe_tflite_usage, find_int8_subgraph, serialize_tflite_model
from owc_embed.common.errors import UnsupportedError, VerificationError, format_option
from owc_embed.components.model.file_metadata import TfliteMetadata
from owc_embed.components.model.graph_vectors import verify_graph
from owc_embed.components.model.quantization import QuantizationOptions, quantize_model
from owc_embed.components.model.quantization_loss import Quantizer
from owc_embed.importers.imported import ImportedModel
from owc_embed.importers.tflite import import_tflite
from owc_embed.importers.tflite.runtimes import (
    MISSING_MICRO_SOURCE_NAME,
    check_litert_differences,
    has_micro,
    run_tflite_file,
)
from owc_embed.ir.graph import Graph
from owc_embed.ir.interpreter import predict, run_subgraph
from owc_embed.passes.flow import optimize_graph, quantize_graph
from owc_embed.pipeline.artifact import Artifact

_VERIFIED_ROWS = 256
_RANDOM_ROWS = 32
_COMPARED_ROWS = 2048
# Per-tensor scaling of the input and output is preferred up to this multiple of the smallest error, or up to this
# fraction of each output's standard deviation.
_PER_TENSOR_ERROR_FACTOR = 1.5
_NEGLIGIBLE_ERROR = 0.01


class _RuntimeCheck(NamedTuple):
    row_count: int
    oracle: str
    litert_max_steps: int


def build_tflite_artifact(
    imported: ImportedModel, user_rows: NDArray[np.float32] | None, name: str, max_loss: float | None = None
) -> Artifact[TfliteMetadata]:
    """The files are NAME.tflite, and NAME.json with its scaling. `user_rows` default to the model's own."""
    if not isinstance(imported.model, Graph):
        raise UnsupportedError(
            f"A tree model cannot become a TFLite file. Use {format_option('target', 'c')}, or train an MLP."
        )
    graph = optimize_graph(imported.model)
    representative_rows = user_rows if user_rows is not None and len(user_rows) else imported.rows
    if representative_rows is not None or graph.is_quantized:  # otherwise `quantize_model` asks for rows
        verify_graph(imported, graph, representative_rows)
    quantization = quantize_model(imported, graph, user_rows, QuantizationOptions("int8", max_loss), _select_quantizer)
    graph = quantization.graph
    test_rows = next(rows for rows in (representative_rows, imported.synthetic_rows) if rows is not None)

    content, notes = serialize_tflite_model(graph)
    usage = describe_tflite_usage(graph).to_dict()
    check = _verify_file(graph, content, test_rows)
    metadata = TfliteMetadata(
        source=imported.source_name,
        bytes=len(content),
        quantization=quantization.loss,
        usage=usage,
        notes=[f"{note} The constants are in {name}.json." for note in notes] + quantization.notes,
        rows=check.row_count,
        bit_exact_with=check.oracle,
        litert_max_steps=check.litert_max_steps,
    )
    files = {f"{name}.tflite": content, f"{name}.json": (json.dumps(usage, indent=2) + "\n").encode()}
    return Artifact(name, "tflite", "", {}, metadata, {}, binary_files=files)


def _select_quantizer(graph: Graph, rows: NDArray[np.float32], is_outlier: NDArray[np.bool_]) -> Quantizer:
    """Prefers input and output tensors that need only the file's scale and zero point, unless that costs accuracy."""
    inliers = rows[~is_outlier]
    expected = predict(graph, inliers)
    stride = -(-len(inliers) // _COMPARED_ROWS) or 1
    stds = expected.std(axis=0)
    if graph.signature.labels:  # a rare class must not decide the choice
        stds = np.full_like(stds, stds.max())
    candidates = []
    rejections = []
    for per_tensor_input, per_tensor_output in ((True, True), (True, False), (False, True), (False, False)):
        quantizer = partial(
            quantize_graph, graph, dtype="int8", per_tensor_input=per_tensor_input, per_tensor_output=per_tensor_output
        )
        try:
            candidate = quantizer(rows)
            describe_tflite_usage(candidate)
        except UnsupportedError as rejection:
            rejections.append(rejection)
            continue
        rmse = np.sqrt(np.mean((predict(candidate, inliers[::stride], np.float32) - expected[::stride]) ** 2, axis=0))
        error = float(np.max(rmse / np.where(stds > 0, stds, np.inf)))
        if error <= _NEGLIGIBLE_ERROR:
            return quantizer
        candidates.append((error, quantizer))
    if not candidates:
        raise rejections[-1]
    min_error = min(error for error, _ in candidates)
    return next(quantizer for error, quantizer in candidates if not error > _PER_TENSOR_ERROR_FACTOR * min_error)


def _verify_file(graph: Graph, content: bytes, rows: NDArray[np.float32]) -> _RuntimeCheck:
    input_id, output_id = find_int8_subgraph(graph)
    quantized_rows = run_subgraph(graph, rows[:: -(-len(rows) // _VERIFIED_ROWS)], 0, input_id)
    random_rows = np.random.default_rng(0).integers(-128, 128, (_RANDOM_ROWS, quantized_rows.shape[1]))
    inputs = np.concatenate([quantized_rows, random_rows]).astype(np.int8)
    expected = run_subgraph(graph, inputs, input_id, output_id)
    if has_micro():
        oracle = "TFLite Micro"
        outputs = run_tflite_file("TFLite Micro", content, inputs)
    else:
        reimported = import_tflite(content).model
        assert isinstance(reimported, Graph)
        oracle = MISSING_MICRO_SOURCE_NAME
        outputs = run_subgraph(reimported, inputs, *find_int8_subgraph(reimported))
    if mismatch_count := int((outputs != expected).any(axis=1).sum()):
        raise VerificationError(
            f"The TFLite file differs from the quantised model on {mismatch_count} rows, in {oracle}."
        )
    differences = run_tflite_file("LiteRT", content, inputs[: len(quantized_rows)]) - expected[: len(quantized_rows)]
    return _RuntimeCheck(len(inputs), oracle, check_litert_differences(differences))
