"""The terminal summaries of `train` and `predict`. The HTML report shares the text."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from rich.console import RenderableType

from owc_embed.common.columns import format_names
from owc_embed.report.terminal import create_console, create_table, format_count
from owc_embed.training.record import SummaryRecord
from owc_embed.training.reports.budget import format_budget_lines
from owc_embed.training.reports.selection import format_decisions, format_leaderboard, format_method
from owc_embed.training.summary import (
    ClassificationError,
    HoldoutError,
    LeakSummary,
    TableSummary,
    TargetError,
    TrainingSummary,
)

_MAX_LISTED = 8  # names or line numbers in one sentence
_RELATION_PHRASES = {
    "linear": "is a linear function of",
    "monotone": "is a monotone function of",
    "relabelled": "is a relabelling of",
    "near": "follows almost exactly from",
}


def format_table_summary(values: Mapping[str, object]) -> Iterator[RenderableType]:
    """Yields the lines and tables for the table trainer's summary, given as the dictionary `values`."""
    summary = TableSummary.from_dict(values)
    yield from format_data_lines(summary)
    if selection := summary.selection:
        yield f"\n{format_method(selection)}"
        yield create_table(*format_leaderboard(selection.leaderboard, brief=True))
    yield from format_decisions(summary)
    if summary.budget:
        yield from format_budget_lines(summary.budget)
    if summary.held_out is None:
        yield "\nNo rows were held out, so the error is unknown."
    for error in filter(None, (summary.held_out, summary.held_out_in_time)):
        yield f"\n{format_holdout_title(error)}:"
        yield create_table(*format_error_table(error))
    yield from format_bounds_lines(summary)
    for study in summary.studies or ():
        yield f"\n{study.title}"
        yield create_table(study.headings, study.rows)
    for line in format_warnings(summary):
        yield f"\n{line}"
    yield f"\n{format_model_line(summary)}"


def print_training_summary(
    values: Mapping[str, object],
    format_summary: Callable[[Mapping[str, object]], Iterable[RenderableType]] = format_table_summary,
) -> None:
    """Prints the summary `values` with a trainer's `format_summary`, then the files that were written."""
    console = create_console()
    for item in format_summary(values):
        console.print(item, soft_wrap=isinstance(item, str))
    summary = TrainingSummary.from_dict(values)
    console.print(f"Saved {summary.out}" if summary.out else "Not saved: pass -o NAME.owc.", soft_wrap=True)
    if summary.report:
        console.print(f"Wrote the report {summary.report}", soft_wrap=True)


def format_holdout_title(error: HoldoutError) -> str:
    return f"On {format_count(error.rows, 'row')} held out {error.how}"


def format_bounds_lines(summary: TableSummary) -> Iterator[str]:
    if not (bounds := summary.bounds) or not summary.held_out:
        return
    yield f"The bounds cover {100 * bounds.coverage:g}% of values like those held out {summary.held_out.how}:"
    for name, (lower, upper) in list(bounds.offsets.items())[:_MAX_LISTED]:
        if name in (summary.log_targets or ()):
            yield f"  {name!r} from {10**lower:.4g} to {10**upper:.4g} times its prediction."
        else:
            yield f"  {name!r} from {lower:+.4g} to {upper:+.4g} around its prediction."
    if bounds.held_in_time is not None:
        yield f"  They cover {bounds.held_in_time:.0%} of the latest rows. --split time calibrates on those."


def format_model_line(summary: TableSummary) -> str:
    model = summary.model
    counts = {"tree": model.trees, "split": model.splits, "parameter": model.parameters}
    sizes = (format_count(count, noun) for noun, count in counts.items() if count)
    verb = "Fitted" if summary.held_out is None or summary.bounds else "Refitted"
    sample = "all" if summary.fitted_rows == summary.rows else f"{summary.fitted_rows:,} of the"
    return f"{verb} on {sample} {summary.rows:,} rows: {', '.join([model.kind, *sizes])}."


def format_warnings(summary: TableSummary) -> Iterator[str]:
    """Yields the reasons why the held-out error may be optimistic."""
    if summary.time_problem:
        yield f"Warning: the error on the latest rows is unknown. {summary.time_problem}"
    used_features = {feature.name for feature in summary.features}
    for leak in summary.leaks:
        if not leak.left_out and used_features & set(leak.features):
            yield (
                f"Warning: {_format_relation(leak)}. The held-out error is valid only if those values are available "
                "on the device. If they are not, select other columns with --features."
            )
    if summary.held_out and 20 * summary.copied_rows >= summary.held_out.rows:
        yield (
            f"Warning: {summary.copied_rows:,} of the held-out rows are exact copies of training rows, so the error "
            "on new rows may be larger. Unless they are separate measurements, remove the copies."
        )


