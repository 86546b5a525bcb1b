"""The parameters, other than the payload, on which a block's optimal bias depends.

The text form and the formulas of this module are part of model file format 1, and must not change: stored models name
their settings, and their weights assume the values of `thresholds` and `budget`.
"""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError
from owc_embed.ofdm import theory
from owc_embed.ofdm.adaptive.request import BER_RANGE, MARGIN_RANGE_DB, MAX_BLOCK_SAMPLES, MAX_BLOCK_SYMBOLS
from owc_embed.ofdm.qam import QAM_ORDERS
from owc_embed.ofdm.waveform import FFT_SIZES, WaveformConfig

FINE_STEP = 1 / 256  # the minimum DAC step; its quantisation noise changes a bias by only about 0.001
_INTEGER_PATTERN = r"(\d{1,4})"
_REAL_PATTERN = r"(\d+(?:\.\d+)?(?:e[-+]\d+)?)"
_SETTING_PATTERN = re.compile(
    rf"n={_INTEGER_PATTERN} m={_INTEGER_PATTERN} s={_INTEGER_PATTERN} margin={_REAL_PATTERN}db ber={_REAL_PATTERN}"
    rf"(?: carriers=(\w+))?(?: step={_REAL_PATTERN})?"
)
_MAX_BIAS_STD = 0.4  # of the optimal bias: the standard deviation of a block's minimum sample


@dataclass(frozen=True)
class BiasSetting:
    """Identifies the waveform and the BER target for which a predictor was trained."""

    fft: int
    qam: int
    symbols: int
    margin_db: float  # of the SNR over the SNR that reaches `ber` without clipping
    ber: float
    carriers: str = ""  # a digest, unless all carriers carry data at equal gain
    step: float = FINE_STEP  # of the DAC, in standard deviations of the signal

    @staticmethod
    def from_waveform(config: WaveformConfig, qam: int, symbols: int, margin_db: float, ber: float) -> BiasSetting:
        if symbols > (max_symbols := MAX_BLOCK_SAMPLES // config.fft):
            raise OwcError(f"A block must have at most {max_symbols} symbols of {config.fft} samples, got {symbols}.")
        layout = (config.data_carriers, config.pilots, [f"{gain:.5g}" for gain in config.gains])
        is_uniform = not config.pilots and set(config.gains[1:]) == {1.0}
        digest = "" if is_uniform else hashlib.sha256(repr(layout).encode()).hexdigest()[:8]
        step = max(config.full_scale / 2**config.dac_bits, FINE_STEP)
        return BiasSetting(
            config.fft,
            qam,
            symbols,
            _round_to_printed_precision(margin_db),
            _round_to_printed_precision(ber),
            digest,
            _round_to_printed_precision(step),
        )

    @staticmethod
    def parse(text: str) -> BiasSetting:
        if match := _SETTING_PATTERN.fullmatch(" ".join(text.lower().split())):
            fft, qam, symbols = map(int, match.group(1, 2, 3))
            margin_db = float(match[4])
            ber = float(match[5])
            step = float(match[7] or FINE_STEP)
            is_target_in_range = MARGIN_RANGE_DB[0] <= margin_db <= MARGIN_RANGE_DB[1] and (
                BER_RANGE[0] <= ber <= BER_RANGE[1]
            )
            if fft in FFT_SIZES and qam in QAM_ORDERS and 1 <= symbols <= MAX_BLOCK_SYMBOLS and is_target_in_range:
                return BiasSetting(fft, qam, symbols, margin_db, ber, match[6] or "", step)
        raise OwcError(f"{text[:80]!r} is not a setting in the format of `simulate dc-bias`.")

    def __str__(self) -> str:
        text = f"N={self.fft} M={self.qam} S={self.symbols} margin={self.margin_db:g}dB ber={self.ber:g}"
        return (
            text + f" carriers={self.carriers}" * bool(self.carriers) + f" step={self.step:g}" * (self.step > FINE_STEP)
        )

    @property
    def bits(self) -> int:
        return self.qam.bit_length() - 1

    @cached_property
    def snr_db(self) -> float:
        """The Es/N0 of a data carrier, before clipping."""
        return compute_required_snr_db(self.qam, self.ber) + self.margin_db

    @cached_property
    def bussgang_bias(self) -> float:
        """The minimum bias that reaches `ber` if clipping distortion is modelled as Gaussian noise."""
        noise = float(theory.from_db(-self.snr_db))

        def compute_total_noise(bias: float) -> float:
            curve = theory.compute_clipping_model(bias)
            return (curve.distortion + noise) / curve.alpha**2

        return (
            theory.find_threshold_crossing(compute_total_noise, noise * float(theory.from_db(self.margin_db)), 0, 10)
            or 0.0
        )

    @cached_property
    def budget(self) -> float:
        """The RMS of the part of the signal that `bussgang_bias` clips."""
        return float(np.sqrt(theory.compute_tail_moment(2, self.bussgang_bias)))

    @cached_property
    def thresholds(self) -> NDArray[np.float64]:
        """Three evenly spaced biases that span the optimal biases, which in short blocks are below `bussgang_bias`."""
        first, second, fourth = (theory.compute_tail_moment(order, self.bussgang_bias) for order in (1, 2, 4))
        gaussian_std = np.sqrt((fourth - second**2) / (self.fft * self.symbols)) / (2 * first)
        bias_std = 1 / np.hypot(1 / gaussian_std, 1 / _MAX_BIAS_STD)
        lowest = max(self.bussgang_bias - 3 * bias_std**2 / self.symbols - 1.7 * bias_std, 0.0)
        return lowest + 1.7 * bias_std * np.arange(3)


def compute_required_snr_db(qam: int, ber: float) -> float:
    return theory.compute_required_snr_db(qam.bit_length() - 1, ber) or 0.0


def _round_to_printed_precision(value: float) -> float:
    return float(f"{value:g}")
