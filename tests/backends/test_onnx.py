"""Exported ONNX files, run in onnxruntime and compared with the training library or the IR's interpreter."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

import owc_embed
from owc_embed.common.errors import UnsupportedError, VerificationError
from owc_embed.components.model.onnx_artifact import build_onnx_artifact
from owc_embed.importers.imported import ReferenceOutputs
from owc_embed.importers.load import import_estimator, import_file
from owc_embed.ir import ops
from owc_embed.ir.graph import GraphBuilder, Tensor
from owc_embed.ir.interpreter import predict
from owc_embed.ir.signature import Input, Signature
from tests.forests import create_edge_case_rows, draw_forest, find_invalid_rows
from tests.graph_zoo import GRAPH_ZOO
from tests.importers.probing import encode_training_rows
from tests.model_zoo import ZOO
from tests.onnx_models import onnx, run_onnxruntime

PYTORCH = Path(__file__).parents[1] / "importers" / "pytorch"
MODELS = {**{f"forest-{name}": make for name, make in ZOO.items()}, **GRAPH_ZOO}


def serialize_and_check(model, real=np.float32):
    from owc_embed.backends.onnx.model import serialize_onnx_model  # which needs onnx

    content = serialize_onnx_model(model, "m", real)
    onnx.checker.check_model(content, full_check=True)
    return content


@pytest.mark.parametrize("name", MODELS)
def test_zoo_model_matches_its_estimator(name):
    estimator, x = MODELS[name]()
    imported = import_estimator(estimator)
    rows = encode_training_rows(x, imported.model.signature)
    artifact = build_onnx_artifact(imported, rows, "m")  # raises unless it agrees with the estimator
    onnx.checker.check_model(artifact.binary_files["m.onnx"], full_check=True)
    assert artifact.metadata.host.max_error_of_range < 1e-4


@given(draw_forest())
def test_random_forest_matches_interpreter(forest):
    rows = create_edge_case_rows(forest)
    outputs = run_onnxruntime(serialize_and_check(forest), rows)[0]
    is_rejected = find_invalid_rows(forest.signature, rows)
    assert np.isnan(outputs[is_rejected]).all()
    expected = forest.predict(rows[~is_rejected])
    np.testing.assert_allclose(outputs[~is_rejected], expected, rtol=1e-5, atol=1e-6 * np.abs(expected).max(initial=0))


@pytest.mark.parametrize("name", ["image", "signal", "steps"])
def test_pytorch_network_round_trips(name, tmp_path):
    result = owc_embed.export(PYTORCH / f"{name}.dynamo.any.onnx", tmp_path, name="m", target="onnx")
    with np.load(PYTORCH / "answers.npz") as reference:
        outputs = run_onnxruntime(Path(result["files"][0]).read_bytes(), reference[f"{name}_x"])[0]
        np.testing.assert_allclose(outputs, reference[f"{name}_y"], atol=2e-6)


def finish_graph(builder):
    inputs = tuple(Input(f"x{index}") for index in range(builder.input.size))
    return builder.finish(Signature(inputs, tuple(f"y{index}" for index in range(builder.nodes[-1].output.size))))


_SLIDING = ops.Window((3, 2), (2, 1), (1, 2), ((2, 1), (0, 1)))
_WIDELY_PADDED = ops.Window((2, 2), dilation=(3, 1), padding=((2, 3), (1, 0)))
_WEIGHTS = np.random.default_rng(0).normal(size=(6, 3, 2, 3))
OPERATORS = [
    ops.Conv(_WEIGHTS, np.arange(6.0), "relu6", window=_SLIDING),
    ops.Depthwise(_WEIGHTS[..., 0], np.arange(6.0), "relu1", window=_SLIDING),
    ops.Dense(_WEIGHTS[:, 0, 0], np.arange(6.0), "relu"),
    *(ops.Pool(kind, window) for kind in ("max", "average") for window in (_SLIDING, _WIDELY_PADDED)),
    ops.Pool("average", replace(_SLIDING, dilation=(1, 1))),
    *(ops.Unary(kind, 0.1) for kind in ops.UnaryKind.__args__),
    ops.Affine(*_WEIGHTS[:3, 0, 0]),
    ops.Softmax(0.5),
    ops.Mean((0, 2)),
    ops.Transpose((2, 0, 1)),
    ops.Pad(((1, 0), (0, 2), (1, 1)), 0.5),
    ops.Gather((2, 2, 0)),
]


@pytest.mark.parametrize("real", [np.float32, np.float64])
@pytest.mark.parametrize("op", OPERATORS, ids=lambda op: f"{type(op).__name__}-{getattr(op, 'kind', '')}")
def test_each_operator_behind_an_image_and_a_constant(op, real):
    builder = GraphBuilder(Tensor((5, 4, 3)))
    shifted = builder.add(ops.Binary("subtract"), builder.add(ops.Constant(np.array([1.0, -2, 0.5]))), 0)
    builder.add(op, builder.add(ops.Pool("max", ops.Window((1, 1))), shifted))
    graph = finish_graph(builder)
    rows = np.random.default_rng(0).standard_normal((3, 60), np.float32)
    np.testing.assert_allclose(
        run_onnxruntime(serialize_and_check(graph, real), rows)[0], predict(graph, rows), rtol=1e-5, atol=1e-5
    )


@pytest.mark.parametrize("kind", ["max", "average"])
def test_zero_padding_before_a_pool_stays_data(kind):
    builder = GraphBuilder(Tensor((4, 4, 2)))
    image = builder.add(ops.Depthwise(np.ones((2, 1, 1)), np.zeros(2), window=ops.Window((1, 1))), 0)
    builder.add(ops.Pool(kind, ops.Window((2, 2))), builder.add(ops.Pad(((1, 1), (1, 1), (0, 0))), image))
    graph = finish_graph(builder)
    rows = -np.ones((1, 32), np.float32)
    np.testing.assert_allclose(run_onnxruntime(serialize_and_check(graph), rows)[0], predict(graph, rows))


def test_metadata_labels_and_rejected_rows():
    estimator, x = ZOO["boosting_multiclass"]()
    content = serialize_and_check(import_estimator(estimator).model)
    metadata = {entry.key: json.loads(entry.value) for entry in onnx.load_model_from_string(content).metadata_props}
    assert (metadata["inputs"], metadata["labels"]) == (list(x.columns), list(estimator.classes_))
    rows = x.to_numpy(np.float32)
    rows[0, 1] = np.nan  # which this estimator rejects
    probabilities, labels = run_onnxruntime(content, rows)
    assert np.isnan(probabilities[0]).all()
    assert labels.tolist() == ["", *estimator.predict(x[1:])]
    np.testing.assert_allclose(probabilities[1:], estimator.predict_proba(x[1:]), rtol=1e-5)


def test_categories_are_listed():
    forest = import_estimator(ZOO["histogram_from_dtype"]()[0]).model
    metadata = {
        entry.key: entry.value for entry in onnx.load_model_from_string(serialize_and_check(forest)).metadata_props
    }
    assert sorted(json.loads(metadata["categories"])["weather"]) == ["clear", "fog", "hail", "rain", "snow"]


def test_the_same_model_gives_the_same_bytes():
    first, second = (
        build_onnx_artifact(import_file(PYTORCH / "image.script.1.onnx"), None, "m").binary_files for _ in range(2)
    )
    assert first == second


def test_mismatch_with_source_model_is_rejected():
    imported = import_estimator(ZOO["forest"]()[0])
    shifted = replace(
        imported, predict_reference=lambda rows: ReferenceOutputs(imported.predict_reference(rows).outputs + 0.01)
    )
    with pytest.raises(VerificationError, match=r"m\.onnx fails its check"):
        build_onnx_artifact(shifted, None, "m")


def test_quantized_graph_is_rejected():
    builder = GraphBuilder(Tensor((2,)))
    builder.add(ops.Dequantize(), builder.add(ops.Quantize(), 0, like=Tensor((), "int8", 0.1)))
    with pytest.raises(UnsupportedError, match="quantised"):
        serialize_and_check(finish_graph(builder))
