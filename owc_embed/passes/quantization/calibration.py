"""Collects the range of each tensor and the input moments of each layer on calibration rows."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError
from owc_embed.ir import ops
from owc_embed.ir.graph import Graph
from owc_embed.ir.interpreter import run_chunks
from owc_embed.ir.signature import FLOAT32_MAX

_MAX_COVARIANCE_SIZE = 1024
_MAX_SAMPLE_COUNT = 1 << 15


@dataclass
class Moments:
    """The first and second moments of the inputs that a layer's weights multiply."""

    count: int = 0
    sums: NDArray[np.float64] = field(default_factory=lambda: np.zeros(()))
    products: NDArray[np.float64] = field(default_factory=lambda: np.zeros(()))  # stays a scalar if it would be large

    @property
    def mean(self) -> NDArray[np.float64]:
        return self.sums / self.count

    @property
    def covariance(self) -> NDArray[np.float64] | None:
        return self.products / self.count - np.outer(self.mean, self.mean) if self.products.ndim else None

    def accumulate(self, op: ops.Weighted, x: NDArray) -> None:
        if isinstance(op, ops.Depthwise):
            samples: NDArray = op.window.extract_patches(x, 0).reshape(-1, x.shape[-1], op.weights[0].size)
            sums = samples.sum(axis=0).repeat(len(op.weights) // x.shape[-1], axis=0)
        else:
            taps = np.moveaxis(op.window.extract_patches(x, 0), 3, 5) if isinstance(op, ops.Conv) else x
            samples = taps.reshape(-1, op.weights[0].size)
            sums = samples.sum(axis=0)
            if len(sums) <= _MAX_COVARIANCE_SIZE:
                self.products = self.products + samples.T @ samples
        self.count = self.count + len(samples)
        self.sums = self.sums + sums


@dataclass(frozen=True)
class Calibration:
    """Statistics by tensor id. `lows` and `highs` have one element per channel (the last axis)."""

    lows: dict[int, NDArray[np.float64]]
    highs: dict[int, NDArray[np.float64]]
    moments: dict[int, Moments]


def calibrate_tensors(graph: Graph, rows: NDArray, first: int, last: int) -> Calibration:
    """Skips `rows` that give NaN or infinity in any of the tensors `first` to `last`."""
    calibration = Calibration({}, {}, {})
    for tensors in run_chunks(graph, rows.astype(np.float64), 0, last):
        finite_masks = [np.abs(tensors[tensor_id]) < FLOAT32_MAX for tensor_id in range(first, last + 1)]
        is_usable = np.all([finite.reshape(len(finite), -1).all(axis=1) for finite in finite_masks], axis=0)
        if not is_usable.any():
            continue
        for tensor_id, values in tensors.items():
            channels = values[is_usable].reshape(-1, values.shape[-1] if values.ndim > 1 else 1)
            calibration.lows[tensor_id] = np.fmin(channels.min(axis=0), calibration.lows.get(tensor_id, np.inf))
            calibration.highs[tensor_id] = np.fmax(channels.max(axis=0), calibration.highs.get(tensor_id, -np.inf))
        for tensor_id, node in enumerate(graph.nodes[first:last], first + 1):
            if isinstance(node.op, ops.Weighted):
                moments = calibration.moments.setdefault(tensor_id, Moments())
                if moments.count < _MAX_SAMPLE_COUNT:
                    moments.accumulate(node.op, tensors[node.inputs[0]][is_usable])
    if not calibration.lows:
        raise OwcError("Quantising needs rows on which the model gives finite values, and there are none.")
    return calibration
