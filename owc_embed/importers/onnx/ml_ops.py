"""Lowers the operators of the ai.onnx.ml domain, other than tree ensembles, to graph operators."""

from collections.abc import Callable
from typing import Any

import numpy as np

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.networks.layout import LayoutBuilder, View
from owc_embed.importers.onnx.traversal import BoundNode
from owc_embed.ir import ops

_TRANSFORMS: dict[str, ops.Op | None] = {"NONE": None, "SOFTMAX": ops.Softmax(), "LOGISTIC": ops.Unary("sigmoid")}


def _apply_post_transform(builder: LayoutBuilder, node: BoundNode, scores: View) -> View:
    if (name := node.get_attribute("post_transform", "NONE")) not in _TRANSFORMS:
        raise UnsupportedError(f"its post_transform is {name}")
    return scores if (op := _TRANSFORMS[name]) is None else builder.add_along_axis(op, scores)


def _lower_imputer(builder: LayoutBuilder, node: BoundNode) -> View:
    width = node.data_input.shape[-1]
    fills = np.broadcast_to(node.attributes["imputed_value_floats"], width).copy()
    return builder.add_along_axis(
        ops.Impute(np.full(width, node.get_attribute("replaced_value_float", 0.0)), fills), node.data_input
    )


def _lower_linear(builder: LayoutBuilder, node: BoundNode) -> View:
    weights = np.reshape(node.get_attribute("coefficients"), (-1, node.data_input.shape[-1]))
    bias = np.array(node.get_attribute("intercepts") or np.zeros(len(weights)))
    if node.op_type == "LinearClassifier" and len(weights) == 1:
        raise UnsupportedError("it has one score for two classes. Give each class its coefficients, as skl2onnx does")
    return _apply_post_transform(builder, node, builder.add_dense(node.data_input, weights, bias))


def _lower_svm_regressor(builder: LayoutBuilder, node: BoundNode) -> View:
    if node.get_attribute("one_class") or node.get_attribute("post_transform", "NONE") != "NONE":
        raise UnsupportedError("one_class and post_transform are not supported")
    weights = np.array([node.get_attribute("coefficients")])
    intercept = np.array(node.get_attribute("rho")[:1])
    if not node.get_attribute("n_supports"):
        return builder.add_dense(node.data_input, weights, intercept)
    vectors = np.reshape(node.get_attribute("support_vectors"), (-1, node.data_input.shape[-1]))
    kind: Any = node.get_attribute("kernel_type", "LINEAR").lower()
    if kind not in ("rbf", "poly", "sigmoid"):
        return builder.add_dense(node.data_input, weights @ vectors, intercept)
    gamma, coef0, degree = node.get_attribute("kernel_params")
    if kind == "poly" and (degree < 1 or degree % 1):
        raise UnsupportedError(f"its degree is {degree:g}, and must be a positive integer")
    return builder.add_along_axis(
        ops.KernelSum(kind, vectors, np.array([gamma]), weights, intercept, coef0, int(degree)), node.data_input
    )


def _lower_normalizer(builder: LayoutBuilder, node: BoundNode) -> View:
    source = builder.graph.nodes[node.data_input.tensor_id - 1] if node.data_input.tensor_id else None
    if source and node.get_attribute("norm") == "L1" and source.output.shape == node.data_input.shape[1:]:
        if source.op == _TRANSFORMS["SOFTMAX"]:
            return node.data_input
        if source.op == _TRANSFORMS["LOGISTIC"]:  # x / sum(x) = softmax(log(x)) for x > 0
            return builder.add_along_axis(ops.Softmax(), builder.add_unary(ops.Unary("log"), node.data_input))
    raise UnsupportedError("only the L1 norm of a classifier's probabilities is supported")


ML_LOWERINGS: dict[str, Callable[[LayoutBuilder, BoundNode], View]] = {
    "Scaler": lambda builder, node: builder.add_affine(
        node.data_input, node.attributes["offset"], node.attributes["scale"]
    ),
    "Imputer": _lower_imputer,
    "LinearRegressor": _lower_linear,
    "LinearClassifier": _lower_linear,
    "SVMRegressor": _lower_svm_regressor,
    "Normalizer": _lower_normalizer,
}
