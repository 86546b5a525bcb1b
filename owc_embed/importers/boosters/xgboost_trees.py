"""Lowers XGBoost models from their JSON dump."""

import json
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, UnsupportedError
from owc_embed.importers.schemas.schema import LibraryRecord
from owc_embed.importers.schemas.xgboost import validate_record
from owc_embed.importers.sklearn.classes import describe_estimator, identify_class
from owc_embed.importers.sklearn.encoding import trace_pandas_categories
from owc_embed.importers.tracing.ensemble import (
    Ensemble,
    FeatureTree,
    NodeArrays,
    compute_summation_error_bound,
    truncate_category_codes,
)
from owc_embed.importers.tracing.features import Feature, FeatureTable, get_previous_float
from owc_embed.ir.forest import LinkFunction, LinkKind

WRAPPERS = ("XGBRegressor", "XGBClassifier", "XGBRanker")
_LINKS: dict[str, LinkKind] = {
    **dict.fromkeys(("reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror"), "identity"),
    **dict.fromkeys(("reg:absoluteerror", "reg:expectileerror", "binary:logitraw"), "identity"),
    "reg:quantileerror": "sorted",
    **dict.fromkeys(("rank:pairwise", "rank:ndcg", "rank:map"), "identity"),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"), "exp"),
    **dict.fromkeys(("reg:logistic", "binary:logistic"), "sigmoid"),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), "softmax"),
}
# By XGBoost's type code. Prediction requires numeric categories in the dtype of the training data.
_CATEGORY_TYPES = dict(enumerate(("f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), start=7))


def lower_xgboost(model: Any, table: FeatureTable) -> Ensemble:
    wrapper = identify_class(model, WRAPPERS)
    booster = model.get_booster() if wrapper else model
    document = json.loads(booster.save_raw("json"))
    _validate_keys(document)
    learner = document["learner"]
    objective = learner["objective"]["name"]
    link = _select_link(objective, _get_margin_count(learner))

    trees = _build_trees(learner)
    if wrapper and (best_iteration := booster.attr("best_iteration")) is not None:  # a Booster uses every tree
        trees = trees[: _get_forest(learner)["iteration_indptr"][: int(best_iteration) + 2][-1]]
    features = _trace_features(learner, table, model.missing if wrapper else None, trees)
    base = _compute_base_margins(learner, link)
    ensemble = Ensemble(
        features,
        trees,
        base,
        link,
        describe_estimator(model),
        rounding_error_bound=compute_summation_error_bound(trees, base),
    )

    if wrapper == "XGBClassifier" or (not wrapper and (objective == "binary:logistic" or link.kind == "softmax")):
        return _convert_to_classifier(ensemble, objective)
    if objective == "multi:softmax":
        raise UnsupportedError(
            f"{describe_estimator(model)} predicts class indices with multi:softmax. Use XGBClassifier."
        )
    return ensemble


def _select_link(objective: str, margin_count: int) -> LinkFunction:
    if objective not in _LINKS:
        raise UnsupportedError(f"XGBoost's objective {objective} is not supported. Use one of {', '.join(_LINKS)}.")
    if objective == "reg:expectileerror" and margin_count > 1:  # each output is the previous one plus a softplus
        raise UnsupportedError(
            f"XGBoost's reg:expectileerror is not supported with {margin_count} values of expectile_alpha. "
            "Fit one model for each value."
        )
    kind = _LINKS[objective]
    return LinkFunction("identity" if kind == "sorted" and margin_count == 1 else kind)


def _validate_keys(document: LibraryRecord) -> None:
    if document["learner"]["gradient_booster"]["name"] == "gblinear":
        raise UnsupportedError("XGBoost's gblinear booster has no trees. Fit with booster='gbtree'.")
    validate_record(document)


def validate_document(document: LibraryRecord) -> None:
    """Reject keys of `document` that XGBoost's loader would drop, and indices and sizes that it does not check."""
    _validate_keys(document)
    learner = document["learner"]
    forest = _get_forest(learner)
    trees = _build_trees(learner)
    tree_count = len(trees)
    margin_count = _get_margin_count(learner)
    feature_count = int(learner["learner_model_param"]["num_feature"])
    rounds = forest.get("iteration_indptr", [0, tree_count])
    conditions = [
        sorted(tree["id"] for tree in forest["trees"]) == list(range(tree_count)),
        max((tree.margins.stop for tree in trees), default=margin_count) == margin_count,
        _has_consistent_encodings(forest.get("cats", {}), feature_count),
        rounds[0] == 0 and rounds[-1] == tree_count and rounds == sorted(rounds),
        all(len(learner.get(name) or ()) in (0, feature_count) for name in ("feature_names", "feature_types")),
    ]
    for tree in forest["trees"]:
        node_count = len(tree["left_children"])
        listed = tree.get("categories", [])
        ends = np.cumsum([0, *tree.get("categories_sizes", [])]).tolist()
        conditions += [
            int(tree["tree_param"]["num_nodes"]) == node_count,
            int(tree["tree_param"]["size_leaf_vector"]) in (0, 1, margin_count),
            min(tree["left_children"]) == -1,
            all(0 <= parent % 2**31 < node_count for parent in tree["parents"][1:]),
            tree.get("categories_nodes", []) == np.flatnonzero(tree.get("split_type", [])).tolist(),
            ends == [*tree.get("categories_segments", []), len(listed)] and ends == sorted(ends),
            all(0 <= category < 2**24 for category in listed),
        ]
    if not all(conditions):
        raise OwcError("The model is corrupt: the indices and sizes in its trees are inconsistent.")
    for index, encoding in enumerate(forest.get("cats", {}).get("enc", ())):
        if document["version"] < [3, 4] and "offsets" in encoding and any(byte & 0x80 for byte in encoding["values"]):
            raise _create_truncated_names_error(str(index))


def _has_consistent_encodings(cats: LibraryRecord, feature_count: int) -> bool:
    if not cats.get("enc"):
        return True
    offsets = [column.get("offsets", range(len(column["values"]) + 1)) or [0] for column in cats["enc"]]
    ends = np.cumsum([0, *(len(column) - 1 for column in offsets)]).tolist()
    order = cats["sorted_idx"]
    return (
        len(offsets) == feature_count
        and not any(0 in column["values"] for column in cats["enc"] if "offsets" in column)  # NUL in a name
        and (cats["feature_segments"], len(order)) == (ends, ends[-1])
        and all(sorted(order[start:stop]) == list(range(stop - start)) for start, stop in pairwise(ends))
        and all(
            list(column) == sorted(column) and (column[0], column[-1]) == (0, len(encoding["values"]))
            for column, encoding in zip(offsets, cats["enc"], strict=True)
        )
    )


def _build_trees(learner: LibraryRecord) -> list[FeatureTree]:
    forest = _get_forest(learner)
    feature_count = int(learner["learner_model_param"]["num_feature"])
    # XGBoost 3.4 stores dart's weights in the forest record, and earlier versions in a booster named "dart".
    weights = forest.get("weight_drop") or learner["gradient_booster"].get("weight_drop", [1.0] * len(forest["trees"]))
    trees = [
        _parse_nodes(tree, weight).build_tree(feature_count, margin)
        for tree, margin, weight in zip(forest["trees"], forest["tree_info"], weights, strict=True)
    ]
    if any(tree.first_margin < 0 or tree.margins.stop > _get_margin_count(learner) for tree in trees):
        raise OwcError("The model is corrupt: a tree adds to an output that does not exist.")
    return trees


def _get_forest(learner: LibraryRecord) -> LibraryRecord:
    booster = learner["gradient_booster"]
    return booster.get("gbtree", booster)["model"]


def _get_margin_count(learner: LibraryRecord) -> int:
    parameters = learner["learner_model_param"]
    return max(int(parameters["num_class"]), int(parameters.get("num_target", 1)))


def _parse_nodes(tree: LibraryRecord, weight: float) -> NodeArrays:
    if unknown_types := set(tree.get("split_type", ())) - {0, 1}:  # numerical, categorical
        raise UnsupportedError(f"An XGBoost tree has split_type={min(unknown_types)}, which is not supported.")
    left = np.array(tree["left_children"], np.intp)
    right = np.array(tree["right_children"], np.intp)
    conditions = np.array(tree["split_conditions"], np.float32)
    width = int(tree["tree_param"]["size_leaf_vector"])
    if width <= 1:
        values = conditions[:, None]
    elif "leaf_weights" in tree:  # since XGBoost 3.2, a leaf's right child is its row in this table
        values = np.array(tree["leaf_weights"], np.float32).reshape(-1, width)[np.where(left < 0, right, 0)]
    elif len(tree["base_weights"]) != width * len(left):
        raise OwcError(f"The model is corrupt: a tree's weights do not match size_leaf_vector={width}.")
    else:
        raise UnsupportedError(
            "This multi_output_tree model was saved by XGBoost before 3.2, and later versions cannot read its leaves. "
            "Fit it again."
        )
    listed = zip(*(tree.get(f"categories_{part}", ()) for part in ("nodes", "segments", "sizes")), strict=True)
    categories = {node: np.array(tree["categories"][start : start + size], np.intp) for node, start, size in listed}
    # XGBoost routes the categories of a split to the right child.
    swapped = np.isin(np.arange(len(left)), list(categories)) & (left >= 0)
    return NodeArrays(
        left=np.where(swapped, right, left),
        right=np.where(swapped, left, right),
        feature=np.array(tree["split_indices"], np.intp),
        threshold=get_previous_float(conditions),
        missing_left=np.array(tree["default_left"], bool) ^ swapped,
        weight=np.array(tree.get("sum_hessian", np.zeros(len(left))), np.float64),  # the dump has no row counts
        values=values.astype(np.float64) * float(np.float32(weight)),
        categories=categories,
    )


def _trace_features(
    learner: LibraryRecord, table: FeatureTable, missing: float | None, trees: list[FeatureTree]
) -> list[Feature]:
    if table.sparse and table.stores_zeros:
        raise UnsupportedError(
            "XGBoost distinguishes stored zeros from absent entries, and this pipeline passes it a sparse matrix "
            "with both. Make the matrix dense (sparse_threshold=0), and fit again."
        )
    encodings = _get_forest(learner).get("cats", {}).get("enc")
    features = []
    for index, feature in enumerate(table.features):
        if encodings and (categories := _decode_categories(encodings[index], feature.source.name)):
            feature = trace_pandas_categories(feature, categories)
        if table.sparse:
            feature = feature.replace_value(0.0, np.nan)
        feature = feature.cast(np.float32)
        if missing is not None:
            feature = feature.replace_value(float(np.float32(missing)), np.nan)
        if learner.get("feature_types") and learner["feature_types"][index] == "c":
            feature = feature.compose(lambda values: np.where(values < 0, -1, values), [0.0])  # −0.5 is not category 0
        features.append(truncate_category_codes(feature, trees, index))
    return features


def _decode_categories(encoding: LibraryRecord, column: str) -> list[Any]:
    if "offsets" not in encoding:
        return list(np.array(encoding["values"], _CATEGORY_TYPES[encoding["type"]]))
    text = bytes(value & 0xFF for value in encoding["values"])
    try:
        return [text[start:stop].decode() for start, stop in pairwise(encoding["offsets"])]
    except UnicodeDecodeError:
        raise _create_truncated_names_error(repr(column)) from None


def _create_truncated_names_error(column: str) -> UnsupportedError:
    return UnsupportedError(
        f"Column {column} has category names that are not ASCII, which XGBoost before 3.4 can truncate. "
        "Fit the model again."
    )


def _compute_base_margins(learner: LibraryRecord, link: LinkFunction) -> NDArray[np.float64]:
    """Convert `base_score` to margins in float32, as XGBoost does. Under softmax it already is a margin."""
    score = np.array(learner["learner_model_param"]["base_score"].strip("[]").split(","), np.float32)
    if link.kind == "exp":
        score = np.log(score)
    elif link.kind == "sigmoid":
        score = -np.log(1 / score.clip(1e-6, 1 - 1e-6) - 1)
    return np.broadcast_to(score, _get_margin_count(learner)).astype(np.float64)


def _convert_to_classifier(ensemble: Ensemble, objective: str) -> Ensemble:
    if ensemble.link.kind == "softmax":
        return replace(ensemble, classes=range(len(ensemble.base)))
    if len(ensemble.base) > 1:
        raise UnsupportedError(
            f"{ensemble.source_name} does multi-output classification. Fit and export one classifier for each output."
        )
    if ensemble.link.kind != "sigmoid":
        raise UnsupportedError(f"{ensemble.source_name} gives no probabilities with {objective}. Use binary:logistic.")
    return replace(ensemble.expand_to_two_classes(), classes=range(2))
