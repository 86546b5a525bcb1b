"""The calibrated range of each input, which NAME_in_range tests."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir import ops
from owc_embed.ir.graph import Graph
from owc_embed.ir.signature import ObservedRange, Signature
from owc_embed.passes.quantization.subgraph import find_quantizable_subgraph


@dataclass(frozen=True)
class InputRanges:
    """Each array has one element per input."""

    lows: NDArray[np.float32]
    highs: NDArray[np.float32]
    has_missing: NDArray[np.bool_]

    def find_out_of_range(self, rows: NDArray[np.float32]) -> NDArray[np.bool_]:
        """Returns a mask with the shape of `rows`."""
        return np.where(np.isnan(rows), ~self.has_missing, (rows < self.lows) | (rows > self.highs))

    def restrict_signature(self, signature: Signature) -> Signature:
        """Sets each `Input.seen` to this range, intersected with the training range where there is one."""
        inputs = []
        for column, low, high, has_missing in zip(
            signature.inputs, self.lows.tolist(), self.highs.tolist(), self.has_missing.tolist(), strict=True
        ):
            training = column.seen or ObservedRange(low, high, has_missing)
            calibration = ObservedRange(
                max(low, training.low), min(high, training.high), has_missing and training.missing
            )
            inputs.append(replace(column, seen=calibration))
        return replace(signature, inputs=tuple(inputs))


def compute_input_ranges(graph: Graph, rows: NDArray[np.float32]) -> InputRanges:
    """Returns the ranges that `rows` calibrate in the float `graph`."""
    values = np.where(np.isfinite(rows), rows, np.nan).reshape(len(rows), *graph.input.shape)
    for node in graph.nodes:
        if isinstance(node.op, ops.Impute) and node.inputs == (0,):  # a marker such as -9999 reaches no quantiser
            values = np.where(values == node.op.markers.astype(np.float32), np.nan, values)
    # The elements of an image or a sequence that is quantised directly share the range of their channel.
    first, _ = find_quantizable_subgraph(graph)
    axes = tuple(range(max(values.ndim - 1, 1))) if first == 0 else (0,)
    lows, highs = (
        np.broadcast_to(np.nan_to_num(extreme.reduce(values, axis=axes)), graph.input.shape).ravel()
        for extreme in (np.fmin, np.fmax)
    )
    return InputRanges(lows, highs, np.isnan(rows).any(axis=0))