def format_data_lines(summary: TableSummary) -> Iterator[str]:
    yield f"Read {format_count(summary.rows, 'usable row')} from {summary.table}."
    yield from _format_skipped_lines(summary.line_word, summary.skipped)
    for name, codes in summary.missing_codes.items():
        for detected in codes:
            code = f"{detected.code:.10g}"
            yield (
                f"Treated {code} in {name!r} as a missing-value code, in {format_count(detected.rows, 'row')}: it is "
                f"far outside the other values. If it is data, pass --not-missing {code}."
            )
    for reason, lines in summary.dropped.items():
        yield f"Dropped {format_count(len(lines), 'row')} where {reason}: {_format_lines(summary.line_word, lines)}."
    feature_names = [feature.name for feature in summary.features]
    yield f"Predicting {format_names(summary.targets)} from {format_names(feature_names)}."
    if summary.log_targets:
        yield (
            f"  Fitted the log10 of {format_names(list(summary.log_targets), _MAX_LISTED)}, so predictions are never "
            "negative. They are in the table's units; model comparisons and plots are in log10 units. To disable, "
            "pass --target-scale linear."
        )
        for name, scale in summary.log_targets.items():
            if scale.zeros:
                yield f"  {name!r} is 0 in {format_count(scale.zeros, 'row')}, fitted as {scale.floor:.3g}."
    if summary.labels:
        yield f"  The classes are {format_names(summary.labels, _MAX_LISTED)}."
    for feature in summary.features:
        if feature.categories:
            yield f"  {feature.name!r} is text: {format_names(feature.categories, _MAX_LISTED)}."
        if feature.missing:
            yield f"  {feature.name!r} is missing in {format_count(feature.missing, 'row')}, which stay in."
    for name, spellings in summary.respelt.items():
        merges = ", ".join(f"{variant!r} counts as {canonical!r}" for variant, canonical in spellings.items())
        yield f"  In {name!r}, {merges}."
    for reason, names in summary.left_out.items():
        yield f"Left out {format_names(names)}: {'it' if len(names) == 1 else 'each'} {reason}."
    for leak in summary.leaks:
        if leak.left_out:
            yield (
                f"Left out {format_names(leak.left_out)}, which leaks the target: {_format_relation(leak)}. "
                "If it is available on the device, name it in --features."
            )


def format_error_table(error: HoldoutError) -> tuple[list[str], list[list[str]]]:
    """Returns the headings and the rows."""
    if isinstance(error, ClassificationError):
        accuracies = {"This model": error.accuracy, "Majority class": error.baseline_accuracy}
        return ["Predictor", "Accuracy"], [[name, f"{accuracy:.1%}"] for name, accuracy in accuracies.items()]
    rows = []
    for name, target_error in error.targets.items():
        rows.append(_format_error_row(name, target_error))
        if target_error.log10:
            rows.append(_format_error_row(f"log10({name})", target_error.log10))
    return ["Target", "RMSE", "MAE", "R²", "RMSE of the mean"], rows


def _format_error_row(name: str, error: TargetError) -> list[str]:
    return [
        name if name.isprintable() else repr(name),
        f"{error.rmse:.4g}",
        f"{error.mae:.4g}",
        "n/a" if error.r2 is None else f"{error.r2:.3f}",
        f"{error.baseline_rmse:.4g}",
    ]


def _format_relation(leak: LeakSummary) -> str:
    return f"{leak.target!r} {_RELATION_PHRASES[leak.kind]} {format_names(leak.features, _MAX_LISTED)}"


class _AffectedRows(SummaryRecord):
    rows: int
    lines: list[int]  # of the first rows


class _RangeViolation(_AffectedRows):
    low: float
    high: float


class _PredictionSummary(SummaryRecord):
    rows: int
    out: str | None
    line_word: str
    skipped: dict[str, list[int]]
    unseen: dict[str, dict[str, int]]
    outside_range: dict[str, _RangeViolation]
    missing_inputs: dict[str, _AffectedRows]


def print_prediction(values: Mapping[str, object]) -> None:
    """Prints `values`, the `--json` output of `predict`, to standard error, because standard output may be the CSV."""
    summary = _PredictionSummary.from_dict(values)
    console = create_console(stderr=True)
    for line in _format_skipped_lines(summary.line_word, summary.skipped):
        console.print(line, soft_wrap=True)
    for name, counts in summary.unseen.items():
        rows = format_count(sum(counts.values()), "row")
        categories = format_names(list(counts), _MAX_LISTED)
        console.print(f"{name!r} has categories unseen in training, in {rows}: {categories}.")
    for name, violation in summary.outside_range.items():
        limits = f"{violation.low:.7g} to {violation.high:.7g}"
        rows = _format_rows(summary.line_word, violation)
        console.print(f"Warning: {name!r} is outside its training range, {limits}, in {rows}.", soft_wrap=True)
    for name, affected in summary.missing_inputs.items():
        console.print(f"{name!r} is missing in {_format_rows(summary.line_word, affected)}.", soft_wrap=True)
    if summary.out:
        console.print(f"Wrote {format_count(summary.rows, 'row')} to {summary.out}", soft_wrap=True)


def _format_rows(line_word: str, affected: _AffectedRows) -> str:
    ellipsis = ", …" if affected.rows > _MAX_LISTED else ""
    return f"{format_count(affected.rows, 'row')}: {_format_lines(line_word, affected.lines[:_MAX_LISTED])}{ellipsis}"


def _format_lines(line_word: str, lines: Sequence[int]) -> str:
    return f"{line_word}{'' if len(lines) == 1 else 's'} {format_names(lines, _MAX_LISTED)}"


def _format_skipped_lines(line_word: str, skipped: Mapping[str, Sequence[int]]) -> Iterator[str]:
    for reason, lines in skipped.items():
        yield f"Skipped {_format_lines(line_word, lines)}: {reason}."
