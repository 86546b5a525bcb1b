import numpy as np
import pytest
from scipy.special import ndtr

from owc_embed.ofdm import qam, theory


@pytest.mark.parametrize(("bits", "snr_db"), [(1, 6.79), (2, 9.80), (4, 16.54), (6, 22.55), (8, 28.41), (10, 34.26)])
def test_required_snr_matches_reference_values(bits, snr_db):
    assert theory.compute_required_snr_db(bits) == pytest.approx(snr_db, abs=0.006)


@pytest.mark.parametrize("bits", range(1, 11))
def test_ber_is_exact_where_errors_cross_several_boundaries(bits):
    snr = 2.0
    bit_errors = 0.0
    deviation = qam.compute_rms_level(bits) / np.sqrt(2 * snr)
    for axis_bits in ((bits + 1) // 2, bits // 2):
        levels = qam.compute_axis_levels(axis_bits)
        for sent, level in enumerate(levels):
            for decided, other in enumerate(levels):
                low = -np.inf if other == levels.min() else other - 1
                high = np.inf if other == levels.max() else other + 1
                probability = ndtr((high - level) / deviation) - ndtr((low - level) / deviation)
                bit_errors += probability * (sent ^ decided).bit_count() / len(levels)
    assert theory.compute_qam_ber(bits, snr) == pytest.approx(bit_errors / bits)


@pytest.mark.parametrize(
    ("bias", "alpha", "distortion", "sdr_db"),
    [(1, 0.84134, 4.323e-2, 12.14), (2, 0.97725, 5.179e-3, 22.66), (3, 0.99865, 2.015e-4, 36.95)],
)
def test_clipping_model_matches_reference_values_at_either_rail(bias, alpha, distortion, sdr_db):
    for curve in (theory.compute_clipping_model(bias), theory.compute_clipping_model(50 - bias, 50)):
        assert curve.alpha == pytest.approx(alpha, abs=1e-5)
        assert curve.distortion == pytest.approx(distortion, rel=1e-3)
        assert curve.sdr_db == pytest.approx(sdr_db, abs=0.006)


@pytest.mark.parametrize(("bias", "full_scale"), [(0, 1), (1, 2), (1.5, 4), (3, 10)])
def test_clipping_at_both_rails_equals_the_integral(bias, full_scale):
    integrated = theory.compute_bussgang_model(lambda x: (x + bias).clip(0, full_scale))
    assert vars(theory.compute_clipping_model(bias, full_scale)) == pytest.approx(vars(integrated), rel=1e-4)
