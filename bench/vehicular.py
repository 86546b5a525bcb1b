"""The vehicular paper's measurements: `python -m bench.vehicular [PART ...]`."""

import tempfile
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import owc_embed
from bench.budgeted import HEADINGS, Mask, draw_random_mask, format_scores, train_and_score
from bench.data import find_data_file
from bench.parts import select_parts
from bench.report import format_upper_bound, print_header, print_row
from owc_embed.tables.table import Table
from owc_embed.tasks.channel_models.task import CURVES
from owc_embed.training.dataset import prepare_dataset
from owc_embed.training.estimator_config import EstimatorConfig
from owc_embed.training.fitting import fit_estimator, predict_outputs
from owc_embed.training.holdout import create_holdout

SEEDS = range(3)
FREQUENCIES = 19
CONDITIONS = ["Distance", "ReceiverAngle", "SunLoad", "Location", "LED"]
_DROP_DB = 12


def _load_path_loss() -> pd.DataFrame:
    return pd.read_csv(find_data_file("vehicular/rawPLdataset.csv"), sep=";")


def _load_sweeps() -> pd.DataFrame:
    return pd.read_csv(find_data_file("vehicular/cfr.csv"))


def _print_scores(
    name: str, target: float | None, table: pd.DataFrame, split: Callable[[int], Mask], **options: float
) -> None:
    is_path_loss = "Path Loss" in table
    targets = (table["Path Loss"] if is_path_loss else table.iloc[:, :FREQUENCIES]).to_numpy()
    task = "path-loss" if is_path_loss else "frequency-response"
    scores = [train_and_score(table, split(seed), targets, task, "24k", seed, **options) for seed in SEEDS]
    print_row([name, *format_scores(scores, "rmse", partial(format_upper_bound, target=target, format_spec=".2f"))])


def measure_path_loss() -> None:
    road = _load_path_loss()
    _print_scores("Path loss, 60/40 at random", 3.3, road, partial(draw_random_mask, len(road), 0.4))


def measure_holdout_drives() -> None:
    table = Table.from_frame(road := _load_path_loss())
    split = partial(create_holdout(table, gap=30).outer, prepare_dataset(table, "Path Loss", "Distance"), 0.4)
    _print_scores("Path loss, 40% in whole drives", None, road, split, gap=30)


def measure_frequency_response() -> None:
    sweeps = _load_sweeps()
    _print_scores("Frequency response, 70/30", 6.5, sweeps, partial(draw_random_mask, len(sweeps), 0.3))


def measure_led2() -> None:
    sweeps = _load_sweeps().query("LED == 'LED2'")
    _print_scores("The same, LED2 alone", 3.0, sweeps, partial(draw_random_mask, len(sweeps), 0.3))


def measure_curves() -> None:
    road = _load_path_loss()
    comparison = owc_embed.train(road, task="path-loss", cpu="cortex-m4", flash="24k").summary["comparison"]
    columns = ["Model", "RMSE on whole drives, dB", "Flash", "Estimated cycles"]
    print_header("As `train --task path-loss` and `export` report them, on one split", columns)
    print_row(["The best in 24 kB", f"{comparison['this_model']['drives']:.2f}", "", ""])
    for kind in CURVES:
        with tempfile.TemporaryDirectory() as directory:
            trained = owc_embed.train(road, task="path-loss", model=kind, test_fraction=0)
            cost = owc_embed.export(trained, directory)["cores"]["cortex-m4"]
        error = comparison["models"][kind]["drives"]
        print_row([kind, f"{error:.2f}", f"{cost['flash']:,}", f"{cost['mean_cycles']:,}"])


def analyze_published_error() -> None:
    """Tests which variants of the data or of the metric approach the paper's 3.60 dB."""
    sweeps = _load_sweeps()
    responses = sweeps.iloc[:, :FREQUENCIES]
    scatter = responses - responses.groupby([sweeps[name] for name in CONDITIONS]).transform("mean")
    print(f"\nTraining RMSE of the mean response for each condition: {_compute_rms(scatter.to_numpy()):.2f} dB")

    step = responses.mean(axis=1).diff()
    is_repeat = (sweeps[["Distance", "ReceiverAngle"]].diff() == 0).all(axis=1) & (sweeps.LED == "LED1")
    low = is_repeat & (step < -_DROP_DB)
    print(
        f"{low.sum()} LED1 sweeps, on lines {low.idxmax() + 2} to {low[::-1].idxmax() + 2}, lie {-step[low].max():.0f} "
        f"to {-step[low].min():.0f} dB below the sweep before, at the same distance and angle."
    )
    relative = sweeps.assign(**responses.sub(responses.iloc[:, 0], axis=0).iloc[:, 1:]).iloc[:, 1:]
    variants = {
        "The table as published": sweeps,
        "Without the low sweeps": sweeps[~low],
        "With an input that marks them": sweeps.assign(Low=low.astype(int)),
        "LED1 alone": sweeps[sweeps.LED == "LED1"],
        "LED2 alone": sweeps[sweeps.LED == "LED2"],
        "Relative to each sweep's 200 kHz": relative,
    }
    metrics = ("RMSE", "MAE", "Mean RMSE of a sweep", "Mean RMSE of a frequency", "RMSE with training rows")
    print_header("In dB, 70/30, mean of 3 splits: MLP / RBF network", ["Variant", *metrics])
    for name, table in variants.items():
        mlp, rbf = (
            np.mean([_compute_metrics(table, model, seed) for seed in SEEDS], axis=0) for model in ("mlp", "rbf")
        )
        print_row([name, *(f"{first:.2f} / {second:.2f}" for first, second in zip(mlp, rbf, strict=True))])


def _compute_metrics(table: pd.DataFrame, model: str, seed: int) -> list[float]:
    targets = [name for name in table if name.startswith("f_")]
    data = prepare_dataset(Table.from_frame(table), targets, [name for name in table if name not in targets])
    is_holdout = draw_random_mask(len(table), 0.3, seed)
    all_errors = (
        predict_outputs(fit_estimator(EstimatorConfig(model, seed=seed), data, ~is_holdout), data.rows)
        - data.target_values
    )
    errors = all_errors[is_holdout]
    means = [np.sqrt(np.mean(errors**2, axis=axis)).mean() for axis in (1, 0)]
    return [_compute_rms(errors), np.abs(errors).mean(), *means, _compute_rms(all_errors)]


def _compute_rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


if __name__ == "__main__":
    rows = {
        "path-loss": measure_path_loss,
        "drives": measure_holdout_drives,
        "response": measure_frequency_response,
        "led2": measure_led2,
    }
    selected_parts = select_parts(parts := rows | {"curves": measure_curves, "explain": analyze_published_error})
    if rows.keys() & selected_parts:
        print_header("In 24 kB on a Cortex-M4, through the generated C", ["Measurements", "RMSE in dB", *HEADINGS])
    for part in selected_parts:
        parts[part]()
