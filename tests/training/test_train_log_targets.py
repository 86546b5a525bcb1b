"""Non-negative targets that span decades, from `train` to the exports."""

import numpy as np
import pandas as pd
import pytest

import owc_embed
from owc_embed import OwcError
from owc_embed.tables.reading import open_table
from owc_embed.training.dataset import prepare_dataset
from owc_embed.training.reports.summary import format_bounds_lines, format_error_table
from owc_embed.training.summary import TableSummary
from owc_embed.training.target_scale import scale_targets
from tests.support import data_file

UNIFORM = np.random.default_rng(0).random(400)
FEATURES = ["distance", "angle"]


def create_table(row_count=400, seed=0):
    generator = np.random.default_rng(seed)
    distance = generator.uniform(1, 40, row_count)
    angle = generator.uniform(0, 60, row_count)
    errors = 10 ** (-9 + distance / 6 + angle / 60 + generator.normal(0, 0.1, row_count))
    snr = 10 - distance / 2 + angle / 4 + generator.normal(0, 0.5, row_count)
    return pd.DataFrame({"distance": distance, "angle": angle, "errors": errors, "snr": snr})


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("y", 10 ** (-15 + 2 * UNIFORM), True),
        ("y", 1 / (1 + 39 * UNIFORM) ** 2, True),
        ("y", 0.5 * np.exp(-40 * UNIFORM**4), True),
        ("y", np.round(10 ** (-7 + 6 * UNIFORM), 5), True),
        ("y", 10 ** (-300 * UNIFORM), True),
        ("pre-FEC BER", 0.1 * UNIFORM, True),
        ("number", UNIFORM, False),
        ("y", UNIFORM**2, False),
        ("y", np.maximum(1000 * UNIFORM - 500, 0), False),
        ("y", 25 + 40 * UNIFORM, False),
        ("BER", -9 * UNIFORM, False),
    ],
)
def test_scale_is_chosen_from_the_values(name, values, expected):
    data = prepare_dataset(open_table(pd.DataFrame({"x": UNIFORM, name: values})), name)
    assert bool(scale_targets(data, "auto").log_floors) == expected
    assert not scale_targets(data, "linear").log_floors


@pytest.mark.parametrize(
    ("name", "target", "expected"),
    [
        ("maritime/usna_cn2_sm.csv", "Cn2_3m", True),
        ("vehicular/rawPLdataset.csv", "Path Loss", False),
        ("dc-bias/dco_ofdm_lifi_dataset.csv", "bias", False),
    ],
)
def test_scale_of_published_targets(name, target, expected):
    assert bool(scale_targets(prepare_dataset(open_table(data_file(name)), target), "auto").log_floors) == expected


@pytest.mark.parametrize("targets", [["errors"], ["snr", "errors"]])
@pytest.mark.parametrize(
    "options", [{"model": "linear"}, {"hidden": 8}, {"trees": 30}, {"model": "forest", "trees": 5}]
)
def test_predictions_and_bounds_are_positive_in_c(targets, options, tmp_path):
    path = tmp_path / "m.owc"
    owc_embed.train(create_table(), targets, FEATURES, path, bounds=0.8, report=False, **options)
    test_rows = create_table(1000, seed=1)
    compiled = owc_embed.compile(path)
    predicted = owc_embed.predict(path, test_rows)
    outputs = pd.DataFrame(compiled.predict(test_rows), columns=predicted.columns)
    np.testing.assert_allclose(outputs.filter(like="errors"), predicted.filter(like="errors"), rtol=1e-3)
    np.testing.assert_allclose(outputs.filter(like="snr"), predicted.filter(like="snr"), atol=4e-3)
    assert np.log10(outputs["errors"] / test_rows["errors"]).abs().mean() < 0.2
    for name in targets:
        coverage = test_rows[name].between(outputs[f"{name} lower"], outputs[f"{name} upper"]).mean()
        assert coverage == pytest.approx(0.8, abs=0.12)
    assert (compiled.predict(np.random.default_rng(0).uniform(-60, 100, (500, 2)))[:, -3:] >= 0).all()


