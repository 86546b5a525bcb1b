"""Measured Cn² in 32 kB, and the time for the paper's number of rows: `python -m bench.fso [PART ...]`."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from bench.budgeted import HEADINGS, draw_random_mask, format_scores, train_and_score
from bench.data import find_data_file
from bench.parts import select_parts
from bench.report import format_lower_bound, format_upper_bound, print_header, print_row
from bench.timing import run_command
from owc_embed.tasks.fso.physics import estimate_cn2_over_water

PAPER_ROWS = 144_803
TARGET_R2 = 0.89


def measure_cn2_model() -> None:
    table = pd.read_csv(find_data_file("maritime/usna_cn2_sm.csv")).dropna(subset="Cn2_3m")
    targets = np.log10(table["Cn2_3m"].to_numpy())
    row_count = len(table)
    print_header("log10 Cn² in 32 kB on a Cortex-M4, through the generated C", ["Held out", "R²", *HEADINGS])
    score = train_and_score(table, draw_random_mask(row_count, 0.2, 0), targets, "fso", "32k", 0)
    print_row(["20% at random", *format_scores([score], "r2", lambda r2: format_lower_bound(r2, TARGET_R2, ".3f"))])
    score = train_and_score(table, np.arange(row_count) >= 0.8 * row_count, targets, "fso", "32k", 0, split="time")
    print_row(["The latest 20%", *format_scores([score], "r2", "{:.3f}".format)])


def measure_cn2_estimate() -> None:
    table = pd.read_csv(find_data_file("maritime/usna_cn2_sm.csv")).dropna()
    estimates = np.log10(estimate_cn2_over_water(table.T_5m - table.T_0m, table.T_5m, table.P_10m, 3))
    targets = np.log10(table.Cn2_3m)
    print_header(
        "The simulator's Cn² against measurements at 3 m", ["Overestimation factor", "Correlation of logarithms"]
    )
    print_row([f"{10 ** np.mean(estimates - targets):.1f}", f"{np.corrcoef(estimates, targets)[0, 1]:.2f}"])


def measure_scaling() -> None:
    print_header(f"{PAPER_ROWS:,} simulated rows, on one core", ["Command", "CPU seconds", "Peak GB"])
    with tempfile.TemporaryDirectory() as directory:
        table = Path(directory) / "link.csv"
        simulate_usage = run_command(["simulate", "fso", "--rows", PAPER_ROWS, "-o", table])
        print_row(["simulate fso", f"{simulate_usage.cpu_seconds:.0f}", f"{simulate_usage.peak_gb:.2f}"])
        train_usage = run_command(["train", table, "--task", "fso", "--jobs", 1, "-o", Path(directory) / "link.owc"])
        print_row(
            [
                "train --task fso",
                format_upper_bound(train_usage.cpu_seconds, 300),
                format_upper_bound(train_usage.peak_gb, 2, ".2f"),
            ]
        )


if __name__ == "__main__":
    # "scale" is first, because a child process inherits the peak memory of its parent.
    parts = {"scale": measure_scaling, "estimate": measure_cn2_estimate, "cn2": measure_cn2_model}
    for part in select_parts(parts):
        parts[part]()
