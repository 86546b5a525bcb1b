"""Detects an undecodable frame from its constellation, since a frame has no checksum.

The statistic is `Demapper.compute_coherence`: exp(−2π²σ²) for noise of σ level spacings, and 0 for random points.
A constellation with a random phase keeps some coherence, which is subtracted.
"""

import numpy as np
from numpy.typing import NDArray

from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.demapper import Demapper, Points

_MIN_COHERENCE = 0.04  # that of 16-QAM at a BER of about 7%
_MAX_THRESHOLD = 0.2  # that of 16-QAM at a BER of about 2%
_BLOCK_POINTS = 2048
_MAX_SAFE_FREQUENCY = 0.45  # cycles per sample; above it, the gain depends on the sampling phase


def find_defect(points: Points, config: TransmitterConfig, demapper: Demapper, is_length_known: bool) -> str | None:
    """Describes why `points` are not a frame's data, or returns None. Without a known length, any prefix may be."""
    coherences = (demapper.compute_coherence(points) - demapper.compute_rotated_coherence(points)).mean(axis=1)
    if is_length_known:
        blocks = np.array_split(np.arange(len(points)), min(max(points.size // _BLOCK_POINTS, 1), len(points)))
        valid_count = next(
            (block[0] for block in blocks if not _is_coherent(coherences[block], points.shape[1], 2)), len(points)
        )
        if 0 < valid_count < len(points):
            return f"its points do not match the constellation from about data symbol {valid_count:,} on"
    else:
        counts = 1 << np.arange(len(points).bit_length())
        valid_count = next((count for count in counts if _is_coherent(coherences[:count], points.shape[1], 4)), 0)
    if not valid_count:
        return "its points do not match the constellation"
    # A sparser constellation can match after scaling, but then scrambled data does not have unit mean energy.
    energies = np.abs(demapper.find_nearest_points(points[:valid_count])) ** 2
    if config.scramble and abs(energies.mean() - 1) > 0.15 + 4 / np.sqrt(energies.size):
        return "its points use only a part of the constellation"
    return None


def find_faded_carriers(points: Points, config: TransmitterConfig, demapper: Demapper) -> NDArray[np.int64]:
    """Returns the data carriers near half the sample rate that have errors, and far more noise than the others."""
    coherences = demapper.compute_coherence(points)
    typical = np.median(coherences.mean(axis=0))
    threshold = min(0.75, typical - 5 * np.median(coherences.std(axis=0)) / np.sqrt(len(points)) - 0.1)
    carriers = np.array(config.data_carriers)
    return carriers[(carriers > _MAX_SAFE_FREQUENCY * config.fft) & (coherences.mean(axis=0) < threshold)]


def _is_coherent(coherences: NDArray[np.float64], carrier_count: int, standard_errors: float) -> bool:
    standard_error = 0.5 / np.sqrt(len(coherences) * carrier_count)
    return bool(coherences.mean() > np.clip(standard_errors * standard_error, _MIN_COHERENCE, _MAX_THRESHOLD))