@pytest.mark.parametrize(
    ("options", "export_options"),
    [
        ({"trees": 5}, {"target": "onnx"}),
        ({"hidden": 8}, {"target": "onnx"}),
        ({"hidden": 8}, {"target": "tflite"}),
        ({"hidden": 8}, {"quantize": "int8"}),
    ],
)
@pytest.mark.parametrize("targets", ["errors", "snr,errors"])
def test_exports_pass_their_checks(targets, options, export_options, tmp_path):
    trained = owc_embed.train(create_table(), targets, FEATURES, **options)
    owc_embed.export(trained, tmp_path, **export_options)
    assert any(b"exp" in path.read_bytes().lower() for path in tmp_path.glob("model.*"))


@pytest.mark.parametrize("options", [{"zoo": "linear,tree"}, {"flash": "3k", "model": "boosting", "bounds": 0.8}])
def test_selection_and_budget_with_exact_zeros(options):
    table = create_table().assign(errors=lambda frame: frame["errors"].round(7))
    trained = owc_embed.train(table, "errors", FEATURES, jobs=1, **options)
    assert trained.summary["log_targets"] == {
        "errors": {"zeros": (table["errors"] == 0).sum(), "floor": pytest.approx(5e-8)}
    }
    predicted = owc_embed.predict(trained, table)
    assert (predicted > 0).all(axis=None)
    assert np.log10(predicted["errors"] / table["errors"].clip(5e-8)).abs().mean() < 0.3


def test_errors_are_reported_with_their_units():
    table = create_table().assign(time=np.arange(400))
    trained = owc_embed.train(table, "errors", FEATURES, model="linear", split="time", bounds=0.8)
    truth = table["errors"][320:]
    predicted = owc_embed.predict(trained, table)["errors"][320:]
    score = trained.summary["held_out"]["targets"]["errors"]
    assert score["rmse"] == pytest.approx(np.sqrt(np.mean((predicted - truth) ** 2)), rel=1e-4)
    assert score["log10"]["rmse"] == pytest.approx(np.sqrt(np.mean(np.log10(predicted / truth) ** 2)), rel=1e-4)
    summary = TableSummary.from_dict(trained.summary)
    assert [row[0] for row in format_error_table(summary.held_out)[1]] == ["errors", "log10(errors)"]
    assert "times its prediction" in list(format_bounds_lines(summary))[1]


def test_task_formula_predicts_in_table_units():
    table = create_table()
    trained = owc_embed.train(table, "errors", FEATURES, task="path-loss", model="exponential", jobs=1)
    assert trained.summary["formulas"]["errors"].startswith("10^(")
    assert np.log10(owc_embed.predict(trained, table)["errors"] / table["errors"]).abs().mean() < 0.4


def test_fso_task_drops_a_code_in_cn2():
    table = create_table(100).rename(columns={"errors": "Cn2"})
    table["Cn2"] *= 1e-10
    table.loc[::10, "Cn2"] = -9999
    summary = owc_embed.train(table, task="fso", model="linear", test_fraction=0).summary
    assert summary["missing_codes"] == {"log10 Cn2": [{"code": -9999, "rows": 10}]}


@pytest.mark.parametrize(("scale", "message"), [("log", "'snr' has -"), ("ln", "Unknown target scale")])
def test_invalid_target_scale(scale, message):
    with pytest.raises(OwcError, match=message):
        owc_embed.train(create_table(), "snr", FEATURES, target_scale=scale)


@pytest.mark.parametrize("targets", ["errors", "snr,errors"])
@pytest.mark.parametrize("options", [{"model": "linear", "bounds": 0.8}, {"model": "quadratic"}, {"hidden": 8}])
def test_predictions_stay_finite_far_outside_the_training_range(targets, options):
    trained = owc_embed.train(create_table(), targets, FEATURES, **options)
    rows = pd.DataFrame([[1e3, 0], [1e5, 30], [1e9, 1e9], [-1e9, 0]], columns=FEATURES)
    for outputs in (owc_embed.predict(trained, rows), owc_embed.compile(trained).predict(rows)):
        assert np.isfinite(np.asarray(outputs, np.float32)).all()
