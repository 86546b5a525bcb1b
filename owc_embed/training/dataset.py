"""Converts a table to feature rows and targets, and records the rows and columns that were excluded."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.columns import (
    find_column,
    find_columns,
    format_names,
    normalize_category,
    normalize_name,
    normalize_number,
)
from owc_embed.common.errors import OwcError, format_option
from owc_embed.tables.missing_codes import detect_missing_codes, match_codes
from owc_embed.tables.table import CategoricalColumn, Table
from owc_embed.tables.times import has_times, is_timestamp

MIN_ROWS = 10
MAX_CATEGORIES = 100

Names = str | Iterable[str]

_UNNAMED = re.compile(r"(unnamed: \d+)?")
_IDENTIFIER_NAME = re.compile(r"(.*[ _])?(id|idx|index|no\.?|nr\.?|number|#)|row|sample|record|seq|serial")
_HOLDS_TIMES = "holds dates or times"
_IS_CONSTANT = "is constant"


@dataclass(frozen=True)
class Feature:
    name: str
    categories: tuple[str, ...] | None = None  # a text column's values are indices into these
    missing_codes: tuple[float, ...] = ()  # detected in its column


@dataclass(frozen=True)
class Dataset:
    features: tuple[Feature, ...]
    rows: NDArray[np.float32]  # float32 like the inputs of the exported C; NaN is missing
    targets: tuple[str, ...]
    target_values: NDArray  # (rows, targets), or for classification (rows,) indices into the labels
    labels: tuple[int, ...] | tuple[str, ...] | None
    excluded_columns: dict[str, list[str]]  # column names, by reason
    dropped_lines: dict[str, list[int]]  # line numbers, by reason
    merged_spellings: dict[str, dict[str, str]]  # by column: each variant spelling and its canonical one
    row_indices: NDArray[np.intp] | None = None  # of the rows in their table
    missing_codes: dict[str, dict[float, int]] = field(default_factory=dict)  # row counts, by column and detected code
    # By target index, for targets whose `target_values` are log10 values: the log10 value that represents 0.
    log_floors: dict[int, float] = field(default_factory=dict)

    @property
    def width(self) -> int:
        """The number of model inputs after one-hot encoding."""
        return sum(len(feature.categories) if feature.categories else 1 for feature in self.features)

    @property
    def outputs(self) -> NDArray[np.float64]:
        """The ideal model outputs: the targets, or one-hot class probabilities."""
        return self.target_values if self.labels is None else np.eye(len(self.labels))[self.target_values]

    def unscale_targets(self, values: NDArray[np.float64], is_truth: bool = False) -> NDArray[np.float64]:
        """Converts `values` from the fitted scale to the table's units. With `is_truth`, floors become 0."""
        unscaled = values.copy()
        for index, floor in self.log_floors.items():
            powers = 10 ** np.minimum(values[:, index], np.log10(float(np.finfo(np.float32).max)))
            unscaled[:, index] = np.where(is_truth & (values[:, index] == floor), 0, powers)
        return unscaled

    def select_rows(self, selection: NDArray | slice) -> Dataset:
        row_indices = None if self.row_indices is None else self.row_indices[selection]
        return replace(
            self, rows=self.rows[selection], target_values=self.target_values[selection], row_indices=row_indices
        )

    def select_columns(self, columns: Sequence[int]) -> Dataset:
        return replace(self, features=tuple(self.features[i] for i in columns), rows=self.rows[:, list(columns)])


