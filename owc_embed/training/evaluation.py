"""The error of a fitting procedure on held-out rows, and the prediction bounds that its residuals calibrate."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from owc_embed.training.bounds import Bounds
from owc_embed.training.dataset import Dataset
from owc_embed.training.summary import BoundsSummary, ClassificationError, HoldoutError, RegressionError, TargetError
from owc_embed.training.table_problem import TableProblem

# Fits a model on the rows outside a mask, and returns its outputs for the rows inside.
SplitPredictor = Callable[[NDArray[np.bool_]], NDArray[np.float64]]


@dataclass(frozen=True)
class SplitEvaluation:
    predicted: NDArray[np.float64]
    truth: NDArray
    error: HoldoutError

    @property
    def residuals(self) -> NDArray[np.float64]:
        return self.truth - self.predicted


@dataclass(frozen=True)
class Evaluation:
    predict_split: SplitPredictor
    main: SplitEvaluation | None  # None if no rows are held out
    temporal: SplitEvaluation | None  # on the latest rows, if the table has times and the main split ignores them
    bounds: Bounds | None = None
    bounds_summary: BoundsSummary | None = None


def evaluate_model(
    problem: TableProblem, predict_split: SplitPredictor, holdout_outputs: NDArray[np.float64] | None = None
) -> Evaluation:
    """Scores `predict_split` on the splits of `problem`, and calibrates bounds if its options request them.

    Pass `holdout_outputs` if a model is already fitted on the training rows, so that it is not fitted again.
    """
    data = problem.data
    options = problem.options
    problem.context.report_progress("Fitting", 0, 3)
    predict_main = predict_split if holdout_outputs is None else lambda _: holdout_outputs
    main = evaluate_split(predict_main, data, problem.is_holdout, problem.holdout.description)
    problem.context.report_progress("Fitting", 1, 3)
    temporal = None
    if holdout := problem.holdout.temporal:
        latest_rows = holdout.outer(data, options.test_fraction, options.seed)
        temporal = evaluate_split(predict_split, data, latest_rows, holdout.description)
    problem.context.report_progress("Fitting", 2, 3)
    if options.bounds is None or main is None:
        return Evaluation(predict_split, main, temporal)
    bounds = Bounds.from_residuals(main.residuals, options.bounds)
    summary = BoundsSummary(
        coverage=options.bounds,
        offsets=dict(zip(data.targets, np.column_stack([bounds.lower, bounds.upper]).tolist(), strict=True)),
        held_in_time=bounds.measure_coverage(temporal.residuals) if temporal else None,
    )
    return Evaluation(predict_split, main, temporal, bounds, summary)


def evaluate_split(
    predict_split: SplitPredictor, data: Dataset, is_holdout: NDArray[np.bool_], description: str
) -> SplitEvaluation | None:
    """Returns None if `is_holdout` selects no row. `description` completes "rows held out ..."."""
    if not is_holdout.any():
        return None
    predicted = predict_split(is_holdout)
    compute_error = compute_regression_error if data.labels is None else _compute_classification_error
    return SplitEvaluation(
        predicted, data.target_values[is_holdout], compute_error(data, is_holdout, predicted, description)
    )


def compute_regression_error(
    data: Dataset, is_holdout: NDArray[np.bool_], predicted: NDArray[np.float64], description: str = ""
) -> RegressionError:
    """Errors are in the table's units. A target with a log scale also has them in decades."""
    training = data.target_values[~is_holdout]
    truth = data.target_values[is_holdout]
    unscaled = (
        data.unscale_targets(training, is_truth=True),
        data.unscale_targets(truth, is_truth=True),
        data.unscale_targets(predicted),
    )
    targets = {}
    for index, name in enumerate(data.targets):
        log_error = None
        if index in data.log_floors:
            log_error = _score_target(training[:, index], truth[:, index], predicted[:, index])
        targets[name] = _score_target(*(values[:, index] for values in unscaled), log_error=log_error)
    return RegressionError(rows=len(truth), targets=targets, how=description)


def _compute_classification_error(
    data: Dataset, is_holdout: NDArray[np.bool_], predicted: NDArray[np.float64], description: str
) -> ClassificationError:
    truth = data.target_values[is_holdout]
    return ClassificationError(
        rows=len(truth),
        accuracy=float(np.mean(predicted.argmax(axis=1) == truth)),
        baseline_accuracy=float(np.mean(truth == np.bincount(data.target_values[~is_holdout]).argmax())),
        how=description,
    )


def _score_target(
    training: NDArray, truth: NDArray, predicted: NDArray, *, log_error: TargetError | None = None
) -> TargetError:
    errors = predicted - truth
    return TargetError(
        rmse=_compute_rms(errors),
        mae=float(np.abs(errors).mean()),
        r2=float(1 - _compute_rms(errors) ** 2 / truth.var()) if truth.var() and np.ptp(truth) else None,
        baseline_rmse=_compute_rms(training.mean() - truth),
        log10=log_error,
    )


def _compute_rms(errors: NDArray[np.float64]) -> float:
    return float(np.sqrt(np.mean(errors**2)))
