"""The constants of the fixed-point transmitter, shared by the integer model, the C and the Verilog.

A unit is the least significant bit of the FFT's output.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError
from owc_embed.common.fixed_point import INT16_MAX, round_shift
from owc_embed.ofdm import qam
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.fft.bounds import ROUNDING_ERROR, FftBounds
from owc_embed.ofdm.fft.plan import FftPlan, plan_inverse_fft
from owc_embed.ofdm.fft.twiddles import ComplexIntegers, split_complex
from owc_embed.ofdm.waveform import MAX_FULL_SCALE, get_pilot_points

UNIT_SHIFT = 12
GAIN_SHIFT = 14
_MIN_RANGE_BITS = 8  # repeated once, they fill the widest DAC
_PEAK_FACTOR = float(np.abs(qam.get_point_table()).max())  # over all constellations, since the order can change


@dataclass(frozen=True)
class FixedPointPlan:
    config: TransmitterConfig
    fft: FftPlan
    level: float  # units per standard deviation of the output
    range_bits: int  # the DAC's range is 2^range_bits units
    units: tuple[int, ...]  # the size of QAM level 1 in Q12, indexed by a carrier's bits
    gains: NDArray[np.int64] | None  # Q14, indexed by carrier; None if all used carriers have the same gain
    error_bound: float  # from the float reference, in DAC codes, for any symbol in which no sum saturates

    @property
    def dac_shift(self) -> int:
        """Negative if a code is finer than a unit. The top bits are then replicated, to reach the upper rail."""
        return self.range_bits - self.config.dac_bits

    @property
    def max_bias(self) -> int:
        """In units. Plus `half_code` it is within the range, so two samples can be biased in one word."""
        return min(1 << self.range_bits, INT16_MAX) - self.half_code

    @property
    def half_code(self) -> int:
        return 1 << self.dac_shift >> 1 if self.dac_shift > 0 else 0

    def quantize_bias(self, bias: float) -> int:
        """Converts `bias` from standard deviations to units, as NAME_BIAS followed by NAME_set_bias does."""
        return min(int(bias * self.level + 0.5), self.max_bias)

    def quantize_constellation(self, bits: int) -> ComplexIntegers:
        return round_shift(split_complex(qam.compute_grid(bits)).astype(np.int64) * self.units[bits], UNIT_SHIFT)

    def apply_gains(self, points: ComplexIntegers, carriers: tuple[int, ...]) -> ComplexIntegers:
        return points if self.gains is None else round_shift(points * self.gains[list(carriers), None], GAIN_SHIFT)

    def quantize_pilots(self) -> ComplexIntegers:
        values = get_pilot_points(self.config) - (1 << qam.QPSK_BITS)
        return self.apply_gains(self.quantize_constellation(qam.QPSK_BITS)[values], self.config.pilots)


@lru_cache(maxsize=32)
def plan_transmitter(config: TransmitterConfig) -> FixedPointPlan:
    """Selects the highest level at which the DAC's range is a power of two and the FFT keeps its headroom."""
    bounds = FftBounds(config.amplitudes, _PEAK_FACTOR)
    range_bits = min(15, math.floor(math.log2(bounds.max_level * config.full_scale)))
    if range_bits < _MIN_RANGE_BITS:
        min_full_scale = math.ceil(100 * 2**_MIN_RANGE_BITS / bounds.max_level) / 100
        raise OwcError(
            f"transmitter.full_scale must be in [{min_full_scale:g}, {MAX_FULL_SCALE}] "
            f"for these carriers and an FFT size of {config.fft}, got {config.full_scale:g}."
        )
    level = 2**range_bits / config.full_scale
    if config.dac_bits > range_bits:
        level *= (1 - 2.0**-range_bits) / (1 - 2.0**-config.dac_bits)
    max_rms = bounds.input_rms.max() * level
    units = [round(max_rms / qam.compute_rms_level(bits) * (1 << UNIT_SHIFT)) for bits in range(1, qam.MAX_BITS + 1)]
    gains = np.rint(np.array(config.gains) * (1 << GAIN_SHIFT)).astype(np.int64)
    has_gains = not set(config.gains) <= {0.0, 1.0}
    gain_error = ROUNDING_ERROR + bounds.pair_bounds.max() * level / 2 ** (GAIN_SHIFT + 1)
    # One more unit covers the bias, which is rounded and is clamped below the upper rail.
    error = bounds.compute_error_bound(level, ROUNDING_ERROR + 0.01 + has_gains * gain_error) + 1
    return FixedPointPlan(
        config=config,
        fft=plan_inverse_fft(bounds, level),
        level=level,
        range_bits=range_bits,
        units=(0, *units),
        gains=gains if has_gains else None,
        error_bound=error * 2.0 ** (config.dac_bits - range_bits) + 1,
    )
