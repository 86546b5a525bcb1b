"""Reads a user's weather table and converts its units. A unit is never inferred from the values, except humidity's."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from owc_embed.common.columns import find_column, format_names
from owc_embed.common.errors import OwcError, format_option, format_suggestion
from owc_embed.common.schema import create_value_error, normalize_key
from owc_embed.tables.table import Table
from owc_embed.tables.times import find_time_columns
from owc_embed.tasks.channel_models.column_names import find_column_by_patterns, normalize_unit, split_name_and_unit
from owc_embed.tasks.fso.physics import Floats
from owc_embed.tasks.fso.quantities import QUANTITIES

Pairs = Mapping[str, str] | Iterable[str] | str | None  # {"wind": "mph"}, or "wind=mph"

_REQUIRED_READINGS = (("temperature",), ("humidity", "dew-point"), ("air-sea", "water", "cn2"))  # one of each group
_NONE = "none"


def read_weather(table: Table, column: Pairs = None, unit: Pairs = None) -> tuple[pd.DataFrame, list[str]]:
    """Returns the time columns and one column per quantity found, named by its key, and notes on how they were read."""
    user_columns = _parse_pairs("column", column)
    user_units = _parse_pairs("unit", unit)
    columns = _find_columns(table, user_columns)
    if unused := [key for key in user_units if key not in columns]:
        raise OwcError(
            f"{format_option('unit')} names {unused[0]}, but no column was found for it. "
            f"Add {format_option('column', f'{unused[0]}=NAME')}."
        )
    values = {key: table.read_numbers(index) for key, index in columns.items()}
    units = {
        key: _resolve_unit(key, table.names[index], user_units.get(key), values[key]) for key, index in columns.items()
    }
    if unknown := [key for key in units if units[key] is None]:
        hints = "".join(
            f"\n  {format_option('unit')} {key}={'|'.join(QUANTITIES[key].units)} for {table.names[columns[key]]!r}"
            for key in unknown
        )
        raise OwcError(f"{table.source} lacks these units. Put each in its header, as in 'Wind (m/s)', or pass{hints}")

    weather = {key: _convert_units(table, index, key, str(units[key]), values[key]) for key, index in columns.items()}
    notes = [f"Read {key} from {table.names[index]!r}, in {units[key]}." for key, index in columns.items()]
    notes += [
        f"Skipped {table.line_word}s {format_names(lines, 8)}: {reason}." for reason, lines in table.skipped.items()
    ]
    is_complete = ~np.isnan(list(weather.values())).any(axis=0)
    if not is_complete.any():
        raise OwcError(
            f"No row of {table.source} has all of {', '.join(columns)}. "
            f"Ignore a reading with {format_option('column', 'KEY=none')}."
        )
    if not is_complete.all():
        lines = format_names(table.lines[~is_complete].tolist(), 8)
        notes.append(f"Left out {(~is_complete).sum():,} of the rows for a missing reading: {table.line_word} {lines}.")
    times = {table.names[index]: table.get_raw_column(index) for index in find_time_columns(table)}
    return pd.DataFrame(times | weather)[is_complete].reset_index(drop=True), notes


def _parse_pairs(option: str, values: Pairs) -> dict[str, str]:
    if isinstance(values, Mapping):
        values = [f"{key}={value}" for key, value in values.items()]
    pairs = {}
    for item in [values] if isinstance(values, str) else values or ():
        key, _, value = str(item).partition("=")
        if (key := normalize_key(key).replace("_", "-")) not in QUANTITIES or not value.strip():
            hint = "" if key in QUANTITIES else format_suggestion(key, QUANTITIES)
            advice = f"{hint} The keys are {', '.join(QUANTITIES)}.".strip()
            raise OwcError(f"{format_option(option)} takes KEY=VALUE, not {item!r}. {advice}")
        if key in pairs:
            raise OwcError(f"{format_option(option)} names {key} twice.")
        pairs[key] = value.strip()
    return pairs


def _find_columns(table: Table, user_columns: Mapping[str, str]) -> dict[str, int]:
    columns = {key: find_column(name, table.names, table.source) for key, name in user_columns.items() if name != _NONE}
    unassigned_names = ["" if index in columns.values() else name for index, name in enumerate(table.names)]
    for key, quantity in QUANTITIES.items():
        if key not in user_columns:
            index = find_column_by_patterns(
                quantity.name_patterns,
                unassigned_names,
                f"Choose with {format_option('column', f'{key}=NAME')}.",
                quantity.units,
            )
            columns |= {} if index is None else {key: index}
    for keys in _REQUIRED_READINGS:
        if not columns.keys() & keys:
            raise OwcError(
                f"Found no column for {' or '.join(keys)} in {table.source}. "
                f"Name it with {format_option('column', f'{keys[0]}=NAME')}. "
                f"The columns are {format_names(table.names)}."
            )
    return {key: columns[key] for key in QUANTITIES if key in columns}


def _resolve_unit(key: str, heading: str, user_unit: str | None, values: Floats) -> str | None:
    known = {normalize_unit(unit): unit for unit in QUANTITIES[key].units}
    if user_unit is not None:
        if normalize_unit(user_unit) not in known:
            raise create_value_error(f"{format_option('unit')} {key}", f"one of {', '.join(known.values())}", user_unit)
        return known[normalize_unit(user_unit)]
    if key == "humidity":  # air is never below 1.05%; a cell such as 93% is parsed as 0.93 whatever the header says
        return "%" if (values > 1.05).any() else "fraction"
    if len(known) == 1:
        return next(iter(known.values()))
    return known.get(normalize_unit(split_name_and_unit(heading, QUANTITIES[key].units)[1] or ""))


def _convert_units(table: Table, column: int, key: str, unit: str, values: Floats) -> Floats:
    quantity = QUANTITIES[key]
    scale, offset = quantity.units[unit]
    low, high = quantity.valid_range
    converted = values * scale + offset
    if len(invalid_rows := np.flatnonzero((converted < low) | (converted > high))):
        value = f"{values[invalid_rows[0]]:g}"
        raise OwcError(
            f"{value} {unit} on {table.format_location(int(invalid_rows[0]), column)} is out of range: "
            f"{key} must be in [{low:g}, {high:g}] {next(iter(quantity.units))}. "
            f"Check the unit, or pass {format_option('missing', value)}."
        )
    return converted
