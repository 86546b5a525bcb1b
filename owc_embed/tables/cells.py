"""Parses the text of one cell."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

# Missing in any column.
MISSING_TOKENS = frozenset({"", "n/a", "#n/a", "nan", "<na>", "nat", "null"})
# Missing only in a numeric column. In a text column they may be categories: turbulence can be "none".
NUMERIC_MISSING_TOKENS = MISSING_TOKENS | {
    "na",
    "n.a.",
    "none",
    "missing",
    "-nan",
    "-",
    "--",
    "–",
    "—",
    "?",
    ".",
    "\\n",
}
NUMERIC_MISSING_TOKENS |= {"#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
BOOLEAN_VALUES = {"false": 0.0, "true": 1.0}
DATE_OR_TIME = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?([ T].*)?|\d\d?[-/.]\d\d?[-/.]\d{2,4}(,? .*)?|\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AP]M)?"
    r"|(\d\d?[ -][a-z]{3,9}[ -]|[a-z]{3,9} \d\d?, )\d{2,4}(,? .*)?",
    re.IGNORECASE,
)
# "12 dB", "$5" or "($5)", but not "16QAM", which is a name.
_QUANTITY = r"[-+]?[$€£<>~] ?[-+(]?[\d.,]+\)?|[-+]?(\d[\d.,]* |\d+[.,]\d+|\d+(?=°))[^\d\s.,]\S{0,7}"
NUMBER_WITH_UNIT = re.compile(rf"{_QUANTITY}|\(({_QUANTITY})\)")
DASHES = re.compile(r"[\[(]?[-–—]+[\])]?")  # in a units row, a dimensionless quantity

_AMBIGUOUS_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_ACCOUNTING_NEGATIVE = re.compile(r"\( ?([\d.,][^()]*?) ?\)")  # (40.25) is -40.25
_INFINITY = re.compile(r"[-+]?(inf|infinity|∞)", re.IGNORECASE)
_TYPOGRAPHY = str.maketrans("−–－．’\u00a0\u202f\u2009", "---.'   ")
_WITHOUT_GROUPS = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_NUMBER = {
    mark: re.compile(rf"[-+]?((\d+|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?")
    for mark, group in (".,", ",.")
}


class ParsedNumber(NamedTuple):
    """A cell's value with each decimal mark, NaN where it is not a number. They differ for a cell such as 1.234."""

    point: float
    comma: float


def parse_number(text: str) -> ParsedNumber:
    if not text.isascii():
        text = text.translate(_TYPOGRAPHY)
    if match := _ACCOUNTING_NEGATIVE.fullmatch(text):
        text = "-" + match[1]
    if text.endswith("%"):
        return ParsedNumber(*(_parse_with_mark(text[:-1].rstrip(), mark) / 100 for mark in ".,"))
    return ParsedNumber(_parse_with_mark(text, "."), _parse_with_mark(text, ","))


def _parse_with_mark(text: str, mark: str) -> float:
    if _NUMBER[mark].fullmatch(text):
        return float(text.translate(_WITHOUT_GROUPS[mark]))
    if _INFINITY.fullmatch(text):
        return -math.inf if text[0] == "-" else math.inf
    return math.nan


def is_number(text: str) -> bool:
    return not all(map(math.isnan, parse_number(text)))


def is_index_pair(text: str) -> bool:
    """Test for a cell such as "1,2", which may be a list of indices instead of a number with a decimal comma."""
    match = re.fullmatch(r"([1-9]\d?),([1-9]\d?)", text)
    return match is not None and int(match[1]) < int(match[2])


def parse_codes(words: Iterable[str]) -> tuple[float, ...]:
    """Return the values of the `words` that are numbers, with either decimal mark."""
    values = (comma if math.isnan(point) else point for point, comma in map(parse_number, words))
    return tuple(value for value in values if not math.isnan(value))


def format_cell(value: object) -> str:
    """Returns the CSV text of a workbook or DataFrame cell."""
    if isinstance(value, float | np.floating):
        if math.isnan(value):
            return ""
        if float(value).is_integer() and abs(float(value)) < 1e16:
            return str(int(value))
        text = str(value)
        return text + "0" if _AMBIGUOUS_THOUSANDS.fullmatch(text) else text  # a true 1.234 must never be read as 1234
    return "" if value is None else str(value).strip()
