"""The floating-point transmitter, which the integer model approximates."""

import numpy as np
from numpy.typing import NDArray

from owc_embed.ofdm import qam
from owc_embed.ofdm.adaptive.features import compute_block_features
from owc_embed.ofdm.transmitter import NumpyTransmitter
from owc_embed.ofdm.waveform import get_pilot_points


class FloatTransmitter(NumpyTransmitter):
    """Its DAC codes are clipped, but not rounded."""

    def modulate_points(self, points: NDArray[np.int64]) -> NDArray[np.float64]:
        """Returns samples in standard deviations."""
        config = self.config
        spectrum = np.zeros((len(points), config.fft // 2), complex)
        spectrum[:, list(config.data_carriers)] = qam.get_point_table()[points]
        spectrum[:, list(config.pilots)] = qam.get_point_table()[get_pilot_points(config)]
        spectrum *= config.amplitudes
        return np.fft.irfft(spectrum, config.fft, norm="forward")  # supplies the Hermitian half

    def convert_to_codes(self, signal: NDArray[np.float64], biases: NDArray | None = None) -> NDArray[np.float64]:
        code_count = 2**self.config.dac_bits
        codes = (signal + (self.bias if biases is None else biases)) * (code_count / self.config.full_scale)
        clipped = codes.clip(0, code_count - 1)
        self._clipped += int(np.count_nonzero(clipped != codes))
        return clipped

    def _predict_biases(self, blocks: NDArray) -> NDArray:
        assert self.config.bias_rule and self.qam
        predictor = self.config.bias_rule.predictors[self.qam]
        return self._normalize_bias(predictor(compute_block_features(blocks, predictor.setting)))

    def _normalize_bias(self, bias: NDArray) -> NDArray:
        return np.minimum(bias, self.config.full_scale)
