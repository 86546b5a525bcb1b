"""Detection of undeclared missing-value codes, such as -9999, in a numeric column."""

import re
from collections.abc import Collection, Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, format_option
from owc_embed.tables.cells import parse_codes

_MAX_CODES_PER_SIDE = 3
_MIN_DATA_ROWS = 5
_MIN_CONTINUOUS_VALUES = 10  # with fewer distinct values, a column may hold the levels of an experiment
_MIN_REPEATS = 3
# 99, 999.9, 9900, 9998, 999.25, 8888, 7777.7, and the fill values of instruments and NetCDF.
_SENTINEL = re.compile(r"99+(\.9+|0+)?|999+[0-8]|999+\.25|([1-8])\2{3,}(\.\2+)?|[19](\.9\d*)?e\+[2-9]\d")
_INTEGER_LIMITS = frozenset(2.0**bits - offset for bits in range(7, 33) for offset in (0, 1))


def detect_missing_codes(values: NDArray[np.float64], not_missing: Collection[float] = ()) -> tuple[float, ...]:
    """Return the extreme `values` that are repeated or sentinel-shaped, and far outside the other values.

    Zero and the values in `not_missing` are never codes.
    """
    distinct, counts = np.unique(values[np.abs(values) <= np.finfo(np.float32).max], return_counts=True)
    exempt = match_codes(distinct, [0, *not_missing])
    # Several codes can mask each other, so the largest candidate set is tested first.
    for low_count, high_count in sorted(product(range(_MAX_CODES_PER_SIDE + 1), repeat=2), key=sum, reverse=True):
        stop = len(distinct) - high_count
        if stop <= low_count or counts[low_count:stop].sum() < _MIN_DATA_ROWS:
            continue
        indices = [*range(low_count), *range(stop, len(distinct))]
        data = distinct[low_count:stop]
        if all(
            not exempt[i] and _is_code(float(distinct[i]), int(counts[i]), int(counts.sum()), data) for i in indices
        ):
            return tuple(distinct[indices].tolist())
    return ()


def parse_not_missing(values: Sequence[float | str] | float | str) -> tuple[float, ...]:
    """Return the numbers of the `not_missing` option."""
    words = [str(value).strip() for value in np.atleast_1d(np.array(values, object))]
    if len(numbers := parse_codes(words)) != len(words):
        raise OwcError(f"{format_option('not_missing')} takes numbers such as 9999, got {words}.")
    return numbers


def match_codes(values: NDArray, codes: Collection[float]) -> NDArray[np.bool_]:
    """Return a mask of the `values` that equal one of `codes` in float32, the type of a model's inputs."""
    with np.errstate(over="ignore"):
        rounded = np.array(list(codes), np.float32)
        representable = rounded[np.isfinite(rounded) & (rounded != 0)]
        return np.isin(values, list(codes)) | np.isin(values.astype(np.float32), representable)


def _is_code(value: float, count: int, row_count: int, data: NDArray[np.float64]) -> bool:
    """Test a `value` that lies outside `data`, the sorted distinct values of the rest of its column."""
    margin = len(data) // 100  # so that an outlier at the opposite end does not inflate the range
    nearest = data[0] if value < data[0] else data[-1]
    opposite = data[-1 - margin] if value < data[0] else data[margin]
    gap = abs(value - nearest)
    data_range = abs(nearest - opposite)
    extent = max(nearest * np.sign(value), 0)  # of the data, on the value's side of zero
    is_continuous = len(data) >= _MIN_CONTINUOUS_VALUES

    if len(data) == 1 and abs(value) < 999:  # a column of two states, such as 0% and 99%
        return False
    if _SENTINEL.fullmatch(f"{abs(value):.7g}"):
        if abs(value) >= 10 * extent:
            return bool(gap >= (0.05 if value < 0 and is_continuous else 1.5) * data_range)
        may_be_cap = value > 0 and 2 * count > row_count
        return bool(is_continuous and not may_be_cap and abs(value) >= 2.5 * extent and gap >= 1.5 * data_range)
    if count < _MIN_REPEATS or not is_continuous or abs(value) < max(10 * extent, 1):
        return False
    if value < 0 and not extent:
        return bool(gap >= (1 if value == -1 else 3) * data_range)
    may_be_saturation = abs(value) in _INTEGER_LIMITS and (data == data.round()).all()
    return bool(value != 1 and gap >= (1000 if may_be_saturation else 30) * data_range)
