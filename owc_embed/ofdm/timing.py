"""Frame detection, and the position of the FFT window in a symbol."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from owc_embed.common.errors import OwcError
from owc_embed.ofdm.waveform import WaveformConfig

_FALSE_ALARM_PROBABILITY = 1e-3  # of detecting a frame in noise, or in data symbols
_HIGH_PASS_LENGTH = 256  # samples of a moving average that follows mains flicker
MAX_EXPECTED_CLOCK_OFFSET = 200e-6


def find_preambles(
    samples: NDArray[np.float64], preamble: NDArray[np.float64], config: WaveformConfig
) -> Iterator[tuple[int, bool]]:
    """Yields each candidate's start index on the strongest path, and whether it is nearly the strongest candidate.

    The index is negative if `samples` begin inside the preamble. A weak candidate may be a frame with a fractional
    delay or more noise, or a false alarm.
    """
    signals = (samples - samples.mean(), preamble - preamble.mean())
    length = int(max(min(config.fft, _HIGH_PASS_LENGTH), 2 * config.fft / np.median(config.data_carriers))) | 1
    # The high-pass filter removes flicker, but spreads a step at the frame's start into the preamble.
    filtered_signals = tuple(signal - ndimage.uniform_filter1d(signal, length) for signal in signals)
    correlation = np.maximum(
        *(
            _compute_correlation(np.pad(signal, (len(preamble), 0)), pattern)
            for signal, pattern in (signals, filtered_signals)
        )
    )
    threshold = _compute_detection_threshold(config, len(correlation))
    if correlation.max() < threshold:
        raise OwcError(
            f"Found no frame: the maximum correlation with the link's preamble is {correlation.max():.2f}, and the "
            f"threshold is {threshold:.2f}. Check that the samples contain a frame's start, and that the link and the "
            "sample rate match the transmitter's."
        )
    # Training symbols repeat, so the correlation rises for up to a preamble's length. Data can correlate too.
    span = len(preamble) + 1
    next_maxima = ndimage.maximum_filter1d(correlation, span, origin=-(span // 2))
    peaks = np.flatnonzero(correlation >= np.maximum(threshold, (1 - 0.1 / config.preamble) * next_maxima))
    strong_threshold = 0.8 * correlation.max()
    while len(peaks):
        peak = int(peaks[0] + correlation[peaks[0] : peaks[0] + config.symbol_samples * 3 // 4].argmax())
        start = _align_drifting_preamble(filtered_signals[0], filtered_signals[1], peak - len(preamble), config)
        yield start, bool(correlation[peak] >= strong_threshold)
        peaks = peaks[np.searchsorted(peaks, peaks[0] + span) :]


def _align_drifting_preamble(
    samples: NDArray[np.float64], preamble: NDArray[np.float64], start: int, config: WaveformConfig
) -> int:
    """Moves `start` by whole symbols to where every training symbol matches on its own.

    Under a clock offset, a part of a long preamble can correlate better than all of it.
    """
    drift = MAX_EXPECTED_CLOCK_OFFSET * len(preamble)
    if drift < 0.5:
        return start
    period = config.symbol_samples
    radius = 2 + int(drift)
    first = start - len(preamble) + period - radius
    indices = np.arange(first, first + 3 * len(preamble) - period + 2 * radius)
    pattern = preamble[:period] - preamble[:period].mean()
    correlation = _compute_correlation(samples.take(indices, mode="clip"), pattern)
    lags = period * np.arange(3 * config.preamble - 2)[:, None] + np.arange(2 * radius + 1)
    matches = (correlation[lags] ** 2).sum(axis=1)
    scores = np.convolve(matches, np.ones(config.preamble), "valid")
    scores[config.preamble - 1] += matches.max() / 3  # a smaller difference may be noise
    return start + (int(scores.argmax()) - config.preamble + 1) * period


def _compute_correlation(samples: NDArray[np.float64], pattern: NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns the magnitude of Pearson's coefficient at each offset, which is independent of gain and DC offset."""
    length = len(pattern)
    size = fft.next_fast_len(len(samples), real=True)
    products = fft.irfft(fft.rfft(samples, size) * fft.rfft(pattern, size).conj(), size)[: len(samples) - length + 1]
    cumulative_sums = np.pad(np.cumsum([samples, samples**2], axis=1), ((0, 0), (1, 0)))
    sums, squares = cumulative_sums[:, length:] - cumulative_sums[:, :-length]
    energies = np.maximum(
        squares - sums**2 / length, 1e-10 * cumulative_sums[1, -1] + 1e-100
    )  # silence has zero correlation
    return np.abs(products) / np.sqrt(energies * (pattern @ pattern))


def _compute_detection_threshold(config: WaveformConfig, offset_count: int) -> float:
    power_fractions = 2 * config.amplitudes**2
    noise_threshold = np.sqrt(
        1 - (_FALSE_ALARM_PROBABILITY / offset_count) ** (np.sum(power_fractions**2) / config.preamble)
    )
    pilot_fraction = power_fractions[list(config.pilots)].sum()  # pilots correlate in every symbol
    return min(0.9, float(noise_threshold + pilot_fraction * (1 - noise_threshold)))


def estimate_window_advance(response: NDArray[np.complex128], prefix: int) -> int:
    """Returns the advance of the FFT window, in samples, that minimises inter-symbol interference.

    `response` covers carriers 0 to fft/2, with the strongest path at zero delay.
    """
    power = fft.fftshift(fft.irfft(response))[1:] ** 2
    power[power < min(20 * np.median(power), power.max())] = 0  # noise
    padded = np.pad(power, prefix)
    # A path outside the prefix interferes in proportion to its distance from it.
    early, late = (np.cumsum(np.cumsum(side)) - np.cumsum(side) for side in (padded, padded[::-1]))
    costs = early[: len(padded) - prefix] + late[::-1][prefix:]
    best = np.flatnonzero(costs <= costs.min() + 1e-6 * power.sum())
    return len(padded) // 2 - int(best[len(best) // 2])
