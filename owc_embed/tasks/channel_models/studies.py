"""Fits and scores a paper's models: held-out errors, learning curves and feature importance."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.parallel import ProgressCallback, map_parallel
from owc_embed.tasks.channel_models.curves import Floats, fit_curve
from owc_embed.tasks.channel_models.summary import PooledError
from owc_embed.training.dataset import MIN_ROWS, Dataset
from owc_embed.training.estimator_config import EstimatorConfig
from owc_embed.training.evaluation import compute_regression_error
from owc_embed.training.fitting import fit_estimator, predict_outputs
from owc_embed.training.importance import compute_permutation_importance
from owc_embed.training.splits import sample_rows
from owc_embed.training.summary import RegressionError

Mask = NDArray[np.bool_]

_MAX_IMPORTANCE_ROWS = 5000


@dataclass(frozen=True)
class Formula:
    kind: str
    columns: tuple[int, ...]  # feature indices of its inputs


Candidate = EstimatorConfig | Formula


@dataclass(frozen=True)
class Trial:
    candidate: Candidate
    is_holdout: Mask
    seed: int
    training_fraction: float = 1.0  # of the rows that are not held out
    measures_importance: bool = False


@dataclass(frozen=True)
class TrialResult:
    error: PooledError
    training_row_count: int
    importance: dict[str, float]  # empty unless the trial measures it


def fit_candidate(candidate: Candidate, data: Dataset) -> Callable[[NDArray], Floats]:
    """Returns the prediction function of `candidate`, fitted on `data`."""
    if isinstance(candidate, EstimatorConfig):
        return partial(predict_outputs, fit_estimator(candidate, data))
    curve = fit_curve(candidate.kind, data.rows[:, candidate.columns], data.target_values)
    return lambda rows: curve.predict(rows[:, candidate.columns])


def pool_errors(error: RegressionError) -> PooledError:
    """Combines the errors of all targets, each on the scale on which it was fitted."""
    scores = [score.log10 or score for score in error.targets.values()]
    r2_values = [score.r2 for score in scores if score.r2 is not None]
    return PooledError(
        rmse=float(np.sqrt(np.mean([score.rmse**2 for score in scores]))),
        mae=float(np.mean([score.mae for score in scores])),
        r2=float(np.mean(r2_values)) if r2_values else None,
    )


def run_trials[Key](
    data: Dataset, trials: Mapping[Key, Trial], progress: ProgressCallback | None
) -> dict[Key, TrialResult]:
    results = map_parallel(partial(_run_trial, data), trials.values(), "Fitting the paper's models", progress)
    return dict(zip(trials, results, strict=True))


def _run_trial(data: Dataset, trial: Trial) -> TrialResult:
    training_data = data.select_rows(~trial.is_holdout)
    test_data = data.select_rows(trial.is_holdout)
    row_count = max(round(trial.training_fraction * len(training_data.rows)), MIN_ROWS)
    training_data = sample_rows(training_data, row_count, trial.seed)
    predict = fit_candidate(trial.candidate, training_data)
    error = pool_errors(compute_regression_error(data, trial.is_holdout, predict(test_data.rows)))
    importance = _rank_features(predict, test_data, trial.seed) if trial.measures_importance else {}
    return TrialResult(error, len(training_data.rows), importance)


def _rank_features(predict: Callable[[NDArray], Floats], data: Dataset, seed: int) -> dict[str, float]:
    """Returns the increase in RMSE when each feature is shuffled, in descending order."""
    sample = sample_rows(data, _MAX_IMPORTANCE_ROWS, seed)

    def compute_rmse(predicted: Floats) -> float:
        return float(np.sqrt(np.mean((predicted - sample.target_values) ** 2)))

    increases = compute_permutation_importance(predict, sample.rows, compute_rmse, seed)
    names = (feature.name for feature in data.features)
    return dict(sorted(zip(names, increases, strict=True), key=lambda item: -item[1]))
