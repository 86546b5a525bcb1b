"""The FFT windows of a frame within a capture, for an ADC whose clock may differ from the DAC's."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from owc_embed.ofdm.demapper import Points

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Frame:
    samples: NDArray[np.float64]
    prefix_end: int  # the index at which the first symbol's prefix ends
    fft: int
    period: int
    carriers: Indices
    advance: int = 0  # each window starts this many samples before the end of its prefix
    clock_offset: float = 0.0  # the DAC's rate over the ADC's, minus 1

    def count_symbols(self) -> int:
        span = (len(self.samples) - self.fft - self.prefix_end + 0.5) * (1 + self.clock_offset)
        return math.floor((span + self.advance) / self.period) + 1

    def locate_windows(self, symbols: Indices) -> tuple[Indices, Points]:
        """Returns each window's first index, and the rotations that refer its carriers to the end of the prefix."""
        rate = 1 + self.clock_offset
        prefix_ends = self.prefix_end + symbols * self.period / rate
        starts = np.rint(prefix_ends - self.advance / rate).astype(np.int64).clip(0, len(self.samples) - self.fft)
        advances = (prefix_ends - starts)[:, None] * rate if self.clock_offset else self.advance
        return starts, np.exp(2j * np.pi * advances / self.fft * self.carriers)

    def get_windows(self, starts: Indices) -> NDArray[np.float64]:
        return np.lib.stride_tricks.sliding_window_view(self.samples, self.fft)[starts]

    def compute_spectra(self, symbols: Indices) -> Points:
        """Returns `carriers` of each of `symbols`, which count from the start of the preamble."""
        starts, rotations = self.locate_windows(symbols)
        windows = self.get_windows(starts)
        if self.clock_offset:
            spectra = _compute_scaled_dft(windows, 1 + self.clock_offset)
        else:
            spectra = fft.rfft(windows, norm="forward")
        return spectra.take(self.carriers, axis=1) * rotations


def _compute_scaled_dft(windows: NDArray[np.float64], rate: float) -> Points:
    """Returns the DFT at `rate` times the usual frequencies, by Bluestein's algorithm.

    This removes the inter-carrier interference of a clock offset. Unlike an interpolation filter, it attenuates no
    carrier and reads no sample outside the window.
    """
    length = windows.shape[1]
    size = 3 * length // 2
    chirp = np.exp(-1j * np.pi * rate / length * np.arange(length) ** 2)
    kernel = np.concatenate([chirp[: length // 2], [0], chirp[:0:-1]]).conj()
    spectra = fft.fft((windows - windows.mean(axis=1, keepdims=True)) * chirp, size)
    spectra *= fft.fft(kernel) / length
    return fft.ifft(spectra, overwrite_x=True)[:, : length // 2] * chirp[: length // 2]
