"""Traces transformers that apply a piecewise monotone function to each numeric column."""

import copy
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.tracing.features import FeatureTable, Values

SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
_PER_COLUMN_ATTRIBUTES = ("mean_", "scale_", "min_", "center_", "lambdas_", "quantiles_")

# Each function is monotone between the values listed.
_FUNCTION_BREAKPOINTS: dict[np.ufunc, tuple[float, ...]] = {
    **dict.fromkeys([np.exp, np.exp2, np.expm1, np.cbrt, np.arcsinh, np.negative], ()),
    **dict.fromkeys([np.log, np.log2, np.log10, np.sqrt, np.square, np.absolute], (0.0,)),
    np.log1p: (-1.0,),
}


def trace_scaler(scaler: Any, table: FeatureTable) -> FeatureTable:
    """Trace `scaler` by calling its `transform`, whose rounding depends on the library version, dtype and sparsity."""
    table.require_finite(allow_missing=True)
    dtype = table.float_dtype
    features = [
        feature.compose(partial(_transform_column, _slice_scaler(scaler, column), dtype, table.sparse), dtype=dtype)
        for column, feature in enumerate(table.features)
    ]
    return replace(table, features=features)


def trace_power_transformer(transformer: Any, table: FeatureTable) -> FeatureTable:
    if transformer.method == "box-cox":
        for feature in table.features:
            feature.restrict_domain(lambda values: ~(values <= 0), [0.0])
    unstandardized = copy.copy(transformer)
    unstandardized.standardize = False
    table = trace_scaler(unstandardized, table)
    return trace_scaler(transformer._scaler, table) if transformer.standardize else table


def trace_quantile_transformer(transformer: Any, table: FeatureTable) -> FeatureTable:
    if table.sparse:
        raise UnsupportedError("QuantileTransformer is not supported on sparse input. Set sparse_threshold=0.")
    return trace_scaler(transformer, table)


def trace_binarizer(binarizer: Any, table: FeatureTable) -> FeatureTable:
    table.require_finite(allow_missing=False)
    threshold = float(table.float_dtype.type(binarizer.threshold))
    features = [
        feature.compose(lambda values: values > threshold, [threshold], table.dtype) for feature in table.features
    ]
    return FeatureTable(features, table.sparse)


def trace_function_transformer(
    transformer: Any, table: FeatureTable, supported: Collection[np.ufunc] = tuple(_FUNCTION_BREAKPOINTS)
) -> FeatureTable:
    if transformer.validate:
        table = table.promote_dtypes()
        table.require_finite(allow_missing=False)
    function = transformer.func
    if function is None:
        return table
    if not isinstance(function, np.ufunc) or function not in supported or transformer.kw_args or table.sparse:
        raise UnsupportedError(
            f"FunctionTransformer({getattr(function, '__name__', function)}) cannot be exported. On dense columns, "
            f"use one of NumPy's {', '.join(known.__name__ for known in supported)}; or compute the feature in your "
            "firmware and fit on the result."
        )
    dtype = function(np.ones(1, table.dtype)).dtype
    return FeatureTable(
        [
            feature.compose(lambda values: function(values.astype(dtype)), _FUNCTION_BREAKPOINTS[function], dtype)
            for feature in table.features
        ]
    )


def _slice_scaler(scaler: Any, column: int) -> Any:
    column_scaler = copy.copy(scaler)
    vars(column_scaler).pop("feature_names_in_", None)
    column_scaler.n_features_in_ = 1
    column_scaler._sklearn_output_config = {"transform": "default"}
    for name in _PER_COLUMN_ATTRIBUTES:
        if (parameter := getattr(scaler, name, None)) is not None:
            setattr(column_scaler, name, parameter[..., column : column + 1])
    return column_scaler


def _transform_column(scaler: Any, dtype: np.dtype, sparse: bool, values: Values) -> NDArray:
    from scipy.sparse import csr_matrix

    column = values.astype(dtype)[:, None]
    return (scaler.transform(csr_matrix(column)).toarray() if sparse else scaler.transform(column))[:, 0]
