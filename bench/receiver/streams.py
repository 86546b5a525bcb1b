"""Simulated packets. The channel is computed once without noise, and each trial adds new noise."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from owc_embed.ofdm.channel import Channel, compute_noise_std
from owc_embed.ofdm.link import LinkConfig, load_link
from owc_embed.ofdm.packet.transmitter import PacketTransmitter

ADC_CODES = 4096
RMS_FRACTION = 0.1
_NOISELESS_SNR_DB = 200


def create_link(fft_size: int, fec: str, **settings: object) -> LinkConfig:
    return load_link({"fft": fft_size, "qam": 16, "packet": {"fec": fec}, **settings})


@dataclass(frozen=True)
class PacketStream:
    link: LinkConfig
    payloads: list[bytes]
    samples: NDArray[np.float32]  # in ADC codes, not rounded

    def add_noise(self, snr_db: float, generator: np.random.Generator) -> NDArray[np.uint16]:
        std = ADC_CODES * RMS_FRACTION * compute_noise_std(self.link.transmitter, snr_db)
        noise = generator.standard_normal(len(self.samples), np.float32) * np.float32(std)
        return np.rint(self.samples + noise).clip(0, ADC_CODES - 1).astype(np.uint16)


def simulate_packets(
    link: LinkConfig, count: int, byte_count: int, clock_offset_ppm: float, is_consecutive: bool = False
) -> PacketStream:
    """Unless `is_consecutive`, each packet follows an idle gap and has a random fractional delay."""
    generator = np.random.default_rng(0)
    transmitter = PacketTransmitter(link)
    payloads = [generator.bytes(byte_count) for _ in range(count)]
    packets = [transmitter.transmit(payload) for payload in payloads]
    parts = []
    for codes in [np.concatenate(packets)] if is_consecutive else packets:
        delay = 0.3 if is_consecutive else generator.uniform(0, link.transmitter.fft)
        settings = {"delay": delay, "clock_offset_ppm": clock_offset_ppm, "adc_rms_fraction": RMS_FRACTION}
        padded = np.concatenate([codes, transmitter.generate_idle_symbols(1)])
        parts.append(Channel.from_settings(settings).capture_codes(padded, link.transmitter, _NOISELESS_SNR_DB, 16))
    return PacketStream(link, payloads, np.concatenate(parts) * np.float32(ADC_CODES / 2**16))
