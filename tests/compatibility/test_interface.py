"""The documented names, parameters, options and `--json` keys of the released version still exist."""

import inspect
import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest

import owc_embed
from owc_embed.cpus import find_cpu
from owc_embed.toolchain.compilers import cross_compiler
from owc_embed.toolchain.emulator import Core
from owc_embed.toolchain.firmware import build_firmware
from tests.compatibility.released import read_json, run_command
from tests.support import need_module, need_tool

INTERFACE = read_json("interface.json")


def has_key_path(value, keys):
    """Whether `value` has the nested `keys`. "[]" matches any list item, and "*" any key."""
    if not keys:
        return True
    key, *remaining_keys = keys
    if key == "[]":
        children = value if isinstance(value, list) else []
    elif isinstance(value, dict):
        children = [child for name, child in value.items() if key in ("*", name)]
    else:
        children = []
    return any(has_key_path(child, remaining_keys) for child in children)


@pytest.mark.parametrize("name", INTERFACE["names"])
def test_public_name_is_exported(name):
    assert name in owc_embed.__all__
    assert callable(getattr(owc_embed, name))


def test_errors_share_a_base_class():
    assert issubclass(owc_embed.UnsupportedError, owc_embed.OwcError)
    assert issubclass(owc_embed.VerificationError, owc_embed.OwcError)


@pytest.mark.parametrize("name", INTERFACE["signatures"])
def test_signature_accepts_the_released_calls(name):
    expected = INTERFACE["signatures"][name]
    signature = inspect.signature(getattr(owc_embed, name))
    positional = expected["positional"]
    assert list(signature.parameters)[: len(positional)] == positional
    keywords = dict.fromkeys(expected["keywords"])
    signature.bind(*positional, **keywords)
    signature.bind(**dict.fromkeys(positional), **keywords)
    signature.bind(*positional[: expected["required_count"]])


@pytest.mark.parametrize("command", INTERFACE["options"])
def test_command_has_the_released_options(command):
    help_text = run_command(*command.split(), "--help")
    listed_options = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", help_text))
    assert set(INTERFACE["options"][command]) - listed_options == set()


@pytest.mark.usefixtures("fixture_copy")
@pytest.mark.parametrize("command", INTERFACE["json_keys"])
def test_json_output_has_the_released_keys(command):
    if "verilog" in command:
        need_module("amaranth")
        need_tool("verilator")
    if "tflite" in command:
        need_module("ai_edge_litert")
    if "onnx" in command:
        need_module("onnxruntime")
    result = json.loads(run_command(*command.split(), "--json"))
    assert [path for path in INTERFACE["json_keys"][command] if not has_key_path(result, path.split("/"))] == []


@pytest.mark.usefixtures("fixture_copy")
@pytest.mark.parametrize(
    "options",
    [
        {"model": "forest", "trees": 2, "leaves": 4, "depth": 3, "min_leaf": 2, "seed": 1, "test_fraction": 0.3},
        {"model": "mlp", "hidden": (4,), "epochs": 10, "penalty": 0.1, "split": "time", "time": "Time", "bounds": 0.8},
        {"model": "rbf", "centres": 5, "width": 2.0, "group": "Drive", "categorical": ["Weather"]},
        {"model": "knn", "neighbours": 2, "predict": "Drive", "classify": True},
        {"zoo": ["linear", "ridge"], "select_features": False},
    ],
)
def test_train_accepts_command_options_as_keywords(options):
    arguments = {"predict": "Loss", "features": ["Distance", "Weather"], "jobs": 1} | options
    trained = owc_embed.train("tables/road.csv", **arguments)
    assert trained.summary["targets"] == [arguments["predict"]]
    assert len(owc_embed.predict(trained, "tables/road.csv")) == 120


@pytest.mark.parametrize("task", INTERFACE["simulate_keywords"])
def test_simulate_accepts_command_options_as_keywords(task):
    expected = INTERFACE["simulate_keywords"][task]
    table = owc_embed.simulate(task, rows=12, seed=1, **expected["options"])
    assert len(table) == 12
    assert set(expected["columns"]) <= set(table.columns)


