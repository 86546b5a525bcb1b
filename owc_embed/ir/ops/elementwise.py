"""Operators whose output has the shape of their broadcast inputs."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import Field

from owc_embed.ir.ops.base import Operator, Shape, Vector

Activation = Literal["none", "relu", "relu6", "relu1"]
ACTIVATION_LIMITS: dict[Activation, tuple[float, float]] = {
    "none": (-np.inf, np.inf),
    "relu": (0.0, np.inf),
    "relu6": (0.0, 6.0),
    "relu1": (-1.0, 1.0),
}
UnaryKind = Literal[
    "relu", "relu6", "relu1", "leaky_relu", "tanh", "sigmoid", "exp", "expm1", "log", "square", "signed_square"
]


def apply_activation(x: NDArray, activation: Activation) -> NDArray:
    return x.clip(*ACTIVATION_LIMITS[activation])


def align_ranks(*arrays: NDArray) -> list[NDArray]:
    """Inserts axes after axis 0 until `arrays` have equal rank, so that they broadcast row by row."""
    rank = max(array.ndim for array in arrays)
    return [array.reshape(len(array), *[1] * (rank - array.ndim), *array.shape[1:]) for array in arrays]


@dataclass(frozen=True)
class Binary(Operator):
    """Combines two inputs, broadcast as in NumPy."""

    input_count = 2

    kind: Literal["add", "subtract", "multiply"]
    activation: Activation = "none"

    def infer_shape(self, *shapes: Shape) -> Shape:
        return np.broadcast_shapes(*shapes)

    def evaluate_float(self, x: NDArray, *others: NDArray) -> NDArray:
        return apply_activation(getattr(np, self.kind)(*align_ranks(x, *others)), self.activation)


@dataclass(frozen=True)
class Unary(Operator):
    kind: UnaryKind
    slope: float = 0.0  # of leaky_relu, for negative inputs

    def infer_shape(self, *shapes: Shape) -> Shape:
        return shapes[0]

    def evaluate_float(self, x: NDArray, *others: NDArray) -> NDArray:
        match self.kind:
            case "relu" | "relu6" | "relu1":
                return apply_activation(x, self.kind)
            case "leaky_relu":
                return np.where(x < 0, x * self.slope, x)
            case "sigmoid":
                return 1 / (1 + np.exp(-x))
            case "signed_square":
                return x * np.abs(x)
        return getattr(np, self.kind)(x)


@dataclass(frozen=True)
class Softmax(Operator):
    """softmax(beta × x) along the last axis."""

    beta: Annotated[float, Field(gt=0)] = 1.0

    def infer_shape(self, *shapes: Shape) -> Shape:
        return shapes[0]

    def evaluate_float(self, x: NDArray, *others: NDArray) -> NDArray:
        powers = np.exp((x - x.max(axis=-1, keepdims=True)) * self.beta)
        return powers / powers.sum(axis=-1, keepdims=True)

    def is_well_formed(self, *shapes: Shape) -> bool:
        return len(shapes[0]) > 0


@dataclass(frozen=True, eq=False)
class Affine(Operator):
    """(x − centre) × scale + offset along the last axis: scalers and batch normalisation.

    `centre` is subtracted first, because float32 would lose a small variance around a large mean.
    """

    centre: Vector
    scale: Vector
    offset: Vector

    def infer_shape(self, *shapes: Shape) -> Shape | None:
        (shape,) = shapes
        return shape if self.centre.shape == self.scale.shape == self.offset.shape == shape[-1:] else None

    def evaluate_float(self, x: NDArray, *others: NDArray) -> NDArray:
        centre, scale, offset = self.round_constants(x.dtype)
        return (x - centre) * scale + offset

    def round_constants(self, dtype: DTypeLike) -> tuple[NDArray, NDArray, NDArray]:
        """Returns (centre, scale, offset) in `dtype`. The offset compensates for the rounding error of the centre."""
        centre = self.centre.astype(dtype)
        return centre, self.scale.astype(dtype), (self.offset + (centre - self.centre) * self.scale).astype(dtype)


class _Conversion(Operator):
    """Changes the representation of real values, so its float form is the identity."""

    def infer_shape(self, *shapes: Shape) -> Shape:
        return shapes[0]

    def evaluate_float(self, x: NDArray, *others: NDArray) -> NDArray:
        return x


@dataclass(frozen=True)
class Quantize(_Conversion):
    """Converts a float or integer tensor to the quantisation of the output tensor."""


@dataclass(frozen=True)
class Dequantize(_Conversion):
    """Converts an integer tensor to float."""
