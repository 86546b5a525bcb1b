"""Traverses an ONNX graph: folds constants, applies indexing operators to views, and lowers every other node."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, UnsupportedError
from owc_embed.common.extras import import_optional_module
from owc_embed.importers.networks.boundary import attach_error_context
from owc_embed.importers.networks.layout import View
from owc_embed.importers.schemas.schema import LibraryRecord

DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
SHAPE_OPERATORS = ("Shape", "Size")
# These only select and reorder values, so evaluating one on the index array of a view gives the resulting view.
_INDEXING_OPERATORS = (
    "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Gather",
    "ArrayFeatureExtractor",
)  # fmt: skip
FOLDED_OPERATORS = (
    *_INDEXING_OPERATORS, "Constant", "ConstantOfShape", "Shape", "Size", "Concat", "Cast", "CastLike", "Expand",
    "Range", "Add", "Sub", "Mul", "Div", "Mod", "Neg", "Sqrt", "Reciprocal", "Pow", "Exp", "Floor", "Ceil", "Min",
    "Max", "Equal", "Where", "ReduceProd",
)  # fmt: skip


@dataclass(frozen=True)
class BoundNode:
    """A node whose `inputs` are resolved to views, constant arrays, or None for an omitted input."""

    op_type: str
    inputs: Sequence[Any]
    attributes: LibraryRecord
    opset: int

    @property
    def data_input(self) -> View:
        if not isinstance(self.inputs[0], View):
            raise UnsupportedError("its first input is a constant, and must depend on the model's input")
        return self.inputs[0]

    def get_attribute(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def get_constant(self, position: int, attribute: str = "", default: Any = None) -> Any:
        """Return the constant input at `position`, or else `attribute`, which holds the value in older opsets."""
        value = self.inputs[position] if position < len(self.inputs) else None
        if isinstance(value, View):
            raise UnsupportedError(f"its input {position} depends on the data, and must be a constant")
        return self.get_attribute(attribute, default) if value is None else value


NodeLowering = Callable[[BoundNode], View]


def decode_attributes(node: Any) -> LibraryRecord:
    import onnx

    def decode_value(value: Any) -> Any:
        if isinstance(value, list):
            return [decode_value(item) for item in value]
        if isinstance(value, onnx.TensorProto):
            return onnx.numpy_helper.to_array(value)
        return value.decode() if isinstance(value, bytes) else value

    return {attribute.name: decode_value(onnx.helper.get_attribute_value(attribute)) for attribute in node.attribute}


def describe_node(node: Any) -> str:
    return f"The ONNX operator {node.op_type} ({node.output[0]!r})"


def list_required_nodes(graph: Any, names: Collection[str]) -> list[Any]:
    """Return the nodes of `graph` that the tensors `names` depend on, in topological order."""
    needed = set(names)
    nodes = []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(filter(None, node.input))
            nodes.append(node)
    return nodes[::-1]


def lower_graph(
    model: Any,
    views: Mapping[str, View],
    output_names: Sequence[str],
    lowerings: Mapping[str, NodeLowering],
    batch_size: int,
) -> list[View]:
    """Return a view of each of `output_names`. A view holds one row, even if the model has a fixed `batch_size`."""
    import onnx

    opsets = {"" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in model.opset_import}
    values: dict[str, View | NDArray | None] = {
        tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer
    }
    values |= {"": None, **views}
    nodes = list_required_nodes(model.graph, output_names)
    _reject_operators(
        [node for node in nodes if node.domain not in DOMAINS or node.op_type not in (*FOLDED_OPERATORS, *lowerings)],
        lowerings,
    )
    used = {*output_names, *(name for node in nodes for name in node.input)}
    for node in nodes:
        inputs = [values[name] for name in node.input]
        description = describe_node(node)
        is_constant = node.op_type in SHAPE_OPERATORS or not any(isinstance(value, View) for value in inputs)
        if node.op_type not in (FOLDED_OPERATORS if is_constant else (*_INDEXING_OPERATORS, *lowerings)):
            _reject_operators([node], lowerings)
        bound_node = BoundNode(node.op_type, inputs, decode_attributes(node), opsets.get("", 1))
        try:
            with attach_error_context(description):
                if is_constant:
                    results: Any = _evaluate_node(
                        node, [_create_placeholder(value, batch_size) for value in inputs], opsets
                    )
                elif node.op_type in _INDEXING_OPERATORS:
                    results = _apply_to_indices(node, bound_node, opsets, batch_size)
                else:  # a classifier's scores are its second output; other operators support only their first
                    results = [None] * node.op_type.endswith("Classifier") + [lowerings[node.op_type](bound_node)]
        except (ValueError, LookupError, TypeError, RuntimeError, ArithmeticError) as error:
            raise OwcError(
                f"{description} has invalid inputs or attributes ({error}). Save the model again."
            ) from error
        values.update((name, result) for name, result in zip(node.output, results, strict=False) if result is not None)
        if unsupported_outputs := set(node.output).difference(values) & used:
            raise UnsupportedError(
                f"{description} cannot be exported: the model uses its output {min(unsupported_outputs)!r}."
            )
    return [_get_output_view(name, values[name]) for name in output_names]


def _get_output_view(name: str, value: View | NDArray | None) -> View:
    if not isinstance(value, View):
        raise UnsupportedError(f"The ONNX output {name!r} does not depend on the input. Remove it.")
    return value


def _reject_operators(nodes: Sequence[Any], lowerings: Collection[str]) -> None:
    if names := [*dict.fromkeys(n.op_type if n.domain in DOMAINS else f"{n.domain}.{n.op_type}" for n in nodes)]:
        raise UnsupportedError(
            f"The ONNX operator{'s' * (len(names) > 1)} {', '.join(names)} cannot be exported. In this kind of "
            f"model, use {', '.join(sorted((*lowerings, *_INDEXING_OPERATORS)))}."
        )


def _create_placeholder(value: Any, batch_size: int) -> Any:
    """Replace a view with an array of its shape for `batch_size` rows. Return any other `value` unchanged."""
    if not isinstance(value, View):
        return value
    return np.broadcast_to(0, [size * (1 if axis else batch_size) for axis, size in enumerate(value.shape)])


def _apply_to_indices(node: Any, bound_node: BoundNode, opsets: Mapping[str, int], batch_size: int) -> list[View]:
    constants = [bound_node.get_constant(position) for position in range(1, len(bound_node.inputs))]
    if bound_node.op_type == "Reshape" and len(constants[0]) and constants[0][0] > 0:
        if constants[0][0] % batch_size:
            raise UnsupportedError(f"it mixes the {batch_size} rows of a batch. Export the model with a batch of 1")
        constants[0] = np.array([constants[0][0] // batch_size, *constants[0][1:]])
    return [
        View(bound_node.data_input.tensor_id, index)
        for index in _evaluate_node(node, [bound_node.data_input.index, *constants], opsets)
    ]


def _evaluate_node(node: Any, inputs: Sequence[Any], opsets: Mapping[str, int]) -> list[NDArray]:
    from onnx import ValueInfoProto, helper

    reference = import_optional_module("onnx.reference", "onnx", "Reading an ONNX model")
    feeds = {name: value for name, value in zip(node.input, inputs, strict=True) if name}
    inputs_and_outputs = ([ValueInfoProto(name=name) for name in names] for names in (feeds, node.output))
    graph = helper.make_graph([node], "", *inputs_and_outputs)  # a node without a graph uses the latest opset
    evaluator = reference.ReferenceEvaluator(graph, opsets=dict(opsets))
    return [np.asarray(result) for result in evaluator.run(None, feeds)]
