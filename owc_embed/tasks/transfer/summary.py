"""The text of `encode` and `decode`, shared by the terminal and the HTML page."""

from collections import Counter
from collections.abc import Iterator

from owc_embed.common.errors import format_option
from owc_embed.report.terminal import create_console, format_count
from owc_embed.tasks.transfer.results import DecodeResult, EncodeResult

FATE_LABELS = {"ok": "received", "lost_header": "lost header", "failed_crc": "failed CRC", "truncated": "truncated"}
_MAX_LISTED_RANGES = 20


def print_encode_summary(result: EncodeResult) -> None:
    text = (
        f"Encoded {format_count(result.byte_count, 'byte')} as {format_count(result.packet_count, 'packet')} "
        f"(FEC {result.fec}) in {result.sample_count:,} samples"
    )
    if result.sample_rate:
        text += f", {result.sample_count / result.sample_rate:.3g} s at {_format_rate(result.sample_rate)}"
    create_console().print(f"{text}.", f"Wrote {' and '.join(result.files)}", sep="\n", soft_wrap=True)


def print_decode_summary(result: DecodeResult) -> None:
    lines = list(describe_reception(result))
    if paths := [path for path in (result.out, result.report) if path]:
        lines.append(f"Wrote {' and '.join(paths)}")
    create_console().print(*lines, sep="\n", soft_wrap=True)


def describe_reception(result: DecodeResult) -> Iterator[str]:
    if not result.sample_rate:
        rate_text = "assumed to be at the link's sample rate"
    elif not result.link_sample_rate:
        rate_text = f"at {_format_rate(result.sample_rate)}, assumed to be the link's sample rate"
    else:
        rate_text = f"at {_format_rate(result.sample_rate)}; the link's rate is {_format_rate(result.link_sample_rate)}"
    yield f"{result.capture} ({result.column}): {format_count(result.sample_count, 'sample')}, {rate_text}."
    counts = Counter[str](packet.fate for packet in result.packets)
    if count_texts := [f"{counts[fate]:,} {label}" for fate, label in FATE_LABELS.items() if fate in counts]:
        yield f"Packets: {', '.join(count_texts)}."
    if result.snr_db is not None:
        yield f"Median SNR {result.snr_db:.1f} dB, clock offset {result.clock_offset_ppm:+z.1f} ppm."
    if foreign_count := sum(packet.fate == "ok" and packet.packet_index is None for packet in result.packets):
        yield f"Ignored {format_count(foreign_count, 'packet')} of another file or protocol."
    if result.byte_count is not None:
        yield f"The file is complete: {format_count(result.byte_count, 'byte')} with the correct checksum."


def describe_failure(result: DecodeResult, max_ranges: int | None = _MAX_LISTED_RANGES) -> str:
    if result.packet_count is None:
        if any(packet.fate == "ok" for packet in result.packets):
            return "No packet has the file header that `encode` writes."
        if any(packet.fec for packet in result.packets):
            return "No packet passed its CRC. Lower the QAM order or select a stronger packet.fec."
        remedy = format_option("sample_rate") if result.link_sample_rate else "channel.sample_rate"
        if result.packets:
            return (
                f"Found no packet with a valid header, after {format_count(len(result.packets), 'preamble')}. "
                f"Check that packet.fec, packet.max_bytes and [transmitter] match the sender's, and check {remedy}."
            )
        return f"Found no packet. Check that the link matches the transmitter's, and check {remedy}."
    ranges = result.missing_ranges
    if not ranges:
        return "All packets arrived, but the file's checksum is wrong."
    missing_count = sum(last - first + 1 for first, last in ranges)
    texts = [str(first) if first == last else f"{first}-{last}" for first, last in ranges[:max_ranges]]
    if len(texts) < len(ranges):
        texts.append(f"and {len(ranges) - len(texts):,} more ranges")
    return f"Missing {missing_count:,} of {format_count(result.packet_count, 'packet')} (from 0): {', '.join(texts)}."


def _format_rate(sample_rate: float) -> str:
    return f"{sample_rate / 1e6:,.6g} MS/s" if round(sample_rate) >= 1e6 else f"{sample_rate / 1e3:.6g} kS/s"
