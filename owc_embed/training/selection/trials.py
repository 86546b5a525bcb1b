"""Fits candidates on shared validation splits, and scores them on the validation rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError
from owc_embed.common.parallel import ProgressCallback, map_parallel
from owc_embed.training.dataset import Dataset
from owc_embed.training.estimator_config import EstimatorConfig
from owc_embed.training.fitting import fit_estimator, predict_outputs
from owc_embed.training.importance import compute_permutation_importance
from owc_embed.training.selection.baselines import predict_group_means
from owc_embed.training.selection.complexity import ModelComplexity, estimate_complexity
from owc_embed.training.splits import sample_rows

Scores = dict[str, float]  # by metric

_MIN_PROBABILITY = 1e-6  # trees predict a probability of 0, whose log loss is infinite
_MAX_PERMUTED_CELLS = 2_000_000


@dataclass(frozen=True)
class Trial:
    config: EstimatorConfig | None  # None is the baseline that predicts group means by `columns`
    columns: tuple[int, ...]
    row_fraction: float = 1  # of the split's training rows


@dataclass(frozen=True)
class Outcome:
    """The result of one trial on one validation split."""

    scores: Scores
    row_count: int
    complexity: ModelComplexity = ModelComplexity(0, 0)  # noqa: RUF009 (an immutable tuple)
    training_scores: Scores | None = None
    importance: list[float] | None = None


class TrialRunner:
    """Runs trials in parallel, and caches their outcomes."""

    def __init__(
        self, data: Dataset, validation_masks: Sequence[NDArray[np.bool_]], progress: ProgressCallback | None
    ) -> None:
        self.data = data
        self._validation_masks = validation_masks
        self._progress = progress
        self._outcomes: dict[tuple[Trial, int], Outcome | None] = {}

    def run_trials(
        self, title: str, trials: Iterable[Trial], split_count: int, measures_importance: bool = False
    ) -> dict[Trial, list[Outcome]]:
        """Returns the outcomes on the first `split_count` splits, omitting trials that failed on any of them."""
        trials = list(dict.fromkeys(trials))
        splits = range(split_count)
        keys = [(trial, split) for split in splits for trial in trials]
        pending = [key for key in keys if measures_importance or key not in self._outcomes]
        arguments = [(trial, self._validation_masks[split], split) for trial, split in pending]
        outcomes = map_parallel(partial(_run_trial, self.data, measures_importance), arguments, title, self._progress)
        self._outcomes.update(zip(pending, outcomes, strict=True))
        results = {
            trial: [outcome for split in splits if (outcome := self._outcomes[trial, split])] for trial in trials
        }
        return {trial: outcomes for trial, outcomes in results.items() if len(outcomes) == split_count}


def _run_trial(
    data: Dataset, measures_importance: bool, arguments: tuple[Trial, NDArray[np.bool_], int]
) -> Outcome | None:
    trial, validation_mask, seed = arguments
    training = data.select_rows(~validation_mask)
    training = sample_rows(training, round(trial.row_fraction * len(training.rows)), seed)
    validation = data.select_rows(validation_mask)
    target_std = data.outputs.std(axis=0)
    compute_scores = partial(_compute_scores, np.where(target_std > 0, target_std, 1))
    if trial.config is None:
        group_means = predict_group_means(training, trial.columns, validation.rows)
        return Outcome(compute_scores(validation, group_means), len(training.rows))
    training = training.select_columns(trial.columns)
    validation = validation.select_columns(trial.columns)
    try:
        estimator = fit_estimator(trial.config, training)
    except OwcError, ValueError:  # for example, more neighbours than rows
        return None
    predict = partial(predict_outputs, estimator)
    predicted = predict(validation.rows)
    if not np.isfinite(predicted).all():
        return None
    importance = None
    if measures_importance:
        sample = sample_rows(validation, _MAX_PERMUTED_CELLS // (len(trial.columns) * validation.width) + 20, seed)
        importance = compute_permutation_importance(
            predict, sample.rows, lambda outputs: compute_scores(sample, outputs)["loss"] ** 2, seed
        )
    training_sample = sample_rows(training, len(validation.rows), seed)
    return Outcome(
        compute_scores(validation, predicted),
        len(training.rows),
        estimate_complexity(estimator),
        compute_scores(training_sample, predict(training_sample.rows)),
        importance,
    )


def _compute_scores(target_std: NDArray[np.float64], data: Dataset, predicted: NDArray[np.float64]) -> Scores:
    """Candidates are ranked by "loss": the RMSE in units of `target_std`, or the root of the Brier score."""
    truth = data.outputs
    squared_errors = ((predicted - truth) ** 2).mean(axis=0)
    if data.labels is not None:
        likelihoods = np.maximum(predicted[np.arange(len(truth)), data.target_values], _MIN_PROBABILITY)
        return {
            "loss": float(np.sqrt(squared_errors.sum())),
            "accuracy": float(np.mean(predicted.argmax(axis=1) == data.target_values)),
            "brier": float(squared_errors.sum()),
            "log_loss": float(-np.log(likelihoods).mean()),
        }
    variance = np.where(np.ptp(truth, axis=0) > 0, truth.var(axis=0), target_std**2)
    return {
        "loss": float(np.sqrt(np.mean(squared_errors / target_std**2))),
        "r2": float(np.mean(1 - squared_errors / variance)),
        "rmse": float(np.sqrt(squared_errors.mean())),
        "mae": float(np.abs(predicted - truth).mean()),
    }
