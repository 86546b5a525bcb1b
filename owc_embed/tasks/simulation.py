"""The options that table simulations share, and the check and writing of their output file."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import pandas as pd
from pydantic import Field, SkipValidation

from owc_embed.common.errors import OwcError
from owc_embed.common.parallel import ProgressCallback
from owc_embed.common.schema import Integer, Schema, Seed
from owc_embed.tables.writing import TableDestination
from owc_embed.tasks.protocol import Task

RowCount = Annotated[Integer, Field(ge=1, le=2_000_000)]


class SimulationOptions(Schema):
    rows: RowCount = 5000
    seed: Seed = 0


class ParallelSimulationOptions(SimulationOptions):
    """`use_workers` validates `jobs` and `scheduler`."""

    jobs: SkipValidation[int | None] = None
    scheduler: SkipValidation[str | None] = None
    progress: SkipValidation[ProgressCallback | None] = None


@dataclass(frozen=True)
class TableSimulation:
    """A table whose rows are computed only after the output file has been checked against `columns`."""

    columns: Sequence[str]
    compute_rows: Callable[[], pd.DataFrame]
    inputs: tuple[object, ...] = ()  # source files, which the output must not replace


def run_simulation(task: Task, out: str | os.PathLike[str] | None, options: Mapping[str, object]) -> pd.DataFrame:
    """Returns the table of `task`, and writes it to `out` unless that is None. `options` may include `force`."""
    if out is not None and Path(out).suffix.lower() not in (".csv", ".tsv"):
        raise OwcError(f"A simulated table's file name must end in .csv or .tsv, got {out}.")
    task_options = dict(options)
    destination = TableDestination(None if out is None else Path(out), bool(task_options.pop("force", False)))
    simulation = task.simulate_table(task_options)
    destination.check_inputs(*simulation.inputs)
    destination.check_columns(simulation.columns)
    table = simulation.compute_rows()
    destination.write_table(table)
    return table
