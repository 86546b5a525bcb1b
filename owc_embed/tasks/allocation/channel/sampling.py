"""Samples user positions, demands and capacities in a room."""

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError
from owc_embed.tasks.allocation.channel.bia import compute_bia_rates
from owc_embed.tasks.allocation.channel.optics import compute_channels
from owc_embed.tasks.allocation.channel.room import Room
from owc_embed.tasks.allocation.problem import Problems

MAX_LOAD = 0.9  # maximum ratio of the total minimum demand to the total capacity
_MAX_ATTEMPTS = 1000


def draw_positions(room: Room, count: int, generator: np.random.Generator) -> NDArray[np.float64]:
    return generator.uniform(0, (room.width, room.length), (count, room.count, 2))


def draw_problems(room: Room, count: int, generator: np.random.Generator) -> Problems:
    return draw_problems_at(room, draw_positions(room, count, generator), generator)


def draw_problems_at(room: Room, positions: NDArray, generator: np.random.Generator) -> Problems:
    """Draws demands for users at `positions`, and redraws the rooms whose load exceeds MAX_LOAD."""
    min_demands, max_demands, capacities = (
        np.zeros((len(positions), n)) for n in (room.count, room.count, room.access_points)
    )
    pending = np.arange(len(positions))
    for _ in range(_MAX_ATTEMPTS):
        max_demands[pending] = generator.uniform(*room.most, (len(pending), room.count))
        min_demands[pending] = max_demands[pending] * generator.uniform(*room.least_share, (len(pending), room.count))
        capacities[pending] = generator.uniform(*room.capacity, (len(pending), room.access_points))
        if not len(pending := pending[min_demands[pending].sum(1) > MAX_LOAD * capacities[pending].sum(1)]):
            weights = generator.uniform(*room.weight, min_demands.shape)
            return Problems(
                compute_bia_rates(room, compute_channels(room, positions)),
                weights,
                min_demands,
                max_demands,
                capacities,
            )
    raise OwcError(
        f"The minimum demands of {room.count} users exceed {MAX_LOAD:.0%} of the capacity of {room.access_points} "
        "access points in almost every sample. Lower users.count, users.most or users.least_share."
    )
