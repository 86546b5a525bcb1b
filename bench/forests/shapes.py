"""The forests of the sweep: fixed shapes, and seeded random ones, fitted on simulated Gaussian features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

MAX_FEATURES = 500
MAX_TREES = 500
MAX_DEPTH = 12
MAX_SPLITS = 2_000  # of a random shape, because the peers take minutes to compile more
_TIMED_ROWS = 30


@dataclass(frozen=True)
class Shape:
    feature_count: int
    tree_count: int  # of a boosted multi-class model, the rounds; each has one tree per class
    depth: int
    is_boosted: bool = False
    class_count: int = 0  # 0 for regression

    @property
    def output_count(self) -> int:
        return self.class_count or 1

    @property
    def description(self) -> str:
        task = f"{self.class_count} classes" if self.class_count else "regression"
        kind = "boosted" if self.is_boosted else "forest"
        return f"{self.feature_count}, {self.tree_count}, {self.depth}; {kind}, {task}"

    def fit_model(self) -> tuple[Any, NDArray[np.float32]]:
        """Returns the fitted model, and held-out rows."""
        rng = np.random.default_rng(0)
        rows = rng.normal(size=(1500, self.feature_count)).astype(np.float32)
        target: NDArray = rows @ rng.normal(size=self.feature_count)
        if self.class_count:
            target = target.argsort().argsort() * self.class_count // len(target)
        if self.is_boosted:
            estimator = (LGBMClassifier if self.class_count else LGBMRegressor)(
                num_leaves=2**self.depth, min_child_samples=5, colsample_bytree=0.3, verbose=-1, n_jobs=1
            )
        else:
            estimator = (RandomForestClassifier if self.class_count else RandomForestRegressor)(max_features=0.3)
        estimator.set_params(n_estimators=self.tree_count, max_depth=self.depth, random_state=0)
        return estimator.fit(rows[50:], target[50:]), rows[:_TIMED_ROWS]


FIXED_SHAPES = (
    Shape(5, 1, 10),
    Shape(5, 5, 4),
    Shape(20, 10, 6),
    Shape(20, 30, 6),
    Shape(100, 10, 6),
    Shape(100, 30, 6),
    Shape(300, 20, 7),
    Shape(MAX_FEATURES, 1, 2),
    Shape(2, 2, 2),
    Shape(MAX_FEATURES, MAX_TREES, 1, is_boosted=True),
)


def draw_shape(seed: int) -> Shape:
    """Features and trees are log-uniform. Consecutive seeds alternate regression, classification and boosting."""
    rng = np.random.default_rng(seed)
    is_boosted = bool(seed & 1)
    class_count = int(rng.choice([2, 2, 3, 5])) if seed & 2 else 0
    feature_count = round(2 * (MAX_FEATURES / 2) ** rng.random())
    trees_per_round = class_count if is_boosted and class_count > 2 else 1
    tree_count = round((MAX_TREES // trees_per_round) ** rng.random())
    max_depth = min((MAX_SPLITS // (tree_count * trees_per_round) + 1).bit_length() - 1, MAX_DEPTH)
    return Shape(feature_count, tree_count, int(rng.integers(1, max_depth + 1)), is_boosted, class_count)
