"""Traces each raw input through the transformers of a pipeline."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.sklearn import encoding, scaling
from owc_embed.importers.sklearn.classes import identify_class, require_fitted
from owc_embed.importers.sklearn.wrappers import flatten_steps
from owc_embed.importers.tracing.features import FeatureTable, Values

BranchTracer = Callable[[Any, FeatureTable, float | None], FeatureTable]  # traces one branch, and applies its weight


def trace_transformers(steps: Sequence[Any], table: FeatureTable) -> FeatureTable:
    for step in steps:
        table = TRANSFORMER_TRACERS[_identify_transformer(step)](step, table)
    return table


def _identify_transformer(step: Any) -> str:
    kind = identify_class(step, TRANSFORMER_TRACERS)
    if kind is None:
        raise UnsupportedError(
            f"The step {type(step).__name__} cannot be folded into trees. Supported steps treat each column on its "
            "own: scalers, SimpleImputer, encoders, bins and feature selectors. Drop the step, or compute it in your "
            "firmware and fit on the result."
        )
    require_fitted(step)
    return kind


def trace_selector(selector: Any, table: FeatureTable) -> FeatureTable:
    if not selector.__sklearn_tags__().input_tags.allow_nan:
        table.require_finite(allow_missing=False)
    return _apply_output_container(selector, table).select_columns(selector.get_support(indices=True))


def _trace_branch(branch: Any, table: FeatureTable, weight: float | None) -> FeatureTable:
    block = trace_transformers(flatten_steps(branch), table)
    return block if weight is None else apply_weight(block, weight)


def trace_column_transformer(
    transformer: Any, table: FeatureTable, trace_branch: BranchTracer = _trace_branch
) -> FeatureTable:
    branches = [
        (name, branch, table.select_columns(transformer._transformer_to_input_indices[name]))
        for name, branch, _ in transformer.transformers_
    ]
    return replace(_concatenate_branches(transformer, branches, trace_branch), sparse=transformer.sparse_output_)


def trace_feature_union(step: Any, table: FeatureTable, trace_branch: BranchTracer = _trace_branch) -> FeatureTable:
    return _concatenate_branches(step, [(name, branch, table) for name, branch in step.transformer_list], trace_branch)


def _concatenate_branches(
    parent: Any, branches: Sequence[tuple[str, Any, FeatureTable]], trace_branch: BranchTracer
) -> FeatureTable:
    blocks = []
    for name, branch, table in branches:
        if branch != "drop" and table.features:
            blocks.append(trace_branch(branch, table, (parent.transformer_weights or {}).get(name)))
    joined = FeatureTable(
        [feature for block in blocks for feature in block.features],
        sparse=any(block.sparse for block in blocks),
        stores_zeros=any(block.stores_zeros for block in blocks),
    )
    return _apply_output_container(parent, joined)


def apply_weight(table: FeatureTable, weight: float) -> FeatureTable:
    features = []
    for feature in table.features:
        dtype = np.result_type(feature.dtype, weight)
        features.append(feature.compose(partial(_multiply_values, weight, dtype), dtype=dtype))
    return FeatureTable(features, table.sparse, table.stores_zeros or (table.sparse and weight == 0))


def _multiply_values(weight: float, dtype: np.dtype, values: Values) -> NDArray:
    return (values.astype(dtype) if dtype.kind == "f" else values) * weight


def _apply_output_container(step: Any, table: FeatureTable) -> FeatureTable:
    """Promote the columns of `table` to one dtype if `step` outputs an array. A DataFrame keeps each column's dtype."""
    from sklearn import get_config

    container = getattr(step, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
    return table.promote_dtypes() if container == "default" else table


TRANSFORMER_TRACERS: dict[str, Callable[[Any, FeatureTable], FeatureTable]] = {
    **dict.fromkeys(scaling.SCALERS, scaling.trace_scaler),
    "PowerTransformer": scaling.trace_power_transformer,
    "QuantileTransformer": scaling.trace_quantile_transformer,
    "Binarizer": scaling.trace_binarizer,
    "FunctionTransformer": scaling.trace_function_transformer,
    **dict.fromkeys(encoding.ENCODERS, encoding.trace_encoder),
    "KBinsDiscretizer": encoding.trace_discretizer,
    "SimpleImputer": encoding.trace_imputer,
    "MissingIndicator": encoding.trace_missing_indicator,
    "SelectorMixin": trace_selector,
    "ColumnTransformer": trace_column_transformer,
    "FeatureUnion": trace_feature_union,
}
