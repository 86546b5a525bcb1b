"""The results of model selection and of a budget search, as parts of the training summary."""

from operator import not_
from typing import Any

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from owc_embed.training.record import Hyperparameters, SummaryRecord


class Statistic(SummaryRecord):
    """Over the validation splits."""

    mean: float
    std: float


class LeaderboardEntry(SummaryRecord):
    model: str
    baseline: bool
    settings: Hyperparameters
    features: list[str]
    scores: dict[str, Statistic]  # by metric
    steps: int  # comparisons and multiply-adds per prediction
    numbers: int  # stored values
    wild: bool  # diverged: its error is far above that of predicting the mean
    tied: bool  # with the best entry
    chosen: bool


class FriedmanTest(SummaryRecord):
    statistic: float
    p: float
    kendalls_w: float


class FeatureImportance(Statistic):
    feature: str


class LearningCurvePoint(SummaryRecord):
    rows: int
    aside: dict[str, Statistic]  # validation scores, by metric
    fitted: dict[str, Statistic]  # training scores, by metric


class SelectionSummary(SummaryRecord):
    training_rows: int
    rows: int  # sampled for the comparison
    reshuffles: int  # validation splits for the comparison
    later_reshuffles: int  # validation splits for feature selection, tuning and the learning curve
    leaderboard: list[LeaderboardEntry]
    friedman: FriedmanTest | None
    not_compared: dict[str, str]  # the reason, by model
    outliers: list[str]  # names of the features that have them
    importance: list[FeatureImportance]
    subsets: list[LeaderboardEntry]
    grid: list[LeaderboardEntry]
    learning_curve: list[LearningCurvePoint]


class CandidateSummary(SummaryRecord):
    family: str
    size: str
    numbers: str  # trees, float, int16 or int8
    optimize: str


class SearchPoint(CandidateSummary):
    error: float
    flash: int
    cycles: int
    ram: int
    measured: bool  # the costs are from compiled code, not estimates
    fits: bool  # within the budget


class FinalCandidate(CandidateSummary):
    shrunk: bool  # the final fit exceeded the budget and was reduced


class SearchSummary(SummaryRecord):
    measure: str  # name of the error metric
    folds: int
    fitted_rows: int
    fits: int  # trial count
    compiled: int  # count of compiled candidates
    families: list[SearchPoint]  # the best of each family, starting with the selected candidate
    points: list[SearchPoint]
    skipped: list[str]  # requested models that the search does not support


class BudgetSummary(SearchSummary):
    cpu: str
    limits: dict[str, int]  # by resource
    model: FinalCandidate
    cost: dict[str, int]  # by resource
    compiler: str
    # The CPU has no cycle model. In JSON, each key "cycles" is then "instructions".
    counts_instructions: bool = Field(False, exclude_if=not_)
    includes_flash_stalls: bool = Field(False, exclude_if=not_)  # from an uncalibrated model

    @model_serializer(mode="wrap")
    def _write_instruction_keys(self, serialize: SerializerFunctionWrapHandler) -> Any:
        values = serialize(self)
        return _rename_keys(values, "cycles", "instructions") if self.counts_instructions else values

    @model_validator(mode="before")
    @classmethod
    def _read_instruction_keys(cls, values: Any) -> Any:
        return _rename_keys(values, "instructions", "cycles")


class ExportSettings(SummaryRecord):
    """The export options that reproduce the cost that a budget search measured."""

    cpu: str
    optimize: str
    quantize: str | None


def _rename_keys(value: Any, old_key: str, new_key: str) -> Any:
    """Renames `old_key` in every dictionary within the JSON `value`."""
    if isinstance(value, dict):
        return {new_key if key == old_key else key: _rename_keys(item, old_key, new_key) for key, item in value.items()}
    return [_rename_keys(item, old_key, new_key) for item in value] if isinstance(value, list) else value
