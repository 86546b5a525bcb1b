"""Reads a channel's impulse response from a table with the columns `bin` and `h`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.columns import find_column, format_names, match_columns, normalize_name
from owc_embed.common.errors import OwcError
from owc_embed.tables.reading import open_table
from owc_embed.tables.table import ReadOptions, Table


def read_impulse_response(
    path: Path, row_filter: Mapping[str, str], options: ReadOptions | None = None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Returns the sorted bins and their values. `row_filter` selects one response, by `scenario` and `link`."""
    table = open_table(path, options)
    rows = np.arange(len(table.lines))
    for name in ("scenario", "link"):
        if name in row_filter or match_columns(name, table.names):
            rows = _select_rows(table, rows, name, row_filter.get(name))
    values = _read_numbers(table, rows, "h")
    bins = np.arange(len(rows), dtype=float) if len(table.names) == 1 else _read_numbers(table, rows, "bin")
    order = np.argsort(bins, kind="stable")
    if len(repeats := order[1:][np.diff(bins[order]) == 0]):
        raise OwcError(
            f"Bin {bins[repeats[0]]:g} is repeated on {table.line_word} {table.lines[rows[repeats[0]]]} of "
            f"{table.source}. Keep one response, or distinguish them in columns named scenario and link."
        )
    return bins[order], values[order]


def _select_rows(table: Table, rows: NDArray[np.int64], name: str, requested: str | None) -> NDArray[np.int64]:
    column = find_column(name, table.names, table.source)
    categories = table.read_categorical(column)
    cells = np.array([normalize_name(category) for category in categories.distinct])[categories.codes[rows]]
    _, first_indices = np.unique(cells, return_index=True)
    choices = [categories.distinct[categories.codes[rows[first]]] for first in sorted(first_indices)]
    if len(choices) > 1 and "" in choices:
        raise OwcError(
            f"The cell on {table.format_location(rows[np.argmax(cells == '')], column)} is empty. Fill it in."
        )
    if requested is None and len(choices) == 1:
        return rows
    if requested is None or normalize_name(requested) not in cells:
        problem = "is missing" if requested is None else f"is {requested!r}"
        raise OwcError(f"channel.{name} {problem}. For {table.source} it must be one of {format_names(choices)}.")
    return rows[cells == normalize_name(requested)]


def _read_numbers(table: Table, rows: NDArray[np.int64], name: str) -> NDArray[np.float64]:
    column = find_column(name, table.names, table.source)
    values = table.read_numbers(column)[rows]
    if not (is_finite := np.abs(values) < 1e100).all():
        raise OwcError(
            f"The response requires a finite number on {table.format_location(rows[is_finite.argmin()], column)}."
        )
    return values
