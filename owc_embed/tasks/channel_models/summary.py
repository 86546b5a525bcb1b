"""The summary of a channel task, and its tables for the terminal and the report."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from owc_embed.training.record import OmitIfNone, SummaryRecord
from owc_embed.training.summary import StudyTable, TableSummary

_MAX_PRINTED_FORMULAS = 3
MODEL_LABELS = {
    "forest": "Forest",
    "mlp": "MLP",
    "rbf": "RBF network",
    "knn": "k-NN",
    "tree": "Tree",
    "boosting": "Boosting",
    "lambertian": "Piecewise Lambertian",
    "linear": "Linear",
    "exponential": "Exponential",
    "two-term": "Two-term exponential",
    "squares": "Quadratic baseline",
}


class PooledError(SummaryRecord):
    """The error over all targets."""

    rmse: float
    mae: float
    r2: float | None
    drives: Annotated[float | None, OmitIfNone] = None  # RMSE on held-out drives


class PaperModelError(PooledError):
    by_rows: list[list[int | float]]  # the learning curve: training row count and RMSE


class DriveSplit(SummaryRecord):
    rows: int  # held out
    gap: int | float  # in seconds


class Comparison(SummaryRecord):
    this_model: PooledError
    models: dict[str, PaperModelError]
    importance: dict[str, float]  # increase in the forest's RMSE, by shuffled feature
    drives: DriveSplit | None


class ChannelSummary(TableSummary):
    formulas: Annotated[dict[str, str] | None, OmitIfNone] = None  # by target
    likely_typos: list[list[str]]
    comparison: Comparison | None


def build_study_tables(summary: ChannelSummary, missing_readings: Sequence[str]) -> Iterator[StudyTable]:
    if missing_readings:
        title = "Some of the paper's readings are not used. If the table has them, name all columns with --features:"
        yield StudyTable(title=title, headings=["Not found"], rows=[[name] for name in missing_readings])
    yield from build_model_tables(summary)
    if comparison := summary.comparison:
        yield build_comparison_table(summary, comparison)
        yield build_importance_table(comparison)
        if learning_curves := build_learning_curve_table(comparison):
            yield learning_curves


def build_model_tables(summary: ChannelSummary) -> Iterator[StudyTable]:
    """Yields the tables of likely typos and of fitted formulas, if there are any."""
    if summary.likely_typos:
        title = "These may be typos. Each is treated as a separate category:"
        yield StudyTable(title=title, headings=["Column", "Rare", "Resembles", "First on"], rows=summary.likely_typos)
    if formulas := summary.formulas:
        rows = [[f"{name!r} = {text}"] for name, text in formulas.items()][:_MAX_PRINTED_FORMULAS]
        title = "The fitted curve:" if len(rows) == len(formulas) else "The first fitted curves; --json has all:"
        yield StudyTable(title=title, headings=["For distance D and receiver angle A"], rows=rows)


def build_comparison_table(summary: ChannelSummary, comparison: Comparison) -> StudyTable:
    assert summary.held_out is not None
    title = f"The paper's models at our default sizes, on the same rows held out {summary.held_out.how}"
    headings = ["Model", "RMSE", "MAE", "R²"]
    if len(summary.targets) > 1:
        title += f", over all {len(summary.targets)} targets"
    if drives := comparison.drives:
        title += f"; and refitted, on {drives.rows:,} rows of held-out drives (a gap of {drives.gap:g} s ends a drive)"
        headings.append("RMSE on new drives")
    rows = [_format_error_row("This model", comparison.this_model)]
    rows += [_format_error_row(MODEL_LABELS[name], error) for name, error in comparison.models.items()]
    return StudyTable(title=f"{title}:", headings=headings, rows=rows)


def build_importance_table(comparison: Comparison) -> StudyTable:
    rows = [[repr(name), _format_number(increase)] for name, increase in comparison.importance.items()]
    return StudyTable(title="Feature importance, for the forest:", headings=["Shuffled", "Increase in RMSE"], rows=rows)


def build_learning_curve_table(comparison: Comparison) -> StudyTable | None:
    """Returns None if only one training size was tried."""
    curves = {MODEL_LABELS[name]: error.by_rows for name, error in comparison.models.items()}
    sizes = [f"{row_count:,} rows" for row_count, _ in next(iter(curves.values()))]
    if len(sizes) < 2:
        return None
    rows = [[name, *(_format_number(rmse) for _, rmse in points)] for name, points in curves.items()]
    return StudyTable(title="RMSE against training size:", headings=["Model", *sizes], rows=rows)


def _format_error_row(label: str, error: PooledError) -> list[str]:
    r2 = "n/a" if error.r2 is None else f"{error.r2:.3f}"
    drive_cells = [] if error.drives is None else [_format_number(error.drives)]
    return [label, _format_number(error.rmse), _format_number(error.mae), r2, *drive_cells]


def _format_number(value: float) -> str:
    return f"{value:#.3g}".rstrip(".")
