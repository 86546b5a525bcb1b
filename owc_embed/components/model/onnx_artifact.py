"""Builds a model's ONNX file, and verifies it in onnxruntime against the source model."""

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, VerificationError
from owc_embed.common.extras import import_optional_module
from owc_embed.common.onnx_runtime import open_session
from owc_embed.components.model.comparison import NO_LABEL, OutputComparator, Predictions
from owc_embed.components.model.file_metadata import OnnxMetadata, RuntimeComparison
from owc_embed.components.model.forest_vectors import PreparedForest, prepare_forest
from owc_embed.components.model.graph_vectors import PreparedGraph, prepare_graph
from owc_embed.components.model.vectors import append_rejected_vectors
from owc_embed.importers.imported import ImportedModel
from owc_embed.ir.contract import DEFAULT_TOLERANCE
from owc_embed.ir.forest import Forest
from owc_embed.ir.signature import Signature
from owc_embed.pipeline.artifact import Artifact

_BATCH_ROWS = 256


def build_onnx_artifact(
    imported: ImportedModel, user_rows: NDArray[np.float32] | None, name: str, tolerance: float = DEFAULT_TOLERANCE
) -> Artifact[OnnxMetadata]:
    """The file runs with and without onnxruntime's optimisations, on `user_rows` and on synthetic rows."""
    import_optional_module("onnx", "onnx", "An ONNX export")
    runtime = f"onnxruntime {import_optional_module('onnxruntime', 'onnx', 'An ONNX export').__version__}"
    from owc_embed.backends.onnx.model import OPSETS, serialize_onnx_model

    prepared: PreparedForest | PreparedGraph
    if isinstance(imported.model, Forest):
        prepared = prepare_forest(imported, user_rows, tolerance, exact=False)
        content = serialize_onnx_model(imported.model, name)
    else:
        prepared = prepare_graph(imported, user_rows, tolerance)
        content = serialize_onnx_model(prepared.graph, name, np.float64 if prepared.real == "double" else np.float32)
    signature = imported.model.signature
    vectors = append_rejected_vectors(signature, prepared.vectors)
    try:
        runs = [_run_model(content, signature, vectors["rows"], is_optimized) for is_optimized in (False, True)]
    except OwcError:
        raise
    except Exception as error:  # onnxruntime's errors share no base class
        raise VerificationError(f"onnxruntime cannot run {name}.onnx: {str(error).strip()}") from error
    comparator = OutputComparator(prepared.metadata, vectors, f"{name}.onnx")
    worst = max(map(comparator.compare_outputs, runs), key=lambda comparison: comparison.max_error)
    host = RuntimeComparison(**{field: getattr(worst, field) for field in worst.model_fields_set}, compiler=runtime)
    metadata = OnnxMetadata(
        **prepared.metadata.to_dict(), runtime=runtime, opset=OPSETS[""], bytes=len(content), host=host
    )
    return Artifact(name, "onnx", "", {}, metadata, {}, binary_files={f"{name}.onnx": content})


def _run_model(content: bytes, signature: Signature, rows: NDArray[np.float32], is_optimized: bool) -> Predictions:
    session = open_session(content, is_optimized=is_optimized)
    (port,) = session.get_inputs()
    starts = range(0, len(rows), _BATCH_ROWS)
    batches = [session.run(None, {port.name: rows[start : start + _BATCH_ROWS]}) for start in starts]
    outputs, *label_outputs = map(np.concatenate, zip(*batches, strict=True))
    labels: NDArray = label_outputs[0] if label_outputs else np.zeros(len(rows))
    if labels.dtype == object:  # the comparator takes a text label as its index, as the C returns it
        indices = {label: index for index, label in enumerate(signature.labels or ())}
        is_rejected = (labels == "") & np.isnan(outputs).all(axis=1)
        labels = np.where(is_rejected, NO_LABEL, [indices.get(label, -1) for label in labels.tolist()])
    return Predictions(outputs, labels.astype(np.int32))
