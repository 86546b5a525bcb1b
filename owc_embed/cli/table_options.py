"""The options of every command that reads a table."""

from pathlib import Path
from typing import Annotated

import typer

TablePath = Annotated[Path, typer.Argument(help="A CSV, TSV or xlsx file with a header row.", show_default=False)]
Sheet = Annotated[str | None, typer.Option(help="Name of the workbook sheet to read.")]
Encoding = Annotated[str, typer.Option(help="Encoding of a text file, such as cp1252 or utf-16.")]
Decimal = Annotated[str | None, typer.Option(help="The decimal mark, '.' or ',', if the cells are ambiguous.")]
HeaderLine = Annotated[int | None, typer.Option(help="Line number of the header, counted from 1.")]
Missing = Annotated[
    list[str] | None,
    typer.Option(help="A word or number that stands for no value. Can be repeated."),
]
