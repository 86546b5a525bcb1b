"""Rough operation and storage counts of a fitted estimator, used only to break ties in model selection."""

import math
from typing import Any, NamedTuple

import numpy as np

_STEPS_PER_EXPONENTIAL = 15  # in multiply-adds


class ModelComplexity(NamedTuple):
    steps: float  # comparisons and multiply-adds in one prediction
    numbers: float  # stored values


def estimate_complexity(estimator: Any) -> ModelComplexity:
    if hasattr(estimator, "regressor_"):
        return estimate_complexity(estimator.regressor_)
    if hasattr(estimator, "steps"):
        return estimate_complexity(estimator.steps[-1][1])
    if hasattr(estimator, "estimators_"):
        parts = estimator.estimators_
        return _sum_complexities(
            [estimate_complexity(part) for part in (parts.ravel() if isinstance(parts, np.ndarray) else parts)]
        )
    if hasattr(estimator, "_predictors"):
        return _sum_complexities(
            [_estimate_tree(tree.get_n_leaf_nodes(), 1) for trees in estimator._predictors for tree in trees]
        )
    if hasattr(estimator, "tree_"):
        return _estimate_tree(estimator.get_n_leaves(), estimator.tree_.value[0].size)
    if hasattr(estimator, "n_samples_fit_"):
        return ModelComplexity(*[estimator.n_samples_fit_ * (estimator.n_features_in_ + 1)] * 2)
    for name in ("centres_", "support_vectors_", "X_fit_"):
        if (vectors := getattr(estimator, name, None)) is not None:
            numbers = vectors.size + np.size(estimator.coef_ if name == "centres_" else estimator.dual_coef_)
            return ModelComplexity(numbers + _STEPS_PER_EXPONENTIAL * len(vectors), numbers)
    weights = sum(map(np.size, estimator.coefs_)) if hasattr(estimator, "coefs_") else estimator.coef_.size
    return ModelComplexity(weights, weights)


def _estimate_tree(leaves: int, values: int) -> ModelComplexity:
    return ModelComplexity(math.log2(leaves) + values, 2 * (leaves - 1) + values * leaves)


def _sum_complexities(parts: list[ModelComplexity]) -> ModelComplexity:
    return ModelComplexity(*map(sum, zip(*parts, strict=True)))
