"""Smooths noisy estimates across carriers or symbols, with a bandwidth that depends on their noise."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft

_WIDTHS = 1.5 * 2.0 ** np.arange(10)


def smooth_estimates(
    indices: NDArray[np.int64], values: NDArray, weights: NDArray[np.float64], noise_variance: float
) -> NDArray:
    """Fits a local parabola at each of `indices`, which may have gaps. Variances are `noise_variance` / `weights`.

    Stein's unbiased risk estimate selects the kernel width. `values` are unchanged if no width lowers the risk.
    """
    if len(indices) < 4 or not weights.any():
        return values
    length = int(indices.max()) + 1
    size, kernels = _compute_kernel_spectra(length)

    def compute_moments(series: NDArray, count: int) -> NDArray:
        scattered = np.zeros(size, series.dtype)
        scattered[indices] = series
        return fft.ifft(fft.fft(scattered) * kernels[:count])[..., indices]

    s0, s1, s2, s3, s4 = compute_moments(weights, 5).real
    ridge = 1e-9 * (s0 + 1e-3 * weights.max())  # for an index with too few neighbours to determine a parabola
    s0 = s0 + ridge
    s2_ridged = s2 + ridge
    s4 = s4 + ridge
    row = np.array([s2_ridged * s4 - s3**2, s2 * s3 - s1 * s4, s1 * s3 - s2 * s2_ridged])
    row /= s0 * row[0] + s1 * row[1] + s2 * row[2]  # the first row of the normal equations' inverse
    fits = (row * compute_moments(weights * values, 3)).sum(axis=0)
    risks = np.abs(fits - values) ** 2 @ weights + 2 * noise_variance * (row[0] @ weights)
    if risks.min() >= 2 * noise_variance * len(indices):
        return values
    best = fits[risks.argmin()]
    return best if np.iscomplexobj(values) else best.real


@lru_cache(maxsize=4)
def _compute_kernel_spectra(length: int) -> tuple[int, NDArray[np.complex128]]:
    """Returns the FFT size, and the spectra of a Gaussian times distance^0 to distance^4 as (powers, widths, size)."""
    size = fft.next_fast_len(2 * length)
    distances = fft.fftfreq(size, 1 / size) / _WIDTHS[2 * length > _WIDTHS, None]
    return size, fft.fft([np.exp(-(distances**2) / 2) * distances**power for power in range(5)])
