"""owc-embed demo"""

import json
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from owc_embed.cli.build_options import AsJson, Compiler, Force
from owc_embed.cli.simulate.tables import print_table_summary
from owc_embed.cli.transfer import print_decoding, print_encoding


def demo(
    out: Annotated[Path, typer.Option("--out", "-o", help="The output directory.")] = Path("owc-embed-demo"),
    compiler: Compiler = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Train a DC bias, export a verified transmitter, and send a file over a simulated link, within a minute."""
    from owc_embed.api.demo import demo as run
    from owc_embed.api.demo import run_demo
    from owc_embed.api.registry import create_task
    from owc_embed.pipeline.reporting import print_bench, print_export, print_verification
    from owc_embed.tasks.transfer.demo import CHANNEL_DESCRIPTION
    from owc_embed.training.reports.summary import print_training_summary

    if as_json:
        typer.echo(json.dumps(run(out, compiler=compiler, force=force)))
        return
    printers: dict[str, Callable[[Any], None]] = {
        "simulate": print_table_summary,
        "train": partial(print_training_summary, format_summary=create_task("dc-bias").format_summary),
        "export": print_export,
        "verify": print_verification,
        "bench": print_bench,
        "encode": print_encoding,
        "decode": print_decoding,
    }
    introductions = {
        "encode": "Next, a file goes from the generated C transmitter to the generated C receiver, as packets.",
        "decode": CHANNEL_DESCRIPTION,
    }

    typer.echo("An LED needs a DC bias. Too little clips the signal and too much wastes optical power, so we learn it.")
    results = {}
    for command, result in run_demo(out, compiler, force):
        if command[0] in introductions:
            typer.echo(f"\n{introductions[command[0]]}")
        typer.secho(f"\n$ owc-embed {shlex.join(command)}", bold=True)
        printers[command[0]](result)
        results[command[0]] = result
    typer.echo(f"\nOpen {results['train']['report']} to see the optical power saved,")
    typer.echo(f"and {results['decode']['report']} to see the received packets.")
