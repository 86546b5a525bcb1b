"""The path-loss task: optical path loss between vehicles."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from owc_embed.tables.table import Table
from owc_embed.tasks.channel_models.presets import ANGLE, DISTANCE, SUNLOAD, Presets, find_preset_columns
from owc_embed.tasks.channel_models.task import CURVES, ChannelTask, PaperProtocol
from owc_embed.tasks.simulation import SimulationOptions, TableSimulation
from owc_embed.tasks.vehicular.path_loss import RoadParameters, simulate_path_loss

if TYPE_CHECKING:
    from owc_embed.training.table_options import TableOptions

# An explicit list, so that RSS, which leaks the target, is never a feature.
_FEATURES = {
    "Distance": DISTANCE,
    "Lane": ("(occupied)?lane",),
    "Receiver Angle": ANGLE,
    "Sunload": SUNLOAD,
    "Turbulence": ("(optical)?turbulence",),
}


class PathLossOptions(SimulationOptions, RoadParameters):
    """The keywords of `simulate("path-loss")`."""


class PathLossTask(ChannelTask):
    paper = PaperProtocol(("forest", "mlp", "rbf"), CURVES, 0.4, training_fractions=(0.1, 0.3), drive_gap=30)

    def simulate_table(self, options: Mapping[str, object]) -> TableSimulation:
        road = PathLossOptions.from_options(options)
        simulate_rows = partial(simulate_path_loss, seed=road.seed, road=road)
        return TableSimulation(list(simulate_rows(1).columns), partial(simulate_rows, road.rows))

    def find_presets(self, table: Table, options: TableOptions) -> Presets:
        targets = None
        features = None
        if "predict" not in options.model_fields_set:
            targets = find_preset_columns(table, "predict", {"Path Loss": ("pathloss", "pl|loss")})
        if options.features is None:
            features = find_preset_columns(table, "features", _FEATURES, ["weather"])
        return Presets(table, targets, features)
