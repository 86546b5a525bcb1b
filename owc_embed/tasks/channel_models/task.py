"""The base class of the tasks that model a channel and compare the result with a paper's models."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from owc_embed.tables.table import Table
from owc_embed.tasks.channel_models.presets import Presets
from owc_embed.tasks.protocol import Task

if TYPE_CHECKING:
    from rich.console import RenderableType

    from owc_embed.tasks.channel_models.summary import ChannelSummary
    from owc_embed.training.table_options import TableOptions
    from owc_embed.training.trainer import TrainingContext, TrainingResult

# The formulas that `curves.py` fits.
CURVES = ("lambertian", "linear", "exponential", "two-term")
SQUARES = "squares"


@dataclass(frozen=True)
class PaperProtocol:
    """The models that a paper compares, and how it evaluates them."""

    families: tuple[str, ...]
    formulas: tuple[str, ...]
    test_fraction: float
    training_fractions: tuple[float, ...] = ()  # of the training rows, for the learning curves
    drive_gap: float | None = None  # the gap between rows, in seconds, that ends a drive


class ChannelTask(Task):
    paper: ClassVar[PaperProtocol]

    @abstractmethod
    def find_presets(self, table: Table, options: TableOptions) -> Presets:
        """Returns the task's default columns in `table`, for the targets and features that `options` do not name."""

    def train_model(self, context: TrainingContext, options: Mapping[str, object]) -> TrainingResult[ChannelSummary]:
        from owc_embed.tasks.channel_models.training import train_channel_model
        from owc_embed.training.table_options import TableOptions

        table_options = TableOptions.from_context(context, options)
        return train_channel_model(context, self.paper, table_options, self.find_presets(context.table, table_options))

    def format_summary(self, summary: Mapping[str, object]) -> Iterable[RenderableType]:
        from owc_embed.training.reports.summary import format_table_summary

        return format_table_summary(summary)
