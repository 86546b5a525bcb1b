"""The owc-embed command."""

import io
import sys
from typing import Annotated

import typer

from owc_embed.cli.demo import demo
from owc_embed.cli.export import export
from owc_embed.cli.predict import predict
from owc_embed.cli.simulate import simulate
from owc_embed.cli.train import train
from owc_embed.cli.transfer import decode, encode
from owc_embed.cli.verify import bench, verify
from owc_embed.common.errors import OwcError, use_flag_names

# Plain-text help: importing rich would double the start-up time.
app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for command in (demo, train, predict, export, verify, bench, encode, decode):
    app.command(short_help=command.__doc__)(command)  # otherwise the command list truncates it
app.add_typer(simulate, name="simulate")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        typer.echo(f"owc-embed {version('owc-embed')}")
        raise typer.Exit


@app.callback()
def _configure_cli(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Train compact models for optical wireless links, and export them as verified C."""
    context.with_resource(use_flag_names())


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # column names may not fit the terminal's encoding
    try:
        app(prog_name="owc-embed")
    except OwcError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:  # such as a full disk under the temporary directory or standard output
        sys.exit(f"Error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}.")
    except MemoryError:
        sys.exit("Error: Out of memory. Try a smaller table or model.")
