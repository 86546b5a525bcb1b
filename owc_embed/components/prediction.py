"""Applies a component's predictor to a table."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from owc_embed.common.columns import find_columns
from owc_embed.common.errors import OwcError, format_option
from owc_embed.tables.reading import open_table
from owc_embed.tables.table import ReadOptions
from owc_embed.tables.writing import TableDestination

type ColumnCheck = Callable[[Iterable[str]], None]  # raises OwcError if these output columns cannot be written


@dataclass(frozen=True)
class AffectedRows:
    rows: int
    lines: list[int]  # of the first rows


@dataclass(frozen=True)
class OutOfRangeRows(AffectedRows):
    low: float  # the training range
    high: float


@dataclass(frozen=True)
class InputDiagnostics:
    """By input name. The field names are keys of the predictions' `attrs`."""

    unseen: dict[str, dict[str, int]] = field(default_factory=dict)  # the row count of each unknown category
    outside_range: dict[str, OutOfRangeRows] = field(default_factory=dict)
    missing_inputs: dict[str, AffectedRows] = field(default_factory=dict)


@dataclass(frozen=True)
class Predictor:
    """`predict_rows` takes a Table or an array, and calls the ColumnCheck before it computes the output columns."""

    read_options: ReadOptions  # the user's, extended with the model's missing-value words
    predict_rows: Callable[[Any, ColumnCheck], tuple[Mapping[str, NDArray], InputDiagnostics]]


def predict_table(
    predictor: Predictor, table: Any, keep: str | Sequence[str], destination: TableDestination
) -> pd.DataFrame:
    """Returns the `keep` columns of `table` followed by the predictions, and writes them to `destination`."""
    kept_columns: dict[str, NDArray] = {}
    skipped_lines: dict[str, list[int]] = {}
    rows = table
    index = None
    if isinstance(table, str | os.PathLike | pd.DataFrame):
        rows = open_table(table, predictor.read_options)
        index = table.index if isinstance(table, pd.DataFrame) else pd.Index(rows.lines, name=rows.line_word)
        kept_columns = {rows.names[i]: rows.get_raw_column(i) for i in find_columns(keep, rows.names, rows.source)}
    elif keep:
        raise OwcError(f"{format_option('keep')} names columns, so the table must be a file or a DataFrame.")

    def list_column_names(output_names: Iterable[str]) -> list[str]:
        return [*kept_columns, *(f"{name} (predicted)" if name in kept_columns else name for name in output_names)]

    outputs, diagnostics = predictor.predict_rows(
        rows, lambda output_names: destination.check_columns(list_column_names(output_names))
    )
    if index is not None:
        skipped_lines = rows.skipped | ({"empty": list(rows.empty_lines)} if rows.empty_lines else {})
    columns = dict(zip(list_column_names(outputs), [*kept_columns.values(), *outputs.values()], strict=True))
    frame = pd.DataFrame(columns, index=index)
    destination.write_table(frame)
    frame.attrs.update({**asdict(diagnostics), "skipped": skipped_lines})
    return frame
