"""Adds a lower and an upper bound after each output of a regressor, at constant offsets."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, format_option
from owc_embed.ir import ops
from owc_embed.ir.forest import Forest
from owc_embed.ir.graph import Graph, GraphBuilder

_SUFFIXES = ("", " lower", " upper")


def list_bounded_output_names(targets: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(name + suffix for name in targets for suffix in _SUFFIXES)
    if duplicates := [name for name in targets if names.count(name) > 1]:
        raise OwcError(
            f"{format_option('bounds')} adds an output named {duplicates[0]!r}, which is also a target. "
            "Rename that column."
        )
    return names


def add_bound_outputs(model: Forest | Graph, lower: NDArray[np.float64], upper: NDArray[np.float64]) -> Forest | Graph:
    names = list_bounded_output_names(model.signature.outputs)
    signature = replace(model.signature, outputs=names)
    offsets = np.column_stack([np.zeros_like(lower), lower, upper]).ravel()
    copy_count = len(_SUFFIXES)
    if isinstance(model, Graph):
        builder = GraphBuilder(model.input, list(model.nodes))
        repeated = builder.add(ops.Gather(tuple(index // copy_count for index in range(len(names)))), len(model.nodes))
        builder.add(ops.Affine(np.zeros(len(names)), np.ones(len(names)), offsets), repeated)
        return builder.finish(signature)
    assert model.link.kind == "identity"  # true of every regressor that `train` fits
    trees = tuple(
        replace(tree, values=tree.values.repeat(copy_count, axis=1), first_margin=copy_count * tree.first_margin)
        for tree in model.trees
    )
    return Forest(signature, trees, model.base.repeat(copy_count) + offsets)
