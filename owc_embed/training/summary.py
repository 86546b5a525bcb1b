"""The summary of a training run, which `--json` prints and the reports format."""

from typing import Annotated, Any, ClassVar, Literal

from owc_embed.training.record import Hyperparameters, OmitIfNone, SummaryRecord
from owc_embed.training.search_summaries import BudgetSummary, ExportSettings, SelectionSummary

RelationKind = Literal["linear", "monotone", "relabelled", "near"]


class TrainingSummary(SummaryRecord):
    """The fields that every trainer reports. A task adds its own in a subclass."""

    STORED_FIELDS: ClassVar[tuple[str, ...]] = ("task", "targets", "rows")

    task: str
    targets: list[str]
    rows: int
    table: str
    report: str | None = None  # path of the HTML report
    out: str | None = None  # path of the model file

    def to_metadata(self) -> dict[str, Any]:
        """Returns the `STORED_FIELDS`, in their order, for the model file."""
        values = self.model_dump(include=set(self.STORED_FIELDS))
        return {name: values[name] for name in self.STORED_FIELDS if name in values}


class TargetError(SummaryRecord):
    rmse: float
    mae: float
    r2: float | None  # None if the target is constant on the held-out rows
    baseline_rmse: float  # of predicting the training mean
    log10: Annotated[TargetError | None, OmitIfNone] = None  # in decades, for a target with a log scale


class RegressionError(SummaryRecord):
    rows: int
    targets: dict[str, TargetError]
    how: str  # completes "rows held out ..."


class ClassificationError(SummaryRecord):
    rows: int
    accuracy: float
    baseline_accuracy: float  # of predicting the majority class
    how: str


HoldoutError = RegressionError | ClassificationError


class BoundsSummary(SummaryRecord):
    coverage: float
    offsets: dict[str, list[float]]  # lower and upper, by target
    held_in_time: float | None  # measured coverage of the latest rows


class FeatureSummary(SummaryRecord):
    name: str
    categories: list[str] | None
    missing: int  # row count


class ModelSummary(SummaryRecord):
    kind: str
    settings: Hyperparameters
    trees: Annotated[int | None, OmitIfNone] = None
    splits: Annotated[int | None, OmitIfNone] = None
    parameters: Annotated[int | None, OmitIfNone] = None
    seed: int


class LogTargetSummary(SummaryRecord):
    zeros: int  # row count
    floor: float  # the value that replaced 0 in the fit


class MissingCodeSummary(SummaryRecord):
    code: float
    rows: int


class LeakSummary(SummaryRecord):
    target: str
    features: list[str]
    kind: RelationKind
    left_out: list[str]  # the `features` that were excluded


class StudyTable(SummaryRecord):
    """A formatted table that a task adds to the terminal summary."""

    title: str
    headings: list[str]
    rows: list[list[str]]


class TableSummary(TrainingSummary):
    # The other fields depend on the table's layout and file name, which must not change the model file's bytes.
    STORED_FIELDS: ClassVar[tuple[str, ...]] = (
        *("task", "targets", "labels", "features", "rows", "model"),
        *("held_out", "bounds", "log_targets", "export"),
    )

    labels: list[int] | list[str] | None
    features: list[FeatureSummary]
    model: ModelSummary
    held_out: HoldoutError | None
    bounds: BoundsSummary | None
    log_targets: Annotated[dict[str, LogTargetSummary] | None, OmitIfNone] = None
    export: Annotated[ExportSettings | None, OmitIfNone] = None

    line_word: str  # "line" or "row"
    skipped: dict[str, list[int]]  # line numbers without data, by reason
    dropped: dict[str, list[int]]  # line numbers of unusable rows, by reason
    left_out: dict[str, list[str]]  # names of excluded columns, by reason
    missing_codes: dict[str, list[MissingCodeSummary]]  # by column
    respelt: dict[str, dict[str, str]]  # by column: each merged spelling and its canonical one
    leaks: list[LeakSummary]
    copied_rows: int  # held-out rows that duplicate a training row
    fitted_rows: int
    held_out_in_time: HoldoutError | None  # on the latest rows
    time_problem: str | None  # why the time column could not be read
    budget: BudgetSummary | None
    selection: SelectionSummary | None
    too_few_to_compare: bool
    studies: Annotated[list[StudyTable] | None, OmitIfNone] = None
