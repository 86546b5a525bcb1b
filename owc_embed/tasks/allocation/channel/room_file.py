"""Loads a room from a room file or a dictionary."""

import os
from collections.abc import Mapping
from pathlib import Path

from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.toml import read_toml
from owc_embed.tasks.allocation.channel.room import Room


def load_room(source: object) -> Room:
    """`source` is a room file's path, a dictionary of its tables, or None for the paper's room."""
    if isinstance(source, str | os.PathLike):
        return read_toml(Path(source), "room", _parse_room_file)
    if source is not None and not isinstance(source, Mapping):
        raise OwcError(f"{format_option('room')} must be a TOML file's path or a dict, got a {type(source).__name__}.")
    return Room.from_tables(source or {})


def _parse_room_file(tables: Mapping[str, object]) -> Room:
    if not tables:
        raise OwcError("The file is empty. To use the paper's room, omit the file.")
    return Room.from_tables(tables)
