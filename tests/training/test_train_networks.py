import sys

import numpy as np
import pandas as pd
import pytest

from owc_embed.api.predict import predict
from owc_embed.api.train import train
from owc_embed.common.errors import OwcError
from owc_embed.components.model.loading import open_model
from owc_embed.ir import ops
from owc_embed.ir.graph import GraphBuilder, Tensor
from owc_embed.ir.model_file import SavedModel
from owc_embed.ir.signature import Input, Signature
from owc_embed.tasks.vehicular.path_loss import simulate_path_loss
from tests.graph_zoo import GRAPH_ZOO
from tests.support import need_module

TABLE = simulate_path_loss(400, 0)
TEST_TABLE = simulate_path_loss(200, 1)
MODELS = ["mlp", "rbf"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", MODELS)
def test_held_out_error_predicts_the_error_on_new_rows(model):
    trained = train(TABLE, "Path Loss", model=model)
    score = trained.summary["held_out"]["targets"]["Path Loss"]
    assert score["rmse"] < score["baseline_rmse"] / 2
    errors = predict(trained, TEST_TABLE)["Path Loss"] - TEST_TABLE["Path Loss"]
    assert 0.6 < np.sqrt(np.mean(errors**2)) / score["rmse"] < 1.5
    odd = TEST_TABLE.assign(Distance=np.nan, Weather=np.resize(["hail", None], len(TEST_TABLE)))
    assert predict(trained, odd)["Path Loss"].between(30, 100).all()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("edges", [[0, 58, 99], [0, 54, 61, 99]])
def test_text_target_is_classified(model, edges):
    def add_class_column(table):
        grade = pd.cut(table["Path Loss"], edges, labels=["good", "fair", "bad"][: len(edges) - 1]).astype(str)
        return table.drop(columns="Path Loss").assign(Link=grade)

    predictions = predict(train(add_class_column(TABLE), "Link", model=model, test_fraction=0), TEST_TABLE)
    assert (predictions["label"] == add_class_column(TEST_TABLE).Link).mean() > 0.7
    np.testing.assert_allclose(predictions.filter(like="P(").sum(axis=1), 1)


@pytest.mark.parametrize("model", MODELS)
def test_several_targets_at_the_scale_of_cn2(model):
    x = np.random.default_rng(0).uniform(1, 2, 300)
    table = pd.DataFrame({"x": x * 1e-14, "tiny": x**2 * 1e-15, "large": 1e6 - x * 1e3})
    scores = train(table, "tiny,large", model=model).summary["held_out"]["targets"]
    assert {name: score["r2"] > 0.99 for name, score in scores.items()} == {"tiny": True, "large": True}


@pytest.mark.parametrize("model", MODELS)
def test_minimum_row_count_with_a_sparse_column(model):
    table = pd.DataFrame({"x": range(10), "rare": [1.0] + [None] * 9, "y": range(10)})
    assert (predict(train(table, "y", model=model, test_fraction=0.5), table).y - table.y).abs().max() < 1


@pytest.mark.parametrize(
    ("options", "parameters"),
    [({"model": "mlp", "hidden": "4,3", "epochs": 3}, 3 * 4 + 5 * 3 + 4), ({"model": "rbf", "centres": 5}, 5 * 4 + 1)],
)
def test_size_and_seed_options_are_applied(options, parameters, tmp_path):
    for name, seed in [("a", 0), ("b", 0), ("c", 1)]:
        trained = train(
            TABLE, "Path Loss", "Distance,Lane", tmp_path / f"{name}.owc", seed=seed, report=False, **options
        )
    assert trained.summary["model"]["parameters"] == parameters
    assert (tmp_path / "a.owc").read_bytes() == (tmp_path / "b.owc").read_bytes()
    assert not predict(tmp_path / "a.owc", TEST_TABLE).equals(predict(tmp_path / "c.owc", TEST_TABLE))
    assert open_model(tmp_path / "c.owc").rows.shape == (400, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "mlp", "trees": 5}, "`trees` does not apply to `model='mlp'`"),
        ({"model": "boosting", "hidden": "8"}, "`hidden` does not apply to `model='boosting'`. It is for 'mlp'"),
        ({"model": "mlp", "hidden": "8,,8"}, "`hidden` must be up to"),
        ({"model": "mlp", "hidden": [8, 0]}, "`hidden` must be up to"),
        ({"model": "mlp", "hidden": 2.5}, "`hidden` must be up to"),
        ({"model": "rbf", "centres": 0}, "`centres` must be"),
        ({"model": "cnn", "shape": "2x2x2x2"}, "`shape` must be up to 3"),
        ({"model": "cnn"}, "text in 'Weather'"),
        ({"model": "cnn", "features": "Distance,Lane", "shape": "4x2"}, "holds 8 values, but there are 2"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(OwcError, match=message):
        train(TABLE, "Path Loss", **options)


def test_large_table_is_fitted_in_batches(monkeypatch):
    monkeypatch.setattr("owc_embed.training.networks._FULL_BATCH_ROWS", 1000)
    assert (
        train(simulate_path_loss(2000, 0), "Path Loss", model="mlp").summary["held_out"]["targets"]["Path Loss"]["r2"]
        > 0.8
    )


def test_cnn_without_keras_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "keras", None)
    with pytest.raises(OwcError, match=r"pip install 'owc-embed\[tensorflow\]'"):
        train(TABLE, "Path Loss", "Distance,Lane", model="cnn")


def test_cnn_finds_a_pulse_in_an_image(tmp_path, capfd):
    need_module("keras")
    rng = np.random.default_rng(0)
    images = rng.normal(size=(400, 4, 6, 2))
    channel = rng.integers(2, size=400)
    images[np.arange(400), rng.integers(1, 4, 400), rng.integers(6, size=400), channel] += 10
    images[:, 0, 0] = 0  # a constant pixel must not be dropped
    images = images * [1e-15, 1] + [0, 1e4]
    table = pd.DataFrame(images.reshape(400, -1)).add_prefix("p").assign(LED=np.array(["a", "b"])[channel])
    capfd.readouterr()
    train(table[:300], "LED", out=tmp_path / "m.owc", model="cnn", shape="4x6x2", filters=4, epochs=20, test_fraction=0)
    assert capfd.readouterr() == ("", "")
    assert (predict(tmp_path / "m.owc", images[300:]).label.to_numpy() == table.LED[300:]).mean() > 0.9


def test_predict_takes_images_of_the_right_shape():
    builder = GraphBuilder(Tensor((2, 3, 4)))
    builder.add(ops.Mean((0, 1)), 0)
    signature = Signature(tuple(Input(f"x{i}") for i in range(24)), tuple("abcd"), named=False)
    images = np.arange(120.0).reshape(5, 2, 3, 4)
    model = SavedModel(builder.finish(signature), np.zeros((1, 24), np.float32), {})
    for inputs, count in [(images, 5), (images.reshape(5, 24), 5), (images[0], 1), (images[:1].tolist(), 1)]:
        assert predict(model, inputs).to_numpy().tolist() == images.mean(axis=(1, 2))[:count].tolist()
    with pytest.raises(OwcError, match=r"takes images of shape \(2, 3, 4\)"):
        predict(model, images.transpose(0, 3, 1, 2))


def test_scores_are_not_called_probabilities():
    estimator, x = GRAPH_ZOO["svc_binary"]()
    predictions = predict(estimator, x)
    assert list(predictions) == ["label", "score(0)", "score(1)"]
    assert (predictions.label == estimator.predict(x)).all()
