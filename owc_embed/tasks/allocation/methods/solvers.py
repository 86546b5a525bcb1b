"""The uniform and proportional rules, and proximal dual decomposition. Their shares still need repair."""

import numpy as np
from numpy.typing import NDArray

from owc_embed.tasks.allocation.methods.repair import repair_shares
from owc_embed.tasks.allocation.problem import TINY, Array, Problems

# An iteration's steps: the proximal step τ, the gains of the access point and user prices, and the extrapolation.
SAFE_STEPS = (0.05, 0.49, 0.49, 1.0)  # guaranteed to converge
TUNED_ITERATIONS = 12  # iterations with tunable steps; later iterations use SAFE_STEPS
DEFAULT_TUNED_STEPS = (0.13, 2.6, 2.6, 0.5) * TUNED_ITERATIONS
DEFAULT_PRICE_SCALE = 0.65
OPTIMAL_ITERATIONS = 1000
_LINKS_PER_CHUNK = 16_000  # keeps a chunk within the CPU cache


def allocate_uniform(problems: Problems) -> NDArray:
    return np.broadcast_to(problems.capacities[:, None] / problems.users, problems.rates.shape)


def allocate_proportional(problems: Problems) -> NDArray:
    return problems.gains * (problems.capacities / problems.gains.sum(1))[:, None]


def compute_marginal_prices(problems: Problems, shares: Array) -> Array:
    """Returns each access point's marginal utility, averaged over its `shares`."""
    return (shares / (shares + 1 / problems.gains)).sum(1) / np.maximum(problems.capacities, TINY)


def iterate_dual(
    problems: Problems, shares: Array, point_prices: Array, user_prices: Array, iterations: int, tuned_steps: Array
) -> Array:
    inverse = 1 / problems.gains
    loads = shares.sum(1)
    user_totals = shares.sum(2)
    for iteration in range(iterations):
        steps = [tuned_steps[4 * iteration + i] for i in range(4)] if iteration < TUNED_ITERATIONS else SAFE_STEPS
        tau, point_gain, user_gain, extrapolation = steps
        centre = 0.5 * (shares + inverse - ((tau * point_prices)[:, None] + (tau * user_prices)[:, :, None]))
        shares = np.maximum(centre + np.sqrt(centre * centre + tau) - inverse, 0)
        previous_loads = loads
        previous_user_totals = user_totals
        loads = shares.sum(1)
        user_totals = shares.sum(2)
        overload = loads + extrapolation * (loads - previous_loads) - problems.capacities
        point_prices = np.maximum(point_prices + point_gain / (tau * problems.users) * overload, 0)
        gain = user_gain / (tau * problems.access_points)
        extrapolated_totals = user_totals + extrapolation * (user_totals - previous_user_totals)
        above, below = (
            user_prices + gain * (extrapolated_totals - bound) for bound in (problems.max_demands, problems.min_demands)
        )
        user_prices = np.maximum(above, 0) + np.minimum(below, 0)
    return shares


def solve_optimum(problems: Problems, iterations: int = OPTIMAL_ITERATIONS) -> NDArray[np.float64]:
    """Returns the optimal shares, after repair. Every room of `problems` must be feasible."""
    chunk_size = max(_LINKS_PER_CHUNK // (problems.users * problems.access_points), 1)
    parts = []
    for first in range(0, len(problems), chunk_size):
        # With rooms as the fastest axis, NumPy's sums and broadcasts have long inner loops.
        subset = Problems(
            *(np.asfortranarray(part, np.float64) for part in problems[first : first + chunk_size].arrays)
        )
        start = allocate_proportional(subset)
        prices = DEFAULT_PRICE_SCALE * compute_marginal_prices(subset, start)
        parts.append(
            repair_shares(
                subset, iterate_dual(subset, start, prices, 0 * subset.min_demands, iterations, DEFAULT_TUNED_STEPS)
            )
        )
    return np.ascontiguousarray(np.concatenate(parts))
