"""Compares the bias methods by optical power and miss rate."""

import math
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from owc_embed.ofdm.adaptive.predictor import BiasPredictor, clamp_biases
from owc_embed.ofdm.adaptive.setting import BiasSetting
from owc_embed.tasks.dc_bias.methods import (
    DEFAULT_FOREST_SIZE,
    ForestSize,
    LabeledBlocks,
    compute_conformal_margin,
    fit_energy_rule,
    fit_forest,
    fit_linear,
)
from owc_embed.tasks.dc_bias.summary import BiasComparison, BiasSample, BiasScore
from owc_embed.tasks.dc_bias.table import BIAS

_MAX_PLOTTED_BLOCKS = 600
FIXED = "Fixed 13 dB"
TABLE = "Table per setting"
METHODS = {"linear": "Linear + margin", "forest": "Forest + margin", "energy": "Energy rule"}


def predict_with_all_methods(
    training_blocks: LabeledBlocks,
    test_blocks: LabeledBlocks,
    miss_rate: float,
    seed: int,
    size: ForestSize = DEFAULT_FOREST_SIZE,
) -> dict[str, NDArray]:
    """Returns each method's biases for `test_blocks`, after fitting it on `training_blocks`."""

    def predict_by_setting(fit: Callable[[BiasSetting, LabeledBlocks, float], BiasPredictor]) -> NDArray[np.float64]:
        biases = np.empty(len(test_blocks))
        for (setting, training_indices), (_, indices) in zip(
            training_blocks.group_by_setting(), test_blocks.group_by_setting(), strict=True
        ):
            biases[indices] = fit(setting, training_blocks[training_indices], miss_rate)(test_blocks[indices].columns)
        return biases

    table = np.array(
        [
            compute_conformal_margin(training_blocks.columns[BIAS][indices], miss_rate)
            for _, indices in training_blocks.group_by_setting()
        ]
    )
    forest, margins = fit_forest(training_blocks, miss_rate, seed, size)
    mean = forest.predict(test_blocks.build_forest_rows())
    return {
        FIXED: np.full(len(test_blocks), math.sqrt(10**1.3 - 1)),
        "No clipping": -test_blocks.columns["Min"],
        TABLE: table[test_blocks.setting_indices],
        "Forest, as in the paper": mean,
        METHODS["forest"]: clamp_biases(mean + margins[test_blocks.setting_indices], test_blocks.columns),
        METHODS["energy"]: predict_by_setting(fit_energy_rule),
        METHODS["linear"]: predict_by_setting(fit_linear),
    }


def compute_optical_power(biases: NDArray) -> NDArray[np.float64]:
    """Returns the mean of a Gaussian signal with `biases` added and clipped at zero, in standard deviations."""
    return biases * ndtr(biases) + np.exp(-(biases**2) / 2) / math.sqrt(2 * math.pi)


def score_biases(biases: NDArray, minimum_biases: NDArray) -> BiasScore:
    power = float(compute_optical_power(biases).mean())
    return BiasScore(
        power=power,
        above_oracle=power / float(compute_optical_power(minimum_biases).mean()) - 1,
        missed=float(np.mean(biases < minimum_biases)),
        rmse=float(np.sqrt(np.mean((biases - minimum_biases) ** 2))),
    )


def compare_methods(test_blocks: LabeledBlocks, biases: Mapping[str, NDArray], model: str) -> BiasComparison:
    """Scores the `biases` of all methods, and those of the saved `model` by setting."""
    minimum_biases = test_blocks.columns[BIAS]
    model_biases = biases[METHODS[model]]
    plotted = slice(None, None, -(-len(test_blocks) // _MAX_PLOTTED_BLOCKS))
    return BiasComparison(
        rows=len(test_blocks),
        chosen=METHODS[model],
        fixed=FIXED,
        methods={name: score_biases(values, minimum_biases) for name, values in biases.items()},
        settings={
            str(setting): score_biases(model_biases[indices], minimum_biases[indices])
            for setting, indices in test_blocks.group_by_setting()
            if len(indices)
        },
        sample=BiasSample(least=minimum_biases[plotted].tolist(), predicted=model_biases[plotted].round(4).tolist()),
    )
