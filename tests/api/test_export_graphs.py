"""Networks and kernel models through export, verify, bench and compile."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import owc_embed
from owc_embed import OwcError, VerificationError
from owc_embed.api.export import run_export
from owc_embed.api.verify import load_exports
from owc_embed.components.model.loading import open_model
from owc_embed.components.model.runner import ModelSources
from owc_embed.pipeline.reporting import print_export
from tests.artifacts import (
    create_host_runner,
    generate_model_artifact,
    verify_model_on_host,
)
from tests.graph_zoo import GRAPH_ZOO
from tests.support import data_file, need_module

pytestmark = pytest.mark.usefixtures("quick_checks")
CPU_NAMES = ["cortex-m4", "cortex-m4", "cortex-m0plus", "rv32imc"]


@pytest.fixture(scope="module")
def perceptron():
    random = np.random.default_rng(0)
    x = random.normal([0, 1013, 5e-6], [1, 8, 1e-6], (400, 3)).astype(np.float32)
    y = 40 + 10 * np.tanh(x[:, 0]) + (x[:, 1] - 1013) + 3e6 * x[:, 2]
    network = MLPRegressor(hidden_layer_sizes=(9, 5), solver="lbfgs", tol=1e-2, max_iter=2000, random_state=0)
    return make_pipeline(StandardScaler(), network).fit(x.astype(float), y), x


def run_export_on_host(directory, rows):
    (export,) = load_exports(directory)
    sources = ModelSources(export.name, export.sources, rows.shape[1], len(export.metadata.outputs), False)
    return create_host_runner(sources).run(rows).outputs


@pytest.mark.parametrize(("index", "name"), list(enumerate(GRAPH_ZOO)))
def test_graph_zoo_exports(tmp_path, index, name):
    model, x = GRAPH_ZOO[name]()
    rows = x[:40] if index % 2 else None
    optimize = ("speed", "speed", "size")[index % 3]
    result = owc_embed.export(model, tmp_path, cpu=CPU_NAMES[index // 2 % 4], optimize=optimize, rows=rows)
    assert result["host"]["max_error_of_range"] < 1e-4
    assert result["ties"] < result["host"]["rows"]


@pytest.mark.parametrize(("quantize", "error_fraction"), [(None, 1e-6), ("int8", 0.02), ("int16", 5e-4)])
def test_reported_error_matches_the_measured_error(tmp_path, capsys, perceptron, quantize, error_fraction):
    model, x = perceptron
    exported = run_export(model, tmp_path, {"quantize": quantize, "rows": x})
    result = exported.to_dict()
    expected = model.predict(x.astype(float))
    rmse = np.sqrt(np.mean((run_export_on_host(tmp_path, x)[:, 0] - expected) ** 2))
    assert rmse < error_fraction * expected.std()
    print_export(exported)
    printed = capsys.readouterr().out
    if quantize:
        holdout_rmse = result["quantization"]["rmse"]["y"]
        assert 0.8 * rmse < holdout_rmse < 0.1 * expected.std()
        assert result["same_bits"]
        assert f"RMSE {holdout_rmse:.3g}" in printed
        assert f"model_predict_{quantize}" in printed
    compiled = owc_embed.compile(model, quantize=quantize, rows=x)
    np.testing.assert_array_equal(compiled.predict(x), run_export_on_host(tmp_path, x)[:, 0])


@pytest.mark.parametrize("quantize", [None, "int8"])
def test_missing_input_gives_nan(tmp_path, perceptron, quantize):
    model, x = perceptron
    owc_embed.export(model, tmp_path, quantize=quantize, rows=x)
    assert np.isnan(run_export_on_host(tmp_path, np.float32([[np.nan, 1013, 0], [0, 1013, -np.nan]]))).all()


def test_infinite_input_has_no_neighbours(tmp_path):
    model = KNeighborsRegressor(1).fit([[0.0], [1.0]], [3.0, 4.0])
    largest = np.finfo(np.float32).max
    owc_embed.export(model, tmp_path)
    outputs = run_export_on_host(tmp_path, np.float32([[np.inf], [-np.inf], [-largest], [2]]))
    np.testing.assert_array_equal(outputs[:, 0], [np.nan, np.nan, 3, 4])
    with pytest.raises(OwcError, match="outside the model's range"):
        owc_embed.predict(model, np.array([[np.inf]]))


def test_verify_detects_an_edit(tmp_path, perceptron):
    owc_embed.export(perceptron[0], tmp_path, quantize="int8", rows=perceptron[1])
    source = tmp_path / "model.c"
    source.write_text(source.read_text().replace("+ 0x8000;", "+ 0x9000;"))
    with pytest.raises(VerificationError, match="fails its check"):
        owc_embed.verify(tmp_path)


def test_a_model_that_cancels_in_float32_is_computed_in_double(tmp_path):
    x = np.linspace(1000, 1010, 200, dtype=np.float32)[:, None]
    model = make_pipeline(PolynomialFeatures(3), StandardScaler(), LinearRegression(tol=1e-14))
    model.fit(x.astype(float), (x[:, 0].astype(float) - 1005) ** 3)
    assert owc_embed.export(model, tmp_path, rows=x)["arithmetic"] == "double"
    np.testing.assert_allclose(run_export_on_host(tmp_path, x)[:, 0], model.predict(x.astype(float)), atol=1e-3)


def test_neighbour_ties_are_counted_and_omitted(tmp_path):
    grid = np.arange(20.0)[:, None]
    rows = np.vstack([grid + 0.25, grid[:5] + 0.5])
    assert owc_embed.export(KNeighborsRegressor(1).fit(grid, grid[:, 0] ** 2), tmp_path, rows=rows)["ties"] == 5
    repeated = KNeighborsRegressor(2).fit(np.vstack([grid, grid]), np.arange(40.0))
    assert owc_embed.export(repeated, tmp_path, rows=grid + 0.25)["ties"] == 0


def test_duplicate_neighbours_are_verified_and_reported():
    x = np.tile(np.arange(40, dtype=np.float32), 5)[:, None]
    model = KNeighborsRegressor(2).fit(x, np.arange(200.0))
    export = generate_model_artifact(open_model(model), "m", rows=x[:40])
    verify_model_on_host(export)
    np.testing.assert_array_equal(export.vectors["expected"][:40, 0], np.arange(40) + 20)
    assert export.metadata.ties == 0
    assert export.metadata.repeats.changed >= (model.predict(x[:40]) != np.arange(40) + 20).sum() > 0


def test_quantised_polynomial_is_verified_and_a_large_loss_is_rejected():
    x = np.random.default_rng(0).normal(size=(100, 8)).astype(np.float32)
    model = make_pipeline(StandardScaler(), PolynomialFeatures(3), LinearRegression()).fit(x, x.sum(axis=1))
    export = generate_model_artifact(open_model(model), "m", optimize="size", rows=x, quantize="int16")
    assert (export.metadata.ties, export.metadata.same_bits, export.metadata.notes) == (0, True, [])
    assert verify_model_on_host(export).max_error == 0
    x[:, 1] = x[:, 0] + x[:, 1] / 1000
    cancelling = open_model(LinearRegression().fit(x.astype(float), x[:, 1] - x[:, 0]))
    with pytest.raises(OwcError, match="above the limit"):
        generate_model_artifact(cancelling, "m", rows=x, quantize="int8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantize": "int8"}, "`rows`"),
        ({"quantize": "int4"}, "int8, int16"),
        ({"engine": "m2cgen"}, "tree models only"),
        ({"target": "onnx", "quantize": "int8"}, "does not apply with `target='onnx'`"),
        ({"target": "tflite", "quantize": "int16"}, "TFLite export is int8"),
    ],
)
def test_invalid_options_are_rejected(tmp_path, perceptron, options, message):
    with pytest.raises(OwcError, match=message):
        owc_embed.export(perceptron[0], tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_trees_are_not_quantised(tmp_path):
    with pytest.raises(OwcError, match="does not apply to trees"):
        owc_embed.export(DecisionTreeRegressor().fit([[0], [1]], [0, 1]), tmp_path, quantize="int8")


def test_a_tflite_file_exports_bit_for_bit_and_is_never_overwritten(tmp_path):
    need_module("tflite_micro")
    model = tmp_path / "small.tflite"
    model.write_bytes(data_file("tflite/mlp_small.tflite").read_bytes())
    result = owc_embed.export(model, tmp_path)
    assert (result["source"], result["host"]["max_error"]) == ("TFLite Micro", 0)
    assert "SMALL_INT8_INPUT_ZERO_POINT (15)" in (tmp_path / "small.h").read_text()
    with pytest.raises(OwcError, match="would overwrite an input"):
        owc_embed.export(model, tmp_path, target="tflite")
