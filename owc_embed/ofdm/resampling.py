"""Band-limited interpolation at fractional positions, for a whole array or for a stream."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_HALF_LENGTH = 32  # zero crossings on each side of the kernel, which is flat up to 0.45 of the lower sample rate
_POLYNOMIAL_DEGREE = 7
_BLOCK_VALUES = 1 << 16  # of a block of windows, which stays in the cache

FloatArray = NDArray[np.float64]


def interpolate_samples(samples: FloatArray, positions: FloatArray) -> FloatArray:
    """Returns the values at `positions`, which are in [-1, len(samples)]. The end values extend `samples`."""
    margin = _HALF_LENGTH + 1
    return _evaluate_kernel(np.pad(samples, margin, "edge"), positions + margin, 1.0)


def resample_stream(chunks: Iterable[FloatArray], step: float) -> Iterator[FloatArray]:
    """Yields the values at input indices 0, `step`, 2·`step`, ..., low-pass filtered if `step` exceeds 1."""
    if step == 1:
        yield from chunks
        return
    stretch = max(step, 1.0)
    margin = math.ceil(_HALF_LENGTH * stretch) + 1
    buffer = np.zeros(0)
    buffer_start = -margin  # the input index of buffer[0]
    output_count = 0
    for chunk in _pad_stream(chunks, margin):
        buffer = np.concatenate([buffer, chunk])
        end_count = math.floor((buffer_start + len(buffer) - margin - 1) / step) + 1
        for first in range(output_count, end_count, _BLOCK_VALUES):
            positions = np.arange(first, min(first + _BLOCK_VALUES, end_count)) * step - buffer_start
            yield _evaluate_kernel(buffer, positions, stretch)
        output_count = max(output_count, end_count)
        consumed_count = math.floor(output_count * step) - margin - buffer_start
        buffer = buffer[consumed_count:]
        buffer_start += consumed_count


def _pad_stream(chunks: Iterable[FloatArray], margin: int) -> Iterator[FloatArray]:
    """Repeats the first and the last value of `chunks` `margin` times."""
    last_value = None
    for chunk in filter(len, chunks):
        if last_value is None:
            yield np.full(margin, chunk[0])
        yield chunk
        last_value = chunk[-1]
    if last_value is not None:
        yield np.full(margin, last_value)


def _evaluate_kernel(samples: FloatArray, positions: FloatArray, stretch: float) -> FloatArray:
    """Applies a Farrow filter. `samples` must cover the kernel at every position."""
    coefficients = _fit_kernel(stretch)
    windows = np.lib.stride_tricks.sliding_window_view(samples, len(coefficients))
    indices = positions.astype(np.intp)
    fractions = positions - indices - 0.5
    indices -= len(coefficients) // 2 - 1
    values = np.empty(len(positions))
    block_length = max(_BLOCK_VALUES // len(coefficients), 1)
    for first in range(0, len(positions), block_length):
        block = slice(first, first + block_length)
        terms = (windows[indices[block]] @ coefficients).T
        values[block] = np.polynomial.polynomial.polyval(fractions[block], terms, tensor=False)
    return values


@lru_cache(maxsize=2)
def _fit_kernel(stretch: float) -> FloatArray:
    """Returns each tap of a Hann-windowed sinc as a polynomial in (fraction − 0.5), as (taps, powers)."""
    half_length = math.ceil(_HALF_LENGTH * stretch)
    degree = _POLYNOMIAL_DEGREE if stretch < 4 else 3  # a stretched kernel varies less within one sample
    nodes = np.polynomial.chebyshev.chebpts1(degree + 1) / 2
    distances = nodes[:, None] + 0.5 - np.arange(1 - half_length, half_length + 1)
    kernels = np.sinc(distances / stretch) * np.cos(np.pi * distances / (2 * half_length)) ** 2
    kernels /= kernels.sum(axis=1, keepdims=True)
    return np.ascontiguousarray(np.linalg.solve(np.vander(nodes, increasing=True), kernels).T)
