"""The budget section of the HTML report: each family's best candidate, and error against flash and cycles."""

from functools import partial

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from owc_embed.report.page import Block, Heading, Paragraph, Table
from owc_embed.report.plotting import BLACK, BLUE, GREEN, GREY, ORANGE, create_plot_block
from owc_embed.report.terminal import format_count
from owc_embed.training.reports.budget import format_budget_lines, format_candidate, get_units
from owc_embed.training.search_summaries import BudgetSummary

_MARKER_STYLES = {
    "boosting": (BLUE, "o"),
    "forest": (GREEN, "^"),
    "extra-trees": (GREEN, "v"),
    "tree": (GREY, "P"),
    "mlp": (ORANGE, "s"),
    "rbf": (ORANGE, "D"),
    "linear": (GREY, "<"),
    "quadratic": (GREY, ">"),
}
_CAPTION = (
    "Hollow markers have estimated costs; solid ones were measured on the compiled C. "
    "Pale ones exceed a limit. The star is the selected model, at the cost of its final fit."
)


def build_budget_blocks(budget: BudgetSummary) -> list[Block]:
    count_name = "instructions" if budget.counts_instructions else "cycles"
    rows = [
        [
            format_candidate(point),
            f"{point.error:.4g}",
            *(f"{getattr(point, resource):,}" for resource in ("flash", "cycles", "ram")),
            "measured" if point.measured else "estimated",
            "yes" if point.fits else "no",
        ]
        for point in budget.families
    ]
    blocks: list[Block] = [
        Heading("The budget"),
        *map(Paragraph, format_budget_lines(budget)),
        Paragraph(
            "The table lists the best candidate of each family. Errors include the export's rounding, and come from "
            f"{format_count(budget.folds, 'validation split')} with {budget.fitted_rows:,} training rows. "
            f"The code was built by {budget.compiler}."
        ),
        Table(["Model", budget.measure, "Flash", count_name.title(), "RAM", "Costs", "Fits"], rows),
    ]
    for resource, name in (("flash", "flash"), ("cycles", count_name)):
        title = f"Error against {name}"
        blocks.append(create_plot_block(title, partial(_plot_tradeoff, budget, resource), f"{title}. {_CAPTION}"))
    return blocks


def _plot_tradeoff(budget: BudgetSummary, resource: str, figure: Figure) -> None:
    axes = figure.subplots()
    winner = budget.families[0]
    # Truncated ensembles have errors so large that they would compress the vertical axis.
    max_error = max(2 * winner.error, *(point.error for point in budget.families))
    for family in (point.family for point in budget.families):
        colour, marker = _MARKER_STYLES[family]
        plot_markers = partial(axes.plot, color=colour, marker=marker, linestyle="none", markersize=5)
        plot_markers([], [], fillstyle="none", label=family)
        for point in budget.points:
            if point.family == family and point.error <= max_error:
                fill = "full" if point.measured else "none"
                plot_markers(getattr(point, resource), point.error, fillstyle=fill, alpha=1 if point.fits else 0.3)
    axes.plot(budget.cost[resource], winner.error, "*", color=BLACK, markersize=13, label="selected")
    if resource in budget.limits:
        axes.axvline(budget.limits[resource], color=BLACK, linestyle="--", linewidth=1, label="limit")
    unit = get_units(budget.counts_instructions)[resource]
    axes.set(xscale="log", xlabel=f"{unit[0].upper()}{unit[1:]} on {budget.cpu}", ylabel=budget.measure)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_minor_formatter(NullFormatter())
    figure.legend(loc="outside right upper")
