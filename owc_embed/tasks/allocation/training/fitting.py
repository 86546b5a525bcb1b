"""Trains the networks and tunes the solver's step sizes, by gradient descent through the repair step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from owc_embed.tasks.allocation.methods import cnn, compact
from owc_embed.tasks.allocation.methods.allocator import NETWORK_TUNING, TUNING_RANGE, Allocator, Method, propose_shares
from owc_embed.tasks.allocation.methods.repair import repair_shares
from owc_embed.tasks.allocation.problem import MAX_USERS, TINY, Array, Problems
from owc_embed.tasks.allocation.training.autodiff import Adam
from owc_embed.tasks.allocation.training.summary import AllocationScore
from owc_embed.tasks.allocation.variations import resample_users

DEFAULT_EPOCHS = {"compact": 60, "cnn": 40}
_BATCH_SIZE = 64
_LEARNING_RATE = 0.02
_AUGMENTATION_PERIOD = 8  # every n-th batch is augmented with rooms that have another user count
_AUGMENTATION_WEIGHT = 0.2
_LABEL_WEIGHT = 1.0  # weight of the CNN's mean squared error, relative to its utility loss
_TUNING_BATCH_SIZE = 32
_TUNING_LEARNING_RATE = 0.06
_MONITORED_ROOMS = 500


@dataclass(frozen=True)
class SolvedProblems:
    problems: Problems
    optimal_shares: NDArray

    def __len__(self) -> int:
        return len(self.optimal_shares)

    def __getitem__(self, rooms: Array) -> SolvedProblems:
        return SolvedProblems(self.problems[rooms], self.optimal_shares[rooms])

    def compute_relative_utility(self, shares: Array) -> Array:
        return (self.problems.compute_utility(shares) + TINY) / (
            self.problems.compute_utility(self.optimal_shares) + TINY
        )

    def score_shares(self, shares: NDArray) -> AllocationScore:
        utilities = self.compute_relative_utility(shares)
        optimal_rates = self.problems.compute_sum_rate(self.optimal_shares)
        rates = (self.problems.compute_sum_rate(shares) + TINY) / (optimal_rates + TINY)
        return AllocationScore(
            utility=float(utilities.mean()),
            first_percentile=float(np.percentile(utilities, 1)),
            sum_rate=float(rates.mean()),
            squared_error=float(np.mean((shares - self.optimal_shares) ** 2)),
        )


def fit_network(
    method: Method,
    rooms: SolvedProblems,
    epochs: int,
    seed: int,
    after_epoch: Callable[[Allocator], None] | None = None,
) -> Allocator:
    generator = np.random.default_rng(seed)
    problems = rooms.problems
    batch_count = -(-len(rooms) // _BATCH_SIZE)
    optimizer = Adam(
        (cnn if method == "cnn" else compact).initialize_weights(generator), epochs * batch_count, _LEARNING_RATE
    )

    def compute_loss(batch: SolvedProblems, augmented: Problems | None, weights: Mapping[str, Array]) -> Array:
        shares = repair_shares(batch.problems, propose_shares(method, weights, None, batch.problems, 0))
        total = 1 - batch.compute_relative_utility(shares)
        if method == "cnn":
            errors = shares - batch.optimal_shares
            total = total + _LABEL_WEIGHT / batch.optimal_shares[0].size * (errors * errors).sum((1, 2))
        if augmented is not None:  # unlabelled rooms; the logarithm makes their loss relative too
            utility = augmented.compute_utility(
                repair_shares(augmented, propose_shares(method, weights, None, augmented, 0))
            )
            total = total - _AUGMENTATION_WEIGHT * np.log1p(utility).sum(0) / len(augmented)
        return total

    for _ in range(epochs):
        for batch_index, indices in enumerate(np.array_split(generator.permutation(len(rooms)), batch_count)):
            users = int((MAX_USERS + 1) ** generator.uniform(0, 1))
            augmented = (
                None
                if batch_index % _AUGMENTATION_PERIOD
                else resample_users(problems, users, _BATCH_SIZE // 2, generator)
            )
            optimizer.minimize_batch(partial(compute_loss, rooms[indices], augmented))
        weights = {name: values.copy() for name, values in optimizer.weights.items()}
        allocator = Allocator(method, problems.access_points, problems.users, weights, NETWORK_TUNING)
        if after_epoch:
            after_epoch(allocator)
    return allocator


def score_epoch(allocator: Allocator, rooms: SolvedProblems) -> AllocationScore:
    """Scores `allocator` on the first _MONITORED_ROOMS of `rooms`."""
    subset = rooms[:_MONITORED_ROOMS]
    return subset.score_shares(allocator.allocate(subset.problems)[0])


def tune_solver(
    allocator: Allocator, problems: Problems, iterations: Sequence[int], steps: int, seed: int = 0
) -> Allocator:
    """Returns `allocator` with the step sizes and price scales that maximise utility after each of `iterations`."""
    generator = np.random.default_rng(seed)
    optimizer = Adam({"logs": np.log(allocator.tuning)}, steps, _TUNING_LEARNING_RATE)

    def compute_loss(batch: Problems, count: int, weights: Mapping[str, Array]) -> Array:
        shares = propose_shares(allocator.method, allocator.weights, np.exp(weights["logs"]), batch, count)
        return -batch.compute_utility(repair_shares(batch, shares))

    for step in range(steps):
        batch = problems[generator.integers(len(problems), size=_TUNING_BATCH_SIZE)]
        optimizer.minimize_batch(partial(compute_loss, batch, iterations[step % len(iterations)]))
    tuning = np.exp(optimizer.weights["logs"].astype(np.float64)).clip(*TUNING_RANGE).round(4)
    return replace(allocator, tuning=tuple(tuning.tolist()))
