from pathlib import Path

import numpy as np
import pytest

import owc_embed
from owc_embed.common.errors import OwcError
from owc_embed.ir import model_file
from owc_embed.ir.model_file import is_model_file, load_model, serialize_model
from tests.ir.corrupt_files import assert_corruption_is_rejected_or_harmless, write_edited_copy

# Never regenerate this file: it represents the files that users hold.
#   tree 0, both margins: distance <= 10 (or missing) ? (1, 2) : sky is "rain" ? (5, 6) : (3, 4)
#   tree 1, second margin: 0.5.   base (10, 20), outputs = margins² × (1, 2) + (0, -1)
VERSION_1 = Path(__file__).with_name("version_1.owc")


def test_a_version_1_file_still_predicts():
    saved = load_model(VERSION_1)
    rows = np.array([[10, 1], [np.nan, 0], [11, 1], [11, 0], [11, -1], [11, np.nan]], np.float32)
    near = [121, 1011.5]
    rainy = [225, 1403.5]
    far = [169, 1199.5]
    assert saved.model.predict(rows).tolist() == [near, near, rainy, far, far, far]
    distance, sky = saved.model.signature.inputs
    assert (distance.name, distance.low, distance.high, sky.categories) == ("distance", 0, np.inf, ("fog", "rain"))
    assert (saved.rows.tolist(), saved.metadata) == ([[5, 0], [20, 1]], {"note": "Größe"})


def test_the_same_model_gives_the_same_bytes():
    assert serialize_model(load_model(VERSION_1)) == VERSION_1.read_bytes()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.json", {"version": 3}, "version 3.*Upgrade"),
        ("model.json", {"kind": "circuit"}, "'circuit'.*a forest or a graph"),
        ("model.json", {"format": "other"}, "another format"),
        ("model.json", {"link": "cube"}, "link"),
        ("model.json", {"labels": ["a"]}, "number of outputs"),
        ("left.npy", [-1, 0], "do not form a tree"),
        ("left.npy", [-1, -1], "do not form a tree"),
        ("right.npy", [7, -3], "do not form a tree"),
        ("input.npy", [0, 2], "unknown input"),
        ("cuts.npy", [np.nan, 0.5, 1], "a threshold is NaN"),
        ("cuts.npy", [10, 1, 0.5], "do not ascend"),
        ("values.npy", [np.inf] * 7, "not finite"),
        ("values.npy", [1], "does not match"),
        ("trees.npy", [[2, 1, 2], [0, 1, 1]], "does not exist"),
        ("rows.npy", [[1, 2, 3]], "sample rows"),
        ("base.npy", np.array([{}, {}]), "wrong type"),
    ],
)
def test_invalid_content_is_rejected(tmp_path, name, change, message):
    with pytest.raises(OwcError, match=message):
        load_model(write_edited_copy(VERSION_1, tmp_path, name, change))


def test_unknown_kind_suggests_an_upgrade(tmp_path):
    path = write_edited_copy(VERSION_1, tmp_path, "model.json", {"kind": "circuit"})
    with pytest.raises(OwcError, match=r"'circuit'.*Upgrade"):
        owc_embed.predict(path, np.zeros((1, 2)))


def test_byte_corruption_is_rejected_or_harmless(tmp_path):
    assert_corruption_is_rejected_or_harmless(VERSION_1, tmp_path, 7)


def test_oversized_archive_is_rejected(monkeypatch):
    monkeypatch.setattr(model_file, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(OwcError, match="limit"):
        load_model(VERSION_1)


def test_model_files_are_known_by_content_or_name(tmp_path):
    (tmp_path / "renamed").write_bytes(VERSION_1.read_bytes())
    (tmp_path / "model.json").write_text("{}")
    found = {name: is_model_file(tmp_path / name) for name in ("renamed", "absent.owc", "model.json", "absent")}
    assert found == {"renamed": True, "absent.owc": True, "model.json": False, "absent": False}
