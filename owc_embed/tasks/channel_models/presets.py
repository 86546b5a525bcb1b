"""The default target and feature columns of the channel tasks."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from owc_embed.common.columns import format_names, match_columns
from owc_embed.common.errors import OwcError, format_option
from owc_embed.tables.table import Table
from owc_embed.tasks.channel_models.column_names import find_column_by_patterns

DISTANCE = ("(intervehicular|intervehicle)?dist(ance)?",)
ANGLE = ("(receiver|rx)(inclination)?angle", "angle")
SUNLOAD = ("sunload", "ambientlight")

_UNITS = ("m", "deg", "dB", "dBm", "mV", "V")
_TYPO_FREQUENCY_RATIO = 20  # minimum ratio of a category's count to that of its likely typo


@dataclass(frozen=True)
class Presets:
    """A task's defaults for one table. None leaves the choice to the caller or to the table trainer."""

    table: Table  # the table to train on, in which a task may have transformed the target
    targets: list[str] | None
    features: list[str] | None = None
    select_features: bool | None = None
    missing_readings: Sequence[str] = ()  # the paper's features that the table lacks


def find_preset_columns(
    table: Table, option: str, required: Mapping[str, Sequence[str]], optional: Sequence[str] = ()
) -> list[str]:
    """Returns the matching column names. `required` maps a display name to its patterns; `optional` lists patterns.

    Errors refer to the keyword `option`, which overrides the preset.
    """
    hint = f"Name the columns with {format_option(option)}."
    found = {name: find_preset_column(patterns, table.names, hint) for name, patterns in required.items()}
    if missing := [name for name, index in found.items() if index is None]:
        raise OwcError(
            f"Found no column for {format_names(missing)} in {table.source}. {hint} It has {format_names(table.names)}."
        )
    extras = (find_preset_column([pattern], table.names, hint) for pattern in optional)
    indices = [
        *found.values(),
        *(index for index in extras if index is not None and any(table.read_categorical(index).distinct)),
    ]
    return [table.names[index] for index in indices if index is not None]


def find_preset_column(patterns: Sequence[str], names: Sequence[str], hint: str) -> int | None:
    return find_column_by_patterns(patterns, names, hint, _UNITS)


def find_likely_typos(table: Table, names: Sequence[str]) -> Iterator[list[str]]:
    """Yields the column, the rare category, the common category that it resembles, and its first location."""
    for name in names:
        words = table.read_categorical(match_columns(name, table.names)[0])
        counts = {word: count for word, count in zip(words.distinct, words.counts, strict=True) if word}
        for word, count in counts.items():
            common = [
                other
                for other in counts
                if counts[other] >= _TYPO_FREQUENCY_RATIO * count and other.lower() != word.lower()
            ]
            if count and (close := difflib.get_close_matches(word, common, 1, 0.75)):
                line = table.lines[(words.codes == words.distinct.index(word)).argmax()]
                yield [repr(name), repr(word), repr(close[0]), f"{table.line_word} {line}"]
