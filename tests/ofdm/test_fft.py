import numpy as np
import pytest

from owc_embed.ofdm.fft.bounds import ROUNDING_ERROR, FftBounds
from owc_embed.ofdm.fft.integer_model import compute_inverse_fft
from owc_embed.ofdm.fft.plan import plan_inverse_fft
from owc_embed.ofdm.fft.twiddles import split_complex
from owc_embed.ofdm.waveform import FFT_SIZES


@pytest.mark.parametrize("size", FFT_SIZES)
def test_inverse_fft_matches_numpy_within_its_error_bound(size):
    amplitudes = np.r_[0, np.full(size // 2 - 1, (size - 2) ** -0.5)]
    bounds = FftBounds(amplitudes, peak_factor=1.0)
    level = bounds.max_level
    phasors = np.exp(2j * np.pi * np.random.default_rng(0).random((8, size // 2)))
    spectra = np.rint(split_complex(phasors * bounds.input_rms * level)).astype(np.int64)
    samples, saturated = compute_inverse_fft(spectra, plan_inverse_fft(bounds, level))
    errors = samples - level * np.fft.irfft(phasors * amplitudes, size, norm="forward")
    assert not saturated.any()
    assert np.abs(errors).max() <= bounds.compute_error_bound(level, ROUNDING_ERROR)
    assert 20 * np.log10(level / np.sqrt(np.mean(errors**2))) > 62
