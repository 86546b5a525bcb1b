"""Creates the class labels and output names of a model."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from owc_embed.ir.signature import Label


def convert_labels(classes: Sequence[Any]) -> tuple[Label, ...]:
    """Return `classes` as integers if all are integers that fit in int32, and otherwise as strings."""
    values = np.asarray(classes).tolist()
    # -2**31 is excluded, because the generated C reserves it for NAME_NO_LABEL.
    if all(isinstance(value, Real) and float(value).is_integer() and abs(float(value)) < 2**31 for value in values):
        return tuple(int(value) for value in values)
    return tuple(str(value) for value in values)


def create_output_names(output_count: int, labels: Sequence[Label] | None) -> tuple[str, ...]:
    if labels is not None:
        return tuple(map(str, labels))
    return ("y",) if output_count == 1 else tuple(f"y{index}" for index in range(output_count))
