"""The effects of a channel after the light arrives: the ADC's clock, interference and AC coupling."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from owc_embed.ofdm.resampling import FloatArray, interpolate_samples


@dataclass(frozen=True)
class Sinusoid:
    amplitude: float  # the peak, in standard deviations of the signal
    frequency: float  # in cycles per sample


@dataclass(frozen=True)
class Impairments:
    fractional_delay: float = 0.0  # in [0, 1) samples
    clock_offset_ppm: float = 0.0  # positive if the DAC's clock is faster than the ADC's
    interferers: tuple[Sinusoid, ...] = ()
    ac_coupling_cutoff: float = 0.0  # in cycles per sample; 0 for DC coupling

    def distort_samples(self, samples: FloatArray) -> FloatArray:
        """Applies the fields in their order to `samples`, which have zero mean."""
        if self.fractional_delay or self.clock_offset_ppm:
            step = 1 + self.clock_offset_ppm * 1e-6
            samples = interpolate_samples(samples, np.arange(-self.fractional_delay, len(samples), step))
        if self.ac_coupling_cutoff:
            from scipy.signal import lfilter  # slow to import

            samples = lfilter([self._pole, -self._pole], [1, -self._pole], samples)
        for interferer in self.interferers:  # they began long ago, so the AC coupling has no transient
            gain = self.compute_coupling_response(np.array(interferer.frequency))
            phases = 2 * np.pi * interferer.frequency * np.arange(len(samples)) + np.angle(gain)
            samples = samples + interferer.amplitude * abs(gain) * np.sin(phases)
        return samples

    def compute_coupling_response(self, frequencies: FloatArray) -> NDArray[np.complex128]:
        """Returns the AC coupling's response at `frequencies`, in cycles per sample."""
        if not self.ac_coupling_cutoff:
            return np.ones(frequencies.shape, complex)
        unit_delay = np.exp(-2j * np.pi * frequencies)
        return self._pole * (1 - unit_delay) / (1 - self._pole * unit_delay)

    @property
    def _pole(self) -> float:
        return math.exp(-2 * math.pi * self.ac_coupling_cutoff)
