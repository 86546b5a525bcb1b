"""The base class of typed metadata and results that are stored or printed as JSON."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Field names are the JSON keys. Unknown keys, which a later release may have stored, are ignored."""

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True, defer_build=True, ser_json_inf_nan="constants")

    def to_dict(self) -> dict[str, Any]:
        """Returns the fields as JSON values. A field that was never assigned is omitted."""
        return self.model_dump(mode="json", exclude_unset=True)
