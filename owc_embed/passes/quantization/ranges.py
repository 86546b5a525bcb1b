"""Derives each tensor's scale and zero point from its calibrated range."""

import math

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir import ops
from owc_embed.ir.graph import DType, Graph, Tensor
from owc_embed.passes.quantization.calibration import Calibration

Range = tuple[float, float]
# The levels that the calibrated minimum and maximum map to. int16 keeps one bit of headroom.
USED_LEVELS: dict[DType, Range] = {"int8": (-128, 127), "int16": (-16384, 16384)}
MIN_SCALE = 1e-18  # so that the product of two is still a normal float32


def is_quantization_preserving(op: ops.Op) -> bool:
    """Whether the output must have its inputs' scale and zero point."""
    moves = isinstance(op, ops.Reshape | ops.Transpose | ops.Gather | ops.Pad | ops.Concatenate | ops.Pool)
    return moves or (isinstance(op, ops.Unary) and op.kind in ("relu6", "relu1"))


def compute_shared_width(lows: NDArray, highs: NDArray, dtype: DType) -> float:
    """Returns the width of the smallest quantisation range that covers every channel."""
    low = min(lows.min(), 0)
    high = max(highs.max(), 0)
    return float(high - low if dtype == "int8" else 2 * max(high, -low))


def choose_quantization(values: Range, dtype: DType, min_scale: float = 0.0) -> Tensor:
    low, high = values
    min_level, max_level = USED_LEVELS[dtype]
    width = compute_shared_width(np.array(low), np.array(high), dtype)
    scale = float(np.float32(max(width / (max_level - min_level), min_scale, MIN_SCALE) if width or min_scale else 1))
    return Tensor((), dtype, scale, round(min_level - min(low, 0) / scale) if dtype == "int8" else 0)


def compute_required_ranges(graph: Graph, last: int, calibration: Calibration, dtype: DType) -> dict[int, Range]:
    """Returns the calibrated ranges, narrowed where all readers saturate and widened where a reader shares them."""
    ranges: dict[int, Range] = {}
    for tensor_id in range(last, -1, -1):
        low = float(calibration.lows[tensor_id].min())
        high = float(calibration.highs[tensor_id].max())
        required_values = []
        for reader, node in enumerate(graph.nodes[tensor_id:last], tensor_id + 1):
            if tensor_id in node.inputs:
                floor, ceiling = _get_unsaturated_range(node.op, dtype)
                required_values += [min(max(low, floor), ceiling), max(min(high, ceiling), floor)]
                required_values += ranges[reader] if is_quantization_preserving(node.op) else ()
        ranges[tensor_id] = (min(required_values), max(required_values)) if required_values else (low, high)
    return ranges


def _get_unsaturated_range(op: ops.Op, dtype: DType) -> Range:
    """Returns the input range outside which the output of `op` changes by less than half an LSB."""
    if isinstance(op, ops.Unary) and op.kind in ("tanh", "sigmoid"):
        # int16 represents twice this range, because of its bit of headroom.
        limit = (math.log(2**9) if dtype == "int8" else math.log(2**17) / 2) / (2 if op.kind == "tanh" else 1)
        return -limit, limit
    if isinstance(op, ops.Unary) and op.kind in ("relu", "relu6", "relu1"):
        return ops.ACTIVATION_LIMITS[op.kind]
    return -math.inf, math.inf
