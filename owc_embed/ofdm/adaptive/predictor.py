"""Predicts the bias of a block from its features, in floating point."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from owc_embed.ofdm.adaptive.features import LINEAR_FEATURES, PAPER_FEATURES, FeatureColumns, compute_energy_bias
from owc_embed.ofdm.adaptive.setting import BiasSetting


@dataclass(frozen=True, eq=False)
class BiasForest:
    """Split i goes to children[i, 0] if feature[i] is at most threshold[i]. A node c < 0 is leaves[~c]."""

    roots: NDArray[np.int64]
    feature: NDArray[np.int64]  # indexes PAPER_FEATURES
    threshold: NDArray
    children: NDArray[np.int64]
    leaves: NDArray

    def sum_leaves(self, features: FeatureColumns) -> NDArray:
        columns = np.column_stack([features[name] for name in PAPER_FEATURES])
        nodes = np.tile(self.roots, (len(columns), 1))
        while (is_split := nodes >= 0).any():
            split_indices = nodes[is_split]
            goes_right = columns[is_split.nonzero()[0], self.feature[split_indices]] > self.threshold[split_indices]
            nodes[is_split] = self.children[split_indices, goes_right.astype(int)]
        return self.leaves[~nodes].sum(axis=1)


@dataclass(frozen=True, eq=False)
class BiasPredictor:
    """For one setting: intercept + weights · LINEAR_FEATURES + trees. `intercept` includes the safety margin."""

    setting: BiasSetting
    weights: NDArray[np.float64]
    intercept: float
    budget: float  # the argument of the feature "Energy bias"
    trees: BiasForest | None = None

    @staticmethod
    def create_energy_rule(setting: BiasSetting, budget: float) -> BiasPredictor:
        return BiasPredictor(setting, np.array([float(name == "Energy bias") for name in LINEAR_FEATURES]), 0.0, budget)

    def __call__(self, features: FeatureColumns) -> NDArray[np.float64]:
        updated_features = {**features, "Energy bias": compute_energy_bias(features, self.setting, self.budget)}
        linear = np.column_stack([updated_features[name] for name in LINEAR_FEATURES]) @ self.weights + self.intercept
        return clamp_biases(linear + (self.trees.sum_leaves(features) if self.trees else 0), features)


@dataclass(frozen=True, eq=False)
class BiasRule:
    """The predictors of an adaptive transmitter."""

    method: str  # a description, such as "the energy rule"
    miss_rate: float
    predictors: dict[int, BiasPredictor]  # by QAM order

    @property
    def block_symbols(self) -> int:
        return next(iter(self.predictors.values())).setting.symbols


def clamp_biases(biases: NDArray, features: FeatureColumns) -> NDArray:
    """Clamps `biases` between 0 and each block's minimum non-clipping bias."""
    return np.minimum(biases, -features["Min"]).clip(0)
