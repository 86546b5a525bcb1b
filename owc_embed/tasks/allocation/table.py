"""Tables of rooms. A row holds one room's rates, demands and capacities, and optionally its optimal shares."""

import re
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from owc_embed.common.columns import find_column, match_columns, normalize_name
from owc_embed.common.errors import OwcError
from owc_embed.common.parallel import ProgressCallback, map_parallel
from owc_embed.tables.table import Table
from owc_embed.tasks.allocation.channel.room import Room
from owc_embed.tasks.allocation.channel.sampling import draw_problems
from owc_embed.tasks.allocation.methods.solvers import solve_optimum
from owc_embed.tasks.allocation.problem import (
    LIMITS,
    MAX_ACCESS_POINTS,
    MAX_USERS,
    Problems,
    Status,
    list_input_names,
    list_link_names,
)

ROOM_COLUMN = "room"
SHARE_PREFIX = "share"
_DECIMALS = 5
_LINKS_PER_CHUNK = 80_000
_LABEL_TOLERANCE = 1e-3  # constraint violation allowed for rounded shares


def simulate_rooms(room: Room, rows: int, seed: int, progress: ProgressCallback | None = None) -> pd.DataFrame:
    chunk_size = max(_LINKS_PER_CHUNK // (room.count * max(room.access_points, room.access_points**2 // 16)), 1)
    chunks = [(start, min(chunk_size, rows - start)) for start in range(0, rows, chunk_size)]
    values = np.vstack(list(map_parallel(partial(_simulate_chunk, room, seed), chunks, "Solving rooms", progress)))
    frame = pd.DataFrame(values, columns=list_columns(room)[1:])
    frame.insert(0, ROOM_COLUMN, room.text)
    return frame


def list_columns(room: Room) -> list[str]:
    shape = room.count, room.access_points
    return [ROOM_COLUMN, *list_input_names(*shape), *list_link_names(SHARE_PREFIX, *shape), "utility", "sum_rate"]


def _simulate_chunk(room: Room, seed: int, chunk: tuple[int, int]) -> NDArray[np.float64]:
    start, count = chunk
    drawn = draw_problems(room, count, np.random.default_rng([seed, start]))
    problems = Problems(*(part.round(_DECIMALS) for part in drawn.arrays))
    if problems.rates.max() > LIMITS["rates"]:
        raise OwcError(f"A link's rate exceeds {LIMITS['rates']:,g} Mb/s. Lower access_points.bandwidth_mhz.")
    optimal_shares = solve_optimum(problems)
    labels = np.column_stack(
        [
            optimal_shares.reshape(count, -1),
            problems.compute_utility(optimal_shares),
            problems.compute_sum_rate(optimal_shares),
        ]
    )
    return np.hstack([problems.to_rows(), labels.round(_DECIMALS)])


def read_problems(table: Table) -> Problems:
    """Reads every row. The column names give the user and access point counts. A missing value becomes NaN."""
    links = [
        match for name in table.names if (match := re.fullmatch(r"rate_(\d{1,6})_(\d{1,6})", normalize_name(name)))
    ]
    if not links:
        raise OwcError(
            f"{table.source} is not a table of rooms: it has no column such as rate_0_0, for user 0 and access "
            "point 0. `owc-embed simulate allocation` writes one."
        )
    users, access_point_count = (1 + max(int(link[group]) for link in links) for group in (1, 2))
    if users > MAX_USERS or access_point_count > MAX_ACCESS_POINTS:
        raise OwcError(
            f"{table.source} has {users:,} users and {access_point_count:,} access points; "
            f"the limits are {MAX_USERS} and {MAX_ACCESS_POINTS}."
        )
    names = list_input_names(users, access_point_count)
    known = set(names)
    for name in table.names:
        if (
            re.fullmatch(r"(weight|least|most|capacity)_\d+", normalize_name(name))
            and normalize_name(name) not in known
        ):
            raise OwcError(
                f"{table.source} has a column {name!r}, but rates for only {users} × {access_point_count} links."
            )
    return Problems.from_rows(_read_columns(table, names), access_point_count)


def read_feasible_problems(table: Table) -> Problems:
    """Reads every row, and raises OwcError for a value that is out of range or for infeasible demands."""
    problems = read_problems(table)
    if len(invalid_rows := np.flatnonzero(problems.compute_status() != Status.OK)):
        room = problems[invalid_rows[:1]]
        names = list_input_names(problems.users, problems.access_points)
        limits = np.repeat(list(LIMITS.values()), [part.size for part in room.arrays])
        if len(invalid_columns := np.flatnonzero(~((room.to_rows()[0] >= 0) & (room.to_rows()[0] <= limits)))):
            location = table.format_location(int(invalid_rows[0]), find_column(names[invalid_columns[0]], table.names))
            raise OwcError(f"The value on {location} is missing or outside [0, {limits[invalid_columns[0]]:g}].")
        raise OwcError(
            f"The demands on {_format_row_location(table, invalid_rows[0])} are infeasible: the total minimum demand "
            "exceeds the total capacity, or a minimum exceeds its maximum."
        )
    return problems


def read_optimal_shares(table: Table, problems: Problems) -> NDArray[np.float64]:
    """Returns the table's share columns, or solves `problems` if there are none."""
    if not any(re.fullmatch(rf"{SHARE_PREFIX}_\d+_\d+", normalize_name(name)) for name in table.names):
        return solve_optimum(problems)
    optimal_shares = _read_columns(
        table, list_link_names(SHARE_PREFIX, problems.users, problems.access_points)
    ).reshape(problems.rates.shape)
    if len(invalid_rows := np.flatnonzero(~(problems.compute_violation(optimal_shares) <= _LABEL_TOLERANCE))):
        raise OwcError(
            f"The shares on {_format_row_location(table, invalid_rows[0])} are missing or violate a constraint. "
            f"Without the {SHARE_PREFIX} columns, the rooms are solved before training."
        )
    return optimal_shares


def read_room(table: Table, problems: Problems) -> Room | None:
    """Returns the simulated room, if all rows name the same one and its size matches `problems`."""
    if not match_columns(ROOM_COLUMN, table.names):
        return None
    column = table.read_categorical(find_column(ROOM_COLUMN, table.names, table.source))
    room = Room.from_text(column.distinct[column.codes[0]]) if len(np.unique(column.codes)) == 1 else None
    return room if room and (room.count, room.access_points) == (problems.users, problems.access_points) else None


def _read_columns(table: Table, names: list[str]) -> NDArray[np.float64]:
    return np.column_stack([table.read_numbers(find_column(name, table.names, table.source)) for name in names])


def _format_row_location(table: Table, row: int) -> str:
    return f"{table.line_word} {table.lines[row]} of {table.source}"


def check_access_point_count(table: Table, problems: Problems, expected_count: int) -> Problems:
    """Returns `problems`, read from `table`, if they have the model's `expected_count` access points."""
    if problems.access_points != expected_count:
        raise OwcError(
            f"{table.source} has {problems.access_points} access points, but the model has {expected_count}."
        )
    return problems
