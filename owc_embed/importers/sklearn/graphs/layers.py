"""Lowers linear models, MLPs and CNNs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.keras.model import import_keras
from owc_embed.importers.sklearn.classes import create_multi_output_error, describe_estimator, identify_class
from owc_embed.importers.sklearn.graphs.builder import GraphOutput, PipelineGraphBuilder, to_finite_array
from owc_embed.importers.tracing.features import FeatureTable
from owc_embed.ir import ops
from owc_embed.ir.graph import Graph

GraphLowering = Callable[[PipelineGraphBuilder, Any, FeatureTable], GraphOutput]

_ACTIVATIONS: dict[str, ops.UnaryKind] = {"relu": "relu", "tanh": "tanh", "logistic": "sigmoid", "exp": "exp"}
_LINK_ACTIVATIONS = {"IdentityLink": "identity", "LogLink": "exp"}  # the inverse of each generalised linear link


def add_probability_layer(
    builder: PipelineGraphBuilder, model: Any, tensor_id: int, weights: Any, bias: Any
) -> GraphOutput:
    """Add a dense layer and a softmax. A single row of `weights` gives the log-odds of the second class."""
    weights = to_finite_array(weights)
    bias = to_finite_array(bias)
    if len(weights) == 1 and len(model.classes_) == 2:
        weights = np.vstack([np.zeros_like(weights), weights])
        bias = np.append(0.0, bias)
    return GraphOutput(
        builder.add_operator(ops.Softmax(), builder.add_dense(tensor_id, weights, bias)),
        describe_estimator(model),
        model.classes_,
    )


def add_score_layer(builder: PipelineGraphBuilder, model: Any, tensor_id: int, weights: Any, bias: Any) -> GraphOutput:
    """Add a dense layer that computes `decision_function`. For two classes, it outputs (−score, score)."""
    if len(model.classes_) == 2:
        weights = _expand_binary_scores(to_finite_array(weights).T).T
        bias = _expand_binary_scores(to_finite_array(bias).reshape(1, -1))[0]
    output = builder.add_dense(tensor_id, weights, bias)
    return GraphOutput(output, describe_estimator(model), model.classes_, _expand_binary_scores)


def _add_activation(builder: PipelineGraphBuilder, tensor_id: int, name: str) -> int:
    return tensor_id if name == "identity" else builder.add_operator(ops.Unary(_ACTIVATIONS[name]), tensor_id)


def _expand_binary_scores(decisions: NDArray) -> NDArray:
    return np.hstack([-decisions, decisions]) if decisions.shape[1] == 1 else decisions


def _lower_linear(builder: PipelineGraphBuilder, model: Any, table: FeatureTable) -> GraphOutput:
    return GraphOutput(
        builder.add_dense(builder.to_tensor(table), model.coef_, model.intercept_), describe_estimator(model)
    )


def _lower_generalized_linear(builder: PipelineGraphBuilder, model: Any, table: FeatureTable) -> GraphOutput:
    linear = _lower_linear(builder, model, table)
    link_name = type(model._base_loss.link).__name__
    if link_name not in _LINK_ACTIVATIONS:
        raise UnsupportedError(f"{type(model).__name__} has the link {link_name}. Use the identity or log link.")
    return GraphOutput(_add_activation(builder, linear.tensor_id, _LINK_ACTIVATIONS[link_name]), linear.source_name)


def _lower_partial_least_squares(builder: PipelineGraphBuilder, model: Any, table: FeatureTable) -> GraphOutput:
    centered = builder.add_affine(builder.to_tensor(table), center=model._x_mean)
    builder.row_generator.record_values(
        table.features, model._x_mean + model._x_std * builder.row_generator.sample_normal(len(table.features))
    )
    return GraphOutput(builder.add_dense(centered, model.coef_, model.intercept_), describe_estimator(model))


def _lower_linear_classifier(builder: PipelineGraphBuilder, model: Any, table: FeatureTable) -> GraphOutput:
    _require_single_label(model)
    # One-versus-all probabilities saturate, so their argmax often differs from the predicted label.
    has_probabilities = identify_class(model, ("LogisticRegression", "LinearDiscriminantAnalysis")) or (
        getattr(model, "loss", None) == "log_loss" and len(model.classes_) == 2
    )
    weights = np.atleast_2d(to_finite_array(model.coef_))
    return (add_probability_layer if has_probabilities else add_score_layer)(
        builder, model, builder.to_tensor(table), weights, model.intercept_
    )


def _lower_mlp(builder: PipelineGraphBuilder, model: Any, table: FeatureTable) -> GraphOutput:

    tensor_id = builder.to_tensor(table)
    *hidden, last = ((weights.T, bias) for weights, bias in zip(model.coefs_, model.intercepts_, strict=True))
    for layer in hidden:
        tensor_id = _add_activation(builder, builder.add_dense(tensor_id, *layer), model.activation)
    if not hasattr(model, "classes_"):
        return GraphOutput(
            _add_activation(builder, builder.add_dense(tensor_id, *last), model.out_activation_),
            describe_estimator(model),
        )
    _require_single_label(model)
    return add_probability_layer(builder, model, tensor_id, *last)


def _lower_cnn(builder: PipelineGraphBuilder, model: Any, table: FeatureTable) -> GraphOutput:
    network = import_keras(model.network_)
    assert isinstance(network.model, Graph)
    tensor_ids = [builder.to_tensor(table)]
    for node in network.model.nodes:
        tensor_ids.append(builder.add_operator(node.op, *(tensor_ids[input_id] for input_id in node.inputs)))
    return GraphOutput(tensor_ids[-1], network.source_name, getattr(model, "classes_", None))


def _require_single_label(model: Any) -> None:
    if hasattr(model, "_label_binarizer") and model._label_binarizer.y_type_.startswith("multilabel"):
        raise create_multi_output_error(model)
    if len(model.classes_) < 2:
        raise UnsupportedError(f"{type(model).__name__} was fitted on only one class. It needs at least two.")


LAYER_LOWERINGS: dict[str, GraphLowering] = {
    **dict.fromkeys(("LinearModel", "BaseSGDRegressor"), _lower_linear),
    "_GeneralizedLinearRegressor": _lower_generalized_linear,
    "_PLS": _lower_partial_least_squares,
    "LinearClassifierMixin": _lower_linear_classifier,
    **dict.fromkeys(("MLPRegressor", "MLPClassifier"), _lower_mlp),
    **dict.fromkeys(("CNNRegressor", "CNNClassifier"), _lower_cnn),
}
