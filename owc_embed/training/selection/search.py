"""Model selection: compares candidates, selects features, tunes hyperparameters and computes a learning curve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.parallel import ProgressCallback
from owc_embed.training.classical import find_incompatibility
from owc_embed.training.dataset import Dataset
from owc_embed.training.estimator_config import EstimatorConfig
from owc_embed.training.search_summaries import (
    FeatureImportance,
    LeaderboardEntry,
    LearningCurvePoint,
    SelectionSummary,
    Statistic,
)
from owc_embed.training.selection.baselines import find_low_cardinality_columns
from owc_embed.training.selection.limits import SearchLimits, compute_search_limits
from owc_embed.training.selection.statistics import VALIDATION_FRACTION, find_ties_with_best, run_friedman_test
from owc_embed.training.selection.trials import Outcome, Scores, Trial, TrialRunner
from owc_embed.training.selection.zoo import build_grid
from owc_embed.training.splits import Splitter, sample_rows

Results = dict[Trial, list[Outcome]]

_MIN_ROWS = 8
_MAX_RANKED_FEATURES = 200
_MODEL_TIE = 0.03  # the maximum relative increase in loss that is accepted for a cheaper model
_VARIANT_TIE = 0.01  # the same for fewer features or cheaper hyperparameters
_EQUAL_COST_RATIO = 2  # complexity estimates within this factor count as equal
_DIVERGED_LOSS = 10  # a loss of 1 is that of predicting the mean
_OUTLIER_RANGE_RATIO = 10  # of a feature's full range to that between its 2nd and 98th percentiles
_CURVE_FRACTIONS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)


@dataclass(frozen=True)
class SelectedModel:
    config: EstimatorConfig
    columns: tuple[int, ...]
    summary: SelectionSummary


def select_model(
    data: Dataset,
    configs: Sequence[EstimatorConfig],
    split: Splitter,
    *,
    select_features: bool,
    thorough: bool = False,
    progress: ProgressCallback | None = None,
) -> SelectedModel | None:
    """`data` must hold only training rows. Returns None if they are too few. A single config is not tuned."""
    limits = compute_search_limits(data, thorough)
    seed = configs[0].seed
    training_row_count = len(data.rows)
    data = sample_rows(data, limits.max_rows, seed)
    split_seeds = np.random.SeedSequence(seed).generate_state(limits.split_count).tolist()
    validation_masks = [split(data, VALIDATION_FRACTION, split_seed) for split_seed in split_seeds]
    if training_row_count < _MIN_ROWS or not all(mask.any() for mask in validation_masks):
        return None
    runner = TrialRunner(data, validation_masks, progress)
    all_columns = tuple(range(len(data.features)))

    trials = [Trial(config, all_columns) for config in configs]
    models = runner.run_trials("Comparing models", trials, limits.split_count)
    if not models:
        return None
    lookup = Trial(None, find_low_cardinality_columns(data))
    baselines = runner.run_trials("Baselines", [Trial(None, ()), lookup], limits.split_count)
    tied = _find_ties(models, _MODEL_TIE)
    winner = _select_cheapest(models, tied)
    leaderboard = _build_leaderboard(data, models | baselines, winner, tied)

    importance: list[FeatureImportance] = []
    subsets: list[LeaderboardEntry] = []
    if len(all_columns) <= _MAX_RANKED_FEATURES:
        outcomes = runner.run_trials("Ranking features", [winner], limits.tuning_split_count, measures_importance=True)
        increases = np.array([outcome.importance for outcome in outcomes[winner]])
        ranked = np.argsort(-increases.mean(axis=0), kind="stable").tolist()
        importance = [
            _compute_statistic(increases[:, column]).extend(FeatureImportance, feature=data.features[column].name)
            for column in ranked
        ]
        if select_features:
            max_count = limits.get_variant_limit(_get_config(winner).model)
            trials = [
                replace(winner, columns=each) for each in _list_subsets(ranked, increases.mean(axis=0), max_count)
            ]
            if lookup.columns and lookup in _find_ties(models | baselines, _MODEL_TIE):
                trees = [config for config in configs if config.model == "tree"]  # an exportable form of the lookup
                trials += [Trial(config, lookup.columns) for config in (winner.config, *trees)]
            winner, subsets = _select_features(runner, trials, limits)
    grid: list[LeaderboardEntry] = []
    if len(configs) > 1:
        winner, grid = _tune_hyperparameters(runner, winner, limits)

    summary = SelectionSummary(
        training_rows=training_row_count,
        rows=len(data.rows),
        reshuffles=limits.split_count,
        later_reshuffles=limits.tuning_split_count,
        leaderboard=leaderboard,
        friedman=run_friedman_test(_get_losses(models)),
        not_compared={
            config.model: find_incompatibility(config.model, data) or "could not be fitted"
            for config in configs
            if Trial(config, all_columns) not in models
        },
        outliers=_find_features_with_outliers(data),
        importance=importance,
        subsets=subsets,
        grid=grid,
        learning_curve=_compute_learning_curve(runner, winner, limits),
    )
    return SelectedModel(_get_config(winner), winner.columns, summary)


def _get_config(winner: Trial) -> EstimatorConfig:
    assert winner.config is not None  # a baseline is never selected
    return winner.config


def _select_features(
    runner: TrialRunner, trials: list[Trial], limits: SearchLimits
) -> tuple[Trial, list[LeaderboardEntry]]:
    """Selects the trial with the fewest features among those that tie with the best."""
    results = runner.run_trials("Selecting features", trials, limits.tuning_split_count)
    tied = _find_ties(results, _VARIANT_TIE)
    min_count = min(len(trial.columns) for trial in tied)
    winner = _select_cheapest(results, [trial for trial in tied if len(trial.columns) == min_count])
    return winner, _build_leaderboard(runner.data, results, winner, tied)


def _tune_hyperparameters(
    runner: TrialRunner, winner: Trial, limits: SearchLimits
) -> tuple[Trial, list[LeaderboardEntry]]:
    config = _get_config(winner)
    trials = [replace(winner, config=each) for each in build_grid(config, limits.get_variant_limit(config.model))]
    results = runner.run_trials("Tuning", trials, limits.tuning_split_count)
    tied = _find_ties(results, _VARIANT_TIE)
    # The defaults stay unless a variant is significantly better or much cheaper, so as not to overfit the splits.
    if winner not in _filter_cheap(results, tied):
        winner = _select_cheapest(results, tied)
    return winner, _build_leaderboard(runner.data, results, winner, tied)


def _find_features_with_outliers(data: Dataset) -> list[str]:
    names = []
    for feature, column in zip(data.features, data.rows.T, strict=True):
        if len(values := column[~np.isnan(column)].astype(np.float64)):
            low, high = np.percentile(values, [2, 98], method="nearest")
            if np.ptp(values) > _OUTLIER_RANGE_RATIO * (high - low) > 0:
                names.append(feature.name)
    return names


def _get_losses(results: Results) -> NDArray[np.float64]:
    return np.array([[outcome.scores["loss"] for outcome in outcomes] for outcomes in results.values()])


def _find_ties(results: Results, max_relative_gap: float) -> list[Trial]:
    is_tied = find_ties_with_best(_get_losses(results), max_relative_gap)
    return [trial for trial, tied in zip(results, is_tied, strict=True) if tied]


def _filter_cheap(results: Results, trials: list[Trial]) -> list[Trial]:
    """Keeps the `trials` whose cost, steps times stored values, is within `_EQUAL_COST_RATIO` of the minimum."""
    costs = {
        trial: np.mean([outcome.complexity.steps * outcome.complexity.numbers for outcome in results[trial]])
        for trial in trials
    }
    return [trial for trial in trials if costs[trial] <= _EQUAL_COST_RATIO * min(costs.values())]


def _select_cheapest(results: Results, trials: list[Trial]) -> Trial:
    """Returns the most accurate of the cheap `trials`."""
    losses = dict(zip(results, _get_losses(results).mean(axis=1), strict=True))
    return min(_filter_cheap(results, trials), key=losses.__getitem__)


def _list_subsets(ranked: list[int], importance: NDArray[np.float64], max_count: int) -> list[tuple[int, ...]]:
    """Returns all features, then prefixes of `ranked` with sizes near the count of relevant features."""
    relevant = max(int((importance > 1e-3 * importance.max()).sum()), 1)
    sizes = sorted(range(1, len(ranked)), key=lambda size: abs(size - relevant))
    if len(ranked) > max_count:  # not every size can be tried, so widely spaced ones come first
        spaced = (relevant, relevant * 2 // 3, relevant // 2, relevant - 1, relevant * 3 // 2, relevant // 3)
        sizes = list(dict.fromkeys(size for size in (*spaced, relevant // 5, *sizes) if 0 < size < len(ranked)))
    return [tuple(sorted(ranked[:size])) for size in (len(ranked), *sizes[: max_count - 1])]


def _compute_learning_curve(runner: TrialRunner, winner: Trial, limits: SearchLimits) -> list[LearningCurvePoint]:
    trials = [
        replace(winner, row_fraction=fraction)
        for fraction in _CURVE_FRACTIONS
        if fraction == 1 or fraction * len(runner.data.rows) >= 2 * _MIN_ROWS
    ]
    return [
        LearningCurvePoint(
            rows=outcomes[0].row_count,
            aside=_summarize_scores([outcome.scores for outcome in outcomes]),
            fitted=_summarize_scores([outcome.training_scores for outcome in outcomes if outcome.training_scores]),
        )
        for outcomes in runner.run_trials("Learning curve", trials, limits.tuning_split_count).values()
    ]


def _build_leaderboard(data: Dataset, results: Results, winner: Trial, tied: list[Trial]) -> list[LeaderboardEntry]:
    """Returns the entries by ascending mean loss."""
    entries = [
        LeaderboardEntry(
            model=trial.config.model if trial.config else "lookup" if trial.columns else "mean",
            baseline=trial.config is None,
            settings=trial.config.settings if trial.config else {},
            features=[data.features[column].name for column in trial.columns],
            scores=_summarize_scores([outcome.scores for outcome in outcomes]),
            steps=round(np.mean([outcome.complexity.steps for outcome in outcomes])),
            numbers=round(np.mean([outcome.complexity.numbers for outcome in outcomes])),
            wild=bool(np.mean([outcome.scores["loss"] for outcome in outcomes]) > _DIVERGED_LOSS),
            tied=trial in tied,
            chosen=trial == winner,
        )
        for trial, outcomes in results.items()
    ]
    return sorted(entries, key=lambda entry: entry.scores["loss"].mean)


def _summarize_scores(scores: Sequence[Scores]) -> dict[str, Statistic]:
    return {metric: _compute_statistic(np.array([each[metric] for each in scores])) for metric in scores[0]}


def _compute_statistic(values: NDArray[np.float64]) -> Statistic:
    return Statistic(mean=float(values.mean()), std=float(values.std(ddof=1)))
