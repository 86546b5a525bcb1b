"""An allocator in a .owc file: its settings in the manifest, and each of its weights as NAME.npy."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from owc_embed.ir.stored import ArchiveReader, StoredSchema, read_array, require
from owc_embed.tasks.allocation.methods.allocator import (
    DEFAULT_TUNING,
    MAX_ITERATIONS,
    TUNING_RANGE,
    WEIGHT_SHAPES,
    Allocator,
    Method,
)
from owc_embed.tasks.allocation.problem import MAX_ACCESS_POINTS, MAX_USERS

_MAX_WEIGHT = 1000
_Step = Annotated[float, Field(ge=TUNING_RANGE[0], le=TUNING_RANGE[1])]


class _Manifest(StoredSchema):
    method: Method
    access_points: Annotated[int, Field(ge=1, le=MAX_ACCESS_POINTS)]
    users: Annotated[int, Field(ge=1, le=MAX_USERS)]
    tuning: Annotated[tuple[_Step, ...], Field(min_length=len(DEFAULT_TUNING), max_length=len(DEFAULT_TUNING))]
    iterations: Annotated[int, Field(ge=0, le=MAX_ITERATIONS)]
    metadata: dict[str, object] = Field(alias="about")


def serialize_allocator(allocator: Allocator) -> tuple[dict[str, object], dict[str, NDArray]]:
    fields = {name: getattr(allocator, name) for name in _Manifest.model_fields if name != "metadata"}
    return fields, {name: values.astype("<f4") for name, values in allocator.weights.items()}


def deserialize_allocator(text: bytes, members: ArchiveReader) -> Allocator:
    manifest = _Manifest.model_validate_json(text)
    weights = {}
    for name, shape in WEIGHT_SHAPES[manifest.method].items():
        weights[name] = read_array(members, name, len(shape), "<f4")
        require(weights[name].shape == shape, f"{name}.npy has the wrong shape")
        require((np.abs(weights[name]) <= _MAX_WEIGHT).all(), f"{name}.npy holds a weight outside ±{_MAX_WEIGHT}")
    return Allocator(
        manifest.method, manifest.access_points, manifest.users, weights, manifest.tuning, manifest.iterations
    )
