"""Equal numbers are one category, however a file or a DataFrame spells them."""

import numpy as np
import pandas as pd
import pytest

import owc_embed
from owc_embed.common.columns import normalize_category
from owc_embed.components.model.rows import encode_rows
from owc_embed.ir.signature import UNKNOWN_CATEGORY, Input, Signature


def create_signature(categories, **fields):
    return Signature((Input("order", categories),), ("loss",), None, **fields)


def create_frame(orders):
    order = np.resize(orders, 120)
    x = np.random.default_rng(0).uniform(size=len(order))
    return pd.DataFrame({"x": x, "order": order, "loss": 50 + x + 20 * (order.astype(float) == 16)})


@pytest.mark.parametrize(
    "spellings",
    [
        ("16", "16.0", "16.00", "016", "+16", "1.6E1", "16,0"),
        ("0", "-0.0", "0.000"),
        ("0.5", ".50", "0,5"),
        ("1e-07", "0.0000001"),
    ],
)
def test_equal_numbers_have_one_key(spellings):
    assert len(set(map(normalize_category, spellings))) == 1


def test_different_categories_keep_different_keys():
    words = ["1", "10", "-1", "1,1", "1,10", "1,200", "1.2", "1.2.0", "0E1", "0E2", "16QAM", "9" * 40, "9" * 39 + "8"]
    assert len(set(map(normalize_category, words))) == len(words)


def test_train_merges_spellings():
    frame = create_frame(["4", "4", "04", "16", "16", "16.0"])
    summary = owc_embed.train(frame, "loss", categorical="order", model="linear").summary
    assert summary["features"][1]["categories"] == ["16", "4"]
    assert summary["respelt"] == {"order": {"04": "4", "16.0": "16"}}


@pytest.mark.usefixtures("quick_checks")
def test_stored_model_of_a_float_column_accepts_integers(tmp_path):
    integers = create_frame([4, 16, 64])
    floats = integers.astype(float)
    integers.to_csv(tmp_path / "integers.csv", index=False)
    floats.to_csv(tmp_path / "floats.csv", index=False)
    model = tmp_path / "m.owc"
    owc_embed.train(tmp_path / "floats.csv", "loss", out=model, categorical="order", model="linear", report=False)
    compiled = owc_embed.compile(model)
    for rows in (integers, floats, floats.head(3), tmp_path / "integers.csv"):
        predicted = owc_embed.predict(model, rows)
        expected = floats.loss[: len(predicted)]
        assert not predicted.attrs["unseen"]
        np.testing.assert_allclose(np.ravel(predicted), expected, atol=1e-3)
        np.testing.assert_allclose(compiled.predict(rows), expected, atol=1e-3)
    for name in ("integers", "floats"):
        owc_embed.export(model, tmp_path / name, rows=tmp_path / f"{name}.csv", quantize="int8")
    assert (tmp_path / "integers/m.c").read_text() == (tmp_path / "floats/m.c").read_text()


def test_model_with_two_spellings_keeps_its_exact_matches():
    rows = pd.DataFrame({"order": ["16", "16.0", "16.00", "17"]})
    assert encode_rows(create_signature(("16", "16.0")), rows).ravel().tolist() == [0, 1, 0, UNKNOWN_CATEGORY]


@pytest.mark.parametrize("row_count", [2, 40])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fractional_categories(row_count, dtype):
    rows = pd.DataFrame({"order": np.resize([0.1, 1.234], row_count).astype(dtype)})
    assert encode_rows(create_signature(("0.10", "1.234")), rows).ravel().tolist() == [0, 1] * (row_count // 2)


@pytest.mark.parametrize("row_count", [1, 40])
def test_missing_code_matches_any_spelling(row_count):
    rows = pd.DataFrame({"order": ["-999.0"] * row_count})
    assert np.isnan(encode_rows(create_signature(("4", "16"), missing_words=("-999",)), rows)).all()
