"""The measured quantisation loss, its limit, outliers and NAME_in_range."""

import math
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from typer.testing import CliRunner

import owc_embed
from owc_embed import OwcError
from owc_embed.cli.main import app
from owc_embed.components.model.loading import open_model
from owc_embed.components.model.quantization import QuantizationOptions, quantize_model, quantize_without_loss_check
from owc_embed.components.model.quantization_loss import assign_folds
from owc_embed.ir import ops
from owc_embed.ir.graph import GraphBuilder, Tensor
from owc_embed.ir.interpreter import predict
from owc_embed.ir.model_file import SavedModel, serialize_model
from owc_embed.ir.signature import ObservedRange
from owc_embed.passes.flow import quantize_graph
from owc_embed.passes.log_outputs import exponentiate_outputs
from owc_embed.toolchain.compilers import find_host_compiler
from owc_embed.toolchain.host import load_library
from tests.drawn_layers import finish_with_dequantize
from tests.float_networks import build_cnn, create_dense_layer

pytestmark = pytest.mark.usefixtures("quick_checks")


def build_graph(input_count, *operators):
    builder = GraphBuilder(Tensor((input_count,)))
    for tensor_id, op in enumerate(operators):
        builder.add(op, tensor_id)
    return finish_with_dequantize(builder)


def build_mlp():
    generator = np.random.default_rng(0)
    return build_graph(3, create_dense_layer(generator, 3, 12, "relu"), create_dense_layer(generator, 12, 2))


def generate_rows(row_count=300, seed=1):
    return np.random.default_rng(seed).uniform(-2, 2, (row_count, 3)).astype(np.float32)


def run_quantization(graph, rows, stored_rows=None, dtype="int8", max_loss=None):
    imported = open_model(SavedModel(graph, stored_rows, {}))
    return quantize_model(imported, graph, rows, QuantizationOptions(dtype, max_loss))


def compute_rmse(graph, quantized_graph, rows):
    return np.sqrt(np.mean((predict(quantized_graph, rows, np.float32) - predict(graph, rows)) ** 2, axis=0))


@pytest.mark.parametrize("repeat_count", [1, 50])
def test_loss_of_few_distinct_rows_predicts_loss_on_new_rows(repeat_count):
    graph = build_mlp()
    rows = generate_rows(6).repeat(repeat_count, axis=0)
    result = run_quantization(graph, rows, max_loss=math.inf)
    reported = np.array(list(result.loss.rmse.values()))
    assert result.loss.measured_on == "held-out"
    assert (reported > 10 * compute_rmse(graph, result.graph, rows)).all()
    assert (reported > 0.5 * compute_rmse(graph, result.graph, generate_rows(seed=2))).all()
    with pytest.raises(OwcError, match="held-out rows"):
        run_quantization(graph, rows)


def test_duplicates_share_a_fold_in_any_row_order():
    rows = generate_rows(40)
    rows[:, :2] = [0.0, np.nan]
    duplicates = rows.copy()
    duplicates[:, :2] = [-0.0, -np.nan]
    folds = assign_folds(np.concatenate([rows, duplicates[::-1]]))
    assert folds[:40].tolist() == folds[:39:-1].tolist() == assign_folds(rows[::-1])[::-1].tolist()
    assert np.bincount(folds).tolist() == [16] * 5


def test_one_distinct_row_is_rejected():
    with pytest.raises(OwcError, match="2 distinct"):
        run_quantization(build_mlp(), generate_rows(1).repeat(30, axis=0), dtype="int16")


def test_stored_rows_are_reported_when_their_loss_is_larger():
    graph = build_mlp()
    stored_rows = generate_rows()
    result = run_quantization(graph, stored_rows / 4, stored_rows, max_loss=2)
    assert result.loss.measured_on == "stored"
    assert result.loss.out_of_range_rows > 250
    np.testing.assert_allclose(list(result.loss.rmse.values()), compute_rmse(graph, result.graph, stored_rows))


