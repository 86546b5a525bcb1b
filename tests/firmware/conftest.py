import shutil

import pytest
from sklearn.ensemble import GradientBoostingClassifier

import owc_embed
from tests.conftest import lower_cycle_budgets
from tests.firmware.projects import LINK, ROWS, TARGET, create_network


@pytest.fixture(scope="session")
def _exported_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("three")
    forest = GradientBoostingClassifier(n_estimators=4, random_state=0).fit(ROWS, TARGET > 1)
    with pytest.MonkeyPatch.context() as patch:
        lower_cycle_budgets(patch, 20_000)
        owc_embed.export(LINK, directory, "tx")
        owc_embed.export(forest, directory, "forest", rows=ROWS)
        owc_embed.export(create_network(), directory, "net", rows=ROWS, quantize="int8")
    return directory


@pytest.fixture
def three_exports(_exported_directory, tmp_path):
    """A directory with a transmitter, a forest and an int8 network."""
    return shutil.copytree(_exported_directory, tmp_path / "my [1] out")
