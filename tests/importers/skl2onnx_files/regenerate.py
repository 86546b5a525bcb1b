# /// script
# requires-python = ">=3.14"
# dependencies = [
#     "onnx>=1.24,<2",
#     "pandas>=3.1,<4",
#     "scikit-learn<1.10",  # skl2onnx 1.20 cannot be imported under scikit-learn 1.10
#     "skl2onnx==1.20.*",
# ]
# ///
"""Writes the fixtures in this directory. Run it with `uv run --script`, which installs the dependencies above.

KIND.NAME.onnx is a pipeline as skl2onnx converts it. expected.npz holds the training rows, and under KIND.NAME the
result of scikit-learn's own `predict` on them.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, preprocessing, svm
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler
from sklearn.tree import DecisionTreeRegressor

ROW_COUNT = 120
GENERATOR = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "distance": GENERATOR.normal(size=ROW_COUNT),
        "angle": GENERATOR.integers(-5, 6, ROW_COUNT) / 10,
        "adc": GENERATOR.integers(0, 65536, ROW_COUNT),
        "lane": GENERATOR.choice([0, 1, 2, 5, 40], ROW_COUNT),
        "gain": GENERATOR.choice([0.1, 0.2, 0.7], ROW_COUNT),
        "cn2": GENERATOR.uniform(1e-7, 3e-6, ROW_COUNT),
    },
    dtype=np.float32,
)
ROWS = FRAME.to_numpy()
DOUBLE_ROWS = ROWS.astype(np.float64)
ROWS_WITH_NAN = np.where(GENERATOR.random(ROWS.shape) < [0.2, 0.2, 0, 0.2, 0, 0], np.float32(np.nan), ROWS)

SIGNAL = ROWS @ [1, 3, 3e-5, 0, 0, 5e5] + 2 * np.isin(ROWS[:, 3], [0, 5]) + 1.5 * (ROWS[:, 4] > 0.15) - 3
TWO_TARGETS = np.column_stack([SIGNAL, 100 + 10 * ROWS[:, 1] - ROWS[:, 0]])
BINARY = (SIGNAL > 0.5).astype(int)
QUARTILE = np.digitize(SIGNAL, np.quantile(SIGNAL, [0.2, 0.5, 0.75]))
QAM_LEVELS = np.array([-3, -1, 1, 3])[QUARTILE]
TEXT_LABELS = np.array(["poor", "fair", "good", "very good"])[QUARTILE]

TREE_OPTIONS = {"n_estimators": 4, "max_depth": 4, "random_state": 0}
MLP_OPTIONS = {"hidden_layer_sizes": (5, 4), "max_iter": 5, "random_state": 0}
FOREST = ensemble.RandomForestRegressor(**TREE_OPTIONS)
FOREST_CLASSIFIER = ensemble.RandomForestClassifier(**TREE_OPTIONS)
DEEP_TREE = DecisionTreeRegressor(max_depth=8, random_state=0)


def scale_columns(columns):
    return make_column_transformer((StandardScaler(), columns), remainder="passthrough")


# Each value is (steps, targets), or (steps, targets, rows).
PIPELINES = {
    "graph.imputed_ridge": ([SimpleImputer(), StandardScaler(), linear_model.Ridge()], TWO_TARGETS, ROWS_WITH_NAN),
    "graph.doubles": ([StandardScaler(), linear_model.Ridge()], SIGNAL, DOUBLE_ROWS),
    "graph.frame": ([scale_columns(["distance", "angle", "adc"]), linear_model.Ridge()], SIGNAL, FRAME),
    "graph.polynomial": ([StandardScaler(), preprocessing.PolynomialFeatures(), linear_model.Ridge()], SIGNAL),
    "graph.poisson": ([StandardScaler(), linear_model.PoissonRegressor()], np.exp(SIGNAL / 3)),
    "graph.logistic": ([MinMaxScaler(clip=True), linear_model.LogisticRegression()], BINARY),
    "graph.logistic_text": ([RobustScaler(), linear_model.LogisticRegression()], TEXT_LABELS),
    "graph.ridge_classes": ([StandardScaler(), linear_model.RidgeClassifier()], QAM_LEVELS),
    **{
        f"graph.svr_{kernel}": ([StandardScaler(), svm.SVR(kernel=kernel, coef0=0.5)], SIGNAL)
        for kernel in ("rbf", "poly", "sigmoid", "linear")
    },
    "graph.mlp": ([StandardScaler(), MLPRegressor(activation="tanh", **MLP_OPTIONS)], TWO_TARGETS),
    "graph.mlp_binary": ([StandardScaler(), MLPClassifier(**MLP_OPTIONS)], BINARY),
    "graph.mlp_text": ([StandardScaler(), MLPClassifier(**MLP_OPTIONS)], TEXT_LABELS),
    "one_score.ridge": ([StandardScaler(), linear_model.RidgeClassifier()], BINARY),
    "forest.scaled": ([StandardScaler(), FOREST], TWO_TARGETS),
    "forest.doubles": ([StandardScaler(), FOREST], SIGNAL, DOUBLE_ROWS),
    "forest.min_max": ([MinMaxScaler(clip=True), ensemble.GradientBoostingRegressor(**TREE_OPTIONS)], SIGNAL),
    "forest.imputed": ([SimpleImputer(), RobustScaler(), DEEP_TREE], SIGNAL, ROWS_WITH_NAN),
    "forest.columns": ([scale_columns([4, 2, 0]), FOREST], SIGNAL),
    "forest.frame": ([scale_columns(["distance", "angle", "adc"]), FOREST], SIGNAL, FRAME),
    "forest.one_leaf": ([DEEP_TREE], np.full(ROW_COUNT, 2.5)),
    "forest.binary": ([FOREST_CLASSIFIER], BINARY),
    "forest.text": ([FOREST_CLASSIFIER], TEXT_LABELS),
    "forest.boosted_binary": (
        [ensemble.GradientBoostingClassifier(**TREE_OPTIONS | {"learning_rate": 1, "n_estimators": 20})],
        BINARY,
    ),
    "forest.boosted_classes": ([ensemble.GradientBoostingClassifier(**TREE_OPTIONS)], QAM_LEVELS),
    "unsupported.SVMClassifier": ([svm.SVC()], BINARY),
    "unsupported.Normalizer": ([preprocessing.Normalizer(), FOREST], BINARY),
}


def write_fixture(path, steps, targets, rows=ROWS):
    """Returns the fitted pipeline's predictions for `rows`."""
    pipeline = make_pipeline(*steps).fit(rows, targets)
    model = to_onnx(pipeline, rows[:1], name=path.stem)
    model.opset_import.sort(key=lambda opset: opset.domain)  # skl2onnx takes the order from a set
    path.write_bytes(model.SerializeToString())
    return pipeline.predict(rows)


if __name__ == "__main__":
    directory = Path(__file__).parent
    with warnings.catch_warnings(action="ignore"):
        expected = {name: write_fixture(directory / f"{name}.onnx", *case) for name, case in PIPELINES.items()}
    labels = {f"{name}.labels": np.unique(case[1]) for name, case in PIPELINES.items() if case[1].dtype.kind != "f"}
    np.savez_compressed(directory / "expected.npz", rows=ROWS, rows_with_nan=ROWS_WITH_NAN, **expected, **labels)
