"""Expresses a graph's float prologue and epilogue as per-element constants, which the user of the file applies."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from owc_embed.common.errors import UnsupportedError, format_option
from owc_embed.ir import ops
from owc_embed.ir.graph import Graph

_EXPLANATIONS = {
    "Lookup": "encoding of categories",
    "Monomials": "polynomial features",
    "Votes": "one-against-one votes",
}


@dataclass(frozen=True)
class Term:
    """function((value − centre) × gain + offset), where value is element `index` of the source tensor."""

    index: int
    centre: float = 0.0
    gain: float = 1.0
    offset: float = 0.0
    missing: tuple[float, float] | None = None  # the marker, besides NaN, of a missing value, and its replacement
    function: str | None = None


def trace_terms(graph: Graph, first: int, last: int, value_range: tuple[float, float] | None = None) -> list[Term]:
    """Returns a Term of tensor `first` for each element of tensor `last`, or [] if only the shape changes.

    With the `value_range` of tensor `first`, a clamp that no value can reach is omitted.
    """
    if all(isinstance(node.op, ops.Reshape) for node in graph.nodes[first:last]):
        return []
    start = graph.tensors[first]
    arrays = {first: np.array([Term(index) for index in range(start.size)]).reshape(start.shape)}
    for tensor_id, node in enumerate(graph.nodes[first:last], first + 1):
        if node.op == ops.Unary("relu1") and value_range and _is_within_unit_range(arrays[node.inputs[0]], value_range):
            arrays[tensor_id] = arrays[node.inputs[0]]
        elif not node.output.is_integer:
            arrays[tensor_id] = _apply_operator(node.op, [arrays[source] for source in node.inputs])
    return list(arrays[last].ravel())


def _is_within_unit_range(terms: Any, value_range: tuple[float, float]) -> bool:
    return all(
        not term.function and abs((value - term.centre) * term.gain + term.offset) <= 1
        for term in terms.flat
        for value in value_range
    )


def _apply_operator(op: ops.Op, arrays: list[Any]) -> Any:
    match op:
        case ops.Reshape():
            return arrays[0].reshape(op.shape)
        case ops.Gather():
            return arrays[0][..., list(op.indices)]
        case ops.Concatenate():
            return np.concatenate(arrays, op.axis)
        case ops.Affine():
            return np.frompyfunc(_scale_term, 4, 1)(arrays[0], op.centre, op.scale, op.offset)
        case ops.Impute():
            return np.frompyfunc(_impute_term, 3, 1)(arrays[0], op.markers, op.fills)
        case ops.Unary() if op.kind != "leaky_relu":
            return np.frompyfunc(_apply_function, 2, 1)(arrays[0], op.kind)
    raise _create_unsupported_error(_EXPLANATIONS.get(type(op).__name__, type(op).__name__))


def _scale_term(term: Term, centre: float, scale: float, offset: float) -> Term:
    if term.function:
        if (centre, scale, offset) == (0, 1, 0):
            return term
        raise _create_unsupported_error(f"scaling after {term.function}")
    if term.gain == 1 and term.offset == term.centre == 0:
        return replace(term, centre=centre, gain=scale, offset=offset)
    return replace(term, gain=term.gain * scale, offset=(term.offset - centre) * scale + offset)


def _impute_term(term: Term, marker: float, fill: float) -> Term:
    if term != Term(term.index):
        raise _create_unsupported_error("imputation after other steps")
    return replace(term, missing=(marker, fill))


def _apply_function(term: Term, function: str) -> Term:
    if term.function:
        raise _create_unsupported_error(f"{function} after {term.function}")
    return replace(term, function=function)


def _create_unsupported_error(description: str) -> UnsupportedError:
    return UnsupportedError(
        f"A fully int8 TFLite file cannot hold the model's {description}. Use {format_option('target', 'c')}, "
        "which computes it in float, or fit the model on preprocessed columns."
    )
