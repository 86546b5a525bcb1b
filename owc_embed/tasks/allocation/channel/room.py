"""The settings of a room: its size, access points, beams, users and detectors. Field names are room file keys."""

import json
import math
import tomllib
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator, Field

from owc_embed.common.errors import OwcError
from owc_embed.common.schema import Integer, Number, Schema
from owc_embed.tasks.allocation.problem import LIMITS, MAX_ACCESS_POINTS, MAX_USERS

_TEXT_PREFIX = "simulated"

# The bounds of a uniform distribution. A single number is a constant.
Interval = Annotated[
    tuple[Number, Number], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else (value, value))
]


def _create_interval_field(default: tuple[float, float], low: float, high: float) -> Any:
    def check_bounds(interval: tuple[float, float]) -> tuple[float, float]:
        if not low <= interval[0] <= interval[1] <= high:
            raise ValueError(interval)
        return interval

    field = Field(default=default, description=f"a number or a range [from, to] within [{low:g}, {high:g}]")
    field.metadata.append(AfterValidator(check_bounds))  # type: ignore[attr-defined]
    return field


class _Dimensions(Schema):
    """In metres."""

    width: Number = Field(default=5.0, ge=0.5, le=100)
    length: Number = Field(default=5.0, ge=0.5, le=100)
    drop: Number = Field(default=2.15, ge=0.1, le=30)  # from the ceiling to the detectors


class _AccessPoints(Schema):
    columns: Integer = Field(default=4, ge=1, le=MAX_ACCESS_POINTS)
    rows: Integer = Field(default=4, ge=1, le=MAX_ACCESS_POINTS)
    power: Number = Field(default=1.0, ge=1e-6, le=100)  # mean optical power of each, in W
    bandwidth_mhz: Number = Field(default=20.0, ge=0.1, le=1000)
    rin_db: Number = Field(default=-155.0, ge=-200, le=-100)  # per Hz
    capacity: Interval = _create_interval_field((0.5, 1.0), 0.01, LIMITS["capacities"])


class _Beam(Schema):
    radius: Number = Field(default=1.5, ge=0.01, le=50)  # in metres at the detectors, to 1/e²
    wavelength_nm: Number = Field(default=850.0, ge=300, le=2000)


class _BeamTable(_Beam):
    waist_um: Number | None = Field(default=None, ge=0.02, le=100)  # an alternative to `radius`


class _Users(Schema):
    count: Integer = Field(default=10, ge=1, le=MAX_USERS)
    weight: Interval = _create_interval_field((2.0, 8.0), 0.01, LIMITS["weights"])
    most: Interval = _create_interval_field((0.8, 2.4), 0.01, LIMITS["max_demands"])  # maximum demand
    least_share: Interval = _create_interval_field((0.3, 0.7), 0, 1)  # minimum demand, as a fraction of the maximum


class _Detector(Schema):
    area_mm2: Number = Field(default=20.0, ge=0.01, le=1000)
    responsivity: Number = Field(default=0.6, ge=0.01, le=2)  # A/W
    fov_deg: Number = Field(default=35.0, ge=1, le=90)  # half-angle
    noise_pa: Number = Field(default=4.47, ge=0.01, le=1000)  # thermal, per √Hz


class _ZeroForcing(Schema):
    bias: Number = Field(default=3.0, ge=0.1, le=10)  # in standard deviations of the strongest transmitted signal
    channel_error: Number = Field(default=0.1, ge=0, le=1)  # relative standard deviation of each estimated gain


class _RoomFile(Schema):
    room: object = {}
    access_points: object = {}
    beam: object = {}
    users: object = {}
    detector: object = {}
    zero_forcing: object = {}


TABLES: dict[str, type[Schema]] = {
    "room": _Dimensions,
    "access_points": _AccessPoints,
    "beam": _BeamTable,
    "users": _Users,
    "detector": _Detector,
    "zero_forcing": _ZeroForcing,
}


class Room(_Dimensions, _AccessPoints, _Beam, _Users, _Detector, _ZeroForcing):
    """The settings of all tables. The defaults describe the paper's room."""

    @classmethod
    def from_tables(cls, tables: Mapping[str, object]) -> Room:
        values: dict[str, Any] = {}
        for name, table in _RoomFile.from_table("", tables):
            values |= TABLES[name].from_table(name, table).model_dump(exclude_unset=True)
        waist_um = values.pop("waist_um", None)
        room = cls(**values)
        if waist_um is not None:
            if "radius" in values:
                raise OwcError("beam.radius and beam.waist_um both set the beam's width. Keep one of them.")
            room = room.model_copy(update={"radius": room.compute_beam_radius(waist_um)})
        if not 2 <= room.access_points <= MAX_ACCESS_POINTS:
            raise OwcError(
                f"access_points.columns × access_points.rows must be in [2, {MAX_ACCESS_POINTS}], "
                f"got {room.columns} × {room.rows}."
            )
        return room

    @classmethod
    def from_text(cls, text: str) -> Room | None:
        """Parses `Room.text`. Returns None if `text` does not describe a room."""
        if not text.startswith(_TEXT_PREFIX):
            return None
        try:
            return cls.from_tables(tomllib.loads("\n".join(text.split()[1:])))
        except ValueError, RecursionError, OwcError:
            return None

    @property
    def text(self) -> str:
        """One line for a table's cell, which lists the settings that differ from the defaults."""
        changed = self.model_dump(exclude_defaults=True)
        assignments = [
            f"{name}.{key}={json.dumps(changed[key], separators=(',', ':'))}"
            for name, schema in TABLES.items()
            for key in schema.model_fields
            if key in changed
        ]
        return " ".join([_TEXT_PREFIX, *assignments])

    @property
    def access_points(self) -> int:
        return self.columns * self.rows

    @property
    def access_point_positions(self) -> NDArray[np.float64]:
        """Shape (access points, 2), in row-major order."""
        row, column = np.divmod(np.arange(self.access_points), self.columns)
        return np.column_stack([(column + 0.5) * self.width / self.columns, (row + 0.5) * self.length / self.rows])

    def compute_beam_radius(self, waist_um: float) -> float:
        """Returns the radius at the detectors of a Gaussian beam with the waist `waist_um`."""
        waist = waist_um * 1e-6
        return math.hypot(waist, self.drop * self.wavelength_nm * 1e-9 / (math.pi * waist))
