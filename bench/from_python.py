"""Compares `owc_embed.compile` with the source model's `predict`, on one thread each."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits

import owc_embed
from bench.forests.workloads import WORKLOADS, Workload
from bench.report import format_speed_up, print_header, print_row
from bench.timing import measure_cpu_seconds
from owc_embed.tasks.vehicular.path_loss import simulate_path_loss

_BATCH_ROWS = 100_000
_TARGETS = {1: 10, _BATCH_ROWS: 2}  # rows per call: speed-up


def _create_simulated_workload(estimator: Any, *, classes: int = 0, text: bool = False) -> Workload:
    dropped_columns = ["Path Loss"] if text else ["Path Loss", "Weather"]
    training = simulate_path_loss(2000)
    holdout = simulate_path_loss(_BATCH_ROWS, seed=1)
    target = pd.qcut(training["Path Loss"], classes, labels=False) if classes else training["Path Loss"]
    return Workload(
        estimator, training.drop(columns=dropped_columns), target.to_numpy(), holdout.drop(columns=dropped_columns)
    )


def _create_text_workload() -> Workload:
    columns = make_column_transformer((OneHotEncoder(), ["Weather"]), remainder=StandardScaler())
    return _create_simulated_workload(
        make_pipeline(columns, RandomForestRegressor(30, max_depth=8, random_state=0)), text=True
    )


_MODELS: dict[str, Callable[[], Workload]] = WORKLOADS | {
    "tree": lambda: _create_simulated_workload(DecisionTreeRegressor(random_state=0)),
    "default_forest": lambda: _create_simulated_workload(RandomForestRegressor(random_state=0)),
    "five_classes": lambda: _create_simulated_workload(RandomForestClassifier(random_state=0), classes=5),
    "hist_boosting": lambda: _create_simulated_workload(HistGradientBoostingRegressor(random_state=0)),
    "text_pipeline": _create_text_workload,
}


def _measure_speed_ups(model: Any, rows: Any) -> list[str]:
    compiled = owc_embed.compile(model)
    cells = []
    for count, target in _TARGETS.items():
        source_seconds, compiled_seconds = (
            measure_cpu_seconds(partial(predictor.predict, rows[:count])) for predictor in (model, compiled)
        )
        cells += [f"{compiled_seconds / count * 1e6:.3g}", format_speed_up(source_seconds / compiled_seconds, target)]
    return cells


def compare_model(name: str) -> None:
    workload = _MODELS[name]()
    frame = workload.holdout.sample(
        _BATCH_ROWS, replace=len(workload.holdout) < _BATCH_ROWS, random_state=0, ignore_index=True
    )
    if all(map(pd.api.types.is_numeric_dtype, frame.dtypes)):
        print_row([name, "array", *_measure_speed_ups(workload.fit_on_arrays(), frame.to_numpy().copy(order="C"))])
    print_row(
        [name, "DataFrame", *_measure_speed_ups(workload.estimator.fit(workload.features, workload.target), frame)]
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.from_python")
    parser.add_argument("models", nargs="*", help=f"Some of {', '.join(_MODELS)}. Default: all.")
    names = parser.parse_args().models or _MODELS
    if unknown := set(names) - set(_MODELS):
        parser.error(f"unknown model {unknown.pop()}")
    columns = ["Model", "Input", "One row, µs", "Speed-up", f"{_BATCH_ROWS:,} rows, µs per row", "Speed-up"]
    print_header("CPU time, best of three, against the source model's predict", columns)
    with threadpool_limits(1):
        for name in names:
            compare_model(name)


if __name__ == "__main__":
    main()
