"""Encodes user data as the float32 rows of a model, and decodes its outputs as predictions."""

import math
import os
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.columns import find_column, format_names, normalize_category, normalize_name, normalize_number
from owc_embed.common.errors import OwcError
from owc_embed.ir.forest import Forest
from owc_embed.ir.graph import Graph
from owc_embed.ir.signature import UNKNOWN_CATEGORY, Input, Signature
from owc_embed.tables import cells
from owc_embed.tables.missing_codes import match_codes

if TYPE_CHECKING:
    from owc_embed.tables.table import ReadOptions, Table

# For each input name, the row count of each category that the model did not see in training.
UnseenCategoryCounts = dict[str, Counter[str]]
_CellFormatter = Callable[[int, int], str]  # formats a (row index, input index) for a message

_MAX_SCALAR_PATH_ROWS = 32  # up to this count, a loop over cells is faster than pandas' per-column overhead
_NUMBER_TYPES = (float, int, np.floating, np.integer, np.bool_)


def encode_rows(signature: Signature, data: Any, unseen: UnseenCategoryCounts | None = None) -> NDArray[np.float32]:
    """Encode an array, list, DataFrame, dict or table path as a C-contiguous array of shape (rows, inputs).

    One-dimensional `data` is one row. In numeric data without column names, a text input is a category index, as in C.
    Categories that the model did not see in training are counted in `unseen`. The missing-value codes of `signature`
    become NaN.
    """
    return _get_encoder(signature)(data, unseen)


def encode_model_rows(model: Forest | Graph, data: Any) -> NDArray[np.float32] | None:
    """Like `encode_rows`, but `data` may be None, or an array of images in the input shape of `model`."""
    return None if data is None else RowEncoder(model.signature, get_input_shape(model))(data)


def get_input_shape(model: Forest | Graph) -> tuple[int, ...]:
    return model.input.shape if isinstance(model, Graph) else ()


def decode_outputs(signature: Signature, outputs: NDArray, classes: NDArray | None = None) -> NDArray:
    """Convert `outputs` to the result of scikit-learn's `predict`: labels, (rows,) or (rows, targets).

    `classes` holds the predicted label indices of a classifier. It defaults to the index of the first largest output.
    """
    if signature.labels is not None:
        return np.asarray(signature.labels)[outputs.argmax(axis=1) if classes is None else classes]
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs


