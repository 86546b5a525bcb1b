"""Estimates the channel from the preamble, then refines it with the pilots and the decided data."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from owc_embed.ofdm import qam
from owc_embed.ofdm.demapper import Demapper, Points
from owc_embed.ofdm.smoothing import smooth_estimates
from owc_embed.ofdm.waveform import WaveformConfig, get_pilot_points, get_preamble_points

TRIAL_SYMBOLS = 8
_REFINEMENT_COUNT = 2
_EPSILON = 1e-30


@dataclass(frozen=True)
class Equalization:
    points: Points  # of the data symbols and the data carriers
    response: NDArray[np.complex128]  # of all carriers, without their amplitudes
    gains: NDArray[np.float64]  # of the data symbols
    has_signal: NDArray[np.bool_]  # for every symbol; false for silence after the frame
    expected: Points  # the spectra that the decisions imply; zero in silence
    residuals: Points  # the spectra minus `expected`; zero in silence

    @cached_property
    def noise_variance(self) -> float:
        return float(_compute_power(self.residuals).mean() / self.has_signal.mean())

    def is_significant(self, squared_error: float) -> bool:
        """Whether removing `squared_error` from the residuals exceeds a noise effect of 4.5 standard deviations."""
        return squared_error > 10 * self.noise_variance

    def is_better_than(self, other: Equalization) -> bool:
        point_count = self.has_signal.sum() * self.residuals.shape[1]
        return self.is_significant((other.noise_variance - self.noise_variance) * point_count)


class Equalizer:
    """Takes a frame's spectra as (symbols, `carriers`), with the preamble's rows first and the pilots' columns last.

    The model is gain[symbol] · response[carrier] · sent + white noise. Intensity has no phase, so the gains are real.
    """

    def __init__(self, config: WaveformConfig, demapper: Demapper) -> None:
        self.carriers = np.array(config.data_carriers + config.pilots)
        self._demapper = demapper
        self._preamble_symbols = config.preamble
        self._data_carrier_count = len(config.data_carriers)
        self._amplitudes = config.amplitudes[self.carriers]
        self._training_points = qam.get_point_table()[
            np.concatenate([get_preamble_points(config), get_pilot_points(config)])
        ]

    def estimate_initial_response(self, spectra: Points) -> NDArray[np.complex128]:
        """Returns the response times each carrier's amplitude, from the preamble alone."""
        return spectra[: self._preamble_symbols].mean(axis=0) / self._training_points

    def estimate_initial_error(self, spectra: Points) -> float:
        """Returns the residual power of the first data symbols, given the initial response and hard decisions."""
        spectra = spectra[: self._preamble_symbols + TRIAL_SYMBOLS]
        response = self.estimate_initial_response(spectra)
        sent = self._estimate_sent_points(spectra, response, np.ones(len(spectra)))
        return float(_compute_power(spectra - sent * response)[self._preamble_symbols :].mean())

    def equalize(self, spectra: Points) -> Equalization:
        preamble = self._preamble_symbols
        pilots = slice(self._data_carrier_count, None)
        noise_variance = (
            spectra[:preamble].var(axis=0, ddof=1).mean() if preamble > 1 else self.estimate_initial_error(spectra) / 2
        )
        response = self._smooth_response(
            self.estimate_initial_response(spectra), np.full(len(self.carriers), preamble), noise_variance
        )
        has_pilots = len(self.carriers) > self._data_carrier_count
        gains = np.ones(len(spectra))
        if has_pilots:
            gains = _estimate_gains(
                spectra[:, pilots], np.tile((response * self._training_points)[pilots], (len(spectra), 1))
            )
        powers = _compute_power(spectra)
        has_signal = powers.sum(axis=1) >= powers[:preamble].sum() / preamble / 4  # excludes silence after the frame
        for _ in range(_REFINEMENT_COUNT):
            sent = self._estimate_sent_points(spectra, response, gains)
            expected = sent * (gains * has_signal)[:, None]
            energies = _compute_power(expected).sum(axis=0) + _EPSILON
            fitted = np.einsum("sk,sk->k", spectra, expected.conj()) / energies
            noise_variance = (has_signal @ powers - energies * _compute_power(fitted)).mean() / max(
                float(has_signal.sum()) - 1, 1
            )
            response = self._smooth_response(fitted, energies, noise_variance)
            if has_pilots:
                gains = _estimate_gains(spectra, sent * response)
        expected = sent * response * (gains * has_signal)[:, None]
        return Equalization(
            points=self._equalize_points(spectra, response, gains),
            response=response / self._amplitudes,
            gains=gains[preamble:],
            has_signal=has_signal,
            expected=expected,
            residuals=spectra * has_signal[:, None] - expected,
        )

    def _equalize_points(self, spectra: Points, response: NDArray[np.complex128], gains: NDArray[np.float64]) -> Points:
        data = slice(self._preamble_symbols, None)
        carriers = slice(self._data_carrier_count)
        return spectra[data, carriers] * _invert(response[carriers]) * _invert(gains[data, None])

    def _estimate_sent_points(
        self, spectra: Points, response: NDArray[np.complex128], gains: NDArray[np.float64]
    ) -> Points:
        sent = np.tile(self._training_points, (len(spectra), 1))
        sent[self._preamble_symbols :, : self._data_carrier_count] = self._demapper.find_nearest_points(
            self._equalize_points(spectra, response, gains)
        )
        return sent

    def _smooth_response(
        self, response: NDArray[np.complex128], energies: NDArray, noise_variance: float
    ) -> NDArray[np.complex128]:
        """Smooths `response` without the carriers' amplitudes, which can be discontinuous."""
        amplitudes = self._amplitudes
        return amplitudes * smooth_estimates(
            self.carriers, response / amplitudes, energies * amplitudes**2, noise_variance
        )


def _estimate_gains(spectra: Points, expected: Points) -> NDArray[np.float64]:
    """The imaginary part of the least-squares fit is only noise, so it sets the smoothing of the real part."""
    energies = _compute_power(expected).sum(axis=1) + _EPSILON
    fitted = np.einsum("sk,sk->s", spectra, expected.conj()) / energies
    return smooth_estimates(
        np.arange(len(fitted)), fitted.real, energies, float(np.var(fitted.imag * np.sqrt(energies)))
    )


def _compute_power(values: NDArray) -> NDArray[np.float64]:
    return values.real**2 + values.imag**2


def _invert(values: NDArray) -> NDArray:
    return values.conj() / (_compute_power(values) + _EPSILON)
