"""Converts a capture to the codes of an ADC that runs at the link's sample rate."""

from collections.abc import Iterator
from typing import IO

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.parallel import ProgressCallback
from owc_embed.ofdm.resampling import FloatArray, resample_stream
from owc_embed.waveforms.capture import CHUNK_SAMPLES, Capture, Spool

_BLOCK_SAMPLES = 512  # shorter than any packet
_SPIKE_SAMPLES = 25  # the extreme values on each side of a block that do not set the range
_MIN_ACTIVITY = 0.1  # relative to the most active block; a block below it is idle


class FrontEnd:
    """Resamples `capture` into the temporary `file`. `step` is the capture's rate over the link's."""

    def __init__(
        self, capture: Capture, step: float, adc_bits: int, file: IO[bytes], progress: ProgressCallback
    ) -> None:
        self._spool = Spool(file)
        self._max_code = 2**adc_bits - 1
        for chunk in resample_stream(capture.read_chunks(), step):
            self._spool.append_samples(chunk)
            progress("Resampling", self._spool.length, round(capture.column.length / step))
        self.sample_count = self._spool.length
        self._low, self._high = _find_range(self._read_blocks())

    def read_codes(self, first: int, end: int) -> NDArray[np.uint16]:
        """Repeats the last sample beyond the end of the capture."""
        samples = self._spool.read_slice(slice(min(first, self.sample_count - 1), end))
        codes = np.rint((samples - self._low) * (self._max_code / (self._high - self._low))).clip(0, self._max_code)
        return np.pad(codes.astype(np.uint16), (0, end - first - len(codes)), "edge")

    def _read_blocks(self) -> Iterator[FloatArray]:
        for first in range(0, self.sample_count, CHUNK_SAMPLES):
            samples = self._spool.read_slice(slice(first, first + CHUNK_SAMPLES))
            yield np.pad(samples, (0, -len(samples) % _BLOCK_SAMPLES), "reflect").reshape(-1, _BLOCK_SAMPLES)


def _find_range(chunks: Iterator[FloatArray]) -> tuple[float, float]:
    """Returns the input range that gives the signal a standard deviation of a tenth of it, or less under flicker.

    Spikes, and the level of idle blocks, do not affect it. `chunks` have the shape (blocks, samples).
    """
    statistics = []
    for blocks in chunks:
        levels = np.sort(blocks)[:, [_SPIKE_SAMPLES, -1 - _SPIKE_SAMPLES]]
        # The median difference is about one standard deviation of the signal, and ignores flicker.
        statistics.append(np.column_stack([levels, np.sort(np.abs(np.diff(blocks)))[:, _BLOCK_SAMPLES // 2]]))
    lows, highs, activities = np.concatenate(statistics).T
    is_active = activities >= _MIN_ACTIVITY * activities.max()
    low = lows[is_active].min()
    high = highs[is_active].max()
    margin = min(0.8 * (high - low), 6 * activities.max()) or max(abs(high), 1.0)  # a constant capture has none
    return float(low - margin), float(high + margin)