class RowEncoder:
    """Implements `encode_rows`, and precomputes everything that depends only on `signature`.

    Arrays of images are flattened in C order. If `shape` is given, each image must have that shape.
    """

    def __init__(self, signature: Signature, shape: tuple[int, ...] = ()) -> None:
        self._shape = shape
        self._inputs = signature.inputs
        self._names = tuple(input_spec.name for input_spec in signature.inputs)
        self._named = signature.named
        self._categories = {
            input_index: _CategoryEncoder(input_spec, signature.missing_words)
            for input_index, input_spec in enumerate(self._inputs)
            if input_spec.categories is not None
        }
        self._has_numeric_categories = any(encoder.has_numeric_names for encoder in self._categories.values())
        self._low = np.array([input_spec.low for input_spec in self._inputs])
        self._high = np.array([input_spec.high for input_spec in self._inputs])
        self._safe_range = (self._low.max(), self._high.min())
        self._accepts_missing = np.array([input_spec.accepts_missing for input_spec in self._inputs])
        self._allowed_values = {
            input_index: np.array(input_spec.only, np.float32)
            for input_index, input_spec in enumerate(self._inputs)
            if input_spec.only
        }
        self._missing_words = signature.missing_words
        self._missing_codes = {
            input_index: input_spec.missing_codes
            for input_index, input_spec in enumerate(self._inputs)
            if input_spec.missing_codes
        }

    def __call__(self, data: Any, unseen: UnseenCategoryCounts | None = None) -> NDArray[np.float32]:
        pandas = sys.modules.get("pandas")  # `data` cannot be a DataFrame unless pandas is imported
        if isinstance(data, np.ndarray):
            return self._encode_array(data, unseen)
        if pandas and isinstance(data, pandas.DataFrame):
            return self._encode_frame(data, unseen)
        if isinstance(data, str | os.PathLike):
            from owc_embed.tables.reading import open_table
            from owc_embed.tables.table import ReadOptions

            return self.encode_table(open_table(data, self.extend_read_options(ReadOptions())), unseen)
        table_module = sys.modules.get("owc_embed.tables.table")  # importing it would import pandas
        if table_module and isinstance(data, table_module.Table):
            return self.encode_table(data, unseen)
        if pandas and isinstance(data, pandas.Series) and not isinstance(data.index, pandas.RangeIndex):
            return self._encode_frame(data.to_frame().T, unseen)
        if isinstance(data, Mapping) or (isinstance(data, list) and data and isinstance(data[0], Mapping)):
            return self._encode_frame(_create_frame(data), unseen)
        try:
            array = np.asarray(data)
        except ValueError as error:
            raise OwcError(f"The rows differ in length. {self._describe_inputs()}") from error
        return self._encode_array(array if array.dtype.kind in "fiub" else np.asarray(data, object), unseen)

    def encode_table(self, table: Table, unseen: UnseenCategoryCounts | None = None) -> NDArray[np.float32]:
        return self._encode_columns(table, self._find_column_indices(table.names, table.source), unseen)

    def extend_read_options(self, options: ReadOptions) -> ReadOptions:
        """Return `options` for reading a file whose rows must stay aligned with the model's predictions."""
        categories = {normalize_category(word) for input_spec in self._inputs for word in input_spec.categories or ()}
        return replace(
            options.add_missing_words(self._missing_words),
            keep_empty_rows=bool(self._accepts_missing.all()),
            categories=categories,
        )

    def _describe_inputs(self) -> str:
        return f"The model takes {len(self._names)} values per row: {format_names(self._names)}."

    def _find_column_indices(self, columns: tuple[str, ...], source_name: str) -> Sequence[int]:
        if self._named:
            return _match_columns(self._names, columns, source_name)
        if len(columns) != len(self._names):
            raise OwcError(
                f"The model was fitted without column names, so it takes exactly its {len(self._names)} columns, "
                f"in order, but {source_name} has {len(columns)}."
            )
        return range(len(columns))

    def _encode_array(self, array: NDArray, unseen: UnseenCategoryCounts | None) -> NDArray[np.float32]:
        if array.dtype.names:
            return self._encode_frame(_create_frame({name: array[name] for name in array.dtype.names}), unseen)
        if np.ma.isMaskedArray(array):
            array = np.ma.filled(array.astype(float if array.dtype.kind in "fiub" else object), np.nan)
        matrix = self._flatten_images(np.atleast_2d(np.asarray(array)))
        if matrix.ndim != 2 or matrix.shape[1] != len(self._names):
            raise OwcError(f"The data has shape {array.shape}. {self._describe_inputs()}")
        if matrix.dtype.kind not in "fiub":
            return self._encode_cells(matrix, unseen)
        for input_index, categories in self._categories.items():
            if categories.has_numeric_names:
                raise OwcError(
                    f"The categories of {self._names[input_index]!r} look like numbers, so a number could be a "
                    "category or its index. Pass a DataFrame, or pass that value as text."
                )
        return self._validate_values(matrix, self._format_cell)

    def _flatten_images(self, matrix: NDArray) -> NDArray:
        image = _remove_unit_axes(self._shape)
        if len(self._shape) > 1 and _remove_unit_axes(matrix.shape) == image:
            return matrix.reshape(1, -1)
        if matrix.ndim == 2 or math.prod(matrix.shape[1:]) != len(self._names):
            return matrix
        if len(image) > 1 and _remove_unit_axes(matrix.shape[1:]) != image:  # such as channels first
            raise OwcError(f"The data has shape {matrix.shape}, but the model takes images of shape {self._shape}.")
        return matrix.reshape(len(matrix), len(self._names))

    def _encode_frame(self, frame: Any, unseen: UnseenCategoryCounts | None) -> NDArray[np.float32]:
        positions = self._find_column_indices(tuple(map(str, frame.columns.tolist())), "the data")
        # `to_numpy` would widen a float32 category 0.1 to 0.10000000149.
        if len(frame) <= _MAX_SCALAR_PATH_ROWS and not (self._has_numeric_categories and _has_float32_column(frame)):
            return self._encode_cells(frame.to_numpy().take(positions, axis=1), unseen)
        selected = frame.iloc[:, list(positions)]
        if not self._categories and all(isinstance(t, np.dtype) and t.kind in "fiub" for t in selected.dtypes):
            return self._validate_values(
                selected.to_numpy(None if selected.dtypes.nunique() == 1 else np.float64), self._format_cell
            )
        return self._encode_ordered_frame(selected, unseen)

    def _encode_cells(self, matrix: NDArray, unseen: UnseenCategoryCounts | None) -> NDArray[np.float32]:
        if matrix.dtype.kind in "fiub" and not self._categories:
            return self._validate_values(matrix, self._format_cell)
        if len(matrix) <= _MAX_SCALAR_PATH_ROWS and matrix.dtype.kind in "fiubO":
            rows = matrix.tolist()
            numbers = (
                cell for row in rows for input_index, cell in enumerate(row) if input_index not in self._categories
            )
            if all(isinstance(cell, _NUMBER_TYPES) for cell in numbers):
                for input_index, categories in self._categories.items():
                    for row_index, row in enumerate(rows):
                        row[input_index] = categories.encode_text(cells.format_cell(row[input_index]), 1, unseen)
                        if row[input_index] == UNKNOWN_CATEGORY and input_index in self._allowed_values:
                            raise categories.create_unknown_error(
                                matrix[row_index, input_index], self._format_cell(row_index, input_index)
                            )
                return self._validate_values(np.array(rows, np.float64).reshape(matrix.shape), self._format_cell)
        import pandas as pd

        return self._encode_ordered_frame(pd.DataFrame(matrix).infer_objects(), unseen)

    def _encode_ordered_frame(self, frame: Any, unseen: UnseenCategoryCounts | None) -> NDArray[np.float32]:
        from owc_embed.tables.table import Table

        table = Table.from_frame(frame.set_axis(list(self._names), axis=1))
        return self._encode_columns(table, range(len(self._names)), unseen)

    def _encode_columns(
        self, table: Table, positions: Sequence[int], unseen: UnseenCategoryCounts | None
    ) -> NDArray[np.float32]:
        if self._missing_words:
            table = replace(table, options=table.options.add_missing_words(self._missing_words))
        values = np.empty((len(positions), len(table.lines)))
        for input_index, column in enumerate(positions):
            if (categories := self._categories.get(input_index)) is None:
                values[input_index] = table.read_numbers(column)
                continue
            words = table.read_categorical(column)
            pairs = zip(words.distinct, words.counts.tolist(), strict=True)
            values[input_index] = np.array([categories.encode_text(word, count, unseen) for word, count in pairs])[
                words.codes
            ]
            if input_index in self._allowed_values and (unknown := values[input_index] == UNKNOWN_CATEGORY).any():
                row = int(unknown.argmax())
                raise categories.create_unknown_error(
                    words.distinct[words.codes[row]], table.format_location(row, column)
                )
        return self._validate_values(
            values.T, lambda row, input_index: table.format_location(row, positions[input_index])
        )

    def _format_cell(self, row: int, input_index: int) -> str:
        return f"row {row} of the data, column {self._names[input_index]!r}"

    def _validate_values(self, values: NDArray, format_cell: _CellFormatter) -> NDArray[np.float32]:
        if self._missing_codes:
            values = values.astype(np.float64)  # a copy, so the caller's array is not modified
            for input_index, codes in self._missing_codes.items():
                values[match_codes(values[:, input_index], codes), input_index] = np.nan
        with np.errstate(over="ignore"):
            rows = np.ascontiguousarray(values, np.float32)
        if not rows.size:
            return rows
        # Both are NaN if any value is NaN.
        minimum = float(rows.min())
        maximum = float(rows.max())
        low, high = self._safe_range
        if low <= minimum and maximum <= high and math.isfinite(maximum - minimum) and not self._allowed_values:
            return rows
        missing = np.isnan(rows)
        is_invalid = (rows < self._low) | (rows > self._high) | (missing & ~self._accepts_missing)
        is_invalid |= np.isinf(rows) & np.isfinite(values)
        for input_index, allowed_values in self._allowed_values.items():
            is_invalid[:, input_index] |= ~np.isin(rows[:, input_index], allowed_values) & ~missing[:, input_index]
        if is_invalid.any():
            row, input_index = divmod(int(is_invalid.argmax()), rows.shape[1])
            raise OwcError(
                _describe_domain_error(
                    self._inputs[input_index], float(values[row, input_index]), format_cell(row, input_index)
                )
            )
        return rows


