"""The report of `train --task dc-bias`: the optical power and miss rate of each method."""

from functools import partial

from matplotlib.figure import Figure

from owc_embed.report.page import Block, Heading, Paragraph, Table
from owc_embed.report.plotting import BLACK, BLUE, GREY, ORANGE, create_plot_block
from owc_embed.report.terminal import format_count
from owc_embed.tasks.dc_bias.summary import (
    SCORE_HEADINGS,
    BiasComparison,
    BiasSample,
    BiasSummary,
    format_introduction,
    format_power_saving,
    format_score_rows,
)

_HIGH_MISS_RATE = 0.25  # methods above it are highlighted


def build_bias_blocks(summary: BiasSummary) -> list[Block]:
    blocks: list[Block] = [Paragraph(format_introduction(summary))]
    if comparison := summary.held_out:
        blocks += [
            Paragraph(format_power_saving(comparison)),
            Heading("Optical power saved"),
            create_plot_block(
                "Optical power of each method",
                partial(plot_power, comparison=comparison),
                f"On {format_count(comparison.rows, 'held-out block')}. The minimum is the power with each block's "
                "minimum bias. Power is that of a clipped Gaussian signal.",
            ),
            Table(("Method", *SCORE_HEADINGS), format_score_rows(comparison.methods)),
            Heading("Bias by block"),
            create_plot_block(
                "Predicted against minimum bias",
                partial(_plot_blocks, sample=comparison.sample),
                "A block below the line misses its target BER. The distance above the line is excess bias.",
            ),
            Heading("Results by setting"),
            Table(("Setting", *SCORE_HEADINGS), format_score_rows(comparison.settings)),
        ]
    return blocks


def plot_power(figure: Figure, comparison: BiasComparison) -> None:
    axes = figure.subplots()
    methods = comparison.methods
    colours = [
        BLUE if name == comparison.chosen else ORANGE if score.missed > _HIGH_MISS_RATE else GREY
        for name, score in methods.items()
    ]
    bars = axes.barh(list(methods), [1 + score.above_oracle for score in methods.values()], color=colours)
    labels = [f"{score.above_oracle:+z.1%}, {score.missed:.1%} miss" for score in methods.values()]
    axes.bar_label(bars, labels, padding=4)
    axes.axvline(1, color=BLACK, linestyle=":")
    axes.invert_yaxis()
    axes.margins(x=0.25)
    axes.grid(axis="y", visible=False)
    axes.set_xlabel("Optical power, as a multiple of the minimum that meets the target BER")


def _plot_blocks(figure: Figure, sample: BiasSample) -> None:
    axes = figure.subplots()
    pairs = list(zip(sample.least, sample.predicted, strict=True))
    for label, colour, is_met in (("Meets the target", BLUE, True), ("Misses", ORANGE, False)):
        if points := [(minimum, predicted) for minimum, predicted in pairs if (predicted >= minimum) == is_met]:
            axes.plot(*zip(*points, strict=True), ".", markersize=5, color=colour, label=label)
    axes.axline((pairs[0][0],) * 2, slope=1, color=BLACK, linewidth=0.8)
    axes.set(xlabel="Minimum bias, in standard deviations", ylabel="Predicted bias")
    axes.legend()
