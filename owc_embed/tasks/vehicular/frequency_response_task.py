"""The frequency-response task: one model predicts a vehicular channel's response at all frequencies."""

import re
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from owc_embed.common.columns import format_names, normalize_name
from owc_embed.common.errors import OwcError, format_option
from owc_embed.tables.table import Table
from owc_embed.tasks.channel_models.presets import ANGLE, DISTANCE, SUNLOAD, Presets, find_preset_columns
from owc_embed.tasks.channel_models.task import CURVES, ChannelTask, PaperProtocol
from owc_embed.tasks.simulation import RowCount, SimulationOptions, TableSimulation
from owc_embed.tasks.vehicular.frequency_response import SweepParameters, simulate_frequency_response

if TYPE_CHECKING:
    from owc_embed.training.table_options import TableOptions

_FEATURES = {"Distance": DISTANCE, "Receiver Angle": ANGLE, "Sunload": SUNLOAD}
_FREQUENCY = re.compile(r"(f[ _]?[\d.,]+ ?[km]?(hz)?|[\d.,]+ ?[km]?hz)( ?[(\[]db[)\]])?")


class FrequencyResponseOptions(SimulationOptions, SweepParameters):
    """The keywords of `simulate("frequency-response")`."""

    rows: RowCount = 1500


class FrequencyResponseTask(ChannelTask):
    paper = PaperProtocol(("forest", "mlp", "rbf"), CURVES, 0.3, training_fractions=(0.1, 0.3))

    def simulate_table(self, options: Mapping[str, object]) -> TableSimulation:
        sweep = FrequencyResponseOptions.from_options(options)
        simulate_rows = partial(simulate_frequency_response, seed=sweep.seed, sweep=sweep)
        return TableSimulation(list(simulate_rows(1).columns), partial(simulate_rows, sweep.rows))

    def find_presets(self, table: Table, options: TableOptions) -> Presets:
        targets = None
        features = None
        if "predict" not in options.model_fields_set:
            targets = [name for name in table.names if _FREQUENCY.fullmatch(normalize_name(name))]
            if not targets:
                raise OwcError(
                    f"No column of {table.source} is named as a frequency, like 'f_200k' or '1.5 MHz'. "
                    f"Name the columns with {format_option('predict')}. It has {format_names(table.names)}."
                )
        if options.features is None:
            features = find_preset_columns(table, "features", _FEATURES, ["led(model)?", "location"])
        return Presets(table, targets, features)
