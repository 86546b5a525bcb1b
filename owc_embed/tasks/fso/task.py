"""The fso task: the received power of a free-space optical link as a function of the weather."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from owc_embed.tables.table import Table
from owc_embed.tasks.channel_models.presets import Presets
from owc_embed.tasks.channel_models.task import SQUARES, ChannelTask, PaperProtocol
from owc_embed.tasks.fso.presets import find_fso_presets
from owc_embed.tasks.fso.simulation import FsoOptions, plan_simulation
from owc_embed.tasks.simulation import TableSimulation

if TYPE_CHECKING:
    from owc_embed.training.table_options import TableOptions


class FsoTask(ChannelTask):
    paper = PaperProtocol(("knn", "tree", "forest", "boosting", "mlp"), (SQUARES,), 0.2)

    def simulate_table(self, options: Mapping[str, object]) -> TableSimulation:
        return plan_simulation(FsoOptions.from_options(options))

    def find_presets(self, table: Table, options: TableOptions) -> Presets:
        has_targets = "predict" in options.model_fields_set
        return find_fso_presets(table, has_targets, has_features=options.features is not None)
