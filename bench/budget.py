"""Times `train` with a budget on simulated path loss, and reports the error for each budget and CPU."""

import argparse
from typing import Any

import owc_embed
from bench.report import print_header, print_row
from bench.timing import get_cpu_seconds
from owc_embed.cpus import BENCH_CPUS
from owc_embed.tasks.vehicular.path_loss import simulate_path_loss
from owc_embed.training.reports.budget import format_candidate
from owc_embed.training.search_summaries import CandidateSummary

COLUMNS = ("Selected model", "RMSE, dB", "Flash", "Worst cycles", "CPU seconds")
BUDGETS = (("2k", 500), ("8k", 2000), ("24k", 5000))


def measure_training(rows: int, **budget: Any) -> list[str]:
    table = simulate_path_loss(rows)
    start = get_cpu_seconds()
    summary = owc_embed.train(table, "Path Loss", jobs=1, **budget).summary
    seconds = get_cpu_seconds() - start
    budget_summary = summary["budget"]
    costs = (f"{budget_summary['cost'][name]:,}" for name in ("flash", "cycles"))
    error = summary["held_out"]["targets"]["Path Loss"]["rmse"]
    return [
        format_candidate(CandidateSummary.from_dict(budget_summary["model"])),
        f"{error:.2f}",
        *costs,
        f"{seconds:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[2000, 20_000, 200_000], help="the table sizes to time")
    parser.add_argument("--cpu", nargs="*", default=[cpu.name for cpu in BENCH_CPUS], help="the CPUs to compare")
    options = parser.parse_args()
    if options.rows:
        print_header("24k of flash and 5,000 cycles on cortex-m4", ("Rows", *COLUMNS))
    for rows in options.rows:
        print_row([f"{rows:,}", *measure_training(rows, flash="24k", cycles=5000)])
    if options.cpu:
        print_header("1,000 rows", ("CPU", "Budget", *COLUMNS))
    for cpu in options.cpu:
        for flash, cycles in BUDGETS:
            print_row([cpu, f"{flash}, {cycles:,}", *measure_training(1000, cpu=cpu, flash=flash, cycles=cycles)])


if __name__ == "__main__":
    main()
