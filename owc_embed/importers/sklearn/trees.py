"""Lowers scikit-learn's decision trees, forests and gradient boosting."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.schemas import sklearn_models as schemas
from owc_embed.importers.sklearn.categories import add_categorical_splits, encode_categorical_features
from owc_embed.importers.sklearn.classes import create_multi_output_error, describe_estimator, identify_class
from owc_embed.importers.sklearn.encoding import trace_encoder
from owc_embed.importers.tracing.ensemble import Ensemble, FeatureTree, NodeArrays, decode_bitset
from owc_embed.importers.tracing.features import Feature, FeatureTable
from owc_embed.ir.forest import LinkFunction

# By the class name of the link of a boosting loss.
_REGRESSOR_LINK_LOWERINGS: dict[str, Callable[[Ensemble], Ensemble]] = {
    "IdentityLink": lambda ensemble: ensemble,
    "LogLink": lambda ensemble: replace(ensemble, link=LinkFunction("exp")),
}
_CLASSIFIER_LINK_LOWERINGS: dict[str, Callable[[Ensemble], Ensemble]] = {
    "LogitLink": Ensemble.expand_to_two_classes,
    "HalfLogitLink": lambda ensemble: ensemble.rescale_margins(2).expand_to_two_classes(),
    "MultinomialLogit": lambda ensemble: replace(ensemble, link=LinkFunction("softmax")),
}


def _lower_forest(model: Any, table: FeatureTable) -> Ensemble:
    classes = getattr(model, "classes_", None)
    if classes is not None and model.n_outputs_ > 1:
        raise create_multi_output_error(model)
    members = getattr(model, "estimators_", [model])
    accepts_nan = not table.sparse and members[0]._support_missing_values(np.zeros((1, 1)))
    features = _cast_to_float32(encode_categorical_features(model, table), accepts_nan)
    trees = [_build_tree(member, len(features)) for member in members]
    base = np.zeros(trees[0].values.shape[1])
    ensemble = Ensemble(features, trees, base, LinkFunction(), describe_estimator(model), classes)
    return ensemble.rescale_margins(1 / len(trees))


def _lower_gradient_boosting(model: Any, table: FeatureTable) -> Ensemble:
    init = model.init_
    constant = identify_class(init, ("DummyRegressor", "DummyClassifier"))
    if not (constant or init == "zero"):
        raise UnsupportedError(
            f"{type(model).__name__} has init={type(init).__name__}, which is not a constant. Fit it with the default "
            "init, or with init='zero'."
        )
    features = _cast_to_float32(table, accepts_nan=False)
    trees = [
        _build_tree(member, len(features), margin) for stage in model.estimators_ for margin, member in enumerate(stage)
    ]
    base = model._raw_predict_init(np.zeros((1, len(features))))[0].astype(np.float64)
    ensemble = Ensemble(features, trees, np.zeros_like(base), LinkFunction(), describe_estimator(model))
    return _apply_loss_link(ensemble.rescale_margins(model.learning_rate, base), model)


def _lower_histogram_boosting(model: Any, table: FeatureTable) -> Ensemble:
    features = table.features
    if model._preprocessor is not None:  # it encodes the categorical columns and moves them to the front
        encoder = model._preprocessor.named_transformers_["encoder"]
        encoded = trace_encoder(encoder, table.select_columns(np.flatnonzero(model.is_categorical_).tolist()))
        features = [*encoded.features, *table.select_columns(np.flatnonzero(~model.is_categorical_).tolist()).features]
    features = [feature.cast(np.float64) for feature in features]
    trees = [
        _build_histogram_tree(predictor, len(features), margin)
        for stage in model._predictors
        for margin, predictor in enumerate(stage)
    ]
    base = np.ravel(model._baseline_prediction).astype(np.float64)
    return _apply_loss_link(Ensemble(features, trees, base, LinkFunction(), describe_estimator(model)), model)


def _apply_loss_link(ensemble: Ensemble, model: Any) -> Ensemble:
    ensemble = replace(ensemble, classes=getattr(model, "classes_", None), label_is_argmax=False)
    lowerings = _REGRESSOR_LINK_LOWERINGS if ensemble.classes is None else _CLASSIFIER_LINK_LOWERINGS
    link_name = type(model._loss.link).__name__
    if link_name not in lowerings:
        raise UnsupportedError(
            f"{type(model).__name__} has the loss {type(model._loss).__name__}. Fit it with one of its named losses."
        )
    return lowerings[link_name](ensemble)


def _cast_to_float32(table: FeatureTable, accepts_nan: bool) -> list[Feature]:
    features = [feature.cast(np.float32) for feature in table.features]
    FeatureTable(features).require_finite(allow_missing=accepts_nan)
    return features


def _build_tree(member: Any, feature_count: int, margin: int = 0) -> FeatureTree:
    if not identify_class(member, ("BaseDecisionTree",)):
        raise UnsupportedError(f"The ensemble has a member of type {type(member).__name__}, not a decision tree.")
    tree = member.tree_
    state = tree.__getstate__()
    schemas.TREE_STATE.validate_names("A scikit-learn tree", state)
    schemas.TREE_NODE.validate_names("A scikit-learn tree node", state["nodes"].dtype.names)
    nodes = NodeArrays(
        left=tree.children_left,
        right=tree.children_right,
        feature=tree.feature,
        threshold=tree.threshold,
        missing_left=tree.missing_go_to_left,
        weight=tree.weighted_n_node_samples,
        values=tree.value.reshape(tree.node_count, -1),
    )
    return add_categorical_splits(nodes, state["nodes"], tree._n_categories).build_tree(feature_count, margin)


def _build_histogram_tree(predictor: Any, feature_count: int, margin: int) -> FeatureTree:
    nodes = predictor.nodes
    schemas.HISTOGRAM_PREDICTOR.validate_names("A scikit-learn histogram tree", vars(predictor))
    schemas.HISTOGRAM_NODE.validate_names("A scikit-learn histogram tree node", nodes.dtype.names)
    is_leaf = nodes["is_leaf"].astype(bool)
    return NodeArrays(
        left=np.where(is_leaf, -1, nodes["left"].astype(np.intp)),
        right=nodes["right"],
        feature=nodes["feature_idx"],
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"],
        weight=nodes["count"],
        values=nodes["value"][:, None],
        categories={
            int(node): decode_bitset(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]])
            for node in np.flatnonzero(nodes["is_categorical"].astype(bool) & ~is_leaf)
        },
    ).build_tree(feature_count, margin)


TREE_LOWERINGS: dict[str, Callable[[Any, FeatureTable], Ensemble]] = {
    **dict.fromkeys(("DecisionTreeRegressor", "DecisionTreeClassifier"), _lower_forest),
    **dict.fromkeys(("ExtraTreeRegressor", "ExtraTreeClassifier"), _lower_forest),
    **dict.fromkeys(("RandomForestRegressor", "RandomForestClassifier"), _lower_forest),
    **dict.fromkeys(("ExtraTreesRegressor", "ExtraTreesClassifier"), _lower_forest),
    **dict.fromkeys(("GradientBoostingRegressor", "GradientBoostingClassifier"), _lower_gradient_boosting),
    **dict.fromkeys(("HistGradientBoostingRegressor", "HistGradientBoostingClassifier"), _lower_histogram_boosting),
}
