"""The plots of a link simulation."""

from collections.abc import Callable
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from owc_embed.ofdm.simulation.results import LinkMetrics
from owc_embed.report.plotting import BLACK, BLUE, GREEN, GREY, ORANGE
from owc_embed.tasks.link.results import TARGET_PER, LinkReport, PacketResults
from owc_embed.tasks.link.summary import FIXED_LABEL, FLOAT_LABEL, THEORY_LABEL, convert_goodput

_CurveGetter = Callable[[LinkMetrics], tuple[list[float], list[float]]]  # returns the x and y values
_MAX_MARKED_POINTS = 64  # larger constellations get smaller dots and no ideal points


def plot_ber_by_snr(report: LinkReport, figure: Figure) -> None:
    axes = _plot_ber_curves(report, figure, lambda metrics: (metrics.by_snr.snr_db, metrics.by_snr.ber))
    curve = report.theory.by_snr
    axes.plot(curve.snr_db, curve.unclipped_ber, "--", color=GREY, label="Theory, undistorted", zorder=1.9)
    axes.set_xlabel("Es/N0 (dB)")
    _add_legend(figure)


def plot_ber_by_bias(report: LinkReport, figure: Figure) -> None:
    axes = _plot_ber_curves(report, figure, lambda metrics: (metrics.by_bias.bias, metrics.by_bias.ber))
    axes.axvline(report.link.bias, color=GREEN, linewidth=1, label="This link's bias")
    axes.set_xlabel("Bias (standard deviations)")
    _add_legend(figure)


def _plot_ber_curves(report: LinkReport, figure: Figure, get_curve: _CurveGetter) -> Axes:
    axes = figure.subplots()
    min_ber = min(0.5 / report.bits, report.target_ber / 10)
    axes.set(yscale="log", ylim=(min_ber, 1), ylabel="Bit error rate")
    x, float_bers = np.array(get_curve(report.floating_point))
    _, fixed_bers = np.array(get_curve(report.fixed_point))
    # The two curves mostly coincide, so one marker fits inside the other.
    for label, bers, marker, color, size in (
        (FLOAT_LABEL, float_bers, "o", BLUE, 9),
        (FIXED_LABEL, fixed_bers, "x", ORANGE, 5),
    ):
        axes.plot(
            x[bers > 0],
            bers[bers > 0],
            marker,
            color=color,
            markersize=size,
            markerfacecolor="none",
            label=label,
            zorder=3,
        )
    if (is_error_free := float_bers + fixed_bers == 0).any():
        y = np.full(is_error_free.sum(), min_ber)
        axes.plot(x[is_error_free], y, "v", color=GREY, clip_on=False, label="No errors")
    axes.plot(*get_curve(report.theory), color=BLACK, label=THEORY_LABEL)
    axes.axhline(report.target_ber, color=GREY, linestyle=":", linewidth=1)
    return axes


def plot_packets(report: LinkReport, packets: PacketResults, figure: Figure) -> None:
    error_axes, goodput_axes = figure.subplots(1, 2, sharex=True)
    min_rate = 0.5 / max(curve.packet_count for curve in packets.curves)
    for curve, color in zip(packets.curves, cycle((BLUE, ORANGE, GREEN, BLACK, GREY))):
        goodputs, unit = convert_goodput(report, curve)
        rates = np.maximum(curve.packet_error_rate, min_rate)
        error_axes.plot(curve.snr_db, rates, ".-", color=color, label=curve.fec, clip_on=False)
        goodput_axes.plot(curve.snr_db, goodputs, ".-", color=color)
        goodput_axes.set_ylabel(f"Goodput ({unit})")
    error_axes.axhline(TARGET_PER, color=GREY, linestyle=":", linewidth=1)
    error_axes.set(yscale="log", ylim=(min_rate, 1.1), xlabel="Es/N0 (dB)", ylabel="Packet error rate")
    goodput_axes.set_xlabel("Es/N0 (dB)")
    _add_legend(figure)


def plot_constellations(report: LinkReport, figure: Figure) -> None:
    ideal = report.theory.constellation
    limit = max(ideal.i) * (1 + 2 / len(set(ideal.i)))
    is_dense = len(ideal.i) > _MAX_MARKED_POINTS
    size = 1.6 if is_dense else 3
    panels = (
        (FLOAT_LABEL, report.floating_point.constellation, BLUE),
        (FIXED_LABEL, report.fixed_point.constellation, ORANGE),
    )
    for axes, (label, points, color) in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
        axes.plot(points.i, points.q, ".", color=color, alpha=0.6, markersize=size, markeredgewidth=0, rasterized=True)
        if not is_dense:
            axes.plot(ideal.i, ideal.q, "+", color=BLACK, markersize=5)
        axes.set(title=label, xlabel="I", xlim=(-limit, limit), ylim=(-limit, limit), aspect="equal")
        axes.grid(False)
    figure.axes[0].set_ylabel("Q")


def plot_spectrum(report: LinkReport, figure: Figure) -> None:
    axes = figure.subplots()
    link = report.link
    spectra = report.fixed_point.spectrum_db
    unit = "fraction of the sample rate" if link.sample_rate is None else "MHz"
    nyquist_frequency = 0.5 if link.sample_rate is None else link.sample_rate / 2e6
    frequencies = np.linspace(0, nyquist_frequency, len(spectra.sent))
    _plot_line_pair(axes, frequencies.tolist(), report.floating_point.spectrum_db.sent, spectra.sent)
    if link.channel_taps > 1 or link.led_saturation:
        axes.plot(frequencies, spectra.received, color=GREEN, label="After the channel")
    axes.axhline(report.noise_density_db, color=BLACK, linestyle="--", linewidth=1, label="Noise")
    axes.plot(frequencies, spectra.error, color=GREY, label="Fixed minus floating")
    axes.set(xlabel=f"Frequency ({unit})", ylabel="Power density (dB)", xlim=(0, nyquist_frequency))
    _add_legend(figure)


def plot_papr_ccdf(report: LinkReport, figure: Figure) -> None:
    axes = figure.subplots()
    min_probability = 0.5 / (report.frames * report.frame_symbols)
    papr_db = report.theory.by_papr.papr_db
    ccdfs = [metrics.by_papr.ccdf for metrics in (report.floating_point, report.fixed_point, report.theory)]
    axes.set(yscale="log", ylim=(min_probability, 1.3), xlabel="Peak over mean power (dB)")
    axes.set_ylabel("Fraction of symbols above")
    _plot_line_pair(axes, papr_db, ccdfs[0], ccdfs[1])
    axes.plot(papr_db, ccdfs[2], "--", color=BLACK, label=THEORY_LABEL)
    probabilities = np.array(ccdfs)
    transition = np.array(papr_db)[((probabilities < 0.99) & (probabilities > min_probability)).any(axis=0)]
    axes.set_xlim(transition[0] - 1, transition[-1] + 0.5)
    _add_legend(figure)


def _plot_line_pair(axes: Axes, x: list[float], float_values: list[float], fixed_values: list[float]) -> None:
    """The two lines mostly coincide, so the narrow one is drawn over the wide one."""
    axes.plot(x, float_values, color=BLUE, linewidth=5, alpha=0.3, label=FLOAT_LABEL)
    axes.plot(x, fixed_values, color=ORANGE, linewidth=1.2, label=FIXED_LABEL)


def _add_legend(figure: Figure) -> None:
    figure.legend(loc="outside upper center", ncols=5)