class _CategoryEncoder:
    def __init__(self, input_spec: Input, missing_words: Sequence[str]) -> None:
        self._missing_words = frozenset(map(normalize_number, missing_words))
        self._name = input_spec.name
        self._known = input_spec.categories or ()
        self._exact = {category: float(index) for index, category in enumerate(self._known)}
        spellings = Counter(map(normalize_category, self._known))
        normalized_indices = {normalize_category(name): index for name, index in reversed(self._exact.items())}
        # A stored or imported model may have both 16 and 16.0. A third spelling of that number selects the first.
        self._normalized = {
            key: index
            for key, index in normalized_indices.items()
            if key and (spellings[key] == 1 or cells.is_number(key))
        }
        self.has_numeric_names = any(map(cells.is_number, self._known))

    def encode_text(self, text: str, count: int, unseen: UnseenCategoryCounts | None) -> float:
        if self._missing_words and normalize_number(normalize_name(text)) in self._missing_words:
            return math.nan
        if text and text in self._exact:
            return self._exact[text]
        if (key := normalize_category(text)) in self._normalized:
            return self._normalized[key]
        if text.casefold() in cells.MISSING_TOKENS:
            return math.nan
        if unseen is not None:
            unseen.setdefault(self._name, Counter())[text] += count
        return UNKNOWN_CATEGORY

    def create_unknown_error(self, value: object, location: str) -> OwcError:
        return OwcError(
            f"{value!r} on {location} is an unknown category. The model accepts only {format_names(self._known)}."
        )


