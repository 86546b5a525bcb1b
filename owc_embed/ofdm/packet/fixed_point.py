"""The tables and scalar routines of the fixed-point receiver, shared by the integer model and the C.

A phase is in turns, scaled by 2^32. A delay is the phase between adjacent carriers, so one sample is 2^32 / fft.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.fixed_point import to_q15
from owc_embed.ofdm import qam
from owc_embed.ofdm.fft.forward import plan_forward_fft
from owc_embed.ofdm.fft.plan import FftPlan
from owc_embed.ofdm.packet.receiver_plan import ReceiverPlan

TURN = 1 << 32
SINE_BITS = 11  # the table's resolution limits the SQNR to 61 dB
_HALF_TURN_SINES = to_q15(np.sin(2 * np.pi * np.arange(1 << SINE_BITS - 1) / (1 << SINE_BITS)))
# 5/4 turns, to include the cosine. The second half-turn is the bitwise complement of the first.
SINES = np.resize(np.concatenate([_HALF_TURN_SINES, ~_HALF_TURN_SINES]), 5 << SINE_BITS - 2)
CORDIC_ANGLES = [round(math.atan(2.0**-step) / (2 * math.pi) * TURN) for step in range(16)]
CORDIC_GAIN = math.prod(math.sqrt(1 + 4.0**-step) for step in range(16))
QPSK_PHASES = np.array([3, 1, 5, 7]) * TURN // 8  # by QPSK value: the rotation that makes its point real and positive
GAIN_SHIFT = 17  # of the gain from ADC codes to FFT inputs
LEVEL_SAMPLES = 64  # that the gain control measures
EQUALIZER_BITS = 20  # the decision regions of the I axis span [−2^20, 2^20)
# By bits per carrier: the mean energy in squared QAM levels, and the equaliser's numerator in Q30.
QAM_ENERGIES = [round(qam.compute_rms_level(bits) ** 2) for bits in range(qam.MAX_BITS + 1)]
QAM_SCALES = [round(math.sqrt(energy) * 2 ** (30 - (bits + 1) // 2)) for bits, energy in enumerate(QAM_ENERGIES)]
_LEVEL = 1200  # the standard deviation after the radix-2 stage, if any; the last stage saturates at 8,192
_DEFAULT_OCCUPANCY = 0.385  # used carriers per sample
_FLICKER_AMPLITUDE = 127


@dataclass(frozen=True)
class FixedPointReceiverPlan:
    plan: ReceiverPlan
    fft: FftPlan

    @property
    def sample_delay(self) -> int:
        return TURN // self.fft.size

    @property
    def flicker_group(self) -> int:
        """The number of adjacent samples that share a weight. With 8, aliasing would limit the SQNR to 55 dB."""
        return min(4, self.fft.size // 32)

    @cached_property
    def flicker_weights(self) -> NDArray[np.int64]:
        """One period."""
        count = self.plan.flicker_period // self.flicker_group
        return np.rint(_FLICKER_AMPLITUDE * np.sin(2 * np.pi * (np.arange(count) + 0.5) / count)).astype(np.int64)

    @cached_property
    def flicker_scale(self) -> int:
        """Converts the weighted sum of a window to its slope in codes per sample, in Q40."""
        weights = np.resize(self.flicker_weights.repeat(self.flicker_group), self.fft.size)
        return round(2**40 / int(weights @ np.arange(self.fft.size)))

    @property
    def gain_numerator(self) -> int:
        """Divided by the sum of LEVEL_SAMPLES absolute deviations in Q2, it gives the gain in Q(GAIN_SHIFT − 4)."""
        occupancy = len(self.plan.format.carriers) / self.fft.size
        variance = _LEVEL**2 * 4 / self.fft.stages[0].radix * min(1, occupancy / _DEFAULT_OCCUPANCY)
        return round(math.sqrt(variance * 2 / math.pi) * 4 * LEVEL_SAMPLES * 2 ** (GAIN_SHIFT - 4))

    @property
    def impulse_shift(self) -> int:
        """Scales the carriers down, so that their sum at the impulse response's peak does not saturate."""
        return max(0, (len(self.plan.format.carriers) // 4).bit_length() - len(self.fft.stages))

    @property
    def delay_scale(self) -> int:
        """Converts radians per carrier to a delay, for a divisor that was scaled down by fft/2."""
        return round(TURN / (2 * math.pi) / self.fft.point_count)

    @property
    def max_timing_error(self) -> int:
        return round(self.plan.max_timing_error * self.sample_delay)

    @property
    def clock_scale(self) -> int:
        """Converts a drift per symbol to a clock offset in parts per billion, in Q16."""
        return round(1e9 * 2**16 / self.sample_delay / self.plan.format.config.symbol_samples)

    @cached_property
    def inverse_gains(self) -> NDArray[np.int64]:
        """Q8."""
        return np.rint(256 * self.plan.inverse_gains).astype(np.int64)

    @cached_property
    def gains(self) -> NDArray[np.int64]:
        """Q12."""
        return np.rint(2**20 / self.inverse_gains).astype(np.int64)

    @cached_property
    def smoothing_limits(self) -> list[int]:
        """For each smoothing test, in Q12 and relative to the noise of all carriers."""
        return [round(4096 * test.limit / len(self.plan.format.carriers)) for test in self.plan.smoothing_tests]

    @cached_property
    def tracking_gains(self) -> NDArray[np.int64]:
        """Q16."""
        return np.minimum(np.rint(65536 * self.plan.tracking_gains), 65535).astype(np.int64)


@cache
def plan_fixed_point(plan: ReceiverPlan) -> FixedPointReceiverPlan:
    return FixedPointReceiverPlan(plan, plan_forward_fft(plan.format.config.fft))


def wrap_int32[Value: (int, NDArray[np.int64])](value: Value) -> Value:
    return (value + TURN // 2) % TURN - TURN // 2


def divide_towards_zero(dividend: int, divisor: int) -> int:
    """As in C, for a positive `divisor`."""
    return dividend // divisor if dividend >= 0 else -(-dividend // divisor)


def convert_to_polar(real: int, imaginary: int) -> tuple[int, int]:
    """Returns the signed phase, and the magnitude times CORDIC_GAIN."""
    phase = 0
    if real < 0:
        real, imaginary, phase = -real, -imaginary, TURN // 2
    for step, angle in enumerate(CORDIC_ANGLES):
        direction = 1 if imaginary >= 0 else -1
        real, imaginary = real + direction * (imaginary >> step), imaginary - direction * (real >> step)
        phase += direction * angle
    return wrap_int32(phase), real


def compute_log2_q8(value: int) -> int:
    """Returns 256·log2(`value`), rounded down, for a positive `value`."""
    result = value.bit_length() - 1
    mantissa = value << 15 >> result
    for _ in range(8):
        mantissa = mantissa * mantissa >> 15
        result = 2 * result + (mantissa >> 16)
        mantissa >>= mantissa >> 16
    return result
