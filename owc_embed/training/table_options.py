"""The options of the table trainer. docs/training.md describes each."""

from collections.abc import Sequence

from pydantic import Field, SkipValidation

from owc_embed.common.schema import Number
from owc_embed.training.dataset import Names
from owc_embed.training.estimator_config import EstimatorOptions
from owc_embed.training.trainer import TrainerOptions


class DataOptions(TrainerOptions):
    """The columns, the split and the bounds. Column names are validated later, against the table."""

    predict: SkipValidation[Names] = ()
    features: SkipValidation[Names | None] = None
    classify: bool = False
    categorical: SkipValidation[Names] = ()
    not_missing: SkipValidation[Sequence[float | str]] = ()
    target_scale: str = "auto"
    split: str | None = None
    time: SkipValidation[Names | None] = None
    group: SkipValidation[Names | None] = None
    gap: Number | None = Field(default=None, gt=0, description="a number of seconds above 0")
    bounds: Number | None = Field(default=None, ge=0.5, lt=1)


class TableOptions(DataOptions, EstimatorOptions):
    """Adds the choice of model: by name, from a `zoo`, or within a budget that `parse_budget` validates."""

    zoo: SkipValidation[Names | None] = None
    select_features: bool | None = None
    cpu: str | None = None
    flash: SkipValidation[str | int | None] = None
    cycles: SkipValidation[str | int | None] = None
    ram: SkipValidation[str | int | None] = None
