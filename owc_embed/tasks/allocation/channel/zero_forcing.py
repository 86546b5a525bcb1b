"""Zero forcing (ZF), with the losses due to its DC bias and to channel estimation error."""

import numpy as np
from numpy.typing import NDArray

from owc_embed.ofdm.theory import compute_clipping_model
from owc_embed.tasks.allocation.channel.optics import MEAN_OVER_RMS
from owc_embed.tasks.allocation.channel.room import Room

_TINY = 1e-30
_NON_CLIPPING_BIAS = 12.0  # in standard deviations; clipping is negligible above it


def compute_zf_rates(
    room: Room, channels: NDArray, bias: float | None = None, error: float = 0.0, seed: int = 0
) -> NDArray[np.float64]:
    """Returns rates in Mb/s, (rooms, users, access points). A user's rate is split like its precoder's power.

    If `bias` is None, nothing clips and the most loaded access point has the same signal power as under BIA. Otherwise
    every access point adds `bias` standard deviations of that signal and clips at zero, at the same mean optical power.
    `error` is the relative standard deviation of the precoder's estimate of each gain.
    """
    strongest = (channels**2).sum(-1).argmax(-1)[..., None, None]
    gains = np.take_along_axis(channels, strongest, -2)[..., 0, :]
    estimated_gains = gains * (1 + error * np.random.default_rng(seed).standard_normal(gains.shape))
    precoder = np.linalg.pinv(estimated_gains)
    precoder /= np.maximum(np.linalg.norm(precoder, axis=-2, keepdims=True), _TINY)
    power_fractions = np.swapaxes(precoder, -1, -2) ** 2
    precoder /= np.maximum(np.linalg.norm(precoder, axis=-1).max(-1), _TINY)[..., None, None]

    distortion = 0.0
    if bias is not None:
        deviations = np.linalg.norm(precoder, axis=-1)
        swing = MEAN_OVER_RMS / compute_clipping_model(bias).mean
        grid = np.linspace(bias, _NON_CLIPPING_BIAS, 400)
        curves = [compute_clipping_model(each) for each in grid]
        normalized_bias = bias / np.maximum(deviations, _TINY)
        attenuation = np.interp(normalized_bias, grid, [curve.alpha for curve in curves])
        distortion_power = (
            np.interp(normalized_bias, grid, [max(curve.distortion, 0) for curve in curves]) * (swing * deviations) ** 2
        )
        precoder = precoder * (swing * attenuation)[..., None]
        distortion = (gains**2 @ distortion_power[..., None])[..., 0]
    powers = (gains @ precoder) ** 2
    signal_power = np.diagonal(powers, axis1=-2, axis2=-1)
    interference_power = (powers * (1 - np.eye(room.count))).sum(-1)
    return (
        room.bandwidth_mhz
        * np.log2(1 + signal_power / (1 + interference_power + distortion))[..., None]
        * power_fractions
    )
