"""The input, common options and result of a trainer: the table trainer or a task's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from owc_embed.common.errors import OwcError, format_option, format_suggestion
from owc_embed.common.parallel import ProgressCallback
from owc_embed.common.schema import Number, Schema, Seed
from owc_embed.components.model.loading import TrainedModel
from owc_embed.report.page import Block
from owc_embed.tables.table import Table
from owc_embed.training.summary import TrainingSummary


@dataclass(frozen=True)
class TrainingContext:
    table: Table
    task: str | None = None
    progress: ProgressCallback | None = None

    def report_progress(self, title: str, completed_count: int, total_count: int) -> None:
        if self.progress:
            self.progress(title, completed_count, total_count)


class TrainerOptions(Schema):
    """The options that every trainer takes. A trainer adds its own in a subclass."""

    test_fraction: Number = Field(default=0.2, ge=0, le=0.9)
    seed: Seed = 0

    @classmethod
    def from_context(cls, context: TrainingContext, options: Mapping[str, object]) -> Self:
        """As `from_options`, but the error for an unknown option names the task of `context`."""
        for name, value in options.items():
            if value is None or name in cls.model_fields:
                continue
            if context.task is not None:
                raise OwcError(f"{format_option(name)} does not apply to {format_option('task', context.task)}.")
            message = f"{format_option(name)} does not apply without a {format_option('task')} that takes it."
            raise OwcError(f"{message} {format_suggestion(name, cls.model_fields)}".strip())
        return cls.from_options(options)


@dataclass(frozen=True)
class TrainingResult[Summary: TrainingSummary]:
    model: Any  # a forest, a graph or a task's own model type
    rows: NDArray[np.float32]  # the sample of training rows that the model file stores
    summary: Summary
    title: str  # of the HTML report
    build_report_blocks: Callable[[], list[Block]]  # deferred, because importing matplotlib is slow

    def to_trained_model(self) -> TrainedModel:
        """Converts to the public result of `train`, whose summary is a dictionary."""
        return TrainedModel(self.model, self.rows, self.summary.to_metadata(), self.summary.to_dict())
