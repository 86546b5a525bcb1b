"""The part of training that precedes the choice of model: the dataset, its split and leak detection."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, format_option
from owc_embed.passes.bounds import list_bounded_output_names
from owc_embed.tables.missing_codes import parse_not_missing
from owc_embed.training.bounds import check_coverage
from owc_embed.training.dataset import Dataset, prepare_dataset
from owc_embed.training.fitting import count_duplicate_rows
from owc_embed.training.holdout import Holdout, create_holdout
from owc_embed.training.leaks import Leak, detect_leaks
from owc_embed.training.table_options import DataOptions
from owc_embed.training.target_scale import scale_targets
from owc_embed.training.trainer import TrainingContext


@dataclass(frozen=True)
class TableProblem:
    context: TrainingContext
    options: DataOptions
    data: Dataset  # all usable rows, without the confirmed leaks
    holdout: Holdout
    is_holdout: NDArray[np.bool_]
    leaks: Sequence[Leak]
    duplicate_count: int  # held-out rows that duplicate a training row

    @property
    def training_data(self) -> Dataset:
        """The rows from which every choice is made."""
        return self.data.select_rows(~self.is_holdout)

    @property
    def final_data(self) -> Dataset:
        """The rows that the saved model is fitted on. Bounds are valid only for the model that calibrated them."""
        return self.data if self.options.bounds is None else self.training_data

    def select_columns(self, columns: Sequence[int]) -> TableProblem:
        return replace(self, data=self.data.select_columns(columns))


def prepare_table(context: TrainingContext, options: DataOptions, is_image: bool = False) -> TableProblem:
    """With `is_image`, constant and leaking columns are kept, because removing a pixel would shift the others."""
    holdout = create_holdout(context.table, options.split, options.time, options.group, options.gap)
    data = prepare_dataset(
        context.table,
        options.predict,
        options.features,
        options.categorical,
        options.classify,
        is_image,
        holdout.columns,
        parse_not_missing(options.not_missing),
    )
    data = scale_targets(data, options.target_scale)
    is_holdout = holdout.outer(data, options.test_fraction, options.seed)
    if options.bounds is not None:
        if data.labels is not None:
            raise OwcError(f"{format_option('bounds')} is for numeric targets. A classifier gives probabilities.")
        check_coverage(options.bounds, int(is_holdout.sum()))
        list_bounded_output_names(data.targets)  # raises on a name collision, before any model is fitted
    duplicate_count = count_duplicate_rows(data, is_holdout)
    columns, leaks = detect_leaks(data.select_rows(~is_holdout), may_drop=options.features is None and not is_image)
    return TableProblem(context, options, data.select_columns(columns), holdout, is_holdout, leaks, duplicate_count)
