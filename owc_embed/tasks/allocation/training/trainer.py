"""`train --task allocation`: trains an allocator and compares it with the baseline methods."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.schema import IgnoreCase, Integer
from owc_embed.components.model.loading import select_stored_rows
from owc_embed.report.page import Block
from owc_embed.tasks.allocation.channel.room import Room
from owc_embed.tasks.allocation.methods.allocator import MAX_ITERATIONS, Allocator
from owc_embed.tasks.allocation.methods.solvers import TUNED_ITERATIONS
from owc_embed.tasks.allocation.problem import Problems
from owc_embed.tasks.allocation.table import SHARE_PREFIX, read_feasible_problems, read_optimal_shares, read_room
from owc_embed.tasks.allocation.training.fitting import (
    DEFAULT_EPOCHS,
    SolvedProblems,
    fit_network,
    score_epoch,
    tune_solver,
)
from owc_embed.tasks.allocation.training.studies import RoomStudies, compare_bia_with_zf, sweep_beam_waist
from owc_embed.tasks.allocation.training.summary import (
    AllocationSummary,
    AllocatorSummary,
    EpochScores,
    MethodComparison,
)
from owc_embed.training.trainer import TrainerOptions, TrainingContext, TrainingResult

SOLVER_ITERATIONS = 6  # gives about the utility of the compact network
MIN_ROOMS = 20
_TUNING_STEPS = 500
_REFERENCE_ROOM_COUNT = 10_000  # larger tables get fewer epochs, so the number of updates stays about constant
_STUDIED_ROOMS = 500


class AllocatorOptions(TrainerOptions):
    model: Annotated[Literal["compact", "cnn", "dual"], IgnoreCase] = "compact"
    epochs: Integer | None = Field(default=None, ge=1, le=10_000)
    iterations: Integer | None = Field(default=None, ge=0, le=MAX_ITERATIONS)


@dataclass(frozen=True)
class _TrainingRun:
    allocator: Allocator
    room_count: int  # including the held-out rooms
    history: list[EpochScores]


def train_allocator(context: TrainingContext, options: AllocatorOptions) -> TrainingResult[AllocationSummary]:
    method = options.model
    seed = options.seed
    table = context.table
    if method == "dual" and options.epochs is not None:
        raise OwcError(
            f"{format_option('epochs')} applies only to the networks. "
            f"The dual solver takes {format_option('iterations')}."
        )
    problems = read_feasible_problems(table)
    if len(problems) < MIN_ROOMS:
        raise OwcError(f"Training needs {MIN_ROOMS} rooms or more, and {table.source} has {len(problems)}.")
    rooms = SolvedProblems(problems.astype(np.float32), read_optimal_shares(table, problems).astype(np.float32))
    rooms = rooms[np.random.default_rng(seed).permutation(len(rooms))]
    simulated_room = read_room(table, problems)
    holdout_rooms = rooms[: int(options.test_fraction * len(rooms))]
    training_set = rooms[len(holdout_rooms) :]
    epoch_scale = min(_REFERENCE_ROOM_COUNT / len(training_set), 1)
    epochs = options.epochs or math.ceil(DEFAULT_EPOCHS.get(method, 0) * epoch_scale)

    def run_training(divisor: int) -> _TrainingRun:
        """Trains on 1 / `divisor` of the training set."""
        room_count = len(rooms) // divisor
        subset = training_set[: len(training_set) // divisor]
        history: list[EpochScores] = []
        if method == "dual":
            return _TrainingRun(Allocator(method, problems.access_points, problems.users), room_count, history)

        def record_epoch(allocator: Allocator) -> None:
            validation = score_epoch(allocator, holdout_rooms) if len(holdout_rooms) else None
            history.append(EpochScores(training=score_epoch(allocator, subset), validation=validation))
            context.report_progress(f"Training on {room_count:,} rooms", len(history), epochs)

        return _TrainingRun(fit_network(method, subset, epochs, seed, record_epoch), room_count, history)

    full_run = run_training(1)
    default_iterations = SOLVER_ITERATIONS if method == "dual" else 0
    iterations = default_iterations if options.iterations is None else options.iterations
    allocator = tune_for_iterations(full_run.allocator, training_set.problems, iterations, seed)
    summary = AllocationSummary(
        task="allocation",
        targets=[SHARE_PREFIX],
        rows=len(rooms),
        table=table.source,
        users=problems.users,
        access_points=problems.access_points,
        model=AllocatorSummary(kind=method, weights=allocator.weight_count, iterations=iterations, seed=seed),
        held_out=_compare_methods(allocator, training_set.problems, holdout_rooms, seed)
        if len(holdout_rooms)
        else None,
        history=full_run.history,
    )

    def build_report_blocks() -> list[Block]:
        from owc_embed.tasks.allocation.training.page import build_allocation_blocks

        runs = [replace(full_run, allocator=allocator)] if method == "dual" else [run_training(2), full_run]
        histories = {run.room_count: run.history for run in runs if run.history}
        studies = None if simulated_room is None else _run_studies(simulated_room, runs, seed)
        return build_allocation_blocks(summary, histories, studies)

    sample = select_stored_rows(training_set.problems.to_rows(), seed)
    return TrainingResult(allocator, sample, summary, f"Resource allocation from {table.source}", build_report_blocks)


def tune_for_iterations(allocator: Allocator, problems: Problems, iterations: int, seed: int = 0) -> Allocator:
    """Returns `allocator` with `iterations` as its default, and with step sizes tuned for that count.

    If `iterations` is 0 or above TUNED_ITERATIONS, the step sizes are tuned for all counts up to TUNED_ITERATIONS.
    """
    counts = (iterations,) if 0 < iterations <= TUNED_ITERATIONS else range(1, TUNED_ITERATIONS + 1)
    steps = min(_TUNING_STEPS, len(problems))
    return replace(tune_solver(allocator, problems, counts, steps, seed), iterations=iterations)


def _compare_methods(
    allocator: Allocator, training_set: Problems, holdout_rooms: SolvedProblems, seed: int
) -> MethodComparison:
    proportional = Allocator("dual", allocator.access_points, allocator.users)
    methods = {"Uniform": replace(proportional, method="uniform"), "Proportional": proportional}
    for iterations in (3, SOLVER_ITERATIONS):
        methods[f"Dual solver ×{iterations}"] = tune_for_iterations(proportional, training_set, iterations, seed)
    label = {"compact": "Compact network", "cnn": "CNN", "dual": "Dual solver"}[allocator.method]
    if allocator.iterations or allocator.method == "dual":
        label += f" {'' if allocator.method == 'dual' else '+ solver '}×{allocator.iterations}"
    methods[label] = allocator
    scores = {
        name: holdout_rooms.score_shares(method.allocate(holdout_rooms.problems)[0]) for name, method in methods.items()
    }
    return MethodComparison(rows=len(holdout_rooms), chosen=label, methods=scores)


def _run_studies(room: Room, runs: list[_TrainingRun], seed: int) -> RoomStudies:
    allocator = runs[-1].allocator
    room_count = min(runs[-1].room_count, _STUDIED_ROOMS)
    label = "Solver" if allocator.method == "dual" else "Network"
    uniform = Allocator("uniform", room.access_points, room.count)
    by_size = {f"{label}, {run.room_count:,} rooms": run.allocator for run in runs}
    return RoomStudies(
        sweep_beam_waist(room, by_size | {"Uniform": uniform}, room_count // 2, seed),
        compare_bia_with_zf(room, {label.lower(): allocator, "uniform": uniform}, room_count, seed),
    )
