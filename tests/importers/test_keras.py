"""Keras is the oracle. The Keras tests share this file so that only one process imports TensorFlow for them."""

import inspect
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from owc_embed.common.errors import OwcError, UnsupportedError
from owc_embed.components.model.onnx_artifact import build_onnx_artifact
from owc_embed.importers.keras import config as keras_config
from owc_embed.importers.keras.layers import LAYER_LOWERINGS
from owc_embed.importers.load import import_estimator, import_file
from owc_embed.ir import ops
from owc_embed.ir.interpreter import predict
from tests.support import need_module


@pytest.fixture(scope="module")
def keras():
    return need_module("keras")


def randomize_weights(model):
    """Initial biases are zero and initial batch normalisation is the identity, which would hide errors."""
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if weight.dtype == "float32":
            low = 0.2 if "variance" in weight.name else -0.6
            weight.assign(rng.uniform(low, 0.6, weight.shape))
    return model


def build_sequential(keras, shape, *layers):
    return randomize_weights(keras.Sequential([keras.Input(shape), *layers]))


def assert_matches_keras(model, imported=None):
    imported = imported or import_estimator(model)
    rows = imported.synthetic_rows[:8]
    expected = np.asarray(model(rows.reshape(-1, *model.input_shape[1:]))).reshape(len(rows), -1)
    np.testing.assert_allclose(predict(imported.model, rows), expected, rtol=1e-4, atol=2e-5)
    np.testing.assert_array_equal(imported.predict_reference(rows).outputs, expected)
    return imported.model


SEQUENTIAL_CASES = {
    "dense": lambda k: [
        (5,),
        k.Normalization(mean=[1e3, 0, -2, 1e-6, 5], variance=[900, 1, 4, 1e-12, 0.1]),
        *(k.Dense(4, name) for name in ("relu", "tanh", "sigmoid", "leaky_relu", "relu6", "hard_tanh", "exponential")),
        k.Dropout(0.5), k.GaussianNoise(1), k.Dense(3, k.LeakyReLU(0.1), use_bias=False),
        k.Normalization(mean=3, variance=4, axis=None, invert=True),
    ],
    "activation_layers": lambda k: [
        (3, 4), k.Rescaling(9, -1), k.LeakyReLU(0.3), k.ReLU(negative_slope=0.5), k.Dense(5), k.ReLU(6),
        k.Softmax(axis=1), k.Activation("tanh"), k.ReLU(),
    ],
    "image": lambda k: [
        (9, 8, 3), k.Rescaling([1, 2, 3], 0.5), k.ZeroPadding2D(((1, 0), (2, 1))), k.Conv2D(4, (3, 2), strides=2),
        k.BatchNormalization(), k.DepthwiseConv2D(2, depth_multiplier=2, padding="same"), k.SpatialDropout2D(0.5),
        k.SeparableConv2D(3, 2, depth_multiplier=2, activation="relu"), k.Conv2D(6, 1, groups=3), k.Flatten(),
        k.Dense(3, "softmax"),
    ],
    "signal": lambda k: [
        (20, 2), k.ZeroPadding1D((2, 1)), k.Conv1D(3, 3, dilation_rate=2, padding="causal"), k.DepthwiseConv1D(3, 2),
        k.SeparableConv1D(4, 3, padding="same"), k.BatchNormalization(axis=1, center=False, scale=False),
        k.GlobalMaxPooling1D(),
    ],
    "channels_first": lambda k: [
        (3, 7, 6), k.ZeroPadding2D(((1, 0), (0, 2)), data_format="channels_first"),
        k.Conv2D(4, 3, data_format="channels_first"), k.BatchNormalization(axis=1),
        k.MaxPooling2D(data_format="channels_first"), k.Flatten(data_format="channels_first"),
    ],
    "permutations": lambda k: [(24,), k.Reshape((2, -1, 4)), k.Permute((3, 1, 2)), k.Dense(2), k.Permute((2, 1, 3))],
    "global_average": lambda k: [(4, 5, 3), k.GlobalAveragePooling2D(keepdims=True), k.Conv2D(2, 1)],
    "global_average_of_one_channel": lambda k: [(6, 1), k.GlobalAveragePooling1D()],
    "global_max": lambda k: [(4, 5, 3), k.GlobalMaxPooling2D()],
    "identity": lambda k: [(3,), k.Identity()],
}  # fmt: skip


