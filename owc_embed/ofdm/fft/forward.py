"""The fixed-point forward real FFT: its plan, and the NumPy model that defines every bit of the C.

It runs the butterflies of the inverse FFT on the time-reversed samples, and then the split. Each step halves its
result, so a radix-4 stage and the split preserve the variance.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.fixed_point import round_shift, saturate
from owc_embed.ofdm.fft.bounds import list_radices
from owc_embed.ofdm.fft.integer_model import run_stage, split_spectra
from owc_embed.ofdm.fft.plan import FftPlan, FftStage
from owc_embed.ofdm.fft.twiddles import (
    ComplexIntegers,
    compute_bit_reversal,
    compute_split_twiddles,
    compute_stage_twiddles,
)

INPUT_BITS = 15  # so that a radix-2 stage cannot saturate
_SPLIT_INPUT_BITS = 14  # so that the split's sums fit 16 bits


@cache
def plan_forward_fft(size: int) -> FftPlan:
    """The input is arbitrary, so every radix-4 stage is guarded."""
    stages = []
    span = size // 2
    for radix in list_radices(size):
        span //= radix
        stages.append(FftStage(radix, span, compute_stage_twiddles(radix, span), guarded=radix == 4))
    return FftPlan(size, -compute_split_twiddles(size), False, tuple(stages))


def compute_forward_fft(samples: NDArray[np.int64], plan: FftPlan) -> ComplexIntegers:
    """Returns bins 0 to size/2 − 1 of the signed `samples` of INPUT_BITS bits.

    Bin k approximates Σ samples[n]·e^(−2πjk(n + 1)/size) / 2^len(plan.stages), and its magnitude is at most 16,385.
    """
    points = samples[::-1].reshape(1, -1, 2)
    for stage in plan.stages:
        points = run_stage(points, stage, np.zeros(1, bool))
    points = saturate(points[:, compute_bit_reversal(plan.point_count)], _SPLIT_INPUT_BITS)
    bins = split_spectra(points, plan.split_twiddles)[0]
    bins[plan.point_count // 2] = points[0, plan.point_count // 2]
    real, imaginary = 2 * points[0, 0]
    bins[0] = real + round_shift(imaginary * -plan.split_twiddles[0, 1], 15) >> 1, 0
    return bins
