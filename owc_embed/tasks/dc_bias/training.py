"""`train --task dc-bias`: fits and calibrates a bias model on a table of simulated blocks."""

from dataclasses import astuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from owc_embed.common.columns import find_column
from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.schema import Integer, Number
from owc_embed.components.model.loading import select_stored_rows
from owc_embed.ir.forest import Forest
from owc_embed.ir.graph import Graph
from owc_embed.ofdm.adaptive.features import FEATURES, LINEAR_FEATURES
from owc_embed.ofdm.adaptive.request import DEFAULT_MISS_RATE, MISS_RATE_RANGE
from owc_embed.ofdm.adaptive.setting import BiasSetting
from owc_embed.report.page import Block
from owc_embed.tables.table import Table
from owc_embed.tasks.dc_bias.comparison import compare_methods, predict_with_all_methods
from owc_embed.tasks.dc_bias.methods import ForestSize, LabeledBlocks, count_required_blocks, fit_forest, fit_linear
from owc_embed.tasks.dc_bias.storage import build_forest_model, build_linear_model
from owc_embed.tasks.dc_bias.summary import TASK_NAME, BiasModelSummary, BiasSummary, ModelKind
from owc_embed.tasks.dc_bias.table import BIAS, SETTING
from owc_embed.training.estimator_config import EstimatorConfig
from owc_embed.training.trainer import TrainerOptions, TrainingContext, TrainingResult

_MIN_TREES = 10  # with fewer, too many blocks are in every tree's sample and give no residual
_OUT_OF_BAG_ALLOWANCE = 1.02  # a few blocks get no out-of-bag residual


class BiasTrainingOptions(TrainerOptions):
    model: ModelKind = Field(default="linear", description="one of linear, forest (the energy rule needs no training)")
    miss_rate: Number = Field(default=DEFAULT_MISS_RATE, ge=MISS_RATE_RANGE[0], le=MISS_RATE_RANGE[1])
    trees: Integer | None = Field(default=None, ge=_MIN_TREES, le=10_000)
    leaves: Integer | None = Field(default=None, ge=2, le=100_000)
    depth: Integer | None = Field(default=None, ge=1, le=100)


def train_bias_model(context: TrainingContext, options: BiasTrainingOptions) -> TrainingResult[BiasSummary]:
    miss_rate = options.miss_rate
    seed = options.seed
    size = ForestSize(options.trees, options.leaves, options.depth)
    EstimatorConfig(options.model, size.trees, size.leaves, size.depth)  # rejects tree sizes for a linear model
    blocks = read_blocks(context.table)
    is_holdout = _select_holdout(blocks, options.test_fraction, miss_rate, seed)

    model: Forest | Graph
    if options.model == "forest":
        model = build_forest_model(*fit_forest(blocks, miss_rate, seed, size), blocks.settings)
        rows = blocks.build_forest_rows()
    else:
        groups = blocks.group_by_setting()
        model = build_linear_model([fit_linear(setting, blocks[indices], miss_rate) for setting, indices in groups])
        columns = [*(blocks.columns[name] for name in LINEAR_FEATURES), blocks.setting_indices]
        rows = np.column_stack(columns).astype(np.float32)
    comparison = None
    if is_holdout.any():
        biases = predict_with_all_methods(blocks[~is_holdout], blocks[is_holdout], miss_rate, seed, size)
        comparison = compare_methods(blocks[is_holdout], biases, options.model)
    summary = BiasSummary(
        task=TASK_NAME,
        targets=[BIAS],
        rows=len(blocks),
        table=context.table.source,
        miss_rate=miss_rate,
        settings={str(setting): len(indices) for setting, indices in blocks.group_by_setting()},
        model=BiasModelSummary(kind=options.model, seed=seed),
        held_out=comparison,
    )

    def build_report_blocks() -> list[Block]:
        from owc_embed.tasks.dc_bias.page import build_bias_blocks

        return build_bias_blocks(summary)

    return TrainingResult(
        model, select_stored_rows(rows, seed), summary, f"DC bias from {summary.table}", build_report_blocks
    )


def read_blocks(table: Table) -> LabeledBlocks:
    columns = {}
    for name in (*FEATURES, BIAS):
        columns[name] = table.read_numbers(column_index := find_column(name, table.names, table.source))
        if len(invalid_rows := np.flatnonzero(~(np.abs(columns[name]) < 1e3))):
            raise OwcError(
                f"The value on {table.format_location(int(invalid_rows[0]), column_index)} is missing or out of range."
            )
    setting_column = table.read_categorical(column_index := find_column(SETTING, table.names, table.source))
    parsed = {}
    for code in np.unique(setting_column.codes):
        try:
            parsed[code] = BiasSetting.parse(setting_column.distinct[code])
        except OwcError as error:
            raise OwcError(
                f"On {table.format_location(int((setting_column.codes == code).argmax()), column_index)}: {error}"
            ) from error
    settings = tuple(sorted(set(parsed.values()), key=astuple))
    indices = np.zeros(len(setting_column.distinct), np.intp)
    indices[list(parsed)] = [settings.index(setting) for setting in parsed.values()]
    return LabeledBlocks(settings, indices[setting_column.codes], columns)


def _select_holdout(blocks: LabeledBlocks, fraction: float, miss_rate: float, seed: int) -> NDArray[np.bool_]:
    """Returns a mask that selects `fraction` of the blocks of each setting."""
    is_holdout = np.zeros(len(blocks), bool)
    generator = np.random.default_rng(seed)
    required_count = int(np.ceil(_OUT_OF_BAG_ALLOWANCE * count_required_blocks(miss_rate) / (1 - fraction)))
    for setting, indices in blocks.group_by_setting():
        if len(indices) < required_count:
            raise OwcError(
                f"A miss rate of {miss_rate:g} needs {required_count:,} blocks of each setting, and {setting} has "
                f"{len(indices):,}. Simulate with {format_option('rows', required_count * len(blocks.settings))} "
                "or more, or with fewer settings."
            )
        is_holdout[generator.permutation(indices)[: int(fraction * len(indices))]] = True
    return is_holdout
