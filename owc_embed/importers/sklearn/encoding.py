"""Traces encoders, discretizers and imputers."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.tracing.features import Feature, FeatureTable, Values
from owc_embed.importers.tracing.raw_input import create_unseen_text, find_indices, is_nan, is_text

ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")


def trace_encoder(encoder: Any, table: FeatureTable) -> FeatureTable:
    """Trace a one-hot, ordinal or target encoder, by calling its `transform` on every category."""
    table.require_finite(allow_missing=True)
    rejects_unknown = getattr(encoder, "handle_unknown", None) == "error"
    encoding_table = _compute_encoding_table(encoder, rejects_unknown)
    column_count = len(table.features)
    widths = getattr(encoder, "_n_features_outs", [encoding_table.shape[1] // column_count] * column_count)
    blocks = np.split(encoding_table, np.cumsum(widths)[:-1], axis=1)
    features = []
    for feature, categories, block in zip(table.features, encoder.categories_, blocks, strict=True):
        feature.source.has_object_dtype |= feature.is_untransformed and categories.dtype == object
        category_index = _trace_category_index(feature, categories.tolist())
        if rejects_unknown:
            category_index.restrict_domain(partial(np.greater, len(categories)))
        features += [
            category_index.compose(partial(_gather_outputs, outputs), dtype=encoding_table.dtype) for outputs in block.T
        ]
    return FeatureTable(features, sparse=getattr(encoder, "sparse_output", False))


def trace_pandas_categories(feature: Feature, categories: Sequence[object]) -> Feature:
    """Return the code of `feature` among the pandas `categories`. An unseen value becomes NaN."""
    if not feature.is_untransformed:
        raise UnsupportedError(
            f"Column {feature.source.name!r} must reach the model as an untransformed pandas category."
        )
    feature.source.pandas_categories = categories
    return _trace_category_index(feature, categories).compose(
        lambda index: np.where(index < len(categories), index, np.nan)
    )


def trace_discretizer(discretizer: Any, table: FeatureTable) -> FeatureTable:
    dtype = np.dtype(discretizer.dtype or table.float_dtype)
    features = []
    for feature, edges in zip(table.features, discretizer.bin_edges_, strict=True):
        rounded = feature.cast(dtype)
        rounded.require_finite(allow_missing=False)
        bins = rounded.compose(partial(np.digitize, bins=edges[1:-1]), edges[1:-1], dtype)
        if discretizer.encode == "ordinal":
            features.append(bins)
        else:
            features += [bins.compose(partial(np.equal, index), dtype=dtype) for index in range(len(edges) - 1)]
    return FeatureTable(features, sparse=discretizer.encode == "onehot")


def trace_imputer(imputer: Any, table: FeatureTable) -> FeatureTable:
    import pandas as pd

    marker = np.nan if imputer.missing_values is pd.NA else imputer.missing_values
    has_object_dtype = imputer._fit_dtype.kind == "O"
    if marker is None and not has_object_dtype:
        raise UnsupportedError(
            "SimpleImputer(missing_values=None) matches no value in a numeric column. Use np.nan instead."
        )
    dtype = table.dtype if imputer.strategy in ("most_frequent", "constant") else table.float_dtype
    table.require_finite(allow_missing=marker is None or is_nan(marker))
    filled = []
    indicators = []
    fills_zero = False
    for feature, statistic in zip(table.features, imputer.statistics_, strict=True):
        feature.source.has_object_dtype |= feature.is_untransformed and has_object_dtype
        if is_text(statistic):
            feature.encode_values([statistic])  # registered first, so that the sentinel is encoded as text too
        # A text sentinel never matches a numeric column of the same imputer.
        sentinel = np.inf if is_text(marker) and not is_text(statistic) else feature.encode_values([marker])[0]
        indicators.append(feature.allow_text_codes().compose(partial(_match_sentinel, sentinel), [sentinel], dtype))
        if imputer.keep_empty_features or not is_nan(statistic):
            fill = _get_fill_value(imputer, feature, statistic, dtype)
            fills_zero |= fill == 0
            filled.append(
                replace(
                    feature.allow_text_codes().replace_value(sentinel, fill),
                    dtype=dtype,
                    is_untransformed=feature.is_untransformed,
                )
            )
    if imputer.add_indicator:
        filled += [indicators[column] for column in imputer.indicator_.features_]
    return FeatureTable(filled, table.sparse, table.stores_zeros or (table.sparse and fills_zero))


def trace_missing_indicator(indicator: Any, table: FeatureTable) -> FeatureTable:
    if not is_nan(indicator.missing_values) or indicator.sparse is True or table.sparse:
        raise UnsupportedError(
            "MissingIndicator needs missing_values=np.nan, dense input and sparse=False or 'auto'. "
            "Use SimpleImputer(add_indicator=True)."
        )
    for column, feature in enumerate(table.features):
        feature.require_finite(allow_missing=column in indicator.features_ or not indicator.error_on_new)
    return FeatureTable(
        [table.features[column].allow_text_codes().compose(np.isnan, dtype=np.bool_) for column in indicator.features_]
    )


def _get_fill_value(imputer: Any, feature: Feature, statistic: Any, dtype: np.dtype) -> float:
    if is_text(statistic) or (feature.is_untransformed and imputer._fit_dtype.kind == "O"):
        return float(feature.encode_values([statistic])[0])
    # Newer versions of scikit-learn pass the value through the dtype of the training data.
    return float(np.array(statistic).astype(getattr(imputer, "_fill_dtype", np.float64)).astype(dtype))


def _match_sentinel(sentinel: float, values: Values) -> NDArray[np.bool_]:
    return np.isnan(values) if np.isnan(sentinel) else values == sentinel


def _trace_category_index(feature: Feature, categories: Sequence[object]) -> Feature:
    """Return the index of `feature` in `categories`.

    It is constant on each segment, so any function of it is monotone.
    """
    numbers = feature.encode_values(categories)
    return feature.allow_text_codes().compose(partial(find_indices, candidates=numbers), numbers)


def _gather_outputs(outputs: NDArray, category_indices: Values) -> NDArray:
    return outputs[category_indices.astype(np.intp)]


def _compute_encoding_table(encoder: Any, rejects_unknown: bool) -> NDArray:
    """Return the outputs of `encoder`, with category i of every column in row i.

    The row after a column's last category holds its outputs for an unseen value.
    """
    import pandas as pd

    row_count = 1 + max(len(categories) for categories in encoder.categories_)
    columns = []
    for categories in encoder.categories_:
        known = categories.tolist()
        is_numeric = categories.dtype.kind in "biuf"
        if rejects_unknown:
            padding = known[0]
        elif is_numeric:
            padding = np.setdiff1d(np.arange(row_count), categories)[0]
        else:
            padding = create_unseen_text(known)
        columns.append(pd.Series(known + [padding] * (row_count - len(known)), dtype=float if is_numeric else object))
    names = getattr(encoder, "feature_names_in_", range(len(columns)))
    with warnings.catch_warnings(action="ignore"):
        encoded = encoder.transform(pd.DataFrame(dict(zip(names, columns, strict=True))))
    return encoded.toarray() if hasattr(encoded, "toarray") else np.asarray(encoded)
