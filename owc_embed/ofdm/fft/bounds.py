"""Bounds on the values and on the rounding error of the fixed-point inverse FFT."""

import math

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.fixed_point import INT16_MAX

HEADROOM = 6.25  # standard deviations before a sum saturates: once in 2e9 sums of random data
MAX_SAFE_SUM = INT16_MAX - 512  # the remainder is reserved for rounding errors
ROUNDING_ERROR = math.sqrt(0.5)  # the magnitude of half a unit on both axes
_TWIDDLE_ERROR = 1.2 / 32768  # in magnitude, with ±1 stored as ±32767


def list_radices(size: int) -> list[int]:
    """Returns the radix of each stage of a real FFT of `size` samples: 4, after one stage of 2 if necessary."""
    quad_count, pair_count = divmod((size // 2).bit_length() - 1, 2)
    return [2] * pair_count + [4] * quad_count


class FftBounds:
    """The maximum magnitude and the per-axis variance of every sum in the transform, for an output of unit level.

    `amplitudes` gives bins 0 to size/2 − 1 of the output, and `peak_factor` the ratio of a bin's maximum magnitude to
    its RMS. All blocks of a stage have the same statistics, so only one is analysed.
    """

    def __init__(self, amplitudes: NDArray[np.float64], peak_factor: float) -> None:
        self.size = 2 * len(amplitudes)
        self.radices = list_radices(self.size)
        self.input_rms = amplitudes * 2 ** (1 + len(self.radices))  # the split and each stage halve
        mirrored_rms = _reverse_bins(self.input_rms)
        self.pair_bounds = peak_factor * (self.input_rms + mirrored_rms)  # of bin k plus bin size/2 − k
        direct_weights, mirror_weights = _compute_split_weights(len(amplitudes))
        bounds = peak_factor * (direct_weights * self.input_rms + mirror_weights * mirrored_rms)
        variances = ((direct_weights * self.input_rms) ** 2 + (mirror_weights * mirrored_rms) ** 2) / 2
        self.split_sum_bound = 2 * float(bounds.max())
        self.stage_sum_bounds = []
        required_ranges = [self.pair_bounds.max()]  # the split must never saturate
        for radix in self.radices:
            bounds = bounds.reshape(radix, -1).sum(axis=0)
            variances = variances.reshape(radix, -1).sum(axis=0)
            self.stage_sum_bounds.append(bounds)
            required_ranges.append(np.minimum(bounds, HEADROOM * np.sqrt(variances)).max())
            bounds = bounds / 2
            variances = variances / 4
        self.max_level = MAX_SAFE_SUM / float(max(required_ranges))

    def compute_error_bound(self, level: float, input_error: float) -> float:
        """Returns the worst-case output error if no sum saturates, in units. Each used bin is off by `input_error`."""
        errors = (self.input_rms > 0) * input_error
        direct_weights, mirror_weights = _compute_split_weights(len(errors))
        is_used = self.pair_bounds > 0
        rotation_errors = is_used * (ROUNDING_ERROR + _TWIDDLE_ERROR * self.pair_bounds * level)
        errors = direct_weights * errors + mirror_weights * _reverse_bins(errors)
        errors = errors + rotation_errors / 2 + is_used * ROUNDING_ERROR
        for radix, bounds in zip(self.radices, self.stage_sum_bounds, strict=True):
            magnitudes = np.minimum(bounds * level, math.sqrt(2) * INT16_MAX)
            errors = errors.reshape(radix, -1).sum(axis=0) / 2
            errors = errors + (bounds > 0) * ROUNDING_ERROR + _TWIDDLE_ERROR * magnitudes / 2
        return float(errors.max())


def _reverse_bins(values: NDArray) -> NDArray:
    """Moves element M − k to index k, where M is the length of `values`."""
    return np.roll(values[::-1], 1)


def _compute_split_weights(point_count: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Returns the magnitudes of the coefficients of bins k and `point_count` − k in point k."""
    twiddles = 1j * np.exp(1j * np.pi * np.arange(point_count) / point_count)
    return np.abs(1 + twiddles) / 2, np.abs(1 - twiddles) / 2
