"""The sections that a channel task adds to the training report."""

from collections.abc import Mapping
from functools import partial
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from owc_embed.report.page import Block, Heading, Paragraph, Table
from owc_embed.report.plotting import BLACK, BLUE, GREEN, GREY, ORANGE, create_plot_block
from owc_embed.tasks.channel_models.curves import fit_curve
from owc_embed.tasks.channel_models.formulas import select_formulas
from owc_embed.tasks.channel_models.studies import Formula
from owc_embed.tasks.channel_models.summary import (
    MODEL_LABELS,
    ChannelSummary,
    Comparison,
    build_comparison_table,
    build_importance_table,
    build_learning_curve_table,
    build_model_tables,
)
from owc_embed.tasks.channel_models.task import SQUARES, PaperProtocol
from owc_embed.training.splits import sample_rows
from owc_embed.training.summary import StudyTable
from owc_embed.training.table_result import TableTrainingResult

_COLOURS = (BLUE, ORANGE, GREEN, BLACK)
_MAX_PLOTTED_ROWS = 1500
_CURVE_POINTS = 200


def build_study_blocks(summary: ChannelSummary, paper: PaperProtocol, result: TableTrainingResult) -> list[Block]:
    blocks = [block for table in build_model_tables(summary) for block in _build_table_blocks(table)]
    if comparison := summary.comparison:
        blocks += _build_table_blocks(build_comparison_table(summary, comparison))
        if formulas := select_formulas([kind for kind in paper.formulas if kind != SQUARES], result.data):
            caption = "Held-out rows, and the curves fitted on the training rows. The Lambertian curve is at angle 0."
            blocks.append(create_plot_block("Fitted curves", partial(_plot_curves, formulas, result), caption))
        blocks += _build_table_blocks(build_importance_table(comparison))
        if learning_curves := build_learning_curve_table(comparison):
            blocks += _build_table_blocks(learning_curves)
            caption = "On the same held-out rows. A model whose error is still decreasing would benefit from more rows."
            blocks.append(
                create_plot_block("Error against training size", partial(_plot_learning_curves, comparison), caption)
            )
    return [Heading("Comparison with the paper's models"), *blocks] if blocks else []


def _build_table_blocks(table: StudyTable) -> list[Block]:
    return [Paragraph(table.title), Table(table.headings, table.rows)]


def _plot_curves(formulas: Mapping[str, Formula], result: TableTrainingResult, figure: Figure) -> None:
    """Plots the first target against distance: a sample of held-out rows, and each curve at an angle of 0."""
    data = result.data
    training_data = data.select_rows(~result.is_holdout)
    sample = sample_rows(data.select_rows(result.is_holdout), _MAX_PLOTTED_ROWS, 0)
    column = next(iter(formulas.values())).columns[0]
    distances = np.linspace(np.nanmin(data.rows[:, column]), np.nanmax(data.rows[:, column]), _CURVE_POINTS)
    axes = figure.subplots()
    axes.plot(sample.rows[:, column], sample.target_values[:, 0], ".", markersize=3, color=GREY, alpha=0.6)
    for (kind, formula), colour in zip(formulas.items(), cycle(_COLOURS)):
        curve = fit_curve(kind, training_data.rows[:, formula.columns], training_data.target_values)
        inputs = np.pad(distances[:, None], ((0, 0), (0, len(formula.columns) - 1)))
        axes.plot(distances, curve.predict(inputs)[:, 0], color=colour, label=MODEL_LABELS[kind])
    axes.set_xlabel(data.features[column].name, parse_math=False)
    axes.set_ylabel(data.targets[0], parse_math=False)
    axes.legend()


def _plot_learning_curves(comparison: Comparison, figure: Figure) -> None:
    axes = figure.subplots()
    estimator_styles = [(colour, "o-") for colour in _COLOURS[:3]]
    formula_styles = [(colour, "s--") for colour in _COLOURS]
    for (name, error), (colour, line) in zip(comparison.models.items(), cycle(estimator_styles + formula_styles)):
        row_counts, errors = zip(*error.by_rows, strict=True)
        axes.semilogx(row_counts, errors, line, color=colour, markersize=4, label=MODEL_LABELS[name])
    axes.set_xticks(row_counts, [f"{count:,}" for count in row_counts])
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set(xlabel="Training rows", ylabel="RMSE")
    figure.legend(loc="outside right upper")
