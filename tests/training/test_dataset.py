import numpy as np
import pandas as pd
import pytest

from owc_embed.common.errors import OwcError
from owc_embed.tables.reading import open_table
from owc_embed.training.dataset import Feature, prepare_dataset

N = 20


def create_table(**columns):
    return open_table(pd.DataFrame({"x": np.arange(N), "y": np.arange(N) * 0.1, **columns}))


def test_unusable_columns_are_left_out_with_reasons():
    data = prepare_dataset(
        create_table(
            ID=np.arange(N),
            when=pd.date_range("2024-01-01", periods=N),
            clock=[f"15:08:{n:02}.5" for n in range(N)],
            timestamp=1.7e9 + np.arange(N),
            note=[f"run{n}" for n in range(N)],
            power=4.0,
            spare=None,
            sky=["fog", "rain"] * (N // 2),
        ),
        "Y",
    )
    assert data.features == (Feature("x"), Feature("sky", ("fog", "rain")))
    assert data.excluded_columns == {
        "looks like an identifier": ["ID"],
        "holds dates or times": ["when", "clock"],
        "looks like a timestamp": ["timestamp"],
        "looks like an identifier or a note": ["note"],
        "is constant": ["power"],
        "is empty": ["spare"],
    }


def test_rows_with_an_invalid_target_or_infinite_feature_are_dropped():
    data = prepare_dataset(
        create_table(y=[np.nan, -np.inf, *range(N - 2)], x=[0, 0, np.inf, 1e39, np.nan, *range(N - 5)]), "y"
    )
    assert data.dropped_lines == {
        "'y' is missing": [0],
        "'y' is infinite": [1],
        "'x' is infinite": [2],
        "'x' is too large for float32": [3],
    }
    assert data.rows.dtype == np.float32
    np.testing.assert_array_equal(data.rows[:2, 0], [np.nan, 0])


def test_spellings_of_one_category_merge():
    data = prepare_dataset(create_table(sky=["fog", "fog", "Fog ", None, "mW"] * 3 + ["MW"] * 5), "y", "sky")
    assert data.features[0].categories == ("MW", "fog", "mW")
    assert data.merged_spellings == {"sky": {"Fog": "fog"}}
    np.testing.assert_array_equal(data.rows[:5, 0], [1, 1, 1, np.nan, 2])


def test_text_cell_in_a_numeric_column_is_an_error():
    lanes = create_table(lane=[1, 2, 3, "verge"] * 5)
    with pytest.raises(OwcError, match=r"'verge' on row 3 .*`categorical='lane'`"):
        prepare_dataset(lanes, "y")
    assert prepare_dataset(lanes, "y", categorical="lane").features[1].categories == ("1", "2", "3", "verge")
    assert prepare_dataset(lanes, "y", "x").features == (Feature("x"),)


@pytest.mark.parametrize(
    ("values", "classify", "labels"),
    [(["b", "a"], False, ("a", "b")), ([64, 4], True, (4, 64)), ([0.75, 0.5], True, ("0.5", "0.75"))],
)
def test_class_labels_are_sorted(values, classify, labels):
    data = prepare_dataset(create_table(y=values * (N // 2)), "y", classify=classify)
    assert (data.labels, data.target_values[:2].tolist()) == (labels, [1, 0])


@pytest.mark.parametrize(
    ("columns", "arguments", "message"),
    [
        ({}, ("y", "x,y"), "both a feature"),
        ({}, ("x,y",), "No column"),
        ({}, ("y", None, (), True), "too many to be classes"),
        ({"y": 1}, ("y",), "nothing to learn"),
        ({"y": [1, 2] + [None] * (N - 2)}, ("y",), "needs 10 usable rows.*18, 'y' is missing"),
        ({"t": ["a", "b"] * 10}, ("y,t",), "several targets must all be numbers"),
        ({"t": "2024-01-02"}, ("y", "t"), "holds dates or times"),
    ],
)
def test_invalid_input_is_rejected(columns, arguments, message):
    with pytest.raises(OwcError, match=message):
        prepare_dataset(create_table(**columns), *arguments)


def test_duplicate_headers_matter_only_when_used():
    twins = open_table(pd.DataFrame(np.arange(4 * N).reshape(N, 4), columns=["a", "a", "b", "y"]))
    assert prepare_dataset(twins, "y", "b").features == (Feature("b"),)
    with pytest.raises(OwcError, match=r"column 1 .* column 2"):
        prepare_dataset(twins, "y")
