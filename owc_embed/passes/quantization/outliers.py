"""Finds the few rows whose values would dominate the range of a quantised tensor."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir import ops
from owc_embed.ir.graph import Graph
from owc_embed.ir.interpreter import run_chunks
from owc_embed.passes.quantization.subgraph import find_quantizable_subgraph

_MAX_OUTLIER_FRACTION = 0.02
_MIN_GAP_RATIO = 3.0
# In a power-law tail, log(largest / second largest) is exponential with the tail index as its mean. A gap of 6 tail
# indices therefore has probability exp(-6) = 0.25%, and less in a lighter tail.
_MIN_GAP_TAIL_INDICES = 6.0
_MIN_TAIL_LENGTH = 8
_MAX_TAIL_LENGTH = 32


def find_outlier_rows(graph: Graph, rows: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Returns a mask over `rows`, on all of which the float `graph` must be finite."""
    max_count = max(int(_MAX_OUTLIER_FRACTION * len(rows)), min(len(rows) // 10, 3))
    gap_ratios = np.zeros(len(rows))
    for magnitudes in _compute_magnitudes(graph, rows):
        gap_ratios = np.fmax(gap_ratios, _compute_gap_ratios(magnitudes, max_count))
    is_outlier = np.zeros(len(rows), bool)
    is_outlier[np.argsort(-gap_ratios, kind="stable")[:max_count]] = True
    return is_outlier & (gap_ratios > 0)


def _compute_magnitudes(graph: Graph, rows: NDArray[np.float32]) -> Iterator[NDArray[np.float64]]:
    """Yields one magnitude per row for each range that calibration sets.

    Hidden tensors have one range that includes 0. Each channel of the input and of a linear output has its own.
    """
    first, last = find_quantizable_subgraph(graph)
    last_op = graph.nodes[last - 1].op
    per_channel_ids = {first, last} if isinstance(last_op, ops.Weighted) and last_op.activation == "none" else {first}
    extremes = defaultdict(list)
    for tensors in run_chunks(graph, rows.astype(np.float64), 0, last):
        for tensor_id in range(first, last + 1):
            values = tensors[tensor_id]
            channel_count = values.shape[-1] if tensor_id in per_channel_ids and values.ndim > 1 else 1
            values = values.reshape(len(values), -1, channel_count)
            extremes[tensor_id].append(np.stack([values.min(axis=1), values.max(axis=1)], axis=1))
    for tensor_id, chunks in extremes.items():
        values = np.concatenate(chunks)  # (rows, minimum and maximum, channels)
        centre = np.median(values.mean(axis=1), axis=0) if tensor_id in per_channel_ids else 0
        yield from np.abs(values - centre).max(axis=1).T


def _compute_gap_ratios(magnitudes: NDArray[np.float64], max_count: int) -> NDArray[np.float64]:
    """Returns each outlier's magnitude divided by the largest inlier's, and 0 for inliers.

    At most `max_count` outliers lie above a gap that is too wide for the tail below it, by Hill's estimate of its
    index. Zeros are omitted, so that a rare category or the non-zero part of a sparse column is not an outlier.
    """
    descending = np.sort(magnitudes[np.isfinite(magnitudes) & (magnitudes > 0)])[::-1]
    logs = np.log(descending[: max_count + _MAX_TAIL_LENGTH])
    gaps = -np.diff(logs)[:max_count]
    for count in np.flatnonzero(gaps > math.log(_MIN_GAP_RATIO))[::-1] + 1:
        tail = logs[count : count + min(max(len(descending) // 4, _MIN_TAIL_LENGTH), _MAX_TAIL_LENGTH)]
        if len(tail) >= _MIN_TAIL_LENGTH and gaps[count - 1] > _MIN_GAP_TAIL_INDICES * (tail[:-1] - tail[-1]).mean():
            return np.where(magnitudes > descending[count], magnitudes / descending[count], 0)
    return np.zeros(len(magnitudes))
