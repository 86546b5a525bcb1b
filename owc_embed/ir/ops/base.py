"""The interface of an operator, and the annotated types of its fields."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from owc_embed.common.errors import UnsupportedError

MAX_TENSOR_VALUES = 1 << 24
NOT_STORED = object()  # annotates a field that model files omit

type Shape = tuple[int, ...]
Size = Annotated[int, Field(ge=1, le=MAX_TENSOR_VALUES)]
Index = Annotated[int, Field(ge=0, le=MAX_TENSOR_VALUES)]
BoundedShape = Annotated[tuple[Size, ...], Field(max_length=8)]
Padding = tuple[Index, Index]  # before and after


@dataclass(frozen=True)
class ArraySpec:
    """Annotates a field that a model file stores as an .npy array."""

    rank: int | None = None  # None allows any number of axes
    # Other types are converted to the first. Floats keep their precision, so that saving does not change an export.
    dtypes: tuple[str, ...] = ("<f8", "<f4")
    must_be_finite: bool = True


Vector = Annotated[NDArray[np.float64], ArraySpec(1)]
Matrix = Annotated[NDArray[np.float64], ArraySpec(2)]


class Operator:
    """A subclass is a frozen dataclass. Its annotations define how its fields are stored and validated.

    pydantic enforces them when a model file is read, and not on construction, which passes repeat many times.
    """

    input_count: ClassVar[int | None] = 1  # None means one or more

    def accepts_input_count(self, count: int) -> bool:
        return count > 0 if self.input_count is None else count == self.input_count

    def infer_shape(self, *shapes: Shape) -> Shape | None:
        """Returns the output shape for inputs of `shapes`, or None if they do not fit the operator's fields."""
        raise UnsupportedError(f"The operator {type(self).__name__} does not implement shape inference.")

    def evaluate_float(self, x: NDArray, *others: NDArray) -> NDArray:
        """Returns the output in the dtype of `x`, the first input. Axis 0 of every array is the row."""
        raise UnsupportedError(f"The operator {type(self).__name__} does not implement float evaluation.")

    def is_well_formed(self, *shapes: Shape) -> bool:
        """Checks the constraints on a stored operator that its annotations and `infer_shape` do not express."""
        return True


def get_lowering[Lowering](table: Mapping[type, Lowering], op: object, target: str, hint: str = "") -> Lowering:
    """Returns the entry of `table` for the type of `op`. `target` and `hint` complete the error for a missing entry."""
    if type(op) not in table:
        raise UnsupportedError(f"The operator {type(op).__name__} has no lowering for {target}. {hint}".rstrip())
    return table[type(op)]
