"""What skl2onnx writes (see skl2onnx_files/regenerate.py), and tree operators built here.

onnxruntime is the oracle, together with scikit-learn's stored predictions.
"""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from owc_embed.common.errors import OwcError, UnsupportedError
from owc_embed.components.model.forest_vectors import prepare_forest
from owc_embed.importers.load import import_estimator, import_file
from owc_embed.ir.forest import Forest
from owc_embed.ir.interpreter import predict
from tests.importers.probing import create_probe_rows, list_adjacent_floats
from tests.onnx_models import make_model, make_node, onnx, run_onnxruntime

FIXTURE_DIRECTORY = Path(__file__).parent / "skl2onnx_files"
with np.load(FIXTURE_DIRECTORY / "expected.npz") as archive:
    EXPECTED = dict(archive)
X = EXPECTED["rows"]


def list_fixtures(kind):
    return [name for name in EXPECTED if name.rpartition(".")[0] == kind]


def load_fixture(name):
    return onnx.load(FIXTURE_DIRECTORY / f"{name}.onnx")


def get_training_rows(name):
    return EXPECTED["rows_with_nan"] if "imputed" in name else X


def assert_matches_sklearn(name, outputs, labels):
    if labels is None:
        np.testing.assert_allclose(outputs, EXPECTED[name].reshape(outputs.shape), rtol=1e-4, atol=1e-4)
    else:
        assert labels == tuple(EXPECTED[f"{name}.labels"])
        np.testing.assert_array_equal(np.array(labels)[outputs.argmax(axis=1)], EXPECTED[name])


def get_scores(results):
    """Return the last of `results` as an array, also if it is the output of a ZipMap."""
    last = results[-1]
    return np.array([[row[key] for key in sorted(row)] for row in last]) if isinstance(last, list) else last


@pytest.mark.parametrize("name", list_fixtures("graph"))
def test_linear_models_kernels_and_networks(name):
    rows = get_training_rows(name)
    imported = import_file(FIXTURE_DIRECTORY / f"{name}.onnx")
    results = run_onnxruntime(load_fixture(name), rows)
    outputs = predict(imported.model, rows)
    signature = imported.model.signature
    np.testing.assert_allclose(outputs, get_scores(results).reshape(outputs.shape), rtol=1e-4, atol=1e-4)
    assert [column.accepts_missing for column in signature.inputs] == ["imputed" in name] * 6
    assert (signature.named, signature.scores) == (name == "graph.frame", name == "graph.ridge_classes")
    assert_matches_sklearn(name, outputs, signature.labels)
    if len(results) > 1:
        np.testing.assert_array_equal(np.array(signature.labels)[outputs.argmax(axis=1)], results[0])
        np.testing.assert_array_equal(imported.predict_reference(rows).classes, outputs.argmax(axis=1))


def test_binary_model_with_one_score_outputs_both_scores():
    model = load_fixture("one_score.ridge")
    graph = import_estimator(model).model
    (labels, scores) = run_onnxruntime(model, X)
    np.testing.assert_allclose(predict(graph, X), np.hstack([-scores, scores]), atol=1e-5)
    np.testing.assert_array_equal(predict(graph, X).argmax(axis=1), labels)


@pytest.mark.parametrize("name", list_fixtures("forest"))
def test_trees_branch_as_onnxruntime_does(name):
    model = load_fixture(name)
    imported = import_estimator(model)
    assert isinstance(imported.model, Forest)
    assert not imported.model.signature.scores
    assert_matches_sklearn(name, imported.model.predict(get_training_rows(name)), imported.model.signature.labels)
    if name == "forest.doubles":  # skl2onnx declares an output type that onnxruntime rejects
        model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    rows = create_probe_rows(imported.model, X)
    outputs = imported.model.predict(rows)
    np.testing.assert_allclose(
        outputs, get_scores(run_onnxruntime(model, rows)).reshape(outputs.shape), rtol=1e-5, atol=1e-5
    )
    vectors = prepare_forest(imported, X, 1e-4).vectors
    assert (np.abs(imported.model.predict(vectors["rows"]) - vectors["expected"]) <= vectors["allowed"]).all()


MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
LEVELS = [-2.5, -0.0, 0.1, 1.0, 3.0, 1e-40, np.inf]


