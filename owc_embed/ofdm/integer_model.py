"""The fixed-point transmitter in NumPy: the bit-exact reference for the generated C and Verilog."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from owc_embed.ofdm.adaptive.fixed_point import quantize_rule
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.fft.integer_model import compute_inverse_fft
from owc_embed.ofdm.fft.twiddles import ComplexIntegers
from owc_embed.ofdm.plan import plan_transmitter
from owc_embed.ofdm.qam import MAX_BITS
from owc_embed.ofdm.transmitter import NumpyTransmitter

_BATCH_SYMBOLS = 64  # keeps the temporaries in cache


class IntegerTransmitter(NumpyTransmitter):
    """After a call, `saturated` marks the symbols whose FFT saturated, and `clipped_mask` the clipped samples."""

    def __init__(self, config: TransmitterConfig) -> None:
        super().__init__(config)
        self.plan = plan_transmitter(config)
        rule = config.bias_rule
        self.rule = quantize_rule(rule, config.fft, self.plan.level, self.plan.max_bias) if rule else None
        self.saturated = np.zeros(0, bool)
        self.clipped_mask = np.zeros(0, bool)

    @cached_property
    def _point_table(self) -> ComplexIntegers:
        tables = [self.plan.quantize_constellation(bits) for bits in range(1, MAX_BITS + 1)]
        return np.concatenate([np.zeros((2, 2), np.int64), *tables])

    def modulate_points(self, points: NDArray[np.int64]) -> NDArray[np.int64]:
        """Returns samples in units, with `plan.level` units per standard deviation."""
        samples = np.empty((len(points), self.config.fft), np.int64)
        self.saturated = np.zeros(len(points), bool)
        for start in range(0, len(points), _BATCH_SYMBOLS):
            batch = slice(start, start + _BATCH_SYMBOLS)
            samples[batch], self.saturated[batch] = compute_inverse_fft(
                self._build_spectrum(points[batch]), self.plan.fft
            )
        return samples

    def convert_to_codes(self, signal: NDArray[np.int64], biases: NDArray | None = None) -> NDArray[np.uint16]:
        plan = self.plan
        shift = self.plan.dac_shift
        units = plan.quantize_bias(self.bias) if biases is None else np.rint(biases * plan.level).astype(np.int64)
        biased = signal + units + plan.half_code
        clamped = biased.clip(0, (1 << plan.range_bits) - 1)
        self.clipped_mask = clamped != biased
        self._clipped += int(np.count_nonzero(self.clipped_mask))
        return (clamped >> shift if shift >= 0 else clamped << -shift | clamped >> (plan.range_bits + shift)).astype(
            np.uint16
        )

    def _predict_biases(self, blocks: NDArray) -> NDArray:
        assert self.rule and self.qam
        return self._normalize_bias(self.rule.predict_biases(blocks, self.qam))

    def _normalize_bias(self, bias: NDArray) -> NDArray:
        return np.minimum(bias, self.plan.max_bias) / self.plan.level

    def _build_spectrum(self, points: NDArray[np.int64]) -> ComplexIntegers:
        config = self.config
        spectrum = np.zeros((len(points), config.fft // 2, 2), np.int64)
        spectrum[:, list(config.data_carriers)] = self.plan.apply_gains(self._point_table[points], config.data_carriers)
        spectrum[:, list(config.pilots)] = self.plan.quantize_pilots()
        return spectrum
