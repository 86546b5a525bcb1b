"""Estimates the flicker of other lamps as a sum of low-frequency sinusoids, so that it can be subtracted.

A high-pass filter would spread the lowest carriers beyond the prefix.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from owc_embed.ofdm.equalizer import Equalization
from owc_embed.ofdm.frame import Frame

FloatArray = NDArray[np.float64]

_BLOCKS_PER_WINDOW = 32  # the fit uses the means of blocks of samples
_MAX_CARRIER = 8  # the highest frequency of a sinusoid, in carrier spacings
_MAX_SINUSOIDS = 16
_SEGMENT_SAMPLES = 1 << 17  # fitted separately, since the mains frequency drifts
_NEWTON_ITERATIONS = 4
_CONVERGED_ERROR_RATIO = 0.97


def estimate_initial_flicker(frame: Frame, symbol_count: int) -> FloatArray | None:
    """Returns the flicker below the lowest carrier at each of the frame's samples, or None if there is none."""
    starts, _ = frame.locate_windows(np.arange(symbol_count))
    max_carrier = min(frame.carriers.min() - 0.4, _MAX_CARRIER)
    return _fit_flicker(frame, starts, frame.get_windows(starts), max_carrier, False)


def estimate_residual_flicker(frame: Frame, equalization: Equalization, has_adaptive_bias: bool) -> FloatArray | None:
    """Subtracts the decided signal from the samples first, which reveals weaker flicker and its harmonics."""
    starts, rotations = frame.locate_windows(np.flatnonzero(equalization.has_signal))
    spectra = np.zeros((len(starts), frame.fft // 2 + 1), complex)
    spectra[:, frame.carriers] = equalization.expected[equalization.has_signal] * rotations.conj()
    residuals = frame.get_windows(starts) - fft.irfft(spectra, norm="forward")
    return _fit_flicker(frame, starts, residuals, _MAX_CARRIER, has_adaptive_bias)


def _fit_flicker(
    frame: Frame, starts: NDArray[np.int64], windows: FloatArray, max_carrier: float, ignores_means: bool
) -> FloatArray | None:
    block_length = frame.fft // _BLOCKS_PER_WINDOW
    means = windows.reshape(len(windows), _BLOCKS_PER_WINDOW, block_length).mean(axis=2)
    flicker = None
    for rows in np.array_split(np.arange(len(starts)), -(-windows.size // _SEGMENT_SAMPLES)):
        first = starts[rows[0]]
        block_times = (starts[rows, None] - first) / block_length + np.arange(_BLOCKS_PER_WINDOW)
        frequencies, phasors = _fit_sinusoids(block_times, means[rows], max_carrier / _BLOCKS_PER_WINDOW, ignores_means)
        if not len(frequencies):
            continue
        margin = frame.period if flicker is None else 0  # the windows may still move; the previous segment covers it
        flicker = np.zeros(len(frame.samples)) if flicker is None else flicker
        indices = np.arange(max(first - margin, 0), min(starts[rows[-1]] + 2 * frame.period, len(flicker)))
        times = (indices - first - (block_length - 1) / 2) / block_length
        phasors /= np.sinc(frequencies) / np.sinc(frequencies / block_length)  # the gain of a block's mean
        flicker[indices] = sum(
            abs(phasor) * np.cos(2 * np.pi * frequency * times + np.angle(phasor))
            for frequency, phasor in zip(frequencies, phasors, strict=True)
        )
    return flicker


def _fit_sinusoids(
    times: FloatArray, values: FloatArray, max_frequency: float, ignores_means: bool
) -> tuple[FloatArray, NDArray[np.complex128]]:
    """Adds the periodogram's peak to the fit while it is significant. Returns the frequencies and the phasors.

    `times` and `values` have a row for each window. With `ignores_means`, each row has its own unknown DC level.
    """

    def remove_dc(series: FloatArray) -> FloatArray:
        centered = series - series.mean(axis=1 if ignores_means else (0, 1), keepdims=True)
        return centered.reshape(times.size, *series.shape[2:])

    def fit_phasors(frequencies: FloatArray) -> tuple[NDArray[np.complex128], FloatArray, FloatArray]:
        """Returns the phasors, the residuals, and a Gauss-Newton step for `frequencies`."""
        waves = np.exp(2j * np.pi * times[..., None] * frequencies)
        basis = remove_dc(waves.conj().view(np.float64))
        weights = np.linalg.lstsq(basis, targets, rcond=1e-9)[0]
        residuals = targets - basis @ weights
        phasors = weights.view(np.complex128)
        derivatives = remove_dc(-2 * np.pi * times[..., None] * (waves * phasors).imag)
        return phasors, residuals, np.linalg.lstsq(np.hstack([derivatives, basis]), residuals)[0][: len(frequencies)]

    residuals = targets = remove_dc(values)
    frequencies = np.zeros(0)
    phasors = np.zeros(0, complex)
    size = fft.next_fast_len(4 * int(times.max() + 1), real=True)
    grid_indices = np.rint(times).astype(int).ravel()
    while len(frequencies) < min(_MAX_SINUSOIDS, times.size // 16):
        spectrum = fft.rfft(np.bincount(grid_indices, residuals), size)
        powers = np.abs(spectrum[1 : int(max_frequency * size) + 2]) ** 2
        if powers.max() <= (np.log(times.size) + 8) * (residuals @ residuals):
            break
        frequencies = np.append(frequencies, (1 + powers.argmax()) / size)
        phasors, residuals, step = fit_phasors(frequencies)
        for _ in range(_NEWTON_ITERATIONS):
            candidate = (frequencies + step.clip(-1 / size, 1 / size)).clip(0.1 / size, 0.5)
            fit = fit_phasors(candidate)
            error_ratio = (fit[1] @ fit[1]) / (residuals @ residuals)
            if error_ratio < 1:
                frequencies = candidate
                phasors, residuals, step = fit
            if error_ratio > _CONVERGED_ERROR_RATIO:
                break
    return frequencies, phasors
