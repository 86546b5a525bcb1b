"""Time and memory to export and verify a large forest, from its file."""

import argparse
import pickle
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.report import format_upper_bound, print_header, print_row
from bench.timing import run_command

_SPLITS = 250_000
_MAX_SECONDS = 60
_MAX_GB = 2
_SPLITS_PER_ROW = 63  # each of 100 full-depth trees sees 63% of the rows


def _save_forest(splits: int, path: Path) -> int:
    """Saves a default forest with about `splits` splits, fitted on simulated data. Returns its split count."""
    from sklearn.datasets import make_friedman1
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(random_state=0).fit(
        *make_friedman1(splits // _SPLITS_PER_ROW, noise=1, random_state=0)
    )
    path.write_bytes(pickle.dumps(forest))
    return sum(tree.get_n_leaves() - 1 for tree in forest.estimators_)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.scale")
    parser.add_argument("--splits", type=int, default=_SPLITS, help="The targets apply only to the default.")
    requested_splits = parser.parse_args().splits
    with tempfile.TemporaryDirectory() as directory:
        model = Path(directory) / "large.pickle"
        with ProcessPoolExecutor(1) as pool:  # a child process inherits the peak memory of this one
            splits = pool.submit(_save_forest, requested_splits, model).result()
        export = run_command(["export", model, "--trust", "-o", directory])
        verify = run_command(["verify", directory])
    print_header(f"100 trees with {splits:,} splits", ["Command", "CPU, s", "Wall, s", "Peak memory, GB"])
    for name, steps, has_targets in (
        ("export", [export], False),
        ("verify", [verify], False),
        ("both", [export, verify], requested_splits == _SPLITS),
    ):
        seconds = _MAX_SECONDS if has_targets else None
        gb = _MAX_GB if has_targets else None
        cpu = format_upper_bound(sum(step.cpu_seconds for step in steps), seconds, ".1f")
        wall = f"{sum(step.wall_seconds for step in steps):.1f}"
        print_row([name, cpu, wall, format_upper_bound(max(step.peak_gb for step in steps), gb, ".2f")])


if __name__ == "__main__":
    main()
