"""Compares the graph of every scikit-learn model in the zoo with the library's predictions."""

import numpy as np
import pytest
import skops.io
from sklearn.svm import SVC, SVR

from owc_embed.components.model.rows import encode_rows
from owc_embed.importers.load import import_estimator, import_file
from owc_embed.ir.interpreter import predict
from tests.graph_zoo import GRAPH_ZOO, STANDARD
from tests.model_zoo import QAM_LEVELS

pytestmark = pytest.mark.filterwarnings("ignore")


def assert_close(actual, expected, tolerance):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * np.ptp(expected))


@pytest.mark.parametrize("name", GRAPH_ZOO)
def test_graph_outputs_match_the_library(name):
    estimator, x = GRAPH_ZOO[name]()
    imported = import_estimator(estimator)
    graph = imported.model
    labels = imported.model.signature.labels
    outputs = predict(graph, encode_rows(graph.signature, x))
    # The library gets float64 here, and the graph the nearest float32.
    if labels is None:
        assert_close(outputs, estimator.predict(x).reshape(len(x), -1), 1e-5)
    else:
        assert np.array(labels)[outputs.argmax(axis=1)].tolist() == estimator.predict(x).tolist()
        if not graph.signature.scores:
            assert_close(outputs, estimator.predict_proba(x), 1e-5)

    rows = encode_rows(graph.signature, imported.synthetic_rows)  # raises outside the domain
    outputs = predict(graph, rows)
    reference = imported.predict_reference(rows)
    assert_close(outputs, reference.outputs, 1e-7)
    assert labels is None or (outputs.argmax(axis=1) == reference.classes).all()
    assert np.isnan(rows).any(axis=0).tolist() == [item.accepts_missing for item in graph.signature.inputs]


@pytest.mark.parametrize(
    "name", ["mlp_tanh", "min_max_scaler", "svr", "functions", "pca_whitened", "pls", "neighbours"]
)
def test_synthetic_rows_match_the_training_statistics(name):
    estimator, x = GRAPH_ZOO[name]()
    rows = import_estimator(estimator).synthetic_rows
    x = np.asarray(x)
    # The other columns are skewed or pass through abs().
    checked_columns = [2, 3, 4, 5] if name == "functions" else slice(None)
    assert (np.abs(np.median(rows, axis=0) - x.mean(axis=0)) < x.std(axis=0))[checked_columns].all()
    assert (np.abs(np.log(rows.std(axis=0) / x.std(axis=0))) < 1.2)[checked_columns].all()


def test_signature_has_the_categories_and_domains_of_the_pipeline():
    inputs = {item.name: item for item in import_estimator(GRAPH_ZOO["mlp_messy_table"]()[0]).model.signature.inputs}
    assert set(inputs["weather"].categories) == {"clear", "fog", "hail", "rain", "snow", "missing_value"}
    assert (inputs["lane"].only, inputs["lane"].accepts_missing) == ((0, 1, 2, 5, 40), False)
    assert inputs["distance"].accepts_missing
    assert import_estimator(GRAPH_ZOO["functions"]()[0]).model.signature.inputs[-1].low > 0


@pytest.mark.parametrize("name", ["svc_binary", "ridge_classifier_binary"])
def test_the_second_of_two_scores_is_the_decision_function(name):
    estimator, x = GRAPH_ZOO[name]()
    graph = import_estimator(estimator).model
    assert graph.signature.scores
    assert_close(predict(graph, np.asarray(x, np.float32)), np.outer(estimator.decision_function(x), [-1, 1]), 1e-5)


def test_labels_match_predict_where_the_probability_argmax_differs():
    rows = STANDARD.astype(np.float32)
    for model in (
        SVC(probability=True, random_state=0).fit(rows, QAM_LEVELS),
        GRAPH_ZOO["sgd_logistic_multiclass"]()[0],
    ):
        wide = np.vstack([rows, 30 * rows]).astype(float)
        assert (model.classes_[model.predict_proba(wide).argmax(axis=1)] != model.predict(wide)).any()
        graph = import_estimator(model).model
        assert (np.array(graph.signature.labels)[predict(graph, wide).argmax(axis=1)] == model.predict(wide)).all()


def test_float32_is_accurate_for_a_small_std_and_a_large_mean():
    estimator, x = GRAPH_ZOO["scaler_large_mean"]()
    outputs = predict(import_estimator(estimator).model, x.astype(np.float32), np.float32)
    assert_close(outputs[:, 0], estimator.predict(x), 1e-4)


def test_small_targets_have_a_small_relative_error():
    estimator, x = GRAPH_ZOO["target_log10"]()
    outputs = predict(import_estimator(estimator).model, x.astype(np.float32), np.float32)
    np.testing.assert_allclose(outputs[:, 0], estimator.predict(x), rtol=1e-4)


SAVED = """mlp_adam_float32 mlp_qam_labels mlp_messy_table poisson sgd sgd_logistic_binary svc_qam_labels
kernel_ridge rbf_binary pca pls ridge_classifier_binary"""


@pytest.mark.parametrize("name", SAVED.split())
def test_skops_files_open_without_trust(name, tmp_path):
    estimator, _ = GRAPH_ZOO[name]()
    skops.io.dump(estimator, tmp_path / "m.skops")
    direct = import_estimator(estimator)
    loaded = import_file(tmp_path / "m.skops")
    assert (predict(loaded.model, direct.synthetic_rows) == predict(direct.model, direct.synthetic_rows)).all()


def test_thousands_of_support_vectors_are_one_operator():
    x, y = np.random.default_rng(0).normal(size=(2, 1800, 2)).astype(np.float32)
    model = SVR(epsilon=0.01).fit(x, y[:, 0])
    graph = import_estimator(model).model
    assert len(model.support_) > 1600
    assert len(graph.nodes) == 1
    assert_close(predict(graph, x)[:, 0], model.predict(x), 1e-7)
