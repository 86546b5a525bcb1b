"""Builds the test vectors and metadata that forests and graphs share, in the form that OutputComparator reads."""

import numpy as np
from numpy.typing import NDArray

from owc_embed.components.model.metadata import VectorMetadata
from owc_embed.importers.imported import ReferenceOutputs
from owc_embed.ir.signature import Signature
from owc_embed.passes.input_rows import create_rejected_rows


def build_reference_vectors(
    signature: Signature, rows: NDArray[np.float32], reference: ReferenceOutputs, error_bound: NDArray
) -> dict[str, NDArray]:
    # Truncates the bounds to nine significant bits, so that they compress well.
    truncated_bound = (error_bound.astype(np.float32).view(np.uint32) & 0xFFFF8000).view(np.float32)
    vectors: dict[str, NDArray] = {"rows": rows, "expected": reference.outputs, "allowed": truncated_bound}
    if signature.labels:
        vectors["classes"] = reference.outputs.argmax(axis=1) if reference.classes is None else reference.classes
    return vectors


def append_rejected_vectors(signature: Signature, vectors: dict[str, NDArray]) -> dict[str, NDArray]:
    """Appends rows with an input that the source model rejects, for which every expected output is NaN."""
    rows = create_rejected_rows(signature, vectors["rows"])
    shape = (len(rows), len(signature.outputs))
    rejected = build_reference_vectors(signature, rows, ReferenceOutputs(np.full(shape, np.nan)), np.zeros(shape))
    if len(vectors.get("exact_rows", ())):
        indices = len(vectors["rows"]) + np.arange(len(rows))
        rejected |= {"exact_rows": indices, "exact": rejected["expected"], "exact_allowed": rejected["allowed"]}
    return vectors | {
        key: np.concatenate([vectors[key], values], dtype=vectors[key].dtype) for key, values in rejected.items()
    }


def describe_vectors(
    signature: Signature, source: str, tolerance: float, ranges: NDArray, representative_count: int, is_user_data: bool
) -> VectorMetadata:
    """The first `representative_count` rows are used for timing. They are real data if `is_user_data`."""
    labels = signature.labels
    return VectorMetadata(
        source=source,
        inputs=[column.name for column in signature.inputs],
        outputs=list(signature.outputs),
        label_values=[index if isinstance(label, str) else label for index, label in enumerate(labels)]
        if labels
        else None,
        tolerance=tolerance,
        output_ranges=ranges.tolist(),
        given_rows=representative_count * is_user_data,
        typical_rows=representative_count,
    )
