import numpy as np
import pytest

from owc_embed.ofdm.fft.forward import compute_forward_fft, plan_forward_fft
from owc_embed.ofdm.waveform import FFT_SIZES


@pytest.mark.parametrize("size", FFT_SIZES)
def test_bins_match_numpy(size):
    samples = np.rint(np.random.default_rng(size).normal(0, 1200, size)).astype(np.int64)
    plan = plan_forward_fft(size)
    expected = np.fft.rfft(np.roll(samples, 1))[:-1] / 2 ** len(plan.stages)
    errors = compute_forward_fft(samples, plan) @ [1, 1j] - expected
    assert 20 * np.log10(np.std(expected) / np.std(errors)) > 58
    assert np.abs(errors).max() < size / 32 + 4  # rounding down biases the lowest bins


@pytest.mark.parametrize("size", [64, 128, 1024])
def test_saturated_bins_stay_within_the_documented_magnitude(size):
    generator = np.random.default_rng(0)
    for _ in range(20):
        phases = generator.integers(size) * 2 * np.pi / size * np.arange(size) + generator.random() * 7
        bins = compute_forward_fft(np.where(np.sin(phases) > 0, 16383, -16384), plan_forward_fft(size))
        assert np.hypot(*bins.T).max() <= 16385
