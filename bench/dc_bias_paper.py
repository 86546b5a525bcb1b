"""Compares `train` with the published models on the DC bias paper's table, and reproduces its R² of 0.99."""

import argparse
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import owc_embed
from bench.data import find_data_file
from bench.report import format_lower_bound, print_header, print_row
from owc_embed.tables.reading import open_table
from owc_embed.training.dataset import prepare_dataset
from owc_embed.training.splits import split_randomly

TEST_FRACTION = 0.3  # as published: 174 rows against 75
TARGET_R2 = 0.95
WITHOUT_BER = ["M", "Min", "Max", "std", "N"]
WITH_BER = [*WITHOUT_BER, "BER"]

Rows = NDArray[np.intp]
Score = tuple[float, float]  # R² and RMSE
Method = Callable[[pd.DataFrame, pd.DataFrame], Any]  # (training rows, test rows) -> predictions


def create_method(estimator: Any, features: list[str]) -> Method:
    return lambda train_rows, test_rows: estimator.fit(train_rows[features], train_rows.bias).predict(
        test_rows[features]
    )


def create_polynomial_method(degree: int) -> Method:
    return create_method(make_pipeline(StandardScaler(), PolynomialFeatures(degree), LinearRegression()), WITH_BER)


def create_forest_method(features: list[str]) -> Method:
    return create_method(RandomForestRegressor(random_state=0), features)


def predict_by_lookup(train_rows: pd.DataFrame, test_rows: pd.DataFrame) -> Any:
    means = train_rows.groupby(["M", "N"]).bias.mean()
    return means.reindex(pd.MultiIndex.from_frame(test_rows[["M", "N"]])).fillna(train_rows.bias.mean())


def score_method(table: pd.DataFrame, method: Method, train_rows: Rows, test_rows: Rows) -> Score:
    targets = table.bias.iloc[test_rows]
    predictions = method(table.iloc[train_rows], table.iloc[test_rows])
    return r2_score(targets, predictions), root_mean_squared_error(targets, predictions)


def format_scores(scores: Iterable[Score]) -> list[str]:
    columns = np.array(list(scores)).T
    return [
        f"{column.mean():.3f} ± {column.std(ddof=1):.3f}" if len(column) > 1 else f"{column[0]:.3f}"
        for column in columns
    ]


def evaluate_published_models(table: pd.DataFrame, splits: list[tuple[Rows, Rows]]) -> None:
    in_order = [(np.arange(174), np.arange(174, len(table)))]
    for name, published, method, method_splits in (
        ("Linear, with BER, rows in file order", "0.841, 0.428", create_polynomial_method(1), in_order),
        ("Quadratic, with BER, rows in file order", "0.968, 0.193", create_polynomial_method(2), in_order),
        ("Linear, with BER", "", create_polynomial_method(1), splits),
        ("Quadratic, with BER", "0.892, 0.360", create_polynomial_method(2), splits),
        ("Forest of 100 trees, with BER", "0.954, 0.234", create_forest_method(WITH_BER), splits),
        ("Forest of 100 trees", "0.945, 0.260", create_forest_method(WITHOUT_BER), splits),
        ("Lookup on M and N", "", predict_by_lookup, splits),
    ):
        print_row([name, published, *format_scores(score_method(table, method, *split) for split in method_splits)])


def evaluate_owc_embed(table: pd.DataFrame, seeds: range) -> None:
    """Selects the model, features and hyperparameters separately on the training rows of each split."""
    summaries = [
        owc_embed.train(table.drop(columns="BER"), "bias", test_fraction=TEST_FRACTION, seed=seed).summary
        for seed in seeds
    ]
    errors = [summary["held_out"]["targets"]["bias"] for summary in summaries]
    print_row(["`owc-embed train`", "", *format_scores((error["r2"], error["rmse"]) for error in errors)])
    r2 = np.mean([error["r2"] for error in errors])
    print(f"\nMean R² without BER: {format_lower_bound(r2, TARGET_R2, '.4f')}")
    choices = Counter(
        f"{summary['model']['kind']} on {', '.join(feature['name'] for feature in summary['features'])}"
        for summary in summaries
    )
    print("Chosen: " + "; ".join(f"{choice} ({count}×)" for choice, count in choices.most_common()))


def evaluate_bootstrap(table: pd.DataFrame, seeds: range, splits: list[tuple[Rows, Rows]]) -> None:
    print_header(
        "The paper's forest on a bootstrapped table: mean R²",
        ["Size", "Published", "Resampled, then split", "Test rows seen", "On the unseen ones", "Split, then resampled"],
    )
    method = create_forest_method(WITHOUT_BER)
    for count, published in ((2, "0.978"), (3, "0.994")):
        leaked_scores = []
        leaked_fractions = []
        clean_scores = []
        unseen_targets = []
        predictions = []
        for seed, (train_rows, test_rows) in zip(seeds, splits, strict=True):
            rng = np.random.default_rng(seed)
            clean_scores.append(
                score_method(table, method, rng.choice(train_rows, count * len(train_rows)), test_rows)[0]
            )
            resampled_rows = rng.choice(len(table), count * len(table))
            train_rows, test_rows = train_test_split(resampled_rows, test_size=TEST_FRACTION, random_state=seed)
            targets = table.bias.to_numpy()[test_rows]
            predicted = method(table.iloc[train_rows], table.iloc[test_rows])
            unseen = ~np.isin(test_rows, train_rows)
            leaked_scores.append(r2_score(targets, predicted))
            leaked_fractions.append(1 - unseen.mean())
            unseen_targets += targets[unseen].tolist()
            predictions += predicted[unseen].tolist()
        figures = (
            f"{np.mean(leaked_scores):.3f}",
            f"{np.mean(leaked_fractions):.0%}",
            f"{r2_score(unseen_targets, predictions):.3f}",
        )
        print_row([f"{count}×", published, *figures, f"{np.mean(clean_scores):.3f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--shuffles", type=int, default=10)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.shuffles)
    table = pd.read_csv(find_data_file("dc-bias/dco_ofdm_lifi_dataset.csv"))
    data = prepare_dataset(open_table(table), "bias")
    holdout_masks = (
        split_randomly(data, TEST_FRACTION, seed) for seed in seeds
    )  # the same rows that `train` holds out
    splits = [(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in holdout_masks]
    print_header(f"Over {len(seeds)} shuffles", ["Model", "Published R², RMSE", "R²", "RMSE"])
    evaluate_published_models(table, splits)
    evaluate_owc_embed(table, seeds)
    evaluate_bootstrap(table, seeds, splits)


if __name__ == "__main__":
    main()
