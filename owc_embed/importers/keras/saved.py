"""Loads .keras and .h5 files. The configuration is validated first, because Keras instantiates every class in it."""

import io
import json
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.extras import import_optional_module, suppress_stderr
from owc_embed.importers.keras.config import check_config
from owc_embed.importers.keras.layers import LAYER_LOWERINGS
from owc_embed.importers.keras.legacy import upgrade_config
from owc_embed.importers.keras.model import MODEL_CLASSES, create_unsupported_layer_error
from owc_embed.importers.networks.boundary import attach_error_context
from owc_embed.importers.schemas.schema import LibraryRecord

_KNOWN_CLASSES = (*LAYER_LOWERINGS, *MODEL_CLASSES, "Model", "InputLayer")


def load_keras(path: Path, content: bytes, trust: bool) -> Any:
    is_archive = content.startswith(b"PK")
    config = _read_archive_config(content) if is_archive else _read_hdf5_config(path, content)
    _check_classes_and_modules(path, config, trust)
    if is_archive:
        _check_layer_configs(config)
    else:
        content = _replace_hdf5_config(path, content, upgrade_config(config))
    keras = import_optional_module("keras", "tensorflow", f"Reading {path}")
    with tempfile.TemporaryDirectory() as directory, suppress_stderr():
        model_path = Path(directory, "model.keras" if is_archive else "model.h5")  # Keras selects the format by suffix
        model_path.write_bytes(content)
        return keras.saving.load_model(model_path, compile=False, safe_mode=not trust)


def _read_archive_config(content: bytes) -> Any:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return json.loads(archive.read("config.json"))


def _read_hdf5_config(path: Path, content: bytes) -> Any:
    with import_optional_module("h5py", "tensorflow", f"Reading {path}").File(io.BytesIO(content)) as file:
        if "model_config" not in file.attrs:
            raise OwcError(f"{path} is an HDF5 file without a model_config. Save the complete model with model.save().")
        return json.loads(file.attrs["model_config"])


def _replace_hdf5_config(path: Path, content: bytes, config: LibraryRecord) -> bytes:
    stream = io.BytesIO(content)
    with import_optional_module("h5py", "tensorflow", f"Reading {path}").File(stream, "r+") as file:
        file.attrs["model_config"] = json.dumps(config)
    return stream.getvalue()


def _check_layer_configs(model: LibraryRecord) -> None:
    """Reject unknown configuration keys by name. Keras would raise a TypeError, as it does for a corrupt file."""
    for layer in model["config"].get("layers", ()):
        kind = layer["class_name"]
        if kind in (*MODEL_CLASSES, "Model"):
            _check_layer_configs(layer)
        else:
            with attach_error_context(f"The Keras layer {layer['config'].get('name', '')!r} ({kind})"):
                check_config(kind, layer["config"])


def _check_classes_and_modules(path: Path, config: LibraryRecord, trust: bool) -> None:
    # `compile_config` is not instantiated, because the model is loaded with compile=False.
    records = list(_iterate_dictionaries({key: value for key, value in config.items() if key != "compile_config"}))
    for layer in (config, *(layer for record in records for layer in record.get("layers", ()))):
        if layer["class_name"] not in _KNOWN_CLASSES:
            raise create_unsupported_layer_error(layer["class_name"], layer["config"].get("name", ""))
    for record in records:
        module = record.get("module") or "keras"
        if not trust and (record.get("class_name") == "__lambda__" or module.partition(".")[0] != "keras"):
            name = record["config"] if isinstance(record.get("config"), str) else record.get("class_name")
            raise OwcError(
                f"{path} refers to {name}, which is not part of Keras, so loading it could run code. If you trust the "
                f"file, pass {format_option('trust', True)}."
            )


def _iterate_dictionaries(value: Any) -> Iterator[LibraryRecord]:
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _iterate_dictionaries(item)
