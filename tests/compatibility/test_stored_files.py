"""Files that the released version wrote still load, give the same results, and can be replaced."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import owc_embed
from tests.compatibility.released import list_stems, read_json
from tests.support import need_module, need_tool

pytestmark = pytest.mark.usefixtures("fixture_copy")

MODEL_NAMES = list_stems("models/*.owc")
LINK_NAMES = list_stems("links/*.toml")
EXPORT_ARGUMENTS = read_json("exports.json")
# test_interface.py verifies verilog_forest, and measures float_graph, transmitter and allocator.
VERIFIABLE_EXPORTS = [name for name in EXPORT_ARGUMENTS if name not in ("tflite", "onnx", "verilog_forest")]
TARGET_MODULES = {"verilog": "amaranth", "tflite": "ai_edge_litert", "onnx": "onnxruntime"}


def require_target(target):
    if target in TARGET_MODULES:
        need_module(TARGET_MODULES[target])
    if target == "verilog":
        need_tool("verilator")


def assert_table_matches(actual, expected_path, tolerance):
    """Compare the columns of the expected table, in their order. `actual` may have more."""
    expected = pd.read_csv(expected_path)
    actual = pd.read_csv(io.StringIO(actual.to_csv(index=False)))
    shared_columns = [column for column in actual if column in expected]
    pd.testing.assert_frame_equal(actual[shared_columns], expected, check_dtype=False, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_model_file_gives_the_released_predictions(name):
    predictions = owc_embed.predict(f"models/{name}.owc", f"models/{name}.inputs.csv")
    assert_table_matches(predictions, f"models/{name}.outputs.csv", tolerance=1e-5)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_model_file_exports_as_c(name):
    result = owc_embed.export(f"models/{name}.owc", "out")
    assert {f"{name}.c", f"{name}.h", f"{name}.check.npz"} <= {Path(path).name for path in result["files"]}


@pytest.mark.parametrize(
    ("name", "cpu", "is_int8"), [("budget_forest", "cortex-m0plus", False), ("budget_mlp", "rv32imc", True)]
)
def test_budget_model_keeps_its_export_options(name, cpu, is_int8):
    result = owc_embed.export(f"models/{name}.owc", "out")
    assert list(result["cores"]) == [cpu]
    assert (f"{name}_predict_int8(" in Path(f"out/{name}.h").read_text(encoding="utf-8")) == is_int8


def test_trained_model_keeps_its_training_range():
    owc_embed.export("models/forest_regressor.owc", "out", name="loss")
    assert "loss_in_range(" in Path("out/loss.h").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", VERIFIABLE_EXPORTS)
def test_stored_export_verifies(name):
    require_target(EXPORT_ARGUMENTS[name].get("target"))
    assert [result["name"] for result in owc_embed.verify(f"exports/{name}")] == ["stored"]


@pytest.mark.parametrize("name", ["forest", "int8_graph", "adaptive_transmitter"])
def test_stored_export_can_be_measured(name):
    (result,) = owc_embed.bench(f"exports/{name}", "cortex-m4")
    assert result["cores"]["cortex-m4"]["worst_cycles"] > 0


def test_stored_vectors_detect_a_different_model():
    owc_embed.export("models/link_exp.owc", "other", name="stored")
    for suffix in (".c", ".h"):
        Path(f"other/stored{suffix}").copy(f"exports/zephyr_board/stored{suffix}")
    with pytest.raises(owc_embed.VerificationError):
        owc_embed.verify("exports/zephyr_board")


@pytest.mark.parametrize("name", [name for name in EXPORT_ARGUMENTS if name != "verilog_transmitter"])
def test_stored_export_is_replaced_by_a_new_export(name):
    arguments = EXPORT_ARGUMENTS[name]
    require_target(arguments.get("target"))
    directory = Path("exports", name)
    stored_paths = {path for path in directory.rglob("stored.*") if path.is_file()}
    result = owc_embed.export(out_dir=directory, **arguments)
    assert stored_paths and stored_paths <= set(map(Path, result["files"]))


def test_new_export_can_join_a_stored_export():
    owc_embed.export("models/quadratic.owc", "exports/forest", name="added")
    assert sorted(result["name"] for result in owc_embed.verify("exports/forest")) == ["added", "stored"]


def test_train_replaces_a_stored_model_and_report():
    paths = [Path("models/forest_regressor.owc"), Path("reports/training.html")]
    stored_contents = [path.read_bytes() for path in paths]
    owc_embed.train("tables/road.csv", "Delay", ["Distance"], paths[0], model="linear", report=paths[1], jobs=1)
    assert all(path.read_bytes() != content for path, content in zip(paths, stored_contents, strict=True))


def test_simulate_replaces_a_stored_report():
    path = Path("reports/link.html")
    stored_content = path.read_bytes()
    owc_embed.simulate("links/bit_loading.toml", path, jobs=1)
    assert path.read_bytes() != stored_content


@pytest.mark.parametrize("kind", ["integer", "c", "float"])
@pytest.mark.parametrize("name", LINK_NAMES)
def test_link_file_gives_the_released_dac_codes(name, kind):
    with np.load(f"links/{name}.npz") as expected:
        frame = owc_embed.transmitter(f"links/{name}.toml", kind).frame(expected["payload"].tobytes())
        if kind == "float":
            np.testing.assert_allclose(frame, expected["float_frame"], atol=1e-3)
        else:
            np.testing.assert_array_equal(frame, expected["frame"])


@pytest.mark.parametrize("name", ["every_key", "bit_loading", "carrier_lists", "minimal"])
def test_receiver_decodes_a_released_frame(name):
    with np.load(f"links/{name}.npz") as expected:
        payload = owc_embed.Receiver(f"links/{name}.toml").decode(expected["frame"], symbols=4)
        assert bytes(payload) == expected["payload"].tobytes()


@pytest.mark.parametrize("name", list_stems("links/*.json"))
def test_link_file_gives_the_released_channel_and_sweep(name):
    expected = read_json(f"links/{name}.json")
    result = owc_embed.simulate(f"links/{name}.toml", jobs=1)
    assert {key: result["link"][key] for key in expected["link"]} == pytest.approx(expected["link"], abs=1e-9)
    assert (result["seed"], result["frame_symbols"]) == (expected["seed"], expected["frame_symbols"])
    assert result["fixed"]["by_snr"]["snr_db"] == expected["snr_db"]
    assert result["fixed"]["by_bias"]["bias"] == expected["bias"]
    assert result["theory"]["ber"] == pytest.approx(expected["theory_ber"], rel=1e-3)


@pytest.mark.parametrize("name", list_stems("rooms/*.toml"))
def test_room_file_gives_the_released_table(name):
    table = owc_embed.simulate("allocation", room=f"rooms/{name}.toml", rows=4, seed=3, jobs=1)
    assert_table_matches(table, f"rooms/{name}.csv", tolerance=1e-3)


def test_room_file_exports_as_a_solver():
    owc_embed.export("rooms/every_key.toml", "out", name="solver")
    assert "solver_allocate(" in Path("out/solver.h").read_text(encoding="utf-8")
