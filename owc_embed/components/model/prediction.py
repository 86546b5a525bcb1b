"""Predictions of a forest or a graph, from the IR's interpreter."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.components.model.loading import compute_outputs, open_model
from owc_embed.components.model.rows import RowEncoder, UnseenCategoryCounts, decode_outputs, get_input_shape
from owc_embed.components.prediction import AffectedRows, ColumnCheck, InputDiagnostics, OutOfRangeRows, Predictor
from owc_embed.ir.signature import Signature
from owc_embed.tables.table import ReadOptions, Table

_MAX_LISTED_LINES = 1000  # pandas deep-copies `attrs` in every operation


def create_predictor(source: Any, read_options: ReadOptions, trust: bool) -> Predictor:
    model = open_model(source, trust).model
    signature = model.signature
    encoder = RowEncoder(signature, get_input_shape(model))

    def predict_rows(rows: Any, check_columns: ColumnCheck) -> tuple[Mapping[str, NDArray], InputDiagnostics]:
        check_columns(_create_columns(signature, np.zeros((0, len(signature.outputs)))))
        unseen: UnseenCategoryCounts = {}
        encoded_rows = encoder(rows, unseen)
        lines = rows.lines if isinstance(rows, Table) else np.arange(len(encoded_rows))
        diagnostics = _inspect_inputs(signature, encoded_rows, lines, unseen)
        return _create_columns(signature, compute_outputs(model, encoded_rows)), diagnostics

    return Predictor(encoder.extend_read_options(read_options), predict_rows)


def _inspect_inputs(
    signature: Signature, rows: NDArray[np.float32], lines: NDArray, unseen: UnseenCategoryCounts
) -> InputDiagnostics:
    def summarize_rows(mask: NDArray[np.bool_]) -> tuple[int, list[int]]:
        return int(mask.sum()), lines[mask][:_MAX_LISTED_LINES].tolist()

    diagnostics = InputDiagnostics(unseen={name: dict(counts) for name, counts in unseen.items()})
    for column, values in zip(signature.inputs, rows.T, strict=True):
        if (is_missing := np.isnan(values)).any():
            diagnostics.missing_inputs[column.name] = AffectedRows(*summarize_rows(is_missing))
        if (limits := column.seen) and not column.categories:
            is_outside = (values < limits.low) | (values > limits.high)
            if is_outside.any():
                affected = OutOfRangeRows(*summarize_rows(is_outside), limits.low, limits.high)
                diagnostics.outside_range[column.name] = affected
    return diagnostics


def _create_columns(signature: Signature, outputs: NDArray[np.float64]) -> dict[str, NDArray]:
    if signature.labels is None:
        return dict(zip(signature.outputs, outputs.T, strict=True))
    prefix = "score" if signature.scores else "P"
    class_columns = {f"{prefix}({label})": column for label, column in zip(signature.labels, outputs.T, strict=True)}
    return {"label": decode_outputs(signature, outputs), **class_columns}
