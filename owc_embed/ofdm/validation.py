"""The base class of a link file's tables, and checks for values that have no single type."""

import math
from numbers import Integral, Real
from typing import Any, TypeGuard

import numpy as np
from pydantic import field_validator

from owc_embed.common.schema import Schema


class LinkTable(Schema):
    """A field is None only if its key is absent: None is not accepted as a value."""

    @field_validator("*", mode="before")
    @classmethod
    def _reject_none(cls, value: object) -> object:
        if value is None:
            raise ValueError("None is not a value")
        return value


def is_number(value: object) -> TypeGuard[float]:
    """Whether `value` is a finite real number other than a boolean."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return False
    return isinstance(value, Integral) or math.isfinite(value)


def is_integer(value: object) -> TypeGuard[int]:
    """Whether `value` is a number with no fractional part, such as 128 or 128.0."""
    return is_number(value) and value == int(value)


def is_sequence(value: object) -> TypeGuard[list[Any]]:
    return isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim > 0)
