"""TFLite Micro and LiteRT are the oracles for imported .tflite files."""

import contextlib

import numpy as np
import pytest

from owc_embed.backends.tflite import serialize_tflite_model
from owc_embed.common.errors import OwcError, UnsupportedError
from owc_embed.importers.load import import_file
from owc_embed.importers.tflite import import_tflite, load, options
from owc_embed.importers.tflite.lowering import SUPPORTED_OPERATORS
from owc_embed.importers.tflite.runtimes import run_tflite_file
from owc_embed.ir import ops
from owc_embed.ir.interpreter import predict
from owc_embed.passes.flow import quantize_graph
from tests.float_networks import build_cnn
from tests.support import data_file, need_module

schema = need_module("ai_edge_litert.schema_py_generated")
flatbuffers = need_module("flatbuffers")


@pytest.fixture(scope="module")
def data():
    return serialize_tflite_model(quantize_graph(*build_cnn(), "int8"))[0]


def patch_model(data, change):
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    change(model, model.subgraphs[0])
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def assert_agrees(imported, tolerance):
    rows = imported.synthetic_rows[:24]
    outputs = predict(imported.model, rows, np.float32)
    np.testing.assert_allclose(outputs, imported.predict_reference(rows).outputs, rtol=0, atol=tolerance)


def test_format_is_detected_by_content_and_softmax_gives_labels(data, tmp_path):
    (tmp_path / "model.bin").write_bytes(data)
    imported = import_file(tmp_path / "model.bin")
    assert imported.model.signature.labels == (0, 1, 2)
    assert_agrees(imported, 0)


def test_a_float_file_is_checked_against_litert():
    imported = import_file(data_file("tflite/hello_world_float.tflite"))
    assert imported.source_name == "LiteRT"
    assert_agrees(imported, 1e-5)


def test_source_name_reports_that_tflite_micro_is_not_installed(data, monkeypatch):
    monkeypatch.setattr(load, "has_micro", lambda: False)
    imported = import_tflite(data)
    assert "not installed" in imported.source_name
    assert_agrees(imported, 0)


def _set_custom_operator(model, graph):
    vars(model.operatorCodes[0]).update(builtinCode=32, deprecatedBuiltinCode=32, customCode="Mine")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (_set_custom_operator, "'Mine' .custom"),
        (lambda model, graph: setattr(model.operatorCodes[0], "builtinCode", schema.BuiltinOperator.GELU), "GELU"),
        (lambda model, graph: setattr(graph, "outputs", [1, 2]), "2 output tensors"),
        (lambda model, graph: setattr(graph.tensors[0], "type", schema.TensorType.FLOAT32), "hybrid"),
        (lambda model, graph: setattr(graph.tensors[0], "type", schema.TensorType.UINT8), "uint8"),
    ],
)
def test_unsupported_models_are_rejected_with_the_cause(data, change, message):
    with pytest.raises(UnsupportedError, match=message):
        import_tflite(patch_model(data, change))


def test_every_builtin_option_is_classified():
    operators_without_options = {"LOGISTIC", "RELU", "RELU6", "RELU_N1_TO_1", "TANH"}
    assert options.OPTIONS_TYPES.keys() == SUPPORTED_OPERATORS - operators_without_options
    for options_type in options.OPTIONS_TYPES.values():
        fields = vars(getattr(schema, f"{options_type}T")()).keys()
        handled = set(options.HANDLED_FIELDS.get(options_type, "").split())
        assert handled <= fields <= {*handled, *options.IRRELEVANT_FIELDS, *options.ALLOWED_VALUES}, options_type


def pack_options_with_a_later_field(builder):
    builder.StartObject(12)
    builder.PrependInt32Slot(11, 5, 0)
    return builder.EndObject()


