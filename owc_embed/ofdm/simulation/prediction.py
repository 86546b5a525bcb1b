"""Applies the closed forms of `ofdm.theory` to one link."""

import numpy as np

from owc_embed.ofdm import theory
from owc_embed.ofdm.channel import Channel, compute_noise_std
from owc_embed.ofdm.waveform import WaveformConfig


class LinkTheory:
    """Assumes a known channel, white Gaussian distortion, and a prefix that covers the channel.

    A `bias` of None selects a link without clipping or LED saturation.
    """

    def __init__(self, config: WaveformConfig, channel: Channel) -> None:
        self._config = config
        self._channel = channel
        carriers = list(config.data_carriers)
        self._bits = config.get_carrier_bits(config.first_qam)
        self._energies = config.fft * config.amplitudes[carriers] ** 2
        self._power_gains = np.abs(channel.compute_frequency_response(config.fft)[carriers]) ** 2

    def compute_distortion(self, bias: float | None) -> theory.BussgangModel:
        if bias is None:
            return theory.BussgangModel(1.0, 0.0, 0.0)
        if self._channel.led_saturation is None:
            return theory.compute_clipping_model(bias, self._config.full_scale)
        return theory.compute_bussgang_model(
            lambda x: self._channel.compute_optical_power((x + bias).clip(0, self._config.full_scale))
        )

    def compute_ber(self, snr_db: float, bias: float | None) -> float:
        curve = self.compute_distortion(bias)
        noise = curve.distortion * self._power_gains + compute_noise_std(self._config, snr_db) ** 2
        return theory.compute_mean_ber(self._bits, curve.alpha**2 * self._energies * self._power_gains / noise)

    def compute_required_snr_db(self, bias: float | None, ber: float = theory.TARGET_BER) -> float | None:
        return theory.find_threshold_crossing(lambda snr_db: self.compute_ber(snr_db, bias), ber, *theory.SNR_RANGE_DB)

    def find_minimum_bias(self, snr_db: float) -> float | None:
        best = min(np.linspace(0, self._config.full_scale, 41), key=lambda bias: self.compute_ber(snr_db, bias))
        return theory.find_threshold_crossing(
            lambda bias: self.compute_ber(snr_db, bias), theory.TARGET_BER, 0.0, float(best)
        )
