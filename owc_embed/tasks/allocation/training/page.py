"""The report of `train --task allocation`, with the paper's three figures."""

from collections.abc import Mapping, Sequence
from functools import partial

from matplotlib.figure import Figure
from numpy.typing import NDArray

from owc_embed.report.page import Block, Heading, Paragraph, Table
from owc_embed.report.plotting import BLACK, BLUE, GREEN, GREY, ORANGE, create_plot_block
from owc_embed.report.terminal import format_count
from owc_embed.tasks.allocation.training.studies import WAISTS_UM, RoomStudies, SchemeComparison, WaistSweep
from owc_embed.tasks.allocation.training.summary import (
    SCORE_HEADINGS,
    AllocationSummary,
    EpochScores,
    format_introduction,
    format_score_caption,
    format_score_rows,
)

Histories = Mapping[int, Sequence[EpochScores]]  # by room count


def build_allocation_blocks(
    summary: AllocationSummary, histories: Histories, studies: RoomStudies | None
) -> list[Block]:
    blocks: list[Block] = [Paragraph(format_introduction(summary))]
    if comparison := summary.held_out:
        blocks += [Paragraph(format_score_caption(comparison)), Table(SCORE_HEADINGS, format_score_rows(comparison))]
    if histories:
        caption = (
            "For the full table, and for half of it, which gets half as many updates. Room counts include the "
            "held-out rooms. The paper's loss is the squared error. Training maximises utility, and many different "
            "allocations have nearly optimal utility."
        )
        plot = create_plot_block("Loss by epoch", partial(_plot_losses, histories), caption)
        blocks += [Heading("Loss by epoch"), plot]
    if studies is None:
        note = "The beam waist and zero forcing studies are omitted: the table does not name a single simulated room."
        return [*blocks, Paragraph(note)]
    sweep = studies.sweep
    schemes = studies.schemes
    return [
        *blocks,
        Heading("Sum rate against beam waist"),
        create_plot_block(
            "Sum rate against beam waist",
            partial(_plot_sweep, sweep),
            f"The mean of {format_count(sweep.room_count, 'simulated room')}. A wider waist gives a narrower beam. "
            f"The training rooms have a radius of {sweep.training_radius:.3g} m. A waist below the wavelength "
            "represents a diffused beam of the same divergence. The optimum maximises utility, so another method can "
            "have a higher sum rate.",
        ),
        Heading("Blind interference alignment against zero forcing"),
        Paragraph(_format_scheme_comparison(schemes)),
        create_plot_block(
            "The distribution of the sum rate under BIA and ZF",
            partial(_plot_schemes, schemes),
            f"On {format_count(len(schemes.bia), 'simulated room')}. "
            "After allocation, ZF includes its bias and its channel error.",
        ),
        Table(("With every stream in full use", "Mean sum rate, Mb/s"), _format_mean_rates(schemes)),
    ]


def _label_error_free_rates(schemes: SchemeComparison) -> dict[str, NDArray]:
    return {
        "BIA": schemes.bia,
        "ZF, no clipping or error": schemes.ideal_zf,
        f"ZF, bias of {schemes.room.bias:g}σ": schemes.biased_zf,
    }


def _format_mean_rates(schemes: SchemeComparison) -> list[list[str]]:
    means = {label: rates.mean() for label, rates in _label_error_free_rates(schemes).items()}
    means |= {f"ZF, bias and {error:.0%} channel error": rate for error, rate in schemes.mean_zf_by_error.items()}
    return [[label, f"{rate:,.1f}"] for label, rate in means.items()]


def _format_scheme_comparison(schemes: SchemeComparison) -> str:
    bia_rate = schemes.bia.mean()
    if errors := [error for error, rate in schemes.mean_zf_by_error.items() if rate < bia_rate]:
        crossover = f"The smallest tested error at which BIA has the higher rate is {min(errors):.0%}."
    else:
        crossover = "ZF has the higher rate at every tested error."
    return (
        f"With its DC bias and a channel error of {100 * schemes.room.channel_error:g}%, zero forcing (ZF) averages "
        f"{schemes.impaired_zf.mean():,.1f} Mb/s, and blind interference alignment (BIA) {bia_rate:,.1f}. {crossover} "
        "The paper reports a higher rate for BIA; its parameters were not available, so the optics here are assumed. "
        "BIA needs no channel knowledge."
    )


def _plot_losses(histories: Histories, figure: Figure) -> None:
    error_axes, utility_axes = figure.subplots(1, 2)
    for (room_count, history), colour in zip(histories.items(), (ORANGE, BLUE), strict=False):
        epochs = range(1, len(history) + 1)
        training = [epoch.training for epoch in history]
        validation = [epoch.validation for epoch in history if epoch.validation]
        for split, scores, line in (("training", training, "-"), ("validation", validation, "--")):
            if not scores:
                continue
            style = {"color": colour, "linestyle": line, "marker": ".", "markersize": 3}
            label = f"{room_count:,} rooms, {split}"
            error_axes.plot(epochs, [score.squared_error for score in scores], label=label, **style)
            utility_axes.plot(epochs, [100 * (1 - score.utility) for score in scores], **style)
    error_axes.set(xlabel="Epoch", ylabel="Mean squared error of a share", ylim=(0, None))
    utility_axes.set(xlabel="Epoch", ylabel="Utility below the optimum, %", ylim=(0, None))
    error_axes.legend()


def _plot_sweep(sweep: WaistSweep, figure: Figure) -> None:
    axes = figure.subplots()
    colours = (BLACK, ORANGE, BLUE, GREY) if len(sweep.mean_rates) == 4 else (BLACK, BLUE, GREY)
    for (name, rates), colour, marker in zip(sweep.mean_rates.items(), colours, "o^vs", strict=False):
        axes.semilogx(WAISTS_UM, rates, marker=marker, markersize=4, color=colour, label=name)
    labels = [f"{waist:g}\n{radius:.2f}" for waist, radius in zip(WAISTS_UM, sweep.radii, strict=True)]
    axes.set_xticks(WAISTS_UM, labels)
    axes.minorticks_off()
    axes.set(xlabel="Beam waist, µm\nRadius at the users, m", ylabel="Sum rate, Mb/s", ylim=(0, None))
    axes.legend()


def _plot_schemes(schemes: SchemeComparison, figure: Figure) -> None:
    full_use_axes, allocated_axes = figure.subplots(1, 2, sharey=True)
    curves = _label_error_free_rates(schemes)
    curves[f"ZF, bias and {100 * schemes.room.channel_error:g}% channel error"] = schemes.impaired_zf
    for (label, rates), colour in zip(curves.items(), (BLUE, GREY, GREEN, ORANGE), strict=True):
        full_use_axes.ecdf(rates, color=colour, label=label)
    for (scheme, methods), colour in zip(schemes.allocated.items(), (BLUE, ORANGE), strict=True):
        for (method, rates), line in zip(methods.items(), ("-", "--"), strict=True):
            allocated_axes.ecdf(rates, color=colour, linestyle=line, label=f"{scheme}, {method}")
    full_use_axes.set(title="Every stream in full use", ylabel="Cumulative fraction of rooms")
    allocated_axes.set(title="After allocation")
    for axes in (full_use_axes, allocated_axes):
        axes.set(xlabel="Sum rate, Mb/s", xlim=(0, None))
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2, fontsize="small")
