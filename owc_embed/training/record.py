"""The base class of the results that `train` stores or prints as JSON."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import ConfigDict, Field

from owc_embed.common.record import Record

# Marks a field whose key is absent from the JSON while its value is None.
OmitIfNone = Field(exclude_if=lambda value: value is None)
Hyperparameters = dict[str, int | float | list[int]]  # by option name


class SummaryRecord(Record):
    """Field names are the keys of `--json` and of model files, so they must not change."""

    model_config = ConfigDict(extra="forbid")

    @classmethod
    def from_dict(cls, values: Mapping[str, object]) -> Self:
        """Parses the result of `to_dict`, ignoring the keys that a subclass added."""
        return cls.model_validate(values, extra="ignore")

    def to_dict(self) -> dict[str, Any]:
        """Includes the fields that have their default, except those marked `OmitIfNone`."""
        return self.model_dump()

    def extend[Extended: SummaryRecord](self, subclass: type[Extended], **fields: object) -> Extended:
        """Returns a copy as an instance of `subclass`, with `fields` added or replaced."""
        return subclass.model_validate(dict(self) | fields)
