import base64
import json
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from owc_embed.api.export import export
from owc_embed.api.predict import predict
from owc_embed.api.train import train
from owc_embed.common.errors import OwcError
from owc_embed.tables.reading import open_table
from owc_embed.tasks.vehicular.path_loss import simulate_path_loss
from owc_embed.training.dataset import prepare_dataset
from owc_embed.training.reports.summary import print_training_summary
from owc_embed.training.selection.limits import SearchLimits
from owc_embed.training.selection.zoo import ZOOS
from owc_embed.training.splits import split_randomly

RNG = np.random.default_rng(0)
INPUTS = pd.DataFrame(RNG.uniform(-1, 1, (120, 3)), columns=["a", "b", "junk"])
CURVED = INPUTS.assign(y=INPUTS.a**2 + INPUTS.a * INPUTS.b + RNG.normal(0, 0.02, 120))
ROAD = simulate_path_loss(200, 0)
TEST_TABLE = simulate_path_loss(100, 1)


@pytest.fixture(autouse=True)
def small_search_limits(monkeypatch):
    monkeypatch.setattr(
        "owc_embed.training.selection.search.compute_search_limits", lambda *_: SearchLimits(1000, 3, 2, 3, 3)
    )


def get_feature_names(trained):
    return [feature["name"] for feature in trained.summary["features"]]


def test_true_model_and_features_are_found(capsys):
    steps = []
    trained = train(CURVED, "y", jobs=1, progress=lambda *step: steps.append(step))
    selection = trained.summary["selection"]
    assert (trained.summary["model"]["kind"], get_feature_names(trained)) == ("quadratic", ["a", "b"])
    assert {entry["model"] for entry in selection["leaderboard"]} == {*ZOOS["quick"], "mean"}
    assert [entry["feature"] for entry in selection["importance"]] == ["a", "b", "junk"]
    assert selection["friedman"]["kendalls_w"] > 0.7 and len(selection["grid"]) == 4
    assert [point["rows"] for point in selection["learning_curve"]] == [19, 38, 77]
    assert ("Comparing models", 27, 27) in steps
    json.dumps(trained.summary, allow_nan=False)
    print_training_summary(trained.summary)
    assert "does as well without 'junk'. To keep every feature, pass --keep-features." in capsys.readouterr().out


def test_selection_is_independent_of_held_out_targets_and_worker_count():
    held_out = split_randomly(prepare_dataset(open_table(CURVED), "y"), 0.2, 0)
    table = CURVED.assign(echo=np.exp(CURVED.y))
    first = train(table, "y", jobs=1).summary
    second = train(table.assign(y=table.y.mask(held_out, 9 * table.junk)), "y", jobs=2).summary
    assert first["leaks"][0]["left_out"] == ["echo"]
    for key in ("selection", "leaks", "features"):
        assert first[key] == second[key]
    assert first["held_out"]["targets"]["y"]["r2"] > 0.95 > 0.5 > second["held_out"]["targets"]["y"]["r2"]


def test_exact_formula_gets_the_cheapest_model_and_named_features_stay(capsys):
    trained = train(INPUTS.assign(y=2 * INPUTS.a + INPUTS.b), "y", "a,b,junk", jobs=1)
    assert (trained.summary["model"]["kind"], get_feature_names(trained)) == ("linear", ["a", "b", "junk"])
    print_training_summary(trained.summary)
    assert "Warning: 'y' is a linear function of 'a', 'b'." in capsys.readouterr().out


def test_one_model_selects_features_only_if_asked():
    assert train(CURVED, "y", model="quadratic").summary["selection"] is None
    trained = train(CURVED, "y", "a,b,junk", model="quadratic", penalty=0.5, select_features=True, jobs=1)
    assert (get_feature_names(trained), trained.summary["model"]["settings"]) == (["a", "b"], {"penalty": 0.5})


def test_leak_is_kept_on_request(capsys):
    table = CURVED.assign(echo=np.exp(CURVED.y))
    print_training_summary(train(table, "y", model="tree").summary)
    assert re.search("Left out 'echo', which leaks the target.*--features", capsys.readouterr().out)
    assert get_feature_names(train(table, "y", "a,echo", model="tree")) == ["a", "echo"]


