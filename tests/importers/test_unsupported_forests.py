"""A tree estimator that cannot be exported exactly is rejected by name."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.ensemble import AdaBoostRegressor, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, QuantileTransformer, StandardScaler

from owc_embed.common.errors import OwcError, UnsupportedError
from owc_embed.importers.load import import_estimator
from tests import model_zoo as zoo
from tests.model_zoo import (
    create_column_transformer,
    create_lightgbm,
    create_target_regressor,
    create_xgboost,
    deep_tree,
    fit,
    fit_pipeline,
)

pytestmark = pytest.mark.filterwarnings("ignore")

TWO_LABELS = np.column_stack([zoo.BINARY, 1 - zoo.BINARY])


class Clipped(RandomForestRegressor):
    def predict(self, x):
        return super().predict(x).clip(0)


class Shifted(StandardScaler):
    def transform(self, x):
        return super().transform(x) + 1


def create_column_frame(values, dtype=None):
    return pd.DataFrame({"c": pd.Series(np.resize(np.array(values), zoo.ROW_COUNT), dtype=dtype)})


UNSUPPORTED_MODELS = {
    "AdaBoostRegressor cannot": lambda: fit(AdaBoostRegressor(n_estimators=2)),
    "step PCA": lambda: fit_pipeline(PCA(2), deep_tree()),
    "dict cannot": lambda: ({}, None),
    "Clipped overrides predict": lambda: fit(Clipped(2)),
    "Shifted overrides transform": lambda: fit_pipeline(Shifted(), deep_tree()),
    r"FunctionTransformer\(sin\)": lambda: fit_pipeline(FunctionTransformer(np.sin), deep_tree()),
    "init=Ridge": lambda: fit(zoo.boosting(init=Ridge())),
    "RandomForestClassifier does multi-output": lambda: fit(zoo.forest_classifier(), y=TWO_LABELS),
    "MultiOutputClassifier does multi-output": lambda: fit(
        MultiOutputClassifier(zoo.forest_classifier()), y=TWO_LABELS
    ),
    "XGBClassifier does multi-output": lambda: fit(create_xgboost("XGBClassifier"), y=TWO_LABELS),
    "gblinear": lambda: fit(create_xgboost(booster="gblinear")),
    "binary:hinge": lambda: fit(create_xgboost("XGBClassifier", objective="binary:hinge"), y=zoo.BINARY),
    "no probabilities with binary:logitraw": lambda: fit(
        create_xgboost("XGBClassifier", objective="binary:logitraw"), y=zoo.BINARY
    ),
    "in MultiOutputRegressor has several outputs": lambda: fit(
        MultiOutputRegressor(create_xgboost(objective="reg:quantileerror", quantile_alpha=[0.3, 0.6])),
        y=zoo.TWO_TARGETS,
    ),
    "stored zeros": lambda: fit(
        zoo.create_one_hot_pipeline(make_pipeline(SimpleImputer(strategy="constant"), create_xgboost()), True),
        zoo.MIXED_WITH_NAN,
    ),
    "linear_tree": lambda: fit(create_lightgbm(linear_tree=True)),
    "cross_entropy_lambda": lambda: fit(create_lightgbm(objective="cross_entropy_lambda"), y=zoo.FRACTION),
    "pred_early_stop": lambda: fit(create_lightgbm("LGBMClassifier", pred_early_stop=True), y=zoo.BINARY),
    "which columns its pandas categories": lambda: fit(
        create_lightgbm(),
        create_column_frame(["a", "b"], pd.CategoricalDtype(["a", "b"], ordered=True)).assign(flag=zoo.BINARY),
    ),
    "the same float32": lambda: fit_pipeline(OneHotEncoder(), deep_tree(), x=create_column_frame([2**24, 2**24 + 1])),
    "after it has been transformed": lambda: fit_pipeline(
        StandardScaler(), OneHotEncoder(), deep_tree(), x=create_column_frame([0.1, 0.2])
    ),
    "'distance' is used both as text and as numbers": lambda: fit_pipeline(
        SimpleImputer(strategy="constant"), create_column_transformer((OneHotEncoder(), [2])), deep_tree(), x=zoo.FRAME
    ),
    "'c' is used both as text and as numbers": lambda: fit_pipeline(
        SimpleImputer(strategy="constant", fill_value=0),
        OneHotEncoder(),
        deep_tree(),
        x=create_column_frame(["a", "b"], object),
    ),
    r"FunctionTransformer\(sinh\)": lambda: fit(create_target_regressor(np.arcsinh, np.sinh)),
    r"FunctionTransformer\(<lambda>\)": lambda: fit(
        create_target_regressor(np.log, lambda y: np.exp(y).clip(0, 2)), y=zoo.POSITIVE
    ),
    r"FunctionTransformer\(fliplr\)": lambda: fit(create_target_regressor(np.fliplr, np.fliplr), y=zoo.TWO_TARGETS),
    r"FunctionTransformer\(expm1\)": lambda: fit(
        create_target_regressor(np.log1p, np.expm1, zoo.histogram(loss="poisson")), y=zoo.POSITIVE
    ),
    "target transform QuantileTransformer": lambda: fit(
        TransformedTargetRegressor(deep_tree(), transformer=QuantileTransformer(n_quantiles=9))
    ),
}


@pytest.mark.parametrize("message", UNSUPPORTED_MODELS)
def test_unsupported_models_are_rejected_by_name(message):
    estimator, _ = UNSUPPORTED_MODELS[message]()
    with pytest.raises(UnsupportedError, match=message):
        import_estimator(estimator)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("RandomForestRegressor", zoo.forest),
        ("XGBRegressor", create_xgboost),
        ("LGBMRegressor", create_lightgbm),
        ("GridSearchCV", lambda: GridSearchCV(deep_tree(), {})),
        ("TransformedTargetRegressor", lambda: create_target_regressor(np.log, np.exp)),
        ("StandardScaler", lambda: make_pipeline(StandardScaler(), fit(deep_tree())[0])),
    ],
)
def test_unfitted_models_are_rejected_by_name(name, make):
    with pytest.raises(OwcError, match=f"{name} is not fitted"):
        import_estimator(make())


def test_search_without_refit_is_rejected():
    search, _ = fit(GridSearchCV(deep_tree(), {"max_depth": [1]}, cv=2, refit=False))
    with pytest.raises(OwcError, match="refit=True"):
        import_estimator(search)
