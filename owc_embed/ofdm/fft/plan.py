"""The constants of the fixed-point inverse FFT, shared by the integer model, the C and the Verilog.

A real transform of N samples is a complex one of M = N/2 points. The split converts the Hermitian spectrum to M points.
The stages decimate in frequency, and the last has no twiddles. Every step halves its result, so a radix-4 stage
preserves the variance.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from owc_embed.ofdm.fft.bounds import MAX_SAFE_SUM, FftBounds
from owc_embed.ofdm.fft.twiddles import (
    ComplexIntegers,
    compute_bit_reversal,
    compute_split_twiddles,
    compute_stage_twiddles,
)


@dataclass(frozen=True)
class FftStage:
    radix: int
    span: int  # the distance between the inputs of a butterfly
    twiddles: ComplexIntegers  # (radix − 1, span, 2), Q15, for outputs 1 and up; empty in the last stage
    guarded: bool  # whether some input can saturate a sum


@dataclass(frozen=True)
class FftPlan:
    size: int  # N, the number of real samples
    split_twiddles: ComplexIntegers  # j·e^(2πjk/N) for k below M/2, Q15
    split_is_wide: bool  # whether the split's sums can need 17 bits before halving, as in a sparse spectrum
    stages: tuple[FftStage, ...]

    @property
    def point_count(self) -> int:
        return self.size // 2

    @property
    def last_stage_indices(self) -> NDArray[np.int64]:
        """The index of the first point of each butterfly of the last stage, in the order of their outputs."""
        return 4 * compute_bit_reversal(self.point_count // 4)

    @property
    def last_stage_offsets(self) -> NDArray[np.int64]:
        """Every fourth of `last_stage_indices`."""
        return self.last_stage_indices[::4]


def plan_inverse_fft(bounds: FftBounds, level: float) -> FftPlan:
    """Plans for an output with a standard deviation of `level` units, which must be at most `bounds.max_level`."""
    stages = []
    span = bounds.size // 2
    for radix, sum_bounds in zip(bounds.radices, bounds.stage_sum_bounds, strict=True):
        span //= radix
        guarded = radix == 4 and float(sum_bounds.max()) * level > MAX_SAFE_SUM
        stages.append(FftStage(radix, span, compute_stage_twiddles(radix, span), guarded))
    split_is_wide = bounds.split_sum_bound * level > MAX_SAFE_SUM
    return FftPlan(bounds.size, compute_split_twiddles(bounds.size), split_is_wide, tuple(stages))
