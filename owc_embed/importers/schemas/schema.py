"""The known names of one estimator class or one record of a model dump."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from owc_embed.common.errors import UnsupportedError

# A record that a third-party library defines, such as part of a model dump or a layer configuration.
type LibraryRecord = Mapping[str, Any]


@dataclass(frozen=True)
class FieldSchema:
    """`handled` and `irrelevant` are names separated by whitespace.

    `handled` names affect predictions: the importer reads them, calls the library code that does, or rejects them.
    `irrelevant` names do not affect predictions, or affect them only through a handled name, as `max_depth` does.
    `values` holds further handled names, each with the only values that the importer implements.
    """

    handled: str = ""
    irrelevant: str = ""
    values: Mapping[str, Collection[object]] = field(default_factory=dict)

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset([*self.handled.split(), *self.irrelevant.split(), *self.values])

    def __or__(self, other: FieldSchema) -> FieldSchema:
        return FieldSchema(
            f"{self.handled} {other.handled}", f"{self.irrelevant} {other.irrelevant}", {**self.values, **other.values}
        )

    def validate_names(self, owner: str, names: Iterable[str]) -> None:
        """Raise UnsupportedError if any of `names` is unknown. `owner` names the estimator or record in the message."""
        if unknown_names := sorted(set(names) - self.names):
            raise UnsupportedError(
                f"{owner} has {', '.join(map(repr, unknown_names))}, which this version of owc-embed does not know and "
                "which could affect predictions. Upgrade owc-embed, or fit the model with an earlier library version."
            )

    def validate_fields(self, owner: str, fields: LibraryRecord) -> None:
        """Raise UnsupportedError if `fields` has an unknown name, or a value that is not in `values`."""
        self.validate_names(owner, fields)
        for name, supported in self.values.items():
            if name in fields and fields[name] not in supported:
                value = getattr(fields[name], "__name__", fields[name])
                raise UnsupportedError(
                    f"{owner} has {name}={value!r}, which is not supported. Use {' or '.join(map(repr, supported))}."
                )


def index_schemas(schemas: Mapping[str, FieldSchema]) -> dict[str, FieldSchema]:
    """Expand keys that list several class names, separated by whitespace, into one key for each class."""
    return {name: schema for names, schema in schemas.items() for name in names.split()}
