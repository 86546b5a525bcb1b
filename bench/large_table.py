"""CPU time and peak memory of the default `train` on a simulated CSV file of a million rows."""

import argparse
import json
import tempfile
import zipfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.report import format_upper_bound, print_header, print_row
from bench.timing import run_command

_ROW_COUNT = 1_000_000
_MAX_SECONDS = 120
_CASES = ("regression", "classification")
_WEATHER = ("clear", "fog", "haze", "rain", "snow")


def _write_table(case: str, row_count: int, path: Path) -> None:
    """Writes a time, 10 numeric columns of which 3 have missing cells, 2 categorical columns and the target y."""
    import numpy as np
    import pandas as pd
    from sklearn.datasets import make_friedman1

    rng = np.random.default_rng(1)
    features, target = make_friedman1(row_count, noise=1, random_state=0)
    weather = rng.choice(_WEATHER, row_count)
    site = rng.integers(20, size=row_count)
    target += 5 * features[:, 4] * (weather == "fog") + 2 * np.sin(site)
    features[:, 3:6][rng.random((row_count, 3)) < 0.03] = np.nan
    table = pd.DataFrame(features.round(6)).add_prefix("x")
    table["time"] = pd.date_range("2025-01-01", periods=row_count, freq="s")
    table["weather"] = weather
    table["site"] = np.strings.add("s", site.astype(str))
    classes = np.array(["low", "medium", "high"])[np.digitize(target, [13, 18])]
    table["y"] = target.round(4) if case == "regression" else classes
    table.to_csv(path, index=False, na_rep="NA")


def _describe_model(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        metadata = json.loads(archive.read("model.json"))["about"]
    error = metadata["held_out"]
    score = f"accuracy {error['accuracy']:.4f}" if "accuracy" in error else f"RMSE {error['targets']['y']['rmse']:.3f}"
    return [f"`{metadata['model']['kind']}`", score]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.large_table")
    parser.add_argument("--rows", type=int, default=_ROW_COUNT, help="The target applies only to the default.")
    parser.add_argument("--case", choices=_CASES, help="Default: both.")
    arguments = parser.parse_args()
    max_seconds = _MAX_SECONDS if arguments.rows == _ROW_COUNT else None
    columns = ["Task", "Selected model", "Held out", "CPU, s", "Peak memory, GB"]
    print_header(f"train --jobs 1 on {arguments.rows:,} simulated rows", columns)
    for case in [arguments.case] if arguments.case else _CASES:
        # A child process inherits the peak memory of this one, so the table is written in another.
        with tempfile.TemporaryDirectory() as directory, ProcessPoolExecutor(1) as pool:
            table = Path(directory, "table.csv")
            model = Path(directory, "model.owc")
            pool.submit(_write_table, case, arguments.rows, table).result()
            usage = run_command(["train", table, "--predict", "y", "--jobs", 1, "-o", model])
            description = _describe_model(model)
        seconds = format_upper_bound(usage.cpu_seconds, max_seconds, ".0f")
        print_row([case, *description, seconds, f"{usage.peak_gb:.2f}"])


if __name__ == "__main__":
    main()
