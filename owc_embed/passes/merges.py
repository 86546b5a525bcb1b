"""Rewrite rules that replace a short chain of float operators by a cheaper one. None means that no rule applies."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir import ops
from owc_embed.ir.graph import infer_output_shape

MAX_CHAIN_LENGTH = 3
Layer = ops.Dense | ops.Conv | ops.Depthwise
# In standard deviations. Cancelling this mean in a sum loses two bits, so larger means are subtracted first.
_MAX_FOLDED_MEAN = 4.0
_SAFE_MAGNITUDES = (1e-30, 1e30)  # well inside float32


def reduce_operator(op: ops.Op, shape: tuple[int, ...]) -> list[ops.Op] | None:
    """Rewrites one `op` whose input has `shape`. An identity gives an empty chain."""
    result = infer_output_shape(op, [shape])
    match op:
        case ops.Reshape() | ops.Pad() | ops.Concatenate() if result == shape:
            return []
        case ops.Gather() if op.indices == tuple(range(shape[-1])):
            return []
        case ops.Affine() if (op.scale == 1).all() and (op.centre == op.offset).all():
            return []
        case ops.Mean() if math.prod(result) == math.prod(shape):
            return [ops.Reshape(result)]
        case ops.Transpose():
            moved = [axis for axis in op.order if shape[axis] > 1]
            return [ops.Reshape(result)] if moved == sorted(moved) else None
    return None


def merge_chain(chain: Sequence[ops.Op], shape: tuple[int, ...]) -> list[ops.Op] | None:
    """Rewrites a `chain` in which each output has only the next operator as reader. `shape` is that of its input."""
    match chain:
        case [ops.Reshape(), ops.Reshape() as second]:
            return [second]
        case [ops.Transpose(order), ops.Transpose() as second]:
            return [ops.Transpose(tuple(order[axis] for axis in second.order))]
        case [ops.Gather(indices), ops.Gather() as second]:
            return [ops.Gather(tuple(indices[index] for index in second.indices))]
        case [ops.Affine() as first, ops.Affine() as second]:
            return _merge_affines(first, second)
        case [first, ops.Unary(kind="relu" | "relu6" | "relu1" as kind) as second]:
            if isinstance(first, Layer | ops.Pool | ops.Binary) and first.activation == "none":
                return [replace(first, activation=kind)]
            # Moving the activation before a layout operator may let it fuse with a layer.
            return [second, first] if isinstance(first, ops.Reshape | ops.Transpose) else None
        case [first, ops.Affine(centre, scale, offset)] if isinstance(first, Layer) and first.activation == "none":
            return _replace_weights(first, (first.weights.T * scale).T, (first.bias - centre) * scale + offset)
        case [ops.Affine() as first, second] if isinstance(second, Layer):
            return _fold_affine_into_layer(first, second)
        case [ops.Dense() | ops.Conv() as first, ops.Dense() as second] if first.activation == "none":
            return _merge_layers(first, second)
        case [ops.Dense() | ops.Conv() as first, ops.Gather(indices)] if len(indices) <= len(first.weights):
            return _replace_weights(first, first.weights[list(indices)], first.bias[list(indices)])
        case [ops.Gather(indices), ops.Dense() | ops.Conv() as second] if len(set(indices)) == shape[-1]:
            # Only if every element is gathered, because a zero weight would still propagate a NaN.
            return _fold_gather_into_layer(indices, second, shape[-1])
        case [ops.Pad(value=0) as first, ops.Conv() | ops.Depthwise() as second] if not any(first.widths[2]):
            return _fold_pad_into_window(first, second)
        case [ops.Transpose(order), ops.Reshape((size,)) as flatten, ops.Dense() as dense]:
            indices = tuple(np.arange(size).reshape(shape).transpose(order).ravel().tolist())
            return [flatten, ops.Gather(indices), dense]
        case [ops.Affine(centre, scale, offset), ops.Reshape((size,)) as flatten, ops.Dense() as dense]:
            repeated = ops.Affine(*(np.resize(part, size) for part in (centre, scale, offset)))
            folded = _fold_affine_into_layer(repeated, dense)
            return [flatten, *folded] if folded and len(folded) == 1 else None
    return None


def _is_representable(values: NDArray) -> bool:
    """Whether the largest magnitude of `values` is safely within the float32 range."""
    max_magnitude = np.abs(values).max()
    return bool(max_magnitude == 0 or _SAFE_MAGNITUDES[0] < max_magnitude < _SAFE_MAGNITUDES[1])


def _replace_weights(layer: Layer, weights: NDArray, bias: NDArray) -> list[ops.Op] | None:
    return (
        [replace(layer, weights=weights, bias=bias)] if _is_representable(weights) and _is_representable(bias) else None
    )


def _merge_affines(first: ops.Affine, second: ops.Affine) -> list[ops.Op] | None:
    # Keep centres out of the offset, so that they are subtracted before any rounding.
    has_centre = (second.centre != 0) & (first.scale != 0)
    difference = second.centre - first.offset
    centre = first.centre + np.divide(difference, first.scale, out=np.zeros(len(difference)), where=has_centre)
    parts = centre, first.scale * second.scale, second.offset - np.where(has_centre, 0, difference) * second.scale
    return [ops.Affine(*parts)] if all(map(_is_representable, parts)) else None


def _fold_affine_into_layer(affine: ops.Affine, layer: Layer) -> list[ops.Op] | None:
    """Folds the scale of `affine` into `layer`. Centres that cannot be folded remain as a preceding Affine."""
    scale = affine.scale
    intercept = affine.offset - affine.centre * scale
    is_padded = not isinstance(layer, ops.Dense) and np.any(layer.window.padding)
    if is_padded:
        keeps_centre = intercept != 0  # the padding would be shifted too
        if (keeps_centre & (scale == 0)).any():
            return None
    else:
        # A scale is about 1 / standard deviation. With a scale of 1 that is unknown, so any centre may be large.
        keeps_centre = ((np.abs(intercept) > _MAX_FOLDED_MEAN) & (scale != 0)) | ((scale == 1) & (affine.centre != 0))
    if (scale == 1).all() and not affine.offset[~keeps_centre].any():
        return None
    centre = np.divide(-intercept, scale, out=np.zeros(len(scale)), where=keeps_centre)
    if not is_padded and _is_representable(centre):
        centre = centre.astype(np.float32).astype(np.float64)  # the bias absorbs the rounding error
    residual = np.zeros(len(scale)) if is_padded else intercept + centre * scale
    shifts = _scale_input_channels(layer, residual).reshape(len(layer.bias), -1).sum(axis=1)
    folded = _replace_weights(layer, _scale_input_channels(layer, scale), layer.bias + shifts)
    if folded and keeps_centre.any():
        return (
            [ops.Affine(centre, np.ones(len(scale)), np.zeros(len(scale))), *folded]
            if _is_representable(centre)
            else None
        )
    return folded


def _scale_input_channels(layer: Layer, factors: NDArray) -> NDArray:
    """Returns the weights of `layer`, each multiplied by the factor of its input channel."""
    if isinstance(layer, ops.Depthwise):
        factors = np.repeat(factors, len(layer.weights) // len(factors))[:, None, None]
    return layer.weights.astype(np.float64) * factors


def _merge_layers(first: ops.Dense | ops.Conv, second: ops.Dense) -> list[ops.Op] | None:
    if len(second.weights) * first.weights[0].size > first.weights.size + second.weights.size:
        return None
    second_weights = second.weights.astype(np.float64)
    layer = replace(first, activation=second.activation)
    return _replace_weights(
        layer, np.tensordot(second_weights, first.weights, 1), second_weights @ first.bias + second.bias
    )


def _fold_gather_into_layer(
    indices: tuple[int, ...], layer: ops.Dense | ops.Conv, channels: int
) -> list[ops.Op] | None:
    weights = np.zeros((*layer.weights.shape[:-1], channels))
    np.add.at(weights.T, list(indices), layer.weights.T)
    return _replace_weights(layer, weights, layer.bias)


def _fold_pad_into_window(pad: ops.Pad, layer: ops.Conv | ops.Depthwise) -> list[ops.Op] | None:
    (above, below), (left, right) = np.add(layer.window.padding, pad.widths[:2]).tolist()
    if max(above, below) >= layer.window.reach[0] or max(left, right) >= layer.window.reach[1]:
        return None  # some windows would lie entirely in the padding
    return [replace(layer, window=replace(layer.window, padding=((above, below), (left, right))))]
