"""Detects and parses the time column of a table."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from owc_embed.common.columns import format_names, normalize_name
from owc_embed.common.errors import OwcError, format_option
from owc_embed.tables import cells
from owc_embed.tables.table import Table

_SECONDS_PER_DAY = 86_400
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([ap]m)?", re.IGNORECASE)
_TIME_NAME = re.compile(r"(.*[ _])?(time|timestamp|day|date|datetime|epoch)([ _].*)?")
_NUMERIC_DATE = re.compile(r"^(\d{4}|\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d?)(?:[T, -]+(.+))?$")
_MONTH = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_MAX_PLAUSIBLE_SPAN = 20 * 365 * _SECONDS_PER_DAY  # exceeded when days are misread as years
_MAX_BACKWARD_FRACTION = 0.05  # of the rows; with more backward steps, clock times count as unordered


def has_times(table: Table, column: int) -> bool:
    sample = table.sample_cells(column)
    timed = table.columns[column].dtype.kind in "mM"
    return timed or 2 * sum(bool(cells.DATE_OR_TIME.fullmatch(text)) for text in sample) > len(sample)


def is_timestamp(name: str, numbers: NDArray[np.float64]) -> bool:
    """Tests whether a numeric column called `name` holds times. `numbers` must not contain NaN."""
    if not _TIME_NAME.fullmatch(normalize_name(name)) or not len(numbers):
        return False
    counts_up = (numbers[1:] >= numbers[:-1]).all() and 2 * len(np.unique(numbers)) > len(numbers)
    # Seconds since 1970, or a spreadsheet's days since 1900.
    return bool(counts_up or numbers.min() > 1e9 or 30_000 < numbers.min() <= numbers.max() < 60_000)


def find_time_columns(table: Table) -> list[int]:
    """Returns the first time column and, if it holds only dates, the first column of clock times."""
    timed = [column for column in range(len(table.names)) if has_times(table, column)]
    clocks = [column for column in timed if _is_clock(table, column)]
    dates = [column for column in timed if column not in clocks]
    if dates and any(re.search(r"[1-9]\d?:\d|:0?[1-9]", text) for text in table.sample_cells(dates[0])):
        return dates[:1]
    for column, name in enumerate(table.names):
        if not timed and _TIME_NAME.fullmatch(normalize_name(name)) and table.has_numbers(column):
            numbers = table.read_numbers(column)
            if is_timestamp(name, numbers[np.isfinite(numbers)]):
                return [column]
    return dates[:1] + clocks[:1]


def read_times(table: Table, columns: list[int]) -> NDArray[np.float64]:
    """Returns each row's time in seconds, or in a numeric column's own unit.

    A date column and a clock column are added. A missing time is copied from the previous row, or else the next.
    """
    kinds = sorted(_is_clock(table, column) for column in columns if has_times(table, column))
    if len(columns) > 1 and (len(columns), kinds) != (2, [False, True]):
        raise OwcError(
            f"{format_option('time')} takes one column, or one of dates and one of clock times. "
            f"Join {format_names([table.names[column] for column in columns])} in one, written as 2024-12-31 14:05."
        )
    times = np.sum([_read_seconds(table, column) for column in columns], axis=0)
    if not np.isfinite(times).any():
        raise OwcError(f"{table.names[columns[0]]!r} holds no times.")
    times = pd.Series(np.where(np.isfinite(times), times, np.nan)).ffill().bfill().to_numpy()
    if len(times) > 1 and not np.ptp(times):
        raise OwcError(
            f"All rows have the same {table.names[columns[0]]!r}. Name another column with {format_option('time')}."
        )
    steps_back = np.diff(times, prepend=times[0]) < -60
    if (
        len(columns) == 1
        and _is_clock(table, columns[0])
        and steps_back.sum() <= 1 + _MAX_BACKWARD_FRACTION * len(times)
    ):
        return times + _SECONDS_PER_DAY * np.cumsum(steps_back)  # the log continues past midnight
    return times


def _is_clock(table: Table, column: int) -> bool:
    sample = table.sample_cells(column)
    return table.columns[column].dtype.kind == "m" or 2 * sum(bool(_CLOCK.fullmatch(text)) for text in sample) > len(
        sample
    )


def _read_seconds(table: Table, column: int) -> NDArray[np.float64]:
    if (values := table.columns[column]).dtype.kind in "mM":
        return (values - values.dtype.type(0, "s")) / np.timedelta64(1, "s")
    if not has_times(table, column) and table.has_numbers(column):
        return table.read_numbers(column)
    categorical = table.read_categorical(column)
    texts = pd.Series(categorical.distinct).mask(lambda texts: texts.str.casefold().isin(cells.NUMERIC_MISSING_TOKENS))
    interpretations = [_parse_clock_times(texts)] if _is_clock(table, column) else _parse_dates(texts)
    unparsed = [np.flatnonzero(np.isnan(seconds) & texts.notna()) for seconds in interpretations]
    if not (
        valid := [
            seconds[categorical.codes] for seconds, bad in zip(interpretations, unparsed, strict=True) if not len(bad)
        ]
    ):
        first = min(unparsed, key=len)[0]
        location = table.format_location(int((categorical.codes == first).argmax()), column)
        raise OwcError(f"{texts[first][:60]!r} on {location} is not a time like the others.")
    # The interpretation that orders the rows decides between day-first, month-first and year-first.
    in_order = [seconds for seconds in valid if not (np.diff(seconds) < 0).any() or not (np.diff(seconds) > 0).any()]
    valid = [seconds for seconds in valid if _compute_span(seconds) < _MAX_PLAUSIBLE_SPAN] or valid
    if not in_order and any((np.argsort(other) != np.argsort(valid[0])).any() for other in valid):
        raise OwcError(
            f"The dates in {table.names[column]!r} could be day-first or month-first"
            f"{', or year-first' * (len(interpretations) > 2)}. Write them as 2024-12-31."
        )
    return min(in_order or valid, key=_compute_span)


def _compute_span(seconds: NDArray[np.float64]) -> float:
    return float(np.nanmax(seconds) - np.nanmin(seconds))


def _parse_clock_times(texts: pd.Series) -> NDArray[np.float64]:
    parts = texts.str.extract(rf"^{_CLOCK.pattern}$", re.IGNORECASE)
    hours = parts[0].astype(float)
    minutes = parts[1].astype(float)
    hours = hours.where(parts[3].isna(), hours % 12 + 12 * (parts[3].fillna("").str.lower() == "pm"))
    return (3600 * hours + 60 * minutes + parts[2].fillna("0").str.replace(",", ".").astype(float)).to_numpy()


def _parse_dates(texts: pd.Series) -> list[NDArray[np.float64]]:
    """Returns the seconds for each possible order of day, month and year."""

    def parse_with_format(written: pd.Series, date_format: str) -> NDArray[np.float64]:
        timestamps = pd.to_datetime(written, format=date_format, errors="coerce", utc=True)
        return (timestamps - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()

    standard = parse_with_format(texts, "ISO8601")
    if not np.isnan(standard[texts.notna()]).any():
        return [standard]
    parts = texts.str.extract(_NUMERIC_DATE)
    if parts[0].isna().all():
        named = texts.str.contains(_MONTH, na=False)  # for numeric dates, "mixed" would guess the order per cell
        return [parse_with_format(texts.where(named), "mixed") if named.any() else standard]
    dates = parts[0] + " " + parts[1] + " " + parts[2]
    clock = _parse_clock_times(parts[3].fillna("0:00").str.replace(r" ?(UTC|GMT|Z)$", "", regex=True))
    if parts[0].str.len().max() == 4:
        return [np.where(np.isnan(standard), parse_with_format(dates, "%Y %m %d") + clock, standard)]
    if parts[2].str.len().max() == 4:
        return [parse_with_format(dates, date_format) + clock for date_format in ("%d %m %Y", "%m %d %Y")]
    return [parse_with_format(dates, date_format) + clock for date_format in ("%d %m %y", "%m %d %y", "%y %m %d")]
