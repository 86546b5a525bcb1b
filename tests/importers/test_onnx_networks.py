"""PyTorch's stored outputs and onnxruntime are the oracles."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import owc_embed
from owc_embed.common.errors import OwcError, UnsupportedError
from owc_embed.importers.load import import_estimator, import_file
from owc_embed.ir import ops
from owc_embed.ir.interpreter import predict
from tests.onnx_models import make_model, make_node, onnx, run_onnxruntime

PYTORCH = Path(__file__).parent / "pytorch"


def sample_normal(*shape):
    return np.random.default_rng(len(shape)).normal(size=shape)


def assert_matches_onnxruntime(model):
    imported = import_estimator(model)
    rows = (3 * sample_normal(4, imported.model.input.size)).astype(np.float32)
    expected = run_onnxruntime(model, rows)[0].reshape(len(rows), -1)
    np.testing.assert_allclose(predict(imported.model, rows), expected, rtol=1e-4, atol=2e-5)
    return imported.model


@pytest.mark.parametrize("path", sorted(PYTORCH.glob("*.onnx")), ids=lambda path: path.stem)
def test_pytorch_exports_match_the_pytorch_outputs(path):
    name = path.name.partition(".")[0]
    with np.load(PYTORCH / "answers.npz") as reference:
        rows = reference[f"{name}_x"]
        expected = reference[f"{name}_y"]
    imported = import_file(path)
    np.testing.assert_allclose(predict(imported.model, rows), expected, atol=2e-6)
    np.testing.assert_allclose(imported.predict_reference(rows).outputs, expected, atol=2e-6)
    graph = imported.model
    assert graph.signature.labels == ((0, 1, 2) if name == "image" else None)
    assert not graph.signature.named
    assert not any(column.accepts_missing for column in graph.signature.inputs)
    kinds = [type(step.op) for step in graph.nodes]
    assert kinds.count(ops.Transpose) == 1
    assert kinds.index(ops.Transpose) < min(i for i, kind in enumerate(kinds) if issubclass(kind, ops.Weighted))


def test_pytorch_network_exports_to_verified_c(tmp_path):
    result = owc_embed.export(PYTORCH / "image.dynamo.any.onnx", tmp_path, name="m")
    assert result["source"] == "onnxruntime"
    assert result["host"]["max_error"] < 1e-5


@settings(max_examples=200)
@given(st.data())
def test_random_convolution_and_pooling_geometry(data):
    def draw_sizes(low, high):
        return np.array(data.draw(st.tuples(*[st.integers(low, high)] * axes)))

    axes = data.draw(st.integers(1, 2))
    channels = data.draw(st.integers(1, 3))
    kind = data.draw(st.sampled_from(["Conv", "MaxPool", "AveragePool"]))
    size = draw_sizes(1, 4)
    spatial_shape = draw_sizes(1, 10)
    stride = draw_sizes(1, 3)
    options = {"kernel_shape": size, "strides": stride}
    weights = {}
    if mode := data.draw(st.sampled_from([None, None, None, "SAME_UPPER", "SAME_LOWER"])):
        assume(all(stride <= size))  # or onnxruntime pads by a negative amount
        options["auto_pad"] = mode
    else:
        before = draw_sizes(0, 3) % size
        after = draw_sizes(0, 3) % size
        dilation = draw_sizes(1, 2)
        assume(all((size - 1) * dilation < spatial_shape + before + after) and all(dilation <= spatial_shape))
        options |= {"pads": [*before, *after], "dilations": dilation}
        options |= {} if kind == "Conv" else {"ceil_mode": data.draw(st.integers(0, 1))}
    if kind == "AveragePool":
        options["count_include_pad"] = data.draw(st.integers(0, 1))
    if kind == "Conv":
        options["group"] = data.draw(st.sampled_from([1, channels]))
        weights = {
            "w": sample_normal(2 * channels, channels // options["group"], *size),
            "b": sample_normal(2 * channels),
        }
    assert_matches_onnxruntime(
        make_model(
            [make_node(kind, " ".join(["x", *weights]), **options)], (channels, *spatial_shape.tolist()), **weights
        )
    )


@settings(max_examples=150)
@given(st.data())
def test_operators_on_transposed_data(data):
    shape = data.draw(st.lists(st.integers(1, 3), min_size=1, max_size=4))
    order = data.draw(st.permutations(range(len(shape))))
    moved = [shape[axis] for axis in order]
    axis = data.draw(st.integers(1, len(shape)))
    axes = data.draw(st.lists(st.integers(1, len(shape)), min_size=1, unique=True))
    constant = sample_normal(*(data.draw(st.sampled_from([1, size])) for size in moved))
    pads = [[0, *data.draw(st.lists(st.integers(0, 2), min_size=len(shape), max_size=len(shape)))] for _ in "ab"]
    last = data.draw(
        st.sampled_from(
            [
                [make_node("Softmax", "t", axis=axis)],
                [make_node("Concat", "t r t", axis=axis)],
                [make_node("Sub", "r t")],
                [make_node("Sub", "c t")],
                [make_node("Div", "t c")],
                [make_node("Pad", "t pads fill")],
                [make_node("MatMul", "t w")],
                [make_node("Flatten", "t", "f"), make_node("Gemm", "f all fill", alpha=0.5, beta=2.0, transB=1)],
                [make_node("ReduceMean", "t axes", "m"), make_node("Mul", "m r")],
                [make_node("Slice", "t back far axis back", "s"), make_node("Tanh", "s")],
                *([make_node(f"Reduce{kind}", "t axes", keepdims=0)] for kind in ("Mean", "Sum", "Max", "Prod")),
            ]
        )
    )
    nodes = [
        make_node("Transpose", "x", "t", perm=[0, *(a + 1 for a in order)]),
        make_node("Reshape", "x moved", "r"),
        *last,
    ]
    weights = {"c": constant, "w": sample_normal(moved[-1], 2), "all": sample_normal(2, np.prod(shape)), "fill": 0.5}
    indices = {"moved": [-1, *moved], "pads": np.ravel(pads), "axes": axes, "axis": [axis], "back": [-1], "far": [-9]}
    assert_matches_onnxruntime(make_model(nodes, shape, **weights, **indices))


@pytest.mark.parametrize(
    "limits", [(0, 6), (-1, 1), (0, 1), (-2, 0.5), (1, 2), (-3, -1), (-np.inf, 1), (0.5, np.inf), (-np.inf, np.inf)]
)
def test_clip_matches_onnxruntime(limits):
    low, high = map(float, limits)
    assert_matches_onnxruntime(make_model([make_node("Clip", "x low high")], (9,), low=low, high=high))


@pytest.mark.parametrize(
    "legacy_node",
    [
        make_node("Softmax"),
        make_node("Clip", min=0.0, max=2.0),
        make_node("Pad", pads=[0, 1, 0, 0, 0, 2], value=1.0),
        make_node("ReduceMean", axes=[-1]),
        make_node("Unsqueeze", axes=[1]),
        make_node("GlobalMaxPool"),
    ],
    ids=lambda legacy_node: legacy_node.op_type,
)
def test_opset_9_operators_match_onnxruntime(legacy_node):
    assert_matches_onnxruntime(make_model([legacy_node], (2, 3), opset=9))


def test_an_argmax_makes_a_classifier_with_scores():
    model = make_model(
        [make_node("MatMul", "x w", "s"), make_node("ArgMax", "s", axis=1, keepdims=0)], (4,), w=sample_normal(4, 3)
    )
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.INT64
    imported = import_estimator(model)
    assert (imported.model.signature.labels, imported.model.signature.scores) == ((0, 1, 2), True)
    rows = imported.synthetic_rows
    np.testing.assert_array_equal(predict(imported.model, rows).argmax(axis=1), run_onnxruntime(model, rows)[0])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([make_node("Erf", outputs="e"), make_node("Elu", "e")], "operators Erf, Elu"),
        ([make_node("Sqrt")], "operator Sqrt"),
        ([make_node("Conv", "x w", group=2)], "Conv.*2 groups"),
        ([make_node("Div", "x x")], "Div.*must be a constant"),
        ([make_node("Cast", to=7)], "Cast.*float"),
        ([make_node("Pad", "x pads", mode="reflect")], "Pad.*constant"),
        ([make_node("MaxPool", outputs="m y", kernel_shape=[2])], "MaxPool.*output 'y'"),
        ([make_node("QuantizeLinear", "x one", "q"), make_node("DequantizeLinear", "q one")], "Quantised ONNX"),
        ([make_node("Identity", "w")], "does not depend"),
    ],
)
def test_errors_name_the_unsupported_operator(nodes, message):
    with pytest.raises(UnsupportedError, match=message):
        import_estimator(make_model(nodes, (4, 5), w=sample_normal(2, 2, 1), one=1.0, pads=[0, 0, 1, 0, 0, 1]))


def test_inputs_need_fixed_shapes_and_a_common_batch_size():
    with pytest.raises(UnsupportedError, match="fixed size"):
        import_estimator(make_model([make_node("Relu")], (2, "time")))
    model = make_model([make_node("Add", "x other")], (2,))
    model.graph.input.append(onnx.helper.make_tensor_value_info("other", onnx.TensorProto.FLOAT, [5, 2]))
    with pytest.raises(UnsupportedError, match=r"'other'.*cannot be joined"):
        import_estimator(model)


def test_nan_or_misshaped_weights_are_rejected():
    with pytest.raises(OwcError, match="NaN"):
        import_estimator(make_model([make_node("MatMul", "x w")], (2,), w=[[1.0], [np.nan]]))
    with pytest.raises(OwcError, match="MatMul"):
        import_estimator(make_model([make_node("MatMul", "x w")], (2,), w=sample_normal(3, 2)))


def test_missing_or_truncated_external_weights_are_rejected(tmp_path):
    path = Path(shutil.copy(PYTORCH / "image.dynamo.1.onnx", tmp_path))
    with pytest.raises(OwcError, match="another file"):
        import_file(path)
    with pytest.raises(OwcError, match="external weights"):
        import_estimator(onnx.load(path, load_external_data=False))
    Path(f"{path}.data").write_bytes(bytes(100))
    with pytest.raises(OwcError, match=r"another file|corrupt"):
        import_file(path)


def test_corrupt_files_are_rejected_or_match_onnxruntime(tmp_path):
    content = (PYTORCH / "signal.script.any.onnx").read_bytes()
    path = tmp_path / "m.onnx"
    for length in range(1, len(content), 97):
        path.write_bytes(content[:length])
        with pytest.raises(OwcError):
            import_file(path)
    for offset in range(0, len(content), 41):
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :])
        try:
            import_file(path)
        except OwcError:
            continue
        assert_matches_onnxruntime(onnx.load(path))


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(OwcError, match=r"pip install 'owc-embed\[onnx\]'"):
        import_file(PYTORCH / "steps.script.1.onnx")