@pytest.mark.parametrize("name", SEQUENTIAL_CASES)
def test_layer_outputs_match_keras(keras, name):
    assert_matches_keras(build_sequential(keras, *SEQUENTIAL_CASES[name](keras.layers)))


def test_branches_shared_layers_and_nested_models(keras, tmp_path):
    k = keras.layers
    x = keras.Input((6, 5, 2))
    block = keras.Sequential([k.Conv2D(2, 3, padding="same"), k.BatchNormalization()])
    a = block(x)
    b = k.Subtract()([block(a), x])
    gate = k.Dense(2, "sigmoid")(k.GlobalAveragePooling2D()(b))
    c = k.Concatenate(axis=2)([k.Multiply()([b, gate]), k.Average()([a, b, x]), k.Add()([a, b, x]), 1 - a * 2 + b])
    inner = keras.Input(c.shape[1:])
    model = randomize_weights(keras.Model(x, keras.Model(inner, k.Dense(2)(k.Flatten()(inner)))(c)))
    assert_matches_keras(model)
    model.save(tmp_path / "m.keras")
    assert_matches_keras(model, import_file(tmp_path / "m.keras"))


def test_multiple_inputs_and_outputs_are_concatenated(keras):
    k = keras.layers
    signal = keras.Input((5, 2))
    extra = keras.Input((3,))
    hidden = k.Concatenate()([k.Flatten()(k.Conv1D(2, 2)(signal)), extra])
    model = randomize_weights(keras.Model([signal, extra], [k.Dense(2)(hidden), k.Dense(1)(hidden)]))
    imported = import_estimator(model)
    rows = imported.synthetic_rows
    expected = np.hstack(model([rows[:, :10].reshape(-1, 5, 2), rows[:, 10:]]))
    np.testing.assert_allclose(predict(imported.model, rows), expected, atol=1e-5)
    np.testing.assert_array_equal(imported.predict_reference(rows).outputs, expected)


@pytest.mark.parametrize("container", [dict, list])
def test_tensor_spans_locate_each_named_input_and_output(keras, tmp_path, container):
    inputs = {"rssi": keras.Input((2, 40), name="rssi"), "env": keras.Input((3,), name="env")}
    hidden = keras.layers.Concatenate()([keras.layers.Flatten()(inputs["rssi"]), inputs["env"]])
    outputs = {name: keras.layers.Dense(size, name=name)(hidden) for name, size in (("snr", 1), ("ber", 2))}
    if container is list:
        inputs = list(inputs.values())
        outputs = list(outputs.values())
    else:
        outputs["error rate"] = outputs.pop("ber")  # a key takes precedence over the layer's name
    model = randomize_weights(keras.Model(inputs, outputs))
    model.save(tmp_path / "m.keras")
    for imported in (import_estimator(model), import_file(tmp_path / "m.keras")):
        signature = imported.model.signature
        rows = imported.synthetic_rows[:4]
        feeds = {
            span.name: rows[:, span.offset : span.offset + span.size].reshape(-1, *span.shape)
            for span in signature.input_tensors
        }
        if container is dict:
            expected = model(feeds)
        else:
            expected = dict(zip(("snr", "ber"), model([feeds["rssi"], feeds["env"]]), strict=True))
        actual = predict(imported.model, rows)
        assert {span.name for span in signature.output_tensors} == expected.keys()
        for span in signature.output_tensors:
            np.testing.assert_allclose(actual[:, span.offset : span.offset + span.size], expected[span.name], atol=1e-5)


