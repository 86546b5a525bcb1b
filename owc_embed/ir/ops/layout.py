"""Operators that copy values without arithmetic."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir.ops.base import ArraySpec, BoundedShape, Index, Operator, Padding, Shape


@dataclass(frozen=True, eq=False)
class Constant(Operator):
    input_count = 0

    values: Annotated[NDArray, ArraySpec()]

    def infer_shape(self, *shapes: Shape) -> Shape:
        return self.values.shape

    def evaluate_float(self, x: NDArray, *others: NDArray) -> NDArray:
        """`x` supplies only the row count and the dtype."""
        return np.broadcast_to(self.values.astype(x.dtype), (len(x), *self.values.shape))


@dataclass(frozen=True)
class Reshape(Operator):
    shape: BoundedShape

    def infer_shape(self, *shapes: Shape) -> Shape | None:
        return self.shape if math.prod(self.shape) == math.prod(shapes[0]) else None

    def evaluate_float(self, x: NDArray, *others: NDArray) -> NDArray:
        return x.reshape(len(x), *self.shape)


@dataclass(frozen=True)
class Transpose(Operator):
    order: tuple[Index, ...]

    def infer_shape(self, *shapes: Shape) -> Shape | None:
        (shape,) = shapes
        return tuple(shape[axis] for axis in self.order) if sorted(self.order) == list(range(len(shape))) else None

    def evaluate_float(self, x: NDArray, *others: NDArray) -> NDArray:
        return x.transpose(0, *(axis + 1 for axis in self.order))


@dataclass(frozen=True)
class Concatenate(Operator):
    input_count = None

    axis: Index

    def infer_shape(self, *shapes: Shape) -> Shape | None:
        axis = self.axis
        if axis < 0 or len({(*shape[:axis], *shape[axis + 1 :]) for shape in shapes}) > 1:
            return None
        return (*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :])

    def evaluate_float(self, x: NDArray, *others: NDArray) -> NDArray:
        return np.concatenate([x, *others], axis=self.axis + 1)

    def is_well_formed(self, *shapes: Shape) -> bool:
        return all(self.axis < len(shape) for shape in shapes)


@dataclass(frozen=True)
class Pad(Operator):
    widths: tuple[Padding, ...]  # one pair for each axis
    value: float = 0.0  # a real value, also for an integer tensor

    def infer_shape(self, *shapes: Shape) -> Shape | None:
        padded = tuple(size + sum(widths) for size, widths in zip(shapes[0], self.widths, strict=True))
        return padded if np.min(self.widths) >= 0 else None

    def evaluate_float(self, x: NDArray, *others: NDArray) -> NDArray:
        return np.pad(x, ((0, 0), *self.widths), constant_values=self.value)


@dataclass(frozen=True)
class Gather(Operator):
    """Selects, reorders or repeats elements along the last axis."""

    indices: tuple[Index, ...]

    def infer_shape(self, *shapes: Shape) -> Shape | None:
        (shape,) = shapes
        return (*shape[:-1], len(self.indices)) if 0 <= min(self.indices) <= max(self.indices) < shape[-1] else None

    def evaluate_float(self, x: NDArray, *others: NDArray) -> NDArray:
        return x[..., list(self.indices)]
