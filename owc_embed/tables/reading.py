"""Reads CSV, TSV and workbook files as numbered rows of text."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from owc_embed.common.columns import format_names, match_columns
from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.files import read_file
from owc_embed.tables import cells
from owc_embed.tables.layout import LOOKAHEAD, MAX_CELLS, Record, build_table
from owc_embed.tables.table import ReadOptions, Table

MAX_TEXT_BYTES = 1 << 30
MAX_WORKBOOK_BYTES = 100 << 20

_SEPARATORS = "\t;|,"  # the comma is last, so that it loses ties: it is also a decimal mark
_WORKBOOK_MAGIC_BYTES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_table(table: object, options: ReadOptions | None = None) -> Table:
    """`table` is a path or a DataFrame."""
    if isinstance(table, pd.DataFrame):
        return Table.from_frame(table, options)
    if not isinstance(table, str | os.PathLike):
        raise OwcError(f"A table is a path or a pandas DataFrame, not a {type(table).__name__}.")
    path = Path(table)
    options = options or ReadOptions()
    _check_size(path, MAX_TEXT_BYTES, "a table")
    data = read_file(path)
    if data.startswith(_WORKBOOK_MAGIC_BYTES):
        _check_size(path, MAX_WORKBOOK_BYTES, "a workbook (save it as CSV)")
        return _read_workbook(data, path.name, options)
    if options.sheet is not None:
        raise OwcError(f"{format_option('sheet')} is for workbooks, and {path.name} is not one.")
    return _read_text(data, path.name, options)


def _check_size(path: Path, limit: int, description: str) -> None:
    if os.path.isfile(path) and path.stat().st_size > limit:  # noqa: PTH113 (Path.is_file can raise)
        raise OwcError(f"{path.name} is over {limit >> 20:,} MiB, the limit for {description}.")


def _read_text(data: bytes, source: str, options: ReadOptions) -> Table:
    encoding_message = (
        f"{source} is not {options.encoding.removesuffix('-sig')} text. Save it as CSV UTF-8, "
        f"or pass its {format_option('encoding')}, such as cp1252 or utf-16."
    )
    try:
        stream = io.TextIOWrapper(io.BytesIO(data), options.encoding, newline="")
    except LookupError as error:
        raise OwcError(f"Unknown encoding {options.encoding!r}. Try utf-8-sig, cp1252 or utf-16.") from error
    try:
        head = list(islice(stream, LOOKAHEAD))
        if any("\0" in line for line in head):
            raise OwcError(encoding_message)
        if head and (declared := re.fullmatch(r'"?sep=([\t;|, ])"?\s*', head[0])):  # Excel's hint
            separator = declared[1]
            head[0] = "\n"
        else:
            separator = max(_SEPARATORS, key=lambda candidate: _count_consistent_lines(head, candidate))
            separator = separator if _count_consistent_lines(head, separator) else ","
        records = _read_records(chain(head, stream), separator, source)
        return build_table(records, source, "line", options, "." if separator == "," else None)
    except UnicodeError as error:
        raise OwcError(encoding_message) from error


def _count_consistent_lines(lines: list[str], separator: str) -> int:
    """Returns the largest number of `lines` that `separator` splits into the same number of cells, at least 2."""
    try:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return 0
    return max((count for width, count in widths.items() if width > 1), default=0)


def _read_records(lines: Iterable[str], separator: str, source: str) -> Iterator[Record]:
    # Without `strict`, an unclosed quote would consume all following lines.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise OwcError(f"Cannot read line {line} of {source} ({error}). Check the quotes on it.") from error


def _read_workbook(data: bytes, source: str, options: ReadOptions) -> Table:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        name = _choose_sheet(book, source, options.sheet)
        supports_merges = not source.lower().endswith(".ods")
        sheet = book.get_sheet_by_name(name, load_merged_cells=supports_merges)
        last_row, last_column = sheet.end or (0, 0)
        if (last_row + 1) * (last_column + 1) > MAX_CELLS:
            raise OwcError(f"Sheet {name!r} of {source} spans over {MAX_CELLS:,} cells, the limit.")
        rows = sheet.to_python(skip_empty_area=False)
        merges = sheet.merged_cell_ranges if supports_merges else []
    except CalamineError as error:
        raise OwcError(f"Cannot read {source} as a workbook: {error}.") from error
    for (top, column), (bottom, _) in merges:  # a cell merged down several rows is the value of each
        if column <= last_column:
            for row in rows[top + 1 : bottom + 1]:
                row[column] = rows[top][column]
    records = ((number, [cells.format_cell(cell) for cell in row]) for number, row in enumerate(rows, 1))
    return build_table(records, f"{source} (sheet {name!r})", "row", options, ".")


def _choose_sheet(book: CalamineWorkbook, source: str, requested_name: str | None) -> str:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if requested_name is not None:
        if found := match_columns(str(requested_name), names):
            return names[found[0]]
        raise OwcError(f"There is no sheet {requested_name!r} in {source}. Its sheets are {format_names(names)}.")
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    filled = [name for name in visible if len(visible) == 1 or _has_data(book, name)]
    if len(filled) != 1:
        raise OwcError(f"Choose a sheet of {source} with {format_option('sheet')}: {format_names(filled or names)}.")
    return filled[0]


def _has_data(book: CalamineWorkbook, name: str) -> bool:
    """Tests whether the sheet `name` contains a number, which distinguishes data from notes."""
    rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=LOOKAHEAD)
    return any(cells.is_number(cells.format_cell(cell)) for row in rows for cell in row)
