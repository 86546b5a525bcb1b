import json
import zipfile
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from owc_embed.common.errors import OwcError
from owc_embed.importers.load import import_estimator
from owc_embed.ir import ops
from owc_embed.ir.graph import GraphBuilder, Tensor
from owc_embed.ir.interpreter import predict
from owc_embed.ir.model_file import SavedModel, load_model, serialize_model
from owc_embed.ir.signature import Input, Signature
from tests.graph_zoo import GRAPH_ZOO
from tests.ir.corrupt_files import assert_corruption_is_rejected_or_harmless, write_edited_copy

# Never regenerate this file: it represents the files that users hold.
#   d = (distance, or 12 if missing, − 10) / 2 + 1;   s = 1 for fog, 2 for rain, 0 if unseen, −1 if missing
#   h = relu(d + s, d − s − 1);   c = (10 h₀, h₀ + 10 h₁);   scores = ((c₀ + 1)², 2 (c₁ + 1)² + 5)
VERSION_1 = Path(__file__).with_name("version_1_graph.owc")
ZOO_SAMPLE = ("mlp_text_labels", "quadratic", "svc_qam_labels", "neighbours_by_distance", "functions")


def test_a_version_1_file_still_predicts():
    saved = load_model(VERSION_1)
    rows = np.array([[10, 0], [np.nan, 1], [14, -1], [10, np.nan]], np.float32)
    assert predict(saved.model, rows).tolist() == [[441, 23], [1681, 55], [961, 1157], [1, 247]]
    signature = saved.model.signature
    assert (signature.labels, signature.scores, signature.inputs[1].categories) == (
        ("near", "far"),
        True,
        ("fog", "rain"),
    )
    assert (saved.rows.tolist(), saved.metadata) == ([[5, 0], [20, 1]], {"note": "Größe"})
    assert serialize_model(saved) == VERSION_1.read_bytes()


def create_signature(input_count, output_count):
    return Signature(tuple(Input(f"x{i}") for i in range(input_count)), tuple(f"y{i}" for i in range(output_count)))


def build_image_network():
    normal = np.random.default_rng(0).normal
    builder = GraphBuilder(Tensor((6, 5, 2)))
    window = ops.Window((2, 3), (2, 1), (1, 2), ((1, 0), (2, 1)))
    chain = [
        ops.Pad(((1, 0), (0, 2), (0, 0)), 0.5),
        ops.Conv(normal(size=(3, 2, 3, 2)), normal(size=3), "relu6", window=window),
        ops.Depthwise(normal(size=(6, 2, 2)), normal(size=6), window=ops.Window((2, 2))),
        ops.Pool("average", ops.Window((2, 2)), "relu"),
        ops.Transpose((2, 0, 1)),
        ops.Mean((1, 2)),
        ops.Reshape((2, 3)),
    ]
    for op in chain:
        builder.add(op, len(builder.nodes))
    builder.add(ops.Binary("subtract"), len(chain), builder.add(ops.Constant(np.array(2.0))))
    return builder.finish(create_signature(60, 6)), normal(size=(5, 60)).astype(np.float32)


def test_every_float_operator_round_trips(tmp_path):
    imported = [import_estimator(GRAPH_ZOO[name]()[0]) for name in ZOO_SAMPLE]
    graphs = [build_image_network(), *((each.model, each.synthetic_rows) for each in imported)]
    seen = {type(node.op) for graph, _ in graphs for node in graph.nodes}
    assert set(get_args(ops.Op)) - seen == {ops.Quantize, ops.Dequantize}
    for graph, rows in graphs:
        (tmp_path / "m.owc").write_bytes(serialize_model(SavedModel(graph, rows, {})))
        loaded = load_model(tmp_path / "m.owc").model
        assert (loaded.signature, loaded.tensors) == (graph.signature, graph.tensors)
        np.testing.assert_allclose(predict(loaded, rows), predict(graph, rows), rtol=1e-12, atol=1e-12)


def test_an_integer_network_is_not_saved_as_float():
    builder = GraphBuilder(Tensor((1,)))
    builder.add(ops.Dequantize(), builder.add(ops.Quantize(), 0, like=Tensor((1,), "int8")))
    with pytest.raises(OwcError, match="quantise it on export"):
        serialize_model(SavedModel(builder.finish(create_signature(1, 1)), np.zeros((1, 1), np.float32), {}))


def edit_node(tensor_id, **change):
    with zipfile.ZipFile(VERSION_1) as archive:
        nodes = json.loads(archive.read("model.json"))["nodes"]
    nodes[tensor_id - 1] |= change
    return {"nodes": nodes}


WINDOW = {"size": [2, 1], "stride": [1, 1], "dilation": [1, 1], "padding": [[1, 0], [0, 0]]}


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.json", {"nodes": []}, "nodes"),
        ("model.json", {"input_shape": [3]}, "do not match its inputs"),
        ("model.json", {"labels": ["a"]}, "number of outputs"),
        ("model.json", edit_node(1, op="eval"), "no operator 'eval'"),
        ("model.json", edit_node(1, indices=[2]), "Gather operator does not fit"),
        ("model.json", edit_node(2, inputs=[2]), "comes after it"),
        ("model.json", edit_node(2, inputs=[-1]), "inputs"),
        ("model.json", edit_node(2, inputs=[]), "node 2 is malformed"),
        ("model.json", edit_node(6, axis=1), "node 6 is malformed"),
        ("model.json", edit_node(7, activation="gelu"), "activation"),
        ("model.json", edit_node(9, window=WINDOW | {"stride": [0, 1]}), "stride"),
        ("model.json", edit_node(9, window=WINDOW | {"padding": [[10**6, 0], [0, 0]]}), "node 9 is malformed"),
        ("model.json", edit_node(10, op="constant"), "node10.values.npy"),
        ("model.json", edit_node(11, degree=10**9), "degree"),
        ("node7.weights.npy", [[1, 2, 3]], "Dense operator does not fit"),
        ("node7.weights.npy", [1, 2], "wrong shape"),
        ("node7.bias.npy", [np.nan, 0], "not finite"),
        ("node7.bias.npy", np.array([{}, {}]), "wrong type"),
        ("node5.table.npy", [[1], [2]], "Lookup operator does not fit"),
        ("rows.npy", [[1, 2, 3]], "sample rows"),
    ],
)
def test_invalid_content_is_rejected(tmp_path, name, change, message):
    with pytest.raises(OwcError, match=f"is corrupt.*{message}"):
        load_model(write_edited_copy(VERSION_1, tmp_path, name, change))


def test_byte_corruption_is_rejected_or_harmless(tmp_path):
    assert_corruption_is_rejected_or_harmless(VERSION_1, tmp_path, 41)
