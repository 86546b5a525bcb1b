"""`predict`: a model's predictions for a table."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from owc_embed.api.registry import import_object
from owc_embed.api.sources import find_model_component, load_source
from owc_embed.common.errors import OwcError
from owc_embed.common.files import TABLE_SEPARATORS
from owc_embed.components.prediction import predict_table
from owc_embed.tables.table import ReadOptions
from owc_embed.tables.writing import TableDestination


def predict(
    model: Any,
    table: Any,
    out: str | os.PathLike[str] | None = None,
    trust: bool = False,
    *,
    keep: str | Sequence[str] = (),
    force: bool = False,
    sheet: str | None = None,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    header_line: int | None = None,
    missing: Sequence[str] = (),
) -> pd.DataFrame:
    """Returns one row of predictions per row of `table` (a path, a DataFrame or an array), and writes it to `out`.

    The `keep` columns of the table come first. An array may hold one image per row.
    The index is the DataFrame's own, or the file's line numbers.
    `attrs["unseen"]` counts the categories that the model does not know, and `attrs["skipped"]` lists the lines
    that hold no data. By column, `attrs["outside_range"]` has the rows outside the training range, and
    `attrs["missing_inputs"]` those without a value.
    """
    destination = TableDestination(None if out is None else Path(out), force)
    destination.check_inputs(table, model)
    if out is not None and Path(out).suffix.lower() not in TABLE_SEPARATORS:
        raise OwcError(f"Cannot write {out}: predictions are written as .csv or .tsv.")
    read_options = ReadOptions(sheet, encoding, decimal, header_line, missing)
    source = load_source(model)
    reference = find_model_component(source).predictor
    assert reference, "a component that accepts model files registers a predictor"
    return predict_table(import_object(reference)(source, read_options, trust), table, keep, destination)
