"""Trains to a flash budget, and evaluates the generated C on held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import owc_embed

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Score:
    rmse: float
    r2: float
    flash: int
    cycles: float
    kind: str


def draw_random_mask(row_count: int, fraction: float, seed: int) -> Mask:
    return np.random.default_rng(seed).permutation(row_count) < round(fraction * row_count)


def train_and_score(
    table: pd.DataFrame,
    is_holdout: Mask,
    targets: NDArray[np.float64],
    task: str,
    flash: str,
    seed: int,
    **options: Any,
) -> Score:
    """Trains on table[~is_holdout] and scores the compiled model on table[is_holdout]."""
    trained = owc_embed.train(
        table[~is_holdout], task=task, cpu="cortex-m4", flash=flash, test_fraction=0, seed=seed, **options
    )
    targets = targets.reshape(len(table), -1)[is_holdout]
    errors = owc_embed.compile(trained).predict(table[is_holdout]).reshape(targets.shape) - targets
    cost = trained.summary["budget"]["cost"]
    mse = float(np.mean(errors**2))
    r2 = 1 - mse / float(targets.var(axis=0).mean())
    return Score(mse**0.5, r2, cost["flash"], cost["cycles"], trained.summary["model"]["kind"])


def format_scores(scores: list[Score], metric: str, format_mean: Callable[[float], str]) -> list[str]:
    """Returns cells for the mean of `metric`, its value on each split, the model kinds and the maximum costs."""
    values = [getattr(score, metric) for score in scores]
    return [
        format_mean(float(np.mean(values))),
        ", ".join(f"{value:.3g}" for value in values),
        ", ".join(dict.fromkeys(score.kind for score in scores)),
        f"{max(score.flash for score in scores):,}",
        f"{max(score.cycles for score in scores):,.0f}",
    ]


HEADINGS = ("Each split", "Model", "Flash", "Estimated cycles")
