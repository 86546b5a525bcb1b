"""The dc-bias task: simulated blocks, and a calibrated bias model that a transmitter can run."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from owc_embed.common.columns import match_columns
from owc_embed.ofdm.adaptive.features import FEATURES
from owc_embed.tasks.dc_bias.simulation import BiasSimulationOptions, plan_simulation
from owc_embed.tasks.dc_bias.table import BIAS, SETTING
from owc_embed.tasks.protocol import Task
from owc_embed.tasks.simulation import TableSimulation

if TYPE_CHECKING:
    from rich.console import RenderableType

    from owc_embed.training.trainer import TrainingContext, TrainingResult


class DcBiasTask(Task):
    """The paper's own table has no setting column. It goes to the table trainer, and gets that trainer's summary."""

    def simulate_table(self, options: Mapping[str, object]) -> TableSimulation:
        return plan_simulation(BiasSimulationOptions.from_options(options))

    def train_model(self, context: TrainingContext, options: Mapping[str, object]) -> TrainingResult[Any]:
        from owc_embed.tasks.dc_bias.methods import FOREST_INPUTS
        from owc_embed.tasks.dc_bias.training import BiasTrainingOptions, train_bias_model

        names = context.table.names
        if match_columns(SETTING, names) or match_columns(FEATURES[-1], names):
            return train_bias_model(context, BiasTrainingOptions.from_context(context, options))

        from owc_embed.training.table_options import TableOptions
        from owc_embed.training.table_trainer import fit_table

        user_options = {name: value for name, value in options.items() if value is not None}
        presets = {"predict": BIAS, "features": FOREST_INPUTS}
        return fit_table(context, TableOptions.from_context(context, presets | user_options))

    def format_summary(self, summary: Mapping[str, object]) -> Iterable[RenderableType]:
        from owc_embed.tasks.dc_bias.summary import TASK_NAME, BiasSummary, format_bias_summary
        from owc_embed.training.reports.summary import format_table_summary

        if summary["task"] != TASK_NAME:
            return format_table_summary(summary)
        return format_bias_summary(BiasSummary.from_dict(summary))
