"""Rewrites the configuration in an .h5 file, which Keras 2 may have written, so that Keras 3 builds the same model."""

import copy
from collections.abc import Iterator
from typing import Any

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.keras.config import ALLOWED_VALUES, TRAINING_SUFFIXES, check_config, is_accepted
from owc_embed.importers.keras.model import MODEL_CLASSES
from owc_embed.importers.networks.boundary import attach_error_context
from owc_embed.importers.schemas.schema import LibraryRecord

_MODEL_CLASSES = (*MODEL_CLASSES, "Model")
_RENAMED_KEYS = {"InputLayer": {"batch_input_shape": "batch_shape"}, "LeakyReLU": {"alpha": "negative_slope"}}
# Keras 3 constructors reject some of these. None affects inference, or the number and order of the stored weights.
_DROPPED_KEYS = ("adjustment", "batch_input_shape", "fused", "noise_shape")


def upgrade_config(entry: LibraryRecord) -> LibraryRecord:
    """`entry` describes a model or a layer, with the keys "class_name" and "config"."""
    kind = entry["class_name"]
    config = entry["config"]
    if kind in _MODEL_CLASSES:
        return {**entry, "config": _upgrade_model(kind, config)}
    with attach_error_context(f"The Keras layer {config.get('name', '')!r} ({kind})"):
        upgraded = {**entry, "config": _upgrade_layer(kind, config)}
    if kind == "Normalization":  # without "module", Keras 3 discards an `axis` that is not a single axis
        upgraded["module"] = "keras.layers"
    return upgraded


def _upgrade_model(kind: str, config: LibraryRecord) -> LibraryRecord:
    layers = config["layers"]
    first_config = layers[0]["config"] if layers else {}
    # Without an InputLayer, Keras 3 would treat the batch axis of `batch_input_shape` as an axis of the sample.
    if kind == "Sequential" and "batch_input_shape" in first_config and layers[0]["class_name"] != "InputLayer":
        layers = [{"class_name": "InputLayer", "config": {"batch_shape": first_config["batch_input_shape"]}}, *layers]
    config = {**config, "layers": [upgrade_config(layer) for layer in layers]}
    is_keras_2_graph = any(isinstance(node, list) for layer in layers for node in layer.get("inbound_nodes", ()))
    return _upgrade_connections(config) if is_keras_2_graph else config


def _upgrade_connections(config: LibraryRecord) -> LibraryRecord:
    """Renumber the call indices of the nested models in `config`.

    Keras 2 numbers the calls of most nested models from 1. Keras 3 numbers them from 0, except where a nested
    Functional model produces an output of the outer model.
    """
    config = copy.deepcopy(config)
    inner_references = list(_find_references([layer["inbound_nodes"] for layer in config["layers"]]))
    output_references = list(_find_references(config["output_layers"]))
    for layer in config["layers"]:
        if layer["class_name"] in _MODEL_CLASSES:
            inner = [reference for reference in inner_references if reference[0] == layer["name"]]
            outputs = [reference for reference in output_references if reference[0] == layer["name"]]
            first_index = min((reference[1] for reference in inner + outputs), default=0)
            for reference in inner + outputs:
                reference[1] -= first_index
            for reference in outputs:
                reference[1] += layer["class_name"] != "Sequential"
    # Keras 2 reads a list of one tensor as that tensor.
    unwrapped = {
        key: config[key][0]
        for key in ("input_layers", "output_layers")
        if isinstance(config[key], list) and len(config[key]) == 1
    }
    return {**config, **unwrapped}


def _find_references(structure: Any) -> Iterator[list[Any]]:
    """Yields each [layer name, call index, tensor index, ...] in the nested lists and dictionaries of `structure`."""
    match structure:
        case [str(), int(), int(), *_]:
            yield structure
        case list() | dict():
            for item in structure.values() if isinstance(structure, dict) else structure:
                yield from _find_references(item)


def _upgrade_layer(kind: str, config: LibraryRecord) -> LibraryRecord:
    renamed = {_RENAMED_KEYS.get(kind, {}).get(key, key): value for key, value in config.items()}
    retained = {key: value for key, value in renamed.items() if key not in _DROPPED_KEYS}
    check_config(kind, retained)
    if kind.startswith("SpatialDropout"):  # it has no weights, and its Keras 3 constructor rejects this key
        retained.pop("trainable", None)
    axis = retained.get("axis")
    axes = axis["items"] if isinstance(axis, dict) else axis  # a tuple is stored as a dictionary
    if isinstance(axes, list) and kind != "Normalization":
        if len(axes) != 1:  # Keras 3 would silently use the last axis instead
            raise UnsupportedError(f"its axis is {axes}, and only one axis is supported")
        retained["axis"] = axes[0]
    return {
        key: value
        for key, value in retained.items()
        if not key.endswith(TRAINING_SUFFIXES) and (key not in ALLOWED_VALUES or is_accepted(kind, key))
    }
