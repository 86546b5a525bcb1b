"""An allocator's parameters and its NumPy model: initial allocation, solver iterations, then repair."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from owc_embed.tasks.allocation.methods import cnn, compact, solvers
from owc_embed.tasks.allocation.methods.repair import repair_shares
from owc_embed.tasks.allocation.problem import Array, Problems, Status

Method = Literal["uniform", "dual", "compact", "cnn"]
WEIGHT_SHAPES: dict[Method, dict[str, tuple[int, ...]]] = {
    "uniform": {},
    "dual": {},
    "compact": compact.SHAPES,
    "cnn": cnn.SHAPES,
}
# The solver's tuned steps, then the scales of the initial access point prices and user prices.
DEFAULT_TUNING = (*solvers.DEFAULT_TUNED_STEPS, solvers.DEFAULT_PRICE_SCALE, 1.0)
# Large steps would degrade a network's initial allocation.
NETWORK_TUNING = (*solvers.SAFE_STEPS * solvers.TUNED_ITERATIONS, 0.75, 0.5)
TUNING_RANGE = (1e-3, 100.0)
MAX_ITERATIONS = 100_000
DIVERGENCE_LIMIT = 1e12  # a user's shares are zeroed before repair if their sum reaches this or is NaN
_ROOMS_PER_CHUNK = 1000


@dataclass(frozen=True, eq=False)
class Allocator:
    kind: ClassVar[str] = "allocator"  # in a model file

    method: Method
    access_points: int
    users: int  # user count of the training rooms; a call accepts up to MAX_USERS
    weights: Mapping[str, NDArray[np.float32]] = field(default_factory=dict)
    tuning: tuple[float, ...] = DEFAULT_TUNING
    iterations: int = 0  # default number of solver iterations

    @property
    def weight_count(self) -> int:
        return sum(values.size for values in self.weights.values())

    def allocate(self, problems: Problems, iterations: int | None = None) -> tuple[NDArray, NDArray[np.int32]]:
        """Returns each room's shares, in the dtype of `problems`, and its Status. Shares are NaN unless it is OK."""
        status = problems.compute_status()
        shares = np.full(problems.rates.shape, np.nan, problems.rates.dtype)
        feasible = np.flatnonzero(status == Status.OK)
        iteration_count = self.iterations if iterations is None else iterations
        for start in range(0, len(feasible), _ROOMS_PER_CHUNK):
            subset = problems[indices := feasible[start : start + _ROOMS_PER_CHUNK]]
            with np.errstate(all="ignore"):
                proposal = propose_shares(self.method, self.weights, self.tuning, subset, iteration_count)
                shares[indices] = repair_shares(
                    subset, np.where(proposal.sum(2, keepdims=True) < DIVERGENCE_LIMIT, proposal, 0)
                )
        return shares, status


def propose_shares(
    method: Method, weights: Mapping[str, Array], tuning: Array, problems: Problems, iterations: int
) -> Array:
    """Returns the shares after `iterations` solver iterations, before repair."""
    if method == "compact":
        shares, point_prices, user_prices = compact.predict_shares(weights, problems)
    else:
        rule = solvers.allocate_uniform if method == "uniform" else solvers.allocate_proportional
        shares = cnn.predict_shares(weights, problems) if method == "cnn" else rule(problems)
    if not iterations:
        return shares
    if method != "compact":
        point_prices = solvers.compute_marginal_prices(problems, shares)
        user_prices = 0 * problems.min_demands
    return solvers.iterate_dual(
        problems, shares, tuning[-2] * point_prices, tuning[-1] * user_prices, iterations, tuning
    )
