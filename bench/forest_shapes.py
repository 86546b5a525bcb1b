"""A sweep over forest shapes, beside m2cgen and emlearn: python -m bench.forest_shapes [--seeds START STOP]"""

import argparse
from collections import defaultdict
from statistics import geometric_mean

import numpy as np

from bench.forests.measuring import measure_owc_embed, measure_peer
from bench.forests.peers import create_emlearn_inline_peer, create_m2cgen_float_peer, is_supported_by_emlearn
from bench.forests.shapes import FIXED_SHAPES, Shape, draw_shape
from bench.report import format_lower_bound, print_header, print_row
from owc_embed.cpus import BENCH_CPUS, Cpu

_DEFAULT_SEEDS = (0, 24)
_TARGETS = {True: (1.0, 1.3), False: (4.0, 7.0)}  # by `has_fpu`: the worst and the mean speed-up over m2cgen
_MAX_ERROR = 1e-3  # of the range of the timed outputs, which is narrower than that of the contract


def measure_speed_ups(shape: Shape) -> dict[tuple[str, Cpu], float]:
    """Prints the row of `shape`, and returns each peer's cycles divided by owc-embed's."""
    model, rows = shape.fit_model()
    expected = model.predict_proba(rows) if shape.class_count else model.predict(rows)[:, None]
    peers = {"m2cgen": create_m2cgen_float_peer(model, rows)}
    if is_supported_by_emlearn(model):
        peers["emlearn"] = create_emlearn_inline_peer(model, rows)
    speed_ups: dict[tuple[str, Cpu], float] = {}
    cells = []
    for cpu in BENCH_CPUS:
        own = measure_owc_embed(model, rows, "speed", cpu, shape.output_count)
        if np.abs(own.outputs - expected).max() > _MAX_ERROR * np.ptp(expected):
            raise SystemExit(f"The outputs for {shape} on {cpu.name} differ from the source model's.")
        cycles = {name: measure_peer(peer, cpu, shape.output_count).cycles for name, peer in peers.items()}
        speed_ups |= {(name, cpu): value / own.cycles for name, value in cycles.items()}
        cells.append(" / ".join(f"{value:,.0f}" for value in (own.cycles, *cycles.values())))
    print_row([shape.description, *cells])
    return speed_ups


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.forest_shapes")
    parser.add_argument("--seeds", nargs=2, type=int, default=_DEFAULT_SEEDS, help="The range of the random shapes.")
    shapes = [*FIXED_SHAPES, *map(draw_shape, range(*parser.parse_args().seeds))]
    title = "Mean estimated cycles per row: owc-embed / m2cgen edited to float / emlearn inline float"
    print_header(title, ["Features, trees, depth", *(cpu.name for cpu in BENCH_CPUS)])
    speed_ups = defaultdict(list)
    for shape in shapes:
        for (peer, cpu), speed_up in measure_speed_ups(shape).items():
            # emlearn's classifiers count votes, and compute no probabilities.
            task = "" if peer == "m2cgen" else ", classifiers" if shape.class_count else ", regressors"
            speed_ups[peer + task, cpu].append(speed_up)
    print_header("Speed-up over each peer", ["Peer", "CPU", "Shapes", "Worst case", "Geometric mean"])
    for (peer, cpu), values in sorted(speed_ups.items(), key=lambda item: item[0][0]):
        worst_target, mean_target = _TARGETS[cpu.has_fpu] if peer == "m2cgen" else (None, None)
        worst = format_lower_bound(min(values), worst_target, ".2f")
        mean = format_lower_bound(geometric_mean(values), mean_target, ".2f")
        print_row([peer, cpu.name, str(len(values)), worst, mean])


if __name__ == "__main__":
    main()
