"""The floating-point packet receiver, which the integer model approximates. Delays are in samples."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.ofdm import qam
from owc_embed.ofdm.packet.events import PacketEvent
from owc_embed.ofdm.packet.format import PacketHeader, is_convolutional
from owc_embed.ofdm.packet.receiver import MAX_SOFT, Demodulator, NumpyReceiver, compute_bit_distances
from owc_embed.ofdm.packet.receiver_plan import (
    MAX_SOFT_STEPS_PER_LEVEL,
    MIN_COHERENCE,
    SOFT_STEPS_PER_LLR,
    TRACKING_STEPS,
    ReceiverPlan,
    create_smoothing_window,
)

type Spectrum = NDArray[np.complex128]  # one value for each used carrier

_TINY = 1e-30  # keeps divisors positive on constant input
_MAX_RELATIVE_MAGNITUDE = 1.6  # of a carrier in the timing estimate


class FloatDemodulator(Demodulator):
    def __init__(self, plan: ReceiverPlan) -> None:
        super().__init__(plan)
        self._config = plan.format.config
        self._frequencies = 2 * np.pi * plan.format.carriers / self._config.fft  # radians per sample
        self._delay = 0.0
        self._drift = 0.0  # of the delay, per symbol
        self._points: list[Spectrum] = []

    def measure_paths(self, window: NDArray) -> tuple[int, NDArray] | None:
        response = self._limit_response(self._transform_window(window))
        delay, coherence = self._measure_delay(response)
        if coherence <= MIN_COHERENCE:
            return None
        bins = np.zeros(len(window) // 2 + 1, complex)
        bins[self.plan.format.carriers] = response
        return round(delay), np.pad(np.fft.fftshift(np.fft.irfft(bins)) ** 2, len(window) // 2)

    def read_training(self, window: NDArray) -> int:
        spectrum = self._transform_window(window)
        self._delay, _ = self._measure_delay(self._limit_response(spectrum))
        self._training_delay = self._delay
        self._channel = self._derotate_carriers(spectrum, self.plan.training_values)
        return round(self._delay)

    def find_negated_carriers(self, window: NDArray) -> NDArray[np.bool_]:
        products = self._channel.conj() * self._derotate_carriers(
            self._transform_window(window), self.plan.training_values
        )
        return -products.real > np.abs(products.imag)

    def read_header_symbol(self, window: NDArray, values: NDArray[np.int64]) -> NDArray:
        self._symbol = self._derotate_carriers(self._transform_window(window), values)
        reference = np.convolve(np.pad(self._channel, 1, mode="edge"), [1, 2, 1], mode="valid")
        return (reference.conj() * self._symbol).real

    def estimate_channel(self, header: PacketHeader, signs: NDArray[np.int64]) -> None:
        second = self._symbol * signs
        products = second.conj() * self._channel
        shift = self._fit_delay(products.imag, products.real, self._frequencies)
        self._delay += shift
        self._drift = shift / self.plan.format.header_symbols
        second *= np.exp(1j * self._frequencies * shift)
        self._noise = float(np.mean(np.abs(self._channel - second) ** 2)) / 2 + _TINY
        mean = (self._channel + second) / 2
        self._snr = max(float(np.mean(np.abs(mean) ** 2)) / self._noise - 0.5, _TINY)
        self._channel = self._smooth_channel(mean * self.plan.inverse_gains) / self.plan.inverse_gains + _TINY

    def track_timing(self, window: NDArray, symbol_index: int) -> int:
        plan = self.plan
        spectrum = self._transform_window(window)
        self._delay += self._drift
        expected = self._channel[plan.is_pilot]
        products = self._derotate_carriers(spectrum, plan.training_values)[plan.is_pilot].conj() * expected
        error = self._fit_delay(products.imag, np.abs(expected) ** 2, self._frequencies[plan.is_pilot])
        delay_gain, drift_gain = plan.tracking_gains[min(symbol_index, TRACKING_STEPS - 1)]
        self._delay += delay_gain * error
        self._drift = float(np.clip(self._drift + drift_gain * error, -1, 1))
        self._points.append((spectrum * np.exp(1j * self._frequencies * self._delay) / self._channel)[~plan.is_pilot])
        slip = int(np.clip(np.rint(self._delay - self._training_delay), -1, 1))
        self._delay -= slip
        return slip

    def demap_symbol(self, header: PacketHeader) -> NDArray[np.int64]:
        carrier_bits = self._config.get_carrier_bits(header.qam)
        rms_levels = np.array([qam.compute_rms_level(bits) for bits in range(qam.MAX_BITS + 1)])[carrier_bits]
        levels = self._points[-1] * rms_levels
        distances = compute_bit_distances(levels.real, levels.imag, carrier_bits, unit=1)
        if not is_convolutional(header.fec):
            return MAX_SOFT * (distances >= 0)
        llr_per_level = 4 * self._compute_carrier_snr() / rms_levels**2
        steps_per_level = np.minimum(SOFT_STEPS_PER_LLR * llr_per_level, MAX_SOFT_STEPS_PER_LEVEL)
        return np.floor(distances * steps_per_level.repeat(carrier_bits) + 4).clip(0, MAX_SOFT).astype(np.int64)

    def add_measurements(self, event: PacketEvent) -> PacketEvent:
        carriers = np.array(self._config.data_carriers)
        return replace(
            event,
            snr_db=float(10 * np.log10(self._snr)),
            clock_offset_ppm=-1e6 * self._drift / self._config.symbol_samples,
            points=np.reshape(self._points, (-1, len(carriers))),
            carriers=carriers,
            carrier_snr_db=10 * np.log10(self._compute_carrier_snr()),
        )

    def _compute_carrier_snr(self) -> NDArray[np.float64]:
        """Assumes that the noise is white."""
        return np.abs(self._channel[~self.plan.is_pilot]) ** 2 / self._noise

    def _transform_window(self, window: NDArray) -> Spectrum:
        """Removes the flicker's slope, which is measured on an unused carrier, and returns the used carriers."""
        times = np.arange(len(window)) + 0.5
        weights = np.sin(2 * np.pi * times / self.plan.flicker_period)
        detrended = window - times * (weights @ window) / (weights @ times)
        return np.fft.rfft(np.roll(detrended, 1))[self.plan.format.carriers]

    def _limit_response(self, spectrum: Spectrum) -> Spectrum:
        """Returns the channel's response in a preamble symbol, limited so that a tone cannot dominate it."""
        response = spectrum / qam.compute_grid(qam.QPSK_BITS)[self.plan.training_values]
        limit = _MAX_RELATIVE_MAGNITUDE * np.sqrt(np.mean(np.abs(response) ** 2)) + _TINY
        return response / np.maximum(np.abs(response), limit)

    def _measure_delay(self, response: Spectrum) -> tuple[float, float]:
        """Returns the mean delay, and the coherence of adjacent carriers, in [0, 1]."""
        has_neighbour = self.plan.has_lower_neighbour
        correlation = np.vdot(response[has_neighbour], np.roll(response, 1)[has_neighbour])
        energy = np.sum(np.abs(response[has_neighbour]) ** 2) + _TINY
        return float(np.angle(correlation) / (2 * np.pi) * self._config.fft), float(abs(correlation) / energy)

    def _derotate_carriers(self, spectrum: Spectrum, values: NDArray[np.int64]) -> Spectrum:
        points = qam.get_point_table()[values + (1 << qam.QPSK_BITS)]
        return spectrum * np.exp(1j * self._frequencies * self._delay) / points

    def _fit_delay(self, errors: NDArray, powers: NDArray, frequencies: NDArray) -> float:
        """Returns the least-squares delay for the phase errors `errors` / `powers`."""
        delay = (frequencies @ errors) / max(frequencies**2 @ powers, _TINY)
        return float(np.clip(delay, -self.plan.max_timing_error, self.plan.max_timing_error))

    def _smooth_channel(self, estimate: Spectrum) -> Spectrum:
        """Doubles the window's radius for as long as the estimate changes by little more than its noise."""
        smoothed = {0: estimate}
        max_radius = 0
        for test in self.plan.smoothing_tests:
            smoothed[test.radius] = np.convolve(estimate, create_smoothing_window(test.radius), mode="same")
            change = (smoothed[test.radius] - smoothed[max_radius])[test.indices]
            if np.sum(np.abs(change) ** 2) >= test.limit * self._noise / 2:
                break
            max_radius = test.radius
        return np.array([smoothed[radius][i] for i, radius in enumerate(self.plan.list_smoothing_radii(max_radius))])


class ReferenceReceiver(NumpyReceiver):
    """Takes samples of any scale. Its events also have the equalised points and each carrier's SNR."""

    demodulator_type = FloatDemodulator
