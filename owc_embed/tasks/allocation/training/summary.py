"""The summary of `train --task allocation`, and its text for the terminal and the report."""

from collections.abc import Iterator
from typing import Annotated, ClassVar

from rich.console import RenderableType

from owc_embed.report.terminal import create_table, format_count
from owc_embed.tasks.allocation.methods.allocator import Method
from owc_embed.training.record import OmitIfNone, SummaryRecord
from owc_embed.training.summary import TrainingSummary

SCORE_HEADINGS = ("Method", "Utility", "First percentile", "Sum rate")
_METHOD_DESCRIPTIONS = {"compact": "A compact network", "cnn": "A CNN", "dual": "The dual solver"}


class AllocationScore(SummaryRecord):
    """Utility and sum rate are fractions of the optimum's."""

    utility: float  # mean over the rooms
    first_percentile: float  # of the utility
    sum_rate: float
    squared_error: float  # mean over all shares


class EpochScores(SummaryRecord):
    training: AllocationScore
    validation: Annotated[AllocationScore | None, OmitIfNone] = None


class MethodComparison(SummaryRecord):
    rows: int
    chosen: str  # the saved allocator's key in `methods`
    methods: dict[str, AllocationScore]


class AllocatorSummary(SummaryRecord):
    kind: Method
    weights: int
    iterations: int
    seed: int


class AllocationSummary(TrainingSummary):
    STORED_FIELDS: ClassVar[tuple[str, ...]] = (*TrainingSummary.STORED_FIELDS, "users", "access_points", "model")

    users: int
    access_points: int
    model: AllocatorSummary
    held_out: MethodComparison | None
    history: list[EpochScores]


def format_allocation_summary(summary: AllocationSummary) -> Iterator[RenderableType]:
    yield format_introduction(summary)
    if comparison := summary.held_out:
        yield f"\n{format_score_caption(comparison)}"
        yield create_table(SCORE_HEADINGS, format_score_rows(comparison), comparison.chosen)


def format_introduction(summary: AllocationSummary) -> str:
    model = summary.model
    size = f" of {format_count(model.weights, 'weight')}" if model.weights else ""
    return (
        f"{_METHOD_DESCRIPTIONS[model.kind]}{size}, from {format_count(summary.rows, 'room')} with "
        f"{format_count(summary.access_points, 'access point')} and {format_count(summary.users, 'user')}."
    )


def format_score_caption(comparison: MethodComparison) -> str:
    return (
        f"As a percentage of the optimum, after repair, on {format_count(comparison.rows, 'room')} held out at random:"
    )


def format_score_rows(comparison: MethodComparison) -> list[list[str]]:
    return [
        [name, f"{score.utility:.2%}", f"{score.first_percentile:.2%}", f"{score.sum_rate:.2%}"]
        for name, score in comparison.methods.items()
    ]
