"""The features from which a bias is predicted, in floating point and in standard deviations of the signal."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from owc_embed.ofdm.adaptive.setting import BiasSetting

FeatureColumns = Mapping[str, NDArray]  # a value for each block

TAIL_FEATURES = ("Tail low", "Tail mid", "Tail high")  # the RMS clipped at each of a setting's thresholds
SYMBOL_FEATURES = ("Worst symbol", "Quartic tail")  # the middle tail's maximum and 4-norm over the symbols
LINEAR_FEATURES = ("Energy bias", "Min", "Std", *TAIL_FEATURES, *SYMBOL_FEATURES)
PAPER_FEATURES = ("Min", "Max", "Std")
FEATURES = (*PAPER_FEATURES, *TAIL_FEATURES, *SYMBOL_FEATURES, "Energy bias")


def compute_block_features(signal: NDArray, setting: BiasSetting) -> dict[str, NDArray]:
    """Returns every feature of each block of `signal`, whose shape is (blocks, symbols, samples)."""
    energies = [(np.minimum(signal + threshold, 0) ** 2).mean(axis=2) for threshold in setting.thresholds.tolist()]
    features = {
        "Min": signal.min(axis=(1, 2)),
        "Max": signal.max(axis=(1, 2)),
        "Std": np.sqrt((signal**2).mean(axis=(1, 2))),
        **{name: np.sqrt(energy.mean(axis=1)) for name, energy in zip(TAIL_FEATURES, energies, strict=True)},
        "Worst symbol": np.sqrt(energies[1].max(axis=1)),
        "Quartic tail": (energies[1] ** 2).mean(axis=1) ** 0.25,
    }
    return features | {"Energy bias": compute_energy_bias(features, setting, setting.budget)}


def compute_energy_bias(features: FeatureColumns, setting: BiasSetting, budget: float) -> NDArray[np.float64]:
    """Returns for each block a bias at which the RMS of the clipped part is at most `budget`.

    That RMS is convex in the bias, so linear interpolation overestimates the bias.
    """
    return np.array(
        [np.interp(-budget, -tails, biases) for biases, tails in zip(*_get_knots(features, setting), strict=True)]
    )


def compute_clipping_budget(features: FeatureColumns, setting: BiasSetting, biases: NDArray) -> NDArray[np.float64]:
    """The inverse of `compute_energy_bias`: returns the largest budget that gives each block at least its bias."""
    return np.array(
        [np.interp(*block, left=np.inf) for block in zip(biases, *_get_knots(features, setting), strict=True)]
    )


def _get_knots(features: FeatureColumns, setting: BiasSetting) -> tuple[NDArray, NDArray]:
    """Returns each block's interpolation knots: the biases, and the RMS that they clip."""
    negative_peaks = -features["Min"][:, None]
    tails = np.column_stack([*(features[name] for name in TAIL_FEATURES), np.zeros(len(negative_peaks))])
    return np.minimum(np.append(setting.thresholds, np.inf), negative_peaks), tails
