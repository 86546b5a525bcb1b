"""Test rows that depend on a model's signature, but not on its trees or operators."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir.signature import UNKNOWN_CATEGORY, Input, Signature

type Rows = NDArray[np.float32]

_NORMAL_SCALES = (1e-2, 1e-1, 1.0, 1e1, 1e2, 1e3, 1e4)
_INTEGER_RANGES = ((-1, 8), (0, 256), (0, 4096))  # category codes, bytes and ADC codes
_MAX_MISSING_ROWS = 64
_MAX_REJECTED_INPUTS = 64
_MAX_REJECTED_CATEGORIES = 16


def find_rejected_values(column: Input, values: NDArray) -> NDArray[np.bool_]:
    """Returns which `values` of the input `column` have no result in the source model."""
    is_rejected = (values < column.low) | (values > column.high)
    if column.only is not None:
        is_rejected |= ~np.isin(values, column.only)
    return np.where(np.isnan(values), not column.accepts_missing, is_rejected)


def replace_rejected_values(signature: Signature, rows: NDArray, fallback_rows: Rows) -> Rows:
    """Replaces each rejected value in `rows` by that input's value in one of the valid `fallback_rows`."""
    result = rows.astype(np.float32)
    fallback = np.resize(fallback_rows, rows.shape)
    is_rejected = ~np.isfinite(result)
    for index, column in enumerate(signature.inputs):
        if column.accepts_missing or column.only is not None or column.is_bounded:
            is_rejected[:, index] = find_rejected_values(column, result[:, index])
    return np.where(is_rejected, fallback, result)


def shuffle_columns(rows: Rows, row_count: int, generator: np.random.Generator) -> Rows:
    """Takes each value from a different one of `rows`, so that the result does not repeat a user's row."""
    return np.take_along_axis(rows, generator.integers(len(rows), size=(row_count, rows.shape[1])), axis=0)


def create_scale_groups(input_count: int, group_size: int, generator: np.random.Generator) -> list[NDArray]:
    """Returns `group_size` random rows for each of several normal scales and integer ranges."""
    shape = (group_size, input_count)
    return [
        *(generator.normal(0, scale, shape) for scale in _NORMAL_SCALES),
        *(generator.integers(low, high, shape) for low, high in _INTEGER_RANGES),
    ]


def sample_source_values(source_values: Sequence[NDArray], background: Rows, generator: np.random.Generator) -> Rows:
    """Replaces most values of `background` by that input's `source_values` or their float32 neighbours."""
    rows = background.copy()
    for index, values in enumerate(source_values):
        if len(values):
            candidates = np.concatenate([values, np.nextafter(values, np.inf), np.nextafter(values, -np.inf)])
            is_replaced = generator.random(len(rows)) < 0.75
            rows[is_replaced, index] = generator.choice(candidates, is_replaced.sum())
    return rows


def create_discrete_rows(
    signature: Signature,
    exact_values: Sequence[Sequence[float]],
    background: Rows,
    repeat_count: int,
    generator: np.random.Generator,
) -> Rows:
    """Covers NaN, every category, unseen categories and `exact_values` in each input that accepts them.

    Each value appears in `repeat_count` rows, whose other inputs come from `background`.
    """
    columns = [_list_discrete_values(*pair) for pair in zip(signature.inputs, exact_values, strict=True)]
    counts = [len(values) * repeat_count for values in columns]
    # Past the limit, one row tests several inputs.
    row_count = max(*counts, min(sum(counts), _MAX_MISSING_ROWS * repeat_count))
    rows = shuffle_columns(background, row_count, generator)
    if row_count:
        values = np.concatenate(columns).repeat(repeat_count)
        rows[np.arange(len(values)) % row_count, np.arange(len(columns)).repeat(counts)] = values
    return rows


def _list_discrete_values(column: Input, exact_values: Sequence[float]) -> NDArray[np.float32]:
    known = sorted({*exact_values, *(column.only or ()), *range(len(column.categories or ()))})
    if not known:
        return np.full(int(column.accepts_missing), np.nan, np.float32)
    values = np.array([*known, UNKNOWN_CATEGORY, known[0] + 0.5, known[-1] + 1, np.nan], np.float32)
    return values[~find_rejected_values(column, values)]


def create_rejected_rows(signature: Signature, background: Rows) -> Rows:
    """Returns rows with one rejected input each. The other inputs come from the valid `background` rows."""
    guarded = [index for index, column in enumerate(signature.inputs) if column.is_guarded]
    # One rejected input hides any other, so a wide model gets a sample of its inputs.
    sample = np.unique(np.linspace(0, len(guarded) - 1, min(len(guarded), _MAX_REJECTED_INPUTS)).astype(int))
    limited = {index for index in guarded if signature.inputs[index].only or signature.inputs[index].is_bounded}
    cases = [
        (index, value)
        for index in sorted({guarded[position] for position in sample} | limited)
        for value in _list_rejected_values(signature.inputs[index])
    ]
    rows = shuffle_columns(background, len(cases), np.random.default_rng(0))
    for row, (index, value) in zip(rows, cases, strict=True):
        row[index] = value
    return rows


def _list_rejected_values(column: Input) -> NDArray[np.float32]:
    values = np.array([np.nan], np.float32)
    if column.only is not None or column.is_bounded:
        edges = np.array([column.low, column.high, *(column.only or ())[:_MAX_REJECTED_CATEGORIES]], np.float32)
        with np.errstate(over="ignore"):
            neighbours = np.concatenate(
                [np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf), edges - 1, edges + 1]
            )
        # An FPU that flushes subnormals to zero cannot tell them from the category 0.
        is_testable = np.isfinite(neighbours) & ((neighbours == 0) | (np.abs(neighbours) >= np.finfo(np.float32).tiny))
        values = np.append(values, np.unique(neighbours[is_testable]))
    return values[find_rejected_values(column, values)]
