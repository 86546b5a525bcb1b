"""Builds a receiver's C artifact, after checking the integer model against the float reference."""

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.common.errors import VerificationError
from owc_embed.components.receiver.generate import describe_receiver, generate_receiver_c
from owc_embed.components.receiver.metadata import ReceiverMetadata
from owc_embed.components.receiver.runner import encode_records
from owc_embed.components.receiver.streams import StreamGenerator
from owc_embed.ofdm.link import LinkConfig
from owc_embed.ofdm.packet.events import PacketEvent
from owc_embed.ofdm.packet.format import PacketFormat, PacketHeader
from owc_embed.ofdm.packet.integer_model import IntegerReceiver
from owc_embed.ofdm.packet.reference import ReferenceReceiver
from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.macros import record_macros

_SNR_ERROR_BOUND_DB = 1.0


def build_receiver_artifact(link: LinkConfig, options: CodegenOptions) -> Artifact[ReceiverMetadata]:
    packet_format = PacketFormat.from_link(link)
    config = link.transmitter
    streams = StreamGenerator(link)
    typical = streams.generate_typical()
    impaired = streams.generate_impaired()
    codes = np.concatenate([typical, impaired, streams.generate_corrupt()])
    events = IntegerReceiver(link).receive(codes)
    header = PacketHeader(streams.typical_bytes, config.first_qam, packet_format.options.fec[0])
    metadata = ReceiverMetadata(
        summary=describe_receiver(packet_format),
        fft=config.fft,
        symbol_samples=config.symbol_samples,
        packet_bytes=header.byte_count,
        packet_symbols=packet_format.count_symbols(header),
        snr_error_db=_compare_with_reference(link, impaired),
        snr_error_bound_db=_SNR_ERROR_BOUND_DB,
    )
    vectors: dict[str, NDArray] = {"codes": codes, "records": encode_records(events)}
    artifact = Artifact(
        options.name, "receiver", options.cpu.name, generate_receiver_c(link, options), metadata, vectors
    )
    macros = {
        "FFT_SIZE": config.fft,
        "SYMBOL_SAMPLES": config.symbol_samples,
        "ADC_BITS": link.receiver.adc_bits,
        "MAX_BYTES": packet_format.options.max_bytes,
    }
    return record_macros(artifact, {f"{options.name.upper()}_{macro}": value for macro, value in macros.items()})


def _compare_with_reference(link: LinkConfig, codes: NDArray[np.uint16]) -> float:
    """Returns the median difference between both models' SNRs. Raises unless they mostly read the same headers."""
    actual = _list_packets(IntegerReceiver(link).receive(codes))
    expected = _list_packets(ReferenceReceiver(link).receive(codes))
    tolerance = link.transmitter.fft // 4
    errors = [
        abs(event.snr_db - other.snr_db)
        for event in expected
        for other in actual
        if abs(event.start_sample - other.start_sample) <= tolerance
        and (event.byte_count, event.qam, event.fec) == (other.byte_count, other.qam, other.fec)
    ]
    if 2 * len(errors) <= len(expected):
        raise VerificationError(
            f"The integer model reads {len(errors)} of the {len(expected)} headers that the float reference reads. "
            "Check the link's carriers, gains and bias."
        )
    error = float(np.median(errors))
    if error > _SNR_ERROR_BOUND_DB:
        raise VerificationError(
            f"The integer model's SNR differs from the float reference's by {error:.1f} dB; "
            f"the error bound is {_SNR_ERROR_BOUND_DB:.1f}."
        )
    return error


def _list_packets(events: list[PacketEvent]) -> list[PacketEvent]:
    return [event for event in events if event.fate != "lost_header"]
