"""The text and tables of model selection, shared by the terminal and the HTML report."""

import math
from collections.abc import Callable, Iterator, Sequence

from owc_embed.common.columns import format_names
from owc_embed.training.search_summaries import LeaderboardEntry, SelectionSummary, Statistic
from owc_embed.training.summary import TableSummary

METRIC_NAMES = {
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "accuracy": "Accuracy",
    "brier": "Brier score",
    "log_loss": "Log loss",
}
_MAX_LISTED_NAMES = 5


def format_method(selection: SelectionSummary) -> str:
    rows = f"the {selection.training_rows:,} training rows"
    if selection.rows != selection.training_rows:
        rows = f"a sample of {selection.rows:,} of {rows}"
    return f"Mean ± standard deviation over {selection.reshuffles} validation splits of {rows}:"


def format_model_name(entry: LeaderboardEntry) -> str:
    return f"{entry.model} (baseline)" if entry.baseline else entry.model


def format_settings(entry: LeaderboardEntry) -> str:
    """Returns the hyperparameters of `entry` as command-line flags."""
    return " ".join(
        f"--{name.replace('_', '-')} {','.join(map(str, value)) if isinstance(value, list) else f'{value:g}'}"
        for name, value in entry.settings.items()
    )


def format_leaderboard(
    entries: Sequence[LeaderboardEntry],
    first_heading: str = "Model",
    format_name: Callable[[LeaderboardEntry], str] = format_model_name,
    brief: bool = False,
) -> tuple[list[str], list[list[str]]]:
    """Returns the headings and the rows. `brief` omits the complexity columns."""
    metrics = [metric for metric in METRIC_NAMES if metric in entries[0].scores]
    rows = []
    for entry in entries:
        row = [format_name(entry) + (" ◄" if entry.chosen else " ≈" if entry.tied else "")]
        row += ["diverged" if entry.wild else _format_statistic(metric, entry.scores[metric]) for metric in metrics]
        if not brief:
            row += ["" if entry.baseline else f"{count:,}" for count in (entry.steps, entry.numbers)]
        rows.append(row)
    return [
        first_heading,
        *(METRIC_NAMES[metric] for metric in metrics),
        *([] if brief else ["Steps", "Numbers"]),
    ], rows


def _format_statistic(metric: str, statistic: Statistic) -> str:
    mean = statistic.mean
    std = statistic.std
    if metric == "accuracy":
        return f"{mean:.1%} ± {std:.1%}"
    if metric == "r2":
        return f"{mean:.3f} ± {std:.3f}"
    if not 1e-3 <= mean < 1e6:
        return f"{mean:.3g} ± {std:.1g}"
    decimals = max(2 - math.floor(math.log10(mean)), 0)
    return f"{mean:,.{decimals}f} ± {std:,.{decimals}f}"


def get_chosen_entry(entries: Sequence[LeaderboardEntry]) -> LeaderboardEntry:
    return next(entry for entry in entries if entry.chosen)


def format_decisions(summary: TableSummary) -> Iterator[str]:
    if summary.too_few_to_compare:
        yield "There are too few training rows to compare models."
    if not (selection := summary.selection):
        return
    leaderboard = selection.leaderboard
    winner = get_chosen_entry(leaderboard)
    best = next(entry for entry in leaderboard if not entry.baseline)
    for entry in leaderboard:
        if entry.model == "lookup":
            yield f"The lookup is a table of means by {format_names(entry.features, _MAX_LISTED_NAMES)}."
    if any(entry.wild for entry in leaderboard):
        outliers = format_names(selection.outliers, _MAX_LISTED_NAMES)
        hint = f" Check the outliers in {outliers}." if selection.outliers else ""
        yield f"Diverged models extrapolate badly: their error is over ten times that of predicting the mean.{hint}"
    for model, reason in selection.not_compared.items():
        yield f"Not compared: {model} {reason}."
    if test := selection.friedman:
        yield (
            f"Friedman test: χ² = {test.statistic:.1f}, p = {test.p:.1g}, Kendall's W = {test.kendalls_w:.2f} "
            "(1 if every split ranks the models alike). The splits share rows, so p is underestimated."
        )
    if winner is not best:
        yield f"{winner.model} (◄) ties with {best.model} (≈) and costs less on a microcontroller."
    final = get_chosen_entry(selection.grid or selection.subsets or leaderboard)
    if dropped := [name for name in winner.features if name not in final.features]:
        yield f"The model does as well without {format_names(dropped)}. To keep every feature, pass --keep-features."
    if final.model != winner.model:
        yield f"On the remaining features, a {final.model} does as well as {winner.model}."
    yield f"Chose --model {final.model} {format_settings(final)}".rstrip() + "."
    if leaderboard[0].model == "mean":
        yield "Warning: no model beat the baseline that ignores the features."
