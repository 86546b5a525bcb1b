"""Utility against Cortex-M4 cycles for every allocator, through the generated C: python -m bench.allocation"""

import argparse
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import owc_embed
from bench.report import format_lower_bound, format_speed_up, format_upper_bound, print_header, print_row
from owc_embed.backends.c.options import CodegenOptions
from owc_embed.common.files import write_files
from owc_embed.cpus import DEFAULT_CPU
from owc_embed.report.plotting import render_figure
from owc_embed.tasks.allocation.c_code import generate_allocator_c
from owc_embed.tasks.allocation.channel.room import Room
from owc_embed.tasks.allocation.channel.sampling import draw_problems
from owc_embed.tasks.allocation.methods.allocator import Allocator
from owc_embed.tasks.allocation.methods.solvers import TUNED_ITERATIONS, solve_optimum
from owc_embed.tasks.allocation.problem import FEASIBILITY_TOLERANCE, MAX_USERS, Problems
from owc_embed.tasks.allocation.runner import AllocatorRunner, render_allocator_harness
from owc_embed.tasks.allocation.training.fitting import SolvedProblems, tune_solver
from owc_embed.tasks.allocation.training.studies import compare_bia_with_zf
from owc_embed.tasks.allocation.training.summary import AllocationScore
from owc_embed.toolchain.compilers import cross_compiler, find_host_compiler
from owc_embed.toolchain.executor_host import HostExecutor
from owc_embed.toolchain.executor_unicorn import UnicornExecutor

TARGETS = {"utility": 0.99, "first_percentile": 0.975, "sum_rate": 0.97}
MAX_CYCLES = 40_000
MIN_SPEED_UP = 2
MAX_SECONDS = 60
_TEST_ROOMS = 1000
_TEST_SEED = 2024
_TIMED_ROOMS = 200
_TUNING_STEPS = 1000
_STUDIED_ROOMS = 500
_SOLVER_ITERATIONS = (1, 2, 3, 4, 5, 6, 7, 8, TUNED_ITERATIONS)


@dataclass(frozen=True)
class Measurement:
    method: str
    iterations: int
    score: AllocationScore
    cycles: float
    worst_cycles: int


def measure_allocator(method: str, allocator: Allocator, rooms: SolvedProblems) -> Measurement:
    program = render_allocator_harness(
        "a", generate_allocator_c(allocator, CodegenOptions("a")), allocator.access_points
    )
    shares, _ = AllocatorRunner(HostExecutor(program, find_host_compiler())).run(rooms.problems, allocator.iterations)
    assert rooms.problems.compute_violation(shares).max() <= FEASIBILITY_TOLERANCE
    runner = AllocatorRunner(UnicornExecutor(program, DEFAULT_CPU, cross_compiler(DEFAULT_CPU)))
    cycles = [cost.cycles for cost in runner.measure_rooms(rooms.problems[:_TIMED_ROOMS], allocator.iterations)]
    measurement = Measurement(method, allocator.iterations, rooms.score_shares(shares), fmean(cycles), max(cycles))
    figures = (f"{getattr(measurement.score, key):.2%}" for key in TARGETS)
    print_row(
        [method, str(measurement.iterations), *figures, f"{measurement.cycles:,.0f}", f"{measurement.worst_cycles:,}"]
    )
    return measurement


def draw_test_rooms(room: Room, count: int) -> SolvedProblems:
    problems = draw_problems(room, count, np.random.default_rng(_TEST_SEED)).astype(np.float32)
    return SolvedProblems(problems, solve_optimum(problems))


def tune_for_iterations(allocator: Allocator, training_problems: Problems, iterations: int) -> Allocator:
    """Tunes a separate step size for each iteration, for exactly `iterations` iterations."""
    return replace(tune_solver(allocator, training_problems, (iterations,), _TUNING_STEPS), iterations=iterations)


def print_targets(ours: Measurement, solver: list[Measurement]) -> None:
    print_header("The compact network against its targets", ["Figure", "Measured"])
    for key, target in TARGETS.items():
        print_row([key, format_lower_bound(getattr(ours.score, key), target, ".2%")])
    print_row(["worst cycles", format_upper_bound(ours.worst_cycles, MAX_CYCLES)])
    peer = next((measurement for measurement in solver if measurement.score.utility >= ours.score.utility), solver[-1])
    print_row(
        [f"solver's cycles over ours, at ×{peer.iterations}", format_speed_up(peer.cycles / ours.cycles, MIN_SPEED_UP)]
    )
    interpolated_cycles = np.interp(ours.score.utility, [p.score.utility for p in solver], [p.cycles for p in solver])
    print_row(["the same, interpolated between iteration counts", f"{interpolated_cycles / ours.cycles:.2f}×"])


