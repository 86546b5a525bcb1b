"""The options and output that the table simulation commands share."""

import json
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, cast

import typer

from owc_embed.cli.work_options import show_progress

Out = Annotated[Path, typer.Option("--out", "-o", help="The CSV or TSV file to write.", show_default=False)]
Seed = Annotated[int, typer.Option(help="Random seed. The same seed gives the same table.")]


def simulate_table(task: str, out: Path, as_json: bool, shows_progress: bool = False, **options: object) -> None:
    """Runs `simulate` for `task`, and prints the result. `shows_progress` is for tasks that take `progress`."""
    from owc_embed.api.simulate import simulate

    with show_progress() if shows_progress else nullcontext() as progress:
        table = simulate(task, out, progress=progress, **options)
    summary = {"rows": len(table), "columns": list(table.columns), "out": str(out), **table.attrs}
    if as_json:
        typer.echo(json.dumps(summary))
    else:
        print_table_summary(summary)


def print_table_summary(summary: Mapping[str, object]) -> None:
    """Prints `summary`, the dictionary that `--json` would print."""
    for note in cast(Sequence[str], summary.get("notes", ())):
        typer.echo(note)
    typer.echo(f"Wrote {summary['rows']:,} simulated rows to {summary['out']}")
