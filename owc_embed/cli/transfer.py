"""owc-embed encode and owc-embed decode"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from owc_embed.cli.build_options import AsJson, Compiler, Force
from owc_embed.cli.table_options import Decimal, Encoding
from owc_embed.cli.work_options import show_progress

_Link = Annotated[Path, typer.Argument(help="A link file with a [packet] table.", show_default=False)]


def encode(
    link: _Link,
    file: Annotated[Path, typer.Argument(help="The file to send.", show_default=False)],
    out: Annotated[
        Path, typer.Option("--out", "-o", help="The waveform: .npy, .csv, .wav, .sigmf-meta or .sigmf.")
    ] = Path("waveform.npy"),
    compiler: Compiler = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Turn a file into a waveform of packets."""
    from owc_embed.api.transfer import encode as run

    with show_progress() as progress:
        result = run(link, file, out, compiler=compiler, force=force, progress=progress)
    (_print_json if as_json else print_encoding)(result)


def decode(
    link: _Link,
    capture: Annotated[Path, typer.Argument(help="A .npy, .csv, .wav, .mat or SigMF file.", show_default=False)],
    out: Annotated[Path, typer.Option("--out", "-o", help="The file to write.", show_default=False)],
    sample_rate: Annotated[
        float | None, typer.Option(help="The capture's rate in Hz. Default: the file's own, or else the link's.")
    ] = None,
    column: Annotated[
        str | None, typer.Option(help="The name or number of the signal, if the capture has several.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(help="The report. Default: the output's name plus .html, unless --json.")
    ] = None,
    encoding: Encoding = "utf-8-sig",
    decimal: Decimal = None,
    compiler: Compiler = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Turn a captured waveform back into the file, with the generated C receiver."""
    from owc_embed.api.transfer import IncompleteFileError
    from owc_embed.api.transfer import decode as run

    if report is None and not as_json:
        report = Path(f"{out}.html")
    options: dict[str, Any] = {"sample_rate": sample_rate, "column": column, "encoding": encoding, "decimal": decimal}
    print_result = _print_json if as_json else print_decoding
    try:
        with show_progress() as progress:
            result = run(
                link, capture, out, **options, report=report, compiler=compiler, force=force, progress=progress
            )
    except IncompleteFileError as error:
        print_result(error.result)
        raise
    print_result(result)


def print_encoding(result: dict[str, Any]) -> None:
    from owc_embed.tasks.transfer.results import EncodeResult
    from owc_embed.tasks.transfer.summary import print_encode_summary

    print_encode_summary(EncodeResult.model_validate(result))


def print_decoding(result: dict[str, Any]) -> None:
    from owc_embed.tasks.transfer.results import DecodeResult
    from owc_embed.tasks.transfer.summary import print_decode_summary

    print_decode_summary(DecodeResult.model_validate(result))


def _print_json(result: dict[str, Any]) -> None:
    typer.echo(json.dumps(result))