def prepare_dataset(
    table: Table,
    predict: Names,
    features: Names | None = None,
    categorical: Names = (),
    classify: bool = False,
    keep_constant: bool = False,
    split_columns: Sequence[str] = (),
    not_missing: Collection[float] = (),
) -> Dataset:
    """Builds the dataset that predicts the columns `predict` from `features`, by default all usable columns.

    `categorical` columns are text even if they contain numbers. `keep_constant` is for images, where removing a pixel
    would shift the others. The `split_columns` are features only if `features` names them. Detected missing-value codes
    become NaN, except those in `not_missing`.
    """
    target_columns = find_columns(predict, table.names, table.source)
    if not target_columns:
        raise OwcError(f"Name the column to predict. {table.source} has {format_names(table.names)}.")
    text_columns = find_columns(categorical, table.names, table.source)
    reader = _ColumnReader(table, text_columns, not_missing)
    if keep_constant:
        named = range(len(table.names)) if features is None else find_columns(features, table.names, table.source)
        reader.pool_columns([column for column in named if column not in target_columns])
    targets = {column: reader.read_target(column, classify) for column in target_columns}
    classify = classify or any(isinstance(values, CategoricalColumn) for values in targets.values())
    if classify and len(targets) > 1:
        texts = format_names(
            [table.names[column] for column, values in targets.items() if isinstance(values, CategoricalColumn)], 3
        )
        cause = f"There is text in {texts}" if texts else f"Omit {format_option('classify')}"
        raise OwcError(f"A classifier predicts one column, and several targets must all be numbers. {cause}.")

    row_filter = _RowFilter(table)
    for column, values in targets.items():
        row_filter.drop_rows(column, "is missing", _is_missing(values))
        row_filter.drop_infinite(column, values)
    row_filter.require_rows()
    inputs, excluded_columns = _read_inputs(
        reader, features, target_columns, row_filter.mask, keep_constant, split_columns
    )
    for column, values in inputs.items():
        row_filter.drop_infinite(column, values)
    row_filter.require_rows()

    merged_spellings: dict[str, dict[str, str]] = {}
    categories: dict[int, tuple[str, ...]] = {}
    numbers: dict[int, NDArray[np.float64]] = {}
    for column, values in (targets | inputs).items():
        if isinstance(values, CategoricalColumn):
            categories[column], numbers[column], merged_spellings[table.names[column]] = _encode_categories(
                values, row_filter.mask
            )
        else:
            numbers[column] = values[row_filter.mask]
    target_values: NDArray = np.column_stack([numbers[column] for column in targets])
    labels = None
    if (target_values == target_values[0]).all():
        raise OwcError(
            f"{table.names[target_columns[0]]!r} has the same value in every row, so there is nothing to learn."
        )
    if classify:
        target_values, labels = _encode_classes(
            table.names[target_columns[0]], target_values[:, 0], categories.get(target_columns[0])
        )
    return Dataset(
        features=tuple(
            Feature(table.names[column], categories.get(column), tuple(reader.codes.get(column, ())))
            for column in inputs
        ),
        rows=np.column_stack([numbers[column].astype(np.float32) for column in inputs]),
        targets=tuple(table.names[column] for column in targets),
        target_values=target_values,
        labels=labels,
        excluded_columns=excluded_columns,
        dropped_lines=row_filter.dropped,
        merged_spellings={name: spellings for name, spellings in merged_spellings.items() if spellings},
        row_indices=np.flatnonzero(row_filter.mask),
        missing_codes={table.names[column]: reader.codes[column] for column in numbers if column in reader.codes},
    )


