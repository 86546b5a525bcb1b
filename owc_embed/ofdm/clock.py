"""Estimates the offset between the DAC's and the ADC's clock from the phase drift of a frame's carriers."""

from dataclasses import replace

import numpy as np

from owc_embed.ofdm.demapper import Demapper
from owc_embed.ofdm.equalizer import Equalization, Equalizer
from owc_embed.ofdm.frame import Frame, Indices
from owc_embed.ofdm.timing import MAX_EXPECTED_CLOCK_OFFSET
from owc_embed.ofdm.waveform import WaveformConfig

_MAX_CLOCK_OFFSET = 1e-3
_POINTS_PER_STAGE = 2048  # with more, the estimate's error is negligible beside the noise


def estimate_clock_offset(frame: Frame, config: WaveformConfig, demapper: Demapper, symbol_count: int) -> float:
    """Searches on the first data symbol, then doubles the span up to `symbol_count` data symbols.

    Each stage's estimate is accurate enough for the next stage's decisions.
    """
    training_count = min(config.preamble, 2)  # a longer preamble can drift by more than a sample
    equalizer = Equalizer(replace(config, preamble=training_count), demapper)
    symbols = np.arange(config.preamble - training_count, config.preamble + 1)
    phase_step = 0.5 / 2 ** ((demapper.bits.max() + 1) // 2)  # radians, within the decision region of a corner point
    phase_range = MAX_EXPECTED_CLOCK_OFFSET * 2 * np.pi * frame.carriers.max() / frame.fft * 1.5 * frame.period

    def compute_error(clock_offset: float) -> float:
        spectra = replace(frame, clock_offset=clock_offset).compute_spectra(symbols)
        return equalizer.estimate_initial_error(spectra) + spectra[:training_count].var(axis=0).mean() * 3

    candidates = MAX_EXPECTED_CLOCK_OFFSET * np.linspace(-1, 1, 2 * int(phase_range / phase_step) + 3)
    frame = replace(frame, clock_offset=min(candidates, key=compute_error))
    stage_length = max(_POINTS_PER_STAGE // len(frame.carriers), 2)
    span = 1
    while True:
        for _ in range(2):  # wrong decisions bias a correction towards zero
            correction, _ = measure_drift(frame, symbols, equalizer.equalize(frame.compute_spectra(symbols)))
            clock_offset = np.clip(frame.clock_offset + correction, -_MAX_CLOCK_OFFSET, _MAX_CLOCK_OFFSET)
            frame = replace(frame, clock_offset=float(clock_offset))
        next_span = min(2 * span, symbol_count, frame.count_symbols() - config.preamble)
        if next_span <= span:
            return frame.clock_offset
        added_symbols = np.linspace(next_span - 1, span, stage_length).astype(np.int64) + config.preamble
        symbols = np.union1d(symbols, added_symbols)
        span = next_span


def measure_drift(frame: Frame, symbols: Indices, equalization: Equalization) -> tuple[float, float]:
    """Returns the least-squares clock offset that remains in `equalization`, and the squared error due to it."""
    times = (symbols - symbols[equalization.has_signal].mean()) * frame.period
    frequencies = 2 * np.pi * frame.carriers / frame.fft
    expected = equalization.expected
    projection = times @ (equalization.residuals * expected.conj()).imag @ frequencies
    energy = times**2 @ np.abs(expected) ** 2 @ frequencies**2 + 1e-300
    return float(projection / energy), float(projection**2 / energy)
