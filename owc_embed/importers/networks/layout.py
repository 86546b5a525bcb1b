"""Builds a graph from a framework's tensors, and moves data only when an operator needs a different order.

A reshape, transpose or slice changes only a View. A channels-first network is therefore transposed once, at its input,
and a dense layer after a flatten has its weights permuted instead of its input.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from owc_embed.common.errors import UnsupportedError
from owc_embed.ir import ops
from owc_embed.ir.graph import GraphBuilder, Tensor
from owc_embed.ir.ops.base import MAX_TENSOR_VALUES

BinaryKind = Literal["add", "subtract", "multiply"]


@dataclass(frozen=True, eq=False)
class View:
    """A tensor in the framework's shape and axis order, for a batch of one row."""

    tensor_id: int
    index: NDArray[np.intp]  # the index of each value in the flattened graph tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape

    def reshape(self, shape: Sequence[int]) -> View:
        return View(self.tensor_id, self.index.reshape(shape))

    def transpose(self, order: Sequence[int]) -> View:
        return View(self.tensor_id, self.index.transpose(order))

    def move_axis(self, axis: int, destination: int) -> View:
        return View(self.tensor_id, np.moveaxis(self.index, axis, destination))

    def remove_unit_axes(self, keep: Collection[int] = ()) -> View:
        return self.reshape([size for axis, size in enumerate(self.shape) if size > 1 or axis in keep] or [1])


@dataclass(frozen=True)
class _AxisMap:
    """Maps axes of a view to axes of a graph tensor. The unmapped axes of the view have size 1."""

    axes: dict[int, int]
    rank: int

    def to_storage_order(self, index: NDArray) -> NDArray:
        """Rearrange `index` from the axes of the view to those of the tensor."""
        shape = [1] * self.rank
        for axis, tensor_axis in self.axes.items():
            shape[tensor_axis] = index.shape[axis]
        return index.transpose(sorted(range(index.ndim), key=lambda axis: self.axes.get(axis, -1))).reshape(shape)

    def create_view(self, tensor_id: int, shape: Sequence[int]) -> View:
        positions = self.to_storage_order(_create_flat_indices(shape)).ravel()
        return View(tensor_id, np.argsort(positions).reshape(shape))


