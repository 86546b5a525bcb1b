"""The preamble detector, which the float and the integer receivers share.

It takes the sign of x[n] − x[n − lag], which removes the level, the ambient light and the flicker, and counts the
samples at which that sign differs from the one a symbol earlier. Preamble symbols alternate in sign, so the count over
a sliding window peaks at the preamble's end. On noise and data, about half of the signs differ.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from owc_embed.ofdm.packet.format import PacketFormat

BLOCKS_PER_FFT = 8
PEAK_DELAY_BLOCKS = 3  # a maximum is a peak once this many blocks have not exceeded it
_MAX_SIGNS_PER_BLOCK = 64
# In standard deviations of the count. A false detection within a packet would lose it, so that threshold is higher.
_IDLE_THRESHOLD = 4.0
_BUSY_THRESHOLD = 6.0
_MIN_GAUSSIAN_CARRIERS = 32  # with fewer, the peak depends on the fractional delay, and can be much lower
_FEW_CARRIERS_IDLE_THRESHOLD = 3.0
_MIN_RISE = 2.5  # over the lower of the two previous windows, which a stationary tone does not have


@dataclass(frozen=True)
class DetectorPlan:
    symbol_samples: int
    block_samples: int  # the count is updated once for each block
    stride: int  # between the samples whose signs are compared
    lag: int
    window_blocks: int
    idle_threshold: int
    busy_threshold: int
    min_rise: int

    def compute_counts(self, samples: NDArray) -> NDArray[np.int64]:
        """Returns the count of the window that ends with each whole block. Samples before the first are 0."""
        is_falling = samples < _delay_values(samples, self.lag)
        differs = (is_falling != _delay_values(is_falling, self.symbol_samples))[: len(samples) & -self.block_samples]
        totals = np.cumsum(differs.reshape(-1, self.block_samples)[:, :: self.stride].sum(axis=1))
        return totals - _delay_values(totals, self.window_blocks)


class PeakFinder:
    """Follows the counts of one stream, block by block."""

    def __init__(self, plan: DetectorPlan, samples: NDArray) -> None:
        counts = plan.compute_counts(samples)
        self._plan = plan
        self._counts: list[int] = counts.tolist()
        baselines = np.minimum(_delay_values(counts, plan.window_blocks), _delay_values(counts, 2 * plan.window_blocks))
        self._rises: list[int] = (counts - baselines).tolist()
        self._maximum = 0  # 0 unless a maximum is being held
        self._age = 0  # of the maximum, in blocks

    def add_block(self, index: int, is_busy: bool) -> bool:
        """Returns whether a preamble may have ended PEAK_DELAY_BLOCKS before the block `index`.

        A peak that has not started a packet gets a second attempt, since it may have been early.
        """
        plan = self._plan
        threshold = self._maximum or (plan.busy_threshold if is_busy else plan.idle_threshold)
        if self._counts[index] > threshold and self._rises[index] > plan.min_rise:
            self._maximum = self._counts[index]
            self._age = 0
        elif self._maximum:
            self._age += 1
            if self._age == plan.window_blocks:
                self._maximum = 0
            return self._age == PEAK_DELAY_BLOCKS or (self._age == 2 * PEAK_DELAY_BLOCKS and not is_busy)
        return False


@cache
def plan_detector(packet_format: PacketFormat) -> DetectorPlan:
    config = packet_format.config
    powers = np.array([*config.gains, 0.0]) ** 2
    angles = np.pi * np.arange(len(powers)) / config.fft
    block_samples = config.fft // BLOCKS_PER_FFT
    stride = max(1, block_samples // _MAX_SIGNS_PER_BLOCK)
    lags = [1 << bits for bits in range(1, block_samples.bit_length())]
    lag = max(lags, key=lambda candidate: powers @ np.sin(candidate * angles) ** 2 / candidate**0.25)
    response = np.sin(lag * angles) ** 2
    window_blocks = round((packet_format.preamble_symbols - 1) * config.symbol_samples / block_samples)
    sign_count = window_blocks * block_samples // stride
    variance = max(_compute_count_variance(spectrum, stride) for spectrum in (response, response * powers))
    std = math.sqrt(sign_count * variance)
    # Pilots repeat in every symbol, which lowers the count within a packet.
    pilot_fraction = (response * powers)[list(config.pilots)].sum() / (response @ powers)
    data_mean = sign_count * math.acos(pilot_fraction) / math.pi
    idle_threshold = round(sign_count / 2 + _IDLE_THRESHOLD * std)
    has_few_carriers = len(packet_format.carriers) < _MIN_GAUSSIAN_CARRIERS
    return DetectorPlan(
        symbol_samples=config.symbol_samples,
        block_samples=block_samples,
        stride=stride,
        lag=lag,
        window_blocks=window_blocks,
        idle_threshold=round(sign_count / 2 + _FEW_CARRIERS_IDLE_THRESHOLD * std)
        if has_few_carriers
        else idle_threshold,
        busy_threshold=max(idle_threshold, round(data_mean + _BUSY_THRESHOLD * std)),
        min_rise=round(_MIN_RISE * std),
    )


def _compute_count_variance(spectrum: NDArray[np.float64], stride: int) -> float:
    """Returns the count's variance per sign, for a Gaussian signal with the power `spectrum`, by the arcsine law."""
    covariance = np.fft.irfft(spectrum)[::stride]
    sign_correlation = 2 / np.pi * np.arcsin((covariance / covariance[0]).clip(-1, 1))
    return float(np.sum(sign_correlation**2)) / 4


def _delay_values(values: NDArray, count: int) -> NDArray:
    return np.pad(values, (count, 0))[: len(values)]
