"""Imports a .tflite file as a graph, with a native runtime as its reference."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.tflite_schema import IDENTIFIER
from owc_embed.importers.imported import ImportedModel, ReferenceOutputs
from owc_embed.importers.tflite.file import TfliteModel, parse_tflite
from owc_embed.importers.tflite.lowering import lower_model
from owc_embed.importers.tflite.operands import OperandTable
from owc_embed.importers.tflite.runtimes import (
    MISSING_MICRO_SOURCE_NAME,
    Runtime,
    check_litert_differences,
    has_micro,
    run_tflite_file,
)
from owc_embed.ir import interpreter, ops
from owc_embed.ir.graph import Graph
from owc_embed.ir.integer_ops import quantize_values

_MAX_SYNTHETIC_ROWS = 256
_MAX_SYNTHETIC_VALUES = 1 << 22
# TFLite Micro keeps the batch size of 1 that the converter declares for the output of SPACE_TO_BATCH_ND, and so
# computes only part of that tensor.
_SPACE_TO_BATCH_SOURCE_NAME = "owc-embed's own model of TFLite Micro (which itself miscomputes SPACE_TO_BATCH_ND)"


def is_tflite(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            return stream.read(8)[4:] == IDENTIFIER
    except OSError:
        return False


def import_tflite(data: bytes) -> ImportedModel:
    file = parse_tflite(data)
    graph = lower_model(file)
    runtime: Runtime | None = "TFLite Micro" if graph.is_quantized else "LiteRT"
    source_name = str(runtime)
    if graph.is_quantized and any(operator.name == "SPACE_TO_BATCH_ND" for operator in file.operators):
        runtime = None
        source_name = _SPACE_TO_BATCH_SOURCE_NAME
    elif graph.is_quantized and not has_micro():
        runtime = None
        source_name = MISSING_MICRO_SOURCE_NAME

    def predict_reference(rows: NDArray[np.float32]) -> ReferenceOutputs:
        if runtime and len(rows):
            outputs = _run_native_runtime(runtime, data, file, graph, rows)
        else:
            outputs = interpreter.predict(graph, rows, np.float32)
            last = graph.nodes[-1]
            if len(rows) and isinstance(last.op, ops.Dequantize):  # LiteRT provides an approximate independent check
                differences = _run_native_runtime("LiteRT", data, file, graph, rows) - outputs
                check_litert_differences(differences / graph.get_input_tensors(last)[0].scale)
        return ReferenceOutputs(outputs, outputs.argmax(axis=1) if graph.signature.labels else None)

    return ImportedModel(graph, predict_reference, source_name, synthetic_rows=_generate_synthetic_rows(graph))


def _run_native_runtime(
    runtime: Runtime, data: bytes, file: TfliteModel, graph: Graph, rows: NDArray
) -> NDArray[np.float64]:
    source, output = map(OperandTable(file).get_declared_tensor, (file.input, file.output))
    if source.is_integer:
        inputs: NDArray = quantize_values(rows, source).astype(np.int8)
    else:
        # TFLite Micro converts to int32 before it saturates, which is undefined for large inputs.
        limit = 2.0**30 * graph.nodes[0].output.scale if _has_quantized_input(graph) else np.inf
        inputs = rows.astype(np.float64).clip(-limit, limit).astype(np.float32)
    outputs = run_tflite_file(runtime, data, inputs).astype(np.float64)
    return ((outputs - output.zero_point) * output.scale).astype(np.float32).astype(np.float64)


def _has_quantized_input(graph: Graph) -> bool:
    return bool(graph.nodes) and isinstance(graph.nodes[0].op, ops.Quantize)


def _generate_synthetic_rows(graph: Graph) -> NDArray[np.float32]:
    """Return rows that cover the range of an int8 input and slightly exceed it, or standard normal rows for float."""
    generator = np.random.default_rng(0)
    shape = (max(1, min(_MAX_SYNTHETIC_ROWS, _MAX_SYNTHETIC_VALUES // graph.input.size)), graph.input.size)
    if not _has_quantized_input(graph):
        return generator.standard_normal(shape).astype(np.float32)
    tensor = graph.nodes[0].output
    levels = (generator.uniform(-135, 135, shape) - tensor.zero_point) * generator.choice(
        [1, 1, 0.5, 0.1], (shape[0], 1)
    )
    return (levels * tensor.scale).astype(np.float32)