def _has_float32_column(frame: Any) -> bool:
    return any(dtype == np.float32 for dtype in frame.dtypes)


def _remove_unit_axes(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def _describe_domain_error(input_spec: Input, value: float, location: str) -> str:
    if math.isnan(value):
        return f"A value is missing on {location}, and the model accepts no missing values in that column."
    if input_spec.only:
        return (
            f"{value:g} on {location} is an unknown category. The model accepts only {format_names(input_spec.only)}."
        )
    if input_spec.low <= value <= input_spec.high:
        return f"{value:g} on {location} is too large for float32."
    return f"{value:g} on {location} is outside the model's range, {input_spec.low:g} to {input_spec.high:g}."


def _create_frame(data: Any) -> Any:
    import pandas as pd

    one_row = isinstance(data, Mapping) and all(np.ndim(value) == 0 for value in data.values())
    try:
        return pd.DataFrame([data] if one_row else data)
    except (ValueError, TypeError, AttributeError) as error:
        raise OwcError(f"The data does not form a table: {error}.") from error


@lru_cache(maxsize=64)
def _match_columns(names: tuple[str, ...], columns: tuple[str, ...], source_name: str) -> list[int]:
    positions = [find_column(name, columns, source_name) for name in names]
    for position, count in Counter(positions).items():
        if count > 1:  # inputs "n" and "N" must not both read a lone column "N"
            conflicting_names = [name for name, taken in zip(names, positions, strict=True) if taken == position]
            raise OwcError(
                f"The model needs columns {format_names(conflicting_names)}, but {source_name} has only "
                f"{columns[position]!r}."
            )
    return positions


_get_encoder = lru_cache(maxsize=64)(RowEncoder)
