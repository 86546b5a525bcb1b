"""Reverse-mode differentiation of NumPy code, so that training runs the same functions that verify an export."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

VjpFunction = Callable[[NDArray], NDArray]  # maps a result's gradient to one argument's gradient
Weights = dict[str, NDArray]


def _flatten_batch(array: NDArray) -> NDArray:
    return array.reshape(-1, array.shape[-1])


# One rule per argument: its gradient as a function of the result's gradient g, the result y and the arguments.
_VJP_RULES: dict[np.ufunc, tuple[Callable[..., NDArray], ...]] = {
    np.add: (lambda g, y, a, b: g, lambda g, y, a, b: g),
    np.subtract: (lambda g, y, a, b: g, lambda g, y, a, b: -g),
    np.multiply: (lambda g, y, a, b: g * b, lambda g, y, a, b: g * a),
    np.divide: (lambda g, y, a, b: g / b, lambda g, y, a, b: -g * y / b),
    np.maximum: (lambda g, y, a, b: g * (a > b), lambda g, y, a, b: g * (a <= b)),
    np.minimum: (lambda g, y, a, b: g * (a < b), lambda g, y, a, b: g * (a >= b)),
    np.matmul: (
        lambda g, y, a, b: (_flatten_batch(g) @ b.T).reshape(a.shape),
        lambda g, y, a, b: _flatten_batch(a).T @ _flatten_batch(g),
    ),
    np.negative: (lambda g, y, a: -g,),
    np.absolute: (lambda g, y, a: g * np.sign(a),),
    np.sqrt: (lambda g, y, a: g / (2 * y),),
    np.exp: (lambda g, y, a: g * y,),
    np.log1p: (lambda g, y, a: g / (1 + a),),
}


class TracedArray(NDArrayOperatorsMixin):
    """An array that records its operations on a tape. Supports _VJP_RULES, np.stack, sums and indexing."""

    def __init__(self, value: NDArray, tape: list[TracedArray], sources: list[tuple[Any, VjpFunction]]) -> None:
        self.value = value
        self._tape = tape
        self.shape = np.shape(value)
        self.sources = [(source, vjp) for source, vjp in sources if isinstance(source, TracedArray)]
        self.gradient: NDArray | None = None
        tape.append(self)

    def __array_ufunc__(self, function: np.ufunc, method: str, *arguments: Any, **options: Any) -> TracedArray:
        values = [unwrap_array(argument) for argument in arguments]
        result = function(*values)

        def create_vjp(rule: Callable[..., NDArray], value: NDArray) -> VjpFunction:
            return lambda g: _sum_to_shape(rule(g, result, *values), np.shape(value))

        return TracedArray(
            result,
            self._tape,
            list(zip(arguments, map(create_vjp, _VJP_RULES[function], values, strict=False), strict=True)),
        )

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> TracedArray:
        if function is not np.stack or options != {"axis": -1}:
            return NotImplemented

        def create_vjp(index: int) -> VjpFunction:
            return lambda g: g[..., index]

        (parts,) = arguments
        result = np.stack([unwrap_array(part) for part in parts], axis=-1)
        return TracedArray(result, self._tape, [(part, create_vjp(index)) for index, part in enumerate(parts)])

    def __getitem__(self, key: Any) -> TracedArray:
        def compute_vjp(g: NDArray) -> NDArray:
            scattered = np.zeros_like(self.value)
            scattered[key] = g
            return scattered

        return TracedArray(self.value[key], self._tape, [(self, compute_vjp)])

    def sum(self, axis: int | tuple[int, ...]) -> TracedArray:
        sources = [(self, lambda g: np.broadcast_to(np.expand_dims(g, axis), self.shape))]
        return TracedArray(_sum_axes(self.value, np.atleast_1d(axis).tolist()), self._tape, sources)

    def max(self, axis: int) -> NDArray:
        """Returns an untraced array: the maximum only shifts a softmax, so it has no gradient."""
        return self.value.max(axis)


def unwrap_array(array: Any) -> Any:
    return array.value if isinstance(array, TracedArray) else array


def _sum_axes(array: NDArray, axes: list[int]) -> NDArray:
    """Sums over `axes`. Several times faster than ndarray.sum when they are short."""
    all_axes = list(range(array.ndim))
    return np.einsum(array, all_axes, [axis for axis in all_axes if axis not in axes])


def _sum_to_shape(gradient: NDArray, shape: tuple[int, ...]) -> NDArray:
    """Reduces a broadcast `gradient` to `shape`."""
    if np.shape(gradient) == shape:
        return gradient
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    return _sum_axes(gradient, [axis for axis, size in enumerate(padded) if size == 1]).reshape(shape)


def compute_gradients(loss: Callable[[Mapping[str, Any]], TracedArray], weights: Weights) -> tuple[float, Weights]:
    """Returns the mean of `loss(weights)` and its gradient with respect to each weight."""
    tape: list[TracedArray] = []
    leaves = {name: TracedArray(value, tape, []) for name, value in weights.items()}
    result = loss(leaves)
    result.gradient = np.full_like(result.value, 1 / result.value.size)
    while tape:
        if (node := tape.pop()).gradient is not None:
            for source, vjp in node.sources:
                part = vjp(node.gradient)
                source.gradient = part if source.gradient is None else source.gradient + part
    gradients = {name: 0 * leaf.value if leaf.gradient is None else leaf.gradient for name, leaf in leaves.items()}
    return float(result.value.mean()), gradients


class Adam:
    """Adam with gradient clipping, linear warm-up and cosine decay of the learning rate."""

    def __init__(self, weights: Weights, steps: int, rate: float) -> None:
        self.weights = {name: np.array(value, np.float32) for name, value in weights.items()}
        self._moments = {name: np.zeros((2, *np.shape(value)), np.float32) for name, value in weights.items()}
        self._step_count = steps
        self._learning_rate = rate
        self._step_index = 0
        self._average_norm = np.inf

    def minimize_batch(self, loss: Callable[[Mapping[str, Any]], TracedArray]) -> float:
        with np.errstate(all="ignore"):  # a batch that overflows is skipped
            value, gradients = compute_gradients(loss, self.weights)
        self._step_index += 1
        norm = float(np.sqrt(sum(np.square(gradient, dtype=np.float64).sum() for gradient in gradients.values())))
        if not 0 < norm < np.inf:
            return value
        clipped_norm = min(norm, 2 * self._average_norm)
        self._average_norm = (
            clipped_norm if self._average_norm == np.inf else 0.9 * self._average_norm + 0.1 * clipped_norm
        )
        progress = self._step_index / (self._step_count + 1)
        rate = self._learning_rate * min(20 * progress, (1 + np.cos(np.pi * progress)) / 2)
        for name, gradient in gradients.items():
            moments = self._moments[name]
            gradient = gradient * (clipped_norm / norm)
            moments[0] += 0.1 * (gradient - moments[0])
            moments[1] += 0.01 * (gradient * gradient - moments[1])
            rms = np.sqrt(moments[1] / (1 - 0.99**self._step_index)) + 1e-12
            self.weights[name] -= np.float32(rate / (1 - 0.9**self._step_index)) * moments[0] / rms
        return value
