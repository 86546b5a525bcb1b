import json
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from typer.testing import CliRunner

import owc_embed
from owc_embed.cli.main import app
from owc_embed.common.errors import OwcError
from owc_embed.components.model.loading import compute_outputs
from owc_embed.tasks.channel_models.task import CURVES
from owc_embed.training.budget.searching import search_candidates
from tests.support import data_file


def train_task(table, task, **options):
    return owc_embed.train(table, task=task, jobs=1, **options)


def get_feature_names(trained):
    return [item.name for item in trained.model.signature.inputs]


@pytest.fixture(scope="module")
def road():
    """A path loss table with the authors' column names and six drives."""
    table = owc_embed.simulate("path-loss", rows=120).rename(columns={"Receiver Angle": "Receiver  Angle"})
    table.loc[0, "Distance"] = 0
    seconds = np.arange(120) + np.arange(120) // 20 * 100
    return table.assign(RSS=4 - table["Path Loss"], Time=pd.to_datetime(seconds, unit="s").strftime("%H:%M:%S"))


def test_path_loss_model_is_compared_with_the_papers_models(road, tmp_path):
    trained = train_task(road, "path-loss", model="forest", out=tmp_path / "m.owc")
    assert get_feature_names(trained) == ["Distance", "Lane", "Receiver  Angle", "Sunload", "Turbulence", "Weather"]
    comparison = trained.summary["comparison"]
    assert list(comparison["models"]) == ["forest", "mlp", "rbf", *CURVES]
    for key in ("rmse", "drives"):  # the same model on the same rows
        assert comparison["this_model"][key] == pytest.approx(comparison["models"]["forest"][key])
    assert comparison["drives"]["rows"] % 20 == 0
    assert next(iter(comparison["importance"])) in ("Distance", "Lane")
    assert [rows for rows, _ in comparison["models"]["mlp"]["by_rows"]] == [10, 22, 72]
    page = (tmp_path / "m.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("Fitted curves", "Error against training size", "RMSE on new drives"))


def test_budget_search_runs_once_and_selected_model_is_refitted_for_drive_split(road, monkeypatch):
    monkeypatch.setattr("owc_embed.training.table_trainer.search_candidates", spy := Mock(wraps=search_candidates))
    comparison = train_task(road, "path-loss", model="tree", flash="4k").summary["comparison"]
    assert spy.call_count == 1
    assert 0 < comparison["this_model"]["drives"] < road["Path Loss"].std()
    assert comparison["this_model"]["drives"] != comparison["this_model"]["rmse"]


def test_curve_error_on_drive_split_matches_comparison(road):
    comparison = train_task(road, "path-loss", model="exponential").summary["comparison"]
    assert comparison["this_model"]["drives"] == pytest.approx(comparison["models"]["exponential"]["drives"])


@pytest.mark.parametrize("kind", CURVES)
def test_each_curve_is_saved_and_exported(road, kind, tmp_path):
    table = road.drop(columns="Time").assign(Distance=road.Distance.mask(road.index == 5))
    trained = train_task(table, "path-loss", model=kind, out=tmp_path / "m.owc", report=False, test_fraction=0)
    assert get_feature_names(trained) == ["Distance", "Receiver  Angle"][: 1 + (kind == "lambertian")]
    rows = table[get_feature_names(trained)].to_numpy(np.float32)
    c_outputs = owc_embed.compile(tmp_path / "m.owc").predict(rows).ravel()
    assert c_outputs == pytest.approx(compute_outputs(trained.model, rows).ravel(), abs=2e-3)
    assert np.sqrt(np.mean((c_outputs - table["Path Loss"]) ** 2)) < 0.8 * table["Path Loss"].std()


def test_one_model_predicts_all_frequencies_and_typos_are_reported():
    table = owc_embed.simulate("frequency-response", rows=60).assign(Location=["L1"] * 30 + ["L1l"] + ["L2"] * 29)
    trained = train_task(table, "frequency-response", model="exponential", bounds=0.8)
    assert len(trained.model.signature.outputs) == 19 * 3
    assert trained.summary["likely_typos"] == [["'Location'", "'L1l'", "'L1'", "row 30"]]
    comparison = trained.summary["comparison"]
    assert comparison["this_model"]["rmse"] == pytest.approx(comparison["models"]["exponential"]["rmse"])


def test_quadratic_baseline_matches_linear_regression_on_squares():
    table = owc_embed.simulate("fso", rows=400)
    trained = train_task(table, "fso", model="squares", test_fraction=0)
    assert get_feature_names(trained) == list(table.columns[1:8])
    rows = table[get_feature_names(trained)].to_numpy(np.float32)
    terms = np.hstack([centred := rows.astype(float) - rows.mean(axis=0), centred**2])
    expected = LinearRegression(tol=1e-14).fit(terms, table["RSSI (dBm)"]).predict(terms)
    assert owc_embed.compile(trained).predict(rows).ravel() == pytest.approx(expected, abs=5e-3)


def test_table_simulated_from_published_weather_trains():
    units = {"temperature": "C", "air-sea": "C", "dew-point": "F", "pressure": "inHg", "wind": "mph"}
    table = owc_embed.simulate("fso", weather=data_file("maritime/hourly.csv"), unit=units | {"visibility": "mi"})
    assert len(table) == 10_909 and table["Link Up"][table["Visibility (km)"] < 0.9].max() == 0
    trained = train_task(table, "fso", model="squares", test_fraction=0)
    assert len(get_feature_names(trained)) == 6 and trained.summary["studies"][0]["rows"] == [["solar"]]


def test_without_rssi_fso_models_the_logarithm_of_cn2():
    table = pd.read_csv(data_file("maritime/usna_cn2_sm.csv"))[::150]
    trained = train_task(table, "fso", model="tree")
    assert trained.model.signature.outputs == ("log10 Cn2_3m",)
    assert get_feature_names(trained) == list(table.columns[2:])
    assert list(trained.summary["comparison"]["models"]) == ["knn", "tree", "forest", "boosting", "mlp", "squares"]
    assert trained.summary["held_out_in_time"] and -17 < compute_outputs(trained.model, trained.rows).mean() < -13


@pytest.mark.parametrize(
    ("file", "task", "inputs", "outputs"),
    [("rawPLdataset.csv", "path-loss", 5, 1), ("cfr.csv", "frequency-response", 5, 19)],
)
def test_presets_find_the_authors_columns(file, task, inputs, outputs):
    trained = train_task(data_file(f"vehicular/{file}"), task, model="ridge", test_fraction=0)
    assert (len(get_feature_names(trained)), len(trained.model.signature.outputs)) == (inputs, outputs)
    assert "RSS" not in get_feature_names(trained)


def test_named_columns_override_the_presets(road):
    table = road.rename(columns={"Path Loss": "y", "Lane": "track"})
    trained = train_task(table, "path-loss", predict="y", features="track,Distance", model="tree", test_fraction=0)
    assert (get_feature_names(trained), trained.model.signature.outputs) == (["track", "Distance"], ("y",))


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("frequency-response", {}, "named as a frequency"),
        ("fso", {}, "no RSSI or Cn2"),
        ("fso", {"predict": "RSS"}, "no column for pressure"),
        ("path-loss", {"model": "cosine"}, "also has the paper's 'lambertian'"),
        ("path-loss", {"model": "lambertain"}, "Did you mean 'lambertian'"),
        ("path-loss", {"model": "linear", "features": "Lane"}, "needs a Distance"),
        ("path-loss", {"model": "two-term", "flash": "2k"}, "`flash` does not apply"),
    ],
)
def test_invalid_options_and_columns_are_rejected(road, task, options, message):
    with pytest.raises(OwcError, match=message):
        train_task(road, task, **options)


def test_an_empty_optional_column_counts_as_absent(road):
    assert "Weather" not in get_feature_names(
        train_task(road.assign(Weather=""), "path-loss", model="tree", test_fraction=0)
    )


def test_a_missing_preset_column_is_named(road):
    with pytest.raises(OwcError, match=r"no column for 'Lane' .* `features`"):
        train_task(road.drop(columns="Lane"), "path-loss")


@pytest.mark.parametrize(
    ("task", "option", "value"),
    [("path-loss", "lane_width_m", 2), ("frequency-response", "gain_db", 9), ("fso", "power_mw", 20)],
)
def test_cli_and_python_api_write_identical_tables(task, option, value, tmp_path):
    arguments = ["simulate", task, "--rows", "30", f"--{option.replace('_', '-')}", str(value), "--json"]
    result = CliRunner().invoke(app, [*arguments, "-o", str(tmp_path / "a.csv")])
    assert json.loads(result.stdout)["rows"] == 30
    owc_embed.simulate(task, tmp_path / "b.csv", rows=30, **{option: value})
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes()
