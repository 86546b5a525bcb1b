"""Every tree model in the zoo takes the same branches as its library."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from owc_embed.importers.load import import_estimator
from tests.importers.probing import assert_close, create_probe_rows, encode_training_rows, predict_with_library
from tests.model_zoo import FRAME, ZOO

pytestmark = pytest.mark.parametrize("name", ZOO)


@cache
def import_with_rows(name):
    estimator, x = ZOO[name]()
    imported = import_estimator(estimator)
    return imported, encode_training_rows(x, imported.model.signature)


def round_to_float32(x, name):
    """Round the measurements in `x` to float32, as the C receives them. Categories and sentinels are not rounded."""
    gain_is_category = name.startswith(("one_hot", "ordinal_strict", "histogram_category")) or "sparse" in name
    frame = pd.DataFrame(x).infer_objects() if isinstance(x, np.ndarray) else x.copy()
    for column in frame.select_dtypes("floating"):
        cells = frame[column].to_numpy(float)
        is_category = gain_is_category and np.isin(cells[~np.isnan(cells)], FRAME.gain).all()
        frame[column] = np.where(is_category | (cells == -999.9), cells, cells.astype(np.float32))
    return frame if isinstance(x, pd.DataFrame) else frame.to_numpy()


def test_agrees_with_the_library_on_training_data(name):
    estimator, x = ZOO[name]()
    imported, rows = import_with_rows(name)
    expected = predict_with_library(estimator, round_to_float32(x, name))
    if name == "xgb_booster_softmax":
        np.testing.assert_array_equal(imported.model.predict(rows).argmax(axis=1), expected[:, 0])
    elif name.endswith("booster_binary"):
        assert_close(imported, rows, np.hstack([1 - expected, expected]))
    else:
        assert_close(imported, rows, expected)


@pytest.mark.filterwarnings("error")
def test_agrees_with_the_source_model_at_every_threshold(name, capfd):
    imported, rows = import_with_rows(name)
    rows = create_probe_rows(imported.model, rows)
    capfd.readouterr()
    reference = imported.predict_reference(rows)
    assert capfd.readouterr() == ("", "")
    assert_close(imported, rows, reference.outputs)
    if imported.model.signature.labels:
        label_probabilities = reference.outputs[np.arange(len(rows)), reference.classes]
        np.testing.assert_allclose(label_probabilities, reference.outputs.max(axis=1))
    else:
        assert reference.classes is None


def test_satisfies_the_ir_invariants(name):
    model = import_with_rows(name)[0].model
    assert len(model.base) == len(model.signature.outputs)
    assert model.link.kind != "identity" or (model.link.scale, model.link.offset) == (None, None)
    for tree in model.trees:
        children = np.concatenate([tree.left, tree.right])
        assert sorted(children) == [*range(-len(tree.values), 0), *range(1, tree.split_count)] or not tree.split_count
        assert ((children < 0) | (children > np.tile(np.arange(tree.split_count), 2))).all()
        assert (tree.cuts < np.inf).all() and not np.signbit(tree.cuts[tree.cuts == 0]).any()
        assert all((np.diff(tree.get_thresholds(split)) > 0).all() for split in range(tree.split_count))
        assert ((tree.left_share > 0) & (tree.left_share < 1)).all()
        assert (tree.cuts.dtype, tree.left.dtype, tree.left_share.dtype) == (np.float32, np.int32, np.float32)