def measure_user_counts(allocator: Allocator) -> None:
    print_header("One compact network, other numbers of users", ["Users", "Iterations", *TARGETS, "Cycles", "Worst"])
    for users in (1, 2, 5, 15, 20, MAX_USERS):
        scale = min(Room().count / users, 1)  # keeps the minimum demands feasible
        room = Room(count=users, most=(Room().most[0] * scale, Room().most[1] * scale))
        measure_allocator(str(users), allocator, draw_test_rooms(room, _TIMED_ROOMS))


def measure_memory(trained: Any) -> None:
    print_header("The compact network, by `owc-embed bench`", ["CPU", "Cycles", "Flash", "RAM and stack"])
    with tempfile.TemporaryDirectory() as directory:
        owc_embed.export(trained, directory)
        (result,) = owc_embed.bench(directory)
    for cpu_name, cost in result["cores"].items():
        print_row([cpu_name, *(f"{n:,}" for n in (cost["mean_cycles"], cost["flash"], cost["ram"] + cost["stack"]))])


def compare_schemes() -> None:
    study = compare_bia_with_zf(Room(), {}, _STUDIED_ROOMS, 0)
    print_header(f"All streams fully loaded, mean of {_STUDIED_ROOMS} rooms", ["Scheme", "Sum rate, Mb/s"])
    for rates, scheme in (
        (study.bia, "BIA"),
        (study.ideal_zf, "ZF, with no clipping or channel error"),
        (study.biased_zf, "ZF, biased"),
    ):
        print_row([scheme, f"{rates.mean():,.0f}"])
    for error, rate in study.mean_zf_by_error.items():
        print_row([f"The same, with a channel error of {error:.0%}", f"{rate:,.0f}"])


def plot_measurements(figure: Figure, measurements: list[Measurement]) -> None:
    axes = figure.subplots()
    for method in dict.fromkeys(measurement.method for measurement in measurements):
        pairs = [
            (measurement.cycles, 100 * (1 - measurement.score.utility))
            for measurement in measurements
            if measurement.method == method
        ]
        axes.loglog(*zip(*pairs, strict=True), marker="o", label=method)
    axes.set(xlabel="Estimated Cortex-M4 cycles", ylabel="Utility gap to the optimum, %")
    axes.legend()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default=Path("build/bench/allocation.svg"))
    plot = parser.parse_args().plot

    start = time.process_time()
    table = owc_embed.simulate("allocation", rows=10_000, jobs=1)
    print(f"CPU seconds for 10,000 labelled rooms: {format_upper_bound(time.process_time() - start, MAX_SECONDS)}")
    trained = [owc_embed.train(table, task="allocation", model=model) for model in ("compact", "cnn")]
    network, cnn = (result.model for result in trained if isinstance(result.model, Allocator))
    training_problems = Problems.from_rows(trained[0].rows, network.access_points)
    rooms = draw_test_rooms(Room(), _TEST_ROOMS)

    print_header(f"{_TEST_ROOMS:,} simulated test rooms", ["Method", "Iterations", *TARGETS, "Cycles", "Worst"])
    rule = Allocator("dual", network.access_points, network.users)
    rules = [
        measure_allocator("Uniform", replace(rule, method="uniform"), rooms),
        measure_allocator("Proportional", rule, rooms),
    ]
    solver = [
        measure_allocator("Dual solver", tune_for_iterations(rule, training_problems, count), rooms)
        for count in _SOLVER_ITERATIONS
    ]
    ours = [measure_allocator("Compact network", network, rooms)]
    ours += [measure_allocator("Compact network", replace(network, iterations=n), rooms) for n in (1, 2, 4, 8, 12, 30)]
    measurements = [*rules, *solver, *ours, measure_allocator("CNN", cnn, rooms)]
    print_targets(ours[0], solver)
    measure_user_counts(network)
    measure_memory(trained[0])
    compare_schemes()
    write_files({plot: render_figure(lambda figure: plot_measurements(figure, measurements), plot.suffix[1:])})
    print(f"\nWrote {plot}")


if __name__ == "__main__":
    main()
