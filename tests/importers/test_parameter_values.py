"""Each value of a parameter that affects predictions gives the library's own predictions, or is rejected by name."""

import inspect
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

import owc_embed
from owc_embed.common.errors import OwcError, UnsupportedError
from owc_embed.importers.boosters import lightgbm_trees, xgboost_trees
from owc_embed.importers.load import import_estimator, import_file
from owc_embed.importers.schemas.estimators import get_schema
from owc_embed.ir.forest import Forest
from owc_embed.ir.interpreter import predict
from tests.importers.library_estimators import ROWS, SKLEARN_CLASSES, TARGETS, fit_estimator, list_options
from tests.model_zoo import ZOO, create_lightgbm, create_xgboost

pytestmark = pytest.mark.filterwarnings("ignore")


def assert_matches_library(model, estimator, rows):
    inputs = np.asarray(rows, np.float32)
    outputs = model.predict(inputs) if isinstance(model, Forest) else predict(model, inputs)
    if is_classifier(estimator):
        np.testing.assert_array_equal(outputs.argmax(axis=1), estimator.predict(rows.copy()))
    if not model.signature.scores:
        expected = (estimator.predict_proba if is_classifier(estimator) else estimator.predict)(rows.copy())
        np.testing.assert_allclose(outputs, expected.reshape(outputs.shape), atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("name", SKLEARN_CLASSES)
def test_sklearn_parameter_values(name):
    cls = SKLEARN_CLASSES[name]
    estimator, rows = fit_estimator(name)
    assert_matches_library(import_estimator(estimator).model, estimator, rows)
    relevant = sorted(set(inspect.signature(cls).parameters) - set(get_schema(cls).irrelevant.split()))
    cases = [(parameter, value) for parameter in relevant for value in list_options(cls, parameter)]
    for parameter, value in cases:
        for class_count in (2, 3) if is_classifier(estimator) else (2,):
            try:
                estimator, rows = fit_estimator(name, class_count, **{parameter: value})
            except ValueError, TypeError:  # scikit-learn rejects the value with these rows or other parameters
                continue
            try:
                model = import_estimator(estimator).model
            except OwcError as error:
                assert parameter in str(error)
            else:
                assert_matches_library(model, estimator, rows)


def create_objective_case(objective):
    """Return the suffix of the wrapper class for `objective`, valid targets, and further arguments of fit()."""
    labels = pd.qcut(TARGETS, 3 if objective.startswith("multi") else 2, labels=False)
    if "rank" in objective:
        return "Ranker", labels, {"group": [20] * (len(ROWS) // 20)}
    if objective.startswith("multi") or objective in ("binary", "binary:logistic"):
        return "Classifier", labels, {}
    return "Regressor", TARGETS / TARGETS.max(), {}


@pytest.mark.parametrize("parameters", [{}, {"base_score": 0.3, "rate_drop": 0.5, "num_parallel_tree": 2}])
@pytest.mark.parametrize("objective", sorted(set(xgboost_trees._LINKS) - {"survival:aft"}))  # it has no wrapper
def test_xgboost_objectives(objective, parameters):
    suffix, targets, arguments = create_objective_case(objective)
    alphas = {"quantile_alpha": [0.45, 0.5, 0.55], "expectile_alpha": 0.3}
    estimator = create_xgboost(f"XGB{suffix}", objective=objective, **alphas, **parameters).fit(
        ROWS, targets, **arguments
    )
    assert_matches_library(import_estimator(estimator).model, estimator, ROWS)


@pytest.mark.parametrize(
    "parameters",
    [
        {"reg_sqrt": True, "sigmoid": 0.6, "predict_raw_score": True, "num_iteration_predict": 2},
        {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1},
    ],
)
@pytest.mark.parametrize("objective", sorted(set(lightgbm_trees._LINKS) - {"custom"}))
def test_lightgbm_objectives(objective, parameters):
    suffix, targets, arguments = create_objective_case(objective)
    estimator = create_lightgbm(f"LGBM{suffix}", objective=objective, **parameters).fit(ROWS, targets, **arguments)
    assert_matches_library(import_estimator(estimator).model, estimator, ROWS)


def test_several_expectiles_are_rejected():
    estimator = create_xgboost(objective="reg:expectileerror", expectile_alpha=[0.2, 0.8]).fit(ROWS, TARGETS)
    with pytest.raises(UnsupportedError, match="2 values of expectile_alpha"):
        import_estimator(estimator)


def test_crossing_quantiles_are_sorted_in_c():
    estimator = create_xgboost(objective="reg:quantileerror", quantile_alpha=[0.45, 0.5, 0.55]).fit(ROWS, TARGETS)
    assert (np.diff(estimator.predict(ROWS, output_margin=True)) < -1e-2).any()
    outputs = owc_embed.compile(estimator).predict(ROWS)
    np.testing.assert_allclose(outputs, estimator.predict(ROWS), atol=1e-4 * np.ptp(TARGETS))


@pytest.mark.filterwarnings("error")
def test_dart_files_from_before_xgboost_3_4_keep_their_weights(tmp_path):
    estimator = create_xgboost(rate_drop=0.5).fit(ROWS, TARGETS)
    document = json.loads(estimator.get_booster().save_raw("json"))
    booster = document["learner"]["gradient_booster"]
    weights = booster["model"].pop("weight_drop")
    assert min(weights) < 1
    document["learner"]["gradient_booster"] = {"name": "dart", "gbtree": booster, "weight_drop": weights}
    (tmp_path / "model.json").write_text(json.dumps(document))
    assert_matches_library(import_file(tmp_path / "model.json").model, estimator, ROWS)


def test_vector_leaves_from_before_xgboost_3_2_are_rejected_before_the_library_crashes_on_them(tmp_path):
    document = json.loads(ZOO["xgb_vector_leaves"]()[0].get_booster().save_raw("json"))
    for tree in document["learner"]["gradient_booster"]["model"]["trees"]:
        del tree["leaf_weights"]
        tree["base_weights"] = [0.0] * 2 * len(tree["left_children"])
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(UnsupportedError, match=r"before 3\.2"):
        import_file(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("estimator", "category_count"),
    [
        (DecisionTreeRegressor(), 255),
        (RandomForestRegressor(2), 40),
        (ExtraTreeRegressor(), 700),
        (ExtraTreesRegressor(2), 300),
    ],
)
def test_categorical_trees_on_seen_unseen_and_missing_categories(estimator, category_count):
    generator = np.random.default_rng(0)
    categories = (np.arange(category_count) - 20) * 0.5
    rows = np.column_stack([generator.normal(size=1000), np.resize(categories, 1000), generator.integers(0, 3, 1000)])
    rows[-50:, 1] = np.nan
    estimator.set_params(categorical_features=[1, 2], random_state=0).fit(rows, generator.normal(size=1000))
    rows = rows.astype(np.float32)
    rows[:200, 1] = np.resize([-1e9, -10.25, -0.0, 0.25, 256.125, 1e9], 200)
    rows[100:300, 2] = np.resize([-1, 0.5, 3, np.nan], 200)
    assert_matches_library(import_estimator(estimator).model, estimator, rows)
    np.testing.assert_allclose(owc_embed.compile(estimator).predict(rows), estimator.predict(rows), atol=1e-3)


def test_a_member_of_a_categorical_forest_is_rejected():
    with pytest.raises(UnsupportedError, match="Export the forest"):
        import_estimator(ZOO["forest_categories"]()[0].estimators_[0])


def test_xgboost_category_names_may_be_non_ascii_since_version_3_4(tmp_path):
    rows = pd.DataFrame({"weather": pd.Categorical(["açık", "sis", "yağmur", "çiy", "雪", "az"] * 20)})
    estimator = create_xgboost().fit(rows, rows.weather.cat.codes**2)
    estimator.save_model(path := tmp_path / "model.json")
    reordered = rows.assign(weather=rows.weather.cat.reorder_categories(rows.weather.cat.categories[::-1]))
    np.testing.assert_allclose(owc_embed.compile(path).predict(reordered), estimator.predict(reordered), atol=2e-3)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": [3, 1, 2]}))
    with pytest.raises(UnsupportedError, match="not ASCII"):
        import_file(path)
