"""Every scikit-learn, XGBoost and LightGBM class that the importers recognise, found in the installed libraries."""

import inspect
import warnings

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import f_regression
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import all_estimators

from owc_embed.importers.sklearn import forests, preprocessing
from owc_embed.importers.sklearn.graphs import estimators as graph_estimators
from owc_embed.importers.sklearn.graphs import steps

_STEP_BASES = {*preprocessing.TRANSFORMER_TRACERS, *steps.TRANSFORMER_LOWERINGS}
_BASES = {
    *forests.FOREST_LOWERINGS,
    *graph_estimators.GRAPH_LOWERINGS,
    *_STEP_BASES,
    "Pipeline",
    "FrozenEstimator",
    "BaseSearchCV",
}


def has_base(cls, names):
    return any(base.__name__ in names for base in cls.__mro__)


SKLEARN_CLASSES = {name: cls for name, cls in all_estimators() if has_base(cls, _BASES)}

_generator = np.random.default_rng(0)
ROWS = pd.DataFrame(_generator.uniform(0.25, 2, (120, 3)).astype(np.float32), columns=["a", "b", "c"], dtype=float)
TARGETS = (ROWS.a + ROWS.b**2 / 2 + ROWS.c / 4 + _generator.uniform(0, 0.5, len(ROWS))).to_numpy()

_REQUIRED_ARGUMENTS = {
    "estimator": lambda: Ridge().fit(ROWS, TARGETS),
    "param_grid": lambda: {"alpha": [1, 2]},
    "param_distributions": lambda: {"alpha": [1, 2]},
    "steps": lambda: [("model", Ridge())],
    "transformers": lambda: [("scaler", StandardScaler(), [0, 1])],
    "transformer_list": lambda: [("scaler", StandardScaler())],
}
_SMALL_ARGUMENTS = {"n_estimators": 3, "max_iter": 8, "random_state": 0, "max_subpopulation": 20, "k": 2, "cv": 2}


def fit_estimator(name, class_count=2, **parameters):
    """Return the class `name` fitted, and its training rows. A transformer is in a pipeline, before a regressor."""
    cls = SKLEARN_CLASSES[name]
    signature = inspect.signature(cls).parameters
    required = {
        key: create() for key, create in _REQUIRED_ARGUMENTS.items() if key in signature and is_required(signature[key])
    }
    small = {key: value for key, value in _SMALL_ARGUMENTS.items() if key in signature}
    if "score_func" in signature:
        small["score_func"] = f_regression
    if name == "OrthogonalMatchingPursuitCV":
        small["max_iter"] = 3
    if "percentile" in signature:
        small["percentile"] = 70
    estimator = cls(**required | small | parameters)
    targets = TARGETS
    if is_classifier(estimator):
        targets = pd.qcut(TARGETS, class_count, labels=False)
    elif name.startswith(("Multi", "CCA", "PLS")):
        targets = np.column_stack([TARGETS, ROWS.c])
    if has_base(cls, _STEP_BASES):
        regressor = DecisionTreeRegressor(max_depth=5) if has_base(cls, preprocessing.TRANSFORMER_TRACERS) else Ridge()
        estimator = make_pipeline(estimator, regressor)
    rows = ROWS
    if name.endswith("Encoder"):
        rows = ROWS.round()
    elif name in ("MissingIndicator", "SimpleImputer"):
        rows = ROWS.mask(ROWS > 1.7)
    with warnings.catch_warnings(action="ignore"):
        return estimator.fit(rows.copy(), targets), rows


def is_required(parameter):
    return parameter.default is parameter.empty


def list_options(cls, parameter):
    """Return the strings and booleans that scikit-learn's own constraints allow for `parameter`."""
    constraints = getattr(cls, "_parameter_constraints", {}).get(parameter, [])
    options = sorted({option for item in constraints for option in getattr(item, "options", ())}, key=str)
    return [*options, False, True] if "boolean" in constraints else options
