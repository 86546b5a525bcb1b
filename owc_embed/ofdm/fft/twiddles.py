"""Complex integers, Q15 twiddle factors and the bit-reversal permutation."""

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.fixed_point import to_q15

ComplexIntegers = NDArray[np.int64]  # the last axis is (real, imaginary)


def split_complex(values: NDArray[np.complex128]) -> NDArray[np.float64]:
    """Returns `values` with a new last axis of (real, imaginary)."""
    return np.stack([values.real, values.imag], axis=-1)


def compute_split_twiddles(size: int) -> ComplexIntegers:
    """Returns j·e^(2πjk/size) in Q15, for k below size/4."""
    return _quantize_phasors(np.arange(size // 4) / size + 0.25)


def compute_stage_twiddles(radix: int, span: int) -> ComplexIntegers:
    """Returns e^(2πjmk/(radix·span)) in Q15, for m in [1, radix) and k in [0, span). A span of 1 needs none."""
    return _quantize_phasors(np.arange(1, radix)[:, None] * np.arange(span if span > 1 else 0) / (radix * span))


def compute_bit_reversal(size: int) -> NDArray[np.int64]:
    """Returns the bit-reversal permutation of range(size), for a power of two `size`."""
    order = np.zeros(1, np.int64)
    while len(order) < size:
        order = np.concatenate([2 * order, 2 * order + 1])
    return order


def _quantize_phasors(turns: NDArray[np.float64]) -> ComplexIntegers:
    return to_q15(split_complex(np.exp(2j * np.pi * turns)))
