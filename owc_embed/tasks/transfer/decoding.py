"""Turns a capture back into a file, with the generated C receiver."""

import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.files import FileFormat, check_destination, check_identical, check_not_input, write_files
from owc_embed.common.parallel import ProgressCallback
from owc_embed.components.receiver.compiled import CompiledReceiver
from owc_embed.ofdm.channel import parse_sample_rate
from owc_embed.ofdm.link import LinkConfig, load_link
from owc_embed.ofdm.packet.events import PacketEvent
from owc_embed.ofdm.packet.format import PacketFormat
from owc_embed.ofdm.packet_options import ReceiverOptions
from owc_embed.tasks.transfer.diagnostics import measure_carriers
from owc_embed.tasks.transfer.front_end import FrontEnd
from owc_embed.tasks.transfer.results import DecodeResult, IncompleteFileError, PacketRecord
from owc_embed.tasks.transfer.segments import PartialFile, Reassembler, SegmentHeader
from owc_embed.tasks.transfer.summary import describe_failure
from owc_embed.waveforms.capture import CHUNK_SAMPLES, Capture
from owc_embed.waveforms.options import CaptureOptions
from owc_embed.waveforms.reading import open_capture

_ADC_BITS = 16  # the capture is already quantised, so the conversion must add no noise
_TRAILING_SYMBOLS = 2  # appended to the capture, so that the receiver finishes a packet at its very end
_MAX_OVERSAMPLING = 20_000  # the resampling filter's length is proportional to it


def decode_capture(
    link_source: object,
    capture_source: object,
    out: Path,
    report: Path | None,
    options: CaptureOptions,
    compiler: str | None,
    force: bool,
    progress: ProgressCallback,
) -> DecodeResult:
    """Writes `out` only if the whole file arrived, and raises IncompleteFileError otherwise. Always writes `report`."""
    link = replace(load_link(link_source), receiver=ReceiverOptions(adc_bits=_ADC_BITS))
    packet_format = PacketFormat.from_link(link)
    link_rate = parse_sample_rate(link.channel)
    if options.sample_rate and not link_rate:
        raise OwcError(f"{format_option('sample_rate')} requires the transmitter's rate: set channel.sample_rate.")
    _check_destinations(out, report, force, link_source, capture_source)
    with open_capture(capture_source, options, progress) as capture, tempfile.TemporaryFile() as spool_file:
        capture_rate = options.sample_rate or capture.sample_rate
        step = _compute_step(capture, capture_rate, link_rate, packet_format)
        front_end = FrontEnd(capture, step, link.receiver.adc_bits, spool_file, progress)
        events = _receive_packets(link, front_end, compiler, progress)
        diagnostics = measure_carriers(link, front_end, events) if report else None
    reassembler = Reassembler()
    headers = [reassembler.add_payload(event.payload or b"") for event in events]
    file = reassembler.select_file()
    content = file.assemble_content() if file else None
    measured = [event for event in events if event.fate == "ok"] or [event for event in events if event.fec]
    result = DecodeResult(
        is_complete=content is not None,
        out=None if content is None else str(out),
        report=None if report is None else str(report),
        byte_count=None if content is None else len(content),
        packet_count=file.packet_count if file else None,
        missing_ranges=file.list_missing_ranges() if file else [],
        capture=capture.source,
        column=capture.column.name,
        sample_count=capture.column.length,
        sample_rate=capture_rate,
        link_sample_rate=link_rate,
        snr_db=median(event.snr_db for event in measured) if measured else None,
        clock_offset_ppm=median(event.clock_offset_ppm for event in measured) if measured else None,
        packets=[_record_packet(event, header, file, step) for event, header in zip(events, headers, strict=True)],
    )
    contents = {}
    if content is not None:
        check_identical(out, content, force)
        contents[out] = content
    if report:
        from owc_embed.tasks.transfer.page import render_decode_page  # matplotlib is slow to import

        check_destination(report, FileFormat.DECODE_REPORT, force)
        contents[report] = render_decode_page(result, diagnostics)
    write_files(contents, force=True)
    if content is None:
        raise IncompleteFileError(f"{describe_failure(result)} {out} was not written.", result.to_dict())
    return result


def _check_destinations(out: Path, report: Path | None, force: bool, *inputs: object) -> None:
    check_not_input(out, *inputs)
    check_destination(out, b"", force=True)  # whether an existing file is identical is known only after decoding
    if report is None:
        return
    if report.suffix.lower() not in (".html", ".htm") or report.resolve() == out.resolve():
        raise OwcError(f"{format_option('report')} must end in .html and differ from the output, got {report}.")
    check_not_input(report, *inputs)
    check_destination(report, FileFormat.DECODE_REPORT, force)


def _compute_step(
    capture: Capture, capture_rate: float | None, link_rate: float | None, packet_format: PacketFormat
) -> float:
    """Returns the number of captured samples for each transmitted one: 1, unless both rates are known."""
    if not capture_rate or not link_rate or abs(capture_rate / link_rate - 1) < 1e-9:
        return 1.0
    min_rate = 2 * packet_format.carriers[-1] / packet_format.config.fft * link_rate
    if not min_rate < capture_rate <= _MAX_OVERSAMPLING * link_rate:
        raise OwcError(
            f"The sample rate of {capture.source} must be in ({min_rate:g}, {_MAX_OVERSAMPLING * link_rate:g}] Hz "
            f"for this link, got {capture_rate:g}. If that is not its rate, pass {format_option('sample_rate')}."
        )
    return capture_rate / link_rate


def _receive_packets(
    link: LinkConfig, front_end: FrontEnd, compiler: str | None, progress: ProgressCallback
) -> list[PacketEvent]:
    receiver = CompiledReceiver(link, compiler)
    sample_count = front_end.sample_count + _TRAILING_SYMBOLS * link.transmitter.symbol_samples
    events = []
    for first in range(0, sample_count, CHUNK_SAMPLES):
        end = min(first + CHUNK_SAMPLES, sample_count)
        events += receiver.receive(front_end.read_codes(first, end))
        progress("Receiving", end, sample_count)
    return events


def _record_packet(
    event: PacketEvent, header: SegmentHeader | None, file: PartialFile | None, step: float
) -> PacketRecord:
    is_of_file = header and file and (header.packet_count, header.file_crc) == (file.packet_count, file.file_crc)
    has_header = event.fate != "lost_header"
    return PacketRecord(
        fate=event.fate,
        packet_index=header.packet_index if header and is_of_file else None,
        start_sample=round(event.start_sample * step),
        byte_count=event.byte_count if has_header else None,
        fec=event.fec,
        qam=event.qam,
        snr_db=event.snr_db if has_header else None,
        clock_offset_ppm=event.clock_offset_ppm if has_header else None,
    )
