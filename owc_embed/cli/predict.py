"""owc-embed predict"""

import json
import math
from pathlib import Path
from typing import Annotated

import typer

from owc_embed.cli.build_options import Force
from owc_embed.cli.table_options import Decimal, Encoding, HeaderLine, Missing, Sheet, TablePath


def predict(
    model: Annotated[Path, typer.Argument(help="A model file.", show_default=False)],
    table: TablePath,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The CSV or TSV file to write. Default: standard output.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(help="Columns of the table to copy in front of the predictions.")
    ] = None,
    trust: Annotated[bool, typer.Option("--trust", help="Load a pickle or joblib file, which runs code.")] = False,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8-sig",
    decimal: Decimal = None,
    header_line: HeaderLine = None,
    missing: Missing = None,
    force: Force = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of CSV.")] = False,
) -> None:
    """Write a model's prediction for each row of a table."""
    from owc_embed.api.predict import predict as run
    from owc_embed.tables.writing import to_csv
    from owc_embed.training.reports.summary import print_prediction

    frame = run(
        model,
        table,
        out,
        trust,
        keep=keep or (),
        force=force,
        sheet=sheet,
        encoding=encoding,
        decimal=decimal,
        header_line=header_line,
        missing=missing or (),
    )
    summary = {"rows": len(frame), "out": out and str(out), "line_word": frame.index.name, **frame.attrs}
    if as_json:
        predictions = frame.astype(object).mask(
            frame.isna() | frame.isin([-math.inf, math.inf]), None
        )  # JSON has no NaN
        typer.echo(json.dumps(summary | {"lines": frame.index.tolist(), "predictions": predictions.to_dict("list")}))
        return
    if out is None:
        typer.echo(to_csv(frame).encode(), nl=False)  # UTF-8 whatever the locale, like the file
    print_prediction(summary)