@settings(max_examples=40)
@given(st.data())
def test_random_convolution_and_pooling_geometry(keras, data):
    def draw_sizes(low, high):
        return data.draw(st.tuples(*[st.integers(low, high)] * axes))

    axes = data.draw(st.integers(1, 2))
    kind = data.draw(st.sampled_from(["Conv", "DepthwiseConv", "MaxPooling", "AveragePooling"]))
    options = {"padding": data.draw(st.sampled_from(["same", "valid"])), "strides": draw_sizes(1, 3)}
    if kind == "DepthwiseConv":  # TensorFlow requires equal strides
        options["strides"] = options["strides"][0]
    if "Conv" in kind and data.draw(st.booleans()):
        options |= {"strides": 1, "dilation_rate": draw_sizes(1, 3)}
    size = draw_sizes(1, 4)
    spatial_shape = draw_sizes(1, 11)
    assume(options["padding"] == "same" or all((np.array(size) - 1) * options.get("dilation_rate", 1) < spatial_shape))
    layer = getattr(keras.layers, f"{kind}{axes}D")(*([2, size] if kind == "Conv" else [size]), **options)
    assert_matches_keras(build_sequential(keras, (*spatial_shape, data.draw(st.integers(1, 3))), layer))


@pytest.mark.parametrize("name", SEQUENTIAL_CASES)
def test_keras_models_export_to_onnx(keras, name):
    need_module("onnxruntime")
    artifact = build_onnx_artifact(
        import_estimator(build_sequential(keras, *SEQUENTIAL_CASES[name](keras.layers))), None, "m"
    )
    assert artifact.metadata.host.max_error_of_range < 1e-4


def test_a_final_softmax_makes_a_classifier(keras):
    graph = assert_matches_keras(build_sequential(keras, (4,), keras.layers.Dense(3, "softmax")))
    assert graph.signature.labels == (0, 1, 2)
    assert [type(node.op) for node in graph.nodes] == [ops.Dense, ops.Softmax]
    assert not graph.signature.named
    assert not any(column.accepts_missing for column in graph.signature.inputs)


def test_synthetic_rows_match_the_normalization_layer(keras):
    rows = import_estimator(
        build_sequential(keras, (2,), keras.layers.Normalization(mean=[5e4, 0], variance=[4, 1e-8]))
    ).synthetic_rows
    np.testing.assert_allclose(rows.std(axis=0), [2, 1e-4], rtol=0.2)
    np.testing.assert_allclose(rows.mean(axis=0), [5e4, 0], atol=0.5)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (lambda k: k.LSTM(2), "LSTM"),
        (lambda k: k.Lambda(lambda x: x), "Lambda"),
        (lambda k: k.Dense(2, "gelu", name="top"), "'top'.*gelu"),
        (lambda k: k.ReLU(threshold=1), "threshold=1"),
        (lambda k: k.Conv1D(4, 1, groups=2), "2 groups"),
        (lambda k: k.Dense(2, dtype="mixed_float16"), "mixed_float16"),
        (lambda k: type("Dense", (k.Dense,), {"__module__": "mine"})(2), r"\(Dense\) cannot"),
    ],
)
def test_unsupported_layers_are_rejected_by_name(keras, layer, message):
    with pytest.raises(UnsupportedError, match=message):
        import_estimator(keras.Sequential([keras.Input((3, 4)), layer(keras.layers)]))


def test_models_without_a_static_inference_graph_are_rejected(keras):
    x = keras.Input((3,))
    for model, message in [
        (keras.Model(x, keras.layers.Dropout(0.5)(x, training=True)), "training"),
        (keras.Model(x, keras.ops.sin(x)), "Sin"),
        (keras.Sequential([keras.layers.Dense(1)]), "no input shape"),
        (keras.Sequential([keras.Input((None, 2)), keras.layers.Dense(1)]), "fixed size"),
        (type("Mine", (keras.Model,), {"__module__": "mine"})(), "Mine"),
    ]:
        with pytest.raises(OwcError, match=message):
            import_estimator(model)


