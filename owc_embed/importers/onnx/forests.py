"""Traces columns through the operators before an ONNX tree ensemble, and scores through the operators after it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.networks.layout import View
from owc_embed.importers.onnx.tensor_ops import get_cast_type, get_clip_limits
from owc_embed.importers.onnx.traversal import BoundNode, NodeLowering
from owc_embed.importers.onnx.trees import TREE_OPERATORS, lower_tree_ensemble
from owc_embed.importers.tracing.ensemble import Ensemble
from owc_embed.importers.tracing.features import Feature
from owc_embed.ir.forest import LinkFunction, LinkKind

_ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
_LINKS: dict[str, LinkKind] = {"Exp": "exp", "Sigmoid": "sigmoid", "Softmax": "softmax"}


class ForestTracer:
    """A view of tensor 0 indexes the features. A view of tensor n > 0 indexes the outputs of the n-th ensemble."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = list(features)
        self._ensembles: list[Ensemble] = []
        self.lowerings: dict[str, NodeLowering] = {
            "Cast": self._lower_cast,
            "Scaler": self._lower_scaler,
            "Imputer": self._lower_imputer,
            "Clip": self._lower_clip,
            "Concat": self._lower_concat,
            **dict.fromkeys(_ARITHMETIC, self._lower_arithmetic),
            **dict.fromkeys(TREE_OPERATORS, self._lower_trees),
            **dict.fromkeys(_LINKS, self._lower_link),
        }

    def get_ensemble(self, view: View) -> Ensemble:
        if not view.tensor_id or view.index.ravel().tolist() != list(
            range(len(self._ensembles[view.tensor_id - 1].base))
        ):
            raise UnsupportedError("The result must be all outputs of one tree ensemble, in their original order.")
        return self._ensembles[view.tensor_id - 1]

    def _get_features(self, view: Any) -> list[Feature]:
        if not isinstance(view, View) or view.tensor_id:
            raise UnsupportedError("it is supported only on the input columns of a tree ensemble")
        return [self._features[index] for index in view.index.ravel()]

    def _map_features(self, view: View, transform: Callable[..., Feature], *constants: Any) -> View:
        columns = self._get_features(view)
        first = len(self._features)
        self._features += map(
            transform, columns, *(np.broadcast_to(c, view.shape).ravel() for c in constants), strict=False
        )
        return View(0, first + np.arange(len(columns)).reshape(view.shape))

    def _register_ensemble(self, ensemble: Ensemble) -> View:
        self._ensembles.append(ensemble)
        return View(len(self._ensembles), np.arange(len(ensemble.base))[None])

    def _lower_cast(self, node: BoundNode) -> View:
        dtype = get_cast_type(node)
        return (
            node.data_input
            if node.data_input.tensor_id
            else self._map_features(node.data_input, lambda feature: feature.cast(dtype))
        )

    def _lower_scaler(self, node: BoundNode) -> View:
        centered = self._apply_arithmetic(np.subtract, node.data_input, node.attributes["offset"])
        scaled = self._apply_arithmetic(np.multiply, centered, node.attributes["scale"])
        return scaled if scaled.tensor_id else self._map_features(scaled, lambda feature: feature.cast(np.float32))

    def _lower_imputer(self, node: BoundNode) -> View:
        marker = node.get_attribute("replaced_value_float", 0.0)
        return self._map_features(
            node.data_input,
            lambda feature, fill: feature.replace_value(marker, fill),
            node.attributes["imputed_value_floats"],
        )

    def _lower_clip(self, node: BoundNode) -> View:
        limits = get_clip_limits(node)
        return self._map_features(
            node.data_input, lambda feature: feature.compose(lambda values: values.clip(*limits), dtype=feature.dtype)
        )

    def _lower_concat(self, node: BoundNode) -> View:
        for view in node.inputs:
            self._get_features(view)
        return View(0, np.concatenate([view.index for view in node.inputs], node.get_attribute("axis")))

    def _lower_arithmetic(self, node: BoundNode) -> View:
        if node.op_type in ("Add", "Mul") and not isinstance(node.inputs[0], View):
            node = replace(node, inputs=node.inputs[::-1])
        return self._apply_arithmetic(_ARITHMETIC[node.op_type], node.data_input, node.get_constant(1))

    def _apply_arithmetic(self, function: np.ufunc, view: View, constant: Any) -> View:
        if not view.tensor_id:
            return self._map_features(view, partial(_compose_arithmetic, function), constant)
        ensemble = self.get_ensemble(view)
        operand = np.broadcast_to(np.asarray(constant, np.float64), view.shape).ravel()
        is_additive = function in (np.add, np.subtract)
        factor = 1.0 if is_additive else function(1.0, operand)
        shift = function(0.0, operand) if is_additive else 0.0
        if ensemble.link.kind == "identity":
            return self._register_ensemble(ensemble.rescale_margins(factor, shift))
        scale = np.multiply(ensemble.link.scale or np.ones_like(operand), factor)
        offset = np.multiply(ensemble.link.offset or np.zeros_like(operand), factor) + shift
        link = LinkFunction(ensemble.link.kind, tuple(scale.tolist()), tuple(offset.tolist()))
        return self._register_ensemble(replace(ensemble, link=link))

    def _lower_trees(self, node: BoundNode) -> View:
        return self._register_ensemble(lower_tree_ensemble(node, self._get_features(node.data_input)))

    def _lower_link(self, node: BoundNode) -> View:
        if (
            not node.data_input.tensor_id
            or self.get_ensemble(node.data_input).link.kind != "identity"
            or node.get_attribute("axis", 1) not in (1, -1)
        ):
            raise UnsupportedError("it is supported only on the untransformed scores of a tree ensemble")
        return self._register_ensemble(
            replace(self.get_ensemble(node.data_input), link=LinkFunction(_LINKS[node.op_type]))
        )


def _compose_arithmetic(function: np.ufunc, feature: Feature, constant: float) -> Feature:
    """Apply `function` in the dtype of `feature`, so that the result rounds as in onnxruntime."""
    operand = feature.dtype.type(constant)
    if not np.isfinite(operand) or (function is np.divide and not operand):
        raise UnsupportedError(f"its constant {operand} makes a column infinite")

    def apply_operator(values: NDArray) -> NDArray:
        return function(values.astype(feature.dtype), operand)

    return feature.compose(apply_operator, [-np.inf, np.inf] if not operand else (), feature.dtype)
