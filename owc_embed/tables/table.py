"""A table whose columns are parsed on demand, so that an unused column cannot cause an error."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from owc_embed.common.columns import normalize_name, normalize_number
from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.schema import create_value_error
from owc_embed.tables import cells
from owc_embed.tables.missing_codes import match_codes

TEXT = np.dtypes.StringDType()  # 16 bytes for a short cell, a quarter of what a Python string takes
_SAMPLE_SIZE = 1000


@dataclass(frozen=True)
class ReadOptions:
    sheet: str | None = None
    encoding: str = "utf-8-sig"
    decimal: str | None = None
    header_line: int | None = None
    missing: Sequence[str] = ()  # additional texts, or numbers such as -999, that denote a missing value
    keep_empty_rows: bool = False  # read a row of empty cells between data rows as data with every value missing
    categories: Collection[str] = ()  # normalised texts that mark a row as data, although they resemble "Total"

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise create_value_error(format_option("decimal"), "'.' or ','", self.decimal)

    @cached_property
    def missing_words(self) -> tuple[str, ...]:
        """`missing` as normalised text, sorted and without duplicates."""
        return tuple(sorted({normalize_name(str(word)) for word in np.atleast_1d(np.array(self.missing, object))}))

    def add_missing_words(self, words: Sequence[str]) -> ReadOptions:
        return replace(self, missing=(*self.missing_words, *words))


@dataclass(frozen=True)
class CategoricalColumn:
    """A column's distinct texts, and each row's index into them."""

    distinct: list[str]
    codes: NDArray[np.intp]

    @property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes, minlength=len(self.distinct))


@dataclass(frozen=True)
class Table:
    source: str  # for messages
    names: tuple[str, ...]
    columns: tuple[NDArray, ...]  # stripped TEXT from a file; of any type from a DataFrame
    lines: NDArray[np.int64]  # each row's line number in the source
    line_word: str = "line"
    options: ReadOptions = field(default_factory=ReadOptions)
    default_decimal: str | None = "."  # of the file format; applies when the cells are ambiguous
    skipped: dict[str, list[int]] = field(default_factory=dict)  # lines that hold no data, by reason
    empty_lines: Sequence[int] = ()  # below the header, and not read as data

    @classmethod
    def from_frame(cls, frame: Any, options: ReadOptions | None = None) -> Table:
        columns = tuple(np.asarray(series) for _, series in frame.items())
        names = tuple(map(str, frame.columns))
        return cls("the data", names, columns, np.arange(len(frame)), "row", options or ReadOptions())

    def format_location(self, row: int, column: int) -> str:
        return f"{self.line_word} {self.lines[row]} of {self.source}, column {self.names[column]!r}"

    def get_raw_column(self, column: int) -> NDArray:
        """Returns the unparsed cells of `column`, in a dtype that pandas supports."""
        values = self.columns[column]
        return values.astype(object) if values.dtype == TEXT else values

    def read_categorical(self, column: int) -> CategoricalColumn:
        """Reads `column` as text. Missing cells become the empty string."""
        try:
            codes, distinct = pd.factorize(self.get_raw_column(column))
        except TypeError as error:
            raise OwcError(f"Column {self.names[column]!r} holds something other than numbers and text.") from error
        blanks = cells.MISSING_TOKENS | self._missing_words
        texts = ["" if text.casefold() in blanks else text for text in map(cells.format_cell, distinct)]
        if codes_as_text := {normalize_number(word) for word in self._missing_words if cells.is_number(word)}:
            texts = ["" if normalize_number(text) in codes_as_text else text for text in texts]
        return CategoricalColumn([*texts, ""], np.where(codes < 0, len(texts), codes))

    def has_numbers(self, column: int) -> bool:
        """Tests whether half of the non-missing cells of `column`, or most of many distinct ones, are numbers."""
        if self._has_numeric_dtype(column):
            return True
        filled = [text for text in self.sample_cells(column) if not self._is_missing(text)]
        numbers = [text for text in filled if cells.is_number(text) or cells.NUMBER_WITH_UNIT.fullmatch(text)]
        return 2 * len(numbers) >= len(filled) or 2 * len(set(numbers)) > max(len(set(filled)), 10)

    def sample_cells(self, column: int) -> list[str]:
        """Returns up to `_SAMPLE_SIZE` evenly spaced non-empty cells of `column`."""
        values = self.columns[column]
        filled = np.flatnonzero(values != "" if values.dtype == TEXT else pd.notna(values))
        picks = np.linspace(0, len(filled) - 1, min(len(filled), _SAMPLE_SIZE)).astype(np.intp)
        return [cells.format_cell(value) for value in values[filled[picks]]]

    def read_numbers(self, column: int, hint: str = "") -> NDArray[np.float64]:
        """Reads `column` as numbers, with NaN where missing. `hint` is appended to the error for a non-numeric cell."""
        values = self._convert_numbers(column)
        if values is None:
            values = self._parse_numbers(column, hint)
        codes = cells.parse_codes(self._missing_words)
        return np.where(match_codes(values, codes), np.nan, values) if codes else values

    def _has_numeric_dtype(self, column: int) -> bool:
        return self.columns[column].dtype.kind in "fiu"

    @cached_property
    def _missing_words(self) -> frozenset[str]:
        return frozenset(self.options.missing_words)

    def _is_missing(self, text: str) -> bool:
        return text.casefold() in cells.NUMERIC_MISSING_TOKENS or text.casefold() in self._missing_words

    def _convert_numbers(self, column: int) -> NDArray[np.float64] | None:
        """Converts `column` in one call. Returns None if it has digit grouping, text or an unknown decimal mark."""
        values = self.columns[column]
        if values.dtype != TEXT:
            return values.astype(np.float64) if values.dtype.kind in "fiub" else None
        values = self._blank_missing_words(values)
        marks = [character for character in ".,_" if (np.strings.find(values, character) >= 0).any()]
        if len(marks) > 1 or (marks and not self._is_decimal_mark(marks[0])):  # float() would take 1_000
            return None
        if marks == [","]:
            values = np.strings.replace(values, ",", ".")
        values[values == ""] = "nan"
        try:
            return values.astype(np.float64)
        except ValueError:
            return None

    def _blank_missing_words(self, texts: NDArray) -> NDArray:
        """Returns a copy of `texts` in which words such as NA are empty."""
        word_rows = np.flatnonzero(~np.strings.isdigit(np.strings.slice(texts, -1, None)))
        codes, words = pd.factorize(texts[word_rows].astype(object))
        blanked = texts.copy()
        blanked[word_rows[np.array([self._is_missing(word) for word in words], bool)[codes]]] = ""
        return blanked

    def _parse_numbers(self, column: int, hint: str) -> NDArray[np.float64]:
        categorical = self.read_categorical(column)
        point, comma = np.array([cells.parse_number(text) for text in categorical.distinct]).reshape(-1, 2).T
        if self.options.decimal:
            values = point if self.options.decimal == "." else comma
        else:
            values = np.where(np.isnan(point), comma, point)
            ambiguous = ~np.isnan(point) & ~np.isnan(comma) & (point != comma)
            if ambiguous.any():
                self._check_separators_agree(categorical, ambiguous, column)
                mark = self._choose_decimal_mark(categorical, point, comma, ambiguous)
                if mark is None:
                    first = int(ambiguous.argmax())
                    raise OwcError(
                        f"{categorical.distinct[first]!r} on {self._locate_first(categorical, first, column)} could be "
                        f"{point[first]:g} or {comma[first]:g}: the column does not show whether its separator marks "
                        f"decimals or thousands. "
                        f"Pass {format_option('decimal', '.')} or {format_option('decimal', ',')}"
                    )
                values = np.where(ambiguous, point if mark == "." else comma, values)
        for index in np.flatnonzero(np.isnan(values)):
            text = categorical.distinct[index]
            if text.casefold() in cells.BOOLEAN_VALUES:
                values[index] = cells.BOOLEAN_VALUES[text.casefold()]
            elif not self._is_missing(text):
                fix = "Move the unit to the header" if cells.NUMBER_WITH_UNIT.fullmatch(text) else "Correct the cell"
                raise OwcError(
                    f"{text[:60]!r} on {self._locate_first(categorical, int(index), column)} is not a number. "
                    f"{fix}, or pass {format_option('missing', text[:60])} if it denotes a missing value.{hint}"
                )
        return values[categorical.codes]

    def _locate_first(self, categorical: CategoricalColumn, index: int, column: int) -> str:
        return self.format_location(int((categorical.codes == index).argmax()), column)

    def _check_separators_agree(
        self, categorical: CategoricalColumn, ambiguous: NDArray[np.bool_], column: int
    ) -> None:
        """Raise if the `ambiguous` cells have both separators, as 51.670 and 13,630 in logs from two locales do.

        A cell such as 1,234.5 shows that the column does use both, one of them for thousands.
        """
        texts = categorical.distinct
        first_by_separator = {_get_separator(texts[index]): int(index) for index in np.flatnonzero(ambiguous)[::-1]}
        if len(first_by_separator) == 1 or any("." in text and "," in text for text in texts):
            return
        first, second = sorted(first_by_separator.values())
        first_line = self.lines[(categorical.codes == first).argmax()]
        raise OwcError(
            f"{texts[first]!r} on {self.line_word} {first_line} and {texts[second]!r} on "
            f"{self._locate_first(categorical, second, column)} have different separators, and each could mark "
            "decimals or thousands. Use one decimal mark in the column or, if one separator marks thousands, "
            f"pass {format_option('decimal', '.')} or {format_option('decimal', ',')}"
        )

    def _choose_decimal_mark(
        self,
        categorical: CategoricalColumn,
        point: NDArray[np.float64],
        comma: NDArray[np.float64],
        ambiguous: NDArray[np.bool_],
    ) -> str | None:
        """Return the decimal mark for a column's `ambiguous` cells, such as 1.234, or None if it is undetermined.

        Other columns can confirm that a separator marks decimals. Alone, they never make it a thousands separator.
        """
        separators = {_get_separator(categorical.distinct[index]) for index in np.flatnonzero(ambiguous)}
        marks = _detect_decimal_marks(point, comma)
        if marks == {","} and "." in separators and self.default_decimal == ".":
            comma_count = (np.isnan(point) & ~np.isnan(comma)).sum()
            return "," if comma_count >= ambiguous.sum() else None  # one mistyped cell must not scale the others
        if marks:
            return marks.pop() if len(marks) == 1 else None
        separator = separators.pop()
        if self._is_decimal_mark(separator):
            return separator
        other_mark = "," if separator == "." else "."
        is_confirmed = self.default_decimal == other_mark or _has_thousands_separators(categorical.distinct, separator)
        return other_mark if is_confirmed and self._table_marks == {other_mark} else None

    def _is_decimal_mark(self, mark: str) -> bool:
        if self.options.decimal:
            return mark == self.options.decimal
        return mark == self.default_decimal or self._table_marks == {mark}

    @cached_property
    def _table_marks(self) -> set[str]:
        """The decimal marks shown by the numeric columns, except those that may hold lists such as "1,2"."""
        marks = set()
        for column in range(len(self.columns)):
            if not self._has_numeric_dtype(column) and self.has_numbers(column):
                texts = {text for text in self.sample_cells(column) if "." in text or "," in text}
                marked = [cells.parse_number(text) for text in texts if not cells.is_index_pair(text)]
                marks |= _detect_decimal_marks(*np.array(marked).reshape(-1, 2).T)
        return marks


def _get_separator(ambiguous_text: str) -> str:
    return "," if "," in ambiguous_text else "."


def _has_thousands_separators(texts: Sequence[str], separator: str) -> bool:
    """Test for cells such as 950 and 1.200. If `separator` marked decimals, they would be 950.000, or 1.2."""
    has_small_integer = any(
        text.removeprefix("-").isdigit() and 2 <= len(text.removeprefix("-")) <= 3 for text in texts
    )
    return has_small_integer and any(separator in text and text.endswith("0") for text in texts)


def _detect_decimal_marks(point: NDArray[np.float64], comma: NDArray[np.float64]) -> set[str]:
    """Returns the decimal marks of the cells that are numbers with only one of the marks."""
    no_point = np.isnan(point)
    no_comma = np.isnan(comma)
    return {mark for mark, only in ((".", no_comma & ~no_point), (",", no_point & ~no_comma)) if only.any()}
