"""Importers accept only the parameters, fitted fields and dump keys that their schemas list.

When a new library version fails these tests, find out whether each new name affects predictions. Then implement it or
list it as irrelevant in owc_embed/importers/schemas.
"""

import copy
import json
import pickle

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_selection import SelectorMixin
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.load import import_estimator, import_file
from owc_embed.importers.schemas import lightgbm as lightgbm_schemas
from owc_embed.importers.schemas import sklearn_models
from owc_embed.importers.schemas.estimators import SCHEMAS, get_schema, list_library_fields
from tests.importers.library_estimators import ROWS, SKLEARN_CLASSES, TARGETS, fit_estimator, list_options
from tests.model_zoo import ZOO
from tests.support import need_module

pytestmark = pytest.mark.filterwarnings("ignore")


def list_unknown_fields(instance):
    """Return the names in the class's source, its parameters and the instance's attributes that no schema lists."""
    library_fields = list_library_fields(type(instance))
    names = {*library_fields.values(), *(library_fields.get(key, key) for key in vars(instance))}
    names |= set(instance._get_param_names() if hasattr(instance, "_get_param_names") else ())
    return names - get_schema(type(instance)).names - set(getattr(instance, "_other_params", ()))


@pytest.mark.parametrize("name", SKLEARN_CLASSES)
def test_every_sklearn_parameter_and_field_is_listed(name):
    estimator, _ = fit_estimator(name)
    instance = estimator if type(estimator).__name__ == name else estimator[0]
    assert not list_unknown_fields(instance)
    assert set(instance._get_param_names()) <= set(list_library_fields(type(instance)))  # so the importer checks them
    for parameter, supported in get_schema(type(instance)).values.items():
        assert set(list_options(type(instance), parameter)) <= set(supported)


@pytest.mark.parametrize("cls", [DummyRegressor, DummyClassifier])
def test_every_field_of_the_boosting_init_is_listed(cls):
    assert not list_unknown_fields(cls().fit(ROWS, TARGETS > 2))


@pytest.mark.parametrize(
    ("library", "name"), [(library, name) for library in ("xgboost", "lightgbm") for name in SCHEMAS[library]]
)
def test_every_booster_parameter_and_field_is_listed(library, name):
    cls = getattr(need_module(library), name)
    if name == "Booster":
        instance, _ = ZOO["xgb_booster" if library == "xgboost" else "lgbm_stopped_early"]()
    else:
        groups = {"group": [len(ROWS)]} if name.endswith("Ranker") else {}
        instance = cls(n_estimators=2, n_jobs=1).fit(ROWS, (TARGETS > 2).astype(int), **groups)
    assert not list_unknown_fields(instance)
    assert import_estimator(instance).model.trees


def test_every_lightgbm_parameter_is_listed():
    aliases = need_module("lightgbm").basic._ConfigAliases._get_all_param_aliases()
    assert set(aliases) == lightgbm_schemas.PARAMETERS.names


def test_every_tree_field_is_listed():
    state = ZOO["tree"]()[0].tree_.__getstate__()
    predictor = ZOO["histogram_missing"]()[0]._predictors[0][0]
    assert set(state) == sklearn_models.TREE_STATE.names
    assert set(state["nodes"].dtype.names) == sklearn_models.TREE_NODE.names
    assert set(vars(predictor)) == sklearn_models.HISTOGRAM_PREDICTOR.names
    assert set(predictor.nodes.dtype.names) == sklearn_models.HISTOGRAM_NODE.names


@pytest.mark.parametrize("name", ["RandomForestRegressor", "SVC", "StandardScaler", "Pipeline", "GridSearchCV"])
def test_a_field_of_a_later_library_version_is_rejected(name):
    estimator, _ = fit_estimator(name)
    instance = estimator if type(estimator).__name__ == name else estimator[0]
    namespace = {"__module__": "sklearn.future", "__static_attributes__": ("future_field_",)}
    instance.__class__ = type(name, (type(instance),), namespace)
    instance.future_field_ = 1
    with pytest.raises(UnsupportedError, match=f"{name} has 'future_field_'"):
        import_estimator(estimator)


def test_a_class_of_a_later_library_version_is_rejected():
    future_class = type("FutureRidge", (Ridge,), {"__module__": "sklearn.future"})
    with pytest.raises(UnsupportedError, match="FutureRidge is not known"):
        import_estimator(future_class().fit(ROWS, TARGETS))