def test_duplicate_rows_produce_a_warning(capsys):
    print_training_summary(train(CURVED.sample(360, replace=True, random_state=0), "y", model="tree").summary)
    assert "exact copies of training rows" in capsys.readouterr().out
    assert not train(ROAD, "Lane", "Weather,Turbulence", model="tree").summary["copied_rows"]


def test_classes_in_the_full_zoo_and_their_report(tmp_path):
    name = "<script>$x_$ 光"
    table = INPUTS.rename(columns={"a": name}).assign(y=np.where(INPUTS.a + INPUTS.b > 0, "<b>", "$^$"))
    summary = train(table, "y", out=tmp_path / "m.owc", zoo="full", jobs=1).summary
    assert summary["held_out"]["accuracy"] > 0.9
    assert summary["selection"]["not_compared"]["huber"] == "does not classify"
    page = (tmp_path / "m.html").read_text(encoding="utf-8")
    assert "Log loss" in page and "&lt;script&gt;" in page and not re.search("<script|<b>|http", page)
    plots = [ElementTree.fromstring(base64.b64decode(image)) for image in re.findall('base64,([^"]+)', page)]
    assert len(plots) == 4


def test_too_few_rows_to_compare():
    summary = train(CURVED[:10], "y", test_fraction=0.5, jobs=1).summary
    assert summary["too_few_to_compare"] and summary["model"]["kind"] == "boosting"


def test_only_its_own_report_is_overwritten(tmp_path):
    out = tmp_path / "m.owc"
    page = tmp_path / "m.html"
    page.write_text("<html>Mine</html>")
    with pytest.raises(OwcError, match="was not written by owc-embed"):
        train(CURVED, "y", out=out)
    assert not out.exists()
    train(CURVED, "y", out=out, model="linear", report=False)
    assert page.read_text() == "<html>Mine</html>"
    page.unlink()
    versions = set()
    for _ in range(2):
        train(CURVED, "y", out=out, model="linear")
        versions.add(page.read_bytes())
    assert len(versions) == 1
    CURVED.to_csv(page, index=False)
    with pytest.raises(OwcError, match="overwrite an input"):
        train(page, "y", out=out)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"zoo": "huge"}, "Unknown zoo"),
        ({"zoo": "full", "trees": 3}, "`zoo` compares models"),
        ({"report": "notes.txt"}, "End the name in .html"),
        ({"out": "m.html"}, "a report's name"),
        ({"jobs": 0}, "jobs"),
        ({"model": "ridge", "penalty": float("nan")}, "`penalty` must be a number"),
        ({"model": "knn", "min_leaf": 2}, "`min_leaf` does not apply"),
        ({"model": "knn", "neighbours": 50, "centres": 20}, "holds only 20 rows"),
        ({"model": "svr", "predict": "Weather"}, "does not classify"),
        ({"model": "cnn", "select_features": True}, "shift the others"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(OwcError, match=message):
        train(ROAD, **{"predict": "Path Loss"} | options)


@pytest.mark.parametrize(
    "model", sorted(set(ZOOS["full"]) - {"tree", "forest", "extra-trees", "boosting", "mlp", "rbf"})
)
def test_every_model_fits_two_targets_with_categories_and_missing_values(model):
    table = ROAD.assign(Tiny=(ROAD.Distance + 9 * ROAD.Lane) * 1e-15)
    predictions = predict(train(table, "Path Loss,Tiny", model=model, test_fraction=0), TEST_TABLE)
    assert (predictions["Path Loss"] - TEST_TABLE["Path Loss"]).std() < 0.75 * TEST_TABLE["Path Loss"].std()
    assert predictions.Tiny.corr(TEST_TABLE.Distance + 9 * TEST_TABLE.Lane) > 0.75


def test_knn_limits_its_stored_rows_and_exports_with_tied_distances(tmp_path, quick_checks):
    trained = train(simulate_path_loss(1200, 0), "Path Loss", "Lane,Weather,Turbulence", model="knn")
    assert trained.summary["fitted_rows"] == 1000
    export(trained, tmp_path, name="m")
    assert (tmp_path / "m.c").exists()