class _RowFilter:
    """Tracks the mask of remaining rows, and the line numbers of dropped rows by reason."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.mask = np.ones(len(table.lines), bool)
        self.dropped: dict[str, list[int]] = {}

    def drop_rows(self, column: int, problem: str, rows: NDArray[np.bool_]) -> None:
        if (newly_dropped := rows & self.mask).any():
            self.dropped[f"{self._table.names[column]!r} {problem}"] = self._table.lines[newly_dropped].tolist()
            self.mask &= ~newly_dropped

    def drop_infinite(self, column: int, values: NDArray[np.float64] | CategoricalColumn) -> None:
        if not isinstance(values, CategoricalColumn):
            self.drop_rows(column, "is infinite", np.isinf(values))
            self.drop_rows(column, "is too large for float32", np.abs(values) > np.finfo(np.float32).max)

    def require_rows(self) -> None:
        if self.mask.sum() < MIN_ROWS:
            reasons = "".join(f" In {len(lines):,}, {reason}." for reason, lines in self.dropped.items())
            raise OwcError(
                f"Training needs {MIN_ROWS} usable rows, and {self._table.source} has {self.mask.sum()}.{reasons}"
            )


def _is_missing(values: NDArray[np.float64] | CategoricalColumn) -> NDArray[np.bool_]:
    if isinstance(values, CategoricalColumn):
        return np.array([not word for word in values.distinct])[values.codes]
    return np.isnan(values)


class _ColumnReader:
    """Reads columns as numbers or text, and replaces detected missing-value codes by NaN."""

    def __init__(self, table: Table, text_columns: Sequence[int], not_missing: Collection[float]) -> None:
        self.table = table
        self.text_columns = text_columns
        self.codes: dict[int, dict[float, int]] = {}  # row counts, by column and code
        self._not_missing = not_missing
        self._pooled_codes: dict[int, tuple[float, ...]] = {}

    def pool_columns(self, columns: Sequence[int]) -> None:
        """Accept a code in one of `columns`, the pixels of an image, only if it is outside the range of all of them."""
        numeric = [column for column in columns if self._is_numeric(column) and not has_times(self.table, column)]
        values = np.ravel([self._read_numbers(column) for column in numeric])
        self._pooled_codes = dict.fromkeys(numeric, detect_missing_codes(values, self._not_missing))

    def read_column(self, column: int) -> NDArray[np.float64] | CategoricalColumn:
        if not self._is_numeric(column):
            return self.table.read_categorical(column)
        values = self._read_numbers(column)
        codes = self._pooled_codes.get(column)
        if codes is None:
            codes = detect_missing_codes(values, self._not_missing)
        if not codes:
            return values
        self.codes[column] = {code: int(match_codes(values, [code]).sum()) for code in codes}
        return np.where(match_codes(values, codes), np.nan, values)

    def read_target(self, column: int, classify: bool) -> NDArray[np.float64] | CategoricalColumn:
        if not (column in self.text_columns or classify) and has_times(self.table, column):
            raise OwcError(
                f"Cannot predict {self.table.names[column]!r}: it {_HOLDS_TIMES}. Turn them into numbers first."
            )
        return self.read_column(column)

    def _is_numeric(self, column: int) -> bool:
        return column not in self.text_columns and self.table.has_numbers(column)

    def _read_numbers(self, column: int) -> NDArray[np.float64]:
        hint = f" If the column holds categories, pass {format_option('categorical', self.table.names[column])}."
        return self.table.read_numbers(column, hint)


def _read_inputs(
    reader: _ColumnReader,
    features: Names | None,
    target_columns: Sequence[int],
    row_mask: NDArray[np.bool_],
    keep_constant: bool,
    split_columns: Sequence[str],
) -> tuple[dict[int, NDArray[np.float64] | CategoricalColumn], dict[str, list[str]]]:
    table = reader.table
    text_columns = reader.text_columns
    inputs = {}
    excluded_columns = defaultdict(list)
    if features is None:
        candidates = [column for column in range(len(table.names)) if column not in target_columns]
    else:
        candidates = find_columns(features, table.names, table.source)
    for column in candidates:
        name = table.names[column]
        if column in target_columns:
            raise OwcError(f"{name!r} cannot be both a feature and what is predicted.")
        reason: str | None
        if features is None and _UNNAMED.fullmatch(normalize_name(name)):
            name = name or f"column {column + 1}"
            reason = "has no name"
        elif column not in text_columns and has_times(table, column):
            reason = _HOLDS_TIMES
        else:
            values = reader.read_column(column)
            reason = _find_unusable_reason(values, row_mask)
            if reason is None and features is None and column not in text_columns:
                reason = _find_uninformative_reason(name, values, row_mask)
            if reason is None and features is None and name in split_columns:
                reason = "decides the split"
        if reason is None or (keep_constant and reason == _IS_CONSTANT):
            # Raises on a duplicate name, which `predict` could not resolve.
            find_column(name, table.names, table.source)
            inputs[column] = values
        elif features is None:
            excluded_columns[reason].append(name)
        else:
            raise OwcError(f"{name!r} cannot be a feature: it {reason}. Leave it out, or turn it into numbers.")
    if not inputs:
        reasons = "".join(f" {name!r} {reason}." for reason, names in excluded_columns.items() for name in names)
        raise OwcError(f"No column of {table.source} is left to predict from.{reasons}")
    return inputs, dict(excluded_columns)


def _find_unusable_reason(values: NDArray[np.float64] | CategoricalColumn, row_mask: NDArray[np.bool_]) -> str | None:
    if _is_missing(values)[row_mask].all():
        return "is empty"
    if isinstance(values, CategoricalColumn) and _has_too_many_categories(values, row_mask):
        return f"has over {MAX_CATEGORIES} different texts"
    return None


def _find_uninformative_reason(
    name: str, values: NDArray[np.float64] | CategoricalColumn, row_mask: NDArray[np.bool_]
) -> str | None:
    """Returns why a usable column is not a feature by default, or None if it is one."""
    numbers = _encode_categories(values, row_mask)[1] if isinstance(values, CategoricalColumn) else values[row_mask]
    present = numbers[~np.isnan(numbers)]
    distinct_count = len(np.unique(present))
    if distinct_count == 1 and len(present) == len(numbers):
        return _IS_CONSTANT
    if isinstance(values, CategoricalColumn):
        return "looks like an identifier or a note" if distinct_count > max(0.8 * len(present), 1) else None
    if (
        _IDENTIFIER_NAME.fullmatch(normalize_name(name))
        and distinct_count == len(numbers)
        and (present == present.round()).all()
    ):
        return "looks like an identifier"
    return "looks like a timestamp" if is_timestamp(name, present) else None


def _get_category_key(word: str) -> str:
    """Case is significant in texts of up to 2 characters, such as mW and MW."""
    return normalize_category(word) if len(word) > 2 else normalize_number(word)


def _has_too_many_categories(column: CategoricalColumn, row_mask: NDArray[np.bool_]) -> bool:
    keys = set()
    for index in np.flatnonzero(np.bincount(column.codes[row_mask])):
        if word := column.distinct[index]:
            keys.add(_get_category_key(word))
        if len(keys) > MAX_CATEGORIES:
            return True
    return False


def _encode_categories(
    column: CategoricalColumn, row_mask: NDArray[np.bool_]
) -> tuple[tuple[str, ...], NDArray[np.float64], dict[str, str]]:
    """Returns the sorted categories, the category index of each row in `row_mask`, and the merged spellings."""
    codes = column.codes[row_mask]
    counts: Counter[str] = Counter()
    for word, count in zip(column.distinct, np.bincount(codes, minlength=len(column.distinct)).tolist(), strict=True):
        if word and count:
            counts[word] += count
    canonical_by_key: dict[str, str] = {}
    spelling = {
        word: canonical_by_key.setdefault(_get_category_key(word), word)
        for word in sorted(counts, key=lambda word: (-counts[word], word))
    }
    categories = tuple(sorted(canonical_by_key.values()))
    index = {category: position for position, category in enumerate(categories)}
    indices = np.array([index[spelling[word]] if word in spelling else np.nan for word in column.distinct], float)
    return categories, indices[codes], {word: canonical for word, canonical in spelling.items() if word != canonical}


def _encode_classes(
    name: str, values: NDArray[np.float64], categories: tuple[str, ...] | None
) -> tuple[NDArray[np.intp], tuple[int, ...] | tuple[str, ...]]:
    distinct, classes = np.unique(values, return_inverse=True)
    if len(distinct) > min(MAX_CATEGORIES, len(values) // 2):
        raise OwcError(
            f"{name!r} has {len(distinct):,} different values in {len(values):,} rows: too many to be classes "
            f"(at most {MAX_CATEGORIES}, with two rows each on average)."
        )
    if categories is not None:
        return classes, categories
    if (distinct == distinct.round()).all() and np.abs(distinct).max() < 2**31:
        return classes, tuple(map(int, distinct))
    return classes, tuple(map(str, distinct))
