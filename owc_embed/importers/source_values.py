"""Reads thresholds, categories and statistics directly from a source model, as values for test vectors.

Nothing here uses an importer, so a value that an importer misreads or ignores is still tested. A value assigned to
the wrong input, as happens behind a column transformer, only makes a less useful test vector.
"""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.importers.schemas.schema import LibraryRecord
from owc_embed.importers.sklearn.classes import is_xgboost

type ValuesByInput = Iterator[tuple[Any, Any]]  # input indices and values, which broadcast against each other

_MAX_OBJECTS = 64
_MAX_BOOSTING_ROUNDS = 8
_MAX_VALUES = 4096  # from one attribute
_PER_INPUT_ATTRIBUTES = (
    "categories_",
    "statistics_",
    "mean_",
    "center_",
    "data_min_",
    "data_max_",
    "bin_edges_",
    "bin_thresholds_",
)


def collect_source_values(source_model: Any, input_count: int) -> list[NDArray[np.float32]]:
    """Returns the distinct finite values for each input, in ascending order."""
    pairs = [np.empty((2, 0))]
    for component in islice(_walk_components(source_model), _MAX_OBJECTS):
        for indices, values in _read_values(component, input_count):
            pairs.append(np.array(np.broadcast_arrays(indices, values), np.float64).reshape(2, -1)[:, :_MAX_VALUES])
    all_pairs = np.hstack(pairs)
    indices, values = all_pairs[:, (np.abs(all_pairs[1]) < np.finfo(np.float32).max) & (all_pairs[0] >= 0)]
    order = np.argsort(indices, kind="stable")
    boundaries = np.searchsorted(indices[order], np.arange(1, input_count + 1))
    parts = np.split(values[order].astype(np.float32), boundaries)[:input_count]
    return [np.unique(part) if len(part) > 1 else part for part in parts]


def _walk_components(source_model: Any) -> Iterator[Any]:
    """Yields `source_model` and the estimators nested in it, breadth first."""
    pending = deque([source_model])
    while pending:
        item = pending.popleft()
        if isinstance(item, list | tuple):
            pending.extend(item[:_MAX_OBJECTS])
        elif isinstance(item, np.ndarray) and item.dtype == object:
            pending.extend(item.ravel()[:_MAX_OBJECTS])
        elif type(item).__name__ in _VALUE_READERS:
            yield item
        elif hasattr(item, "get_params") and not isinstance(item, type):
            yield item
            pending.extend(vars(item).values())


def _read_values(component: Any, input_count: int) -> ValuesByInput:
    if read_values := _VALUE_READERS.get(type(component).__name__):
        return read_values(component)
    return _read_sklearn_values(vars(component), input_count)


def _read_sklearn_values(attributes: LibraryRecord, input_count: int) -> ValuesByInput:
    if (tree := attributes.get("tree_")) is not None:
        yield tree.feature, tree.threshold
    if isinstance(marker := attributes.get("missing_values"), Real):
        yield np.arange(input_count), marker
    for name in _PER_INPUT_ATTRIBUTES:
        if isinstance(columns := attributes.get(name), list | np.ndarray):
            for index, column in enumerate(columns):
                yield index, [value for value in np.ravel(column) if isinstance(value, Real)]


def _read_xgboost_values(booster: Any) -> ValuesByInput:
    if round_count := min(booster.num_boosted_rounds(), _MAX_BOOSTING_ROUNDS):
        model = json.loads(booster[:round_count].save_raw("json"))["learner"]["gradient_booster"]
        for tree in model.get("gbtree", model)["model"]["trees"]:
            yield np.where(np.array(tree["left_children"]) < 0, -1, tree["split_indices"]), tree["split_conditions"]


def _read_lightgbm_values(booster: Any) -> ValuesByInput:
    text = booster.model_to_string(num_iteration=_MAX_BOOSTING_ROUNDS)
    for indices, thresholds in re.findall(r"^split_feature=(.*)\nsplit_gain=.*\nthreshold=(.*)$", text, re.MULTILINE):
        yield list(map(int, indices.split())), list(map(float, thresholds.split()))


def _read_onnx_values(model: Any) -> ValuesByInput:
    for node in model.graph.node:
        attributes = {attribute.name: attribute for attribute in node.attribute}
        if "nodes_values" in attributes:
            yield attributes["nodes_featureids"].ints[:_MAX_VALUES], attributes["nodes_values"].floats[:_MAX_VALUES]
        for name in sorted(attributes.keys() & {"offset", "imputed_value_floats"}):
            yield np.arange(len(attributes[name].floats)), attributes[name].floats[:]


def _read_booster_values(booster: Any) -> ValuesByInput:
    return _read_xgboost_values(booster) if is_xgboost(booster) else _read_lightgbm_values(booster)


# By class name, for the models that do not store their values in scikit-learn attributes.
_VALUE_READERS: dict[str, Callable[[Any], ValuesByInput]] = {
    "Booster": _read_booster_values,
    "ModelProto": _read_onnx_values,
}