@pytest.mark.parametrize(
    ("name", "parameter"),
    [
        ("MLPRegressor", "activation"),
        ("KBinsDiscretizer", "encode"),
        ("OneHotEncoder", "handle_unknown"),
        ("KNeighborsRegressor", "weights"),
    ],
)
def test_an_unknown_parameter_value_is_rejected(name, parameter):
    estimator, _ = fit_estimator(name)
    setattr(estimator if type(estimator).__name__ == name else estimator[0], parameter, "future")
    with pytest.raises(UnsupportedError, match=f"{name} .*{parameter}.*future"):
        import_estimator(estimator)


def test_an_unknown_split_kind_is_rejected():
    model = pickle.loads(pickle.dumps(ZOO["tree"]()[0]))
    model.tree_.__getstate__()["nodes"]["split_kind"][0] = 3
    with pytest.raises(UnsupportedError, match="split_kind=3"):
        import_estimator(model)


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("MLPRegressor", "_forward_pass_fast"),
        ("KNeighborsRegressor", "kneighbors"),
        ("KernelRidge", "_get_kernel"),
        ("SVR", "_dense_predict"),
        ("PoissonRegressor", "_linear_predictor"),
        ("LogisticRegression", "_predict_proba_lr"),
        ("PCA", "_transform"),
    ],
)
def test_a_subclass_that_overrides_a_helper_of_prediction_is_rejected(name, method):
    estimator, _ = fit_estimator(name)
    instance = estimator if type(estimator).__name__ == name else estimator[0]
    instance.__class__ = type("Custom", (type(instance),), {method: lambda self, *arguments: None})
    with pytest.raises(UnsupportedError, match=f"Custom overrides {method}"):
        import_estimator(estimator)


class ClippedTargetRidge(Ridge):
    def __init__(self, limit=3.0):
        super().__init__()
        self.limit = limit

    def fit(self, rows, targets):
        self.clipped_count_ = int((targets > self.limit).sum())
        return super().fit(rows, targets.clip(max=self.limit))


class FirstColumnSelector(SelectorMixin, BaseEstimator):
    def fit(self, rows, targets):
        self.n_features_in_ = rows.shape[1]
        return self

    def _get_support_mask(self):
        return np.arange(self.n_features_in_) == 0


def test_user_attributes_and_training_overrides_are_accepted():
    pipeline = make_pipeline(FirstColumnSelector(), ClippedTargetRidge()).fit(ROWS.to_numpy(), TARGETS)
    pipeline.version = "1.2"
    assert len(import_estimator(pipeline).model.signature.inputs) == 3


@pytest.mark.parametrize(
    "path",
    [
        (),
        ("learner",),
        ("learner", "learner_model_param"),
        ("learner", "objective", "reg_loss_param"),
        ("learner", "gradient_booster", "model"),
        ("learner", "gradient_booster", "model", "cats", "enc", 2),
        ("learner", "gradient_booster", "model", "trees", 3, "tree_param"),
    ],
)
def test_an_unknown_key_in_an_xgboost_dump_is_rejected(path, tmp_path):
    booster = copy.copy(ZOO["xgb_categories"]()[0].get_booster())
    document = json.loads(booster.save_raw("json"))
    record = document
    for key in path:
        record = record[key]
    record["future_key"] = 1
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(UnsupportedError, match="'future_key'"):
        import_file(tmp_path / "model.json")
    booster.save_raw = lambda raw_format: json.dumps(document)
    with pytest.raises(UnsupportedError, match="'future_key'"):
        import_estimator(booster)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("label_index=", "future_key=1\nlabel_index=", "'future_key'"),
        ("shrinkage=", "future_key=1\nshrinkage=", "'future_key'"),
        ("objective=regression", "objective=regression future_option:2", "'future_option'"),
        ("version=v4", "version=v5", "version='v5'"),
        ("decision_type=2", "decision_type=18", "decision_type=18"),
    ],
)
def test_an_unknown_key_in_a_lightgbm_dump_is_rejected(old, new, message, tmp_path):
    (tmp_path / "model.txt").write_text(ZOO["lgbm"]()[0].booster_.model_to_string().replace(old, new, 1))
    with pytest.raises(UnsupportedError, match=message):
        import_file(tmp_path / "model.txt")
