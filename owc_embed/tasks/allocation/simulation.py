"""`simulate allocation`: random rooms with their optimal shares."""

import pandas as pd

from owc_embed.common.errors import format_option
from owc_embed.common.parallel import use_workers
from owc_embed.common.schema import create_value_error
from owc_embed.tasks.allocation.channel.room_file import load_room
from owc_embed.tasks.allocation.table import list_columns, simulate_rooms
from owc_embed.tasks.simulation import ParallelSimulationOptions, RowCount, TableSimulation

MAX_LINKS = 20_000_000  # over all rooms of a table, so that `train` can still read it


class RoomSimulationOptions(ParallelSimulationOptions):
    rows: RowCount = 10_000
    room: object = None  # a room file's path, or a dictionary of its tables; None selects the paper's room


def plan_simulation(options: RoomSimulationOptions) -> TableSimulation:
    room = load_room(options.room)
    if options.rows > (max_rows := MAX_LINKS // ((room.count + 1) * (room.access_points + 2))):
        raise create_value_error(format_option("rows"), f"at most {max_rows} for a room of this size", options.rows)

    def compute_rows() -> pd.DataFrame:
        with use_workers(options.jobs, options.scheduler):
            return simulate_rooms(room, options.rows, options.seed, options.progress)

    return TableSimulation(list_columns(room), compute_rows)
