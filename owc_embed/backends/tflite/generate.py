"""Turns an int8 graph into a .tflite file."""

import json

from owc_embed.backends.tflite.flatbuffer import FileBuilder
from owc_embed.backends.tflite.operators import write_node
from owc_embed.backends.tflite.usage import TfliteUsage, describe_usage
from owc_embed.common.errors import UnsupportedError, format_option
from owc_embed.ir import ops
from owc_embed.ir.graph import Graph

METADATA_NAME = "owc_embed_usage"


def find_int8_subgraph(graph: Graph) -> tuple[int, int]:
    """Returns the ids of the first and last tensor that the file contains."""
    subgraph = graph.find_quantized_subgraph()
    if (
        subgraph is None
        or subgraph[0] == subgraph[1]
        or any(node.inputs and node.output.dtype != "int8" for node in graph.nodes[subgraph[0] - 1 : subgraph[1]])
    ):
        raise UnsupportedError(
            f"A TFLite export must be int8 from its first layer to its last. Use {format_option('target', 'c')}."
        )
    return subgraph


def describe_tflite_usage(graph: Graph) -> TfliteUsage:
    return describe_usage(graph, *find_int8_subgraph(graph))


def serialize_tflite_model(graph: Graph) -> tuple[bytes, list[str]]:
    """Returns the file's content, and notes on any scaling that its user must apply."""
    first, last = find_int8_subgraph(graph)
    usage = describe_tflite_usage(graph)
    file = FileBuilder()
    tensors = graph.tensors
    tensor_indices = {first: file.add_activation(tensors[first])}
    for tensor_id, node in enumerate(graph.nodes[:last], 1):
        if isinstance(node.op, ops.Constant) and node.output.is_integer:
            tensor_indices[tensor_id] = file.add_activation(node.output, node.op.values)
        elif tensor_id > first:
            tensor_indices[tensor_id] = write_node(
                file, node, tensors[node.inputs[0]], [tensor_indices[source] for source in node.inputs]
            )
    # The tensor names point a user without NAME.json to the metadata.
    source, output = (
        f"{port}_scaled_as_in_metadata_{METADATA_NAME}" if port in usage.list_scaled_tensors() else port
        for port in ("input", "output")
    )
    notes = usage.format_notes()
    metadata = {METADATA_NAME: json.dumps(usage.to_dict()).encode()} if notes else {}
    return file.pack(tensor_indices[first], tensor_indices[last], (source, output), metadata), notes
