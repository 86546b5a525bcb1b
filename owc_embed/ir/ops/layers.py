"""Dense, convolution and pooling layers."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from owc_embed.ir.ops.base import MAX_TENSOR_VALUES, NOT_STORED, ArraySpec, Index, Operator, Padding, Shape, Size
from owc_embed.ir.ops.elementwise import Activation, apply_activation


@dataclass(frozen=True)
class Window:
    """The geometry of a sliding kernel, as (height, width) pairs. A 1-D signal is an image of width 1."""

    size: tuple[Size, Size]
    stride: tuple[Size, Size] = (1, 1)
    dilation: tuple[Size, Size] = (1, 1)
    padding: tuple[Padding, Padding] = ((0, 0), (0, 0))  # (top, bottom), (left, right)

    @property
    def reach(self) -> Shape:
        """The kernel size including dilation."""
        return tuple((size - 1) * dilation + 1 for size, dilation in zip(self.size, self.dilation, strict=True))

    def transpose_axes(self) -> Window:
        """Returns the window with its height and width swapped."""
        return Window(self.size[::-1], self.stride[::-1], self.dilation[::-1], self.padding[::-1])

    def compute_output_size(self, shape: Shape) -> Shape:
        """Returns the output's height and width for an input of `shape`."""
        return tuple(
            (shape[axis] + sum(self.padding[axis]) - self.reach[axis]) // self.stride[axis] + 1 for axis in (0, 1)
        )

    def extract_patches(self, images: NDArray, fill: float) -> NDArray:
        """Pads `images` with `fill`, and returns a view of (rows, output height, output width, channels, *size)."""
        padded = np.pad(images, ((0, 0), *self.padding, (0, 0)), constant_values=fill)
        stride_y, stride_x = self.stride
        dilation_y, dilation_x = self.dilation
        patches = sliding_window_view(padded, self.reach, axis=(1, 2))
        return patches[:, ::stride_y, ::stride_x, :, ::dilation_y, ::dilation_x]

    def is_well_formed(self, shape: Shape) -> bool:
        """Whether every window overlaps an image of `shape`, and the padded image is within the size limit."""
        padded = [size + sum(widths) for size, widths in zip(shape, self.padding, strict=False)]
        overlaps = all(max(widths) < extent for widths, extent in zip(self.padding, self.reach, strict=True))
        return overlaps and math.prod([*padded, *shape[2:]]) <= MAX_TENSOR_VALUES


@dataclass(frozen=True, eq=False)
class Weighted(Operator):
    """activation(weighted sums + bias). Axis 0 of `weights` and `bias` is the output channel."""

    weights: NDArray
    bias: Annotated[NDArray, ArraySpec(1)]
    activation: Activation = "none"
    weight_scales: Annotated[NDArray[np.float32] | None, NOT_STORED] = None  # (outputs,), or (1,) if shared

    def infer_shape(self, *shapes: Shape) -> Shape | None:
        leading_shape = self._infer_leading_shape(shapes[0])
        if leading_shape is None or self.bias.shape != self.weights.shape[:1]:
            return None
        return (*leading_shape, len(self.weights))

    def evaluate_float(self, x: NDArray, *others: NDArray) -> NDArray:
        return apply_activation(self.compute_weighted_sums(x) + self.bias.astype(x.dtype), self.activation)

    def compute_weighted_sums(self, x: NDArray) -> NDArray:
        """Returns the sums without the bias, in the dtype of `x`."""
        raise NotImplementedError

    def _infer_leading_shape(self, shape: Shape) -> Shape | None:
        """Returns the output shape without its channel axis, or None if `shape` does not fit the weights."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Dense(Weighted):
    """Applies its weights along the last axis."""

    weights: Annotated[NDArray, ArraySpec(2)]  # (outputs, inputs)

    def compute_weighted_sums(self, x: NDArray) -> NDArray:
        return x @ self.weights.astype(x.dtype).T

    def _infer_leading_shape(self, shape: Shape) -> Shape | None:
        return shape[:-1] if self.weights.shape[1:] == shape[-1:] else None


@dataclass(frozen=True, eq=False)
class Conv(Weighted):
    """A 2-D convolution, padded with the real value 0."""

    weights: Annotated[NDArray, ArraySpec(4)]  # (outputs, height, width, input channels)
    window: Window = field(kw_only=True)

    def compute_weighted_sums(self, x: NDArray) -> NDArray:
        return np.tensordot(self.window.extract_patches(x, 0), self.weights.astype(x.dtype), ((4, 5, 3), (1, 2, 3)))

    def is_well_formed(self, *shapes: Shape) -> bool:
        return self.window.is_well_formed(shapes[0])

    def _infer_leading_shape(self, shape: Shape) -> Shape | None:
        fits = len(shape) == 3 and self.weights.shape[1:] == (*self.window.size, shape[2])
        return self.window.compute_output_size(shape) if fits else None


@dataclass(frozen=True, eq=False)
class Depthwise(Weighted):
    """A convolution whose output channel c reads only input channel c // (outputs / input channels)."""

    weights: Annotated[NDArray, ArraySpec(3)]  # (outputs, height, width)
    window: Window = field(kw_only=True)

    def compute_weighted_sums(self, x: NDArray) -> NDArray:
        kernels = self.weights.astype(x.dtype).reshape(x.shape[-1], -1, *self.window.size)
        sums = np.einsum("nyxcij,cmij->nyxcm", self.window.extract_patches(x, 0), kernels)
        return sums.reshape(*sums.shape[:3], len(self.weights))

    def is_well_formed(self, *shapes: Shape) -> bool:
        return self.window.is_well_formed(shapes[0])

    def _infer_leading_shape(self, shape: Shape) -> Shape | None:
        fits = len(shape) == 3 and self.weights.shape[1:] == self.window.size and len(self.weights) % shape[2] == 0
        return self.window.compute_output_size(shape) if fits else None


@dataclass(frozen=True)
class Pool(Operator):
    """The maximum or average of each window, excluding padding."""

    kind: Literal["max", "average"]
    window: Window
    activation: Activation = "none"

    def infer_shape(self, *shapes: Shape) -> Shape | None:
        (shape,) = shapes
        return (*self.window.compute_output_size(shape), shape[2]) if len(shape) == 3 else None

    def evaluate_float(self, x: NDArray, *others: NDArray) -> NDArray:
        if self.kind == "max":
            return apply_activation(self.window.extract_patches(x, -np.inf).max(axis=(4, 5)), self.activation)
        counts = self.window.extract_patches(np.ones_like(x[:1, ..., :1]), 0).sum(axis=(4, 5))
        return apply_activation(self.window.extract_patches(x, 0).sum(axis=(4, 5)) / counts, self.activation)

    def is_well_formed(self, *shapes: Shape) -> bool:
        return self.window.is_well_formed(shapes[0])


@dataclass(frozen=True)
class Mean(Operator):
    axes: tuple[Index, ...]  # ascending; the output omits them

    def infer_shape(self, *shapes: Shape) -> Shape | None:
        (shape,) = shapes
        fits = set(self.axes) <= set(range(len(shape)))
        return tuple(size for axis, size in enumerate(shape) if axis not in self.axes) if fits else None

    def evaluate_float(self, x: NDArray, *others: NDArray) -> NDArray:
        return x.mean(axis=tuple(axis + 1 for axis in self.axes))

    def is_well_formed(self, *shapes: Shape) -> bool:
        return list(self.axes) == sorted(set(self.axes))
