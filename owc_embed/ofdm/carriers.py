"""Parses the carrier lists and the per-carrier values of the [transmitter] table."""

import re
from collections.abc import Callable, Mapping

from owc_embed.common.errors import OwcError
from owc_embed.common.schema import create_value_error
from owc_embed.ofdm.validation import is_integer, is_sequence

_RANGE_PATTERN = re.compile(r"(\d{1,9})(?:(?:-|–|\.\.)(\d{1,9})(?:/(\d{1,9}))?)?")


def parse_carriers(key: str, value: object, last_carrier: int) -> set[int]:
    """Parses a number, a range such as "400-511" or "8-504/16", or a list of those. Errors name `key`."""
    items = value if is_sequence(value) else value.split(",") if isinstance(value, str) else [value]
    carriers: set[int] = set()
    for item in items:
        text = str(int(item)) if is_integer(item) else item if isinstance(item, str) else ""
        match = _RANGE_PATTERN.fullmatch(re.sub(r"\s*([^\d\s]+)\s*", r"\1", text.strip()))
        first, last, step = (int(match[1]), int(match[2] or match[1]), int(match[3] or 1)) if match else (0, 0, 0)
        if not 1 <= first <= last <= last_carrier or not step:
            description = (
                f'carriers in [1, {last_carrier}], as numbers or ranges such as "1-4" or "8-{last_carrier}/16"'
            )
            raise create_value_error(key, description, item)
        carriers.update(range(first, last + 1, step))
    return carriers


def parse_carrier_values(
    key: str, value: object, last_carrier: int, description: str, is_valid: Callable[[object], bool]
) -> dict[int, float]:
    """Parses a list with a value for every carrier, or a table from ranges to values. None gives no values.

    Each value must satisfy `is_valid`, which `description` states.
    """
    values: dict[int, float] = {}
    if is_sequence(value) and len(value) == last_carrier:
        values = dict(enumerate(value, start=1))
    elif isinstance(value, Mapping):
        for carrier_range, item in value.items():
            carriers = parse_carriers(key, carrier_range, last_carrier)
            if duplicates := carriers & values.keys():
                raise OwcError(f"{key} must name each carrier once, but names {min(duplicates)} twice.")
            values.update((carrier, item) for carrier in carriers)
    elif value is not None:
        forms = f'a list for carriers 1 to {last_carrier}, or a table such as {{"1-{last_carrier}" = 2}}'
        raise create_value_error(key, forms, f"{len(value)} values" if is_sequence(value) else value)
    for carrier, item in values.items():
        if not is_valid(item):
            raise create_value_error(key, f"{description} on carrier {carrier}", item)
    return values
