"""`train`: fits a model to a table, and writes the model file and its report."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from owc_embed.api.registry import create_task
from owc_embed.api.sources import find_model_codec
from owc_embed.common.files import TRAINING_REPORT_GENERATOR, write_files
from owc_embed.common.parallel import ProgressCallback, use_workers
from owc_embed.components.model.loading import TrainedModel
from owc_embed.ir.model_file import serialize_model
from owc_embed.report.page import render_page
from owc_embed.tables.reading import open_table
from owc_embed.tables.table import ReadOptions
from owc_embed.training.dataset import Names
from owc_embed.training.missing_words import store_missing_words
from owc_embed.training.output_paths import check_output_paths
from owc_embed.training.trainer import TrainingContext, TrainingResult


def train(
    table: Any,
    predict: Names | None = None,
    features: Names | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    task: str | None = None,
    report: str | os.PathLike[str] | bool = True,
    force: bool = False,
    sheet: str | None = None,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    header_line: int | None = None,
    missing: Sequence[str] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> TrainedModel:
    """Fit a compact model that predicts columns of a table (a path or a DataFrame), and save it to `out`.

    A `task` supplies default columns and models. `options` are the command's, such as `model="mlp", hidden=(32, 32)`.
    The HTML `report` goes beside `out`, or to the path given; False writes none. The result's `summary` holds the
    held-out error, and the excluded rows and columns. `force` replaces files that `train` did not write.
    """
    train_model = _train_table if task is None else create_task(task).train_model
    report_path = check_output_paths(table, out, report, force)
    source = open_table(table, ReadOptions(sheet, encoding, decimal, header_line, missing))
    with use_workers(jobs, scheduler):
        result = train_model(
            TrainingContext(source, task, progress), {"predict": predict, "features": features, **options}
        )
    trained = store_missing_words(result.to_trained_model(), source.options.missing_words)
    trained.summary.update(report=report_path and str(report_path), out=None if out is None else str(out))
    files = {} if out is None else {Path(out): serialize_model(trained, find_model_codec)}
    if report_path:
        files[report_path] = render_page(result.title, result.build_report_blocks(), TRAINING_REPORT_GENERATOR)
    write_files(files, force)
    return trained


def _train_table(context: TrainingContext, options: Mapping[str, object]) -> TrainingResult[Any]:
    from owc_embed.training.table_options import TableOptions
    from owc_embed.training.table_trainer import fit_table  # importing scikit-learn is slow

    return fit_table(context, TableOptions.from_context(context, options))
