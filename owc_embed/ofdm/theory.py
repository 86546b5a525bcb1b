"""Closed forms for Gray QAM in white noise, and for a clipped Gaussian signal of unit variance."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from owc_embed.ofdm import qam

TARGET_BER = 1e-3
SNR_RANGE_DB = (-20.0, 200.0)


def to_db(power: ArrayLike) -> NDArray[np.float64]:
    return 10 * np.log10(np.maximum(power, 1e-30))


def from_db(db: ArrayLike) -> NDArray[np.float64]:
    return 10 ** (np.asarray(db, float) / 10)


def compute_qam_ber(bits: int, snr: ArrayLike) -> NDArray[np.float64]:
    """Returns the exact BER of a carrier of `bits` bits at the linear Es/N0 `snr`."""
    half_spacing = np.sqrt(2 * np.asarray(snr, float))[..., None] / qam.compute_rms_level(
        bits
    )  # in noise standard deviations
    axes = (_count_bit_errors_by_distance(axis_bits) for axis_bits in ((bits + 1) // 2, bits // 2))
    return (
        np.sum(
            [
                _evaluate_normal_cdf(-half_spacing * (2 * np.arange(len(bit_errors)) + 1)) @ bit_errors
                for bit_errors in axes
            ],
            axis=0,
        )
        / bits
    )


@cache
def _count_bit_errors_by_distance(bits: int) -> NDArray[np.float64]:
    """Returns the mean increase in bit errors when noise crosses the n-th decision boundary from the sent level."""
    values = np.argsort(qam.compute_axis_levels(bits))
    bit_errors = np.bitwise_count(values[:, None] ^ values).astype(float)
    by_steps = [np.diagonal(bit_errors, steps) for steps in range(len(values))]
    return np.array([2 * (by_steps[n + 1] - by_steps[n][:-1]).sum() for n in range(len(values) - 1)]) / len(values)


def compute_mean_ber(bits: NDArray[np.int64], snr: NDArray[np.float64]) -> float:
    """Returns the BER over all carriers, given the `bits` and the linear Es/N0 `snr` of each."""
    return float(sum(n * compute_qam_ber(int(n), snr[bits == n]).sum() for n in np.unique(bits)) / bits.sum())


def compute_required_snr_db(bits: int, ber: float = TARGET_BER) -> float | None:
    return find_threshold_crossing(lambda db: float(compute_qam_ber(bits, from_db(db))), ber, *SNR_RANGE_DB)


def find_threshold_crossing(curve: Callable[[float], float], target: float, low: float, high: float) -> float | None:
    """Bisects for where the decreasing `curve` reaches `target`. Returns None if it is above `target` at `high`."""
    if curve(high) > target:
        return None
    while high - low > 1e-4:
        middle = (low + high) / 2
        if curve(middle) > target:
            low = middle
        else:
            high = middle
    return high


@dataclass(frozen=True)
class BussgangModel:
    """A memoryless nonlinearity maps the signal x to mean + alpha·x + distortion that is uncorrelated with x."""

    alpha: float
    distortion: float  # the distortion's variance
    mean: float  # the optical power

    @property
    def sdr_db(self) -> float:
        return float(to_db(self.alpha**2) - to_db(self.distortion))


def compute_clipping_model(bias: float, full_scale: float = np.inf) -> BussgangModel:
    """Returns the model of x + `bias`, clamped to [0, `full_scale`]."""
    rails = np.minimum([bias, full_scale - bias], 40.0)  # the tail underflows to 0 at 40
    tails = _evaluate_normal_cdf(-rails)
    densities = _evaluate_normal_pdf(rails)
    # Moments of the clipped part. Those of the output would lose a small distortion to cancellation.
    below, above = densities - rails * tails
    energy = np.sum((1 + rails**2) * tails - rails * densities)
    distortion = energy - (below - above) ** 2 - tails.sum() ** 2
    return BussgangModel(float(1 - tails.sum()), float(distortion), float(bias + below - above))


def compute_tail_moment(order: int, bias: float) -> float:
    """Returns the mean of max(−x − `bias`, 0)^`order`, for `order` >= 1."""
    previous_moment = float(_evaluate_normal_cdf(-bias))
    moment = float(_evaluate_normal_pdf(np.array(bias)) - bias * _evaluate_normal_cdf(-bias))
    for n in range(1, order):
        next_moment = n * previous_moment - bias * moment
        previous_moment = moment
        moment = next_moment
    return moment


def compute_clipped_fraction(bias: float, full_scale: float = np.inf) -> float:
    return float(_evaluate_normal_cdf(-bias) + _evaluate_normal_cdf(bias - full_scale))


def compute_bussgang_model(curve: Callable[[NDArray[np.float64]], NDArray[np.float64]]) -> BussgangModel:
    """Returns the model of any `curve`, by numerical integration."""
    x = np.linspace(-9, 9, 9001)
    weights = _evaluate_normal_pdf(x) * (x[1] - x[0])
    y = curve(x)
    mean = weights @ y
    alpha = weights @ (x * y)
    return BussgangModel(float(alpha), float(weights @ (y - mean - alpha * x) ** 2), float(mean))


def compute_papr_ccdf(papr_db: ArrayLike, sample_count: int) -> NDArray[np.float64]:
    """Returns the probability that one of `sample_count` independent Gaussian samples exceeds `papr_db`."""
    return 1 - (1 - 2 * _evaluate_normal_cdf(-np.sqrt(from_db(papr_db)))) ** sample_count


def _evaluate_normal_cdf(x: ArrayLike) -> NDArray[np.float64]:
    from scipy.special import ndtr  # slow to import, and most exports do not use it

    return ndtr(x)


def _evaluate_normal_pdf(x: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)
