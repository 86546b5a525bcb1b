"""The interface of a task. `api/registry.py` lists the implementations."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from rich.console import RenderableType

    from owc_embed.tasks.simulation import TableSimulation
    from owc_embed.training.trainer import TrainingContext, TrainingResult


class Task(Protocol):
    """`options` are the caller's keywords. Each method validates them with its own Schema.

    A task imports its training modules inside the methods that use them, so `simulate` does not import scikit-learn.
    """

    def simulate_table(self, options: Mapping[str, object]) -> TableSimulation:
        """Returns the simulation of a table, which `run_simulation` runs and writes."""

    def train_model(self, context: TrainingContext, options: Mapping[str, object]) -> TrainingResult[Any]:
        """Fits a model to `context.table`. The caller writes the model file and the report."""

    def format_summary(self, summary: Mapping[str, object]) -> Iterable[RenderableType]:
        """Returns the terminal's lines and tables for `summary`, the dictionary that `train --json` prints."""
