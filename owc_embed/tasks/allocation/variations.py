"""Derives rooms for training and verification: other user counts, and edge cases."""

from dataclasses import replace

import numpy as np

from owc_embed.tasks.allocation.problem import LIMITS, TINY, Problems


def resample_users(problems: Problems, users: int, count: int, generator: np.random.Generator) -> Problems:
    """Returns `count` feasible rooms of `users` users, sampled from all `problems`, with randomly scaled demands."""
    room, user = (generator.integers(size, size=(count, users)) for size in problems.min_demands.shape)
    rates, weights, min_demands, max_demands = (part[room, user] for part in problems.arrays[:-1])
    capacities = problems.capacities[generator.integers(len(problems), size=count)]
    scale = (problems.users / users) ** generator.uniform(0, 1, (count, 1))
    min_demands, max_demands = (
        np.minimum(bound * scale, LIMITS["max_demands"]) for bound in (min_demands, max_demands)
    )
    demand_scale = generator.uniform(0.5, 0.9, count) * capacities.sum(1) / np.maximum(min_demands.sum(1), TINY)
    varied = Problems(rates, weights, min_demands * np.minimum(demand_scale, 1)[:, None], max_demands, capacities)
    return varied.astype(problems.rates.dtype.type)


def generate_edge_cases(problems: Problems, generator: np.random.Generator) -> Problems:
    """Returns variants of each room: zero rates, limit values, no slack, infeasible demands and invalid values."""
    total_capacity = problems.capacities.sum(1, keepdims=True, dtype=np.float64)
    tight = (
        (problems.min_demands + TINY)
        * total_capacity
        / (problems.min_demands + TINY).sum(1, keepdims=True, dtype=np.float64)
    )
    cases = [
        replace(problems, min_demands=tight, max_demands=tight),
        replace(problems, min_demands=tight, max_demands=2 * tight),
        replace(problems, min_demands=1.001 * tight, max_demands=2 * tight),
        replace(problems, min_demands=problems.max_demands, max_demands=problems.min_demands),
        replace(problems, min_demands=0 * problems.min_demands, capacities=0 * problems.capacities),
    ]
    for (name, limit), part in zip(LIMITS.items(), problems.arrays, strict=True):
        many_mask = generator.random(part.shape) < 0.4
        single_mask = np.zeros(part.shape, bool)
        single_mask.reshape(len(part), -1)[np.arange(len(part)), generator.integers(part[0].size, size=len(part))] = (
            True
        )
        changes = [(mask, value) for mask in (many_mask, True) for value in (0, 1e-30, limit)]
        changes += [(single_mask, value) for value in (-0.0, -1e-30, 1.001 * limit, np.inf, np.nan)]
        cases += [replace(problems, **{name: np.where(mask, value, part)}) for mask, value in changes]
    return Problems.from_rows(np.vstack([case.to_rows() for case in cases]).astype(np.float32), problems.access_points)
