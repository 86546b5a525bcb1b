"""Computes a block's BER in white noise from its clipped samples, and the minimum bias that meets the target."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.optimize import brentq
from scipy.special import ndtr

from owc_embed.common.errors import OwcError
from owc_embed.ofdm import qam, theory
from owc_embed.ofdm.adaptive.setting import BiasSetting
from owc_embed.ofdm.config import TransmitterConfig

_BIAS_TOLERANCE = 2e-4
_MAX_DAC_NOISE = 0.5  # fraction of the additional noise that the SNR margin allows


class BerEvaluator:
    """Constants for the blocks of one setting. Carrier gains are assumed to give all data carriers the same SNR."""

    def __init__(self, config: TransmitterConfig, setting: BiasSetting) -> None:
        self.setting = setting
        self.carriers = np.array(config.data_carriers)
        amplitudes = config.amplitudes[self.carriers]
        rms = qam.compute_rms_level(setting.bits)
        noise = theory.from_db(-setting.snr_db)
        dac_noise = setting.step**2 / 12 / config.fft / amplitudes**2
        if dac_noise.mean() > _MAX_DAC_NOISE * noise * (theory.from_db(setting.margin_db) - 1):
            raise OwcError(
                f"At {setting.qam}-QAM, DAC quantisation noise uses over half of the SNR margin of "
                f"{setting.margin_db:g} dB. Raise the margin or dac_bits, or lower full_scale."
            )
        self.to_levels = (rms / amplitudes).repeat(2).astype(np.float32)
        self.to_deviations = (1 / (rms * np.sqrt((noise + dac_noise) / 2))).repeat(2).astype(np.float32)
        self.outermost = np.tile([2 ** ((setting.bits + 1) // 2) - 1, 2 ** (setting.bits // 2) - 1], len(amplitudes))

    def create_block(self, points: NDArray[np.int64]) -> Block:
        """`points` holds constellation indices, with shape (symbols, data carriers)."""
        levels = (
            qam.compute_grid(self.setting.bits).astype(np.complex64).take(points - self.setting.qam).view(np.float32)
        )
        return Block(self, levels)


class Block:
    def __init__(self, evaluator: BerEvaluator, levels: NDArray[np.float32]) -> None:
        self._evaluator = evaluator
        self._levels = levels
        self._energy = float(np.vdot(levels, levels))
        self._has_above = levels < evaluator.outermost
        self._has_below = levels > -evaluator.outermost

    def compute_ber(self, samples: NDArray) -> float:
        """Returns the BER of `samples`, (symbols, fft) in standard deviations, with the clipping attenuation known."""
        evaluator = self._evaluator
        spectra = fft.rfft(samples.astype(np.float32, copy=False), norm="forward").take(evaluator.carriers, axis=1)
        errors = spectra.view(np.float32) * evaluator.to_levels - self._levels
        shrinkage = float(np.vdot(errors, self._levels)) / self._energy
        errors -= shrinkage * self._levels
        errors *= evaluator.to_deviations
        decision_distance = (1 + shrinkage) * evaluator.to_deviations
        bit_errors = np.vdot(ndtr(errors - decision_distance), self._has_above) + np.vdot(
            ndtr(-errors - decision_distance), self._has_below
        )
        return float(bit_errors) / (self._levels.size / 2 * evaluator.setting.bits)

    def find_minimum_bias(self, signal: NDArray) -> float:
        """Returns the label of the unclipped `signal`: the minimum non-clipping bias if no bias meets the target."""
        signal = signal.astype(np.float32)
        target = self._evaluator.setting.ber
        excesses: dict[float, float] = {}

        def compute_log_excess(bias: float) -> float:
            if bias not in excesses:  # brentq evaluates the bracket's endpoints again
                excesses[bias] = float(np.log(max(self.compute_ber(np.maximum(signal, -bias)), 1e-35) / target))
            return excesses[bias]

        depth = -float(signal.min())
        thresholds = self._evaluator.setting.thresholds.tolist()
        low = 0.0
        for bias in (*(bias for bias in thresholds if bias < depth), depth):
            if compute_log_excess(bias) <= 0:
                return (
                    0.0
                    if compute_log_excess(low) <= 0
                    else float(brentq(compute_log_excess, low, bias, xtol=_BIAS_TOLERANCE))
                )
            low = bias
        return depth
