"""The models that are mutated, and fresh rows on which scikit-learn decides whether a mutant changes a result."""

import os
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

IS_THOROUGH = os.environ.get("HYPOTHESIS_PROFILE") == "thorough"
WEATHER = ["clear", "fog", "rain"]
LANES = [2, 5, 7]
SENTINEL = -999.0
# As fractions of the output range. The contract is 1e-4 of the true range, of which the fresh rows show only a part.
FOREST_TOLERANCE = 2e-4
GRAPH_TOLERANCE = 2e-5


def create_table(row_count, seed):
    generator = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "pressure": generator.normal(1013, 8, row_count).astype("f4").astype(float),
            "angle": generator.uniform(-30, 30, row_count).astype("f4").astype(float),
            "distance": generator.uniform(1, 40, row_count).astype("f4").astype(float),
            "weather": generator.choice(WEATHER, row_count).astype(object),
            "lane": generator.choice(LANES, row_count).astype(float),
        }
    )


def encode_table(table):
    codes = [WEATHER.index(value) if value in WEATHER else -1 for value in table.weather]
    return table.assign(weather=codes).to_numpy(np.float32)


def create_preprocessor():
    return make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["pressure"]),
        (make_pipeline(SimpleImputer(missing_values=SENTINEL), StandardScaler()), ["angle"]),
        (FunctionTransformer(np.log), ["distance"]),
        (OneHotEncoder(handle_unknown="ignore"), ["weather"]),
        (OneHotEncoder(), ["lane"]),
    )


_NETWORK_OPTIONS = {"solver": "lbfgs", "max_iter": 40, "alpha": 0.1, "random_state": 0}
ESTIMATORS = {
    "forest": RandomForestRegressor(3, max_depth=4, max_features=3, random_state=0),
    "boosted_classifier": GradientBoostingClassifier(n_estimators=2, max_depth=2, learning_rate=0.5, random_state=0),
    "relu_regressor": MLPRegressor(hidden_layer_sizes=(6, 4), **_NETWORK_OPTIONS),
    "tanh_classifier": MLPClassifier(hidden_layer_sizes=(4,), activation="tanh", **_NETWORK_OPTIONS),
}


@dataclass(frozen=True)
class Subject:
    estimator: object
    training_table: pd.DataFrame  # has no missing value and no unseen category, so it cannot cover them
    fresh_rows: np.ndarray
    expected: np.ndarray  # scikit-learn's outputs for `fresh_rows`; NaN where it raises an error
    error_bound: np.ndarray

    def violates_contract(self, outputs, rows=slice(None)):
        return not np.isclose(outputs, self.expected[rows], rtol=0, atol=self.error_bound, equal_nan=True).all()


@cache
def create_subject(name):
    table = create_table(300, seed=0)
    target = (table.pressure - 1013) / 8 + np.sin(table.angle / 15) + np.log(table.distance)
    target += 1.5 * (table.weather == "fog") - (table.lane == 5)
    is_classifier = name.endswith("classifier")
    with warnings.catch_warnings(action="ignore"):
        estimator = make_pipeline(create_preprocessor(), ESTIMATORS[name])
        estimator.fit(table, np.array([4, 16, 64])[np.digitize(target, [2, 3.5])] if is_classifier else target)

    fresh = create_table(256, seed=1)
    generator = np.random.default_rng(2)
    for column, value in (("pressure", np.nan), ("angle", SENTINEL), ("weather", "snow")):
        fresh.loc[generator.random(len(fresh)) < 0.1, column] = value
    predict = estimator.predict_proba if is_classifier else estimator.predict
    expected = predict(fresh).reshape(len(fresh), -1)
    invalid_values = [("angle", np.nan), ("distance", np.nan), ("distance", 0.0)]
    invalid_values += [("lane", value) for value in (np.nan, 1.0, 3.0, 6.0, 8.0)]
    invalid_rows = [fresh[:1].assign(**{column: value}) for column, value in invalid_values]
    invalid_outputs = np.full((len(invalid_rows), expected.shape[1]), np.nan)
    for index, row in enumerate(invalid_rows):
        with suppress(ValueError), np.errstate(divide="ignore"):
            invalid_outputs[index] = predict(row)
    tolerance = GRAPH_TOLERANCE if isinstance(ESTIMATORS[name], MLPRegressor | MLPClassifier) else FOREST_TOLERANCE
    return Subject(
        estimator,
        table,
        encode_table(pd.concat([fresh, *invalid_rows])),
        np.vstack([expected, invalid_outputs]),
        tolerance * np.ptp(expected, axis=0),
    )


def assert_no_survivors(title, outcomes):
    """`outcomes` maps the description of each mutant to "caught", "survived" or the reason why it does not count."""
    values = list(outcomes.values())
    print(f"\n{title}: " + ", ".join(f"{values.count(outcome)} {outcome}" for outcome in sorted(set(values))))
    assert not [mutant for mutant, outcome in outcomes.items() if outcome == "survived"]
    assert values.count("caught") >= len(values) / 4, "too few mutants change a result for the suite to show anything"
