"""Lowers an estimator other than trees, with its preprocessing and meta-regressors, to a graph."""

from typing import Any

import numpy as np

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.sklearn import targets
from owc_embed.importers.sklearn.classes import identify_class
from owc_embed.importers.sklearn.graphs import kernels, layers
from owc_embed.importers.sklearn.graphs.builder import GraphOutput, PipelineGraphBuilder
from owc_embed.importers.sklearn.graphs.steps import lower_transformers
from owc_embed.importers.sklearn.wrappers import flatten_steps, get_innermost_model, require_regressor, split_estimator
from owc_embed.importers.tracing.features import FeatureTable
from owc_embed.ir import ops

# These models have unbounded outputs, so a target transform is identified on [-limit, limit].
_TARGET_PROBE_LIMIT = 100.0


def is_graph_estimator(estimator: Any) -> bool:
    return identify_class(get_innermost_model(estimator), _MODEL_LOWERINGS) is not None


def lower_graph_estimator(builder: PipelineGraphBuilder, estimator: Any, table: FeatureTable) -> GraphOutput:
    steps, model, kind = split_estimator(estimator, GRAPH_LOWERINGS)
    return GRAPH_LOWERINGS[kind](builder, model, lower_transformers(builder, steps, table))


def _lower_transformed_target(builder: PipelineGraphBuilder, model: Any, table: FeatureTable) -> GraphOutput:
    inner = _lower_inner_regressor(builder, model.regressor_, model, table)
    tensor_id = inner.tensor_id
    limits = np.full(builder.get_width(tensor_id), _TARGET_PROBE_LIMIT)
    for step in reversed(flatten_steps(model.transformer_)):
        curve = targets.identify_inverse_transform(step, -limits, limits)
        if curve is None:
            raise UnsupportedError(
                f"The target transform {targets.describe_transform(step)} cannot be exported. Use a scaler, "
                "logarithm, square root or logit; or export the inner regressor_, and invert the transform in your "
                "firmware."
            )
        tensor_id = builder.add_affine(tensor_id, scale=curve.rate, offset=curve.shift)
        if curve.kind not in ("identity", "softmax", "sorted"):
            tensor_id = builder.add_operator(ops.Unary(curve.kind), tensor_id)
        tensor_id = builder.add_affine(tensor_id, scale=curve.scale, offset=curve.offset)
    return GraphOutput(tensor_id, inner.source_name)


def _lower_multi_output(builder: PipelineGraphBuilder, model: Any, table: FeatureTable) -> GraphOutput:
    members = [_lower_inner_regressor(builder, member, model, table) for member in model.estimators_]
    return GraphOutput(builder.add_concatenation([member.tensor_id for member in members]), members[0].source_name)


def _lower_inner_regressor(builder: PipelineGraphBuilder, inner: Any, wrapper: Any, table: FeatureTable) -> GraphOutput:
    prediction = lower_graph_estimator(builder, inner, table)
    require_regressor(wrapper, prediction.classes, prediction.source_name)
    return prediction


_MODEL_LOWERINGS = layers.LAYER_LOWERINGS | kernels.KERNEL_LOWERINGS
GRAPH_LOWERINGS: dict[str, layers.GraphLowering] = {
    **_MODEL_LOWERINGS,
    "TransformedTargetRegressor": _lower_transformed_target,
    "MultiOutputRegressor": _lower_multi_output,
}