@pytest.mark.parametrize("suffix", ["keras", "h5"])
def test_complete_file_loads_and_truncated_file_is_rejected(keras, tmp_path, suffix):
    model = build_sequential(keras, *SEQUENTIAL_CASES["signal"](keras.layers))
    model.compile("adam", "mse")
    model.save(tmp_path / f"m.{suffix}")
    path = (tmp_path / f"m.{suffix}").rename(tmp_path / "renamed.bin")
    assert_matches_keras(model, import_file(path))
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(OwcError, match="corrupt"):
        import_file(path)


@pytest.mark.parametrize("suffix", ["keras", "h5"])
def test_a_saved_lambda_is_rejected_before_loading(keras, tmp_path, suffix):
    build_sequential(keras, (2,), keras.layers.Lambda(lambda x: x)).save(tmp_path / f"m.{suffix}")
    with pytest.raises(UnsupportedError, match="Lambda"):
        import_file(tmp_path / f"m.{suffix}", trust=True)


def test_a_file_that_names_other_modules_needs_trust(tmp_path):
    regulariser = {"module": "my_project", "class_name": "Penalty", "config": {}}
    layer = {"class_name": "Dense", "config": {"kernel_regularizer": regulariser}}
    with zipfile.ZipFile(tmp_path / "m.keras", "w") as archive:
        archive.writestr("config.json", json.dumps({"class_name": "Sequential", "config": {"layers": [layer]}}))
        archive.writestr("model.weights.h5", "")
    with pytest.raises(OwcError, match=r"Penalty.*trust=True"):
        import_file(tmp_path / "m.keras")


@pytest.mark.parametrize(
    ("shape", "apply", "message"),
    [
        ((3,), lambda k, x: k.Softmax(axis=-2)(x), r"\(Softmax\).*batch"),
        ((2, 3), lambda k, x: k.Softmax(axis=0)(x), r"\(Softmax\).*batch"),
        ((3,), lambda k, x: k.Concatenate(axis=-2)([x, x]), r"\(Concatenate\).*batch"),
        ((), lambda k, x: k.Activation("softmax")(x), r"\(Activation\).*batch"),
        ((3,), lambda k, x: k.Rescaling(np.ones((2, 3)))(x), r"\(Rescaling\).*batch"),
        ((3,), lambda k, x: x * np.ones((4, 3), np.float32), r"\(Multiply\).*batch"),
        ((3,), lambda k, x: x - k.Reshape((1, 3))(x), r"\(Subtract\).*batch"),
    ],
)
def test_layers_that_mix_the_batch_axis_are_rejected_by_name(keras, shape, apply, message):
    x = keras.Input(shape)
    with pytest.raises(UnsupportedError, match=message):
        import_estimator(keras.Model(x, apply(keras.layers, x)))


def test_batch_mixing_is_detected_by_running_the_model(keras):
    model = build_sequential(keras, (3,), keras.layers.Identity())
    model.layers[0].call = lambda x: x - keras.ops.mean(x, axis=0)
    with pytest.raises(UnsupportedError, match="other rows of the batch"):
        import_estimator(model)


@pytest.mark.parametrize("kind", [*LAYER_LOWERINGS, "InputLayer"])
def test_every_config_key_is_classified(keras, kind):
    layer_class = getattr(keras.layers, kind)
    parameters = inspect.signature(layer_class).parameters
    required = {"units": 1, "filters": 1, "kernel_size": 1, "pool_size": 1, "rate": 0.5, "stddev": 1, "scale": 1}
    required |= {"activation": "relu", "target_shape": (1,), "dims": (1,), "shape": (1,)}
    layer = layer_class(**{name: value for name, value in required.items() if name in parameters})
    keys = {*parameters, *inspect.signature(keras.Layer).parameters, *layer.get_config()} - {"args", "kwargs"}
    assert {key for key in keys if not keras_config.is_accepted(kind, key)} <= keras_config.ALLOWED_VALUES.keys()


