"""Trains one of the papers' formulas as the saved model."""

from collections.abc import Sequence

from owc_embed.common.errors import OwcError, format_option
from owc_embed.tasks.channel_models.curve_graph import build_curve_graph
from owc_embed.tasks.channel_models.curves import Floats, fit_curve, format_curve
from owc_embed.tasks.channel_models.presets import ANGLE, DISTANCE, find_preset_column
from owc_embed.tasks.channel_models.studies import Formula, Mask, fit_candidate
from owc_embed.tasks.channel_models.task import SQUARES
from owc_embed.training.conversion import OutputStage
from owc_embed.training.dataset import Dataset
from owc_embed.training.evaluation import evaluate_model
from owc_embed.training.summary import ModelSummary
from owc_embed.training.table_options import DataOptions, TableOptions
from owc_embed.training.table_problem import prepare_table
from owc_embed.training.table_result import TableTrainingResult, build_result
from owc_embed.training.trainer import TrainingContext

_APPLICABLE_OPTIONS = {"model", *DataOptions.model_fields} - {"classify"}


def select_formulas(kinds: Sequence[str], data: Dataset) -> dict[str, Formula]:
    """Returns the formulas of `kinds` whose inputs are among the features of `data`."""
    names = [feature.name if feature.categories is None else "" for feature in data.features]
    hint = f"Omit one from {format_option('features')}."
    distance = find_preset_column(DISTANCE, names, hint)
    angle = find_preset_column(ANGLE, names, hint)
    distance_columns = () if distance is None else (distance,)
    inputs = {
        SQUARES: tuple(index for index, name in enumerate(names) if name),
        "lambertian": distance_columns if angle is None or not distance_columns else (*distance_columns, angle),
    }
    return {kind: Formula(kind, columns) for kind in kinds if (columns := inputs.get(kind, distance_columns))}


def fit_formula(
    context: TrainingContext, kind: str, options: TableOptions
) -> tuple[TableTrainingResult, dict[str, str] | None]:
    """Returns the trained formula `kind` and, for a curve over distance, its text for each target."""
    model_option = format_option("model", kind)
    for name in sorted(options.model_fields_set - _APPLICABLE_OPTIONS):
        if getattr(options, name) is not False:
            raise OwcError(f"{format_option(name)} does not apply to {model_option}, which is a fixed formula.")
    problem = prepare_table(context, options)
    data = problem.data
    if data.labels is not None:
        raise OwcError(f"{model_option} predicts numbers, and {data.targets[0]!r} holds classes.")
    if (formula := select_formulas([kind], data).get(kind)) is None:
        raise OwcError(f"{model_option} needs {'numbers' if kind == SQUARES else 'a Distance'} among the features.")

    def predict_split(is_holdout: Mask) -> Floats:
        return fit_candidate(formula, data.select_rows(~is_holdout))(data.rows[is_holdout])

    evaluation = evaluate_model(problem, predict_split)
    final_data = problem.final_data.select_columns(formula.columns)
    curve = fit_curve(kind, final_data.rows, final_data.target_values)
    model = OutputStage.from_dataset(data, evaluation.bounds)(build_curve_graph(curve, final_data))
    summary = ModelSummary(kind=kind, settings={}, parameters=curve.weights.size + len(curve.shape), seed=options.seed)
    result = build_result(problem, evaluation, model, summary)
    if kind == SQUARES:
        return result, None
    return result, {
        name: f"10^({format_curve(curve, index)})" if index in data.log_floors else format_curve(curve, index)
        for index, name in enumerate(data.targets)
    }
