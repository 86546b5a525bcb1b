"""Imports an estimator with the scikit-learn interface, or a booster, as a forest or a graph."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.boosters import lightgbm_trees
from owc_embed.importers.imported import ImportedModel
from owc_embed.importers.naming import convert_labels, create_output_names
from owc_embed.importers.sklearn import forests
from owc_embed.importers.sklearn.classes import is_xgboost
from owc_embed.importers.sklearn.graphs import estimators as graph_estimators
from owc_embed.importers.sklearn.graphs.builder import PipelineGraphBuilder
from owc_embed.importers.sklearn.reference import ReferencePredictor
from owc_embed.importers.sklearn.wrappers import META_REGRESSORS, split_estimator
from owc_embed.importers.tracing.features import Feature, FeatureTable
from owc_embed.importers.tracing.folding import fold_preprocessing
from owc_embed.importers.tracing.raw_input import RawInput
from owc_embed.ir.forest import Forest
from owc_embed.ir.signature import Signature

type InputColumns = list[str] | int  # the column names, or the column count if the model was fitted without names


def import_sklearn(estimator: Any) -> ImportedModel:
    is_graph = graph_estimators.is_graph_estimator(estimator)
    columns = _get_input_columns(estimator, graph_estimators.GRAPH_LOWERINGS if is_graph else forests.FOREST_LOWERINGS)
    names = [f"x{index}" for index in range(columns)] if isinstance(columns, int) else columns
    inputs = [RawInput(index, name) for index, name in enumerate(names)]
    return (_import_graph if is_graph else _import_forest)(estimator, inputs, not isinstance(columns, int))


def _import_forest(estimator: Any, inputs: Sequence[RawInput], named: bool) -> ImportedModel:
    ensemble = forests.lower_forest_estimator(
        estimator, FeatureTable([Feature.from_input(source) for source in inputs])
    )
    output_count = len(ensemble.base)
    return ImportedModel(
        Forest(
            _build_signature(inputs, named, output_count, ensemble.classes),
            fold_preprocessing(ensemble),
            ensemble.base,
            ensemble.link,
        ),
        ReferencePredictor(estimator, inputs, named, output_count, ensemble.classes, ensemble.label_is_argmax),
        ensemble.source_name,
        rounding_error_bound=ensemble.rounding_error_bound,
    )


def _import_graph(estimator: Any, inputs: Sequence[RawInput], named: bool) -> ImportedModel:
    builder = PipelineGraphBuilder(inputs)
    prediction = graph_estimators.lower_graph_estimator(builder, estimator, builder.table)
    output_count = builder.get_width(prediction.tensor_id)
    signature = replace(
        _build_signature(inputs, named, output_count, prediction.classes), scores=prediction.convert_scores is not None
    )
    return ImportedModel(
        builder.graph.finish(signature, prediction.tensor_id),
        ReferencePredictor(
            estimator, inputs, named, output_count, prediction.classes, False, prediction.convert_scores
        ),
        prediction.source_name,
        synthetic_rows=builder.row_generator.generate_rows(),
    )


def _build_signature(
    inputs: Sequence[RawInput], named: bool, output_count: int, classes: Sequence[Any] | None
) -> Signature:
    labels = None if classes is None else convert_labels(classes)
    return Signature(
        tuple(source.to_input() for source in inputs), create_output_names(output_count, labels), labels, named
    )


def _get_input_columns(estimator: Any, supported: Collection[str]) -> InputColumns:
    """Return the columns that `estimator` was fitted on. The class of its final model must be in `supported`."""
    steps, model, kind = split_estimator(estimator, supported)
    for step in steps:
        if hasattr(step, "n_features_in_"):
            return _get_recorded_columns(step)
    if kind in META_REGRESSORS:
        return _get_input_columns(META_REGRESSORS[kind](model), supported)
    return _COLUMN_GETTERS.get(kind, _get_recorded_columns)(model)


def _get_recorded_columns(step: Any) -> InputColumns:
    if not hasattr(step, "n_features_in_"):  # for example, an SVM with a callable kernel
        raise UnsupportedError(
            f"{type(step).__name__} does not record its inputs. Fit it on a table, and with a built-in kernel."
        )
    names = getattr(step, "feature_names_in_", None)
    return int(step.n_features_in_) if names is None else [str(name) for name in names]


def _get_booster_columns(booster: Any) -> InputColumns:
    if is_xgboost(booster):
        return booster.feature_names or booster.num_features()
    names = booster.feature_name()
    return len(names) if names == [f"Column_{index}" for index in range(len(names))] else names


# The classes whose columns do not come from `feature_names_in_` and `n_features_in_`.
_COLUMN_GETTERS: dict[str, Callable[[Any], InputColumns]] = {
    "Booster": _get_booster_columns,
    **dict.fromkeys(lightgbm_trees.WRAPPERS, lambda model: _get_booster_columns(model.booster_)),
}
