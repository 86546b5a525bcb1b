"""The table of checks and the notes for a model's C, TFLite and ONNX exports."""

from collections.abc import Iterator
from typing import Any

from owc_embed.components.model.comparison import OutputComparison, RelativeError
from owc_embed.components.model.file_metadata import OnnxMetadata, TfliteMetadata
from owc_embed.components.model.metadata import ModelMetadata, QuantizationLoss, VectorMetadata
from owc_embed.pipeline.results import ExportResult, Report
from owc_embed.report.check_table import Check
from owc_embed.report.terminal import format_count

_MAX_LISTED_OUTPUTS = 8


def format_model_report(result: ExportResult[Any, Any]) -> Report:
    match result.metadata:
        case TfliteMetadata() as metadata:
            return _format_tflite_report(metadata)
        case OnnxMetadata() as metadata:
            checks = list(_create_output_checks("onnxruntime", metadata, metadata.host))
            title = f"an ONNX model of {metadata.bytes:,} bytes, run in {metadata.runtime}"
            return Report(title, checks, list(_format_notes(metadata, metadata.host)))
    return _format_c_report(result)


def _format_c_report(result: ExportResult[ModelMetadata, OutputComparison]) -> Report:
    assert result.host
    metadata = result.metadata
    host = result.host.outcome
    checks = list(_create_output_checks("host", metadata, host))
    for name, cpu in result.cpus.items():
        if metadata.same_bits:
            checks.append(Check(name=f"{name} outputs", reference="host bits", rows=cpu.outcome.rows, error=0, limit=0))
        else:
            checks.append(_create_error_check(f"{name} outputs", _get_reference(metadata), cpu.outcome.source_error))
    if metadata.quantization:
        checks.append(metadata.quantization.to_check())
    if host.range_rows:
        checks.append(Check(name="in_range", reference="input ranges", rows=host.range_rows, error=0, limit=0))

    if metadata.given_rows:
        cost_notes = ["The mean is over the representative rows."]
    else:
        cost_notes = ["The mean is over synthetic rows. Export with --rows to measure your own."]
    if metadata.integer_call:
        cost_notes.append(f"The integer call is {result.name}_predict_{metadata.integer_call[0]}, linked alone.")
    return Report(metadata.summary, checks, list(_format_notes(metadata, host)), cost_notes)


def _format_tflite_report(metadata: TfliteMetadata) -> Report:
    has_runtime = metadata.bit_exact_with == "TFLite Micro"
    checks = [
        Check(
            name="TFLite Micro outputs" if has_runtime else "reimported outputs",
            reference="integer model",
            rows=metadata.rows,
            error=0,
            limit=0,
        ),
        Check(name="LiteRT outputs, LSB", reference="integer model", error=metadata.litert_max_steps),
    ]
    notes = [f"Source model: {metadata.source}."]
    if not has_runtime:
        notes.append(f"The file ran in {metadata.bit_exact_with}.")
    if loss := metadata.quantization:
        checks.append(loss.to_check())
        notes += _format_loss(loss)
    return Report(f"an int8 TFLite model of {metadata.bytes:,} bytes", checks, [*notes, *metadata.notes])


def _get_reference(metadata: VectorMetadata) -> str:
    return "integer model" if metadata.quantization else "source model"


def _create_output_checks(runtime: str, metadata: VectorMetadata, comparison: OutputComparison) -> Iterator[Check]:
    reference = _get_reference(metadata)
    yield _create_error_check(f"{runtime} outputs", reference, comparison.source_error)
    if extreme_count := comparison.rows - comparison.source_error.row_count:
        yield Check(name=f"{runtime} extremes", reference=reference, rows=extreme_count, limit="per row")
    if comparison.exact_error:
        yield _create_error_check(f"{runtime} outputs", "integer model", comparison.exact_error)
    if comparison.near_ties is not None:
        yield Check(name=f"{runtime} labels", reference=reference, rows=comparison.rows, error=0, limit=0)


def _create_error_check(name: str, reference: str, error: RelativeError) -> Check:
    return Check(name=name, reference=reference, rows=error.row_count, error=error.error, limit=error.limit)


def _format_notes(metadata: VectorMetadata, comparison: OutputComparison) -> Iterator[str]:
    yield f"Source model: {metadata.source}."
    if comparison.max_error:
        yield f"Output errors are fractions of the output's range. Largest absolute: {comparison.max_error:.2g}."
    if stride := metadata.probe_stride:
        yield f"The rows probe {'every split' if stride == 1 else f'one split in {stride}'} at its threshold ±1 ULP."
    if comparison.near_ties:
        yield f"The label check exempts {format_count(comparison.near_ties, 'row')} whose top classes tie."
    if metadata.ties:
        yield f"Omitted {format_count(metadata.ties, 'row')} on a tie, where rounding decides the output."
    if repeats := metadata.repeats:
        yield f"On {format_count(repeats.rows, 'row')} the last neighbour has duplicates; the export takes the first."
        if repeats.changed:
            yield f"The source model differs on {repeats.changed:,} of them, by up to {repeats.max_change:.3g}."
    if metadata.arithmetic == "double":
        yield "It computes in double to meet the tolerance. A larger --tolerance allows float."
    if metadata.quantization:
        yield from _format_loss(metadata.quantization)
    yield from metadata.notes


def _format_loss(loss: QuantizationLoss) -> Iterator[str]:
    yield f"Quantisation error on {format_count(loss.rows, f'{loss.measured_on} row')}:"
    if loss.same_label is not None:
        yield f"  {loss.same_label:.1%} keep their label."
    names = sorted(loss.rmse, key=loss.rmse.__getitem__, reverse=True)
    for name in names[:_MAX_LISTED_OUTPUTS]:
        yield (
            f"  {name!r}: RMSE {loss.rmse[name]:.3g}, maximum {loss.max_error[name]:.3g}; "
            f"output standard deviation {loss.output_std[name]:.3g}."
        )
    if len(names) > _MAX_LISTED_OUTPUTS:
        yield f"  The other {len(names) - _MAX_LISTED_OUTPUTS:,} outputs have a smaller RMSE."
    if loss.out_of_range_rows:
        yield f"  These figures include {format_count(loss.out_of_range_rows, 'row')} outside the calibrated range."
    if loss.loss is not None:
        yield "  The loss in the table is normalised, and omits outliers and up to 5% of worst rows."
