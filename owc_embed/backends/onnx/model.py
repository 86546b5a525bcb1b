"""Builds the ONNX model of a forest or a graph: its input, input validation, outputs and metadata."""

import json
from functools import partial, reduce
from typing import Any

import numpy as np
import onnx

from owc_embed.backends.onnx.forest import write_forest
from owc_embed.backends.onnx.graph import write_graph
from owc_embed.backends.onnx.writer import OnnxWriter
from owc_embed.common.errors import UnsupportedError
from owc_embed.ir.forest import Forest
from owc_embed.ir.graph import Graph
from owc_embed.ir.signature import Signature

OPSETS = {"": 17, "ai.onnx.ml": 3}  # those of ONNX 1.12
_IR_VERSION = 8
INPUT = "x"
OUTPUT = "y"
LABEL = "label"
NO_LABEL = -(2**31)


def serialize_onnx_model(model: Forest | Graph, name: str, float_dtype: type = np.float32) -> bytes:
    """`float_dtype` is the arithmetic type of a graph, and is ignored for a forest."""
    if isinstance(model, Graph) and model.is_quantized:
        raise UnsupportedError(
            "A quantised model cannot become ONNX, whose runtimes round differently. Export the float model."
        )
    writer = OnnxWriter()
    signature = model.signature
    y = (
        write_forest(writer, model, INPUT)
        if isinstance(model, Forest)
        else write_graph(writer, model, INPUT, float_dtype)
    )
    is_rejected = _write_rejection_mask(writer, signature)
    if is_rejected:
        writer.add("Where", is_rejected, writer.add_constant(np.nan, np.float32), y)
    else:
        writer.add("Identity", y)
    writer.rename_last_output(OUTPUT)
    outputs = [_create_value_info(OUTPUT, onnx.TensorProto.FLOAT, len(signature.outputs))]
    if signature.labels:
        outputs.append(_write_label(writer, signature, y, is_rejected))
    inputs = [_create_value_info(INPUT, onnx.TensorProto.FLOAT, len(signature.inputs))]
    domains = sorted({node.domain for node in writer.nodes})
    proto = onnx.helper.make_model(
        onnx.helper.make_graph(writer.nodes, name, inputs, outputs, writer.weights),
        ir_version=_IR_VERSION,
        opset_imports=[onnx.helper.make_opsetid(domain, OPSETS[domain]) for domain in domains],
        producer_name="owc-embed",
    )
    onnx.helper.set_model_props(
        proto, {key: json.dumps(value) for key, value in _build_metadata(signature).items() if value}
    )
    return proto.SerializeToString(deterministic=True)


def _create_value_info(name: str, kind: int, *shape: int) -> Any:
    return onnx.helper.make_tensor_value_info(name, kind, ["rows", *shape])


def _write_rejection_mask(writer: OnnxWriter, signature: Signature) -> str | None:
    """Writes a (rows, 1) mask of the rows that the source model rejects, by the same rules as the C export."""
    inputs = signature.inputs
    add = writer.add

    def add_floats(values: Any) -> str:
        return writer.add_constant(values, np.float32)

    def reduce_any(flags: str) -> str:
        return add("Greater", writer.reduce_sum(writer.cast(flags, np.float32), 1, keep_axis=True), add_floats(0))

    violations = []
    if required := [index for index, column in enumerate(inputs) if not column.accepts_missing]:
        violations.append(
            reduce_any(add("IsNaN", INPUT if len(required) == len(inputs) else writer.gather_columns(INPUT, required)))
        )
    if bounded := [index for index, column in enumerate(inputs) if column.is_bounded]:
        x = writer.gather_columns(INPUT, bounded)
        low, high = np.transpose([(inputs[i].low, inputs[i].high) for i in bounded])
        violations.append(reduce_any(add("Or", add("Less", x, add_floats(low)), add("Greater", x, add_floats(high)))))
    for index, column in enumerate(inputs):
        if column.only is not None:
            x = writer.gather_columns(INPUT, [index])
            violations.append(
                add("Not", add("Or", reduce_any(add("Equal", x, add_floats(column.only))), add("IsNaN", x)))
            )
    return reduce(partial(add, "Or"), violations) if violations else None


def _write_label(writer: OnnxWriter, signature: Signature, y: str, is_rejected: str | None) -> Any:
    labels = signature.labels or ()
    is_text = isinstance(labels[0], str)
    best = writer.add("ArgMax", y, axis=1, keepdims=0)
    if is_rejected:
        best = writer.add("Where", writer.reshape(is_rejected, ()), writer.add_integers(len(labels)), best)
    writer.add(
        "Gather", writer.add_constant([*labels, "" if is_text else NO_LABEL], object if is_text else np.int64), best
    )
    writer.rename_last_output(LABEL)
    return _create_value_info(LABEL, onnx.TensorProto.STRING if is_text else onnx.TensorProto.INT64)


def _build_metadata(signature: Signature) -> dict[str, object]:
    return {
        "inputs": [column.name for column in signature.inputs],
        "categories": {column.name: column.categories for column in signature.inputs if column.categories},
        "outputs": signature.outputs,
        "labels": signature.labels,
    }
