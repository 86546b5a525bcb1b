"""The manifest fields and array encoding that all kinds of .owc file share.

These schemas are separate from Signature, so that a change to that class cannot change the file format.
"""

import io
import math
from typing import Annotated, Any, Protocol

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from owc_embed.ir.signature import FLOAT32_MAX, Input, ObservedRange, Signature


class ArchiveReader(Protocol):
    def read(self, name: str, /) -> bytes: ...


class StoredSchema(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class _ObservedRangeEntry(StoredSchema):
    low: float
    high: float
    missing: bool


class _InputEntry(StoredSchema):
    name: str
    categories: tuple[str, ...] | None
    accepts_missing: bool
    low: float | None  # JSON has no infinities
    high: float | None
    only: tuple[float, ...] | None
    seen: _ObservedRangeEntry | None = None
    missing_codes: tuple[float, ...] = ()


class Manifest(StoredSchema):
    format: str
    version: int
    kind: str
    inputs: Annotated[tuple[_InputEntry, ...], Field(min_length=1)]
    named: bool
    outputs: Annotated[tuple[str, ...], Field(min_length=1)]
    labels: tuple[Annotated[int, Field(gt=-(2**31), lt=2**31)], ...] | tuple[str, ...] | None
    about: dict[str, Any]
    missing_words: tuple[str, ...] = ()

    def build_signature(self) -> Signature:
        require(self.labels is None or len(self.labels) == len(self.outputs), "it disagrees on the number of outputs")
        inputs = tuple(map(_deserialize_input, self.inputs))
        return Signature(inputs, self.outputs, self.labels, self.named, missing_words=self.missing_words)


def require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def serialize_signature(signature: Signature) -> dict[str, Any]:
    return {
        "inputs": [
            {
                "name": column.name,
                "categories": column.categories,
                "accepts_missing": column.accepts_missing,
                "low": column.low if math.isfinite(column.low) else None,
                "high": column.high if math.isfinite(column.high) else None,
                "only": column.only,
                **({"seen": vars(column.seen)} if column.seen else {}),
                **({"missing_codes": column.missing_codes} if column.missing_codes else {}),
            }
            for column in signature.inputs
        ],
        "named": signature.named,
        "outputs": signature.outputs,
        "labels": signature.labels,
        **({"missing_words": signature.missing_words} if signature.missing_words else {}),
    }


def serialize_array(array: NDArray) -> bytes:
    stream = io.BytesIO()
    np.lib.format.write_array(stream, np.asarray(array, order="C"), (1, 0), allow_pickle=False)
    return stream.getvalue()


def read_array(archive: ArchiveReader, name: str, rank: int | None, *dtypes: str) -> NDArray:
    """Reads `name`.npy. Unlike np.load, this checks the declared shape against the data before allocating."""
    data = archive.read(f"{name}.npy")
    stream = io.BytesIO(data)
    require(np.lib.format.read_magic(stream) == (1, 0), f"{name}.npy is not a version 1.0 array")
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    require(dtype in map(np.dtype, dtypes) and not fortran_order, f"{name}.npy has the wrong type")
    require(rank in (None, len(shape)), f"{name}.npy has the wrong shape")
    require(math.prod(shape) * dtype.itemsize == len(data) - stream.tell(), f"{name}.npy has the wrong length")
    return np.frombuffer(data, dtype, offset=stream.tell()).reshape(shape).copy()


def _deserialize_input(entry: _InputEntry) -> Input:
    low = -math.inf if entry.low is None else entry.low
    high = math.inf if entry.high is None else entry.high
    require(low <= high and (np.diff(entry.only or ()) > 0).all(), f"the range of {entry.name!r} is out of order")
    require(len(set(entry.categories or ())) == len(entry.categories or ()), f"{entry.name!r} repeats a category")
    observed_range = ObservedRange(entry.seen.low, entry.seen.high, entry.seen.missing) if entry.seen else None
    require(
        not observed_range or -FLOAT32_MAX <= observed_range.low <= observed_range.high <= FLOAT32_MAX,
        f"{entry.name!r} has a bad training range",
    )
    return Input(
        entry.name,
        entry.categories,
        entry.accepts_missing,
        low,
        high,
        entry.only,
        observed_range,
        missing_codes=entry.missing_codes,
    )
