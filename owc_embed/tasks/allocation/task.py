"""The allocation task: solved rooms, and allocators trained on them."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from owc_embed.tasks.allocation.simulation import RoomSimulationOptions, plan_simulation
from owc_embed.tasks.protocol import Task
from owc_embed.tasks.simulation import TableSimulation

if TYPE_CHECKING:
    from rich.console import RenderableType

    from owc_embed.tasks.allocation.training.summary import AllocationSummary
    from owc_embed.training.trainer import TrainingContext, TrainingResult


class AllocationTask(Task):
    def simulate_table(self, options: Mapping[str, object]) -> TableSimulation:
        return plan_simulation(RoomSimulationOptions.from_options(options))

    def train_model(self, context: TrainingContext, options: Mapping[str, object]) -> TrainingResult[AllocationSummary]:
        from owc_embed.tasks.allocation.training.trainer import AllocatorOptions, train_allocator

        return train_allocator(context, AllocatorOptions.from_context(context, options))

    def format_summary(self, summary: Mapping[str, object]) -> Iterable[RenderableType]:
        from owc_embed.tasks.allocation.training.summary import AllocationSummary, format_allocation_summary

        return format_allocation_summary(AllocationSummary.from_dict(summary))
