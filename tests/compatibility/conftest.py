import shutil

import pytest

from tests.compatibility.released import FIXTURE_DIRECTORY


@pytest.fixture
def fixture_copy(tmp_path, monkeypatch):
    """Make a copy of the fixtures the working directory, so that no test can change the originals."""
    monkeypatch.chdir(shutil.copytree(FIXTURE_DIRECTORY, tmp_path / "version_1"))
