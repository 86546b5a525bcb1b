import json

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from owc_embed.common.errors import OwcError
from owc_embed.components.model.tflite_artifact import build_tflite_artifact
from owc_embed.importers.imported import ImportedModel, ReferenceOutputs
from owc_embed.importers.load import import_estimator
from owc_embed.importers.tflite.file import parse_tflite
from owc_embed.importers.tflite.native import run_litert
from owc_embed.ir import ops
from owc_embed.ir.graph import GraphBuilder, Tensor
from owc_embed.ir.interpreter import predict
from owc_embed.ir.signature import Input, Signature
from tests.float_networks import build_cnn, build_unevenly_scaled_mlp
from tests.support import need_module

need_module("ai_edge_litert")


def wrap_graph(graph, rows=None):
    return ImportedModel(graph, lambda inputs: ReferenceOutputs(predict(graph, inputs)), "NumPy", rows)


def predict_from_usage_file(files, rows):
    """Predicts using only the .tflite file and the rules in NAME.json."""
    usage = json.loads(files["net.json"])
    source = usage["input"]
    output = usage["output"]
    x = rows.astype(np.float64)
    if "values" in source:
        columns = [np.nan_to_num(x[:, int(v["name"][1:])], nan=v.get("if_missing", 0)) for v in source["values"]]
        x = np.transpose(
            [(c - v["centre"]) * v["gain"] + v["offset"] for c, v in zip(columns, source["values"], strict=True)]
        )
    elif "if_missing" in source:
        x = np.where(np.isnan(x), np.array(source["if_missing"], float), x)
    q = (np.rint(x / source["scale"]) + source["zero_point"]).clip(-128, 127).astype(np.int8)
    y = (run_litert(files["net.tflite"], q).astype(float) - output["zero_point"]) * output["scale"]
    if "values" in output:
        y = np.transpose([(y[:, v["index"]] - v["centre"]) * v["gain"] + v["offset"] for v in output["values"]])
    return y


def export_tflite(imported, rows):
    artifact = build_tflite_artifact(imported, rows, "net")
    return artifact.binary_files, artifact.metadata.to_dict()


def test_a_cnn_is_fully_int8_and_needs_only_its_own_scales():
    graph, rows = build_cnn()
    files, result = export_tflite(wrap_graph(graph), rows)
    assert {tensor.dtype for tensor in parse_tflite(files["net.tflite"]).tensors.values()} == {"int8", "int32"}
    assert result["notes"] == [] and result["quantization"]["rows"] == len(rows)
    assert np.abs(predict_from_usage_file(files, rows) - predict(graph, rows)).max() < 0.03


def test_uneven_columns_get_constants_of_their_own_and_a_note():
    graph, rows = build_unevenly_scaled_mlp()
    files, result = export_tflite(wrap_graph(graph, rows), None)
    assert len(result["notes"]) == 2 and b"input_scaled_as_in_metadata" in files["net.tflite"]
    exact = predict(graph, rows)
    errors = np.sqrt(np.mean((predict_from_usage_file(files, rows) - exact) ** 2, axis=0))
    assert (errors < 0.03 * exact.std(axis=0)).all()
    holdout_errors = np.array(list(result["quantization"]["rmse"].values()))
    assert ((0.8 * errors < holdout_errors) & (holdout_errors < 2 * errors)).all()


def test_a_binary_classifier_in_a_pipeline_with_missing_values():
    random = np.random.default_rng(0)
    rows = (random.normal(size=(300, 3)) * [1, 200, 0.01] + [0, 900, 0]).astype(np.float32)
    labels = rows[:, 0] + rows[:, 2] * 100 > 0
    rows[::9, 0] = np.nan
    columns = make_column_transformer((StandardScaler(), [2, 1]), (SimpleImputer(), [0]))
    model = make_pipeline(columns, MLPClassifier((8,), learning_rate_init=0.02, tol=1e-2, random_state=0)).fit(
        rows, labels
    )
    files, result = export_tflite(import_estimator(model), rows)
    assert np.abs(predict_from_usage_file(files, rows) - model.predict_proba(rows)).max() < 0.08
    assert result["quantization"]["same_label"] > 0.97


def test_forests_and_models_without_rows_are_rejected():
    with pytest.raises(OwcError, match="tree model"):
        export_tflite(import_estimator(DecisionTreeRegressor().fit([[0], [1]], [0, 1])), None)
    with pytest.raises(OwcError, match="`rows`"):
        export_tflite(wrap_graph(build_cnn()[0]), None)


def test_imputation_alone_keeps_the_standard_input_rule():
    builder = GraphBuilder(Tensor((2,)))
    builder.add(ops.Impute(np.full(2, np.nan), np.array([0.25, 0.75])), 0)
    builder.add(ops.Dense(np.array([[1.0, 2.0]]), np.zeros(1)), 1)
    graph = builder.finish(Signature((Input("x0"), Input("x1")), ("y",)))
    rows = np.random.default_rng(0).random((200, 2), np.float32)
    files, result = export_tflite(wrap_graph(graph), rows)
    assert (result["notes"], result["usage"]["input"]["if_missing"]) == ([], [0.25, 0.75])
    np.testing.assert_allclose(predict_from_usage_file(files, np.float32([[np.nan, 0.5]])), [[1.25]], atol=0.02)
