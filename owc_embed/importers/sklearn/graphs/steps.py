"""Lowers the transformers of a pipeline to graph operators."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.sklearn import encoding, preprocessing, scaling
from owc_embed.importers.sklearn.classes import identify_class, require_fitted
from owc_embed.importers.sklearn.graphs.builder import PipelineGraphBuilder, to_finite_array
from owc_embed.importers.sklearn.wrappers import flatten_steps
from owc_embed.importers.tracing.features import FeatureTable, Values
from owc_embed.importers.tracing.raw_input import is_nan, is_text
from owc_embed.ir import ops


class _Decomposition(NamedTuple):
    """A NumPy function as output_scale × operator(x × input_scale + input_offset)."""

    input_scale: float
    input_offset: float
    operator: ops.Unary | None
    output_scale: float


_FUNCTIONS: dict[np.ufunc, _Decomposition] = {
    np.log: _Decomposition(1, 0, ops.Unary("log"), 1),
    np.log2: _Decomposition(1, 0, ops.Unary("log"), 1 / math.log(2)),
    np.log10: _Decomposition(1, 0, ops.Unary("log"), 1 / math.log(10)),
    np.log1p: _Decomposition(1, 1, ops.Unary("log"), 1),
    np.exp: _Decomposition(1, 0, ops.Unary("exp"), 1),
    np.exp2: _Decomposition(math.log(2), 0, ops.Unary("exp"), 1),
    np.expm1: _Decomposition(1, 0, ops.Unary("expm1"), 1),
    np.square: _Decomposition(1, 0, ops.Unary("square"), 1),
    np.absolute: _Decomposition(1, 0, ops.Unary("leaky_relu", -1.0), 1),
    np.negative: _Decomposition(-1, 0, None, 1),
}


def lower_transformers(builder: PipelineGraphBuilder, steps: Sequence[Any], table: FeatureTable) -> FeatureTable:
    for step in steps:
        kind = identify_class(step, TRANSFORMER_LOWERINGS)
        if kind is None:
            raise UnsupportedError(
                f"The step {type(step).__name__} cannot be exported before a network, linear, kernel or neighbour "
                "model. Use linear scalers, SimpleImputer, encoders, selectors, PCA or PolynomialFeatures; or "
                "compute the step in your firmware and fit on the result."
            )
        require_fitted(step)
        table = TRANSFORMER_LOWERINGS[kind](builder, step, table)
    return table


def _lower_scaler(builder: PipelineGraphBuilder, scaler: Any, table: FeatureTable) -> FeatureTable:
    scaled = scaling.trace_scaler(scaler, table)
    center, half_range, (low, high) = _get_scaler_statistics(scaler, len(table.features))
    samples = builder.row_generator.sample_normal(len(center)) / (3 if hasattr(scaler, "clip") else 1)
    training_mean = getattr(scaler, "mean_", None)  # also set if with_mean=False
    builder.row_generator.record_values(
        table.features, (center if training_mean is None else training_mean) + half_range * samples
    )
    # A column that was empty in training has NaN for its statistics. An imputer must drop it later.
    center = np.nan_to_num(center)
    half_range = np.nan_to_num(half_range, nan=1.0)

    def lower_tensor(tensor_id: int, columns: list[int]) -> int:
        output_half_range = (high - low) / 2
        output_center = (high + low) / 2
        if not getattr(scaler, "clip", False):
            return builder.add_affine(
                tensor_id, center[columns], output_half_range / half_range[columns], output_center
            )
        clipped = builder.add_operator(
            ops.Unary("relu1"), builder.add_affine(tensor_id, center[columns], 1 / half_range[columns])
        )
        return builder.add_affine(clipped, scale=output_half_range, offset=output_center)

    builder.lower_columns(table.features, scaled.features, lower_tensor)
    return scaled


def _get_scaler_statistics(scaler: Any, width: int) -> tuple[Values, Values, tuple[float, float]]:
    """Return (center, half_range, (low, high)), such that `scaler` maps center ± half_range to `low` and `high`."""
    scale = np.ones(width) if scaler.scale_ is None else scaler.scale_.astype(np.float64)
    if hasattr(scaler, "feature_range"):
        low, high = map(float, scaler.feature_range)
        return ((low + high) / 2 - scaler.min_.astype(np.float64)) / scale, (high - low) / 2 / scale, (low, high)
    center = scaler.mean_ if getattr(scaler, "with_mean", False) else getattr(scaler, "center_", None)
    return np.zeros(width) if center is None else center.astype(np.float64), scale, (-1, 1)


def _lower_function_transformer(builder: PipelineGraphBuilder, transformer: Any, table: FeatureTable) -> FeatureTable:
    mapped = scaling.trace_function_transformer(transformer, table, tuple(_FUNCTIONS))
    if transformer.func is None:
        return mapped
    input_scale, input_offset, operator, output_scale = _FUNCTIONS[transformer.func]
    if operator == ops.Unary("log") and any(feature.source not in builder.inputs for feature in table.features):
        raise UnsupportedError(
            f"FunctionTransformer({transformer.func.__name__}) follows a step that mixes columns, so its domain "
            "cannot be expressed as a range of each input. Apply the logarithm first, and fit again."
        )

    def lower_tensor(tensor_id: int, _: list[int]) -> int:
        tensor_id = builder.add_affine(tensor_id, scale=input_scale, offset=input_offset)
        return builder.add_affine(
            tensor_id if operator is None else builder.add_operator(operator, tensor_id), scale=output_scale
        )

    builder.lower_columns(table.features, mapped.features, lower_tensor)
    return mapped


def _lower_imputer(builder: PipelineGraphBuilder, imputer: Any, table: FeatureTable) -> FeatureTable:
    # The caller passes the sentinel as float32.
    marker = float(np.float32(imputer.missing_values)) if isinstance(imputer.missing_values, Real) else np.nan
    if not np.isnan(marker):
        _require_untransformed(builder, f"SimpleImputer(missing_values={imputer.missing_values})", table)
    imputed = encoding.trace_imputer(imputer, table)
    retained_columns = [
        c for c, fill in enumerate(imputer.statistics_) if imputer.keep_empty_features or not is_nan(fill)
    ]
    fills = np.array([0.0 if is_text(fill) else fill for fill in imputer.statistics_[retained_columns]], np.float64)

    def lower_tensor(tensor_id: int, columns: list[int]) -> int:
        return builder.add_operator(
            ops.Impute(np.full(len(columns), marker), to_finite_array(fills[columns])), tensor_id
        )

    builder.lower_columns(table.select_columns(retained_columns).features, imputed.features, lower_tensor)
    return imputed


def _lower_encoder(builder: PipelineGraphBuilder, encoder: Any, table: FeatureTable) -> FeatureTable:
    _require_untransformed(builder, type(encoder).__name__, table)
    builder.row_generator.mark_categorical(table.features)
    return encoding.trace_encoder(encoder, table)


def _require_untransformed(builder: PipelineGraphBuilder, step: str, table: FeatureTable) -> None:
    for feature in table.features:
        if builder.is_computed(feature) and not (feature.is_untransformed and feature.source in builder.inputs):
            raise UnsupportedError(
                f"{step} matches exact values in {feature.source.name!r} after arithmetic, which rounds differently "
                "in float32. Encode or impute first, and fit again."
            )


def _lower_projection(builder: PipelineGraphBuilder, step: Any, table: FeatureTable) -> FeatureTable:
    tensor_id = builder.to_tensor(table)
    components = to_finite_array(step.components_)
    mean = getattr(step, "mean_", 0.0)
    deviations = np.sqrt(to_finite_array(step.explained_variance_))
    builder.row_generator.record_values(
        table.features, mean + builder.row_generator.sample_normal(len(components)) * deviations @ components
    )
    if getattr(step, "whiten", False):
        components /= deviations.clip(min=np.finfo(step.explained_variance_.dtype).eps)[:, None]
    return builder.to_table(builder.add_dense(builder.add_affine(tensor_id, center=mean), components), step)


def _lower_polynomial_features(builder: PipelineGraphBuilder, step: Any, table: FeatureTable) -> FeatureTable:
    return builder.to_table(
        builder.add_operator(ops.Monomials(step.powers_.astype(np.int64)), builder.to_tensor(table)), step
    )


def _lower_branch(
    builder: PipelineGraphBuilder, branch: Any, table: FeatureTable, weight: float | None
) -> FeatureTable:
    block = lower_transformers(builder, flatten_steps(branch), table)
    if weight is None:
        return block
    weighted = preprocessing.apply_weight(block, weight)
    builder.lower_columns(
        block.features, weighted.features, lambda tensor_id, _: builder.add_affine(tensor_id, scale=weight)
    )
    return weighted


TRANSFORMER_LOWERINGS: dict[str, Callable[[PipelineGraphBuilder, Any, FeatureTable], FeatureTable]] = {
    **dict.fromkeys(scaling.SCALERS, _lower_scaler),
    "FunctionTransformer": _lower_function_transformer,
    **dict.fromkeys(encoding.ENCODERS, _lower_encoder),
    "SimpleImputer": _lower_imputer,
    "MissingIndicator": lambda _, step, table: encoding.trace_missing_indicator(step, table),
    "SelectorMixin": lambda _, step, table: preprocessing.trace_selector(step, table),
    **dict.fromkeys(("PCA", "IncrementalPCA", "TruncatedSVD"), _lower_projection),
    "PolynomialFeatures": _lower_polynomial_features,
    "ColumnTransformer": lambda builder, step, table: preprocessing.trace_column_transformer(
        step, table, partial(_lower_branch, builder)
    ),
    "FeatureUnion": lambda builder, step, table: preprocessing.trace_feature_union(
        step, table, partial(_lower_branch, builder)
    ),
}