@pytest.mark.usefixtures("fixture_copy")
def test_link_simulation_accepts_command_options_as_keywords():
    result = owc_embed.simulate("links/every_key.toml", seed=2, snr_db=[20], bias="3:4:1", bits=1000, qam=4, jobs=1)
    assert (result["seed"], result["link"]["qam"], result["fixed"]["by_bias"]["bias"]) == (2, 4, [3, 4])


@pytest.mark.usefixtures("fixture_copy")
def test_predictions_list_unseen_categories_and_skipped_lines():
    predictions = owc_embed.predict("models/forest_regressor.owc", "models/forest_regressor.inputs.csv")
    assert predictions.attrs["unseen"] == {"Weather": {"snow": 1}}
    assert "skipped" in predictions.attrs


@pytest.mark.usefixtures("fixture_copy")
def test_compiled_model_has_the_documented_methods():
    compiled = owc_embed.compile("models/forest_classifier.owc")
    inputs = pd.read_csv("models/forest_classifier.inputs.csv")
    expected = pd.read_csv("models/forest_classifier.outputs.csv")
    assert isinstance(compiled, owc_embed.CompiledModel)
    assert list(pickle.loads(pickle.dumps(compiled)).predict(inputs)) == list(expected["label"])
    probabilities = expected[[f"P({label})" for label in compiled.classes_]]
    np.testing.assert_allclose(compiled.predict_proba(inputs), probabilities, atol=1e-4)


def test_rbf_estimators_have_the_documented_parameters():
    inputs = np.linspace(-1, 1, 40).reshape(-1, 1)
    parameters = {"centres": 6, "width": 1.5, "alpha": 0.01}
    assert owc_embed.RBFRegressor(**parameters).fit(inputs, inputs[:, 0]).score(inputs, inputs[:, 0]) > 0.9
    assert owc_embed.RBFClassifier(**parameters).fit(inputs, inputs[:, 0] > 0).predict_proba(inputs).shape == (40, 2)


@pytest.mark.parametrize("kind", ["c", "integer", "float"])
def test_transmitter_has_the_documented_members(kind):
    transmitter = owc_embed.transmitter({"fft": 64, "qam": [16, 64], "count_clipped": True}, kind)
    first_symbols = transmitter.symbols(bytes(2 * transmitter.payload_bytes))
    assert first_symbols.shape == (2, 68)
    if kind == "integer":
        assert not np.any(transmitter.saturated)
    transmitter.bias = 0.5
    transmitter.qam = 64
    assert transmitter.payload_bytes == 23
    assert transmitter.frame(bytes(23)).shape == (3 * 68,)
    assert transmitter.preamble().size > 0
    assert transmitter.clipped > 0
    transmitter.reset()
    np.testing.assert_array_equal(transmitter.symbols(bytes(2 * transmitter.payload_bytes)), first_symbols)


def test_receiver_has_the_documented_members():
    link = {"fft": 64, "qam": [16, 64]}
    transmitter = owc_embed.transmitter(link, "integer")
    transmitter.qam = 64
    payload = bytes(range(2 * transmitter.payload_bytes))
    assert bytes(owc_embed.Receiver(link).decode(transmitter.frame(payload), symbols=2, qam=64)) == payload
    transmitter.reset()
    reception = owc_embed.Receiver(link).receive(transmitter.frame(bytes(transmitter.payload_bytes)))
    assert [name for name in ("payload", "start", "points", "response", "gains") if not hasattr(reception, name)] == []


def test_emulator_has_the_documented_interface():
    source = "int sum(const char *p, int n) { int s = 0; while (n--) s += *p++; return s; }"
    cpu = find_cpu("cortex-m4")
    firmware = build_firmware({"sum.c": source}, ["sum"], cpu, cross_compiler(cpu))
    core = Core(firmware)
    buffer = core.allocate(bytes([1, 2, 3]))
    assert core.call("sum", buffer, 3) == 6
    cost = core.measure("sum", buffer, 3)
    assert cost.cycles >= cost.instructions > 0
    assert cost.stack >= 0
    assert "sum" in core.profile("sum", buffer, 3).listing()
    assert {"block_limit", "check_alignment"} <= set(inspect.signature(Core).parameters)
