import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import owc_embed
from owc_embed import OwcError, VerificationError
from owc_embed.api.sources import find_model_codec
from owc_embed.cli.main import app
from owc_embed.ir.interpreter import predict
from owc_embed.ir.model_file import load_model, serialize_model
from owc_embed.tasks.allocation.methods import cnn
from owc_embed.tasks.allocation.methods.cnn_graph import build_cnn_graph, build_graph_rows
from owc_embed.tasks.allocation.methods.compact import STAGES
from owc_embed.tasks.allocation.problem import Problems
from tests.support import need_module

ROOM = "[access_points]\ncolumns = 2\nrows = 2\n[room]\nwidth = 2.5\nlength = 2.5\n[users]\ncount = 3\n"


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(scope="module")
def work_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("allocation")
    (directory / "room.toml").write_text(ROOM)
    run_command(
        "simulate", "allocation", "--room", directory / "room.toml", "--rows", 50, "-o", directory / "rooms.csv"
    )
    output = run_command(
        "train", directory / "rooms.csv", "--task", "allocation", "--epochs", 100, "-o", directory / "net.owc"
    )
    assert "Compact network" in output and "Proportional" in output
    return directory


@pytest.fixture(scope="module")
def table(work_directory):
    return pd.read_csv(work_directory / "rooms.csv")


def test_network_reaches_utility_threshold_and_report_has_three_figures(work_directory, table):
    predictions = owc_embed.predict(work_directory / "net.owc", table)
    assert 0.985 < (predictions["utility"] / table["utility"]).mean() <= 1
    page = (work_directory / "net.html").read_text()
    assert page.count("<img") == 3 and "channel error" in page


def test_predict_accepts_other_user_counts_and_reports_status(work_directory, tmp_path):
    room = {"access_points": {"columns": 2, "rows": 2}, "users": {"count": 7, "most": [0.3, 0.8]}}
    rooms = owc_embed.simulate("allocation", rows=4, room=room)
    rooms.loc[1, ["least_0", "most_0"]] = 9
    rooms.loc[2, "rate_0_0"] = np.nan
    predictions = owc_embed.predict(work_directory / "net.owc", rooms, keep="room")
    assert predictions["status"].tolist() == ["ok", "impossible", "bad input", "ok"]
    assert predictions["share_6_3"].isna().tolist() == [False, True, True, False]
    assert (predictions["utility"] / rooms["utility"]).min() > 0.9
    rooms.to_csv(tmp_path / "rooms.csv", index=False)
    output = json.loads(run_command("predict", work_directory / "net.owc", tmp_path / "rooms.csv", "--json"))
    assert output["predictions"]["utility"][1:3] == [None, None]


def test_export_verifies_on_every_cpu_and_detects_modified_source(work_directory, tmp_path, quick_checks):
    assert "constraints" in run_command("export", work_directory / "net.owc", "-o", tmp_path)
    measured = run_command("bench", tmp_path)
    assert all(cpu in measured for cpu in ("cortex-m4", "cortex-m0plus", "rv32imc"))
    source = tmp_path / "net.c"
    source.write_text(source.read_text().replace("load > capacity", "load > 2 * capacity"))
    with pytest.raises(VerificationError, match="violate a constraint"):
        owc_embed.verify(tmp_path)


def test_dual_solver_exports_from_room_file(work_directory, tmp_path, quick_checks):
    result = json.loads(run_command("export", work_directory / "room.toml", "-o", tmp_path, "--json"))
    assert result["iterations"] > 0 and result["host"]["refused"] > 0
    assert "room_allocate(" in (tmp_path / "room.h").read_text()


def test_the_cnn_exports_as_int8_tflite(table, tmp_path):
    need_module("ai_edge_litert")
    unlabelled = table.drop(columns=[name for name in table if name.startswith("share")])[:40]
    trained = owc_embed.train(unlabelled, task="allocation", model="cnn", epochs=20)
    rooms = Problems.from_rows(trained.rows, 4)
    portions = predict(build_cnn_graph(trained.model, 3), build_graph_rows(rooms)).reshape(-1, 4, 3).swapaxes(1, 2)
    assert portions * rooms.capacities[:, None] == pytest.approx(
        cnn.predict_shares(trained.model.weights, rooms), abs=1e-5
    )
    result = owc_embed.export(trained, tmp_path, target="tflite")
    assert max(result["quantization"]["rmse"].values()) < 0.03 and (tmp_path / "model.tflite").exists()


def test_model_file_is_deterministic(work_directory, table):
    first, second = (owc_embed.train(table[:20], task="allocation", epochs=2, iterations=2) for _ in range(2))
    assert serialize_model(first, find_model_codec) == serialize_model(second, find_model_codec)
    assert (
        serialize_model(load_model(work_directory / "net.owc", find_model_codec), find_model_codec)
        == (work_directory / "net.owc").read_bytes()
    )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.drop(columns="most_1"), {}, "no column 'most_1'"),
        (lambda t: t.assign(most_3=1), {}, "rates for only"),
        (lambda t: t[["utility"]], {}, "not a table of rooms"),
        (lambda t: t.assign(capacity_2=1.5), {}, r"column 'capacity_2' is missing or outside \[0, 1\]"),
        (lambda t: t.assign(least_0=50), {}, "infeasible"),
        (lambda t: t.assign(share_0_0=2), {}, "violate a constraint"),
        (lambda t: t[:5], {}, "20 rooms"),
        (lambda t: t, {"model": "forest"}, "one of compact, cnn, dual"),
        (lambda t: t, {"iterations": -1}, "`iterations` must be an integer"),
        (lambda t: t, {"trees": 5}, "does not apply"),
    ],
)
def test_invalid_tables_and_options_are_rejected(table, change, options, message):
    with pytest.raises(OwcError, match=message):
        owc_embed.train(change(table), task="allocation", **options)


def test_unsupported_targets_and_mismatched_tables_are_rejected(work_directory, tmp_path):
    for options in ({"target": "onnx"}, {"target": "verilog"}, {"target": "tflite"}, {"quantize": "int8"}):
        with pytest.raises(OwcError, match="allocator"):
            owc_embed.export(work_directory / "net.owc", tmp_path, **options)
    with pytest.raises(OwcError, match="allocator"):
        owc_embed.compile(work_directory / "net.owc")
    with pytest.raises(OwcError, match="16 access points"):
        owc_embed.predict(work_directory / "net.owc", owc_embed.simulate("allocation", rows=1))


@pytest.mark.parametrize("fill", [np.full(STAGES, np.nan, np.float32), np.float32([1])])
def test_corrupt_weights_are_rejected(work_directory, tmp_path, fill):
    np.save(member := io.BytesIO(), fill)
    with zipfile.ZipFile(work_directory / "net.owc") as good, zipfile.ZipFile(tmp_path / "bad.owc", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, member.getvalue() if name == "fill.npy" else good.read(name))
    with pytest.raises(OwcError, match="corrupt"):
        load_model(tmp_path / "bad.owc", find_model_codec)
