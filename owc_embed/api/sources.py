"""Finds the component that accepts a user's source: a model, a model file, a TOML file or a dict of tables."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from owc_embed.api.registry import (
    COMPONENTS,
    DEFAULT_MODEL_COMPONENT,
    DEFAULT_TOML_COMPONENT,
    ComponentEntry,
    import_object,
)
from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.schema import normalize_key
from owc_embed.common.toml import read_toml
from owc_embed.ir.model_file import ModelCodec, SavedModel, is_model_file, load_model
from owc_embed.ofdm.link import is_link


def find_model_codec(kind: str) -> ModelCodec[Any] | None:
    references = (entry.codec for entry in COMPONENTS.values() if entry.codec and kind in entry.model_kinds)
    return next(map(import_object, references), None)


def load_source(source: Any) -> Any:
    """Loads the path of an .owc file as a SavedModel, and returns any other source unchanged."""
    if isinstance(source, str | os.PathLike) and is_model_file(Path(source)):
        return load_model(Path(source), find_model_codec)
    return source


def find_model_component(source: Any) -> ComponentEntry:
    """`source` is a result of `load_source`."""
    if isinstance(source, SavedModel):
        return next(entry for entry in COMPONENTS.values() if source.kind in entry.model_kinds)
    return COMPONENTS[DEFAULT_MODEL_COMPONENT]


def find_component(source: Any, link_component: str | None = None) -> ComponentEntry:
    """As `find_model_component`, but also accepts settings. `link_component` selects one end of a link."""
    if link_component:
        if find_component(source) is not COMPONENTS[DEFAULT_TOML_COMPONENT]:
            raise OwcError(f"{format_option('component')} applies only to a link.")
        return COMPONENTS[link_component]
    if not is_link(source):
        return find_model_component(source)
    if isinstance(source, str | os.PathLike):
        source = read_toml(Path(source), "link", dict)
    tables = set(map(normalize_key, source)) if isinstance(source, Mapping) else set()
    entries = (entry for entry in COMPONENTS.values() if not tables.isdisjoint(entry.tables))
    return next(entries, COMPONENTS[DEFAULT_TOML_COMPONENT])
