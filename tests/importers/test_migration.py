"""Files with RBF estimators that the release wrote still load. See released_files/generate.py."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import owc_embed
from owc_embed.common.errors import OwcError
from owc_embed.importers.load import import_file

DIRECTORY = Path(__file__).parent / "released_files"
with np.load(DIRECTORY / "expected.npz") as archive:
    EXPECTED = dict(archive)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.mark.parametrize("suffix", ["pickle", "joblib", "skops"])
@pytest.mark.parametrize("name", ["regressor", "classifier"])
def test_released_file_gives_the_released_predictions(name, suffix):
    estimator = import_file(DIRECTORY / f"{name}.{suffix}", trust=suffix != "skops").source_model
    np.testing.assert_allclose(estimator.predict(EXPECTED["rows"]), EXPECTED[name], rtol=1e-12)


@pytest.mark.parametrize("suffix", ["joblib", "skops"])
def test_export_compile_and_predict_accept_a_released_file(suffix, tmp_path):
    path = DIRECTORY / f"regressor.{suffix}"
    trust = suffix != "skops"
    assert owc_embed.export(path, tmp_path, name="m", trust=trust)["source"] == "owc-embed RBFRegressor"
    compiled_outputs = owc_embed.compile(path, trust=trust).predict(EXPECTED["rows"])
    np.testing.assert_allclose(compiled_outputs, EXPECTED["regressor"], atol=1e-4)
    predictions = owc_embed.predict(path, EXPECTED["rows"], trust=trust)
    np.testing.assert_allclose(np.ravel(predictions), EXPECTED["regressor"], atol=1e-4)


def test_released_pickle_requires_trust():
    with pytest.raises(OwcError, match="trust=True"):
        import_file(DIRECTORY / "regressor.pickle")


def test_missing_module_without_a_migration_is_named(tmp_path):
    path = tmp_path / "model.pickle"
    path.write_bytes(pickle.dumps(owc_embed.RBFRegressor, protocol=0).replace(b".rbf\n", b".absent\n"))
    with pytest.raises(OwcError, match=r"needs the module owc_embed\.estimators\.absent"):
        import_file(path, trust=True)
