"""Splits by time and group, prediction bounds and the training range, from `train` to C."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import owc_embed
from owc_embed import OwcError
from owc_embed.toolchain.compilers import find_host_compiler
from owc_embed.toolchain.host import load_library
from owc_embed.training import table_trainer
from owc_embed.training.reports.summary import print_training_summary


def create_table(rows, seed):
    generator = np.random.default_rng(seed)
    x = generator.uniform(-2, 3, rows)
    noise = generator.exponential(1, rows)
    return pd.DataFrame({"x": x, "y": np.sin(2 * x) - noise, "z": x**2 + 0.1 * generator.normal(size=rows)})


def test_time_series_reports_the_temporal_error_by_default(capsys):
    drift = np.cumsum(np.random.default_rng(0).normal(size=(600, 3)), axis=0)
    log = pd.DataFrame(drift, columns=["a", "b", "y"]).assign(when=pd.date_range("2024", periods=600, freq="min"))
    summary = owc_embed.train(log, "y", model="forest", bounds=0.9).summary
    random, later = (summary[key]["targets"]["y"]["rmse"] for key in ("held_out", "held_out_in_time"))
    assert later > 2 * random and summary["bounds"]["held_in_time"] < 0.7
    print_training_summary(summary)
    assert "On 120 rows held out as the latest by 'when'" in capsys.readouterr().out
    in_time = owc_embed.train(log, "y", model="forest", split="time").summary
    assert in_time["held_out"] == summary["held_out_in_time"]


def test_group_column_is_excluded_and_defines_the_validation_splits():
    drive = np.arange(240) // 20
    generator = np.random.default_rng(0)
    table = pd.DataFrame({"drive": drive, "x": drive + generator.random(240), "y": generator.normal(size=12)[drive]})
    summary = owc_embed.train(table, "y", group="drive", zoo="tree,linear", jobs=1).summary
    assert summary["left_out"] == {"decides the split": ["drive"]}
    assert max(entry["scores"]["r2"]["mean"] for entry in summary["selection"]["leaderboard"]) < 0.5


@pytest.mark.parametrize("options", [{"model": "boosting", "trees": 20}, {"model": "tree", "depth": 5}, {"hidden": 8}])
def test_compiled_bounds_have_the_requested_coverage(options, tmp_path):
    owc_embed.train(create_table(2000, 0), "y,z", out=tmp_path / "m.owc", bounds=0.8, report=False, **options)
    test_rows = create_table(5000, 1)
    predictions = np.asarray(owc_embed.compile(tmp_path / "m.owc").predict(test_rows[["x"]]))
    assert list(owc_embed.predict(tmp_path / "m.owc", test_rows))[:4] == ["y", "y lower", "y upper", "z"]
    for truth, (_, lower, upper) in zip((test_rows["y"], test_rows["z"]), predictions.T.reshape(2, 3, -1), strict=True):
        assert np.mean(truth < lower) == pytest.approx(0.1, abs=0.045)
        assert np.mean(truth > upper) == pytest.approx(0.1, abs=0.045)


@pytest.mark.parametrize("optimize", ["speed", "size"])
def test_bounds_add_little_flash_and_few_cycles_to_a_forest(optimize, tmp_path):
    trained = (owc_embed.train(create_table(400, 0), "y", trees=20, bounds=bounds) for bounds in (None, 0.9))
    unbounded, bounded = (
        owc_embed.export(model, tmp_path, optimize=optimize)["cores"]["cortex-m4"] for model in trained
    )
    assert bounded["flash"] < 1.1 * unbounded["flash"] and bounded["mean_cycles"] < unbounded["mean_cycles"] + 60


def test_bounds_export_to_int16_tflite_and_onnx(tmp_path):
    trained = owc_embed.train(create_table(400, 0), "y", "x", hidden=8, bounds=0.9)
    assert owc_embed.export(trained, tmp_path, quantize="int16")["quantization"]["rmse"]["y lower"] < 0.02
    assert owc_embed.export(trained, tmp_path, target="tflite")["quantization"]["rmse"]["y upper"] < 0.05
    assert owc_embed.export(trained, tmp_path, target="onnx")["outputs"] == ["y", "y lower", "y upper"]


@pytest.mark.parametrize(
    ("bounds", "message"), [(90, r"`bounds` must be a number in \[0.5, 1\)"), (0.99, "needs 199 held-out rows")]
)
def test_invalid_coverage_is_rejected(bounds, message):
    with pytest.raises(OwcError, match=message):
        owc_embed.train(create_table(100, 0), "y", bounds=bounds)


@pytest.mark.parametrize("model", ["tree", "linear"])
def test_in_range_function_matches_the_training_range(model, tmp_path):
    table = create_table(60, 0).assign(x=np.linspace(-2.5, 0, 60), sky=["fog", "sun", None] * 20)
    owc_embed.train(table, "y", "x,sky", tmp_path / "m.owc", model=model, report=False)
    owc_embed.export(tmp_path / "m.owc", tmp_path)
    sources = {path.name: path.read_text() for path in tmp_path.glob("m.[ch]")}
    in_range = load_library(sources, "int m_in_range(const float *x);", find_host_compiler()).lib.m_in_range
    inside = [[-2.5, 0], [0.0, 1], [-0.0, np.nan], [-1, -np.nan]]
    outside = [[np.nextafter(np.float32(-2.5), -9, dtype="f"), 0], [1e-45, 0], [np.nan, 0], [-np.inf, 0], [-1, -1]]
    assert [in_range(list(map(float, row))) for row in inside + outside] == [1] * 4 + [0] * 5


def test_bound_name_that_collides_with_a_target_is_rejected():
    with pytest.raises(OwcError, match="'y lower', which is also a target"):
        owc_embed.train(create_table(100, 0).rename(columns={"z": "y lower"}), "y,y lower", bounds=0.8)


def test_model_with_bounds_is_fitted_once(monkeypatch):
    monkeypatch.setattr(table_trainer, "fit_estimator", spy := Mock(wraps=table_trainer.fit_estimator))
    summary = owc_embed.train(create_table(100, 0), "y", model="tree", bounds=0.8).summary
    assert (spy.call_count, summary["fitted_rows"]) == (1, 80)
