"""The error bounds of a forest's exported outputs, relative to the source model."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir.forest import LinkFunction

DEFAULT_TOLERANCE = 1e-4
RELATIVE_FACTOR = 10  # relative_bound / tolerance
FLOAT32_ROUNDING = 2.0**-21  # four units in the last place
FLOAT32_TINY = float(np.finfo(np.float32).tiny)
_MAX_EXPONENT = 128.0  # beyond this, exp gives 0 or infinity in float32
_MIN_HEADROOM_FRACTION = 1 / 16  # of the bound or rounding error; always available to integer leaves


@dataclass(frozen=True)
class Contract:
    """`low` and `high` are observed outputs, so the true range is at least as wide.

    The float32 rounding error of the export and the source model is `noise` + `relative_noise` × |output|.
    """

    tolerance: float
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    noise: NDArray[np.float64]
    relative_noise: float

    @staticmethod
    def from_margins(
        link: LinkFunction, margins: NDArray[np.float64], tolerance: float, margin_noise: float = 0.0
    ) -> Contract:
        """Builds the contract from observed `margins`, which the source model rounds by up to `margin_noise`."""
        outputs = link(margins)
        if link.kind == "identity":
            noise = np.full(outputs.shape[1], margin_noise)
            relative = FLOAT32_ROUNDING
        elif link.kind == "sorted":
            relative = FLOAT32_ROUNDING
            zeros = np.zeros(outputs.shape[1])
            noise = margin_noise * np.abs(link.scale or zeros + 1) + 2 * relative * np.abs(link.offset or zeros)
        else:  # an exponential turns the rounding of its argument into a relative error
            max_exponent = 1.0 if "square" in link.kind else min(max(np.abs(margins).max(), 1.0), _MAX_EXPONENT)
            relative = 2 * (FLOAT32_ROUNDING * max_exponent + margin_noise)
            noise = relative * np.abs(link.offset or np.zeros(outputs.shape[1]))
        return Contract(tolerance, outputs.min(axis=0), outputs.max(axis=0), noise + FLOAT32_TINY, relative)

    @property
    def absolute_bound(self) -> NDArray[np.float64]:
        return self.tolerance * (self.high - self.low)

    @property
    def relative_bound(self) -> float:
        return RELATIVE_FACTOR * self.tolerance

    @property
    def is_single_signed(self) -> NDArray[np.bool_]:
        return (self.low >= 0) | (self.high <= 0)

    def extend_range(self, outputs: NDArray[np.float64]) -> Contract:
        return replace(
            self, low=np.minimum(self.low, outputs.min(axis=0)), high=np.maximum(self.high, outputs.max(axis=0))
        )

    def compute_nominal_bound(self, outputs: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.where(
            self.is_single_signed,
            np.minimum(self.absolute_bound, self.relative_bound * np.abs(outputs)),
            self.absolute_bound,
        )

    def compute_rounding_error(self, outputs: NDArray[np.float64]) -> NDArray[np.float64]:
        return self.noise + self.relative_noise * np.abs(outputs)

    def compute_headroom(self, bound: NDArray[np.float64], outputs: NDArray[np.float64]) -> NDArray[np.float64]:
        """Returns `bound` minus the rounding error at `outputs`, but at least a sixteenth of `bound`."""
        rounding = self.compute_rounding_error(outputs)
        return np.maximum(bound - rounding, _MIN_HEADROOM_FRACTION * np.where(bound > 0, bound, rounding))

    def compute_error_bound(self, outputs: NDArray[np.float64]) -> NDArray[np.float64]:
        """Returns max(bound, rounding error + bound / 16) for each of `outputs`."""
        bound = self.compute_nominal_bound(outputs)
        return np.maximum(bound, self.compute_rounding_error(outputs) + _MIN_HEADROOM_FRACTION * bound)
