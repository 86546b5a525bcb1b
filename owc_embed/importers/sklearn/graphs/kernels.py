"""Lowers models that compare a row with stored vectors: SVMs, kernel ridge, RBF networks and nearest neighbours."""

from itertools import combinations
from typing import Any, Literal

import numpy as np

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.sklearn.classes import create_multi_output_error, describe_estimator
from owc_embed.importers.sklearn.graphs.builder import GraphOutput, PipelineGraphBuilder, to_finite_array
from owc_embed.importers.sklearn.graphs.layers import GraphLowering, add_probability_layer, add_score_layer
from owc_embed.importers.tracing.features import FeatureTable, Values
from owc_embed.ir import ops

_METRICS: dict[str, Literal["euclidean", "manhattan", "chebyshev"]] = {
    **dict.fromkeys(("euclidean", "l2"), "euclidean"),
    **dict.fromkeys(("manhattan", "l1", "cityblock"), "manhattan"),
    **dict.fromkeys(("chebyshev", "infinity"), "chebyshev"),
}


def _format_parameter(value: Any) -> str:
    return str(getattr(value, "__name__", value))


def _add_kernel_sum(
    builder: PipelineGraphBuilder, model: Any, table: FeatureTable, vectors: Any, gamma: Any, weights: Any, bias: Any
) -> int:
    kind: Any = getattr(model, "kernel", "rbf")
    kind = "poly" if kind == "polynomial" else kind
    if kind not in ("linear", "rbf", "laplacian", "poly", "sigmoid"):
        raise UnsupportedError(
            f"{type(model).__name__} has the kernel {_format_parameter(kind)}. Use linear, rbf, poly, sigmoid or "
            "laplacian."
        )
    degree = model.degree if kind == "poly" else 1
    if degree < 1 or degree != int(degree):
        raise UnsupportedError(f"{type(model).__name__} has degree {degree}. Use an integer degree of 1 or more.")
    tensor_id = builder.to_tensor(table)
    vectors = to_finite_array(vectors)
    weights = np.atleast_2d(to_finite_array(weights))
    builder.row_generator.record_examples(table.features, vectors)
    if kind == "linear" or not len(vectors):
        return builder.add_dense(tensor_id, weights @ vectors.reshape(-1, builder.get_width(tensor_id)), bias)
    gammas = np.atleast_1d(to_finite_array(gamma))
    intercept = to_finite_array(np.broadcast_to(bias, len(weights)))
    coef0 = float(model.coef0) if kind in ("poly", "sigmoid") else 0.0
    return builder.add_operator(ops.KernelSum(kind, vectors, gammas, weights, intercept, coef0, int(degree)), tensor_id)


def _add_support_vector_sum(builder: PipelineGraphBuilder, model: Any, table: FeatureTable, weights: Any) -> int:
    return _add_kernel_sum(builder, model, table, model.support_vectors_, model._gamma, weights, model.intercept_)


def _lower_support_vector_regressor(builder: PipelineGraphBuilder, model: Any, table: FeatureTable) -> GraphOutput:
    return GraphOutput(_add_support_vector_sum(builder, model, table, model.dual_coef_), describe_estimator(model))


def _lower_support_vector_classifier(builder: PipelineGraphBuilder, model: Any, table: FeatureTable) -> GraphOutput:
    """Output scores or votes even with probability=True, because the most probable class can differ from the label."""
    class_count = len(model.classes_)
    if class_count == 2:  # scikit-learn negates libsvm's sign, so a positive score selects the second class
        return add_score_layer(
            builder, model, _add_support_vector_sum(builder, model, table, model.dual_coef_), [[1.0]], 0.0
        )
    if model.break_ties:
        raise UnsupportedError(f"{type(model).__name__} has break_ties=True. Set it to False; no refit is needed.")
    votes = ops.Votes(class_count)
    tensor_id = builder.add_operator(
        votes, _add_support_vector_sum(builder, model, table, _compute_pairwise_weights(model))
    )
    # The "ovr" decision function is the vote count plus a term of magnitude below 1/3.
    count_votes = np.round if model.decision_function_shape == "ovr" else votes.evaluate_float
    return GraphOutput(tensor_id, describe_estimator(model), model.classes_, count_votes)


def _compute_pairwise_weights(model: Any) -> Values:
    """Return one row of weights for each class pair.

    libsvm stores a vector's coefficient for each class but its own.
    """
    dual = to_finite_array(model.dual_coef_)
    vector_classes = np.repeat(np.arange(len(model.classes_)), model.n_support_)
    pairs = combinations(range(len(model.classes_)), 2)
    return np.array([dual[j - 1] * (vector_classes == i) + dual[i] * (vector_classes == j) for i, j in pairs])


def _lower_kernel_ridge(builder: PipelineGraphBuilder, model: Any, table: FeatureTable) -> GraphOutput:
    gamma = 1 / model.n_features_in_ if model.gamma is None else model.gamma
    return GraphOutput(
        _add_kernel_sum(builder, model, table, model.X_fit_, gamma, model.dual_coef_.T, 0.0), describe_estimator(model)
    )


def _lower_rbf_network(builder: PipelineGraphBuilder, model: Any, table: FeatureTable) -> GraphOutput:
    tensor_id = _add_kernel_sum(builder, model, table, model.centres_, model.gammas_, model.coef_, model.intercept_)
    if not hasattr(model, "classes_"):
        return GraphOutput(tensor_id, describe_estimator(model))
    if len(model.classes_) == 2:
        return add_probability_layer(builder, model, tensor_id, [[1.0]], 0.0)
    return GraphOutput(builder.add_operator(ops.Softmax(), tensor_id), describe_estimator(model), model.classes_)


def _lower_nearest_neighbors(builder: PipelineGraphBuilder, model: Any, table: FeatureTable) -> GraphOutput:
    name = type(model).__name__
    classes = getattr(model, "classes_", None)
    if classes is not None and model.outputs_2d_:
        raise create_multi_output_error(model)
    metric = model.effective_metric_
    if not isinstance(metric, str) or metric not in _METRICS:
        raise UnsupportedError(
            f"{name} has the metric {_format_parameter(metric)}. Use euclidean, manhattan or chebyshev."
        )
    if model.weights not in ("uniform", "distance", None):
        raise UnsupportedError(
            f"{name} has the weights {_format_parameter(model.weights)}. Use 'uniform' or 'distance'."
        )
    points = to_finite_array(model._fit_X)
    targets = to_finite_array(model._y).reshape(len(points), -1) if classes is None else np.eye(len(classes))[model._y]
    if model.n_neighbors > len(points):
        raise UnsupportedError(f"{name} has n_neighbors={model.n_neighbors}, but only {len(points)} training rows.")
    tensor_id = builder.to_tensor(table)
    builder.row_generator.record_examples(table.features, points)
    op = ops.Neighbours(points, targets, int(model.n_neighbors), _METRICS[metric], model.weights == "distance")
    return GraphOutput(builder.add_operator(op, tensor_id), describe_estimator(model), classes)


KERNEL_LOWERINGS: dict[str, GraphLowering] = {
    **dict.fromkeys(("SVR", "NuSVR"), _lower_support_vector_regressor),
    **dict.fromkeys(("SVC", "NuSVC"), _lower_support_vector_classifier),
    "KernelRidge": _lower_kernel_ridge,
    **dict.fromkeys(("RBFRegressor", "RBFClassifier"), _lower_rbf_network),
    **dict.fromkeys(("KNeighborsRegressor", "KNeighborsClassifier"), _lower_nearest_neighbors),
}
