"""Compares a trained channel model with a paper's models on the same held-out rows."""

from owc_embed.common.errors import OwcError
from owc_embed.tasks.channel_models.formulas import select_formulas
from owc_embed.tasks.channel_models.studies import Candidate, Mask, Trial, pool_errors, run_trials
from owc_embed.tasks.channel_models.summary import Comparison, DriveSplit, PaperModelError
from owc_embed.tasks.channel_models.task import PaperProtocol
from owc_embed.training.dataset import Dataset
from owc_embed.training.estimator_config import EstimatorConfig
from owc_embed.training.evaluation import compute_regression_error
from owc_embed.training.holdout import create_holdout
from owc_embed.training.summary import RegressionError
from owc_embed.training.table_options import TableOptions
from owc_embed.training.table_result import TableTrainingResult
from owc_embed.training.trainer import TrainingContext

_IMPORTANCE_MODEL = "forest"  # as in the vehicular paper
_DRIVES = "drives"


def compare_models(
    context: TrainingContext, paper: PaperProtocol, options: TableOptions, result: TableTrainingResult
) -> Comparison | None:
    """Returns None for a classifier, or if no rows are held out."""
    if not isinstance(result.summary.held_out, RegressionError):
        return None
    data = result.data
    seed = options.seed
    candidates: dict[str, Candidate] = {name: EstimatorConfig(name, seed=seed) for name in paper.families}
    candidates |= select_formulas(paper.formulas, data)
    fractions = (*paper.training_fractions, 1.0)
    importance_key = (_IMPORTANCE_MODEL, 1.0)
    trials: dict[tuple[str, float | str], Trial] = {
        (name, fraction): Trial(candidate, result.is_holdout, seed, fraction, (name, fraction) == importance_key)
        for fraction in reversed(fractions)  # the slowest first, to balance the workers
        for name, candidate in candidates.items()
    }
    drives = _select_holdout_drives(context, paper, options, data)
    if drives is not None:
        trials |= {(name, _DRIVES): Trial(candidate, drives, seed) for name, candidate in candidates.items()}
    scores = run_trials(data, trials, context.progress)

    models = {}
    for name in candidates:
        curve = [scores[name, fraction] for fraction in fractions]
        models[name] = curve[-1].error.extend(
            PaperModelError,
            by_rows=[[point.training_row_count, point.error.rmse] for point in curve],
            drives=None if drives is None else scores[name, _DRIVES].error.rmse,
        )
    this_model = pool_errors(result.summary.held_out)
    drive_split = None
    if drives is not None:
        drive_error = pool_errors(compute_regression_error(data, drives, result.predict_split(drives)))
        this_model = this_model.model_copy(update={"drives": drive_error.rmse})
        drive_split = DriveSplit(rows=int(drives.sum()), gap=paper.drive_gap or 0)
    return Comparison(
        this_model=this_model, models=models, importance=scores[importance_key].importance, drives=drive_split
    )


def _select_holdout_drives(
    context: TrainingContext, paper: PaperProtocol, options: TableOptions, data: Dataset
) -> Mask | None:
    """Returns None if the table does not have several drives, or if `options` define their own groups."""
    if paper.drive_gap is None or options.group is not None or options.gap is not None:
        return None
    try:
        holdout = create_holdout(context.table, time=options.time, gap=paper.drive_gap)
        return holdout.outer(data, options.test_fraction, options.seed)
    except OwcError:  # no time column, or a single drive
        return None
