"""What the vectors of an export cover, and that correct models pass them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

from owc_embed import OwcError, VerificationError
from owc_embed.components.model.loading import open_model
from owc_embed.importers.source_values import collect_source_values
from owc_embed.ir import ops
from tests.artifacts import (
    generate_model_artifact,
    verify_model_on_host,
)
from tests.mutation.subjects import SENTINEL, create_subject
from tests.support import need_module

NORMAL_ROWS = np.random.default_rng(0).normal(size=(200, 2)).astype(np.float32)


def check_on_host(model, **options):
    artifact = generate_model_artifact(model, **options)
    verify_model_on_host(artifact)
    return artifact


def create_onnx_model(input_shape, output_shape, body, **constants):
    onnx = need_module("onnx")
    signature = f"(float[N,{input_shape}] x) => (float[N,{output_shape}] y)"
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> graph {signature} {{ {body} }}')
    for name, values in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), name))
    return model


def replace_operator(imported, operator_type, **fields):
    nodes = tuple(
        replace(node, op=replace(node.op, **{name: change(node.op) for name, change in fields.items()}))
        if isinstance(node.op, operator_type)
        else node
        for node in imported.model.nodes
    )
    return replace(imported, model=replace(imported.model, nodes=nodes))


@pytest.mark.parametrize("library", ["tree", "histogram", "xgboost", "lightgbm"])
def test_source_values_hold_the_threshold_of_each_library(library):
    model = {
        "tree": DecisionTreeRegressor,
        "histogram": lambda: HistGradientBoostingRegressor(max_iter=2),
        "xgboost": lambda: need_module("xgboost").XGBRegressor(n_estimators=2),
        "lightgbm": lambda: need_module("lightgbm").LGBMRegressor(n_estimators=2, verbose=-1),
    }[library]()
    is_high = np.arange(200) % 2
    model.fit(np.column_stack([np.zeros(200), 7e6 + 10 * is_high]), is_high)
    unused_values, values = collect_source_values(model, 2)
    assert not len(unused_values)
    assert len(values) == 1
    assert 7e6 < values[0] <= 7e6 + 10


def test_a_split_that_the_importer_drops_fails_the_check():
    rows = np.array([[7e6], [7e6 + 10], [7e6 + 20]])
    imported = open_model(DecisionTreeRegressor().fit(rows, [0, 1, 0]))
    constant = open_model(DecisionTreeRegressor().fit(rows, [0, 0, 0]))
    with pytest.raises(VerificationError):
        check_on_host(replace(imported, model=constant.model))


@pytest.mark.parametrize("name", ["forest", "relu_regressor"])
def test_vectors_cover_missing_values_categories_and_rejected_inputs(name):
    subject = create_subject(name)
    vectors = check_on_host(subject.estimator, rows=subject.training_table[:40]).vectors
    is_rejected = np.isnan(vectors["expected"][:, 0])
    pressure, angle, _, weather, lane = vectors["rows"][~is_rejected].T
    assert np.isnan(pressure).any()
    assert SENTINEL in angle
    assert {-1, 0, 1, 2, 3} <= set(weather)
    assert set(lane) == {2, 5, 7}
    _, angle, distance, _, lane = vectors["rows"][is_rejected].T
    assert np.isnan(angle).any()
    assert {-1, 0} <= set(distance)
    assert {1, 3, 8} <= set(lane)


def test_a_wrong_fill_value_fails_where_the_output_spans_decades():
    model = make_pipeline(SimpleImputer(), PoissonRegressor()).fit(NORMAL_ROWS, np.exp(NORMAL_ROWS[:, 0]))
    model[-1].coef_ = np.array([1.0, 12.0])
    mutant = replace_operator(open_model(model), ops.Impute, fills=lambda op: op.fills + np.array([0.01, 0]))
    check_on_host(model, rows=NORMAL_ROWS)
    with pytest.raises(VerificationError):
        check_on_host(mutant, rows=NORMAL_ROWS)


@pytest.mark.parametrize("offset", [2048.0, -3e5])
def test_an_offset_folded_into_a_bias_is_exercised(offset):
    weights = np.random.default_rng(0).uniform(0.1, 1, size=(4, 3))
    body = "h = Gemm(x, w, b) t = Tanh(h) y = MatMul(t, v)"
    model = create_onnx_model(4, 1, body, w=weights, b=-offset * weights.sum(axis=0), v=np.ones((3, 1)))
    check_on_host(model)
    mutant = replace_operator(open_model(model), ops.Dense, bias=lambda op: op.bias * 1.01)
    with pytest.raises(VerificationError):
        check_on_host(mutant)


def test_the_note_on_constant_outputs_counts_all_of_them():
    weights = np.eye(2, 8)
    notes = check_on_host(create_onnx_model(2, 8, "y = MatMul(x, w)", w=weights), rows=NORMAL_ROWS).metadata.notes
    assert "'y6' and 1 more" in notes[0]


def test_an_output_that_no_row_exercises_asks_for_rows():
    model = create_onnx_model(2, 1, "h = Gemm(x, w, b) y = Relu(h)", w=[[1], [1]], b=[-1e13])
    with pytest.raises(OwcError, match=r"constant on all .* `rows`"):
        check_on_host(model)
    assert not check_on_host(model, rows=NORMAL_ROWS * 1e13).metadata.notes


@pytest.mark.parametrize(
    ("body", "weights"),
    [
        ("h = Gemm(x, w, b) y = Softmax(h)", [[1], [2]]),
        ("h = Gemm(x, w, b) y = Tanh(h)", [[0], [0]]),
        ("r = Relu(x) h = Gemm(r, w, b) y = Relu(h)", [[-1], [-2]]),
    ],
)
def test_a_constant_model_exports_with_a_note(body, weights):
    (note,) = check_on_host(create_onnx_model(2, 1, body, w=weights, b=[-1])).metadata.notes
    assert "constant" in note


@pytest.mark.parametrize("activation", ["Softmax", "Sigmoid"])
def test_a_rare_class_exports_and_is_exercised(activation):
    model = create_onnx_model(2, 3, f"h = Gemm(x, w, b) y = {activation}(h)", w=NORMAL_ROWS[:3].T, b=[0, 0, -25])
    artifact = check_on_host(model)
    probabilities = artifact.vectors["expected"][:, 2]
    assert ((probabilities > 0.01) & (probabilities < 0.99)).any()


def test_the_source_models_rounding_is_allowed_but_a_wrong_mean_is_not():
    mean = np.array([1013, 290, 60, 4])
    deviation = np.array([0.6, 0.5, 15, 3])
    body = "n = BatchNormalization(x, gamma, beta, mean, variance) y = MatMul(n, w)"
    constants = {"gamma": np.ones(4), "beta": np.zeros(4), "mean": mean, "variance": deviation**2}
    model = create_onnx_model(4, 1, body, w=np.ones((4, 1)), **constants)
    rows = np.random.default_rng(0).normal(mean, deviation, (100, 4))
    check_on_host(model)
    check_on_host(model, rows=rows)
    mutant = replace_operator(open_model(model), ops.Affine, centre=lambda op: op.centre + np.array([0.01, 0, 0, 0]))
    with pytest.raises(VerificationError):
        check_on_host(mutant, rows=rows)


def test_rounding_in_operations_that_the_importer_folds_is_allowed():
    path = Path(__file__).parents[1] / "importers/skl2onnx_files/graph.svr_linear.onnx"
    check_on_host(path)
    mutant = replace_operator(open_model(path), ops.Dense, weights=lambda op: op.weights * 1.001)
    with pytest.raises(VerificationError):
        check_on_host(mutant)
