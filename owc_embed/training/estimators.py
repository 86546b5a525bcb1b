"""The scikit-learn estimators that `train` fits, sized for a microcontroller."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from owc_embed.training import classical, networks
from owc_embed.training.dataset import Dataset
from owc_embed.training.estimator_config import TREE_MODELS, EstimatorConfig

SPLIT_BUDGET = 5000  # default tree sizes keep the total split count within it
# Limits on the bootstrap sample of each tree of a forest. Larger samples only add time.
_MIN_BOOTSTRAP_ROWS = 25_000
_BOOTSTRAP_ROWS_PER_LEAF = 100
# Flash for a split with one leaf value, and for each additional value.
_SPLIT_BYTES = 14
_VALUE_BYTES = 4


def build_estimator(config: EstimatorConfig, data: Dataset) -> Any:
    """Returns an unfitted estimator for `data.rows`.

    Inputs and targets are scaled because scikit-learn's trees treat inputs within 1e-7 as equal, and targets with a
    variance below 2e-16 as constant. Unscaled, they could not fit Cn², which is near 1e-15.
    """
    model = (_BUILDERS | networks.BUILDERS | classical.BUILDERS)[config.model](config, data)
    if config.model == "cnn":  # it scales by channel, not by column
        pipeline = make_pipeline(SimpleImputer(), model)
    elif config.model not in TREE_MODELS or config.model == "gradient-boosting":  # these take no missing values
        pipeline = make_pipeline(
            _build_column_transformer(data, make_pipeline(SimpleImputer(), StandardScaler())), model
        )
    else:
        pipeline = make_pipeline(_build_column_transformer(data, StandardScaler(with_mean=False)), model)
    if data.labels is not None:
        return pipeline
    return TransformedTargetRegressor(pipeline, transformer=StandardScaler(), check_inverse=False)


def _build_column_transformer(data: Dataset, numeric_transformer: Any) -> ColumnTransformer:
    numeric = [i for i, feature in enumerate(data.features) if feature.categories is None]
    steps = [("numbers", numeric_transformer, numeric)] if numeric else []
    for i, feature in enumerate(data.features):
        if feature.categories is not None:
            categories = [np.arange(len(feature.categories), dtype=float)]
            steps.append((f"text{i}", OneHotEncoder(categories=categories, handle_unknown="ignore"), [i]))
    return ColumnTransformer(steps, sparse_threshold=0)


def _compute_boosting_settings(config: EstimatorConfig, data: Dataset) -> tuple[int, dict[str, Any]]:
    # Each target, or each of three or more classes, has trees of its own.
    trees_per_iteration = len(data.targets) if data.labels is None else 1 if len(data.labels) == 2 else len(data.labels)
    budget = SPLIT_BUDGET // trees_per_iteration
    # Few large trees measured best on large tables, with the fewest cycles. Small tables need more, smaller trees.
    max_leaves = min(budget // (config.trees or 40) + 1, max(len(data.rows) // 40, 8), 2 ** (config.depth or 30))
    leaves = config.leaves or max(max_leaves, 2 if config.trees else 4)
    trees = config.trees or min(max(budget // (leaves - 1), 1), 100)
    return trees, {
        "max_leaf_nodes": leaves,
        "max_depth": config.depth,
        "learning_rate": max(1 - math.exp(-6.5 / trees), 0.05),  # converges for any tree count
        "min_samples_leaf": config.min_leaf or min(max(len(data.rows) // 50, 1), 5),
        "random_state": config.seed,
    }


def _build_boosting(config: EstimatorConfig, data: Dataset) -> Any:
    trees, settings = _compute_boosting_settings(config, data)
    settings |= {"max_iter": trees, "early_stopping": False}
    if data.labels is not None:
        # The penalty keeps leaves finite where classes separate perfectly.
        return ensemble.HistGradientBoostingClassifier(l2_regularization=1.0, **settings)
    return classical.wrap_multi_output(ensemble.HistGradientBoostingRegressor(**settings), data)


def _build_gradient_boosting(config: EstimatorConfig, data: Dataset) -> Any:
    trees, settings = _compute_boosting_settings(config, data)
    if data.labels is not None:
        return ensemble.GradientBoostingClassifier(n_estimators=trees, **settings)
    return classical.wrap_multi_output(ensemble.GradientBoostingRegressor(n_estimators=trees, **settings), data)


def _create_averaging_builder(
    regressor: Any, classifier: Any, default_trees: int
) -> Callable[[EstimatorConfig, Dataset], Any]:
    def build_ensemble(config: EstimatorConfig, data: Dataset) -> Any:
        width = len(data.labels or data.targets)  # values per leaf
        budget = SPLIT_BUDGET * _SPLIT_BYTES // (_SPLIT_BYTES + _VALUE_BYTES * (width - 1))
        trees = config.trees or default_trees
        leaves = config.leaves or (None if config.depth else max(budget // trees + 1, 2))
        sizes: dict[str, float] = {"n_estimators": trees} if default_trees > 1 else {}
        if (
            config.model == "forest"
            and leaves
            and (sample_count := max(_MIN_BOOTSTRAP_ROWS, _BOOTSTRAP_ROWS_PER_LEAF * leaves)) < len(data.rows)
        ):
            sizes["max_samples"] = sample_count / len(data.rows)
        estimator = regressor if data.labels is None else classifier
        return estimator(
            max_leaf_nodes=leaves,
            max_depth=config.depth,
            min_samples_leaf=config.min_leaf or 1,
            random_state=config.seed,
            **sizes,
        )

    return build_ensemble


_BUILDERS = {
    "boosting": _build_boosting,
    "gradient-boosting": _build_gradient_boosting,
    "forest": _create_averaging_builder(ensemble.RandomForestRegressor, ensemble.RandomForestClassifier, 20),
    "extra-trees": _create_averaging_builder(ensemble.ExtraTreesRegressor, ensemble.ExtraTreesClassifier, 20),
    "tree": _create_averaging_builder(tree.DecisionTreeRegressor, tree.DecisionTreeClassifier, 1),
}
