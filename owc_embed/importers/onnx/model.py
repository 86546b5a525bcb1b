"""Imports an ONNX model as a forest if it contains a tree ensemble, and otherwise as a graph."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, UnsupportedError, format_option
from owc_embed.common.extras import import_optional_module
from owc_embed.importers.imported import ImportedModel, ReferenceOutputs
from owc_embed.importers.naming import convert_labels, create_output_names
from owc_embed.importers.networks import boundary
from owc_embed.importers.networks.layout import View
from owc_embed.importers.onnx.attributes import check_attributes, check_opsets
from owc_embed.importers.onnx.batch_axis import check_batch_independence
from owc_embed.importers.onnx.forests import ForestTracer
from owc_embed.importers.onnx.interface import InputPort, LabelOutput, OnnxRunner, find_outputs, get_input_ports
from owc_embed.importers.onnx.ml_ops import ML_LOWERINGS
from owc_embed.importers.onnx.tensor_ops import TENSOR_LOWERINGS
from owc_embed.importers.onnx.traversal import NodeLowering, lower_graph
from owc_embed.importers.onnx.trees import TREE_OPERATORS
from owc_embed.importers.tracing.features import Feature
from owc_embed.importers.tracing.folding import fold_preprocessing
from owc_embed.importers.tracing.raw_input import RawInput
from owc_embed.ir import ops
from owc_embed.ir.forest import Forest
from owc_embed.ir.graph import Graph
from owc_embed.ir.interpreter import predict
from owc_embed.ir.signature import Input, Label, Signature

_SOURCE_NAME = "onnxruntime"
_QUANTIZED_OPERATOR = re.compile(r"[Qq]uantize|^QLinear|^QGemm|Integer|NBits")
_FOREST_BATCH_SIZE = 4096
_LOGISTIC_ERROR = 2.0**-22  # measured: 2^-22.5 for Sigmoid, and 2^-23.4 inside a tree ensemble


def is_onnx(model: object) -> bool:
    return type(model).__name__ == "ModelProto"


def import_onnx(model: Any) -> ImportedModel:
    model = _validate_model(model)
    is_forest = any(node.op_type in TREE_OPERATORS for node in model.graph.node)
    return (_import_forest if is_forest else _import_graph)(model, get_input_ports(model.graph))


def _validate_model(model: Any) -> Any:
    import onnx

    check_opsets(model)
    check_attributes(model.graph)  # before onnx's checker, which reports an unknown attribute as corruption
    if any(map(onnx.external_data_helper.uses_external_data, model.graph.initializer)):
        raise OwcError("The ONNX model was loaded without its external weights. Pass the path of its file instead.")
    try:
        onnx.checker.check_model(model)
    except onnx.checker.ValidationError as error:
        reason = str(error).strip().partition("\n")[0]
        raise OwcError(f"The ONNX model is corrupt ({reason}). Save it again.") from error
    if model.functions:
        model = import_optional_module("onnx.inliner", "onnx", "Reading an ONNX model").inline_local_functions(model)
        check_attributes(model.graph)
    if quantized_operator := next(
        (node.op_type for node in model.graph.node if _QUANTIZED_OPERATOR.search(node.op_type)), None
    ):
        raise UnsupportedError(
            f"Quantised ONNX ({quantized_operator}) cannot be exported. Pass the float model with "
            f"{format_option('quantize')}, or an int8 .tflite file."
        )
    return model


def _import_graph(model: Any, ports: list[InputPort]) -> ImportedModel:
    builder, views = boundary.create_builder([port.shape for port in ports])
    lowerings: dict[str, NodeLowering] = {
        op_type: partial(lowering, builder) for op_type, lowering in (TENSOR_LOWERINGS | ML_LOWERINGS).items()
    }
    outputs, label_output, labels = _lower_outputs(model, ports, views, lowerings)
    names, named = _get_column_names(ports)
    graph = boundary.finish_graph(builder, list(outputs.values()), labels)
    runtime = OnnxRunner(model, ports, list(outputs), label_output, batch_size=1)  # the graph also runs single rows
    rows = boundary.generate_synthetic_rows(graph)
    check_batch_independence(model, ports, list(outputs), rows)
    accepts_missing = _find_imputed_inputs(graph, runtime, rows[0])
    inputs = tuple(
        Input(name, accepts_missing=bool(imputed)) for name, imputed in zip(names, accepts_missing, strict=True)
    )
    scores = _has_score_outputs(runtime(rows[:16]))
    signature = replace(
        graph.signature,
        inputs=inputs,
        named=named,
        scores=scores,
        input_tensors=() if named else boundary.locate_tensors([port.name for port in ports], views),
        output_tensors=boundary.locate_tensors(list(outputs), list(outputs.values())),
    )
    return ImportedModel(replace(graph, signature=signature), runtime, _SOURCE_NAME, synthetic_rows=rows)


def _import_forest(model: Any, ports: list[InputPort]) -> ImportedModel:
    names, named = _get_column_names(ports)
    sources = [RawInput(index, name) for index, name in enumerate(names)]
    dtypes = [port.dtype for port in ports for _ in range(math.prod(port.shape))]
    tracer = ForestTracer(
        [Feature.from_input(source).cast(dtype) for source, dtype in zip(sources, dtypes, strict=True)]
    )
    _, views = boundary.create_builder([port.shape for port in ports])
    outputs, label_output, labels = _lower_outputs(model, ports, views, tracer.lowerings)
    if len(outputs) > 1:
        raise UnsupportedError(f"The ONNX model has the outputs {', '.join(outputs)}. Keep one, from its trees.")
    ensemble = tracer.get_ensemble(*outputs.values())
    check_batch_independence(model, ports, list(outputs), np.random.default_rng(0).normal(size=(3, len(names))))
    runtime = OnnxRunner(model, ports, list(outputs), label_output, _FOREST_BATCH_SIZE)
    signature = Signature(
        tuple(source.to_input() for source in sources),
        create_output_names(len(ensemble.base), labels),
        labels,
        named,
        scores=_has_score_outputs(runtime(np.zeros((1, len(names)), np.float32))),
        input_tensors=() if named else boundary.locate_tensors([port.name for port in ports], views),
    )
    forest = Forest(signature, fold_preprocessing(ensemble), ensemble.base, ensemble.link)

    def predict_reference(rows: NDArray[np.float32]) -> ReferenceOutputs:
        reference = runtime(rows)
        # A binary logistic is imported as a two-class softmax. onnxruntime's softmax needs no correction.
        if forest.link.kind != "sigmoid" and (forest.link.kind, len(forest.base)) != ("softmax", 2):
            return reference
        # onnxruntime's logistic has an absolute error, so it is no reference for the relative error of a small
        # probability. Move its outputs towards the imported ones by at most that error.
        imported_outputs = forest.predict(rows)
        error_bound = _LOGISTIC_ERROR * np.abs(forest.link.scale or 1.0)
        return replace(
            reference,
            outputs=reference.outputs + np.clip(imported_outputs - reference.outputs, -error_bound, error_bound),
        )

    return ImportedModel(forest, predict_reference, _SOURCE_NAME, rounding_error_bound=ensemble.rounding_error_bound)


def _lower_outputs(
    model: Any, ports: Sequence[InputPort], views: Sequence[View], lowerings: dict[str, NodeLowering]
) -> tuple[dict[str, View], LabelOutput | None, tuple[Label, ...] | None]:
    names, label_output = find_outputs(model.graph)
    output_names = [*names, label_output.scores] if label_output else names
    inputs = {port.name: view for port, view in zip(ports, views, strict=True)}
    outputs = dict(
        zip(output_names, lower_graph(model, inputs, output_names, lowerings, ports[0].batch_size or 1), strict=True)
    )
    if label_output is None:
        return outputs, None, None
    class_count = outputs[label_output.scores].index.size
    if outputs[label_output.scores].shape != (1, class_count) or class_count != len(
        label_output.labels or range(class_count)
    ):
        raise UnsupportedError(f"The ONNX output {label_output.name!r} is not one label for each row. Remove it.")
    # A binary model may output a single score. Select the tensor that has one score for each class.
    name = next(name for name, view in outputs.items() if view.index.size == class_count)
    return {name: outputs[name]}, label_output, convert_labels(label_output.labels or range(class_count))


def _get_column_names(ports: Sequence[InputPort]) -> tuple[list[str], bool]:
    """Return the column names, and whether they come from the model, which then has one input for each column."""
    width = sum(math.prod(port.shape) for port in ports)
    named = width == len(ports) > 1
    return [port.name for port in ports] if named else [f"x{index}" for index in range(width)], named


def _find_imputed_inputs(graph: Graph, runtime: OnnxRunner, row: NDArray[np.float32]) -> NDArray[np.bool_]:
    if not any(isinstance(node.op, ops.Impute) for node in graph.nodes):
        return np.zeros(len(row), bool)
    rows = np.where(np.eye(len(row), dtype=bool), np.float32(np.nan), row)
    return np.asarray(np.isclose(predict(graph, rows), runtime(rows).outputs, 1e-3, 1e-4).all(axis=1))


def _has_score_outputs(reference: ReferenceOutputs) -> bool:
    """Return whether `reference` has class scores that are not probabilities, which ONNX does not declare."""
    are_probabilities = reference.outputs.min() > -1e-5 and np.allclose(reference.outputs.sum(axis=1), 1, atol=1e-4)
    return reference.classes is not None and not are_probabilities
