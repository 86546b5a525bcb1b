"""python -m bench.forests [WORKLOAD ...]"""

import argparse
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.forests.measuring import Measurement, measure_owc_embed, measure_peer
from bench.forests.peers import create_m2cgen_float_peer, iter_peers
from bench.forests.workloads import WORKLOADS
from bench.report import format_upper_bound, print_header, print_row
from owc_embed.backends.c.options import OptimizationGoal
from owc_embed.components.model.loading import open_model
from owc_embed.cpus import BENCH_CPUS, find_cpu
from owc_embed.ir.forest import Forest
from owc_embed.toolchain.compilers import cross_compiler

Targets = tuple[int | None, ...]  # cycles on each of BENCH_CPUS, then flash on the first

_NO_TARGETS: Targets = (None, None, None, None)
_TARGETS: dict[str, dict[OptimizationGoal, Targets]] = {
    "forest_small": {"speed": (3_200, 7_800, 5_500, 165_000), "size": (13_400, None, None, 54_000)},
    "forest_weather": {"speed": (760, 1_900, 1_330, 235_000), "size": (3_400, None, None, 83_000)},
    "boosted_weather": {"speed": (2_950, 7_800, 5_900, 48_000), "size": (None, None, None, 17_000)},
}

_PARTS = ("stm32f4", "rp2040")
_PART_TARGETS = {"forest_weather": (1_200, 8_000), "boosted_weather": (3_000, 10_000)}
_PART_ROWS = 60  # from a cold cache


def print_measurements(
    code: str, measurements: list[Measurement], expected: NDArray, targets: Targets = _NO_TARGETS
) -> None:
    figures = [*(run.cycles for run in measurements), measurements[0].flash]
    error = max(np.abs(run.outputs[:, 0] - expected).max() for run in measurements) / np.ptp(expected)
    print_row([code, *map(format_upper_bound, figures, targets, strict=False), f"{error:.1e}"])


def compare_workload(name: str) -> None:
    workload = WORKLOADS[name]()
    model = workload.fit_on_arrays()
    rows = workload.timed_rows
    expected = model.predict(rows.astype(np.float64))
    forest = open_model(model).model
    assert isinstance(forest, Forest)
    title = f"{name}, {forest.split_count:,} splits"
    print_header(title, ["Code", *(cpu.name for cpu in BENCH_CPUS), "Flash", "Error"])
    for optimize, targets in _TARGETS[name].items():
        measurements = [measure_owc_embed(model, rows, optimize, cpu) for cpu in BENCH_CPUS]
        print_measurements(f"owc-embed, {optimize}", measurements, expected, targets)
    for peer in iter_peers(workload, model):
        print_measurements(peer.name, [measure_peer(peer, cpu) for cpu in BENCH_CPUS], expected)
    if name in _PART_TARGETS:
        compare_from_flash(name, model, rows[:_PART_ROWS])


def compare_from_flash(name: str, model: Any, rows: NDArray[np.float32]) -> None:
    parts = [find_cpu(part) for part in _PARTS]
    print_header(f"{name}, with flash stalls (uncalibrated)", ["Code", *_PARTS])
    cycles = [measure_owc_embed(model, rows, "speed", part).cycles for part in parts]
    print_row(["owc-embed, speed", *map(format_upper_bound, cycles, _PART_TARGETS[name], strict=True)])
    peer = create_m2cgen_float_peer(model, rows)
    print_row([peer.name, *(f"{measure_peer(peer, part).cycles:,.0f}" for part in parts)])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.forests")
    parser.add_argument("workloads", nargs="*", help=f"Some of {', '.join(WORKLOADS)}. Default: all.")
    names = parser.parse_args().workloads or WORKLOADS
    if unknown := set(names) - set(WORKLOADS):
        parser.error(f"unknown workload {unknown.pop()}")
    print("Mean estimated cycles per row; flash on Cortex-M4; maximum error as a fraction of the output range.")
    print(", ".join(f"{cpu.name}: {cross_compiler(cpu).description}" for cpu in BENCH_CPUS))
    for name in names:
        compare_workload(name)


if __name__ == "__main__":
    main()
