"""The HTML page of a link simulation."""

from functools import partial

from owc_embed.common.files import LINK_REPORT_GENERATOR
from owc_embed.report.page import Block, Heading, Paragraph, Plot, Table, render_page
from owc_embed.report.plotting import render_figure
from owc_embed.tasks.link import plots as link_plots
from owc_embed.tasks.link.results import LinkReport
from owc_embed.tasks.link.summary import COLUMN_LABELS, describe_simulation, format_metrics, list_findings


def render_link_page(report: LinkReport) -> bytes:
    snr = f"{report.operating_snr_db:g} dB"
    bias = f"{report.link.bias:g}"
    plots = (
        (
            "BER against SNR",
            link_plots.plot_ber_by_snr,
            f"At a bias of {bias}. Es is the mean energy of a data carrier before clipping and the channel. Both "
            "transmitters get the same payloads and noise. The receiver finds each frame and estimates the channel.",
        ),
        (
            "BER against bias",
            link_plots.plot_ber_by_bias,
            f"At {snr}. Theory models distortion as Gaussian noise. Rare clipping events cause error bursts, so the "
            "simulated BER exceeds theory where they dominate.",
        ),
        (
            "Constellation",
            link_plots.plot_constellations,
            f"After the equaliser, at {snr} and a bias of {bias}, on the carriers with the most bits.",
        ),
        (
            "Spectrum",
            link_plots.plot_spectrum,
            f"At the DAC, without the bias, and with the noise for {snr}. 0 dB is the unclipped signal's mean density.",
        ),
        (
            "Peak-to-average power ratio",
            link_plots.plot_papr_ccdf,
            "Of each symbol before bias and clipping, without oversampling. Theory assumes independent samples.",
        ),
    )
    blocks: list[Block] = [
        Paragraph(describe_simulation(report)),
        Table(["", *COLUMN_LABELS], format_metrics(report)),
        *map(Paragraph, list_findings(report)),
    ]
    if report.packets:
        name = "Packet error rate and goodput"
        caption = (
            f"Consecutive packets through the generated C transmitter and receiver, at a bias of {bias}. Points on the "
            "lower axis lost no packet. Goodput counts delivered payload bits."
        )
        figure = render_figure(partial(link_plots.plot_packets, report, report.packets))
        blocks += [Heading(name), Plot(figure, name, caption)]
    for name, plot_function, caption in plots:
        blocks += [Heading(name), Plot(render_figure(partial(plot_function, report)), name, caption)]
    return render_page(f"Simulation of {report.name}", blocks, LINK_REPORT_GENERATOR)
