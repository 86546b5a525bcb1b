"""Stores a float graph in a .owc file: nodes and their attributes in the manifest, arrays as nodeN.FIELD.npy.

The schema of each node derives from the annotations of its operator.
"""

import json
import re
from dataclasses import asdict, fields, is_dataclass, replace
from functools import cache
from typing import Annotated, Any, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, create_model

from owc_embed.common.errors import OwcError, UnsupportedError
from owc_embed.ir import ops
from owc_embed.ir.graph import Graph, GraphBuilder, Tensor
from owc_embed.ir.ops.base import NOT_STORED, ArraySpec, BoundedShape, Index, get_lowering
from owc_embed.ir.stored import ArchiveReader, Manifest, StoredSchema, read_array, require

_STORED_NAMES: dict[type, str] = {
    op_type: re.sub(r"(?<=.)(?=[A-Z])", "_", op_type.__name__).lower()
    for op_type in get_args(ops.Op)
    if op_type not in (ops.Quantize, ops.Dequantize)
}
_OPERATOR_TYPES = {name: op_type for op_type, name in _STORED_NAMES.items()}


class _NodeEntry(StoredSchema):
    model_config = ConfigDict(extra="allow")  # the operator's attributes
    op: str
    inputs: tuple[Index, ...]


class _Manifest(Manifest):
    scores: bool
    input_shape: BoundedShape
    nodes: Annotated[tuple[_NodeEntry, ...], Field(min_length=1)]


def serialize_graph(graph: Graph) -> tuple[dict[str, object], dict[str, NDArray]]:
    """Returns the manifest fields of `graph`, and its arrays by member name."""
    if graph.is_quantized:
        raise OwcError("A model file holds a float network. Save the float model, and quantise it on export.")
    nodes = []
    arrays = {}
    for tensor_id, node in enumerate(graph.nodes, 1):
        op_type: type = type(node.op)
        entry: dict[str, object] = {"op": get_lowering(_STORED_NAMES, node.op, "model files"), "inputs": node.inputs}
        attribute_types, array_specs = _classify_fields(op_type)
        for name, annotation in attribute_types.items():
            value = getattr(node.op, name)
            entry[name] = asdict(value) if _is_nested(annotation) else value
        nodes.append(entry)
        for name, spec in array_specs.items():
            array = getattr(node.op, name)
            arrays[f"node{tensor_id}.{name}"] = (
                array if array.dtype.str in spec.dtypes else array.astype(spec.dtypes[0])
            )
    return {"scores": graph.signature.scores, "input_shape": graph.input.shape, "nodes": nodes}, arrays


def deserialize_graph(manifest_json: bytes, archive: ArchiveReader) -> Graph:
    """Rebuilds the graph and infers every shape again. Raises ValueError if the content is invalid."""
    manifest = _Manifest.model_validate_json(manifest_json)
    builder = GraphBuilder(Tensor(manifest.input_shape))
    try:
        for tensor_id, entry in enumerate(manifest.nodes, 1):
            require(max(entry.inputs, default=0) < tensor_id, f"node {tensor_id} reads a tensor that comes after it")
            op = _deserialize_operator(entry, f"node{tensor_id}", archive)
            shapes = [builder[source].shape for source in entry.inputs]
            require(
                op.accepts_input_count(len(shapes)) and op.is_well_formed(*shapes), f"node {tensor_id} is malformed"
            )
            builder.add(op, *entry.inputs)
        return builder.finish(replace(manifest.build_signature(), scores=manifest.scores))
    except UnsupportedError as error:
        raise ValueError(str(error)[0].lower() + str(error)[1:].rstrip(".")) from error


def _deserialize_operator(entry: _NodeEntry, prefix: str, archive: ArchiveReader) -> ops.Op:
    require(entry.op in _OPERATOR_TYPES, f"this release has no operator {entry.op!r}")
    op_type = _OPERATOR_TYPES[entry.op]
    attribute_types, array_specs = _classify_fields(op_type)
    values = dict(_create_schema(op_type).model_validate_json(json.dumps(entry.model_extra)))
    for name, annotation in attribute_types.items():
        if isinstance(values[name], StoredSchema):
            values[name] = annotation(**dict(values[name]))
    for name, spec in array_specs.items():
        values[name] = read_array(archive, f"{prefix}.{name}", spec.rank, *spec.dtypes)
        require(not spec.must_be_finite or np.isfinite(values[name]).all(), f"{prefix}.{name}.npy is not finite")
    return op_type(**values)


def _is_nested(annotation: object) -> bool:
    return is_dataclass(annotation)


@cache
def _classify_fields(dataclass_type: type) -> tuple[dict[str, Any], dict[str, ArraySpec]]:
    """Returns the annotations of the attributes and the specifications of the arrays, in their stored order.

    That is the order of declaration, with nested dataclasses last.
    """
    annotations = get_type_hints(dataclass_type, include_extras=True)
    attribute_types = {}
    array_specs = {}
    for name in sorted((field.name for field in fields(dataclass_type)), key=lambda key: _is_nested(annotations[key])):
        metadata = getattr(annotations[name], "__metadata__", ())
        if specs := [item for item in metadata if isinstance(item, ArraySpec)]:
            array_specs[name] = specs[0]
        elif NOT_STORED not in metadata:
            attribute_types[name] = annotations[name]
    return attribute_types, array_specs


@cache
def _create_schema(dataclass_type: type) -> type[StoredSchema]:
    """Returns a pydantic model that requires every attribute of `dataclass_type`, including those with a default."""
    definitions: dict[str, Any] = {
        name: (_create_schema(annotation) if _is_nested(annotation) else annotation, ...)
        for name, annotation in _classify_fields(dataclass_type)[0].items()
    }
    return create_model(dataclass_type.__name__, __base__=StoredSchema, **definitions)
