"""Rounds a layer's weights and biases."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir import ops
from owc_embed.ir.graph import Tensor
from owc_embed.ir.layer_arithmetic import compute_max_sums
from owc_embed.ir.rescaling import SUM_LIMIT, compute_max_offset
from owc_embed.passes.quantization.calibration import Moments
from owc_embed.passes.quantization.ranges import MIN_SCALE

_DAMPING = 0.01  # regularises the covariance, as a fraction of the mean variance
_SAFETY_FACTOR = 1.02
_MIN_MULTIPLIER = 2.0**-24  # a smaller weight scale cannot affect the output, and needs very large shifts


def quantize_layer[Layer: ops.Weighted](op: Layer, source: Tensor, output_scale: float, moments: Moments) -> Layer:
    """Uses the smallest scale per channel for which the weights fit their dtype and the sums fit the accumulator."""
    weights = op.weights.reshape(len(op.weights), -1).astype(np.float64)
    max_weight = source.limits[1]
    magnitudes = np.abs(weights)
    max_sums = magnitudes.sum(axis=1) * compute_max_offset(source) + np.abs(op.bias) / source.scale
    scales = np.maximum(magnitudes.max(axis=1) / max_weight, _SAFETY_FACTOR * max_sums / SUM_LIMIT)
    scales = scales.clip(min=max(_MIN_MULTIPLIER * output_scale / source.scale, MIN_SCALE))
    feedback = _compute_error_feedback(moments.covariance)
    while True:
        float32_scales = scales.astype(np.float32)
        scales = float32_scales.astype(np.float64)
        integers = _round_weights(weights / scales[:, None], feedback, max_weight)
        # The bias compensates for the mean rounding error.
        bias = op.bias + ((weights - integers * scales[:, None]) * moments.mean).sum(axis=1)
        layer = replace(
            op,
            weights=integers.astype(source.dtype).reshape(op.weights.shape),
            bias=np.rint(bias / (scales * source.scale)).astype(np.int64),
            weight_scales=float32_scales,
        )
        excess = compute_max_sums(layer, source) / SUM_LIMIT
        if excess.max() < 1:
            return layer
        scales = np.where(excess < 1, scales, scales * excess * _SAFETY_FACTOR)


def _compute_error_feedback(covariance: NDArray[np.float64] | None) -> NDArray[np.float64] | None:
    """Row i holds the least-squares corrections to the later weights for a unit error in weight i."""
    if covariance is None or not (variance := float(np.diag(covariance).mean())) > 0:
        return None
    try:
        factor = np.linalg.cholesky(np.linalg.inv(covariance / variance + _DAMPING * np.eye(len(covariance)))).T
    except np.linalg.LinAlgError:  # the inputs were constant apart from rounding
        return None
    return factor / np.diag(factor)[:, None]


def _round_weights(
    weights: NDArray[np.float64], feedback: NDArray[np.float64] | None, limit: int
) -> NDArray[np.float64]:
    if feedback is None:
        return np.rint(weights).clip(-limit, limit)
    columns = weights.T.copy()
    for index, column in enumerate(columns):
        integers = np.rint(column).clip(-limit, limit)
        columns[index + 1 :] -= np.outer(feedback[index, index + 1 :], column - integers)
        columns[index] = integers
    return columns.T
