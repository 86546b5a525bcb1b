"""Loads a link file: TOML with a [transmitter] table, and optional tables for packets and for `simulate`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from owc_embed.common.errors import OwcError
from owc_embed.common.schema import Schema, normalize_key
from owc_embed.common.toml import read_toml
from owc_embed.ofdm.config import TransmitterConfig, TransmitterTable
from owc_embed.ofdm.packet_options import PacketOptions, ReceiverOptions


class _LinkTables(Schema):
    transmitter: object = None
    packet: object = None
    receiver: object = {}
    channel: object = {}
    simulation: object = {}


@dataclass(frozen=True)
class LinkConfig:
    transmitter: TransmitterConfig
    channel: object  # the raw table; `Channel.from_settings` validates it
    simulation: object  # the raw table; `Sweep.from_settings` validates it
    directory: Path  # paths in the file are relative to it
    packet: PacketOptions | None = None  # None without a [packet] table
    receiver: ReceiverOptions = field(default_factory=ReceiverOptions)


def is_link(source: object) -> bool:
    """Whether `source` is a .toml path, a mapping or a loaded link, as opposed to a model."""
    if isinstance(source, str | os.PathLike):
        return Path(source).suffix.lower() == ".toml"
    return isinstance(source, LinkConfig | TransmitterConfig | Mapping)


def load_link(source: object) -> LinkConfig:
    """`source` is the path of a file, a mapping of its tables, or the contents of [transmitter] alone."""
    if isinstance(source, LinkConfig):
        return source
    if isinstance(source, TransmitterConfig):
        return LinkConfig(source, {}, {}, Path())
    if isinstance(source, Mapping):
        return _parse_tables(source, Path())
    if not isinstance(source, str | os.PathLike):
        raise OwcError(f"A link must be the path of a TOML file or a dict of settings, got {type(source).__name__}.")
    path = Path(source)
    return read_toml(path, "link", lambda tables: _parse_tables(tables, path.parent))


def _parse_tables(values: Mapping[str, object], directory: Path) -> LinkConfig:
    if top_level_keys := [key for key in values if normalize_key(key) in TransmitterTable.model_fields]:
        subtables = {key: value for key, value in values.items() if normalize_key(key) in _LinkTables.model_fields}
        if "transmitter" in map(normalize_key, subtables):
            raise OwcError(f"{top_level_keys[0]} belongs under [transmitter].")
        values = {"transmitter": {key: value for key, value in values.items() if key not in subtables}, **subtables}
    tables = _LinkTables.from_table("", values)
    if "transmitter" not in tables.model_fields_set:
        raise OwcError("The table [transmitter] is missing.")
    packet = PacketOptions.from_table("packet", tables.packet) if "packet" in tables.model_fields_set else None
    transmitter = TransmitterConfig.from_settings(tables.transmitter, has_packets=packet is not None)
    receiver = ReceiverOptions.from_table("receiver", tables.receiver)
    return LinkConfig(transmitter, tables.channel, tables.simulation, directory, packet, receiver)
