"""The default target and features of `train --task fso`."""

from dataclasses import replace

import numpy as np

from owc_embed.common.columns import format_names
from owc_embed.common.errors import OwcError, format_option
from owc_embed.tables.missing_codes import detect_missing_codes, match_codes
from owc_embed.tables.table import Table
from owc_embed.tasks.channel_models.column_names import find_column_by_patterns
from owc_embed.tasks.channel_models.presets import Presets, find_preset_column
from owc_embed.tasks.fso.quantities import PAPER_READINGS, QUANTITIES

_MIN_READINGS = 3


def find_fso_presets(table: Table, has_targets: bool, has_features: bool) -> Presets:
    """Predicts RSSI from the paper's readings. Without an RSSI column, predicts log10 Cn² from all usable columns.

    `has_targets` and `has_features` are true if the caller named those columns.
    """
    targets = None
    if not has_targets:
        hint = f"Name the column with {format_option('predict')}."
        if (rssi_column := find_preset_column(["rssi"], table.names, hint)) is None:
            if (cn2_column := find_preset_column(["log(10)?cn2", "cn2"], table.names, hint)) is None:
                raise OwcError(f"Found no RSSI or Cn2 in {table.source}. {hint} It has {format_names(table.names)}.")
            table = _convert_to_logarithm(table, cn2_column)
            return Presets(table, [table.names[cn2_column]], select_features=False)
        targets = [table.names[rssi_column]]
    if has_features:
        return Presets(table, targets)
    features, missing_readings = _find_reading_columns(table)
    return Presets(table, targets, features, missing_readings=missing_readings)


def _convert_to_logarithm(table: Table, column: int) -> Table:
    """Returns `table` with the log10 of the Cn² `column`, unless its name shows that it is a logarithm already."""
    name = table.names[column]
    if name.strip().lower().startswith("log"):
        return table
    values = table.read_numbers(column)
    is_out_of_range = (values <= 0) | (values > QUANTITIES["cn2"].valid_range[1])
    logarithms = np.log10(values, out=values.copy(), where=~is_out_of_range)
    # Missing-value codes stay unchanged, so that the trainer detects and reports them.
    is_code = match_codes(logarithms, detect_missing_codes(logarithms))
    if len(invalid_rows := np.flatnonzero(is_out_of_range & ~is_code)):
        value = f"{values[invalid_rows[0]]:g}"
        raise OwcError(
            f"{value} on {table.format_location(int(invalid_rows[0]), column)} is not a valid Cn², which is near "
            f"1e-15. Pass {format_option('missing', value)} if it marks a missing value, or "
            f"{format_option('predict', name)} to use the column untransformed."
        )
    names = list(table.names)
    columns = list(table.columns)
    names[column] = f"log10 {name}"
    columns[column] = logarithms
    return replace(table, names=tuple(names), columns=tuple(columns))


def _find_reading_columns(table: Table) -> tuple[list[str], list[str]]:
    """Returns the column names of the paper's readings, and the keys of the readings that have no column.

    The water temperature substitutes for a missing air-sea difference.
    """
    hint = f"Name the columns with {format_option('features')}."

    def find_reading(key: str) -> int | None:
        index = find_column_by_patterns(QUANTITIES[key].name_patterns, table.names, hint, QUANTITIES[key].units)
        return find_reading("water") if index is None and key == "air-sea" else index

    indices = {key: find_reading(key) for key in PAPER_READINGS}
    missing = [key for key, index in indices.items() if index is None]
    if len(indices) - len(missing) < _MIN_READINGS:
        raise OwcError(
            f"Found no column for {', '.join(missing)} in {table.source}. {hint} It has {format_names(table.names)}."
        )
    return [table.names[index] for index in indices.values() if index is not None], missing
