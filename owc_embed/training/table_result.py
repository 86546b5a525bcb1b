"""Assembles the result of training on a table from the fitted model and its evaluation."""

from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.columns import format_names
from owc_embed.components.model.loading import select_stored_rows
from owc_embed.ir.forest import Forest
from owc_embed.ir.graph import Graph
from owc_embed.report.page import Block
from owc_embed.training.dataset import Dataset
from owc_embed.training.evaluation import Evaluation, SplitPredictor
from owc_embed.training.search_summaries import BudgetSummary, ExportSettings, SelectionSummary
from owc_embed.training.summary import FeatureSummary, LeakSummary, MissingCodeSummary, ModelSummary, TableSummary
from owc_embed.training.table_problem import TableProblem
from owc_embed.training.target_scale import describe_log_targets
from owc_embed.training.trainer import TrainingResult


@dataclass(frozen=True)
class TableTrainingResult(TrainingResult[TableSummary]):
    """Also holds what a task needs to compare other models on the same rows."""

    data: Dataset
    is_holdout: NDArray[np.bool_]
    predict_split: SplitPredictor


def build_result(
    problem: TableProblem,
    evaluation: Evaluation,
    model: Forest | Graph,
    model_summary: ModelSummary,
    *,
    fitted_rows: int | None = None,
    selection: SelectionSummary | None = None,
    budget: BudgetSummary | None = None,
    export: ExportSettings | None = None,
    too_few_to_compare: bool = False,
) -> TableTrainingResult:
    """`model` was fitted on `problem.final_data`, or on a sample of `fitted_rows` of it, and has its output stage.

    Its inputs may be a subset of the features. The result's `data` keeps all of them.
    """
    data = problem.data
    table = problem.context.table
    names = [feature.name for feature in data.features]
    columns = [names.index(model_input.name) for model_input in model.signature.inputs]
    final_rows = np.ascontiguousarray(problem.final_data.rows[:, columns])
    main = evaluation.main
    summary = TableSummary(
        task="regression" if data.labels is None else "classification",
        targets=list(data.targets),
        labels=None if data.labels is None else list(data.labels),  # type: ignore[arg-type]
        features=[_describe_feature(data, column) for column in columns],
        rows=len(data.rows),
        model=model_summary,
        held_out=main.error if main else None,
        bounds=evaluation.bounds_summary,
        log_targets=describe_log_targets(data) or None,
        export=export,
        table=table.source,
        line_word=table.line_word,
        skipped=table.skipped,
        dropped=data.dropped_lines,
        left_out=data.excluded_columns,
        missing_codes={
            name: [MissingCodeSummary(code=code, rows=row_count) for code, row_count in codes.items()]
            for name, codes in data.missing_codes.items()
        },
        respelt=data.merged_spellings,
        leaks=[LeakSummary(**asdict(leak)) for leak in problem.leaks],
        copied_rows=problem.duplicate_count,
        fitted_rows=fitted_rows or len(final_rows),
        held_out_in_time=evaluation.temporal.error if evaluation.temporal else None,
        time_problem=problem.holdout.time_problem,
        budget=budget,
        selection=selection,
        too_few_to_compare=too_few_to_compare,
    )

    def build_report_blocks() -> list[Block]:
        from owc_embed.training.reports.page import build_training_blocks

        return build_training_blocks(summary, main)

    return TableTrainingResult(
        model,
        select_stored_rows(final_rows, problem.options.seed),
        summary,
        f"A model of {format_names(data.targets, 3)}",
        build_report_blocks,
        data,
        problem.is_holdout,
        evaluation.predict_split,
    )


def _describe_feature(data: Dataset, column: int) -> FeatureSummary:
    feature = data.features[column]
    return FeatureSummary(
        name=feature.name,
        categories=None if feature.categories is None else list(feature.categories),
        missing=int(np.isnan(data.rows[:, column]).sum()),
    )
