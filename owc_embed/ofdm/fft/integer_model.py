"""The fixed-point inverse FFT in NumPy: the bit-exact reference for the C and the Verilog.

All values are 16-bit. Every add saturates, unless its sum is halved immediately (rounding down), which cannot overflow.
A rotation multiplies by a Q15 twiddle, and halves with rounding to nearest.
"""

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.fixed_point import round_shift, saturate
from owc_embed.ofdm.fft.plan import FftPlan, FftStage
from owc_embed.ofdm.fft.twiddles import ComplexIntegers, compute_bit_reversal

_CONJUGATE = np.array([1, -1])


def compute_inverse_fft(spectra: ComplexIntegers, plan: FftPlan) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Transforms `spectra` of shape (rows, size/2, 2), whose bin 0 is zero.

    Returns the (rows, size) real samples, and for each row whether a sum saturated.
    """
    saturated = np.zeros(len(spectra), bool)
    points = split_spectra(spectra, plan.split_twiddles)
    for stage in plan.stages:
        points = run_stage(points, stage, saturated)
    # Point n contains samples 2n and 2n + 1.
    return points[:, compute_bit_reversal(plan.point_count)].reshape(-1, plan.size), saturated


def _multiply_complex(values: ComplexIntegers, twiddles: ComplexIntegers) -> ComplexIntegers:
    return values * twiddles[..., :1] + _multiply_by_j(values) * twiddles[..., 1:]


def _multiply_by_j(values: ComplexIntegers) -> ComplexIntegers:
    return values[..., ::-1] * -_CONJUGATE


def split_spectra(spectra: ComplexIntegers, twiddles: ComplexIntegers) -> ComplexIntegers:
    """Bins k and M − k give points k and M − k. Point 0 is zero, and point M/2 is the conjugate of its bin."""
    half = spectra.shape[1] // 2
    low = spectra[:, 1:half]
    high = spectra[:, :half:-1] * _CONJUGATE
    even = low + high
    odd = round_shift(_multiply_complex(low - high, twiddles[1:half]), 15)
    points = spectra * _CONJUGATE
    points[:, 1:half] = (even + odd) >> 1
    points[:, :half:-1] = ((even - odd) * _CONJUGATE) >> 1
    return points


def run_stage(points: ComplexIntegers, stage: FftStage, saturated: NDArray[np.bool_]) -> ComplexIntegers:
    """Stores each butterfly's outputs in bit-reversed order, and sets `saturated` for rows in which a sum saturates."""

    def saturate_sums(sums: ComplexIntegers) -> ComplexIntegers:
        clamped = saturate(sums)
        saturated[:] |= (clamped != sums).any(axis=(1, 2, 3))
        return clamped

    inputs = np.moveaxis(points.reshape(len(points), -1, stage.radix, stage.span, 2), 2, 0)
    if stage.radix == 2:
        sums = [inputs[0] + inputs[1], inputs[0] - inputs[1]]
    else:
        a, b, c, d = inputs
        even_sum = saturate_sums(a + c)
        even_difference = saturate_sums(a - c)
        odd_sum = saturate_sums(b + d)
        odd_difference = _multiply_by_j(saturate_sums(b - d))
        sums = [
            even_sum + odd_sum,
            even_difference + odd_difference,
            even_sum - odd_sum,
            even_difference - odd_difference,
        ]
    outputs = [
        round_shift(_multiply_complex(saturate_sums(total), stage.twiddles[index - 1]), 16)
        if index and stage.span > 1
        else total >> 1
        for index, total in enumerate(sums)
    ]
    return np.stack([outputs[index] for index in compute_bit_reversal(stage.radix)], axis=2).reshape(points.shape)
