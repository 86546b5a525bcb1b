"""Maximise Σ ln(1 + gain × share), with each access point within its capacity and each user within its demands."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_USERS = 32
MAX_ACCESS_POINTS = 64
MIN_GAIN = 0.01  # gain of a zero-rate link; a positive value makes the optimum unique
# The maximum of each field of Problems. Gains are then at most 1e6, so a product of four fits in float32.
LIMITS = {"rates": 1e4, "weights": 100.0, "min_demands": 64.0, "max_demands": 64.0, "capacities": 1.0}
FEASIBILITY_TOLERANCE = 1e-6  # a sum may exceed its bound by this times max(bound, 1)
ROUNDING_TOLERANCE = 2.0**-23  # relative excess of demand over capacity that is accepted: 10 × 0.1f > 1
TINY = 1e-9  # keeps divisors above zero

Array = Any  # a NumPy array or a TracedArray


class Status(IntEnum):
    OK = 0
    IMPOSSIBLE = 1
    BAD_INPUT = 2


@dataclass(frozen=True)
class Problems:
    """A batch of rooms with the same numbers of users and access points."""

    rates: NDArray  # (rooms, users, access points), in Mb/s
    weights: NDArray  # (rooms, users)
    min_demands: NDArray
    max_demands: NDArray
    capacities: NDArray  # (rooms, access points)

    @classmethod
    def from_rows(cls, rows: NDArray, access_points: int) -> Problems:
        users = (rows.shape[1] - access_points) // (access_points + 3)
        rates, *others = np.split(rows, users * (access_points + np.arange(4)), axis=1)
        return cls(rates.reshape(len(rows), users, access_points), *others)

    def to_rows(self) -> NDArray:
        return np.hstack([self.rates.reshape(len(self), self.users * self.access_points), *self.arrays[1:]])

    def __len__(self) -> int:
        return len(self.rates)

    def __getitem__(self, rooms: Any) -> Problems:
        return Problems(*(part[rooms] for part in self.arrays))

    def astype(self, dtype: type) -> Problems:
        with np.errstate(over="ignore"):
            return Problems(*(part.astype(dtype) for part in self.arrays))

    @property
    def arrays(self) -> list[NDArray]:
        return [getattr(self, name) for name in LIMITS]

    @property
    def users(self) -> int:
        return self.rates.shape[1]

    @property
    def access_points(self) -> int:
        return self.rates.shape[2]

    @cached_property
    def gains(self) -> NDArray:
        return np.maximum(self.weights[:, :, None] * self.rates, MIN_GAIN)

    def compute_status(self) -> NDArray[np.int32]:
        valid = np.ones(len(self), bool)
        for part, limit in zip(self.arrays, LIMITS.values(), strict=True):
            valid &= ((part >= 0) & (part <= limit)).all(axis=tuple(range(1, part.ndim)))
        with np.errstate(invalid="ignore"):
            total_demand, total_capacity = (
                part.sum(1, dtype=np.float64) for part in (self.min_demands, self.capacities)
            )
        impossible = (self.min_demands > self.max_demands).any(1) | (
            total_demand > total_capacity * (1 + ROUNDING_TOLERANCE)
        )
        return np.select([~valid, impossible], [Status.BAD_INPUT, Status.IMPOSSIBLE], Status.OK).astype(np.int32)

    def compute_utility(self, shares: Array) -> Array:
        return np.log1p(self.gains * shares).sum((1, 2))

    def compute_sum_rate(self, shares: NDArray) -> NDArray:
        return (self.rates * shares).sum((1, 2))

    def compute_violation(self, shares: NDArray) -> NDArray[np.float64]:
        """Returns each room's largest constraint violation, in the units of FEASIBILITY_TOLERANCE."""
        user_totals = shares.sum(2, dtype=np.float64)
        loads = shares.sum(1, dtype=np.float64)
        excesses = [
            (self.min_demands - user_totals) / np.maximum(self.min_demands, 1),
            (user_totals - self.max_demands) / np.maximum(self.max_demands, 1),
        ]
        worst = np.hstack([*excesses, loads - self.capacities]).max(1, initial=0)
        return np.where((shares >= 0).all((1, 2)), worst, np.inf)


def list_input_names(users: int, access_points: int) -> list[str]:
    """Returns the column names of `Problems.to_rows`."""
    names = list_link_names("rate", users, access_points)
    names += [f"{prefix}_{user}" for prefix in ("weight", "least", "most") for user in range(users)]
    return names + [f"capacity_{point}" for point in range(access_points)]


def list_link_names(prefix: str, users: int, access_points: int) -> list[str]:
    return [f"{prefix}_{user}_{point}" for user in range(users) for point in range(access_points)]
