"""Reads a capture from delimited text, such as an oscilloscope's CSV with its preamble and time column."""

import csv
import math
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.parallel import ProgressCallback
from owc_embed.waveforms.capture import (
    SI_PREFIXES,
    TIME_STRIDE,
    Capture,
    Column,
    FloatArray,
    Spool,
    find_stated_rate,
    fit_sample_rate,
    select_columns,
)
from owc_embed.waveforms.options import CaptureOptions

_HEAD_LINES = 1000  # the preamble must be shorter than half of this
_MIN_DATA_LINES = 8  # consecutive numeric lines that end the preamble
_BLOCK_CHARACTERS = 1 << 21
_SEPARATORS = ("\t", ";", "|", ",", " ")  # the comma is also a decimal mark, so it loses to those before it
_QUANTITY = re.compile(r"\s*([-+]?[\d.]+(?:[eE][-+]?\d+)?)\s*([pnuµμ\ufffdmkKMG]?)(?:s|Hz|Sa?/s|SPS)?\s*")
_UNIT = r"([pnuµμ\ufffdmk]?)(?:[VAWs]|[Vv]olts?|sec)"
_FORMATTED_NUMBER = re.compile(rf"(\()?([-+]?[\d.]+(?:[eE][-+]?\d+)?)\s*(?:{_UNIT})?(?(1)\))")
_UNIT_AFTER_NUMBER = re.compile(rf"(?<=\d)\s*({_UNIT})(?!\w)")


@dataclass(frozen=True)
class _Dialect:
    separator: str
    decimal: str

    def normalize_line(self, line: str) -> str:
        return line.replace(self.decimal, ".").replace("−", "-")

    def split_line(self, line: str) -> list[str]:
        line = self.normalize_line(line)
        with suppress(csv.Error):
            if self.separator != " ":
                return next(csv.reader([line], delimiter=self.separator, skipinitialspace=True), [])
        return _UNIT_AFTER_NUMBER.sub(r"\1", line).split()


@dataclass(frozen=True)
class _Layout:
    dialect: _Dialect
    first_line: int  # the index of the first line of samples
    positions: tuple[int, ...]  # of the numeric cells in such a line
    unit_positions: frozenset[int]  # of those that end in a unit


def read_text_capture(path: Path, options: CaptureOptions, spool: Spool, progress: ProgressCallback) -> Capture:
    """Parses the signal's column into `spool`."""
    source = path.name
    try:
        file = path.open(encoding=options.encoding, errors="replace")  # only the preamble has more than ASCII
    except LookupError as error:
        raise OwcError(f"Unknown encoding {options.encoding!r}. Try utf-8-sig, cp1252 or utf-16.") from error
    with file:
        head = list(islice(iter(lambda: file.readline(_BLOCK_CHARACTERS), ""), _HEAD_LINES))
        layout = _detect_layout(head, options.decimal, source)
        rows = [layout.dialect.split_line(line) for line in head]
        values = np.array([cells for row in rows[layout.first_line :] if (cells := _parse_row(row, layout.positions))])
        names = _name_columns(rows[: layout.first_line], layout.positions)
        signal_index, time_index = select_columns(names, list(values.T), options.column, source)
        _check_not_time(values[:, signal_index], rows, layout, names[signal_index], source)
        time_index = None if options.sample_rate else time_index
        positions = [layout.positions[index] for index in (signal_index, time_index) if index is not None]
        times = []
        for block in _parse_blocks(file, head, layout, positions, source):
            times.append(block[-spool.length % TIME_STRIDE :: TIME_STRIDE, -1].copy())
            spool.append_samples(block[:, 0])
            progress("Reading", os.lseek(file.fileno(), 0, os.SEEK_CUR), path.stat().st_size)
    if time_index is None:
        if layout.dialect.separator == " ":  # the preamble's names contain spaces
            rows = [re.split("[,;\t]", line) for line in head]
        rate = find_stated_rate(_parse_metadata(rows[: layout.first_line + _MIN_DATA_LINES]))
    else:
        is_in_seconds = layout.positions[time_index] in layout.unit_positions
        rate = fit_sample_rate(np.concatenate(times), names[time_index], source, is_in_seconds=is_in_seconds)
    return Capture(source, Column(names[signal_index], spool.length, spool.read_slice), rate)


def _detect_layout(head: list[str], decimal: str | None, source: str) -> _Layout:
    """Takes the first separator that gives a run of lines with numbers in the cells in which most lines have them."""
    for separator in _SEPARATORS:
        is_used = sum(separator in line for line in head) > len(head) / 4
        if separator == decimal or not (is_used or separator == " "):
            continue
        dialect = _Dialect(separator, decimal or ("." if separator == "," else ","))
        rows = [dialect.split_line(line) for line in head]
        patterns = Counter(tuple(index for index in range(len(row)) if _parse_row(row, [index])) for row in rows)
        del patterns[()]
        for positions, _ in patterns.most_common(1):
            data_lines = [index for index, row in enumerate(rows) if "".join(row).strip()]
            flags = "".join("1" if _parse_row(rows[index], positions) else "0" for index in data_lines)
            if (run_start := flags.find("1" * _MIN_DATA_LINES)) >= 0:
                first_line = data_lines[run_start]
                cells = (
                    (index, row[index])
                    for row in rows[first_line:]
                    if _parse_row(row, positions)
                    for index in positions
                )
                units = (index for index, cell in cells if _UNIT_AFTER_NUMBER.search(cell))
                return _Layout(dialect, first_line, positions, frozenset(units))
    raise OwcError(
        f"Found no columns of numbers in the first {_HEAD_LINES:,} lines of {source}. If it is text, check its "
        f"{format_option('encoding')} and {format_option('decimal')}."
    )


