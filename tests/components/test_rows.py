import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from owc_embed.common.errors import OwcError
from owc_embed.components.model.rows import decode_outputs, encode_rows
from owc_embed.ir.signature import Input, Signature

MIXED = Signature((Input("Distance"), Input("Sky", ("fog", "rain"))), ("y",))
NUMERIC = Signature((Input("a"), Input("b")), ("y",))
# Small and large inputs use different code paths.
repeats = pytest.mark.parametrize("repeats", [1, 50])


def assert_rows(rows, expected):
    assert rows.dtype == np.float32
    assert rows.flags.c_contiguous
    np.testing.assert_array_equal(rows, np.array(expected, np.float32), strict=True)


@pytest.mark.parametrize(
    "data",
    [
        [2.5, "rain"],
        [["2.5", " RAIN"]],
        [2.5, "Rain."],  # normalised as in training
        np.array([2.5, 1]),
        {"sky": "rain", "distance": 2.5},
        [{"Sky": "rain", "Distance": 2.5}],
        pd.Series({"Sky": "rain", "Distance": 2.5}),
        np.array([("rain", 2.5)], [("Sky", "U4"), ("Distance", float)]),
    ],
)
def test_every_container_type_encodes_one_row(data):
    assert_rows(encode_rows(MIXED, data), [[2.5, 1]])


@repeats
@pytest.mark.parametrize(("text", "number"), [(object, float), ("category", "Float64"), ("string", "Int64")])
def test_frame_columns_are_matched_by_name(repeats, text, number):
    frame = pd.DataFrame({"sky ": ["Fog", "hail", None] * repeats, "other": "x", "Distance": [1, None, 3] * repeats})
    unseen = {}
    rows = encode_rows(MIXED, frame.astype({"sky ": text, "Distance": number}), unseen)
    assert_rows(rows, [[1, 0], [np.nan, -1], [3, np.nan]] * repeats)
    assert unseen == {"Sky": {"hail": repeats}}


@repeats
def test_unnamed_inputs_are_matched_by_index(repeats):
    frame = pd.DataFrame({"b": [1] * repeats, "a": 2.5})
    assert_rows(encode_rows(NUMERIC, frame), [[2.5, 1]] * repeats)
    assert_rows(encode_rows(Signature(NUMERIC.inputs, ("y",), named=False), frame), [[1, 2.5]] * repeats)


@repeats
def test_numeric_and_case_ambiguous_category_names(repeats):
    signature = Signature((Input("c", ("1", "2", "MW", "mW")),), ("y",))
    assert_rows(encode_rows(signature, pd.DataFrame({"c": [2.0] * repeats})), [[1]] * repeats)
    assert_rows(encode_rows(signature, [["mW"], ["mw"]] * repeats), [[3], [-1]] * repeats)
    with pytest.raises(OwcError, match="a category or its index"):
        encode_rows(signature, [2])


def test_files_and_empty_data(tmp_path):
    (tmp_path / "t.csv").write_text("Sky;Distance\nrain;2,5\n")
    assert_rows(encode_rows(MIXED, tmp_path / "t.csv"), [[2.5, 1]])
    assert encode_rows(MIXED, pd.DataFrame({"Sky": [], "Distance": []})).shape == (0, 2)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((4, 3)), r"shape \(4, 3\).*takes 2 values"),
        (None, "takes 2 values"),
        ([[1, 2], [3]], "differ in length"),
        (pd.DataFrame({"a": [1]}), "no column 'b'"),
        ([[1, 2], [3, "far"]], "'far' on row 1 .* 'b' is not a number"),
        (np.array([1j, 2]), "not a number"),
        (pd.DataFrame({"a": pd.to_datetime(["2024-01-01"]), "b": 1}), "not a number"),
    ],
)
def test_invalid_data_is_rejected(data, message):
    with pytest.raises(OwcError, match=message):
        encode_rows(NUMERIC, data)


@repeats
@pytest.mark.parametrize(
    ("input_spec", "value", "message"),
    [
        (Input("a"), np.inf, "outside the model's range"),
        (Input("a", low=0), -1, "outside the model's range"),
        (Input("a", low=-np.inf, high=np.inf), 1e39, "too large for float32"),
        (Input("a", accepts_missing=False), np.nan, "no missing values"),
        (Input("a", only=(1.0, 2.0)), 3, "accepts only 1.0, 2.0"),
        (Input("a", ("fog",), only=(0.0,)), "hail", "'hail' on row 0 .* accepts only 'fog'"),
    ],
)
def test_values_outside_the_domain(repeats, input_spec, value, message):
    with pytest.raises(OwcError, match=message):
        encode_rows(Signature((input_spec,), ("y",)), [[value]] * repeats)


def test_numeric_rows_do_not_import_pandas():
    script = (
        "import sys; from owc_embed.components.model.rows import *;"
        "encode_rows(Signature((Input('a'),), ('y',)), [1.0]); sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2]).returncode == 0


def test_decode_outputs():
    outputs = np.array([[0.5, 0.5], [0.1, 0.9]])
    classifier = Signature(NUMERIC.inputs, ("4", "16"), (4, 16))
    assert decode_outputs(classifier, outputs).tolist() == [4, 16]
    assert decode_outputs(classifier, outputs, np.array([1, 1])).tolist() == [16, 16]
    assert decode_outputs(NUMERIC, outputs[:, :1]).tolist() == [0.5, 0.1]