def create_legacy_tree_node(modes, levels, missing, source="x", **changes):
    """Return a TreeEnsembleRegressor with a chain of splits on one column, and a distinct value in each leaf."""
    n = len(modes)
    attributes = {
        "nodes_treeids": [7] * (2 * n + 1),
        "nodes_nodeids": list(range(2 * n + 1)),
        "nodes_modes": [f"BRANCH_{mode}" for mode in modes] + ["LEAF"] * (n + 1),
        "nodes_featureids": [0] * (2 * n + 1),
        "nodes_values": [*map(float, levels), *[0.0] * (n + 1)],
        "nodes_missing_value_tracks_true": [*map(int, missing), *[0] * (n + 1)],
        "nodes_truenodeids": [*range(n + 1, 2 * n + 1), *[0] * (n + 1)],
        "nodes_falsenodeids": [*range(1, n + 1), *[0] * (n + 1)],
        "target_treeids": [7] * (n + 1),
        "target_nodeids": list(range(n, 2 * n + 1)),
        "target_ids": [0] * (n + 1),
        "target_weights": [*map(float, range(n + 1))],
        "n_targets": 1,
    }
    return make_node("TreeEnsembleRegressor", source, domain="ai.onnx.ml", **attributes | changes)


def assert_same_leaves(model):
    forest = import_estimator(model).model
    seen = np.concatenate([np.float32(LEVELS), *(tree.cuts for tree in forest.trees)])
    rows = np.float32([*np.ravel(list_adjacent_floats(seen)), np.nan, -np.inf])[:, None]
    np.testing.assert_allclose(forest.predict(rows), run_onnxruntime(model, rows)[0], rtol=1e-6, atol=1e-6)


SPLITS = st.lists(st.tuples(st.sampled_from(MODES), st.sampled_from(LEVELS), st.booleans()), min_size=1, max_size=3)


@settings(max_examples=80)
@given(SPLITS, st.sampled_from([0.0, 0.3, -7.0]), st.sampled_from([1.0, 0.1, -3.3]))
def test_every_branch_mode_after_a_scaler(splits, offset, scale):
    scaler = make_node("Scaler", outputs="s", domain="ai.onnx.ml", offset=[offset], scale=[scale])
    assert_same_leaves(
        make_model([scaler, create_legacy_tree_node(*zip(*splits, strict=True), "s", base_values=[0.5])], (1,))
    )


def test_a_chain_of_equalities_with_a_shared_branch():
    shared = create_legacy_tree_node(["EQ"] * 3, [1, 3, -2.5], [0] * 3, nodes_truenodeids=[4, 4, 4, 0, 0, 0, 0])
    assert_same_leaves(make_model([shared], (1,)))


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
@pytest.mark.parametrize("width", [1, 2])
def test_post_transforms_match_onnxruntime(transform, width):
    trees = create_legacy_tree_node(
        ["LT"], [1], [1], post_transform=transform, n_targets=width, target_ids=[0, width - 1]
    )
    assert_same_leaves(make_model([trees], (1,)))


@pytest.mark.parametrize("aggregate", [0, 1])
def test_tree_ensemble_with_membership_splits_and_a_link(aggregate):
    def create_tensor(values, dtype=np.float32):
        return onnx.numpy_helper.from_array(np.array(values, dtype))

    trees = make_node(
        "TreeEnsemble", outputs="sums", domain="ai.onnx.ml", n_targets=2, aggregate_function=aggregate,
        tree_roots=[0, 2], nodes_modes=create_tensor([6, 1, 6], np.uint8), nodes_featureids=[0, 0, 0],
        nodes_splits=create_tensor([0, 1, 0]), membership_values=create_tensor([0.1, 3, np.nan, 1, np.nan]),
        nodes_trueleafs=[1, 1, 1], nodes_truenodeids=[0, 1, 3], nodes_falseleafs=[0, 1, 1],
        nodes_falsenodeids=[1, 2, 4], nodes_missing_value_tracks_true=[0, 1, 0], leaf_targetids=[0, 1, 0, 1, 1],
        leaf_weights=create_tensor([1, 2, 3, 4, -1]),
    )  # fmt: skip
    tail = [
        make_node("Mul", "c sums", "m"),
        make_node("Exp", "m", "e"),
        make_node("Sub", "e c", "d"),
        make_node("Div", "d c"),
    ]
    assert_same_leaves(make_model([trees, *tail], (1,), ml_opset=5, c=[0.5, -0.25]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"aggregate_function": "MAX"}, "MAX"),
        ({"post_transform": "PROBIT"}, "PROBIT"),
        ({"nodes_truenodeids": [0, 0, 0]}, "do not form a tree"),
        ({"nodes_truenodeids": [9, 0, 0]}, "invalid inputs or attributes"),
        ({"nodes_featureids": [3, 0, 0]}, "column that does not exist"),
    ],
)
def test_unsupported_and_corrupt_trees_are_rejected(changes, message):
    with pytest.raises(OwcError, match=message):
        import_estimator(make_model([create_legacy_tree_node(["LEQ"], [1], [0], **changes)], (1,)))


@pytest.mark.parametrize("operator", ["SVMClassifier", "Normalizer"])
def test_unsupported_operators_are_rejected_by_name(operator):
    with pytest.raises(UnsupportedError, match=operator):
        import_estimator(load_fixture(f"unsupported.{operator}"))