class LayoutBuilder:
    def __init__(self, input_shape: tuple[int, ...]) -> None:
        if not 0 < math.prod(input_shape) <= MAX_TENSOR_VALUES:
            raise UnsupportedError(
                f"The input has shape {input_shape}; it must hold 1 to {MAX_TENSOR_VALUES:,} values."
            )
        self.graph = GraphBuilder(Tensor(input_shape))
        self._reordered_ids: dict[tuple[int, bytes], int] = {}

    def create_view(self, tensor_id: int) -> View:
        return View(tensor_id, _create_flat_indices(self.graph[tensor_id].shape))

    def resolve_view(self, view: View) -> int:
        """Return the id of a graph tensor with the shape and element order of `view`."""
        key = (view.tensor_id, view.index.tobytes())
        if key not in self._reordered_ids:
            self._reordered_ids[key] = self._reorder_values(view)
        return self._reshape(self._reordered_ids[key], view.shape)

    def add_constant(self, values: NDArray) -> View:
        return self.create_view(self.graph.add(ops.Constant(values.astype(np.float64))))

    def add_operator(self, op: ops.Op, view: View) -> View:
        return self.create_view(self.graph.add(op, self.resolve_view(view)))

    def add_along_axis(self, op: ops.Op, view: View, axis: int = -1) -> View:
        """Apply `op`, which operates on the last axis, along `axis` of `view`."""
        last = view.move_axis(axis, -1)
        result = self.add_operator(op, last.remove_unit_axes(keep=[last.index.ndim - 1]))
        return result.reshape([*last.shape[:-1], -1]).move_axis(-1, axis)

    def add_unary(self, op: ops.Unary, view: View) -> View:
        view = self._ensure_permutation(view)
        return View(self.graph.add(op, view.tensor_id), view.index)

    def add_dense(self, view: View, weights: NDArray, bias: NDArray) -> View:
        """`weights` has shape (outputs, inputs)."""
        if view.index.size == view.shape[-1] == weights.shape[1]:
            view = self._ensure_permutation(view)
            weights = weights[:, np.argsort(view.index.ravel())]
            view = self.create_view(view.tensor_id).reshape(view.shape)
        return self.add_along_axis(ops.Dense(np.ascontiguousarray(weights, np.float64), bias.astype(np.float64)), view)

    def add_affine(self, view: View, center: ArrayLike = 0.0, scale: ArrayLike = 1.0, offset: ArrayLike = 0.0) -> View:
        """Compute (view − center) × scale + offset, with NumPy broadcasting."""
        index, *parts = np.broadcast_arrays(view.index, *(np.asarray(p, np.float64) for p in (center, scale, offset)))
        view = self._ensure_permutation(View(view.tensor_id, index))
        terms = np.stack(parts)
        by_position = terms.reshape(3, -1)[:, np.argsort(view.index.ravel())]
        by_channel = by_position.reshape(3, -1, self.graph[view.tensor_id].shape[-1])
        if (by_channel == by_channel[:, :1]).all():
            return View(self.graph.add(ops.Affine(*by_channel[:, 0].copy()), view.tensor_id), view.index)
        varying = [axis for axis in range(index.ndim) if np.diff(terms, axis=axis + 1).any()]
        if len(varying) == 1:
            by_channel = np.moveaxis(terms, varying[0] + 1, -1).reshape(3, -1, view.shape[varying[0]])
            return self.add_along_axis(ops.Affine(*by_channel[:, 0].copy()), view, varying[0])
        flat = self._reshape(view.tensor_id, (index.size,))
        return View(self.graph.add(ops.Affine(*by_position), flat), view.index)

    def add_binary(self, kind: BinaryKind, first: View | ArrayLike, second: View | ArrayLike) -> View:
        """At least one of `first` and `second` must be a View."""
        if not isinstance(first, View):
            assert isinstance(second, View)
            return self.add_affine(second, first, -1.0) if kind == "subtract" else self.add_binary(kind, second, first)
        if not isinstance(second, View):
            return self.add_affine(
                first, **{{"add": "offset", "subtract": "center", "multiply": "scale"}[kind]: second}
            )
        shape = np.broadcast_shapes(first.shape, second.shape)
        views = [view.reshape((1,) * (len(shape) - view.index.ndim) + view.shape) for view in (first, second)]
        axis_map, tensors = self._align_views(views, [axis for axis, size in enumerate(shape) if size > 1])
        return axis_map.create_view(self.graph.add(ops.Binary(kind), *tensors), shape)

    def add_concatenation(self, views: Sequence[View], axis: int) -> View:
        if len(views) == 1:
            return views[0]
        shape = np.concatenate([view.index for view in views], axis).shape
        axis %= len(shape)
        # Vectors are not reordered, since a following dense layer can permute its weights instead.
        if math.prod(shape) == shape[axis]:
            views = [self._ensure_permutation(view) for view in views]
            starts = np.cumsum([0, *(view.index.size for view in views)])
            joined = self.graph.add(ops.Concatenate(0), *(self._reshape(v.tensor_id, (v.index.size,)) for v in views))
            return View(
                joined, np.concatenate([v.index + offset for v, offset in zip(views, starts, strict=False)], axis)
            )
        axis_map, tensors = self._align_views(views, [axis])
        return axis_map.create_view(self.graph.add(ops.Concatenate(axis_map.axes[axis]), *tensors), shape)

    def add_padding(self, view: View, widths: Sequence[Sequence[int]], value: float = 0.0) -> View:
        padded_axes = {
            axis: (int(before), int(after)) for axis, (before, after) in enumerate(widths) if before or after
        }
        if not padded_axes:
            return view
        axis_map, (tensor,) = self._align_views([view], padded_axes)
        stored = {axis_map.axes[axis]: width for axis, width in padded_axes.items()}
        op = ops.Pad(tuple(stored.get(axis, (0, 0)) for axis in range(axis_map.rank)), value)
        shape = [size + sum(width) for size, width in zip(view.shape, widths, strict=True)]
        return axis_map.create_view(self.graph.add(op, tensor), shape)

    def add_mean(self, view: View, axes: Collection[int]) -> View:
        """Average `view` over `axes`, which remain with size 1."""
        axes = {range(view.index.ndim)[axis] for axis in axes}
        if reduced := [axis for axis in axes if view.shape[axis] > 1]:
            # A graph tensor needs at least one axis, so a full reduction retains an appended unit axis.
            retained_axes = (
                [] if math.prod(view.shape[axis] for axis in reduced) < view.index.size else [view.index.ndim]
            )
            padded = view.reshape([*view.shape, 1])
            axis_map, (tensor,) = self._align_views([padded], retained_axes)
            mean = self.graph.add(ops.Mean(tuple(sorted(axis_map.axes[axis] for axis in reduced))), tensor)
            shape = [1 if axis in axes else size for axis, size in enumerate(padded.shape)]
            return axis_map.create_view(mean, shape).reshape(shape[:-1])
        return view

    def _align_views(self, views: Sequence[View], required_axes: Collection[int]) -> tuple[_AxisMap, list[int]]:
        """Resolve `views` in one axis order: the storage order of the largest view, or of the latest one in a tie."""
        reference_view = self._ensure_permutation(max(views, key=lambda view: (view.index.size, view.tensor_id)))
        axis_map = self._find_axis_map(
            reference_view, [a for a, size in enumerate(reference_view.shape) if size > 1 or a in required_axes]
        )
        return axis_map, [
            self.resolve_view(View(view.tensor_id, axis_map.to_storage_order(view.index))) for view in views
        ]

    def _find_axis_map(self, view: View, axes: list[int]) -> _AxisMap:
        stored = _create_flat_indices(self.graph[view.tensor_id].shape)
        for tensor_axes in permutations(range(stored.ndim), len(axes)):
            axis_map = _AxisMap(dict(zip(axes, tensor_axes, strict=True)), stored.ndim)
            if np.array_equal(axis_map.to_storage_order(view.index), stored):
                return axis_map
        return _AxisMap({axis: tensor_axis for tensor_axis, axis in enumerate(axes)}, max(len(axes), 1))

    def _ensure_permutation(self, view: View) -> View:
        """Return an equivalent of `view` whose index is a permutation of the elements of its tensor."""
        if view.index.size == self.graph[view.tensor_id].size and np.bincount(view.index.ravel()).max() == 1:
            return view
        return self.create_view(self.resolve_view(view.remove_unit_axes())).reshape(view.shape)

    def _reorder_values(self, view: View) -> int:
        order = view.index.ravel()
        stored = self.graph[view.tensor_id]
        if np.array_equal(order, np.arange(stored.size)):
            return view.tensor_id
        if len(order) == stored.size and (transpose := _find_transpose(order)):
            return self.graph.add(ops.Transpose(transpose[1]), self._reshape(view.tensor_id, transpose[0]))
        return self.graph.add(ops.Gather(tuple(order.tolist())), self._reshape(view.tensor_id, (stored.size,)))

    def _reshape(self, tensor_id: int, shape: tuple[int, ...]) -> int:
        return tensor_id if self.graph[tensor_id].shape == shape else self.graph.add(ops.Reshape(shape), tensor_id)


def _create_flat_indices(shape: Sequence[int]) -> NDArray[np.intp]:
    return np.arange(math.prod(shape)).reshape(shape)


def _find_transpose(order: NDArray[np.intp]) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    """Return the input shape and axis order of a transpose that reads its elements in `order`, or None."""
    strides: list[int] = []
    sizes: list[int] = []
    remaining = order
    while len(remaining) > 1:
        has_constant_stride = remaining == remaining[0] + (remaining[1] - remaining[0]) * np.arange(len(remaining))
        strides.insert(0, int(remaining[1] - remaining[0]))
        sizes.insert(0, len(remaining) if has_constant_stride.all() else int(has_constant_stride.argmin()))
        remaining = remaining[:: sizes[0]]
    outermost_first = np.argsort(strides)[::-1]
    shape = tuple(sizes[axis] for axis in outermost_first)
    axes = tuple(np.argsort(outermost_first).tolist())
    is_transpose = math.prod(shape) == len(order) and np.array_equal(
        _create_flat_indices(shape).transpose(axes).ravel(), order
    )
    return (shape, axes) if is_transpose else None
