"""Converts equalised points to payload bytes."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import j0

from owc_embed.ofdm import qam
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.reference import FloatTransmitter

Points = NDArray[np.complex128]  # (symbols, carriers), with constellations at unit mean energy


class Demapper:
    """A hard-decision demapper for the QAM order `order`. None selects the link's initial constellations."""

    def __init__(self, config: TransmitterConfig, order: int | None = None) -> None:
        self._transmitter = FloatTransmitter(config)
        if order is not None:
            self._transmitter.qam = order
        self.bits = config.get_carrier_bits(self._transmitter.qam)
        self._axis_bits = np.stack([(self.bits + 1) // 2, self.bits // 2], axis=1).ravel()  # I and Q interleaved
        self._max_level_index = (1 << self._axis_bits) - 1.0
        self._scale = np.array([qam.compute_rms_level(n) / 2 for n in range(qam.MAX_BITS + 1)])[self.bits].repeat(2)

    def find_nearest_points(self, points: Points) -> Points:
        return ((self._find_level_indices(points) - self._max_level_index / 2) / self._scale).view(np.complex128)

    def compute_coherence(self, points: Points) -> NDArray[np.float64]:
        """Returns 1 for a point of the constellation, and -1 for a point midway between levels on both axes."""
        levels = np.ascontiguousarray(points).view(np.float64) * self._scale + self._max_level_index / 2
        cosines = np.cos(2 * np.pi * levels.astype(np.float32))
        return (cosines[:, ::2] + cosines[:, 1::2]).astype(np.float64) / 2

    def compute_rotated_coherence(self, points: Points) -> NDArray[np.float64]:
        """Returns the mean of `compute_coherence` over all rotations of each point."""
        signs = np.cos(np.pi * self._max_level_index).reshape(-1, 2).mean(axis=1)
        return signs * j0(2 * np.pi * self._scale[::2] * np.abs(points))

    def demap_payload(self, points: Points) -> bytes:
        """Returns the descrambled bytes of `points`, which start at the first symbol after a preamble."""
        level_indices = self._find_level_indices(points).astype(np.uint16)
        byte_count = self._transmitter.payload_bytes
        gray = level_indices ^ level_indices >> 1
        values = gray[:, ::2] | gray[:, 1::2] << self._axis_bits[::2].astype(np.uint16)
        carriers, bit_indices = np.nonzero(np.arange(qam.MAX_BITS) < self.bits[:, None])
        stream = values[:, carriers] >> bit_indices.astype(np.uint16) & 1
        scrambled = np.packbits(stream[:, : 8 * byte_count].astype(np.uint8), axis=1, bitorder="little")
        return self._transmitter.descramble_payload(scrambled).tobytes()

    def _find_level_indices(self, points: Points) -> NDArray[np.float64]:
        """Returns the index of the nearest level on each axis, counted from the lowest level."""
        level_indices = np.ascontiguousarray(points).view(np.float64) * self._scale + self._max_level_index / 2
        return np.rint(level_indices, out=level_indices).clip(0, self._max_level_index, out=level_indices)