@pytest.mark.parametrize("target", ["c", "tflite", "verilog"])
def test_loss_above_the_limit_writes_nothing_until_the_limit_is_raised(tmp_path, target):
    model = SavedModel(build_mlp(), generate_rows(), {})
    options = {"target": target, "quantize": "int8", "rows": model.rows / 4}
    with pytest.raises(OwcError, match=r"loss is 0\.\d+ on 300 stored rows.*limit of 0\.1\..*`rows`.*`max_loss`"):
        owc_embed.export(model, tmp_path, **options)
    assert not list(tmp_path.iterdir())
    owc_embed.export(model, tmp_path, max_loss=2, **options)
    assert list(tmp_path.iterdir())


def test_compile_and_the_cli_take_the_limit(tmp_path):
    model = SavedModel(build_mlp(), generate_rows(), {})
    with pytest.raises(OwcError, match=r"limit of 0\.001"):
        owc_embed.compile(model, quantize="int8", max_loss=0.001)
    (tmp_path / "m.owc").write_bytes(serialize_model(model))
    arguments = ["export", str(tmp_path / "m.owc"), "-o", str(tmp_path), "--quantize", "int8", "--max-loss", "0.001"]
    assert "limit of 0.001" in str(CliRunner().invoke(app, arguments).exception)


@pytest.mark.parametrize("max_loss", [0, -1, math.nan, "0.2", True])
def test_invalid_limit_is_rejected(tmp_path, max_loss):
    with pytest.raises(OwcError, match="must be a number above 0"):
        owc_embed.export(SavedModel(build_mlp(), generate_rows(), {}), tmp_path, quantize="int8", max_loss=max_loss)


def test_classifier_loss_is_limited():
    generator = np.random.default_rng(0)
    graph = build_graph(3, ops.Dense(generator.normal(0, 2, (3, 3)), np.zeros(3)), ops.Softmax())
    graph = replace(graph, signature=replace(graph.signature, labels=(0, 1, 2)))
    rows = generate_rows()
    assert run_quantization(graph, rows).loss.same_label > 0.97
    with pytest.raises(OwcError, match="changed labels"):
        run_quantization(graph, np.abs(rows), rows)


def test_budget_quantization_has_no_default_limit(tmp_path):
    metadata = {"export": {"cpu": "cortex-m4", "optimize": "speed", "quantize": "int8"}}
    model = SavedModel(build_mlp(), generate_rows(6), metadata)
    result = owc_embed.export(model, tmp_path)
    assert result["quantization"]["loss"] > 0.1
    assert "exceeds the default limit" in result["notes"][0]
    for options in ({"max_loss": 0.1}, {"rows": generate_rows(5)}):
        with pytest.raises(OwcError, match="above the limit"):
            owc_embed.export(model, tmp_path, **options)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("outliers", [[1e5], [-9999] * 3, [1e4, -1e7, 1e12]])
def test_input_outliers_do_not_change_the_other_rows(dtype, outliers):
    graph = build_mlp()
    rows = generate_rows()
    inliers = rows[len(outliers) :]
    rows[: len(outliers), 1] = outliers
    result = run_quantization(graph, rows, dtype=dtype)
    np.testing.assert_array_equal(
        predict(result.graph, inliers), predict(quantize_graph(graph, inliers, dtype), inliers)
    )
    np.testing.assert_array_equal(
        predict(result.graph, rows), predict(quantize_without_loss_check(graph, rows, dtype), rows)
    )
    assert result.loss.excluded_outliers == len(outliers)
    assert max(result.loss.max_error.values()) > 100  # outliers still count in the report
    assert result.graph.signature.inputs[1].seen == ObservedRange(inliers[:, 1].min(), inliers[:, 1].max(), False)


@pytest.mark.parametrize("is_hidden", [True, False])
def test_outlier_in_a_later_tensor_does_not_change_the_other_rows(is_hidden):
    """Inputs 0 and 1 are equal except in row 0, and the first layer amplifies their difference."""
    layer = ops.Dense(np.array([[100.0, -100, 1], [0, 0, 1]]), np.zeros(2))
    graph = build_graph(3, layer, *[ops.Dense(np.ones((1, 2)), np.zeros(1))] * is_hidden)
    rows = generate_rows()
    rows[:, 1] = rows[:, 0]
    rows[0, :2] = [1.9, -1.9]
    result = run_quantization(graph, rows, max_loss=math.inf)
    assert result.loss.excluded_outliers == 1
    baseline = compute_rmse(graph, quantize_graph(graph, rows, "int8"), rows[1:])
    assert compute_rmse(graph, result.graph, rows[1:])[0] < baseline[0] / 2
    with pytest.raises(OwcError, match="above the limit"):  # NAME_in_range cannot detect the row that saturates
        run_quantization(graph, rows)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("distribution", ["lognormal", "pareto", "sparse", "rare_category"])
