"""Matches a task's columns against common spellings of their names."""

import re
from collections.abc import Iterable, Sequence

from owc_embed.common.columns import format_names, normalize_name
from owc_embed.common.errors import OwcError

_BRACKETED = re.compile(r"(.+?) ?[(\[](.*)[)\]]")
_AVERAGED = "(avg|average|mean)?"
_HEIGHT = re.compile(r"[ _]\d+ ?m$")  # sensor height, as in T_5m


def normalize_unit(text: str) -> str:
    """Returns a key that is equal for °C, deg C and C, and for W/m² and W_m2."""
    return re.sub(r"^deg(rees?)?|[^a-z0-9%]", "", normalize_name(text))


def split_name_and_unit(heading: str, units: Iterable[str] = ()) -> tuple[str, str | None]:
    """Returns the name's letters and digits, and its unit: a suffix in brackets, or else one of `units`."""
    name = normalize_name(heading)
    unit = None
    known = set(map(normalize_unit, units))
    if bracketed := _BRACKETED.fullmatch(name):
        name, unit = bracketed.groups()
    elif not _HEIGHT.search(name):
        offsets = (
            separator.start()
            for separator in re.finditer("[ _,]", name)
            if normalize_unit(name[separator.start() :]) in known
        )
        if offset := next(offsets, 0):
            name, unit = name[:offset], name[offset + 1 :]
    return re.sub("[^a-z0-9]", "", _HEIGHT.sub("", name)), unit


def find_column_by_patterns(
    patterns: Iterable[str], names: Sequence[str], hint: str, units: Iterable[str] = ()
) -> int | None:
    """Returns the index of the name that matches the earliest of `patterns`. If several do, raises with `hint`."""
    normalized_names = [split_name_and_unit(name, units)[0] for name in names]
    for pattern in patterns:
        indices = [
            index
            for index, name in enumerate(normalized_names)
            if re.fullmatch(f"{_AVERAGED}({pattern}){_AVERAGED}", name)
        ]
        if len(indices) > 1:
            raise OwcError(f"{format_names([names[index] for index in indices])} match the same quantity. {hint}")
        if indices:
            return indices[0]
    return None
