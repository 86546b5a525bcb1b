"""Converts a fitted curve to a graph, which `predict` and `export` accept."""

from math import factorial

import numpy as np
from numpy.typing import ArrayLike

from owc_embed.common.errors import VerificationError, format_option
from owc_embed.components.model.loading import compute_outputs
from owc_embed.ir import ops
from owc_embed.ir.graph import Graph, GraphBuilder, Tensor
from owc_embed.tasks.channel_models.curves import MAX_ANGLE_DEG, MIN_RELATIVE_DISTANCE, Curve
from owc_embed.tasks.channel_models.task import SQUARES
from owc_embed.training.conversion import build_signature
from owc_embed.training.dataset import Dataset

_COSINE_POWERS = np.arange(2, 16, 2)  # terms of the Taylor series, accurate to float32 rounding
_TOLERANCE = 1e-6  # relative to the targets' range


def build_curve_graph(curve: Curve, data: Dataset) -> Graph:
    """Returns the graph of `curve`, after checking it on `data`, whose features are the curve's inputs."""
    builder = GraphBuilder(Tensor((len(data.features),)))
    terms = _add_terms(curve, builder, builder.add(ops.Impute(np.full(len(curve.means), np.nan), curve.means), 0))
    has_constant = curve.kind != "two-term"
    builder.add(ops.Dense(curve.weights[int(has_constant) :].T.copy(), curve.weights[0] * has_constant), terms)
    graph = builder.finish(build_signature(data, is_forest=False))
    difference = np.abs(compute_outputs(graph, data.rows) - curve.predict(data.rows.astype(np.float64)))
    if not difference.max() <= _TOLERANCE * np.ptp(data.target_values):
        raise VerificationError(
            f"The converted curve differs from the fitted one by up to {difference.max():g}, so it was not saved. "
            f"This is a bug in owc-embed; another {format_option('model')} may avoid it."
        )
    return graph


def _add_terms(curve: Curve, builder: GraphBuilder, inputs: int) -> int:
    """Adds the nodes of `Curve.compute_terms`, without the constant term, and returns their tensor ID."""

    def add_dense(source: int, slope: ArrayLike, offset: float = 0, activation: ops.Activation = "none") -> int:
        weights = np.atleast_2d(np.asarray(slope, float))
        return builder.add(ops.Dense(weights, np.full(len(weights), offset, float), activation), source)

    def concatenate_tensors(*parts: int) -> int:
        return builder.add(ops.Concatenate(0), *parts)

    if curve.kind == SQUARES:
        standard = builder.add(ops.Affine(curve.means, 1 / curve.scales, np.zeros(len(curve.means))), inputs)
        return concatenate_tensors(standard, builder.add(ops.Unary("square"), standard))
    distance = builder.add(ops.Gather((0,)), inputs)
    scale = 1 / curve.scales[0]
    if curve.kind == "linear":
        return add_dense(distance, scale)
    if curve.kind == "two-term":
        return builder.add(ops.Unary("exp"), add_dense(distance, curve.rates[:, None] * scale))
    logarithm = builder.add(
        ops.Unary("log"),
        add_dense(add_dense(distance, scale, -MIN_RELATIVE_DISTANCE, "relu"), 1, MIN_RELATIVE_DISTANCE),
    )
    if curve.kind == "exponential":
        return concatenate_tensors(logarithm, add_dense(distance, scale))
    terms = [logarithm, add_dense(logarithm, 1, -curve.shape[0], "relu")]
    if len(curve.means) > 1:
        angle = add_dense(builder.add(ops.Gather((1,)), inputs), 1 / MAX_ANGLE_DEG, 0, "relu1")
        series = [(-1) ** (n // 2) * np.radians(MAX_ANGLE_DEG) ** n / factorial(n) for n in _COSINE_POWERS.tolist()]
        cosine = add_dense(builder.add(ops.Monomials(_COSINE_POWERS[:, None]), angle), series, 1)
        terms.append(builder.add(ops.Unary("log"), cosine))
    return concatenate_tensors(*terms)
