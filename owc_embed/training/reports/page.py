"""The HTML report of a training run."""

from collections.abc import Iterator
from functools import partial

from owc_embed.report.page import Block, Heading, Paragraph, Table
from owc_embed.report.plotting import create_plot_block
from owc_embed.training.evaluation import SplitEvaluation
from owc_embed.training.reports import plots
from owc_embed.training.reports.budget_page import build_budget_blocks
from owc_embed.training.reports.selection import (
    format_decisions,
    format_leaderboard,
    format_method,
    format_settings,
    get_chosen_entry,
)
from owc_embed.training.reports.summary import (
    format_bounds_lines,
    format_data_lines,
    format_error_table,
    format_holdout_title,
    format_model_line,
    format_warnings,
)
from owc_embed.training.search_summaries import LeaderboardEntry, SelectionSummary
from owc_embed.training.summary import TableSummary


def build_training_blocks(summary: TableSummary, holdout_error: SplitEvaluation | None) -> list[Block]:
    blocks: list[Block] = [Paragraph(format_model_line(summary)), *map(Paragraph, format_warnings(summary))]
    blocks += [Heading("Error on held-out rows"), *_build_error_blocks(summary, holdout_error)]
    blocks += [Heading("Data"), *map(Paragraph, format_data_lines(summary))]
    if summary.budget:
        blocks += build_budget_blocks(summary.budget)
    if summary.selection:
        blocks += _build_selection_blocks(summary, summary.selection)
    return blocks


def _build_error_blocks(summary: TableSummary, holdout_error: SplitEvaluation | None) -> Iterator[Block]:
    if holdout_error is None:
        yield Paragraph("No rows were held out, so the error is unknown.")
        return
    yield Paragraph(
        f"{format_holdout_title(holdout_error.error)}, which influenced no choice. The errors are valid only if every "
        "feature is available on the device, and if these rows are not near duplicates of the training rows."
    )
    yield Table(*format_error_table(holdout_error.error))
    if temporal := summary.held_out_in_time:
        yield Paragraph(f"{format_holdout_title(temporal)}, with the same kind of model refitted on the earlier ones:")
        yield Table(*format_error_table(temporal))
    yield from map(Paragraph, format_bounds_lines(summary))
    if summary.labels:
        draw = partial(plots.plot_confusion_matrix, summary.labels, holdout_error.truth, holdout_error.predicted)
        yield create_plot_block("Confusion matrix", draw, "Held-out rows by class. Those on the diagonal are correct.")
    else:
        names = [f"log10({name})" if name in (summary.log_targets or ()) else name for name in summary.targets]
        draw = partial(plots.plot_predictions, names, holdout_error.truth, holdout_error.predicted)
        yield create_plot_block("Predicted against actual", draw, "Held-out rows. Those on the line are exact.")


def _build_selection_blocks(summary: TableSummary, selection: SelectionSummary) -> Iterator[Block]:
    winner = get_chosen_entry(selection.leaderboard)
    splits = f"over {selection.later_reshuffles} validation splits"
    yield Heading("Models compared")
    yield create_plot_block(
        "Leaderboard",
        partial(plots.plot_leaderboard, selection.leaderboard),
        "The selected model is orange, and baselines are grey. Error bars are one standard deviation.",
    )
    yield Paragraph(format_method(selection))
    yield Table(*format_leaderboard(selection.leaderboard))
    yield Paragraph(
        "◄ was selected from the cheapest models that tie with the best (≈). Steps are the comparisons and "
        "multiply-adds of one prediction, and numbers are the stored values; both are estimates."
    )
    yield from map(Paragraph, format_decisions(summary))
    if selection.importance:
        used_features = {feature.name for feature in summary.features}
        yield Heading("Features")
        yield create_plot_block(
            "Permutation importance",
            partial(plots.plot_importance, selection.importance, used_features, bool(summary.labels)),
            f"For {winner.model}, {splits}; at most {plots.MAX_BARS} are shown. Grey features were dropped. "
            "Correlated features share their importance.",
        )
    if len(selection.subsets) > 1:
        yield Paragraph(f"Refitted on the most important features, {splits}. The smallest set that ties is selected:")
        yield Table(*format_leaderboard(selection.subsets, "Features", partial(_format_subset, winner), brief=True))
    if len(selection.grid) > 1:
        yield Heading("Grid search")
        yield Paragraph(f"Settings of {summary.model.kind}, {splits}:")
        yield Table(*format_leaderboard(selection.grid, "Settings", lambda entry: format_settings(entry) or "defaults"))
    if len(selection.learning_curve) > 1:
        yield Heading("Learning curve")
        yield create_plot_block(
            "Learning curve",
            partial(plots.plot_learning_curve, selection.learning_curve),
            f"The selected model, {splits}. If the validation error still falls at the right, more rows would help.",
        )


def _format_subset(winner: LeaderboardEntry, entry: LeaderboardEntry) -> str:
    names = entry.features
    if names == winner.features:
        text = f"all {len(names)}"
    else:
        text = ", ".join(names) if len(names) <= 4 else f"the top {len(names)}"
    return text if entry.model == winner.model else f"{text} ({entry.model})"