def _check_not_time(signal: FloatArray, rows: list[list[str]], layout: _Layout, name: str, source: str) -> None:
    """Raises if `signal` is a linear ramp that was selected only because a later cell is empty or not a number."""
    cells = rows[layout.first_line][layout.positions[-1] + 1 :]
    span = signal[-1] - signal[0]
    if cells and np.abs(signal - np.linspace(signal[0], signal[-1], len(signal))).max() < 0.05 * span:
        raise OwcError(
            f"{source} has no signal: {name!r} is a time or an index, and the cell after the numbers on line "
            f"{layout.first_line + 1:,} is {repr(cells[0][:60]) if cells[0].strip() else 'empty'}."
        )


def _parse_cell(cell: str) -> float:
    """Parentheses negate a number, and the SI prefix of its unit scales it. Raises ValueError for other text."""
    if not (match := _FORMATTED_NUMBER.fullmatch(cell.strip())):
        return float(cell)
    parenthesis, number, prefix = match.groups("")
    return float(f"-{number}" if parenthesis else number) * SI_PREFIXES[prefix]


def _parse_row(cells: list[str], positions: tuple[int, ...] | list[int]) -> list[float] | None:
    """Returns None unless `cells` has a finite number at each of `positions`."""
    try:
        values = [_parse_cell(cells[position]) for position in positions]
    except ValueError, IndexError:
        return None
    return values if all(map(math.isfinite, values)) else None


def _name_columns(preamble: list[list[str]], positions: tuple[int, ...]) -> list[str]:
    """Takes the names from the last line that spans all columns, or joins it to the one before if it has units."""
    rows = [row for row in preamble if "".join(row).strip() and not _parse_row(row, positions[:1])][-2:]
    rows = [row for row in rows if len(row) > max(positions)]
    is_unit_row = bool(rows) and re.fullmatch(
        r"\s*([(\[].*[)\]]|sequence|seconds?|.?s|volts?|.?v)\s*", rows[-1][positions[0]], re.IGNORECASE
    )
    rows = rows if is_unit_row else rows[-1:]
    return [
        " ".join(row[position].strip() for row in rows).strip() or f"column {position + 1}" for position in positions
    ]


def _parse_metadata(rows: list[list[str]]) -> dict[str, float]:
    """Pairs each name with the quantity after its colon or equals sign, or in the next cell, or in the cell below."""
    metadata: dict[str, float] = {}
    for row, next_row in zip(rows, [*rows[1:], []], strict=True):
        for index, cell in enumerate(row):
            name, *texts = re.split("[:=]", cell, maxsplit=1)
            for text in (*texts, *row[index + 1 : index + 2], *next_row[index : index + 1]):
                if (quantity := _QUANTITY.fullmatch(text)) and (number := _parse_row([quantity[1]], [0])):
                    metadata.setdefault(name, number[0] * SI_PREFIXES[quantity[2]])
    return metadata


def _parse_blocks(
    file: TextIO, head: list[str], layout: _Layout, positions: list[int], source: str
) -> Iterator[FloatArray]:
    """Yields the cells at `positions` as (rows, positions). Skips empty lines, and text after the last sample."""
    dialect = layout.dialect
    lines = head[layout.first_line :]
    line_number = layout.first_line + 1
    pending_error = None  # raised if a sample follows
    while lines:
        block = None if layout.unit_positions else _parse_regular_lines(lines, dialect, positions)
        if block is None or pending_error:
            rows = []
            for number, line in enumerate(lines, line_number):
                cells = dialect.split_line(line)
                if row := _parse_row(cells, positions):
                    if pending_error:
                        raise pending_error
                    rows.append(row)
                elif "".join(cells).strip() and not pending_error:
                    pending_error = OwcError(f"Line {number:,} of {source} has no valid sample: {line.strip()[:60]!r}.")
            block = np.reshape(rows, (-1, len(positions)))
        yield block
        line_number += len(lines)
        lines = (file.read(_BLOCK_CHARACTERS) + file.readline()).splitlines()


def _parse_regular_lines(lines: list[str], dialect: _Dialect, positions: list[int]) -> FloatArray | None:
    """Returns None unless every line is empty or has finite numbers at `positions`."""
    if dialect.decimal != ".":
        lines = list(map(dialect.normalize_line, lines))
    delimiter = None if dialect.separator == " " else dialect.separator
    try:
        with warnings.catch_warnings(action="ignore"):  # about a block of empty lines
            block = np.loadtxt(lines, delimiter=delimiter, usecols=positions, quotechar='"', comments=None, ndmin=2)
    except ValueError:
        return None
    return block if np.isfinite(block).all() else None
