"""The trainer for any table: selects a model, evaluates it on held-out rows, and converts it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, format_option
from owc_embed.components.model.loading import count_model_size
from owc_embed.ir.forest import Forest
from owc_embed.ir.graph import Graph
from owc_embed.training.bounds import Bounds
from owc_embed.training.budget.limits import Budget, parse_budget
from owc_embed.training.budget.searching import search_candidates
from owc_embed.training.classical import get_row_limit
from owc_embed.training.conversion import OutputStage, convert_estimator
from owc_embed.training.dataset import Dataset
from owc_embed.training.estimator_config import EstimatorConfig
from owc_embed.training.evaluation import evaluate_model
from owc_embed.training.fitting import fit_estimator, predict_outputs
from owc_embed.training.row_limits import compute_sample_size
from owc_embed.training.search_summaries import SelectionSummary
from owc_embed.training.selection.search import select_model
from owc_embed.training.selection.zoo import list_candidates
from owc_embed.training.splits import sample_rows
from owc_embed.training.summary import ModelSummary
from owc_embed.training.table_options import TableOptions
from owc_embed.training.table_problem import TableProblem, prepare_table
from owc_embed.training.table_result import TableTrainingResult, build_result
from owc_embed.training.trainer import TrainingContext


def fit_table(context: TrainingContext, options: TableOptions) -> TableTrainingResult:
    """Fits the model that `options` name, the best of a zoo, or the most accurate one within a budget."""
    config = options.resolve_config(options.seed)
    if config is not None and options.zoo is not None:
        raise OwcError(
            f"{format_option('zoo')} compares models, but the other options select {config.model}. Remove one of them."
        )
    configs = [config] if config else list_candidates("quick" if options.zoo is None else options.zoo, options.seed)
    is_image = configs[0].model == "cnn"
    if is_image and options.select_features:
        raise OwcError(
            f"{format_option('select_features')} does not apply to {format_option('model', 'cnn')}: "
            "removing a column would shift the others."
        )
    budget = parse_budget(options.cpu, options.flash, options.cycles, options.ram)
    if budget and (options.select_features or (config and config.settings)):
        raise OwcError(
            "A budget chooses the model's size and keeps its features. "
            f"Pass at most {format_option('model')} or {format_option('zoo')}."
        )

    problem = prepare_table(context, options, is_image)
    if budget:
        is_restricted = config is not None or options.zoo is not None
        return _fit_within_budget(problem, budget, [each.model for each in configs] if is_restricted else None)
    if config is None or options.select_features:
        selected = select_model(
            problem.training_data,
            configs,
            problem.holdout.inner,
            select_features=options.features is None if options.select_features is None else options.select_features,
            thorough=isinstance(options.zoo, str) and options.zoo == "full",
            progress=context.progress,
        )
        if selected:
            return _fit_config(problem.select_columns(selected.columns), selected.config, selected.summary)
    return _fit_config(problem, config or EstimatorConfig(seed=options.seed), too_few_to_compare=len(configs) > 1)


def _fit_config(
    problem: TableProblem,
    config: EstimatorConfig,
    selection: SelectionSummary | None = None,
    too_few_to_compare: bool = False,
) -> TableTrainingResult:
    data = problem.data
    final_data = problem.final_data
    has_bounds = problem.options.bounds is not None

    def predict_split(is_holdout: NDArray[np.bool_]) -> NDArray[np.float64]:
        # Default sizes follow the row count of the saved model, which has all rows unless it has bounds.
        if has_bounds:
            return predict_outputs(_fit_on_sample(config, data.select_rows(~is_holdout)), data.rows[is_holdout])
        return predict_outputs(_fit_on_sample(config, data, ~is_holdout), data.rows[is_holdout])

    problem.context.report_progress("Fitting", 0, 3)
    estimator = _fit_on_sample(config, final_data)
    holdout_outputs = predict_outputs(estimator, data.rows[problem.is_holdout]) if has_bounds else None
    evaluation = evaluate_model(problem, predict_split, holdout_outputs)
    model = OutputStage.from_dataset(data, evaluation.bounds)(convert_estimator(estimator, config, final_data))
    return build_result(
        problem,
        evaluation,
        model,
        _describe_model(config, model),
        fitted_rows=min(get_row_limit(config, final_data), compute_sample_size(config, final_data)),
        selection=selection,
        too_few_to_compare=too_few_to_compare,
    )


def _fit_on_sample(config: EstimatorConfig, data: Dataset, selection: NDArray[np.bool_] | slice = slice(None)) -> Any:
    """As `fit_estimator`, but samples the rows in `selection` if they exceed the model's row limit."""
    sample_size = compute_sample_size(config, data)
    if sample_size >= len(data.target_values[selection]):
        return fit_estimator(config, data, selection)
    return fit_estimator(config, sample_rows(data.select_rows(selection), sample_size, config.seed))


def _fit_within_budget(problem: TableProblem, budget: Budget, models: Sequence[str] | None) -> TableTrainingResult:
    data = problem.data
    final_data = problem.final_data
    training_data = problem.training_data
    has_bounds = problem.options.bounds is not None
    half_width = training_data.outputs.std(axis=0) / 2
    # Placeholder bounds have the same code size as the calibrated ones.
    placeholder_stage = OutputStage.from_dataset(data, Bounds(-half_width, half_width) if has_bounds else None)
    selected = search_candidates(
        budget,
        training_data,
        problem.holdout.inner,
        models,
        problem.options.seed,
        placeholder_stage,
        problem.context.progress,
    )
    while True:
        problem.context.report_progress("Fitting", 0, 3)
        fitted = selected.winner.fit(final_data, selected.seed)
        holdout_outputs = fitted.predict_as_exported(data.rows[problem.is_holdout]) if has_bounds else None
        evaluation = evaluate_model(problem, partial(selected.predict_split, data), holdout_outputs)
        final = selected.shrink_to_budget(fitted, OutputStage.from_dataset(data, evaluation.bounds))
        if not (has_bounds and final.summary.model.shrunk):
            break
        selected = final.selected  # a smaller model needs its own calibration
    config = final.selected.config
    return build_result(
        problem,
        evaluation,
        final.model,
        _describe_model(config, final.model),
        fitted_rows=get_row_limit(config, final_data),
        budget=final.summary,
        export=final.export_settings,
    )


def _describe_model(config: EstimatorConfig, model: Forest | Graph) -> ModelSummary:
    return ModelSummary(kind=config.model, settings=config.settings, seed=config.seed, **count_model_size(model))