def test_an_unknown_config_key_is_rejected_by_name(keras, tmp_path, monkeypatch):
    model = build_sequential(keras, (3,), keras.layers.Dense(2, name="top"))
    get_config = keras.layers.Dense.get_config
    with monkeypatch.context() as patch:
        patch.setattr(keras.layers.Dense, "get_config", lambda layer: get_config(layer) | {"output_gain": 2})
        with pytest.raises(UnsupportedError, match=r"'top'.*'output_gain'"):
            import_estimator(model)
        for suffix in ("keras", "h5"):
            model.save(tmp_path / f"m.{suffix}")
    for suffix in ("keras", "h5"):
        with pytest.raises(UnsupportedError, match=r"'top'.*'output_gain'"):
            import_file(tmp_path / f"m.{suffix}")


def save_edited_hdf5(model, path, edit_layers):
    model.save(path)
    with need_module("h5py").File(path, "r+") as file:
        config = json.loads(file.attrs["model_config"])
        edit_layers(config["config"]["layers"])
        file.attrs["model_config"] = json.dumps(config)
    return path


INHERITED_KEYS = {"groups": 1, "kernel_initializer": "zeros", "kernel_regularizer": None, "kernel_constraint": None}
KERAS_2_KEYS = {
    "InputLayer": {"ragged": False, "sparse": False},
    "DepthwiseConv1D": INHERITED_KEYS,
    "SeparableConv1D": INHERITED_KEYS,
    "BatchNormalization": {"axis": [2], "fused": None, "virtual_batch_size": None, "adjustment": None},
    "SpatialDropout1D": {"noise_shape": None, "trainable": True},
}


def convert_to_keras_2(layers):
    for layer in layers:
        config = layer["config"]
        config.update(KERAS_2_KEYS.get(layer["class_name"], {}))
        for key, old_key in (("batch_shape", "batch_input_shape"), ("negative_slope", "alpha")):
            if key in config:
                config[old_key] = config.pop(key)
        convert_to_keras_2(config.get("layers", ()))


@pytest.mark.parametrize("has_input_layer", [True, False])
def test_keras_2_config_keys_load(keras, tmp_path, has_input_layer):
    def edit_layers(layers):
        convert_to_keras_2(layers)
        shape = layers[0]["config"]["batch_input_shape"]
        layers[1]["config"]["batch_input_shape"] = shape
        if not has_input_layer:
            del layers[0]

    k = keras.layers
    nested = keras.Sequential([k.SeparableConv1D(3, 2), k.BatchNormalization(), k.SpatialDropout1D(0.5)])
    scaling = k.Normalization(mean=[1, 2, 3], variance=[4, 5, 6])
    model = build_sequential(keras, (8, 2), k.DepthwiseConv1D(3), k.LeakyReLU(0.1), nested, scaling)
    assert_matches_keras(model, import_file(save_edited_hdf5(model, tmp_path / "m.h5", edit_layers)))


@pytest.mark.parametrize(
    ("kind", "arguments", "key", "value"),
    [
        ("DepthwiseConv1D", [1], "groups", 2),
        ("BatchNormalization", [], "virtual_batch_size", 4),
        ("Softmax", [], "axis", [1, 2]),
    ],
)
def test_keras_2_keys_that_affect_results_are_rejected(keras, tmp_path, kind, arguments, key, value):
    model = build_sequential(keras, (3, 2), getattr(keras.layers, kind)(*arguments))
    path = save_edited_hdf5(model, tmp_path / "m.h5", lambda layers: layers[1]["config"].update({key: value}))
    with pytest.raises(UnsupportedError, match=rf"\({kind}\).*its {key} is"):
        import_file(path)


def test_a_file_written_by_keras_2_gives_its_outputs(keras):
    directory = Path(__file__).parent / "keras_2_files"
    imported = import_file(directory / "nested.h5")
    with np.load(directory / "expected.npz") as expected:
        np.testing.assert_allclose(predict(imported.model, expected["rows"]), expected["outputs"], atol=1e-5)
