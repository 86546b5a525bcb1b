"""Prediction bounds by split conformal prediction: a fixed distance below and above each prediction."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, format_option


def count_required_residuals(miss_rate: float) -> int:
    return math.ceil(1 / miss_rate - 1e-9) - 1


def compute_upper_quantile(residuals: NDArray, miss_rate: float) -> NDArray[np.float64]:
    """Returns the value that a new residual exceeds with probability at most `miss_rate`.

    `residuals` needs at least `count_required_residuals(miss_rate)` rows.
    """
    return np.sort(residuals, axis=0)[math.ceil((1 - miss_rate) * (len(residuals) + 1) - 1e-9) - 1]


def check_coverage(coverage: float, holdout_count: int) -> None:
    if holdout_count < (required_count := count_required_residuals((1 - coverage) / 2)):
        raise OwcError(
            f"{format_option('bounds', coverage)} needs {required_count:,} held-out rows, and there are "
            f"{holdout_count:,}. Increase {format_option('test_fraction')}, or reduce the coverage."
        )


@dataclass(frozen=True)
class Bounds:
    """The offsets that are added to the prediction of each target."""

    lower: NDArray[np.float64]
    upper: NDArray[np.float64]

    @staticmethod
    def from_residuals(residuals: NDArray[np.float64], coverage: float) -> Bounds:
        """`residuals` are truth minus prediction, held out. The miss rate per side is (1 - `coverage`) / 2."""
        miss_rate = (1 - coverage) / 2
        return Bounds(-compute_upper_quantile(-residuals, miss_rate), compute_upper_quantile(residuals, miss_rate))

    def measure_coverage(self, residuals: NDArray[np.float64]) -> float:
        return float(np.mean((self.lower <= residuals) & (residuals <= self.upper)))
