"""Simulated ADC streams that verify a receiver."""

import numpy as np
from numpy.typing import NDArray

from owc_embed.ofdm.channel import Channel
from owc_embed.ofdm.link import LinkConfig
from owc_embed.ofdm.packet.transmitter import PacketTransmitter

_MAX_TYPICAL_BYTES = 1500
_SHORT_BYTES = 24
_CLEAN_SNR_DB = 45
_NOISY_SNR_DB = 20
_LOW_SNR_DB = 7
_CLEAN_CHANNEL = {"delay": 0.3, "clock_offset_ppm": 10}
_IMPAIRED_CHANNEL = {
    "sample_rate": 1e6,
    "delay": 5.6,
    "clock_offset_ppm": -80,
    "flicker_amplitude": 8,
    "led_cutoff": 2e5,
    "adc_rms_fraction": -0.03,
}


class StreamGenerator:
    """The same link always gives the same streams."""

    def __init__(self, link: LinkConfig) -> None:
        self._link = link
        self._transmitter = PacketTransmitter(link)
        self._format = self._transmitter.format
        self._random = np.random.default_rng(0)
        self.typical_bytes = min(self._format.options.max_bytes, _MAX_TYPICAL_BYTES)

    def generate_typical(self) -> NDArray[np.uint16]:
        """One packet of `typical_bytes` at the link's first settings, from sample 0, and then an idle symbol."""
        return self._capture_codes([self._create_packet(self.typical_bytes)], _CLEAN_CHANNEL, _CLEAN_SNR_DB)

    def generate_short_packets(self) -> NDArray[np.uint16]:
        """One packet for each decoder that the link lists."""
        codes = {code.partition("-")[0]: code for code in reversed(self._format.options.fec)}.values()
        packets = [self._create_packet(_SHORT_BYTES, code) for code in codes]
        return self._capture_codes(packets, _CLEAN_CHANNEL, _CLEAN_SNR_DB)

    def generate_impaired(self) -> NDArray[np.uint16]:
        """Consecutive packets of every code and QAM order, through a channel with most impairments."""
        packets = [self._create_packet(300, code) for code in self._format.list_decodable_codes()]
        for order in self._format.list_qam_orders():
            packets += [
                self._create_packet(_SHORT_BYTES, code, order) for code in ("none", self._format.options.fec[0])
            ]
        return self._capture_codes(packets, _IMPAIRED_CHANNEL, _NOISY_SNR_DB)

    def generate_corrupt(self) -> NDArray[np.uint16]:
        """Packets that are truncated, noisy or without a header, or that saturate the FFT."""
        symbol_samples = self._format.config.symbol_samples
        preamble_samples = self._format.preamble_symbols * symbol_samples
        data_start = preamble_samples + self._format.header_symbols * symbol_samples
        packet = self._create_packet(self.typical_bytes)
        idle = self._transmitter.generate_idle_symbols(self._format.header_symbols + 1)
        parts = [packet[: data_start + 7], packet[:preamble_samples], idle, self._create_packet(0)]
        noisy = self._capture_codes([self._create_packet(_SHORT_BYTES)], _CLEAN_CHANNEL, _LOW_SNR_DB)
        saturated = self._capture_codes([self._create_packet(300)], _CLEAN_CHANNEL, _CLEAN_SNR_DB)
        times = np.arange(data_start, len(saturated))
        tone = 2**self._link.receiver.adc_bits * (0.5 + 0.49 * np.sin(0.7 * times))
        saturated[times] = np.where(
            times % (2 * symbol_samples) < symbol_samples, tone, self._random.integers(65536, size=len(times))
        )
        return np.concatenate([self._capture_codes(parts, _CLEAN_CHANNEL, _CLEAN_SNR_DB), noisy, saturated])

    def _create_packet(self, byte_count: int, fec: str | None = None, qam: int | None = None) -> NDArray[np.uint16]:
        payload = self._random.bytes(min(byte_count, self._format.options.max_bytes))
        return self._transmitter.transmit(payload, fec, qam)

    def _capture_codes(self, parts: list[NDArray], settings: dict[str, float], snr_db: float) -> NDArray[np.uint16]:
        codes = np.concatenate([*parts, self._transmitter.generate_idle_symbols(1)])
        return Channel.from_settings(settings).capture_codes(
            codes, self._link.transmitter, snr_db, self._link.receiver.adc_bits, self._random
        )
