import pickle

import numpy as np
import pytest

import owc_embed
from owc_embed.common.errors import OwcError
from tests import model_zoo as zoo
from tests.forests import GeneratedForest


@pytest.fixture(scope="module")
def regressor():
    model = zoo.ZOO["forest_missing"]()[0]
    return model, owc_embed.compile(model)


def test_every_input_type_gives_the_same_predictions(regressor):
    model, compiled = regressor
    expected = compiled.predict(zoo.NUMBERS_WITH_NAN)
    array = zoo.NUMBERS_WITH_NAN.to_numpy()
    np.testing.assert_allclose(expected, model.predict(zoo.NUMBERS_WITH_NAN), atol=1e-4 * np.ptp(zoo.SIGNAL))
    for data in (
        array,
        np.float32(array),
        np.asfortranarray(array),
        array.tolist(),
        zoo.NUMBERS_WITH_NAN.iloc[:, ::-1],
    ):
        np.testing.assert_array_equal(compiled.predict(data), expected)
    np.testing.assert_array_equal(compiled.predict(array[3]), expected[3:4])
    np.testing.assert_array_equal(compiled.predict(np.tile(array, (9, 1))[::3]), np.tile(expected, 9)[::3])
    assert compiled.predict(array[:0]).shape == (0,)


def test_pickle_round_trip(regressor):
    compiled = regressor[1]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(compiled)).predict(zoo.ARRAY), compiled.predict(zoo.ARRAY))


@pytest.mark.parametrize("data", [zoo.ARRAY[:, :3], zoo.NUMBERS.drop(columns="adc"), np.full((1, 6), np.inf)])
def test_rejects_what_the_source_model_rejects(regressor, data):
    with pytest.raises(OwcError):
        regressor[1].predict(data)


def test_rejects_nan_where_the_source_model_does():
    with pytest.raises(OwcError, match="distance"):
        owc_embed.compile(zoo.ZOO["boosting"]()[0]).predict(np.array([[np.nan, 0, 0, 0, 0, 0]]))


@pytest.mark.parametrize("name", ["forest_text_labels", "lgbm_multiclass", "histogram_multiclass"])
def test_classifier_gives_the_labels_and_the_bits_of_an_export(name):
    model, x = zoo.ZOO[name]()
    compiled = owc_embed.compile(model)
    np.testing.assert_array_equal(compiled.classes_, model.classes_)
    np.testing.assert_array_equal(compiled.predict(x), model.predict(x))
    np.testing.assert_array_equal(compiled.predict_proba(x), GeneratedForest(model, "size").run_on_host(x).outputs)
