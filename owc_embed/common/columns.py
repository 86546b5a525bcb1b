"""Matches the column names that users enter to those in a table, and the spellings of a category."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Context, Decimal

from owc_embed.common.errors import OwcError, format_suggestion

_MAX_LISTED_NAMES = 20
_MAX_NUMERAL_LENGTH = 100  # bounds the backtracking of _NUMERAL
_NUMERAL = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+|[1-9]([.,]\d*)?e[-+]?\d{1,3})", re.IGNORECASE | re.ASCII)
# 1,200 may have a thousands separator, and 1,10 may be a pair of indices that differs from 1,1.
_AMBIGUOUS_COMMA = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}|[1-9]\d?,[1-9]0")


def normalize_name(name: str) -> str:
    """Removes differences in letter case, white space and Unicode normalisation form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def normalize_category(word: str) -> str:
    return normalize_number(normalize_name(word).rstrip("."))


def normalize_number(word: str) -> str:
    """Returns one spelling for equal numbers, such as 16, 16.0 and 1.6e1. Any other `word` is returned unchanged."""
    if len(word) > _MAX_NUMERAL_LENGTH or not _NUMERAL.fullmatch(word) or _AMBIGUOUS_COMMA.fullmatch(word):
        return word
    # Decimal distinguishes long identifiers that would round to one float.
    return f"{Decimal(word.replace(',', '.')).normalize(Context(prec=len(word))) or Decimal(0):f}"


def format_names(names: Sequence[object], max_count: int = _MAX_LISTED_NAMES) -> str:
    text = ", ".join(map(repr, names[:max_count]))
    return text if len(names) <= max_count else f"{text} and {len(names) - max_count:,} more"


def match_columns(requested_name: str, names: Sequence[str]) -> list[int]:
    """Returns the indices of exact matches or, if there are none, of matches after `normalize_name`."""
    exact = [index for index, name in enumerate(names) if name == requested_name]
    normalized = normalize_name(requested_name)
    return exact or [index for index, name in enumerate(names) if normalize_name(name) == normalized]


def find_column(requested_name: str, names: Sequence[str], source_name: str = "the table") -> int:
    found = match_columns(requested_name, names)
    if len(found) > 1:
        candidates = " and ".join(f"column {index + 1} ({names[index]!r})" for index in found)
        raise OwcError(
            f"{requested_name!r} is ambiguous in {source_name}: it could be {candidates}. Give them different names."
        )
    if not found:
        hint = format_suggestion(normalize_name(requested_name), names) or f"Its columns are {format_names(names)}."
        raise OwcError(f"There is no column {requested_name!r} in {source_name}. {hint}")
    return found[0]


def find_columns(
    requested_names: str | Iterable[str], names: Sequence[str], source_name: str = "the table"
) -> list[int]:
    """Returns column indices. Each of `requested_names` is a comma-separated list, whose names may contain commas."""
    indices = []
    for item in [requested_names] if isinstance(requested_names, str) else map(str, requested_names):
        parts = item.split(",")
        while parts:
            length = next((n for n in range(len(parts), 1, -1) if match_columns(",".join(parts[:n]), names)), 1)
            requested_name = ",".join(parts[:length])
            parts = parts[length:]
            if requested_name.strip():
                indices.append(find_column(requested_name, names, source_name))
    return list(dict.fromkeys(indices))
