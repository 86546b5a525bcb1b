"""Finds input rows that exercise a graph: its exact-match constants, and the unsaturated range of its activations."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir import ops
from owc_embed.ir.graph import Graph, Node
from owc_embed.ir.interpreter import run_chunks, run_subgraph
from owc_embed.passes.input_rows import Rows

_SATURATION_THRESHOLD = 4.0  # of the argument of tanh, a sigmoid or a softmax
_BISECTION_STEPS = 48
_BRACKET_FACTORS = (0.999, 1.001)
_MAX_CONSTANT_GROUPS = 4


def count_operations(graph: Graph) -> int:
    """Estimates the arithmetic operations of one inference."""
    total = graph.input.size
    for node in graph.nodes:
        match node.op:
            case ops.Weighted(weights=weights):
                total += node.output.size * weights[0].size
            case ops.KernelSum(vectors=points) | ops.Neighbours(points=points):
                total += 16 * points.size
            case _:
                total += node.output.size
    return total


def list_exact_values(graph: Graph) -> list[list[float]]:
    """Returns, for each input, the missing-value markers and encoder keys that it is compared with."""
    values: list[list[float]] = [[] for _ in range(graph.input.size)]
    input_indices = {0: np.arange(graph.input.size).reshape(graph.input.shape)}  # -1 marks a computed value
    for tensor_id, node in enumerate(graph.nodes, 1):
        sources = [input_indices[source] for source in node.inputs]
        indices = np.full(node.output.shape, -1)
        match node.op:
            case ops.Reshape():
                indices = sources[0].reshape(node.output.shape)
            case ops.Gather():
                indices = sources[0][..., list(node.op.indices)]
            case ops.Concatenate():
                indices = np.concatenate(sources, node.op.axis)
            case ops.Impute():
                indices = sources[0]
                is_marked = (indices >= 0) & np.isfinite(node.op.markers)
                for index, marker in zip(indices[is_marked], node.op.markers[is_marked], strict=True):
                    values[index].append(float(marker))
            case ops.Lookup() if sources[0].item() >= 0:
                values[sources[0].item()] += node.op.keys[np.isfinite(node.op.keys)].tolist()
        input_indices[tensor_id] = indices
    return values


def create_constant_groups(graph: Graph, group_size: int, generator: np.random.Generator) -> list[NDArray]:
    """Returns groups of rows around the first offsets and support vectors of `graph`, taken as raw input values."""
    groups = []
    width = graph.input.size
    for op in (node.op for node in graph.nodes):
        noise = generator.normal(size=(group_size, width))
        if isinstance(op, ops.Affine) and op.scale.all():
            zero_crossing = np.resize(op.centre - op.offset / op.scale, width)
            groups.append(zero_crossing + noise / np.resize(op.scale, width))
        elif isinstance(op, ops.KernelSum) and op.vectors.shape[1] == width and op.vectors.size and op.gammas.any():
            groups.append(generator.choice(op.vectors, group_size) + noise / np.sqrt(op.gammas.max() * width))
        if len(groups) == _MAX_CONSTANT_GROUPS:
            break
    return groups


def find_unsaturated_rows(graph: Graph, tested_rows: Rows, search_rows: Rows, max_unit_count: int) -> list[Rows]:
    """Returns groups of rows for each activation that has units saturated on all `tested_rows`.

    A unit whose argument changes sign between two rows is unsaturated somewhere between them, which bisection finds.
    The end points come from `tested_rows` and `search_rows`. At most `max_unit_count` units are searched in all.
    """
    activations = [node for node in graph.nodes if _can_saturate(graph, node)]
    if not activations:
        return []
    rows = np.concatenate([tested_rows, search_rows]).astype(np.float64)
    is_tested = np.arange(len(rows)) < len(tested_rows)
    order = np.argsort(np.abs(rows).max(axis=1), kind="stable")  # small rows first, as they round least
    rows = rows[order]
    is_tested = is_tested[order]
    chunks = [
        [_compute_arguments(node, tensors[node.inputs[0]]) for node in activations]
        for tensors in run_chunks(graph, rows, 0, max(node.inputs[0] for node in activations))
    ]
    groups = []
    for node, arguments in zip(activations, map(np.concatenate, zip(*chunks, strict=True)), strict=True):
        is_active = (np.abs(arguments[is_tested]) < _SATURATION_THRESHOLD).any(axis=0)
        units = np.flatnonzero(~is_active & (arguments < 0).any(axis=0) & (arguments > 0).any(axis=0))
        units = units[: max(max_unit_count, int(not is_active.any()))]
        if len(units):
            max_unit_count -= len(units)
            negative = rows[(arguments[:, units] < 0).argmax(axis=0)]
            positive = rows[(arguments[:, units] > 0).argmax(axis=0)]
            unsaturated = _bisect_rows(graph, node, units, negative, positive)
            # Far from zero, rounding widens the bound of these rows. Saturated rows on both sides still locate them.
            groups += [unsaturated, np.concatenate([unsaturated * factor for factor in _BRACKET_FACTORS])]
    return groups


def _can_saturate(graph: Graph, node: Node) -> bool:
    is_sigmoidal = isinstance(node.op, ops.Unary) and node.op.kind in ("tanh", "sigmoid")
    is_softmax = isinstance(node.op, ops.Softmax) and node.output.shape[-1] > 1
    return (is_sigmoidal or is_softmax) and not graph.get_input_tensors(node)[0].is_integer


def _compute_arguments(node: Node, values: NDArray) -> NDArray:
    """Returns (rows, units), near 0 where a unit is unsaturated. For a softmax: a logit minus the largest other."""
    if isinstance(node.op, ops.Softmax):
        logits = values.reshape(len(values), -1, node.output.shape[-1]) * node.op.beta
        ordered = np.sort(logits, axis=-1)
        with np.errstate(invalid="ignore"):
            values = logits - np.where(logits == ordered[..., -1:], ordered[..., -2:-1], ordered[..., -1:])
    return values.reshape(len(values), -1)


def _bisect_rows(graph: Graph, node: Node, units: NDArray, negative: NDArray, positive: NDArray) -> Rows:
    for _ in range(_BISECTION_STEPS):
        middle = np.where(np.isnan(negative + positive), negative, (negative + positive) / 2)
        arguments = _compute_arguments(node, run_subgraph(graph, middle, 0, node.inputs[0]))
        arguments = arguments[np.arange(len(units)), units, None]
        if (np.abs(arguments) < 1).all():
            break
        negative = np.where(arguments < 1, middle, negative)
        positive = np.where(arguments > -1, middle, positive)
    return middle.astype(np.float32)


def is_input_range_missed(graph: Graph, rows: Rows) -> bool:
    """Whether a nonlinearity that only linear operators precede is constant on `rows`, although its input varies.

    Such an operator is not constant over all inputs. A later one may be, as its argument has a limited range.
    """
    first_values: dict[int, NDArray] = {}
    varying = set()
    for tensors in run_chunks(graph, rows.astype(np.float64)):
        for tensor_id, values in tensors.items():
            if (values != first_values.setdefault(tensor_id, values[0])).any():
                varying.add(tensor_id)
    return any(
        tensor_id not in varying and varying.intersection(graph.nodes[tensor_id - 1].inputs)
        for tensor_id in _list_first_nonlinearities(graph)
    )


def _list_first_nonlinearities(graph: Graph) -> Iterator[int]:
    nonlinear: set[int] = set()
    for tensor_id, node in enumerate(graph.nodes, 1):
        match node.op:
            case ops.Weighted():
                is_nonlinear = node.op.activation != "none" and bool(node.op.weights.any())
            case ops.KernelSum():
                is_nonlinear = bool(node.op.coefficients.any())
            case ops.Pool() | ops.Binary():
                is_nonlinear = node.op.activation != "none"
            case ops.Softmax():
                is_nonlinear = node.output.shape[-1] > 1
            case _:
                is_nonlinear = isinstance(node.op, ops.Unary)
        follows_nonlinearity = bool(nonlinear.intersection(node.inputs))
        if is_nonlinear or follows_nonlinearity:
            nonlinear.add(tensor_id)
        if is_nonlinear and not follows_nonlinearity:
            yield tensor_id
