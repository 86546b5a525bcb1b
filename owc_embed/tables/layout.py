"""Locates the header and the data rows among titles, units, blank rows and footnotes."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice, pairwise

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.columns import normalize_category, normalize_name
from owc_embed.common.errors import OwcError, format_option
from owc_embed.tables import cells
from owc_embed.tables.table import TEXT, ReadOptions, Table

MAX_COLUMNS = 2000
MAX_CELLS = 100_000_000
LOOKAHEAD = 300  # rows inspected to detect the layout

Record = tuple[int, list[str]]  # a line number and its cells

_CELLS_PER_BLOCK = 100_000
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum:?|summe:?|gesamt:?|mean:?|average:?", re.IGNORECASE)


def build_table(
    records: Iterator[Record], source: str, line_word: str, options: ReadOptions, decimal: str | None
) -> Table:
    """`line_word` is "line" or "row", for messages. `decimal` is the default decimal mark of the file format."""
    empty_rows: dict[int, int] = {}
    filled = _filter_empty_rows(records, empty_rows)
    requested_line = options.header_line
    head = [
        (line, _trim_row(row)) for line, row in islice((r for r in filled if r[0] >= (requested_line or 0)), LOOKAHEAD)
    ]
    if requested_line is not None and (not head or head[0][0] != requested_line):
        raise OwcError(
            f"{format_option('header_line')} is {requested_line}, "
            f"but {line_word} {requested_line} of {source} is empty."
        )
    if not head:
        raise OwcError(f"{source} is empty.")
    header_index = 0 if requested_line else _find_header_index([row for _, row in head])
    header_line, header = head[header_index]
    body = head[header_index + 1 :]
    numeric = _find_numeric_columns([row for _, row in body])
    if not requested_line and _is_data(header, numeric):
        raise OwcError(
            f"Found no header that names every column of {source}: {line_word} {header_line} holds numbers. "
            f"Add a row of names or, if that {line_word} is the header, "
            f"pass {format_option('header_line', header_line)}."
        )
    if len(header) > MAX_COLUMNS:
        raise OwcError(f"{source} has {len(header):,} columns; the limit is {MAX_COLUMNS:,}.")

    skipped: dict[str, list[int]] = defaultdict(list)
    for line, _ in head[:header_index]:
        skipped["above the header"].append(line)
    last_header_line = header_line
    if body and _is_units(body[0][1], numeric, options.missing_words):
        last_header_line = body.pop(0)[0]
        skipped["units"].append(last_header_line)
    rows = _filter_data_rows(chain(body, filled), header, numeric, skipped, options)
    lines, columns = _collect_columns(rows, len(header), source, line_word)
    if not len(lines):
        raise OwcError(f"{source} has a header, on {line_word} {header_line}, but no rows of data.")
    empty_lines = [line for line in empty_rows if line > last_header_line]
    if options.keep_empty_rows:  # a line without separators is a row only in a table of one column
        restored = [line for line in empty_lines if line < lines[-1] and (empty_rows[line] > 1 or len(header) == 1)]
        indices = np.searchsorted(lines, restored)
        lines = np.insert(lines, indices, restored)
        columns = tuple(np.insert(column, indices, "") for column in columns) if restored else columns
        empty_lines = np.setdiff1d(empty_lines, restored).astype(int).tolist()
    reported_lines = [line for line in empty_lines if line < lines[-1] or empty_rows[line]]
    # numpy.savetxt puts "# " before the header.
    names = tuple(" ".join(name.split()) for name in [header[0].removeprefix("# "), *header[1:]])
    return Table(source, names, columns, lines, line_word, options, decimal, dict(skipped), reported_lines)


def _filter_empty_rows(records: Iterator[Record], empty_rows: dict[int, int]) -> Iterator[Record]:
    """Yield the records that have content, and store the cell count of the others in `empty_rows`, by line."""
    for line, row in records:
        if any(map(str.strip, row)):
            yield line, row
        else:
            empty_rows[line] = len(row)


def _trim_row(row: list[str]) -> list[str]:
    row = [cell.strip() for cell in row]
    while row and not row[-1]:
        row.pop()
    return row


def _find_header_index(rows: Sequence[list[str]]) -> int:
    """Finds the first mostly filled row that is as wide as the data. Titles are narrow; group headings have gaps."""
    later = rows[len(rows) // 2 :]
    counts = Counter(map(len, later))
    width = max(counts, key=lambda n: (counts[n], n))
    used = {position for row in later for position, cell in enumerate(row[:width]) if cell}
    wide = (
        header_index
        for header_index, row in enumerate(rows)
        if len(row) >= width and 2 * sum(map(bool, row)) > len(used)
    )
    header_index = next(wide, 0)
    # In a narrow table, notes such as "Operator:,Ann" are as wide as the data.
    for row, following in pairwise(rows[header_index:]):
        header_follows = len(following) > len(row) and not any(map(cells.is_number, following))
        if not (header_follows or (len(row) <= 2 and row[0].endswith(":") and not row[-1].endswith(":"))):
            break
        header_index += 1
    return header_index


def _find_numeric_columns(rows: Sequence[list[str]]) -> list[int]:
    balance: Counter[int] = Counter()
    for row in rows:
        for position, cell in enumerate(row):
            if cell.casefold() not in cells.NUMERIC_MISSING_TOKENS:
                balance[position] += 1 if cells.is_number(cell) else -1
    return sorted(position for position, lead in balance.items() if lead >= 0)


def _find_text_cells(row: list[str], positions: list[int]) -> list[str]:
    texts = (row[position] for position in positions if position < len(row))
    return [text for text in texts if text.casefold() not in cells.NUMERIC_MISSING_TOKENS and not cells.is_number(text)]


def _is_data(row: list[str], numeric: list[int]) -> bool:
    """Tests whether `row` is data. The default pandas column names 0, 1, 2, ... count as a header."""
    is_default_header = [cell for cell in row if cell] == [str(n) for n in range(sum(map(bool, row)))]
    return any(map(cells.is_number, row)) and not _find_text_cells(row, numeric) and not is_default_header


def _is_units(row: list[str], numeric: list[int], missing_words: Collection[str]) -> bool:
    if all(cells.DASHES.fullmatch(cell) for cell in row if cell):
        return True
    if [cell for cell in row if cell] == [f"({number})" for number in range(1, max(len(row), 2) + 1)]:
        return True  # column numbers, not accounting negatives
    row = ["" if cell == "(1)" else cell for cell in row]  # the unit of a dimensionless quantity
    if any(map(cells.DATE_OR_TIME.fullmatch, row)):
        return False
    words = [
        line_word for line_word in _find_text_cells(row, numeric) if normalize_name(line_word) not in missing_words
    ]
    if (
        not words
        or any(map(cells.is_number, row))
        or any(line_word.casefold() in cells.BOOLEAN_VALUES for line_word in words)
    ):
        return False
    return len(numeric) > 1 or words[0][0] in "[("  # with one numeric column, a bare word may be a bad cell


def _filter_data_rows(
    records: Iterator[Record],
    header: list[str],
    numeric: list[int],
    skipped: dict[str, list[int]],
    options: ReadOptions,
) -> Iterator[Record]:
    """Yields the data rows. Summary and note rows are buffered, and skipped only if no data row follows them."""
    pending: list[tuple[str, Record]] = []
    seen_summary_word = False
    for record in records:
        line, row = record
        first = row[0].strip() or next(filter(None, map(str.strip, row)))
        if first[0].isdigit() and first not in header[:2]:  # fast path for most rows
            pass
        elif _trim_row(row) == header:
            skipped["the header again"].append(line)
            continue
        elif normalize_category(first) in options.categories or normalize_name(first) in options.missing_words:
            pass
        elif _SUMMARY.fullmatch(first) and not seen_summary_word:
            pending.append(("a summary", record))
            continue
        elif len(header) > 1 and numeric and _is_note(first, row):
            if first.startswith("#"):
                skipped["a comment"].append(line)
            else:
                pending.append(("a note below the data", record))
            continue
        if pending:
            seen_summary_word |= any(reason == "a summary" for reason, _ in pending)  # so it is a category here
            yield from (record for _, record in pending)
            pending.clear()
        yield record
    for reason, (line, _) in pending:
        skipped[reason].append(line)


def _is_note(first: str, row: list[str]) -> bool:
    if first.casefold() in cells.NUMERIC_MISSING_TOKENS or cells.is_number(first):
        return False
    is_single_cell = len(_trim_row(row)) == 1
    return first.startswith("# ") or (is_single_cell and (len(row) == 1 or first[0] == "#" or " " in first))


def _collect_columns(
    rows: Iterator[Record], width: int, source: str, line_word: str
) -> tuple[NDArray, tuple[NDArray, ...]]:
    lines: list[int] = []
    parts: list[list[NDArray]] = [[np.empty(0, TEXT)] for _ in range(width)]
    while block := list(islice(rows, _CELLS_PER_BLOCK // width)):
        for line, row in block:
            lines.append(line)
            if len(row) != width:
                if len(_trim_row(row)) > width:
                    raise OwcError(
                        f"There are {len(_trim_row(row))} cells on {line_word} {line} of {source}, but the "
                        f"header names {width}. Name every column, and quote a cell that contains the separator."
                    )
                row[:] = (row + [""] * width)[:width]  # some programs leave off empty cells at the end
        if len(lines) * width > MAX_CELLS:
            raise OwcError(f"{source} has over {MAX_CELLS:,} cells, the limit. Keep fewer rows or columns.")
        for part, column in zip(parts, zip(*(row for _, row in block), strict=True), strict=True):
            part.append(np.strings.strip(np.array(column, TEXT)))
    # Popping frees each column's blocks as soon as they are joined.
    return np.array(lines, np.int64), tuple(np.concatenate(parts.pop(0)) for _ in range(width))
