"""Turns a file into the waveform of its packets, with the generated C transmitter."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.files import check_not_input, read_file
from owc_embed.common.parallel import ProgressCallback
from owc_embed.components.transmitter.packets.compiled import CompiledPacketTransmitter
from owc_embed.ofdm.channel import parse_sample_rate
from owc_embed.ofdm.link import load_link
from owc_embed.ofdm.packet.format import PacketFormat
from owc_embed.tasks.transfer.results import EncodeResult
from owc_embed.tasks.transfer.segments import count_segments, split_file
from owc_embed.waveforms.writing import WaveformWriter

_LEADING_IDLE_SYMBOLS = 4  # in which the receiver's filters settle


def encode_file(
    link_source: object, path: Path, out: Path, compiler: str | None, force: bool, progress: ProgressCallback
) -> EncodeResult:
    link = load_link(link_source)
    options = PacketFormat.from_link(link).options
    writer = WaveformWriter(out, link.transmitter.dac_bits, parse_sample_rate(link.channel), force)
    for destination in writer.list_paths():
        check_not_input(destination, link_source, path)
    writer.check_destinations()
    content = read_file(path)
    packet_count = count_segments(len(content), options.max_bytes)
    transmitter = CompiledPacketTransmitter(link, compiler)
    sample_count = 0

    def generate_chunks() -> Iterator[NDArray[np.uint16]]:
        nonlocal sample_count
        for index, payload in enumerate(split_file(content, options.max_bytes)):
            lead = transmitter.generate_idle_symbols(_LEADING_IDLE_SYMBOLS) if index == 0 else np.zeros(0, np.uint16)
            chunk = np.concatenate([lead, transmitter.transmit(payload), transmitter.generate_idle_symbols(1)])
            sample_count += len(chunk)
            progress("Encoding", index + 1, packet_count)
            yield chunk

    writer.write_codes(generate_chunks())
    return EncodeResult(
        files=list(map(str, writer.list_paths())),
        byte_count=len(content),
        packet_count=packet_count,
        sample_count=sample_count,
        sample_rate=writer.sample_rate,
        fec=options.fec[0],
    )
