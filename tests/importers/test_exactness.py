"""Imported thresholds are exactly the inputs at which the library's prediction changes."""

import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import preprocessing
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

from owc_embed.importers.load import import_estimator
from tests import model_zoo as zoo
from tests.importers.probing import (
    assert_close,
    create_probe_values,
    encode_training_rows,
    list_adjacent_floats,
    predict_with_library,
)

SCALERS = [
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
    lambda: preprocessing.MinMaxScaler((-3, 7), clip=True),
    lambda: preprocessing.FunctionTransformer(np.negative),
]
MODELS = [
    lambda: DecisionTreeRegressor(random_state=0),
    lambda: zoo.histogram(max_iter=2, min_samples_leaf=1),
    lambda: zoo.create_xgboost(n_estimators=2),
    lambda: zoo.create_lightgbm(n_estimators=2, min_child_samples=1, min_data_in_bin=1),
]


def assert_exact_on_one_column(estimator, extra=()):
    imported = import_estimator(estimator)
    values = np.append(create_probe_values(imported.model, 0, np.zeros(1, np.float32)), extra)
    rows = values.astype(np.float32)[:, None]
    assert_close(imported, rows, predict_with_library(estimator, rows.astype(np.float64)))
    return imported


@given(
    scalers=st.lists(st.sampled_from(SCALERS), min_size=1, max_size=2),
    model=st.sampled_from(MODELS),
    step=st.sampled_from([1.0, 0.1, 1e-6, 257.0, 1e-20, 1e20]),
    centre=st.integers(-70_000, 70_000) | st.just(0),
    has_missing_values=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_scalers_fold_exactly(scalers, model, step, centre, has_missing_values, seed):
    rng = np.random.default_rng(seed)
    x = (centre + rng.integers(-20, 21, 60)) * step
    if has_missing_values:
        x[:8] = np.nan
    estimator = make_pipeline(*(make() for make in scalers), model()).fit(x[:, None], rng.normal(size=60))
    assert_exact_on_one_column(estimator, list_adjacent_floats((centre + np.arange(-20, 21, 0.5)) * step))


def test_split_on_missing_values_has_no_threshold():
    x = np.array([[1.0], [2.0], [np.nan], [np.nan]])
    estimator = DecisionTreeRegressor().fit(x, [0, 0, 1, 1])
    assert estimator.tree_.threshold[0] == np.inf
    (tree,) = assert_exact_on_one_column(estimator).model.trees
    assert (tree.split_count, len(tree.cuts), tree.missing_left[0]) == (1, 0, False)


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_lightgbm_treats_near_zero_values_as_zero(zero_as_missing):
    x = np.repeat([-2.0, -1.0, 0.0, 1.0, 2.0], 20)[:, None]
    estimator = zoo.create_lightgbm(zero_as_missing=zero_as_missing).fit(x, np.repeat([1.0, 2.0, 9.0, 4.0, 5.0], 20))
    assert_exact_on_one_column(estimator, list_adjacent_floats([-1e-35, 1e-35]))


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_category_codes_are_truncated_as_the_library_does(library):
    x = np.repeat([0.0, 1.0, 2.0, 3.0, 40.0], 30)[:, None]
    y = np.repeat([9.0, 1.0, 8.0, 2.0, 7.0], 30)
    if library == "lightgbm":
        estimator = zoo.create_lightgbm().fit(x, y, categorical_feature=[0])
    else:
        estimator = zoo.create_xgboost(enable_categorical=True, feature_types=["c"]).fit(x, y)
    assert_exact_on_one_column(estimator, list_adjacent_floats([*np.arange(-2, 42, 0.5), 2**24, 2**31, 2**32]))


def test_tree_deeper_than_1000_is_imported_exactly():
    x = np.arange(1100.0)[:, None]
    estimator = DecisionTreeRegressor().fit(x, np.arange(1100) % 2)
    assert estimator.get_depth() > 1000
    assert_exact_on_one_column(estimator)


@pytest.mark.parametrize(
    "name", ["one_hot_ignore", "one_hot_infrequent", "ordinal_unknown", "histogram_from_dtype", "lgbm_categories"]
)
def test_invalid_category_code_is_treated_as_unseen_text(name):
    estimator, x = zoo.ZOO[name]()
    imported = import_estimator(estimator)
    x = x.assign(
        gain=np.nan, **{column: x[column].astype(np.float32).astype(float) for column in ("angle", "distance")}
    )
    rows = encode_training_rows(x, imported.model.signature)
    rows[:, 2] = np.resize([-1, 5, 0.5], len(rows))
    sleet = pd.Series("sleet", x.index, "category" if x.weather.dtype == "category" else object)
    assert_close(imported, rows, predict_with_library(estimator, x.assign(weather=sleet)))


def test_a_large_forest_imports_in_seconds():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 8))
    estimator = make_pipeline(preprocessing.StandardScaler(), RandomForestRegressor(100, max_features=1))
    estimator.fit(x, rng.normal(size=4000))
    start = time.process_time()
    imported = import_estimator(estimator)
    assert time.process_time() - start < 5
    assert imported.model.split_count > 240_000
