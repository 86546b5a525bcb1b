"""Measures the figures in the docs and reports which targets are met. Recorded baselines are not rerun."""

import argparse
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.report import parse_verdicts, print_header, print_row

# The Python arguments of each suite, in approximate order of duration.
SUITES = {
    name: ["-m", f"bench.{name}"]
    for name in (
        "link_quality",
        "float_networks",
        "scale",
        "transmitter",
        "coding",
        "receiver",
        "helium",
        "int8_networks",
        "from_python",
        "budget",
        "dc_bias_paper",
        "training",
        "large_table",
        "fso",
        "allocation",
        "vehicular",
        "commands",
        "dc_bias_loop",
        "fpga_models",
        "fpga_transmitter",
        "forest_shapes",
        "forests",
    )
} | {
    "dc_bias_paper_again": ["-m", "bench.dc_bias_paper", "--first-seed", "200", "--shuffles", "15"],
    "scale_tenfold": ["-m", "bench.scale", "--splits", "2500000"],
}


@dataclass
class SuiteResult:
    suite: str
    met_count: int = 0
    missed_lines: list[str] = field(default_factory=list)  # the output line of each missed target
    status: int = 0
    seconds: float = 0


def run_suite(name: str) -> SuiteResult:
    """Runs the suite in a subprocess, so that a crash does not stop the other suites."""
    result = SuiteResult(name)
    start = time.perf_counter()
    print(f"\n# {name}", flush=True)
    command = [sys.executable, "-u", "-X", "utf8", *SUITES[name]]
    with subprocess.Popen(
        command, cwd=Path(__file__).parent.parent, stdout=subprocess.PIPE, encoding="utf-8"
    ) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            verdicts = parse_verdicts(line)
            result.met_count += verdicts.count(True)
            result.missed_lines += [line.strip()] * verdicts.count(False)
    result.status = process.returncode
    result.seconds = time.perf_counter() - start
    return result


def print_summary(results: Sequence[SuiteResult]) -> None:
    print_header("# Summary", ["Suite", "Targets met", "Missed", "Status", "Seconds"])
    for result in results:
        status = f"failed with status {result.status}" if result.status else "completed"
        print_row([result.suite, str(result.met_count), str(len(result.missed_lines)), status, f"{result.seconds:.0f}"])
    print()
    for result in results:
        for line in dict.fromkeys(result.missed_lines):
            print(f"Missed in {result.suite}: {line}")
    total_met = sum(result.met_count for result in results)
    total_missed = sum(len(result.missed_lines) for result in results)
    failure_count = sum(bool(result.status) for result in results)
    print(f"Targets met: {total_met}. Missed: {total_missed}. Suites that failed: {failure_count}.")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", help=f"Some of {', '.join(SUITES)}. Default: all, which takes over an hour."
    )
    names = parser.parse_args(arguments).suites or list(SUITES)
    if unknown_names := [name for name in names if name not in SUITES]:
        parser.error(f"unknown suite {unknown_names[0]}. Choose from {', '.join(SUITES)}.")
    results = [run_suite(name) for name in names]
    print_summary(results)
    return int(any(result.status or result.missed_lines for result in results))


if __name__ == "__main__":
    sys.exit(main())
