"""Model files are detected by content, load without running code, and are rejected with a reason if corrupt."""

import json
import pickle
import re
import sys
import zipfile

import joblib
import numpy as np
import pytest
import skops.io

from owc_embed.common.errors import OwcError
from owc_embed.importers.load import import_estimator, import_file
from tests.importers.probing import assert_close, create_probe_rows, encode_training_rows
from tests.model_zoo import ZOO


def save_model(name, file_format, directory):
    """Save the zoo model `name` in `file_format`, under a file name without a suffix."""
    estimator = ZOO[name]()[0]
    path = directory / f"model.{file_format}"
    match file_format:
        case "skops":
            skops.io.dump(estimator, path)
        case "json" | "ubj":
            estimator.save_model(path)
        case "txt":
            getattr(estimator, "booster_", estimator).save_model(path)
        case "pickle":
            path.write_bytes(pickle.dumps(estimator))
        case "pickle0":
            path.write_bytes(pickle.dumps(estimator, 0))
        case _:
            joblib.dump(estimator, path)
    return path.rename(directory / "saved")


def assert_same_as_in_memory(loaded, name):
    estimator, x = ZOO[name]()
    in_memory = import_estimator(estimator)
    assert loaded.model.signature.inputs == in_memory.model.signature.inputs
    rows = create_probe_rows(in_memory.model, encode_training_rows(x, in_memory.model.signature), repeats=2)
    np.testing.assert_array_equal(loaded.model.predict(rows), in_memory.model.predict(rows))
    assert_close(loaded, rows, loaded.predict_reference(rows).outputs)


SAVED = {
    "skops": "nested_classifier histogram_from_dtype random_search target_log selector xgb_sentinel lgbm_scaled "
    "tree_categories extra_trees_categories",
    "json": "xgb_categories xgb_dart xgb_stopped_early xgb_vector_leaves xgb_logistic xgb_binary xgb_booster_softmax",
    "ubj": "xgb_categories xgb_forest_classifier xgb_vector_leaves xgb_pruned xgb_category_codes xgb_quantiles "
    "xgb_dart xgb_crossing_quantiles",
    "txt": "lgbm_categories lgbm_forest lgbm_stopped_early lgbm_binary lgbm_multiclass lgbm_one_versus_all lgbm_sqrt",
}


@pytest.mark.parametrize(
    ("file_format", "name"), [(file_format, name) for file_format in SAVED for name in SAVED[file_format].split()]
)
def test_files_load_without_trust(file_format, name, tmp_path):
    assert_same_as_in_memory(import_file(save_model(name, file_format, tmp_path)), name)


def test_lightgbm_text_accepts_crlf_line_endings(tmp_path):
    path = save_model("lgbm_categories", "txt", tmp_path)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert_same_as_in_memory(import_file(path), "lgbm_categories")


@pytest.mark.parametrize("file_format", ["pickle", "pickle0", "joblib", "z", "gz", "bz2", "xz", "lzma"])
def test_pickles_need_trust(file_format, tmp_path):
    path = save_model("tree", file_format, tmp_path)
    with pytest.raises(OwcError, match=r"runs code.*trust=True"):
        import_file(path)
    assert_same_as_in_memory(import_file(path, trust=True), "tree")


def test_a_skops_file_with_other_types_needs_trust(tmp_path):
    estimator = pickle.loads(pickle.dumps(ZOO["tree"]()[0]))
    estimator.helper_ = json.dumps
    skops.io.dump(estimator, path := tmp_path / "model.skops")
    with pytest.raises(OwcError, match=r"json\.dumps.*trust=True"):
        import_file(path)
    assert_same_as_in_memory(import_file(path, trust=True), "tree")


@pytest.mark.parametrize(
    ("name", "file_format"),
    [("tree", "skops"), ("tree", "joblib"), ("xgb", "json"), ("xgb", "ubj"), ("lgbm_categories", "txt")],
)
def test_truncated_files_are_rejected(name, file_format, tmp_path):
    path = save_model(name, file_format, tmp_path)
    content = path.read_bytes()
    for size in [*np.linspace(0, len(content) - 3, 30, dtype=int), *range(len(content) - 60, len(content) - 3, 6)]:
        path.write_bytes(content[:size])
        with pytest.raises(OwcError, match=r"corrupt|empty"):
            import_file(path, trust=True)


XGBOOST_FIELDS = "left_children right_children split_indices tree_info offsets sorted_idx size_leaf_vector num_class"
LIGHTGBM_FIELDS = "left_child right_child split_feature num_leaves cat_boundaries num_class max_feature_idx"


@pytest.mark.parametrize(
    ("name", "file_format", "field"),
    [("xgb_categories", "json", field) for field in XGBOOST_FIELDS.split()]
    + [("lgbm_categories", "txt", field) for field in LIGHTGBM_FIELDS.split()],
)
def test_out_of_range_index_is_rejected_before_the_library_loads_it(name, file_format, field, tmp_path):
    path = save_model(name, file_format, tmp_path)
    path.write_text(re.sub(rf'\b({field}(":[\["]|=))-?\d+', r"\g<1>99999", path.read_text(), count=1))
    with pytest.raises(OwcError, match="corrupt"):
        import_file(path)


def test_cyclic_tree_is_rejected(tmp_path):
    path = save_model("xgb", "json", tmp_path)
    path.write_text(path.read_text().replace('"left_children":[1,3,', '"left_children":[1,1,', 1))
    with pytest.raises(OwcError, match="do not form a tree"):
        import_file(path)


@pytest.mark.parametrize(
    ("content", "error", "message"),
    [
        (b"x,y\n1,2\n", OwcError, "not a model file"),
        (b'{"a": 1}', OwcError, "not a model from XGBoost"),
        (b"\x1c\0\0\0TFL3\0\0", OwcError, "TFLite"),
        (b"\x08\x09\x12\x08skl2onnx", OwcError, "ONNX model is corrupt|needs onnx"),
        (b"\x89HDF\r\n", OwcError, "corrupt|needs h5py"),
    ],
)
def test_invalid_file_content_is_diagnosed(content, error, message, tmp_path):
    (path := tmp_path / "model").write_bytes(content)
    with pytest.raises(error, match=message):
        import_file(path)


def test_unrelated_archive_and_missing_file_are_rejected(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "table.xlsx", "w") as archive:
        archive.writestr("sheet.xml", "")
    with pytest.raises(OwcError, match="not a model file"):
        import_file(path)
    with pytest.raises(OwcError, match="Cannot read"):
        import_file(tmp_path / "absent")


@pytest.mark.parametrize(("name", "file_format", "library"), [("xgb", "json", "xgboost"), ("lgbm", "txt", "lightgbm")])
def test_missing_library_is_named_with_its_extra(name, file_format, library, tmp_path, monkeypatch):
    path = save_model(name, file_format, tmp_path)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(OwcError, match=rf"{library}.*owc-embed\[boosting\]"):
        import_file(path)
