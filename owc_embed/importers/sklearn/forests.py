"""Lowers a tree estimator, with its preprocessing and meta-regressors, to an Ensemble."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.boosters import lightgbm_trees, xgboost_trees
from owc_embed.importers.sklearn import trees
from owc_embed.importers.sklearn.classes import is_xgboost
from owc_embed.importers.sklearn.preprocessing import trace_transformers
from owc_embed.importers.sklearn.targets import apply_inverse_transform, create_affine_link, get_scale_and_offset
from owc_embed.importers.sklearn.wrappers import require_regressor, split_estimator
from owc_embed.importers.tracing.ensemble import Ensemble
from owc_embed.importers.tracing.features import FeatureTable


def lower_forest_estimator(estimator: Any, table: FeatureTable) -> Ensemble:
    steps, model, kind = split_estimator(estimator, FOREST_LOWERINGS)
    return FOREST_LOWERINGS[kind](model, trace_transformers(steps, table))


def _lower_booster(booster: Any, table: FeatureTable) -> Ensemble:
    lower_booster = xgboost_trees.lower_xgboost if is_xgboost(booster) else lightgbm_trees.lower_lightgbm
    return lower_booster(booster, table)


def _lower_transformed_target(model: Any, table: FeatureTable) -> Ensemble:
    return apply_inverse_transform(_lower_inner_regressor(model.regressor_, model, table), model.transformer_)


def _lower_multi_output(model: Any, table: FeatureTable) -> Ensemble:
    members = [_lower_inner_regressor(member, model, table) for member in model.estimators_]
    if any(len(member.base) > 1 for member in members):
        raise UnsupportedError(
            f"Each {members[0].source_name} in MultiOutputRegressor has several outputs. Export them one at a time."
        )
    if len({member.link.kind for member in members}) > 1:
        raise UnsupportedError("The outputs of MultiOutputRegressor have different links. Export each on its own.")
    first_features = np.cumsum([0] + [len(member.features) for member in members])
    scales, offsets = zip(*map(get_scale_and_offset, members), strict=True)
    return Ensemble(
        features=[feature for member in members for feature in member.features],
        trees=[
            replace(tree, feature=tree.feature + first_features[margin], first_margin=margin)
            for margin, member in enumerate(members)
            for tree in member.trees
        ],
        base=np.concatenate([member.base for member in members]),
        link=create_affine_link(members[0].link.kind, np.concatenate(scales), np.concatenate(offsets)),
        source_name=members[0].source_name,
        rounding_error_bound=max(member.rounding_error_bound for member in members),
    )


def _lower_inner_regressor(inner: Any, wrapper: Any, table: FeatureTable) -> Ensemble:
    ensemble = lower_forest_estimator(inner, table)
    require_regressor(wrapper, ensemble.classes, ensemble.source_name)
    return ensemble


FOREST_LOWERINGS: dict[str, Callable[[Any, FeatureTable], Ensemble]] = {
    **trees.TREE_LOWERINGS,
    **dict.fromkeys(xgboost_trees.WRAPPERS, xgboost_trees.lower_xgboost),
    **dict.fromkeys(lightgbm_trees.WRAPPERS, lightgbm_trees.lower_lightgbm),
    "Booster": _lower_booster,
    "TransformedTargetRegressor": _lower_transformed_target,
    "MultiOutputRegressor": _lower_multi_output,
}
