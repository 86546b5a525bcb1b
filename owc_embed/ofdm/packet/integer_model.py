"""The fixed-point packet receiver in NumPy: the bit-exact reference for the generated C.

It follows reference.py step by step. fixed_point.py defines the units of phases and delays.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.fixed_point import round_shift, saturate
from owc_embed.ofdm.fft.forward import compute_forward_fft
from owc_embed.ofdm.fft.twiddles import ComplexIntegers
from owc_embed.ofdm.packet import fixed_point
from owc_embed.ofdm.packet.events import PacketEvent
from owc_embed.ofdm.packet.fixed_point import (
    EQUALIZER_BITS,
    GAIN_SHIFT,
    LEVEL_SAMPLES,
    QPSK_PHASES,
    SINE_BITS,
    SINES,
    compute_log2_q8,
    convert_to_polar,
    divide_towards_zero,
    wrap_int32,
)
from owc_embed.ofdm.packet.format import PacketHeader, is_convolutional
from owc_embed.ofdm.packet.receiver import MAX_SOFT, Demodulator, NumpyReceiver, compute_bit_distances
from owc_embed.ofdm.packet.receiver_plan import (
    MAX_SOFT_STEPS_PER_LEVEL,
    MIN_COHERENCE,
    SOFT_STEPS_PER_LLR,
    TRACKING_STEPS,
    ReceiverPlan,
)

COHERENCE_Q6 = round(64 * MIN_COHERENCE * fixed_point.CORDIC_GAIN)
MAX_WEIGHT = 32 * MAX_SOFT_STEPS_PER_LEVEL  # a weight is the soft steps per QAM level, in Q5
WEIGHT_PER_SNR = round(32 * 4 * SOFT_STEPS_PER_LLR)
DECIBELS_PER_OCTAVE_Q8 = 771


class IntegerDemodulator(Demodulator):
    def __init__(self, plan: ReceiverPlan) -> None:
        super().__init__(plan)
        self._fixed = fixed_point.plan_fixed_point(plan)
        self._carriers = plan.format.carriers
        self._gain = 0  # 0 until the first window sets it
        self._delay = 0
        self._drift = 0

    def measure_paths(self, window: NDArray) -> tuple[int, NDArray] | None:
        """The FFT runs as a Hartley transform, for which the training's factor 1 + j has already combined the parts."""
        response = self._limit_response(self.transform_window(window))
        delay, is_coherent = self._measure_delay(response)
        if not is_coherent:
            return None
        size = len(window)
        inputs = np.zeros(size, np.int64)
        inputs[np.stack([self._carriers, size - self._carriers])] = response.T >> self._fixed.impulse_shift
        real, imaginary = compute_forward_fft(inputs[::-1], self._fixed.fft).T
        taps = np.concatenate([(real - imaginary)[:0:-1], real + imaginary])
        return self._round_to_samples(delay), np.pad(taps**2 >> 8, (size // 2 + 1, size // 2))

    def read_training(self, window: NDArray) -> int:
        spectrum = self.transform_window(window)
        self._delay, _ = self._measure_delay(self._limit_response(spectrum))
        self._training_delay = self._delay
        self._channel = self._derotate_carriers(spectrum, self.plan.training_values)
        return self._round_to_samples(self._delay)

    def find_negated_carriers(self, window: NDArray) -> NDArray[np.bool_]:
        symbol = self._derotate_carriers(self.transform_window(window), self.plan.training_values)
        real, imaginary = _correlate(self._channel, symbol)
        return -real > np.abs(imaginary)

    def read_header_symbol(self, window: NDArray, values: NDArray[np.int64]) -> NDArray:
        self._symbol = self._derotate_carriers(self.transform_window(window), values)
        padded = np.pad(self._channel, ((1, 1), (0, 0)), mode="edge")
        reference = (padded[:-2] + padded[2:] >> 1) + padded[1:-1] >> 1
        return np.sum(reference * self._symbol, axis=1) >> 6

    def estimate_channel(self, header: PacketHeader, signs: NDArray[np.int64]) -> None:
        second = self._symbol * signs[:, None]
        real, imaginary = _correlate(second, self._channel)
        shift = self._fit_delay(imaginary, self._sum_weights(real, self._carriers), self._carriers)
        self._delay = wrap_int32(self._delay + shift)
        self._drift = divide_towards_zero(shift, self.plan.format.header_symbols)
        second = rotate_points(second, self._carriers * shift)
        total = self._channel + second
        self._noise = 1 + int(np.sum((self._channel - second) ** 2))  # twice the noise of all carriers
        signal = max(int(np.sum(total**2)) - self._noise, 1)
        self._snr_q8 = (compute_log2_q8(signal) - compute_log2_q8(2 * self._noise)) * DECIBELS_PER_OCTAVE_Q8 >> 8
        smoothed = self._smooth_channel(total * self._fixed.inverse_gains[:, None] >> 8)
        self._channel = saturate(round_shift(smoothed * self._fixed.gains[:, None], 13), 15)
        powers = np.sum(self._channel**2, axis=1)
        self._pilot_weight = self._sum_weights(powers[self.plan.is_pilot], self._carriers[self.plan.is_pilot])
        self._compute_equalizer(header, powers[~self.plan.is_pilot])

    def track_timing(self, window: NDArray, symbol_index: int) -> int:
        is_pilot = self.plan.is_pilot
        sample_delay = self._fixed.sample_delay
        spectrum = self.transform_window(window)
        self._delay = wrap_int32(self._delay + self._drift)
        pilots = self._derotate_carriers(spectrum, self.plan.training_values)[is_pilot]
        _, errors = _correlate(pilots, self._channel[is_pilot])
        error = self._fit_delay(errors, self._pilot_weight, self._carriers[is_pilot])
        delay_gain, drift_gain = self._fixed.tracking_gains[min(symbol_index, TRACKING_STEPS - 1)].tolist()
        self._delay = wrap_int32(self._delay + (error * delay_gain >> 16))
        self._drift = min(max(self._drift + (error * drift_gain >> 16), -sample_delay), sample_delay)
        self._symbol = rotate_points(spectrum, self._carriers * self._delay)[~is_pilot]
        slip = min(max(self._round_to_samples(self._delay - self._training_delay), -1), 1)
        self._delay = wrap_int32(self._delay - slip * sample_delay)
        return slip

    def equalize_symbol(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Returns I and Q of the last data symbol's data carriers."""
        return _correlate(self._equalizer, self._symbol)

    def demap_symbol(self, header: PacketHeader) -> NDArray[np.int64]:
        carrier_bits = self.plan.format.config.get_carrier_bits(header.qam)
        level_shifts = EQUALIZER_BITS - (carrier_bits + 1) // 2
        real, imaginary = self.equalize_symbol()
        if not is_convolutional(header.fec):
            # The centre of the decision region, an odd level, is on no boundary.
            distances = compute_bit_distances(real >> level_shifts | 1, imaginary >> level_shifts | 1, carrier_bits, 1)
            return MAX_SOFT * (distances > 0)
        distances = compute_bit_distances(real >> level_shifts - 6, imaginary >> level_shifts - 6, carrier_bits, 64)
        return ((distances * self._weights.repeat(carrier_bits) >> 11) + 4).clip(0, MAX_SOFT)

    def add_measurements(self, event: PacketEvent) -> PacketEvent:
        clock_offset_ppb = -self._drift * self._fixed.clock_scale >> 16
        return replace(event, snr_db=self._snr_q8 / 256, clock_offset_ppm=clock_offset_ppb / 1000)

    def transform_window(self, window: NDArray) -> ComplexIntegers:
        """Removes the mean and the flicker's slope, applies the gain, and returns the used carriers."""
        fixed = self._fixed
        codes = window.astype(np.int64)
        size = len(codes)
        total = int(codes.sum())
        moment = wrap_int32(int(codes @ np.resize(fixed.flicker_weights.repeat(fixed.flicker_group), size)))
        slope = wrap_int32(moment * fixed.flicker_scale >> 24)  # Q16
        if not self._gain:
            times = np.arange(0, size, size // LEVEL_SAMPLES)
            baseline = (total << 16) // size + slope * (times - size // 2)
            deviation = int(np.abs(4 * codes[times] - (baseline >> 14)).sum())
            self._gain = 1 + 16 * (fixed.gain_numerator // max(deviation, 4 * LEVEL_SAMPLES))
        step = slope * self._gain >> 15  # both samples of a pair have the same baseline
        baseline = total * self._gain // size + step * (np.arange(size) // 2 - size // 4)
        samples = wrap_int32(codes * self._gain - baseline) >> GAIN_SHIFT
        return compute_forward_fft(samples, fixed.fft)[self._carriers]

    def _limit_response(self, spectrum: ComplexIntegers) -> ComplexIntegers:
        """Returns 1 + j times the channel's response in a preamble symbol, limited so that a tone cannot dominate."""
        return saturate(spectrum, 12) * np.where(self.plan.training_values, 1, -1)[:, None]

    def _measure_delay(self, response: ComplexIntegers) -> tuple[int, bool]:
        """Returns the mean delay, and whether adjacent carriers are coherent."""
        upper = response[self.plan.has_lower_neighbour]
        real, imaginary = _correlate(upper, np.roll(response, 1, axis=0)[self.plan.has_lower_neighbour])
        delay, magnitude = convert_to_polar(int(np.sum(real >> 5)), int(np.sum(imaginary >> 5)))
        energy = int(np.sum(np.sum(upper**2, axis=1) >> 5))
        return delay, energy > 0 and magnitude > (energy >> 6) * COHERENCE_Q6

    def _round_to_samples(self, delay: int) -> int:
        return wrap_int32(delay + self._fixed.sample_delay // 2) // self._fixed.sample_delay

    def _derotate_carriers(self, spectrum: ComplexIntegers, values: NDArray[np.int64]) -> ComplexIntegers:
        return rotate_points(spectrum, self._carriers * self._delay + QPSK_PHASES[values])

    def _sum_weights(self, powers: NDArray[np.int64], carriers: NDArray[np.int64]) -> int:
        return max(int(np.sum((powers >> 10) * carriers // self._fixed.fft.point_count * carriers)), 1 << 15)

    def _fit_delay(self, errors: NDArray[np.int64], weight: int, carriers: NDArray[np.int64]) -> int:
        """Divides through a 16-bit reciprocal of `weight`."""
        error = int(round_shift(errors, 10) @ carriers)
        shift = weight.bit_length() - 16
        quotient = (abs(error) * self._fixed.delay_scale >> shift) * ((1 << 31) // (weight >> shift)) >> 31
        return min(quotient, self._fixed.max_timing_error) * (-1 if error < 0 else 1)

    def _smooth_channel(self, estimate: ComplexIntegers) -> ComplexIntegers:
        sums = np.pad(np.cumsum(estimate, axis=0), ((1, 0), (0, 0)))

        def average_windows(indices: NDArray[np.int64], radii: NDArray[np.int64] | int) -> ComplexIntegers:
            radii = np.broadcast_to(radii, indices.shape)
            totals = (
                sums[indices + radii + 1] + sums[indices + radii] - sums[indices - radii] - sums[indices - radii + 1]
            )
            return np.where(radii[:, None], totals // np.maximum(4 * radii, 1)[:, None], estimate[indices])

        max_radius = 0
        for test, limit in zip(self.plan.smoothing_tests, self._fixed.smoothing_limits, strict=True):
            indices = np.array(test.indices)
            change = saturate(average_windows(indices, test.radius) - average_windows(indices, max_radius))
            if int(np.sum(change**2)) << 12 >= limit * self._noise:
                break
            max_radius = test.radius
        return average_windows(np.arange(len(estimate)), self.plan.list_smoothing_radii(max_radius))

    def _compute_equalizer(self, header: PacketHeader, powers: NDArray[np.int64]) -> None:
        carrier_bits = self.plan.format.config.get_carrier_bits(header.qam)
        powers = np.maximum(powers, 256)
        shifts = np.frexp(powers)[1].astype(np.int64) - 9  # so that the divisor has 16 bits
        quotients = np.array(fixed_point.QAM_SCALES)[carrier_bits] // (powers << 7 >> shifts)
        products = self._channel[~self.plan.is_pilot] * quotients[:, None]
        shifts = shifts[:, None] + 23 - EQUALIZER_BITS
        self._equalizer = saturate((products >> shifts - 1) + 1 >> 1)
        noise = min(min(self._noise, 1 << 31) // (2 * len(self._carriers)), 1 << 21)
        divisors = 1 + noise * np.array(fixed_point.QAM_ENERGIES)[carrier_bits] // WEIGHT_PER_SNR
        self._weights = np.minimum(powers // divisors, MAX_WEIGHT)


class IntegerReceiver(NumpyReceiver):
    """Takes ADC codes in [0, 65535]."""

    demodulator_type = IntegerDemodulator


def rotate_points(points: ComplexIntegers, phases: NDArray[np.int64]) -> ComplexIntegers:
    """Multiplies `points` by e^(j·`phases`), with each phase rounded to an entry of the sine table."""
    indices = round_shift(phases, 32 - SINE_BITS) % (1 << SINE_BITS)
    conjugates = np.column_stack([SINES[indices + (1 << SINE_BITS - 2)], -SINES[indices]])
    return round_shift(np.column_stack(_correlate(conjugates, points)), 15)


def _correlate(first: ComplexIntegers, second: ComplexIntegers) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Returns the real and the imaginary parts of conj(`first`)·`second`."""
    real = first[:, 0] * second[:, 0] + first[:, 1] * second[:, 1]
    return real, first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]
