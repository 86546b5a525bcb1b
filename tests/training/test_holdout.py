import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from owc_embed import OwcError
from owc_embed.tables.table import Table
from owc_embed.training.dataset import prepare_dataset
from owc_embed.training.holdout import create_holdout

TIMESTAMPS = pd.date_range("2024-02-27 21:00:01", periods=40, freq="9h")
SHUFFLED = np.random.default_rng(0).permutation(40)


def create_table(**columns):
    size = len(next(iter(columns.values())))
    return Table.from_frame(pd.DataFrame({"x": np.arange(size) % 7, "y": np.arange(size) * 1.5} | columns))


def split_table(table, fraction=0.25, seed=0, **options):
    return create_holdout(table, **options).outer(prepare_dataset(table, "y"), fraction, seed)


@pytest.mark.parametrize(
    "format_times",
    [
        lambda timestamps: {"when": timestamps},
        lambda timestamps: {"when": timestamps.tz_localize("Asia/Tokyo")},
        lambda timestamps: {"when": timestamps.strftime("%Y-%m-%dT%H:%M:%S+01:00")},
        lambda timestamps: {"when": timestamps.strftime("%Y/%m/%d %H:%M")},
        lambda timestamps: {"when": timestamps.strftime("%d.%m.%Y %H:%M")},
        lambda timestamps: {"when": timestamps.strftime("%m/%d/%Y %I:%M %p")},
        lambda timestamps: {"when": timestamps.strftime("%m/%d/%y %H:%M")},
        lambda timestamps: {"when": timestamps.strftime("%d.%m.%y %H:%M")},
        lambda timestamps: {"when": timestamps.strftime("%y-%m-%d %H:%M")},
        lambda timestamps: {"when": timestamps.strftime("%Y-%m-%d %I:%M %p")},
        lambda timestamps: {"when": timestamps.strftime("%Y-%m-%d %H:%M:%S,123 UTC")},
        lambda timestamps: {"when": timestamps.strftime("%d %b %Y %H:%M")},
        lambda timestamps: {"clock": timestamps.strftime("%I:%M %p"), "day": timestamps.strftime("%d/%m/%Y")},
        lambda timestamps: {"Timestamp": (timestamps - pd.Timestamp(0)).total_seconds()},
    ],
)
def test_time_split_handles_every_date_format_and_row_order(format_times):
    assert sorted(SHUFFLED[split_table(create_table(**format_times(TIMESTAMPS[SHUFFLED])), split="time")]) == list(
        range(30, 40)
    )


def test_clock_wraps_at_midnight_and_missing_times_are_forward_filled():
    clock = pd.date_range("2024-01-01 23:30", periods=40, freq="61s").strftime("%H:%M:%S,5").tolist()
    clock[35] = ""
    assert np.flatnonzero(split_table(create_table(Time=clock), split="time")).tolist() == list(range(30, 40))


def test_ambiguous_dates_are_resolved_by_row_order_or_rejected():
    dates = pd.Series([f"{day}/{month}/2024" for month in range(1, 5) for day in range(1, 11)])
    assert np.flatnonzero(split_table(create_table(date=dates), split="time")).tolist() == list(range(30, 40))
    shuffled = create_table(date=dates[SHUFFLED].tolist())
    assert "day-first or month-first" in create_holdout(shuffled).time_problem
    with pytest.raises(OwcError, match="day-first or month-first"):
        create_holdout(shuffled, "time")


def test_constant_time_column_is_rejected():
    with pytest.raises(OwcError, match="same 'day'"):
        create_holdout(create_table(day=["2024-03-01"] * 20), "time")


def test_unknown_date_format_is_rejected():
    with pytest.raises(OwcError, match="is not a time"):
        create_holdout(create_table(when=TIMESTAMPS.strftime("%H:%M %d/%m/%Y")), time="when")


@given(st.lists(st.integers(0, 6), min_size=12).filter(lambda groups: len(set(groups)) > 1), st.floats(0.01, 0.9))
def test_no_group_or_timestamp_is_in_both_subsets(groups, fraction):
    table = create_table(run=groups)
    groups = np.array(groups)
    for options in ({"group": "run"}, {"split": "time", "time": "run"}):
        holdout = create_holdout(table, **options)
        for splitter in (holdout.outer, holdout.inner):
            validation_mask = splitter(prepare_dataset(table, "y"), fraction, 1)
            assert 0 < validation_mask.sum() < len(validation_mask) and not set(groups[validation_mask]) & set(
                groups[~validation_mask]
            )


def test_time_gaps_define_groups():
    seconds = np.arange(40) + 100 * (np.arange(40) // 10)
    assert split_table(create_table(time=seconds), gap=30).reshape(4, 10).sum(axis=1).tolist().count(10) == 1


def test_time_split_keeps_a_training_row_of_every_class():
    table = create_table(when=TIMESTAMPS, kind=["a", "b"] * 18 + ["c"] * 4)
    validation_mask = create_holdout(table, "time").outer(prepare_dataset(table, "kind"), 0.25, 0)
    assert np.flatnonzero(~validation_mask[30:]).tolist() == [6]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "tiem"}, "Unknown split 'tiem'. Did you mean 'time'"),
        ({"time": "x,y"}, "takes one column"),  # such as month and day, whose sum is no time
        ({"split": "time"}, "no column of times"),
        ({"split": "group"}, "requires `group`"),
        ({"group": "sight"}, "Did you mean 'site'"),
        ({"group": "site"}, "too few groups"),
        ({"group": "y"}, "group of its own"),
        ({"time": "site"}, "'roof' on row 0 .* is not a time"),
    ],
)
def test_invalid_input_is_rejected(options, message):
    with pytest.raises(OwcError, match=message):
        split_table(create_table(site=["roof", "Roof "] * 10), **options)
