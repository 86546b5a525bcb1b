"""Imports a Keras Sequential or Functional model by traversing its layer graph."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, UnsupportedError
from owc_embed.importers.imported import ImportedModel, ReferenceOutputs
from owc_embed.importers.keras.config import check_config
from owc_embed.importers.keras.layers import LAYER_LOWERINGS, OPERATIONS, is_from_keras
from owc_embed.importers.networks import boundary
from owc_embed.importers.networks.layout import LayoutBuilder, View
from owc_embed.importers.schemas.schema import LibraryRecord

MODEL_CLASSES = ("Sequential", "Functional")
_BATCH_SIZE = 256
_PROBE_ROW_COUNT = 3


def is_keras(model: object) -> bool:
    return any(map(is_from_keras, type(model).__mro__))


def import_keras(model: Any) -> ImportedModel:
    import keras

    if not is_from_keras(type(model)) or type(model).__name__ not in MODEL_CLASSES:
        raise UnsupportedError(
            f"{type(model).__name__} is not a Keras 3 Sequential or Functional model, and Python code cannot be "
            "exported. Build it as keras.Model(inputs, outputs)."
        )
    if not model.built or not getattr(model, "inputs", None):
        raise OwcError("The Keras model has no input shape yet. Start it with keras.Input(shape), or fit it first.")
    shapes = [_get_row_shape(tensor) for tensor in model.inputs]
    builder, views = boundary.create_builder(shapes)
    output_views = _lower_model(builder, model, views)
    graph = boundary.finish_graph(builder, output_views)
    functional = _get_functional_model(model)
    signature = replace(
        graph.signature,
        input_tensors=boundary.locate_tensors(_get_tensor_names(functional.input), views),
        output_tensors=boundary.locate_tensors(_get_tensor_names(functional.output), output_views),
    )
    graph = replace(graph, signature=signature)

    def predict_batch(rows: NDArray[np.float32]) -> NDArray[np.float64]:
        parts = [part[:, 0] for part in boundary.split_rows(rows, shapes)]
        results = functional(keras.tree.pack_sequence_as(functional.input, parts), training=False)
        return np.hstack([keras.ops.convert_to_numpy(y).reshape(len(rows), -1) for y in keras.tree.flatten(results)])

    def predict_reference(rows: NDArray[np.float32]) -> ReferenceOutputs:
        chunks = [predict_batch(rows[start : start + _BATCH_SIZE]) for start in range(0, len(rows), _BATCH_SIZE)]
        return ReferenceOutputs(np.concatenate([np.empty((0, len(graph.signature.outputs))), *chunks]))

    synthetic_rows = boundary.generate_synthetic_rows(graph)
    batch = synthetic_rows[:_PROBE_ROW_COUNT]
    if not boundary.is_batch_invariant(
        predict_batch(batch), np.concatenate([predict_batch(row[None]) for row in batch])
    ):
        raise UnsupportedError(
            f"The Keras model {model.name!r} cannot be exported: its outputs for a row depend on the other rows of "
            "the batch, and an export computes each row alone."
        )
    return ImportedModel(graph, predict_reference, f"Keras {type(model).__name__}", synthetic_rows=synthetic_rows)


def create_unsupported_layer_error(kind: str, name: str) -> UnsupportedError:
    return UnsupportedError(
        f"The Keras layer {name!r} ({kind}) cannot be exported. The supported built-in layers are "
        f"{', '.join(LAYER_LOWERINGS)}."
    )


def _get_row_shape(tensor: Any) -> tuple[int, ...]:
    if None in tensor.shape[1:] or tensor.dtype not in ("float32", "float64"):
        raise UnsupportedError(
            f"The Keras input {tensor.name!r} is {tensor.dtype} of shape {tensor.shape}. It must be float, with a "
            "fixed size on every axis but the first."
        )
    return (1, *tensor.shape[1:])


def _get_tensor_names(structure: Any) -> list[str]:
    """Return each tensor's dictionary key, or else its layer's name, in the order of `keras.tree.flatten`."""
    from keras import tree

    return [
        "_".join(map(str, path)) if any(isinstance(key, str) for key in path) else tensor._keras_history.operation.name
        for path, tensor in tree.flatten_with_path(structure)
    ]


def _get_functional_model(model: Any) -> Any:
    return getattr(model, "_functional", model)


def _lower_model(builder: LayoutBuilder, model: Any, inputs: Any) -> Any:
    from keras import tree

    if (functional := _get_functional_model(model)) is None:
        raise UnsupportedError(f"The nested model {model.name!r} has no input shape. Start it with keras.Input(shape).")
    views = {id(tensor): view for tensor, view in zip(functional.inputs, tree.flatten(inputs), strict=True)}
    for _, nodes in sorted(functional._nodes_by_depth.items(), reverse=True):
        for node in nodes:
            if node.operation and not node.is_input:
                arguments, options = node.arguments.fill_in(views)
                results = _lower_layer(builder, node.operation, arguments, options)
                views.update(zip(map(id, node.outputs), tree.flatten(results), strict=True))
    return [views[id(tensor)] for tensor in functional.outputs]


def _lower_layer(builder: LayoutBuilder, layer: Any, arguments: list[Any], options: LibraryRecord) -> View | list[View]:
    import keras

    kind = type(layer).__name__
    is_layer = isinstance(layer, keras.Layer)
    if not is_from_keras(type(layer)) or kind not in ((*LAYER_LOWERINGS, *MODEL_CLASSES) if is_layer else OPERATIONS):
        raise create_unsupported_layer_error(kind if is_layer else f"the operation {kind}", layer.name)
    if not arguments:
        arguments = [options["inputs"]]
        options = {name: value for name, value in options.items() if name != "inputs"}
    with boundary.attach_error_context(f"The Keras layer {layer.name!r} ({kind})"):
        if keywords := [name for name, value in options.items() if any(keras.tree.flatten(value))]:
            raise UnsupportedError(f"it is called with {keywords[0]} set. Call it with its input alone")
        if is_layer and len(arguments) > 1:
            raise UnsupportedError(f"it is called with {len(arguments)} arguments. Call it with its input alone")
        if is_layer and layer.dtype_policy.name not in ("float32", "float64"):
            raise UnsupportedError(f"its dtype policy is {layer.dtype_policy.name}. Rebuild the model in float32")
        if kind not in MODEL_CLASSES:
            check_config(kind, layer.get_config() if is_layer else {})
            return LAYER_LOWERINGS[kind](builder, layer, *arguments)
    return _lower_model(builder, layer, arguments[0])