@pytest.mark.parametrize(
    ("operator_changes", "option_changes", "message"),
    [
        ({}, {"padding": 2}, "option padding"),
        ({}, {"quantizedBiasType": schema.TensorType.INT64}, "option quantizedBiasType"),
        ({}, {"Pack": pack_options_with_a_later_field}, "option field 11"),
        ({"builtinOptionsType": 250}, {}, "builtin_options of type 250"),
        ({"builtinOptions2Type": 1}, {}, "builtin_options_2"),
        ({"builtinOptionsType": schema.BuiltinOptions.MulOptions, "builtinOptions": schema.MulOptionsT()}, {}, "Mul"),
    ],
)
def test_unknown_options_are_rejected_by_name(data, operator_changes, option_changes, message):
    def apply_changes(model, graph):
        operator = next(each for each in graph.operators if isinstance(each.builtinOptions, schema.Conv2DOptionsT))
        vars(operator.builtinOptions).update(option_changes)
        vars(operator).update(operator_changes)

    with pytest.raises(UnsupportedError, match=f"CONV_2D.*{message}"):
        import_tflite(patch_model(data, apply_changes))


def test_runtime_import_failure_is_reported(data, tmp_path, monkeypatch):
    (tmp_path / "ai_edge_litert.py").write_text("raise AttributeError('built for another NumPy')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(OwcError, match=r"LiteRT fails to import \(AttributeError: built for another NumPy"):
        run_tflite_file("LiteRT", data, np.zeros((1, 60), np.int8))


def test_truncated_files_are_rejected(data):
    for length in range(0, len(data) - 32, 97):
        with pytest.raises(OwcError, match="truncated or corrupt"):
            import_tflite(data[:length])


def test_corrupt_files_are_rejected_or_still_run(data, repeats=200):
    generator = np.random.default_rng(0)
    rejected_count = 0
    for _ in range(repeats):
        changed = np.frombuffer(data, np.uint8).copy()
        changed[generator.integers(8, len(data), 2)] = generator.choice([0, 1, 2, 127, 128, 255], 2)
        rejected_count += 1
        with contextlib.suppress(OwcError):
            imported = import_tflite(changed.tobytes())
            predict(imported.model, imported.synthetic_rows[:1])
            rejected_count -= 1
    assert 0 < rejected_count < repeats


def test_runtime_failure_is_reported(data):
    with pytest.raises(OwcError, match="LiteRT cannot run"):
        run_tflite_file("LiteRT", data[:200], np.zeros((1, 60), np.int8))


@pytest.mark.parametrize(
    ("mode", "rate"), [("float", 2), ("float16", 1), ("int8", 1), ("int8 with float I/O", 1), ("int8", 2)]
)
def test_keras_converter_output_matches_the_runtime(mode, rate):
    need_module("tflite_micro")
    tf = need_module("tensorflow")
    keras = need_module("keras")
    keras.utils.set_random_seed(0)
    layers = keras.layers
    x = keras.Input((20, 3))
    y = layers.Conv1D(4, 3, dilation_rate=rate, padding="causal", activation="relu", bias_initializer="normal")(x)
    y = layers.Add()([y, layers.LeakyReLU(0.1)(layers.DepthwiseConv1D(5, padding="same")(y))])
    y = layers.Reshape((3, 3, 4))(layers.Cropping1D((1, 0))(layers.MaxPooling1D()(y)))
    y = layers.Conv2D(3, 2, dilation_rate=rate, padding="same", activation="tanh")(y)
    pooled = [layers.GlobalAveragePooling2D()(y), layers.GlobalMaxPooling2D()(y)]
    y = layers.Concatenate()([layers.Flatten()(layers.Permute((2, 1, 3))(y)), *pooled])
    converter = tf.lite.TFLiteConverter.from_keras_model(keras.Model(x, layers.Dense(3, activation="softmax")(y)))
    if mode != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if mode == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if mode.startswith("int8"):
        rows = np.random.default_rng(0).standard_normal((20, 1, 20, 3), np.float32)
        converter.representative_dataset = lambda: ([row] for row in rows)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    if mode == "int8":
        converter.inference_input_type = converter.inference_output_type = tf.int8
    imported = import_tflite(converter.convert())
    dilations = [node.op.window.dilation for node in imported.model.nodes if isinstance(node.op, ops.Conv)]
    assert dilations == [(rate, 1), (rate, rate)]
    assert (imported.source_name == "TFLite Micro") == (mode.startswith("int8") and rate == 1)
    assert_agrees(imported, 0 if mode.startswith("int8") else 1e-5)
