"""The text of a link simulation's report, shared by the terminal summary and the HTML page."""

from collections.abc import Iterator

from rich.table import Table

from owc_embed.report.terminal import create_console, format_count
from owc_embed.tasks.link.results import TARGET_PER, LinkReport, PacketCurve

FLOAT_LABEL = "Floating point"
FIXED_LABEL = "Fixed point"
THEORY_LABEL = "Theory"
COLUMN_LABELS = (FLOAT_LABEL, FIXED_LABEL, THEORY_LABEL)


def print_link_summary(report: LinkReport) -> None:
    console = create_console()
    table = Table("", box=None)
    for heading in COLUMN_LABELS:
        table.add_column(heading, justify="right", no_wrap=True)
    for row in format_metrics(report):
        table.add_row(*row)
    console.print(f"{report.name}: {describe_simulation(report)}\n", soft_wrap=True)
    console.print(table)
    console.print(
        "", *list_findings(report), *([f"Wrote {report.out}"] if report.out else []), sep="\n", soft_wrap=True
    )


def describe_simulation(report: LinkReport) -> str:
    link = report.link
    mapping = f"{link.qam}-QAM" if link.qam else f"up to {format_count(link.max_carrier_bits, 'bit')}"
    rate_text = ""
    if link.sample_rate:
        bit_rate = 8 * link.payload_bytes * link.sample_rate / (link.fft + link.cyclic_prefix)
        rate_text = f", {bit_rate / 1e6:,.4g} Mb/s within a frame"
    return (
        f"FFT {link.fft}, {mapping} on {format_count(link.data_carriers, 'carrier')}, "
        f"prefix {link.cyclic_prefix}, {link.dac_bits}-bit DAC, bias {link.bias:g} of {link.full_scale:g}{rate_text}.\n"
        f"Simulated {report.bits:,} bits per point, in {format_count(report.frames, 'frame')} of "
        f"{format_count(report.frame_symbols, 'symbol')}, with seed {report.seed}."
    )


def format_metrics(report: LinkReport) -> list[list[str]]:
    """Returns a row for each metric: its name, then a value for each of COLUMN_LABELS."""
    snr = f"{report.operating_snr_db:g} dB"
    columns = (report.floating_point, report.fixed_point, report.theory)
    rows = (
        (f"SNR for BER {report.target_ber:g}, dB", [column.required_snr_db for column in columns], ".2f"),
        (f"BER at {snr}", [column.ber for column in columns], ".1e"),
        (f"Best bias at {snr}", [column.best_bias for column in columns], ".2f"),
        ("Clipped samples", [column.clipped_fraction for column in columns], ".3%"),
        ("Signal to distortion at the DAC, dB", [column.sdr_db for column in columns], ".1f"),
        ("PAPR that 1% of symbols exceed, dB", [column.papr_db for column in columns], ".1f"),
    )
    return [[name, *(_format_metric(value, spec) for value in values)] for name, values, spec in rows]


def _format_metric(value: float | None, format_spec: str) -> str:
    return "n/a" if value is None else "0" if value == 0 else format(value, format_spec)


def convert_goodput(report: LinkReport, curve: PacketCurve) -> tuple[list[float], str]:
    """Returns the goodput at each SNR, and its unit."""
    rate = report.link.sample_rate
    scale = rate / 1e6 if rate else 1
    return [scale * bits for bits in curve.goodput_bits_per_sample], "Mb/s" if rate else "bits per sample"


def _describe_packets(report: LinkReport, curve: PacketCurve, byte_count: int) -> str:
    goodputs, unit = convert_goodput(report, curve)
    if curve.required_snr_db is None:
        loss_text = f"the simulated SNRs do not bracket a loss of {TARGET_PER:.0%}"
    else:
        loss_text = f"{TARGET_PER:.0%} are lost at {curve.required_snr_db:.1f} dB"
    return (
        f"Packets of {format_count(byte_count, 'byte')}, FEC {curve.fec}, through the generated C: {loss_text}. "
        f"Goodput up to {max(goodputs):,.3g} {unit}; {curve.corrupt_packets:,} delivered corrupt."
    )


def list_findings(report: LinkReport) -> Iterator[str]:
    target = f"BER {report.target_ber:g}"
    fixed_point = report.fixed_point
    if bias_target := report.replaced_bias_target:
        yield (
            f"The adaptive bias was not simulated. These figures are for a fixed bias of {report.link.bias:g}, from "
            f"Bussgang's theory for BER {bias_target.ber:g} and a margin of {bias_target.snr_margin_db:g} dB. "
            "`train --task dc-bias` reports the gain of the adaptive bias."
        )
    if report.fixed_point_loss_db is None:
        yield f"The fixed-point loss is unknown, because the simulated SNRs do not bracket {target}."
    else:
        yield f"Fixed point costs {report.fixed_point_loss_db:z.2f} dB at {target}."
    if fixed_point.best_bias is None:
        ber, bias = min(zip(fixed_point.by_bias.ber, fixed_point.by_bias.bias, strict=True))
        yield f"The simulated biases do not bracket {target}. The minimum BER is {ber:.1e}, at a bias of {bias:g}."
    else:
        yield f"The best bias is the minimum bias, and so the minimum optical power, that reaches {target}."
    if (fraction := report.link.energy_beyond_prefix) > 1e-4:
        yield f"{fraction:.2%} of the channel's energy falls outside the prefix. Theory omits that interference."
    if fixed_point.lost_frames:
        lost_frames = format_count(fixed_point.lost_frames, "fixed-point frame")
        yield f"The receiver missed {lost_frames} in total; half of their bits count as errors."
    if report.added_preamble:
        added_symbols = format_count(report.added_preamble, "training symbol")
        yield f"This link has no preamble, so the simulation added {added_symbols}."
    if packets := report.packets:
        yield from (_describe_packets(report, curve, packets.byte_count) for curve in packets.curves)
