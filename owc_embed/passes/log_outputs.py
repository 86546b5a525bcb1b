"""Converts the outputs of a regressor that was fitted on log10 targets back to the targets' units."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir import ops
from owc_embed.ir.forest import Forest, LinkFunction
from owc_embed.ir.graph import Graph, GraphBuilder

_LN_10 = math.log(10)
_MAX_EXPONENT = 88.0  # exp(88) is 1.7e38, half the largest float32
_LINEAR_REGION = 2.0**-20  # for |m| below this, expm1(m) equals m to float32 rounding


def exponentiate_outputs(model: Forest | Graph, is_logarithmic: NDArray[np.bool_]) -> Forest | Graph:
    """Returns a model that gives 10**y for each output y that `is_logarithmic` marks, and y for the others."""
    if not is_logarithmic.any():
        return model
    if isinstance(model, Graph):
        return _exponentiate_graph(model, is_logarithmic)
    return _exponentiate_forest(model, is_logarithmic)


def _exponentiate_graph(graph: Graph, is_logarithmic: NDArray[np.bool_]) -> Graph:
    builder = GraphBuilder(graph.input, list(graph.nodes))
    outputs = len(graph.nodes)
    log_indices = np.flatnonzero(is_logarithmic).tolist()
    linear_indices = np.flatnonzero(~is_logarithmic).tolist()
    if not linear_indices:
        _add_clamped_power(builder, outputs, len(log_indices))
        return builder.finish(graph.signature)
    powers = _add_clamped_power(builder, builder.add(ops.Gather(tuple(log_indices)), outputs), len(log_indices))
    joined = builder.add(ops.Concatenate(0), powers, builder.add(ops.Gather(tuple(linear_indices)), outputs))
    builder.add(ops.Gather(tuple(np.argsort(log_indices + linear_indices).tolist())), joined)
    return builder.finish(graph.signature)


def _add_clamped_power(builder: GraphBuilder, tensor_id: int, size: int) -> int:
    """Adds 10**x, with the natural exponent clamped to ±_MAX_EXPONENT so that extrapolation cannot overflow."""
    zeros = np.zeros(size)
    normalized = builder.add(ops.Affine(zeros, np.full(size, _LN_10 / _MAX_EXPONENT), zeros), tensor_id)
    clamped = builder.add(ops.Unary("relu1"), normalized)
    exponent = builder.add(ops.Affine(zeros, np.full(size, _MAX_EXPONENT), zeros), clamped)
    return builder.add(ops.Unary("exp"), exponent)


def _exponentiate_forest(forest: Forest, is_logarithmic: NDArray[np.bool_]) -> Forest:
    """A forest has one link for all outputs. With outputs of both kinds, it is scale * expm1(margin) + offset.

    A logarithmic output has scale = offset, which gives scale * exp(margin). The scale is a power of two below the
    forest's minimum, so nothing cancels. A linear output has margins so small that expm1 is the identity.
    """
    if is_logarithmic.all():
        return _rescale_margins(forest, np.full(len(forest.base), _LN_10), 0, LinkFunction("exp"))
    minimum = forest.base.copy()
    magnitude = np.abs(forest.base)
    for tree in forest.trees:
        minimum[tree.margins] += tree.values.min(axis=0)
        magnitude[tree.margins] += np.abs(tree.values).max(axis=0)
    log_exponents = np.floor(np.maximum(minimum, forest.base - 24).clip(-37, 37) * math.log2(10))
    scales = 2.0 ** np.where(is_logarithmic, log_exponents, np.frexp(magnitude / _LINEAR_REGION)[1])
    link = LinkFunction("expm1", tuple(scales.tolist()), tuple((scales * is_logarithmic).tolist()))
    return _rescale_margins(
        forest, np.where(is_logarithmic, _LN_10, 1 / scales), -np.log(scales) * is_logarithmic, link
    )


def _rescale_margins(
    forest: Forest, factors: NDArray[np.float64], shifts: NDArray | float, link: LinkFunction
) -> Forest:
    trees = tuple(replace(tree, values=tree.values * factors[tree.margins]) for tree in forest.trees)
    return replace(forest, trees=trees, base=forest.base * factors + shifts, link=link)


def find_exponential_outputs(graph: Graph) -> NDArray[np.bool_]:
    """Marks each output that is a positive multiple of an exponential, so that its error is naturally relative."""
    masks = [np.zeros(graph.input.size, bool)]
    for node in graph.nodes:
        inputs = [masks[tensor_id] for tensor_id in node.inputs]
        match node.op:
            case ops.Unary(kind="exp"):
                mask = np.ones(node.output.size, bool)
            case ops.Affine() as op if len(node.output.shape) == 1:
                mask = inputs[0] & (op.centre == 0) & (op.offset == 0) & (op.scale > 0)
            case ops.Gather() as op if len(node.output.shape) == 1:
                mask = inputs[0][list(op.indices)]
            case ops.Concatenate() if len(node.output.shape) == 1:
                mask = np.concatenate(inputs)
            case _:
                mask = np.zeros(node.output.size, bool)
        masks.append(mask)
    return masks[-1]
