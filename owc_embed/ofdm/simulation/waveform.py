"""Measures the peaks, the clipping, the distortion and the spectrum of a transmitter's output."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from owc_embed.ofdm import theory
from owc_embed.ofdm.channel import Channel
from owc_embed.ofdm.reference import FloatTransmitter
from owc_embed.ofdm.simulation.bit_errors import FrameGenerator
from owc_embed.ofdm.transmitter import NumpyTransmitter

PAPR_DB = np.arange(401) / 20
_MAX_SEGMENT = 512


@dataclass(frozen=True)
class WaveformStatistics:
    papr_ccdf: NDArray[np.float64]  # the fraction of symbols whose unclipped peak exceeds each of PAPR_DB
    clipped_fraction: float
    curve: theory.BussgangModel  # of the DAC's output against the exact, unclipped signal
    spectrum: NDArray[np.float64]  # densities from 0 Hz to half the sample rate; white noise of variance 1 has 1
    error_spectrum: NDArray[np.float64]  # of the difference from the float reference
    received_spectrum: NDArray[np.float64]  # without noise


def measure_waveform(transmitter: NumpyTransmitter, channel: Channel, frames: FrameGenerator) -> WaveformStatistics:
    """Measures `frames` at the link's configured bias."""
    config = transmitter.config
    reference = FloatTransmitter(transmitter.config)
    step = config.full_scale / 2**config.dac_bits
    segment_length = min(4 * config.fft, _MAX_SEGMENT)
    exceedance_counts = np.zeros(len(PAPR_DB))
    moments = np.zeros((3, 3))
    spectra = np.zeros((3, segment_length // 2 + 1))
    clipped = 0
    for payload, _ in frames:
        transmitter.reset()
        reference.reset()
        points = transmitter.map_payload(payload)
        exact = reference.modulate_points(points)
        signal = transmitter.modulate_points(points)
        peaks = np.sort(theory.to_db(np.abs(signal).max(axis=1) ** 2 / np.mean(signal**2)))
        exceedance_counts += len(peaks) - np.searchsorted(peaks, PAPR_DB)
        series = np.array(
            [np.ones(exact.size), exact.ravel(), transmitter.convert_to_codes(signal).ravel() * step - config.bias]
        )
        moments += series @ series.T
        clipped += transmitter.clipped
        codes, exact_codes = (
            model.frame(payload)[config.preamble * config.symbol_samples :] for model in (transmitter, reference)
        )
        signals = (
            codes * step,
            (codes - exact_codes) * step,
            channel.propagate(codes, config)[channel.delay :][: len(codes)],
        )
        spectra += [_estimate_spectral_density(sample_count, segment_length) for sample_count in signals]
    sample_count = moments[0, 0]
    means = moments[0, 1:] / sample_count
    (power, covariance), (_, output) = moments[1:, 1:] / sample_count - np.outer(means, means)
    curve = theory.BussgangModel(
        float(covariance / power), float(output - covariance**2 / power), float(means[1] + config.bias)
    )
    return WaveformStatistics(
        exceedance_counts * config.fft / sample_count,
        float(clipped / sample_count),
        curve,
        *spectra / frames.frame_count,
    )


def _estimate_spectral_density(samples: NDArray[np.float64], segment_length: int) -> NDArray[np.float64]:
    """Returns Welch's estimate for `samples` minus their mean."""
    window = np.hanning(min(segment_length, len(samples)))
    segments = np.lib.stride_tricks.sliding_window_view(samples - samples.mean(), len(window))[:: len(window) // 2]
    return np.mean(np.abs(fft.rfft(segments * window, segment_length)) ** 2, axis=0) / (window @ window)
