"""Missing-value codes, row alignment and range diagnostics, from `train` to `predict`."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import owc_embed
from owc_embed.cli.main import app
from owc_embed.components.model.rows import encode_model_rows
from owc_embed.ir.model_file import load_model
from owc_embed.training.reports.summary import format_table_summary


def create_table(row_count=200):
    generator = np.random.default_rng(0)
    distance = np.linspace(1, 40, row_count)
    angle = generator.uniform(0, 60, row_count)
    loss = 25 + distance + angle / 12 + generator.normal(0, 0.5, row_count)
    return pd.DataFrame({"distance": distance, "angle": angle, "loss": loss})


@pytest.fixture(scope="module")
def linear_model():
    return owc_embed.train(create_table(), "loss", model="linear")


@pytest.fixture
def write_csv(tmp_path):
    def write(text):
        (tmp_path / "new.csv").write_text(text)
        return tmp_path / "new.csv"

    return write


@pytest.mark.parametrize(
    "options",
    [
        {"model": "tree", "predict": "loss"},
        {"model": "linear", "predict": "loss", "bounds": 0.8},
        {"model": "lambertian", "task": "path-loss", "features": "distance,angle", "test_fraction": 0},
    ],
)
def test_stored_codes_apply_to_every_kind_of_input(options, tmp_path, write_csv):
    table = create_table()
    table.loc[::20, "distance"] = -999.9
    path = tmp_path / "m.owc"
    owc_embed.train(table, out=path, missing=["77", "ERR"], report=False, **options)
    expected_rows = np.array([[np.nan, 10], [np.nan, np.nan], [5, np.nan]])
    expected = owc_embed.predict(path, expected_rows).to_numpy()
    array = np.array([[-999.9, 10], [77, 77], [5, 77]])
    frame = pd.DataFrame(array, columns=["distance", "angle"])
    file = write_csv("distance,angle\n-999.9,10\nerr,ERR\n5,77.0\n")
    compiled = owc_embed.compile(path)
    for data in (array, array.astype("f4"), array.tolist(), frame, frame.replace(77, "ERR"), file):
        np.testing.assert_array_equal(
            encode_model_rows(load_model(path).model, data), expected_rows
        )  # as `export --rows`
        np.testing.assert_array_equal(owc_embed.predict(path, data), expected)
        np.testing.assert_allclose(compiled.predict(data).reshape(expected.shape), expected, rtol=1e-3)
    assert array[1, 0] == 77
    assert encode_model_rows(load_model(path).model, [5, -999.9])[0, 1] == np.float32(
        -999.9
    )  # detected in `distance` only


def test_export_lists_codes_in_header(tmp_path):
    table = create_table()
    table.loc[::20, "distance"] = -9999
    trained = owc_embed.train(table, "loss", model="linear", missing=["77"])
    owc_embed.export(trained, tmp_path, name="m", rows=table)
    header = (tmp_path / "m.h").read_text()
    assert '"distance"; pass NaN in place of -9999.0, 77.0 */' in header
    assert '"angle"; pass NaN in place of 77.0 */' in header


def test_declared_word_is_a_missing_category():
    table = create_table().assign(sky=["fog", "sun", "unknown", "sun"] * 50)
    model = owc_embed.train(table, "loss", model="tree", missing=["Unknown"]).model
    for data in (table, table[:4]):
        np.testing.assert_array_equal(encode_model_rows(model, data)[:4, 2], [0, 1, np.nan, 1])


@pytest.mark.parametrize(("missing", "version"), [([], 1), (["-1"], 2)])
def test_only_codes_require_format_version_2(missing, version, tmp_path):
    owc_embed.train(create_table(), "loss", model="linear", missing=missing, out=tmp_path / "m.owc", report=False)
    with zipfile.ZipFile(tmp_path / "m.owc") as archive:
        assert json.loads(archive.read("model.json"))["version"] == version


def test_code_in_target_is_dropped_unless_overridden():
    table = create_table()
    table.loc[::10, "loss"] = -9900
    trained = owc_embed.train(table, "loss", model="linear")
    assert trained.summary["missing_codes"] == {"loss": [{"code": -9900, "rows": 20}]}
    assert any("--not-missing -9900" in str(line) for line in format_table_summary(trained.summary))
    assert owc_embed.predict(trained, table)["loss"].min() > 20
    assert owc_embed.train(table, "loss", model="linear", not_missing=[-9900]).summary["rows"] == 200


@pytest.mark.parametrize(
    ("body", "lines", "skipped"),
    [
        ("-,-\n5,10\n20,30\n", [3, 4], {"units": [2]}),
        ("---,[-]\n5,10\n-,-\n20,30\n", [3, 4, 5], {"units": [2]}),
        ("-,10\n5,10\n", [2, 3], {}),
        ("NA,NA\n5,10\n", [2, 3], {}),
        (",\n5,10\n,\n,\n20,30\n", [2, 3, 4, 5, 6], {}),
        ("5,10\n\n20,30\n,\n\n", [2, 4], {"empty": [3, 5]}),
        ("5,10\n20,30\nMean,20\n", [2, 3], {"a summary": [4]}),
    ],
)
def test_rows_stay_aligned(linear_model, write_csv, body, lines, skipped):
    frame = owc_embed.predict(linear_model, write_csv("distance,angle\n" + body))
    assert frame.index.tolist() == lines
    assert frame.attrs["skipped"] == skipped
    line = body.splitlines().index("5,10") + 2
    assert frame.loc[line, "loss"] == owc_embed.predict(linear_model, [5, 10]).loc[0, "loss"]


def test_blank_line_of_a_single_column_is_a_row(write_csv):
    trained = owc_embed.train(create_table(), "loss", "distance", model="linear")
    frame = owc_embed.predict(trained, write_csv('distance\n5\n\n""\n7\n'))
    assert frame.index.tolist() == [2, 3, 4, 5]
    assert frame.attrs["missing_inputs"] == {"distance": {"rows": 2, "lines": [3, 4]}}


def test_known_category_is_no_summary_row(write_csv):
    trained = owc_embed.train(create_table().assign(cover=["total", "some"] * 100), "loss", "cover,angle", model="tree")
    assert len(owc_embed.predict(trained, write_csv("cover,angle\nsome,5\nTotal,7\n"))) == 2


def test_log_target_saturates_instead_of_overflowing(tmp_path, write_csv):
    table = create_table().assign(loss=lambda frame: 10 ** (frame["loss"] / 5))
    owc_embed.train(table, "loss", model="linear", out=tmp_path / "m.owc", report=False)
    command = ["predict", str(tmp_path / "m.owc"), str(write_csv("distance,angle\n1e6,5\n")), "--json"]
    assert json.loads(CliRunner().invoke(app, command).stdout)["predictions"] == {"loss": [pytest.approx(np.exp(88))]}


def test_rows_outside_training_range_are_reported(tmp_path, write_csv):
    owc_embed.train(create_table(), "loss", model="linear", out=tmp_path / "m.owc", report=False)
    command = ["predict", str(tmp_path / "m.owc"), str(write_csv("distance,angle\n1,5\n1e4,5\n40,5\n0.5,\n"))]
    expected = {"distance": {"low": 1, "high": 40, "rows": 2, "lines": [3, 5]}}
    assert owc_embed.predict(*command[1:]).attrs["outside_range"] == expected
    assert json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)["outside_range"] == expected
    result = CliRunner().invoke(app, command)
    assert "'distance' is outside its training range, 1 to 40, in 2 rows: lines 3, 5." in result.stderr
    assert len(result.stdout.splitlines()) == 5
