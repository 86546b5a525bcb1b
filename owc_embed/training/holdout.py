"""Resolves the split options to splitters, and to the columns that they use."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.columns import find_columns, format_names, normalize_name
from owc_embed.common.errors import OwcError, create_choice_error, format_option
from owc_embed.tables.table import Table
from owc_embed.tables.times import find_time_columns, read_times
from owc_embed.training.dataset import Names
from owc_embed.training.splits import Splitter, split_by_group, split_by_period, split_latest, split_randomly

SPLITS = ("random", "time", "group")


@dataclass(frozen=True)
class Holdout:
    outer: Splitter
    inner: Splitter  # for the validation splits within the training rows
    description: str  # completes "rows held out …"
    columns: tuple[str, ...] = ()  # excluded from the default features
    temporal: Holdout | None = None  # a split by time, whose error is also reported
    time_problem: str | None = None  # why `temporal` is None although the table has a time column


def create_holdout(
    table: Table,
    split: str | None = None,
    time: Names | None = None,
    group: Names | None = None,
    gap: float | None = None,
) -> Holdout:
    is_grouped = group is not None or gap is not None
    kind = ("group" if is_grouped else "random") if split is None else str(split).lower()
    if kind not in SPLITS:
        raise create_choice_error("split", split, SPLITS)
    if is_grouped != (kind == "group"):
        raise OwcError(
            f"{format_option('split', 'group')} requires {format_option('group')} or {format_option('gap')}, "
            "and no other split takes them."
        )
    times = None
    temporal = None
    problem = None
    try:
        columns = find_time_columns(table) if time is None else find_columns(time, table.names, table.source)
        if columns:
            times = read_times(table, columns)
            names = tuple(table.names[column] for column in columns)
            description = f"as the latest by {format_names(names)}"
            temporal = Holdout(partial(split_latest, times), partial(split_by_period, times), description, names)
    except OwcError as error:
        if time is not None or kind == "time" or gap is not None:
            raise
        problem = str(error)
    if temporal is None and (kind == "time" or gap is not None):
        raise OwcError(f"Found no column of times in {table.source}. Name one with {format_option('time')}.")
    if kind == "time" and temporal:
        return temporal
    time_column_names = temporal.columns if temporal else ()
    if kind == "random":
        return Holdout(split_randomly, split_randomly, "at random", time_column_names, temporal, problem)

    columns = find_columns(group or (), table.names, table.source)
    keys = [_compute_group_keys(table, column) for column in columns]
    names = tuple(table.names[column] for column in columns)
    if gap is not None and times is not None:
        timestamps, timestamp_indices = np.unique(times, return_inverse=True)
        keys.append(np.cumsum(np.diff(timestamps, prepend=timestamps[0]) > gap)[timestamp_indices])
    if not keys:
        raise OwcError(f"{format_option('group')} names no column.")
    distinct, groups = np.unique(np.column_stack(keys), axis=0, return_inverse=True)
    if len(distinct) == len(groups) > 1:
        hint = (
            f"Increase {format_option('gap')}, which is in seconds"
            if gap
            else f"Pass a {format_option('group')} whose values repeat"
        )
        raise OwcError(f"Every row would be a group of its own, which is only a random split. {hint}.")
    splitter = partial(split_by_group, groups.ravel())
    rules = [f"by {format_names(names)}"] * bool(names) + ([f"between pauses of over {gap:g} s"] if gap else [])
    return Holdout(
        splitter, splitter, f"in whole groups {' and '.join(rules)}", time_column_names + names, temporal, problem
    )


def _compute_group_keys(table: Table, column: int) -> NDArray[np.intp]:
    """Returns a group index per row. Case and spacing are ignored, and missing values form one group."""
    if table.has_numbers(column):
        return np.unique(table.read_numbers(column), return_inverse=True)[1]
    categorical = table.read_categorical(column)
    return np.unique([normalize_name(word) for word in categorical.distinct], return_inverse=True)[1][categorical.codes]
