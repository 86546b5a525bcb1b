"""Generates C with m2cgen and emlearn. Each gets inputs of its native type; the conversion is not measured."""

import copy
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import emlearn
import m2cgen
import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from bench.forests.workloads import Workload

ENTRY = "peer_run"
_REAL_LITERAL = re.compile(r"(?<![\w.])\d+(\.\d+(e[-+]?\d+)?|e[-+]?\d+)")
_INT16_HALF_RANGE = 32_000


@dataclass(frozen=True)
class Peer:
    name: str
    sources: dict[str, str]  # they define ENTRY(x, y), which writes floats to y
    rows: NDArray


def iter_peers(workload: Workload, model: Any) -> Iterator[Peer]:
    rows = workload.timed_rows
    yield Peer("m2cgen", _add_entry_point(_generate_m2cgen_c(model), "double", "score(x)"), rows.astype(np.float64))
    yield create_m2cgen_float_peer(model, rows)
    if not is_supported_by_emlearn(model):
        return
    yield create_emlearn_inline_peer(model, rows)
    scaled_model, scaled_rows = _scale_to_int16(workload, model)
    table = _generate_emlearn_c(scaled_model, "loadable", "int16_t")
    headers = {path.name: path.read_text() for path in Path(emlearn.includedir).glob("eml_*.h")}
    sources = _add_entry_point(table, "int16_t", f"model_predict(x, {rows.shape[1]})")
    yield Peer("emlearn, int16 table", headers | sources, scaled_rows)


def is_supported_by_emlearn(model: Any) -> bool:
    return hasattr(model, "estimators_")  # it does not support boosted models


def create_m2cgen_float_peer(model: Any, rows: NDArray[np.float32]) -> Peer:
    """For a classifier, the entry point writes the probability of each class."""
    code = _REAL_LITERAL.sub(r"\g<0>f", _generate_m2cgen_c(model).replace("double", "float"))
    code = re.sub(r"\bexp\(", "expf(", code)
    if is_classifier(model):
        sources = {"peer.c": f"{code}\nvoid {ENTRY}(float *x, float *y) {{ score(x, y); }}\n"}
    else:
        sources = _add_entry_point(code, "float", "score(x)")
    return Peer("m2cgen, edited to float", sources, rows)


def create_emlearn_inline_peer(model: Any, rows: NDArray[np.float32]) -> Peer:
    """For a classifier, the entry point writes only the class with the most votes."""
    code = _generate_emlearn_c(model, "inline", "float")
    return Peer("emlearn, inline float", _add_entry_point(code, "float", f"model_predict(x, {rows.shape[1]})"), rows)


def _generate_m2cgen_c(model: Any) -> str:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 10_000))  # m2cgen recurses once for each tree
    return m2cgen.export_to_c(model)


def _generate_emlearn_c(model: Any, method: str, dtype: str) -> str:
    with patch("emlearn.trees.remove_duplicate_leaves", _deduplicate_leaves):
        return emlearn.convert(model, method=method, dtype=dtype).save(name="model")


def _deduplicate_leaves(forest: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
    """Gives the same result as emlearn's own step, which compares all pairs and takes minutes."""
    nodes, roots, leaves = forest
    indices = {value: index for index, value in enumerate(dict.fromkeys(leaves))}
    for node in nodes:
        node[2:] = [child if child >= 0 else ~indices[leaves[~child]] for child in node[2:]]
    return nodes, roots, list(indices)


def _add_entry_point(code: str, input_type: str, call: str) -> dict[str, str]:
    return {"peer.c": f"{code}\nvoid {ENTRY}({input_type} *x, float *y) {{ *y = (float){call}; }}\n"}


def _scale_to_int16(workload: Workload, model: Any) -> tuple[Any, NDArray[np.int16]]:
    """Returns the model and the timed rows, with each feature's training range scaled to int16."""
    low = workload.features.min().to_numpy(float)
    high = workload.features.max().to_numpy(float)
    middle = (low + high) / 2
    gain = 2 * _INT16_HALF_RANGE / (high - low)
    scaled = copy.deepcopy(model)
    for estimator in scaled.estimators_:
        tree = estimator.tree_
        splits = tree.feature >= 0
        feature = tree.feature[splits]
        # emlearn tests x < threshold, where scikit-learn tests x <= threshold.
        tree.threshold[splits] = np.floor((tree.threshold[splits] - middle[feature]) * gain[feature]) + 1
    return scaled, np.floor((workload.timed_rows - middle) * gain).clip(-32_768, 32_767).astype(np.int16)
