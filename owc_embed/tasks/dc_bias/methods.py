"""Bias predictors, each fitted and calibrated on labelled blocks."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError
from owc_embed.ofdm.adaptive.features import LINEAR_FEATURES, PAPER_FEATURES, compute_clipping_budget
from owc_embed.ofdm.adaptive.predictor import BiasPredictor
from owc_embed.ofdm.adaptive.setting import BiasSetting
from owc_embed.tasks.dc_bias.table import BIAS
from owc_embed.training.bounds import compute_upper_quantile, count_required_residuals

if TYPE_CHECKING:
    from sklearn.ensemble import RandomForestRegressor

FOREST_INPUTS = (*PAPER_FEATURES, "M", "N")
_FEATURE_NOISE = 3e-4  # fixed-point error; used as a ridge penalty, so that the weights do not amplify it
_MIN_BLOCKS = 30
_DEFAULT_TREES = 30


@dataclass(frozen=True)
class ForestSize:
    """None selects the default: _DEFAULT_TREES trees, and no limit on leaves or depth."""

    trees: int | None = None
    leaves: int | None = None
    depth: int | None = None


DEFAULT_FOREST_SIZE = ForestSize()


@dataclass(frozen=True)
class LabeledBlocks:
    settings: tuple[BiasSetting, ...]
    setting_indices: NDArray[np.intp]  # each block's index into `settings`
    columns: dict[str, NDArray[np.float64]]  # the features, and BIAS where it is known

    def __len__(self) -> int:
        return len(self.setting_indices)

    def __getitem__(self, indices: NDArray) -> LabeledBlocks:
        return LabeledBlocks(
            self.settings, self.setting_indices[indices], {key: values[indices] for key, values in self.columns.items()}
        )

    def group_by_setting(self) -> Iterator[tuple[BiasSetting, NDArray[np.intp]]]:
        return ((setting, np.flatnonzero(self.setting_indices == n)) for n, setting in enumerate(self.settings))

    def build_forest_rows(self) -> NDArray[np.float32]:
        """Returns FOREST_INPUTS and the setting index, which distinguishes settings with the same M and N."""
        sizes = np.array([(setting.qam, setting.fft) for setting in self.settings])[self.setting_indices]
        return np.column_stack([*(self.columns[name] for name in PAPER_FEATURES), sizes, self.setting_indices]).astype(
            np.float32
        )


def count_required_blocks(miss_rate: float) -> int:
    """Returns the number of blocks per setting that a margin for `miss_rate` requires."""
    return max(count_required_residuals(miss_rate), _MIN_BLOCKS)


def compute_conformal_margin(residuals: NDArray, miss_rate: float) -> float:
    if len(residuals) < count_required_blocks(miss_rate):
        raise OwcError(
            f"A miss rate of {miss_rate:g} needs {count_required_blocks(miss_rate):,} blocks in each setting."
        )
    return float(compute_upper_quantile(residuals, miss_rate))


def fit_linear(setting: BiasSetting, blocks: LabeledBlocks, miss_rate: float) -> BiasPredictor:
    """Fits a ridge model. The margin uses leave-one-out residuals, so no block is held out for calibration."""
    x = np.column_stack([blocks.columns[name] for name in LINEAR_FEATURES])
    y = blocks.columns[BIAS]
    if setting.symbols == 1:
        x[:, -2:] = 0  # the per-symbol features are redundant for a single symbol
    centred = x - x.mean(axis=0)
    solver = np.linalg.solve(centred.T @ centred + len(x) * _FEATURE_NOISE**2 * np.eye(x.shape[1]), centred.T)
    weights = solver @ y
    intercept = y.mean() - x.mean(axis=0) @ weights
    residuals = (y - x @ weights - intercept) / (1 - 1 / len(x) - np.einsum("bf,fb->b", centred, solver))
    return BiasPredictor(
        setting, weights, float(intercept + compute_conformal_margin(residuals, miss_rate)), setting.budget
    )


def fit_energy_rule(setting: BiasSetting, blocks: LabeledBlocks, miss_rate: float) -> BiasPredictor:
    budgets = compute_clipping_budget(blocks.columns, setting, blocks.columns[BIAS])
    return BiasPredictor.create_energy_rule(setting, min(-compute_conformal_margin(-budgets, miss_rate), 1.0))


def fit_forest(
    blocks: LabeledBlocks, miss_rate: float, seed: int, size: ForestSize = DEFAULT_FOREST_SIZE
) -> tuple[RandomForestRegressor, NDArray[np.float64]]:
    """Returns the paper's forest, which predicts the mean, and each setting's margin from its out-of-bag residuals."""
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(
        n_estimators=size.trees or _DEFAULT_TREES,
        max_leaf_nodes=size.leaves,
        max_depth=size.depth,
        min_samples_leaf=5,
        oob_score=True,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a few blocks are in every tree's sample
        forest.fit(blocks.build_forest_rows(), blocks.columns[BIAS])
    residuals = blocks.columns[BIAS] - forest.oob_prediction_
    is_out_of_bag = forest.oob_prediction_ != 0
    margins = [
        compute_conformal_margin(residuals[indices[is_out_of_bag[indices]]], miss_rate)
        for _, indices in blocks.group_by_setting()
    ]
    return forest, np.array(margins)
