"""The choice between float and double, and the error bounds of a graph's check."""

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from owc_embed.components.model.graph_vectors import prepare_graph
from owc_embed.components.model.loading import open_model

X = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)


def prepare_estimator(model, rows):
    return prepare_graph(open_model(model), rows, 1e-4)


def get_representative_vectors(model):
    result = prepare_estimator(model, X)
    return {key: values[: result.metadata.reported_rows] for key, values in result.vectors.items()}


def test_corner_rows_do_not_widen_the_float_error_bound():
    x = np.column_stack([X[:, 0], X[:, 0] + X[:, 1] / 10_000]).astype(float)
    assert prepare_estimator(LinearRegression().fit(x, X[:, 1].astype(float)), x.astype(np.float32)).real == "double"


def test_polynomial_without_rows_adds_a_note():
    model = make_pipeline(PolynomialFeatures(2), LinearRegression()).fit(X, X[:, 0] ** 2)
    assert "representative rows" in prepare_estimator(model, None).metadata.notes[0]
    assert not prepare_estimator(model, X).metadata.notes


def test_one_row_does_not_force_double():
    assert prepare_estimator(LogisticRegression(C=100).fit(X, X.argmax(axis=1)), 5 * X[:1]).real == "float"


def test_a_rare_class_is_allowed_the_rounding_of_its_logit():
    model = LogisticRegression().fit(X, X.argmax(axis=1))
    model.intercept_ = np.array([0.0, 0.0, -60.0])
    vectors = get_representative_vectors(model)
    assert (vectors["allowed"][:, 2] > 2.0**-18 * vectors["expected"][:, 2]).all()  # one step of float32 at 60


def test_the_small_values_of_an_exponential_are_checked():
    model = PoissonRegressor().fit(X, np.exp(X[:, 0]))
    model.coef_ = np.array([4.0, 0.0, 0.0])
    vectors = get_representative_vectors(model)
    assert np.ptp(np.log10(vectors["expected"])) > 8
    assert (vectors["allowed"] < 1e-4 * vectors["expected"]).all()
