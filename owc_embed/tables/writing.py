"""Writes tables as CSV, with text escaped so that a spreadsheet does not run it as a formula."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from owc_embed.common.files import TABLE_SEPARATORS, check_destination, check_not_input, write_files
from owc_embed.tables import cells

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def to_csv(frame: Any, separator: str = ",") -> str:
    safe = frame.copy()
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "fiub":
            safe.isetitem(position, frame.iloc[:, position].map(_escape_formula))
    header = [_escape_formula(name) for name in frame.columns]
    return safe.to_csv(sep=separator, header=header, index=False, lineterminator="\n")


def _escape_formula(cell: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    if isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES) and not cells.is_number(cell):
        return "'" + cell
    return cell


@dataclass(frozen=True)
class TableDestination:
    """The output file of a command's table. If `path` is None, nothing is written."""

    path: Path | None
    force: bool = False

    def check_columns(self, columns: Iterable[str]) -> None:
        """Raises unless a table with these `columns` may replace the file."""
        if self.path is not None:
            check_destination(self.path, self._encode(pd.DataFrame(columns=list(columns)), self.path), self.force)

    def check_inputs(self, *inputs: object) -> None:
        if self.path is not None:
            check_not_input(self.path, *inputs)

    def write_table(self, frame: pd.DataFrame) -> None:
        if self.path is not None:
            write_files({self.path: self._encode(frame, self.path)}, self.force)

    @staticmethod
    def _encode(frame: pd.DataFrame, path: Path) -> bytes:
        return to_csv(frame, TABLE_SEPARATORS[path.suffix.lower()]).encode()
