from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

from owc_embed.api.predict import predict
from owc_embed.api.train import train
from owc_embed.common.errors import OwcError, VerificationError
from owc_embed.components.model.loading import open_model
from owc_embed.tasks.vehicular.path_loss import simulate_path_loss
from owc_embed.training import conversion as train_module
from owc_embed.training.estimators import SPLIT_BUDGET
from tests.support import data_file

TABLE = simulate_path_loss(600, 0)
TEST_TABLE = simulate_path_loss(300, 1)
MODELS = ["boosting", "forest", "extra-trees", "tree"]


def compute_rmse(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2))


@pytest.mark.parametrize("model", MODELS)
def test_held_out_error_predicts_the_error_on_new_rows(model):
    trained = train(TABLE, "path loss", model=model)
    score = trained.summary["held_out"]["targets"]["Path Loss"]
    assert trained.model.split_count <= SPLIT_BUDGET
    assert score["rmse"] < score["baseline_rmse"] / 2
    assert 0.6 < compute_rmse(predict(trained, TEST_TABLE)["Path Loss"], TEST_TABLE["Path Loss"]) / score["rmse"] < 1.4


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("edges", [[0, 58, 99], [0, 54, 61, 99]])
def test_text_target_is_classified(model, edges):
    def add_class_column(table):
        grade = pd.cut(table["Path Loss"], edges, labels=["good", "fair", "bad"][: len(edges) - 1]).astype(str)
        return table.drop(columns="Path Loss").assign(Link=grade)

    trained = train(add_class_column(TABLE), "Link", model=model, leaves=16, trees=None if model == "tree" else 10)
    error = trained.summary["held_out"]
    assert error["accuracy"] > error["baseline_accuracy"]
    predictions = predict(trained, TEST_TABLE)
    assert (predictions["label"] == add_class_column(TEST_TABLE).Link).mean() > 0.7
    np.testing.assert_allclose(predictions.filter(like="P(").sum(axis=1), 1)


@pytest.mark.parametrize("model", ["boosting", "forest"])
def test_several_targets_at_the_scale_of_cn2(model):
    x = np.random.default_rng(0).uniform(1, 2, 300)
    table = pd.DataFrame({"x": x * 1e-14, "tiny": x**2 * 1e-15, "large": 1e6 - x * 1e3})
    scores = train(table, "tiny,large", model=model, trees=10).summary["held_out"]["targets"]
    assert {name: score["r2"] > 0.99 for name, score in scores.items()} == {"tiny": True, "large": True}


@pytest.mark.parametrize("seed", range(3))
def test_minimum_row_count_with_a_sparse_column(seed):
    table = pd.DataFrame({"x": range(10), "rare": [1.0] + [None] * 9, "y": range(10)})
    trained = train(table, "y", seed=seed, test_fraction=0.5, trees=10)
    assert compute_rmse(predict(trained, table).y, table.y) < 1


def test_tree_count_and_depth_are_applied():
    forest = train(TABLE, "Path Loss", model="forest", trees=3, depth=2, test_fraction=0).model
    assert [tree.split_count for tree in forest.trees] == [3, 3, 3]


def test_model_does_not_depend_on_how_the_table_was_saved(tmp_path):
    TABLE.to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "b.csv").write_text("Title\n" + TABLE.to_csv(sep=";", decimal=",", index=False, na_rep="N/A"))
    for name, table in [("a", tmp_path / "a.csv"), ("b", tmp_path / "b.csv"), ("c", TABLE)]:
        trained = train(table, "Path Loss", out=tmp_path / f"{name}.owc", trees=5, report=False)
    assert len({path.read_bytes() for path in tmp_path.glob("*.owc")}) == 1
    opened = open_model(tmp_path / "a.owc")
    assert opened.rows.shape == (600, 6)
    np.testing.assert_array_equal(opened.predict_reference(opened.rows).outputs, trained.model.predict(opened.rows))


def test_conversion_mismatch_saves_no_file(tmp_path, monkeypatch):
    convert = train_module.import_estimator

    def import_with_offset(estimator):
        imported = convert(estimator)
        return replace(imported, model=replace(imported.model, base=imported.model.base + 0.01))

    monkeypatch.setattr(train_module, "import_estimator", import_with_offset)
    with pytest.raises(VerificationError):
        train(TABLE, "Path Loss", out=tmp_path / "m.owc", trees=2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "svm"}, "Choose from"),
        ({"modle": "tree"}, "Did you mean 'model'"),
        ({"trees": 0}, r"`trees` must be an integer in \[1, 10000\]"),
        ({"seed": -1}, "`seed` must be"),
        ({"test_fraction": 20}, "`test_fraction` must be"),
        ({"gap": -1}, "`gap` must be a number of seconds above 0"),
        ({"model": "tree", "trees": 5}, "one tree"),
        ({"out": "other.csv"}, "a table's name"),
        ({"out": "link.toml"}, "a link file's name"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(OwcError, match=message):
        train(TABLE, "Path Loss", **options)


def test_predict_takes_an_estimator_and_keeps_the_index():
    table = TABLE.iloc[100:50:-1]
    estimator = DecisionTreeRegressor().fit(table[["Distance", "Lane"]], table["Path Loss"])
    predictions = predict(estimator, table)
    assert predictions.index.equals(table.index)
    np.testing.assert_allclose(predictions.iloc[:, 0], estimator.predict(table[["Distance", "Lane"]]))


def test_rmse_on_the_published_path_loss_table():
    features = "Sunload,Lane,Receiver Angle,Distance,Turbulence"
    summary = train(data_file("vehicular/rawPLdataset.csv"), "Path Loss", features, model="boosting").summary
    assert summary["rows"] == 7686
    assert summary["model"]["splits"] <= SPLIT_BUDGET
    assert summary["held_out"]["targets"]["Path Loss"]["rmse"] < 3.6
