import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from owc_embed.ofdm import theory
from owc_embed.ofdm.adaptive.features import compute_block_features, compute_clipping_budget, compute_energy_bias
from owc_embed.ofdm.adaptive.fixed_point import compute_sqrt
from owc_embed.ofdm.adaptive.setting import BiasSetting
from owc_embed.ofdm.integer_model import IntegerTransmitter
from owc_embed.ofdm.reference import FloatTransmitter
from tests.links import add_random_rule, create_config


@pytest.mark.parametrize(
    ("qam", "snr_db", "bias"), [(4, 9.80, 1.220), (16, 16.54, 1.771), (256, 28.41, 2.648), (1024, 34.26, 3.021)]
)
def test_bussgang_bias_matches_reference_values(qam, snr_db, bias):
    setting = BiasSetting(1024, qam, 100, 3.0, 1e-3)
    assert setting.snr_db - 3 == pytest.approx(snr_db, abs=0.01)
    assert setting.bussgang_bias == pytest.approx(bias, abs=0.002)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_tail_moments_match_numerical_integration(order):
    exact, _ = integrate.quad(lambda x: (x - 1.7) ** order * stats.norm.pdf(x), 1.7, 20)
    assert theory.compute_tail_moment(order, 1.7) == pytest.approx(exact)


def test_setting_round_trips_and_depends_on_carriers_and_dac_step():
    changes = ({}, {"dac_bits": 16}, {"dac_bits": 8}, {"unused": 1}, {"pilots": 1}, {"gains": {"1": 2}})
    settings = [
        BiasSetting.from_waveform(create_config(fft=64, qam=4, **change), 4, 7, 2.345678, 1e-5) for change in changes
    ]
    assert [BiasSetting.parse(f" {str(setting).upper()}") for setting in settings] == settings
    assert settings[0] == settings[1] and len(set(settings)) == 5


def test_energy_bias_clips_at_most_its_budget():
    signal = np.random.default_rng(0).normal(size=(300, 1, 256))
    setting = BiasSetting(256, 256, 1, 3.0, 1e-3)
    features = compute_block_features(signal, setting)
    biases = compute_energy_bias(features, setting, setting.budget)
    clipped = np.sqrt((np.minimum(signal + biases[:, None, None], 0) ** 2).mean(axis=(1, 2))) / setting.budget
    assert clipped.max() <= 1 + 1e-9 and np.median(clipped) > 0.85
    inside = biases > setting.thresholds[0]
    np.testing.assert_allclose(compute_clipping_budget(features, setting, biases)[inside], setting.budget)


@given(st.lists(st.integers(0, 2**32 - 1) | st.integers(0, 9999), min_size=1))
def test_integer_sqrt_is_within_its_error_bound(values):
    exact = 16 * np.sqrt(values)
    assert (
        (exact * (1 - 1.2e-4) - 3 <= compute_sqrt(np.array(values))) & (compute_sqrt(np.array(values)) <= exact)
    ).all()


@pytest.mark.parametrize(("symbols", "qam", "full_scale"), [(1, 4, 10), (7, 1024, 13), (200, 16, 30)])
def test_fixed_point_bias_matches_floating_point(symbols, qam, full_scale):
    config = add_random_rule(create_config(fft=256, qam=qam, full_scale=full_scale), "linear", symbols)
    exact = FloatTransmitter(config)
    fixed = IntegerTransmitter(config)
    for seed in range(5):
        payload = np.random.default_rng(seed).bytes(symbols * exact.payload_bytes)
        assert np.abs(fixed.symbols(payload) - exact.symbols(payload)).max() < 4
        assert fixed.bias == pytest.approx(exact.bias, abs=0.003)


def test_partial_block_uses_minimum_non_clipping_bias():
    model = IntegerTransmitter(add_random_rule(create_config(fft=256, qam=4), "energy", 3))
    codes = model.frame(np.random.default_rng(0).bytes(2 * model.payload_bytes))
    assert (model.clipped, codes.min()) == (0, 0)
