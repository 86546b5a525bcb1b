"""Fits one design on one fold, and scores every candidate that the fit yields."""

from dataclasses import dataclass
from typing import NamedTuple, cast, get_args

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.options import OptimizationGoal
from owc_embed.common.errors import OwcError
from owc_embed.components.model.loading import compute_outputs
from owc_embed.estimators.compact.ensembles import EnsembleConfig
from owc_embed.estimators.perceptron import compute_batch_size
from owc_embed.ir.graph import Graph
from owc_embed.passes.flow import optimize_graph
from owc_embed.training.budget.candidates import Candidate, Design, apply_quantization, fit_float_graph
from owc_embed.training.budget.counts import Counts, EnsembleCounter, count_graph_parts
from owc_embed.training.budget.estimating import CodeForm, CostEstimator
from owc_embed.training.budget.limits import Budget
from owc_embed.training.budget.trees import create_ensemble
from owc_embed.training.conversion import OutputStage
from owc_embed.training.dataset import Dataset
from owc_embed.training.estimator_config import EstimatorConfig

MAX_SPLITS = 30_000
MAX_TREES = {"boosting": 400, "forest": 40, "extra-trees": 40, "tree": 1}
_MAX_UTILIZATION = 1.15  # growth stops here; above 1, because the estimate may be too high
_EARLY_STOPPING_ROUNDS = 15  # trees without improvement, in addition to a third of the best count
MAX_FIT_WORK = 5.0


class Fold(NamedTuple):
    training: Dataset
    validation: Dataset


class Score(NamedTuple):
    error: float
    counts: Counts


class Trial(NamedTuple):
    scores: dict[Candidate, Score]
    work: float  # estimated from counts; one unit is about a CPU second


@dataclass(frozen=True)
class SearchSettings:
    budget: Budget
    output_stage: OutputStage
    seed: int
    scales: NDArray[np.float64]  # divisor of each output's error

    def compute_error(self, outputs: NDArray[np.float64], validation: Dataset) -> float:
        """Returns the RMSE, or the Brier score for a classifier."""
        squares = ((outputs - validation.outputs) / self.scales) ** 2
        return float(np.sqrt(squares.mean()) if validation.labels is None else squares.sum(axis=1).mean())

    def estimate_utilization(self, estimator: CostEstimator, family: str, counts: Counts) -> float:
        """Returns the lowest estimated utilization over the code forms of `family`."""
        return min(
            self.budget.compute_utilization(estimator.estimate_cost(family, form, counts))
            for form in list_code_forms(family)
        )


def list_code_forms(family: str) -> list[CodeForm]:
    kinds = ["trees"] if family in MAX_TREES else ["float", "int16", "int8"] if family == "mlp" else ["float"]
    return [CodeForm(numbers, goal) for numbers in kinds for goal in get_args(OptimizationGoal)]


def estimate_epoch_work(rows: int, weights: float) -> float:
    return rows * (1e-10 * weights + 1e-4 / compute_batch_size(rows))


def run_trial(settings: SearchSettings, estimator: CostEstimator, arguments: tuple[Design, Fold]) -> Trial:
    design, fold = arguments
    return (
        _run_tree_trial(settings, estimator, design, fold)
        if isinstance(design, EnsembleConfig)
        else _run_graph_trial(settings, design, fold)
    )


def _run_tree_trial(settings: SearchSettings, estimator: CostEstimator, config: EnsembleConfig, fold: Fold) -> Trial:
    ensemble = create_ensemble(config, fold.training, settings.seed)
    counter = EnsembleCounter(ensemble)
    best = (np.inf, 0)
    scores: dict[Candidate, Score] = {}
    breadth = len(ensemble.columns) * (min(len(ensemble.base), 3) + 1)
    bins = max(len(column.thresholds) for column in ensemble.columns)
    work_per_tree = 1e-3 + len(fold.training.rows) * (1e-8 * breadth + 3e-8 * len(ensemble.base))
    for trees, (outputs, max_comparisons) in enumerate(ensemble.iterate_stages(fold.validation.rows), start=1):
        score = Score(settings.compute_error(outputs, fold.validation), counter.count_next_tree(max_comparisons))
        scores |= {Candidate(config, form, trees): score for form in list_code_forms(config.model)}
        best = min(best, (score.error, trees))
        work = trees * work_per_tree + score.counts["splits"] * (1e-5 + 1.5e-8 * breadth * bins)
        is_full = trees == MAX_TREES[config.model] or score.counts["splits"] >= MAX_SPLITS or work > MAX_FIT_WORK
        if is_full or trees > best[1] * 4 / 3 + _EARLY_STOPPING_ROUNDS:
            break
        if settings.estimate_utilization(estimator, config.model, score.counts) > _MAX_UTILIZATION:
            break
    return Trial(scores, work)


def _run_graph_trial(settings: SearchSettings, config: EstimatorConfig, fold: Fold) -> Trial:
    try:
        graph = fit_float_graph(config, fold.training)
        forms = list_code_forms(config.model)
        models = {
            dtype: apply_quantization(graph, dtype, fold.training, settings.seed)
            for dtype in {form.quantize for form in forms}
        }
    except OwcError:  # the family does not apply, for example a polynomial of too many inputs
        return Trial({}, 0)
    errors = {
        dtype: settings.compute_error(compute_outputs(each, fold.validation.rows), fold.validation)
        for dtype, each in models.items()
    }
    counts = count_graph_parts(optimize_graph(cast(Graph, settings.output_stage(graph))))
    rows = len(fold.training.rows)
    work = 0.05 + rows * 3e-7 * (config.centres or 0) * len(fold.training.labels or "1")
    work += (config.epochs or 0) * estimate_epoch_work(rows, counts["weights"])
    scored = (form for form in forms if np.isfinite(errors[form.quantize]))
    return Trial({Candidate(config, form): Score(errors[form.quantize], counts) for form in scored}, work)
