"""owc-embed simulate allocation"""

from pathlib import Path
from typing import Annotated

import typer

from owc_embed.cli.build_options import AsJson, Force
from owc_embed.cli.simulate.tables import Out, Seed, simulate_table
from owc_embed.cli.work_options import Jobs, Scheduler


def simulate_allocation(
    out: Out,
    rows: Annotated[int, typer.Option(help="Number of rooms.")] = 10_000,
    room: Annotated[Path | None, typer.Option(help="A room file, in TOML. Default: the paper's room.")] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Rooms with laser access points, each with its optimal allocation."""
    simulate_table(
        "allocation",
        out,
        as_json,
        rows=rows,
        room=room,
        seed=seed,
        force=force,
        jobs=jobs,
        scheduler=scheduler,
        shows_progress=True,
    )
