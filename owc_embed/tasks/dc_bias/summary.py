"""The summary of `train --task dc-bias`, and its text for the terminal and the report."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Literal

from rich.console import RenderableType

from owc_embed.report.terminal import create_table, format_count
from owc_embed.training.record import SummaryRecord
from owc_embed.training.summary import TrainingSummary

TASK_NAME = "dc-bias"
SCORE_HEADINGS = ("Power above the minimum", "Blocks missed")
ModelKind = Literal["linear", "forest"]


class BiasScore(SummaryRecord):
    power: float  # mean optical power, in standard deviations of the signal
    above_oracle: float  # relative excess over the power at the minimum biases
    missed: float  # fraction of blocks whose bias is below the minimum
    rmse: float


class BiasSample(SummaryRecord):
    least: list[float]  # the minimum biases
    predicted: list[float]


class BiasComparison(SummaryRecord):
    rows: int
    chosen: str  # the saved model's key in `methods`
    fixed: str  # the fixed bias's key in `methods`
    methods: dict[str, BiasScore]
    settings: dict[str, BiasScore]  # of the saved model
    sample: BiasSample


class BiasModelSummary(SummaryRecord):
    kind: ModelKind
    seed: int


class BiasSummary(TrainingSummary):
    STORED_FIELDS: ClassVar[tuple[str, ...]] = (*TrainingSummary.STORED_FIELDS, "miss_rate", "settings", "model")

    miss_rate: float
    settings: dict[str, int]  # block count, by setting
    model: BiasModelSummary
    held_out: BiasComparison | None


def format_bias_summary(summary: BiasSummary) -> Iterator[RenderableType]:
    yield format_introduction(summary)
    if comparison := summary.held_out:
        yield f"\nOn {format_count(comparison.rows, 'block')} held out at random:"
        yield create_table(("Method", *SCORE_HEADINGS), format_score_rows(comparison.methods), comparison.chosen)
        yield format_power_saving(comparison)


def format_introduction(summary: BiasSummary) -> str:
    return (
        f"A {summary.model.kind} bias model, fitted on {format_count(summary.rows, 'simulated block')} in "
        f"{format_count(len(summary.settings), 'setting')}. Its margin lets {100 * summary.miss_rate:g}% of blocks "
        "miss their target BER."
    )


def format_power_saving(comparison: BiasComparison) -> str:
    score = comparison.methods[comparison.chosen]
    saving = 1 - score.power / comparison.methods[comparison.fixed].power
    return (
        f"It uses {abs(saving):.0%} {'less' if saving >= 0 else 'more'} optical power than a fixed 13 dB bias, "
        f"and {score.missed:.1%} of these blocks miss their target BER."
    )


def format_score_rows(scores: Mapping[str, BiasScore]) -> list[list[str]]:
    return [[name, f"{score.above_oracle:z.1%}", f"{score.missed:.1%}"] for name, score in scores.items()]
