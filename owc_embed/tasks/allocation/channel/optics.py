"""Gaussian beams, and a detector whose modes are photodiodes with different orientations."""

import numpy as np
from numpy.typing import NDArray

from owc_embed.tasks.allocation.channel.room import Room

MEAN_OVER_RMS = 3.0  # ratio of an access point's mean optical power to its signal's RMS
_ELEMENTARY_CHARGE = 1.602176634e-19
_INNER_TILT = 20.0
_OUTER_TILT = 45.0


def compute_mode_normals(modes: int) -> NDArray[np.float64]:
    """Returns unit normals, (modes, 3): a quarter on an inner ring and the rest on an outer ring."""
    inner = modes // 4
    outer = modes - modes // 4
    tilt = np.radians(np.repeat([_INNER_TILT, _OUTER_TILT], [inner, outer]))
    azimuth = 2 * np.pi * np.concatenate([(np.arange(inner) + 0.5) / max(inner, 1), np.arange(outer) / outer])
    return np.column_stack([np.sin(tilt) * np.cos(azimuth), np.sin(tilt) * np.sin(azimuth), np.cos(tilt)])


def compute_photocurrents(room: Room, positions: NDArray) -> NDArray[np.float64]:
    """Returns mean photocurrents in A, (..., modes, access points), at `positions` (..., 2).

    The detector has one mode for each access point.
    """
    offsets = room.access_point_positions - positions[..., None, :]
    squares = (offsets**2).sum(-1)[..., None, :]
    normals = compute_mode_normals(room.access_points)
    projections = normals[:, :2] @ np.swapaxes(offsets, -1, -2) + normals[:, 2:] * room.drop  # distance × cos ψ
    intensity = 2 * room.power / (np.pi * room.radius**2) * np.exp(-2 * squares / room.radius**2)
    is_in_view = projections >= np.cos(np.radians(room.fov_deg)) * np.sqrt(squares + room.drop**2)
    return room.responsivity * room.area_mm2 * 1e-6 / room.drop * intensity * projections * is_in_view


def compute_channels(room: Room, positions: NDArray) -> NDArray[np.float64]:
    """Returns signal amplitudes divided by the standard deviation of each mode's thermal, shot and RIN noise."""
    photocurrents = compute_photocurrents(room, positions)
    shot = 2 * _ELEMENTARY_CHARGE * photocurrents.sum(-1)
    intensity = 10 ** (room.rin_db / 10) * (photocurrents**2).sum(-1)
    noise = np.sqrt(room.bandwidth_mhz * 1e6 * ((room.noise_pa * 1e-12) ** 2 + shot + intensity))
    return photocurrents / (MEAN_OVER_RMS * noise[..., None])
