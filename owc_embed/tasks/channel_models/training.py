"""Trains a channel model with a task's presets, and adds the paper's studies to its summary."""

from dataclasses import replace

from owc_embed.common.columns import find_columns, format_names
from owc_embed.common.errors import OwcError, format_suggestion
from owc_embed.report.page import Block
from owc_embed.tasks.channel_models.comparison import compare_models
from owc_embed.tasks.channel_models.formulas import fit_formula
from owc_embed.tasks.channel_models.presets import Presets, find_likely_typos
from owc_embed.tasks.channel_models.summary import ChannelSummary, build_study_tables
from owc_embed.tasks.channel_models.task import PaperProtocol
from owc_embed.training.estimator_config import EstimatorConfig, EstimatorOptions
from owc_embed.training.table_options import TableOptions
from owc_embed.training.table_trainer import fit_table
from owc_embed.training.trainer import TrainingContext, TrainingResult

_MODEL_SELECTION_OPTIONS = {"zoo", "flash", "cycles", "ram", *EstimatorOptions.model_fields}


def train_channel_model(
    context: TrainingContext, paper: PaperProtocol, options: TableOptions, presets: Presets
) -> TrainingResult[ChannelSummary]:
    context = replace(context, table=presets.table)
    options = _apply_presets(options, paper, presets)
    if options.model is not None and options.model in paper.formulas:
        result, formulas = fit_formula(context, options.model, options)
    else:
        _check_model_name(options.model, paper)
        result = fit_table(context, options)
        formulas = None

    categorical_names = [feature.name for feature in result.data.features if feature.categories]
    summary = result.summary.extend(
        ChannelSummary,
        formulas=formulas,
        likely_typos=list(find_likely_typos(context.table, categorical_names)),
        comparison=compare_models(context, paper, options, result),
    )
    summary = summary.model_copy(update={"studies": list(build_study_tables(summary, presets.missing_readings))})

    def build_report_blocks() -> list[Block]:
        from owc_embed.tasks.channel_models.page import build_study_blocks

        return result.build_report_blocks() + build_study_blocks(summary, paper, result)

    return TrainingResult(result.model, result.rows, summary, result.title, build_report_blocks)


def _apply_presets(options: TableOptions, paper: PaperProtocol, presets: Presets) -> TableOptions:
    """Returns `options` with the task's defaults in the fields that the caller did not set."""
    user_fields = options.model_fields_set
    features = presets.features
    if features is not None:
        table = presets.table
        target_columns = find_columns(presets.targets or options.predict, table.names, table.source)
        features = [name for name in features if name not in (table.names[index] for index in target_columns)]
    defaults = {
        "test_fraction": paper.test_fraction,
        "zoo": None if user_fields & _MODEL_SELECTION_OPTIONS else paper.families,
        "predict": presets.targets,
        "features": features,
        "select_features": presets.select_features,
    }
    return options.model_copy(
        update={name: value for name, value in defaults.items() if value is not None and name not in user_fields}
    )


def _check_model_name(model: str | None, paper: PaperProtocol) -> None:
    """Adds the paper's formulas to the error for an unknown `model`."""
    if model is None:
        return
    try:
        EstimatorConfig(model)
    except OwcError as error:
        formulas = f"This task also has the paper's {format_names(paper.formulas)}."
        raise OwcError(f"{error} {formulas} {format_suggestion(model, paper.formulas)}".strip()) from error