def test_heavy_tails_calibrate_in_full(distribution, seed):
    generator = np.random.default_rng(seed)
    graph = build_mlp()
    rows = generate_rows(500, seed)
    rows[:, 0] = {
        "lognormal": generator.lognormal(0, 1.5, 500),
        "pareto": generator.pareto(2, 500),
        "sparse": generator.exponential(5, 500) * (generator.random(500) < 0.03),
        "rare_category": np.arange(500) < 3,
    }[distribution]
    actual = predict(run_quantization(graph, rows).graph, rows)
    np.testing.assert_array_equal(actual, predict(quantize_graph(graph, rows, "int8"), rows))


def test_heavy_tailed_output_of_bounded_inputs_is_within_the_limit():
    graph = build_graph(3, ops.Dense(np.full((1, 3), 2.0), np.zeros(1)), ops.Unary("exp"))
    rows = generate_rows()
    rows[0] = 1.95
    result = run_quantization(graph, rows)
    assert result.loss.excluded_outliers == 0
    assert result.loss.rmse["y0"] > 0.1 * result.loss.output_std["y0"]  # row 0 saturates when it is held out
    assert compute_rmse(graph, result.graph, rows) < 0.1 * result.loss.output_std["y0"]


def test_in_range_of_an_imported_model_tests_the_calibrated_range(tmp_path):
    rows = generate_rows()
    model = LinearRegression().fit(rows, rows.sum(axis=1))
    rows[0, 0] = 1e6
    owc_embed.export(model, tmp_path, name="m", quantize="int8", rows=rows)
    sources = {path.name: path.read_text() for path in tmp_path.glob("m.[ch]")}
    in_range = load_library(sources, "int m_in_range(const float *x);", find_host_compiler()).lib.m_in_range
    assert all(in_range(row) for row in rows[1:].tolist())
    assert not any(in_range(row) for row in (rows[0].tolist(), [2.1, 0, 0], [0, 0, -2.1], [0, math.nan, 0]))


def test_input_range_is_within_the_training_range_and_omits_missing_markers():
    graph = build_graph(
        3, ops.Impute(np.full(3, -9999.0), np.zeros(3)), create_dense_layer(np.random.default_rng(0), 3, 1)
    )
    inputs = tuple(replace(column, seen=ObservedRange(-1e4, 1, True)) for column in graph.signature.inputs)
    graph = replace(graph, signature=replace(graph.signature, inputs=inputs))
    rows = generate_rows()
    rows[:30, 0] = -9999
    assert quantize_without_loss_check(graph, rows, "int8").signature.inputs[0].seen == ObservedRange(
        rows[30:, 0].min(), 1, False
    )


def test_pixels_share_the_range_of_their_channel():
    graph, rows = build_cnn()
    inputs = quantize_without_loss_check(graph, rows, "int8").signature.inputs
    assert [column.seen.high for column in inputs] == rows.reshape(-1, 2).max(axis=0).tolist() * 30


def test_loss_of_an_exponential_output_is_measured_in_decades():
    weights = np.array([[1.5, 0.2, 0.1], [0.1, 1.0, 1.0]])
    graph = exponentiate_outputs(build_graph(3, ops.Dense(weights, np.zeros(2))), np.array([True, False]))
    rows = generate_rows(1000)
    assert run_quantization(graph, rows).loss.loss < 0.03
    # Saturating the smaller half of the first output changes almost nothing in linear units.
    with pytest.raises(OwcError, match="stored rows"):
        run_quantization(graph, rows[rows[:, 0] > 0], stored_rows=rows)


def test_max_loss_without_quantization_is_rejected(tmp_path):
    with pytest.raises(OwcError, match="`max_loss` applies only together with `quantize`"):
        owc_embed.export(SavedModel(build_mlp(), generate_rows(), {}), tmp_path, max_loss=0.2)
