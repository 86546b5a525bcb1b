"""The design constants of the packet receiver, shared by the float reference, the integer model and the C."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from owc_embed.ofdm.packet.detector import PEAK_DELAY_BLOCKS, DetectorPlan, plan_detector
from owc_embed.ofdm.packet.format import PacketFormat
from owc_embed.ofdm.qam import generate_training_values

MIN_COHERENCE = 5 / 16  # of adjacent carriers in a preamble, relative to their mean power
SMOOTHING_RADII = (0, 1, 2, 4, 8, 16)  # in carriers
TRACKING_STEPS = 64  # the loop gains are constant from this data symbol on
SOFT_STEPS_PER_LLR = 1 / 1.7
MAX_SOFT_STEPS_PER_LEVEL = 4
_FLICKER_PERIOD = 256  # samples
_MAX_GAIN_RATIO = 8  # that smoothing divides out; it treats the rest as part of the channel
_SMOOTHING_TEST_CARRIERS = 32
_SMOOTHING_GAIN_MARGIN = 0.8


@dataclass(frozen=True)
class SmoothingTest:
    """Decides whether to double the radius, from how much that changes the channel estimate on some carriers."""

    radius: int  # the larger of the two
    indices: range  # in the list of used carriers
    limit: float  # on the sum of the squared changes, in units of one carrier's noise variance


@dataclass(frozen=True)
class ReceiverPlan:
    """Arrays have one element for each used carrier, ascending. Delays count from the sample before the window."""

    format: PacketFormat
    detector: DetectorPlan

    @property
    def path_span(self) -> int:
        """The range of delays, from 1, into which the window's position puts the channel's paths."""
        return min(self.format.config.cyclic_prefix, self.format.config.fft // 4)

    @property
    def max_correction(self) -> int:
        """The largest accepted distance between the detector's timing and the one that the FFT gives, in samples."""
        return PEAK_DELAY_BLOCKS * self.detector.block_samples

    @property
    def max_exact_correction(self) -> int:
        """The largest such distance at which the FFT's timing is reliable."""
        return 3 * self.detector.block_samples // 2

    @cached_property
    def is_pilot(self) -> NDArray[np.bool_]:
        return np.isin(self.format.carriers, self.format.config.pilots)

    @cached_property
    def training_values(self) -> NDArray[np.int64]:
        """The QPSK values of the last preamble symbol, each 0 or 3."""
        return generate_training_values(np.where(self.is_pilot, np.cumsum(self.is_pilot) - 1, self.format.carriers))

    @cached_property
    def has_lower_neighbour(self) -> NDArray[np.bool_]:
        """Marks the pairs that give the mean delay. In a long preamble, any symbol must do, so pilots are left out."""
        is_adjacent = np.diff(self.format.carriers, prepend=-1) == 1
        has_pilot = self.is_pilot | np.roll(self.is_pilot, 1)
        return is_adjacent & ~has_pilot if self.format.preamble_symbols > 2 else is_adjacent

    @cached_property
    def inverse_gains(self) -> NDArray[np.float64]:
        return np.minimum(1 / np.array(self.format.config.gains)[self.format.carriers], _MAX_GAIN_RATIO)

    @cached_property
    def flicker_period(self) -> int:
        """The period of the unused carrier on which the slope of the flicker is measured, in samples.

        A higher carrier is less biased by the flicker's curvature, and a lower one adds less noise.
        """
        config = self.format.config
        period = min(config.fft, _FLICKER_PERIOD)
        while 2 * config.fft // period > self.format.carriers[0]:
            period *= 2
        return period

    @cached_property
    def smoothing_tests(self) -> tuple[SmoothingTest, ...]:
        carrier_count = len(self.format.carriers)
        tests = []
        for radius in SMOOTHING_RADII[1:]:
            if carrier_count <= 4 * radius:
                break
            indices = range(radius, carrier_count - radius, max(radius, carrier_count // _SMOOTHING_TEST_CARRIERS))
            wide = create_smoothing_window(radius)
            narrow = np.pad(create_smoothing_window(radius // 2), radius - radius // 2)
            # Noise alone gives the first term. A bias is worth accepting up to the noise that the wider window removes.
            limit = np.sum((wide - narrow) ** 2) + _SMOOTHING_GAIN_MARGIN * (narrow @ narrow - wide @ wide)
            tests.append(SmoothingTest(radius, indices, float(limit * np.sum(self.inverse_gains[indices] ** 2))))
        return tuple(tests)

    def list_smoothing_radii(self, max_radius: int) -> NDArray[np.int64]:
        """Returns each carrier's radius, which shrinks towards the band's edges so that its window stays symmetric."""
        indices = np.arange(len(self.format.carriers))
        available = np.minimum(np.minimum(indices, indices[::-1]), max_radius)
        return np.array(SMOOTHING_RADII)[np.searchsorted(SMOOTHING_RADII, available, side="right") - 1]

    @cached_property
    def tracking_gains(self) -> NDArray[np.float64]:
        """The Kalman gains of the delay and of its drift per symbol, for each of the first data symbols.

        The filter starts from two delays measured on all carriers: in the preamble and in the last header symbol.
        """
        weights = self.format.carriers.astype(float) ** 2
        pilot_variance = weights.sum() / weights[self.is_pilot].sum()
        rate = 1 / self.format.header_symbols
        covariance = np.array([[1, rate], [rate, 2 * rate**2]])
        transition = np.array([[1.0, 1.0], [0.0, 1.0]])
        gains = np.empty((TRACKING_STEPS, 2))
        for gain in gains:
            covariance = transition @ covariance @ transition.T
            gain[:] = covariance[0] / (covariance[0, 0] + pilot_variance)
            covariance = covariance - np.outer(gain, covariance[0])
        return gains

    @property
    def max_timing_error(self) -> float:
        """The limit on one measurement, in samples: a quarter turn of the highest carrier."""
        return self.format.config.fft / 4 / int(self.format.carriers[-1])

    @property
    def history_samples(self) -> int:
        """The size of the ring buffer of samples, a power of two."""
        config = self.format.config
        acquisition = config.fft + self.path_span // 2 + 2 * self.max_correction
        detection = config.symbol_samples + self.detector.block_samples + self.detector.lag
        return 1 << math.ceil(math.log2(max(acquisition, detection)))


@cache
def plan_receiver(packet_format: PacketFormat) -> ReceiverPlan:
    return ReceiverPlan(packet_format, plan_detector(packet_format))


def create_smoothing_window(radius: int) -> NDArray[np.float64]:
    """Returns 2·`radius` + 1 weights with the sum 1, equal except for half weights at both ends."""
    return np.convolve(np.ones(2 * radius), [1, 1]) / (4 * radius) if radius else np.ones(1)
