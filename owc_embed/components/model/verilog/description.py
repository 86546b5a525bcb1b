"""The checks, metadata and header comments common to the Verilog exports of forests and networks."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.text import escape_comment
from owc_embed.components.model.comparison import OutputComparator, Predictions
from owc_embed.components.model.metadata import VectorMetadata
from owc_embed.ir.signature import Signature
from owc_embed.pipeline.metadata import VerilogMetadata
from owc_embed.report.check_table import Check

_MAX_VECTORS = 40_000
_MAX_VECTOR_BITS = 1 << 24
_MAX_CLOCKS = 4_000_000


def compute_vector_limit(beat_bits: int, clocks_per_beat: int) -> int:
    """Returns the maximum number of test vectors, chosen so that a simulation takes seconds."""
    return max(min(_MAX_VECTORS, _MAX_VECTOR_BITS // beat_bits, _MAX_CLOCKS // max(clocks_per_beat, 1)), 8)


def verify_integer_model(
    name: str,
    metadata: VectorMetadata,
    vectors: Mapping[str, NDArray],
    indices: NDArray[np.intp],
    outputs: NDArray,
    classes: NDArray,
) -> Check:
    """Compares the integer model's `outputs` and `classes` for the rows at `indices` with the source model's."""
    labels = np.array(metadata.label_values)[classes] if metadata.label_values else classes
    comparator = OutputComparator(metadata, vectors, f"{name}.v")
    error = comparator.compare_outputs(Predictions(outputs, labels), indices).source_error
    return Check(
        name="integer model outputs",
        reference="source model",
        rows=error.row_count,
        error=error.error,
        limit=error.limit,
        is_export_only=True,
    )


def create_model_metadata(
    summary: str, coverage: str, is_gapless: bool, notes: list[str], check: Check
) -> VerilogMetadata:
    return VerilogMetadata(
        summary=summary,
        checked=coverage,
        unit="prediction",
        units_a_beat=1,
        gapless=is_gapless,
        notes=notes,
        checks=[check],
    )


def format_field_list(title: str, stride: int, bits: int, descriptions: Iterable[str]) -> str:
    """Returns a paragraph with the bit range and description of each field of a beat."""
    lines = [title]
    for index, description in enumerate(descriptions):
        bit_range = f"[{index * stride + bits - 1}:{index * stride}]"
        lines.append(f"  {bit_range:<11} {escape_comment(description)}")
    return "\n".join(lines)


def format_class_list(signature: Signature) -> str:
    return "Classes: " + ", ".join(
        f"{index} is {escape_comment(label)}" for index, label in enumerate(signature.labels or ())
    )


def format_offset(value: float) -> str:
    return f" {'-' if value < 0 else '+'} {abs(float(value))!r}" if value else ""
