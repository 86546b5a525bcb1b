"""The plots of the training report. Each function draws into the `figure` that is its last argument."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from owc_embed.report.plotting import BLACK, BLUE, GREY, ORANGE
from owc_embed.training.reports.selection import METRIC_NAMES, format_model_name
from owc_embed.training.search_summaries import FeatureImportance, LeaderboardEntry, LearningCurvePoint, Statistic

MAX_BARS = 20
_MAX_PANELS = 3
_MAX_POINTS = 1000
_MAX_LABELLED_CLASSES = 12
_MAX_LABEL_LENGTH = 30


def plot_leaderboard(entries: Sequence[LeaderboardEntry], figure: Figure) -> None:
    metric = _get_error_metric(entries[0].scores)
    entries = [entry for entry in entries if not entry.wild]
    colours = [ORANGE if entry.chosen else GREY if entry.baseline else BLUE for entry in entries]
    names = [format_model_name(entry) for entry in entries]
    axes = _plot_bars(figure, names, [entry.scores[metric] for entry in entries], colours)
    baseline_error = next(entry.scores[metric].mean for entry in entries if entry.model == "mean")
    axes.set_xlim(0, min(axes.get_xlim()[1], 1.3 * baseline_error) or 1)  # one large error must not compress the axis
    axes.set_xlabel(f"{METRIC_NAMES[metric]} (lower is better)")


def plot_importance(
    entries: Sequence[FeatureImportance], used_features: set[str], is_classifier: bool, figure: Figure
) -> None:
    entries = entries[:MAX_BARS]
    names = [entry.feature for entry in entries]
    axes = _plot_bars(figure, names, entries, [BLUE if name in used_features else GREY for name in names])
    axes.set_xlabel(f"{'Increase in Brier score' if is_classifier else 'Decrease in R²'} when the feature is shuffled")


def plot_learning_curve(points: Sequence[LearningCurvePoint], figure: Figure) -> None:
    figure.set_figheight(3.4)
    axes = figure.subplots()
    metric = _get_error_metric(points[0].aside)
    row_counts = [point.rows for point in points]
    for label, colour, statistics in (
        ("Validation error", BLUE, [point.aside[metric] for point in points]),
        ("Training error", GREY, [point.fitted[metric] for point in points]),
    ):
        mean = np.array([statistic.mean for statistic in statistics])
        std = np.array([statistic.std for statistic in statistics])
        axes.plot(row_counts, mean, "o-", color=colour, label=label, clip_on=False)
        axes.fill_between(row_counts, mean - std, mean + std, color=colour, alpha=0.15, linewidth=0)
    axes.set(xscale="log", xlabel="Training rows", ylabel=METRIC_NAMES[metric], ylim=(0, None))
    axes.set_xticks(row_counts, [f"{count:,}" for count in row_counts])
    axes.minorticks_off()
    figure.legend(loc="outside upper center", ncols=2)


def plot_predictions(targets: Sequence[str], truth: NDArray, predicted: NDArray, figure: Figure) -> None:
    sample = slice(None, None, -(-len(truth) // _MAX_POINTS))
    indices = np.unique(np.linspace(0, len(targets) - 1, _MAX_PANELS).astype(int)).tolist()
    panels = figure.subplots(1, max(len(indices), 2))
    for axes, index in zip(panels, indices, strict=False):
        limits = [truth[:, index].min(), truth[:, index].max()]
        axes.plot(limits, limits, color=BLACK, linewidth=0.8)
        axes.plot(
            truth[sample, index], predicted[sample, index], ".", color=BLUE, alpha=0.5, markeredgewidth=0, markersize=8
        )
        axes.set(xlabel=f"Actual {_format_label(targets[index])}", ylabel="Predicted")
    if len(indices) == 1:
        errors = (predicted - truth)[:, 0]
        max_error = float(np.abs(errors).max()) or 1
        panels[1].hist(errors, bins=31, range=(-max_error, max_error), color=BLUE)
        panels[1].set(xlabel="Predicted minus actual", ylabel="Rows")
    figure.set_figheight(3.6)


def plot_confusion_matrix(labels: Sequence[object], truth: NDArray, predicted: NDArray, figure: Figure) -> None:
    counts = np.zeros((len(labels), len(labels)), int)
    np.add.at(counts, (truth, predicted.argmax(axis=1)), 1)
    axes = figure.subplots()
    axes.imshow(counts, cmap="Blues", vmin=0, interpolation="none")
    axes.set(xlabel="Predicted", ylabel="Actual")
    axes.grid(False)
    if len(labels) <= _MAX_LABELLED_CLASSES:
        names = [_format_label(str(label)) for label in labels]
        axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
        axes.set_yticks(range(len(names)), names)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if 2 * count > counts.max() else BLACK
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour)


def _get_error_metric(scores: Mapping[str, Statistic]) -> str:
    return "rmse" if "rmse" in scores else "brier"


def _plot_bars(figure: Figure, names: Sequence[str], values: Sequence[Statistic], colours: Sequence[str]) -> Axes:
    figure.set_figheight(0.8 + 0.25 * len(names))
    axes = figure.subplots()
    positions = range(len(names))
    means = [value.mean for value in values]
    deviations = [value.std for value in values]
    axes.barh(positions, means, xerr=deviations, color=colours, error_kw={"linewidth": 1, "ecolor": BLACK})
    axes.set_yticks(positions, list(map(_format_label, names)))
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    return axes


def _format_label(text: str) -> str:
    """Truncates `text`, and escapes dollar signs, which matplotlib would parse as mathtext."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return (text if len(text) <= _MAX_LABEL_LENGTH else text[: _MAX_LABEL_LENGTH - 1] + "…").replace("$", r"\$")
