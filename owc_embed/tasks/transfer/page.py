"""The HTML page of `decode`."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from owc_embed.common.files import DECODE_REPORT_GENERATOR
from owc_embed.ofdm import qam
from owc_embed.report.page import Block, Heading, Paragraph, Table, render_page
from owc_embed.report.plotting import BLACK, BLUE, GREY, ORANGE, create_plot_block
from owc_embed.report.terminal import format_count
from owc_embed.tasks.transfer.diagnostics import CarrierDiagnostics
from owc_embed.tasks.transfer.results import DecodeResult, PacketRecord
from owc_embed.tasks.transfer.summary import FATE_LABELS, describe_failure, describe_reception

_MAX_MARKED_BITS = 6  # larger constellations get no ideal points
_PACKET_HEADINGS = ("First sample", "Fate", "Index", "Bytes", "QAM", "FEC", "SNR, dB", "Clock, ppm")
_MARKERS = {"ok": (".", BLUE), "failed_crc": ("x", ORANGE), "truncated": ("+", BLACK)}


def render_decode_page(result: DecodeResult, diagnostics: CarrierDiagnostics | None) -> bytes:
    blocks: list[Block] = list(map(Paragraph, describe_reception(result)))
    if not result.is_complete:
        blocks.insert(0, Paragraph(f"The file is incomplete. {describe_failure(result, None)}"))
    if diagnostics:
        caption = (
            f"From the floating-point receiver, on {format_count(diagnostics.packet_count, 'packet')}. The "
            "constellation is after the equaliser, on the carriers with the most bits."
        )
        title = "Constellation and SNR by carrier"
        blocks += [Heading(title), create_plot_block(title, partial(_plot_carriers, diagnostics), caption)]
    if result.packets:
        title = "SNR and clock offset by packet"
        caption = "From the generated C receiver. The offset is positive if the transmitter's clock is faster."
        blocks += [Heading(title), create_plot_block(title, partial(_plot_packets, result), caption)]
        blocks += [Heading("Packets"), Table(_PACKET_HEADINGS, list(map(_format_packet, result.packets)))]
    return render_page(f"Decoding of {result.capture}", blocks, DECODE_REPORT_GENERATOR)


def _format_packet(packet: PacketRecord) -> list[str]:
    cells = (
        (packet.start_sample, ","),
        (FATE_LABELS[packet.fate], ""),
        (packet.packet_index, ""),
        (packet.byte_count, ","),
        (packet.qam, ""),
        (packet.fec, ""),
        (packet.snr_db, ".1f"),
        (packet.clock_offset_ppm, "+z.1f"),
    )
    return ["" if value is None else format(value, format_spec) for value, format_spec in cells]


def _plot_carriers(diagnostics: CarrierDiagnostics, figure: Figure) -> None:
    constellation_axes, snr_axes = figure.subplots(1, 2)
    points = diagnostics.points
    ideal = qam.compute_grid(diagnostics.carrier_bits) / qam.compute_rms_level(diagnostics.carrier_bits)
    limit = ideal.real.max() * (1 + 2 / len(np.unique(ideal.real)))
    constellation_axes.plot(
        points.real, points.imag, ".", color=BLUE, alpha=0.5, markersize=2.5, markeredgewidth=0, rasterized=True
    )
    if diagnostics.carrier_bits <= _MAX_MARKED_BITS:
        constellation_axes.plot(ideal.real, ideal.imag, "+", color=BLACK, markersize=5)
    constellation_axes.set(xlabel="I", ylabel="Q", xlim=(-limit, limit), ylim=(-limit, limit), aspect="equal")
    constellation_axes.grid(False)
    snr_axes.plot(diagnostics.carriers, diagnostics.snr_db, ".", color=BLUE)
    snr_range = (min(diagnostics.snr_db.min() - 3, 0), diagnostics.snr_db.max() + 3)
    snr_axes.set(xlabel="Carrier", ylabel="Es/N0 (dB)", ylim=snr_range)


def _plot_packets(result: DecodeResult, figure: Figure) -> None:
    snr_axes, clock_axes = figure.subplots(2, sharex=True)
    for fate, (marker, color) in _MARKERS.items():
        if packets := [packet for packet in result.packets if packet.fate == fate]:
            starts, snrs_db, offsets = np.array([(p.start_sample, p.snr_db, p.clock_offset_ppm) for p in packets]).T
            snr_axes.plot(starts, snrs_db, marker, color=color, label=FATE_LABELS[fate], rasterized=True)
            clock_axes.plot(starts, offsets, marker, color=color, rasterized=True)
    if lost_starts := [packet.start_sample for packet in result.packets if packet.fate == "lost_header"]:
        transform = snr_axes.get_xaxis_transform()
        snr_axes.vlines(lost_starts, 0, 1, GREY, transform=transform, label=FATE_LABELS["lost_header"], rasterized=True)
    for axes in (snr_axes, clock_axes):
        axes.margins(y=0.3)
    snr_axes.set_ylabel("Es/N0 (dB)")
    clock_axes.set(xlabel="Sample of the capture", ylabel="Clock offset (ppm)", xlim=(0, result.sample_count))
    figure.legend(loc="outside upper center", ncols=len(FATE_LABELS))
