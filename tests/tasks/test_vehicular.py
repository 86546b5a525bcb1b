import numpy as np
import pytest
from scipy import integrate

import owc_embed
from owc_embed.common.errors import OwcError
from owc_embed.tasks.channel_models.curves import fit_curve, format_curve
from owc_embed.tasks.vehicular.headlamp import HeadlampParameters


@pytest.mark.parametrize("half_angle", [10, 25, 60])
def test_intensity_halves_at_half_angle_and_integrates_to_one(half_angle):
    lamp = HeadlampParameters(half_angle_deg=half_angle, aperture_cm2=1)

    def compute_intensity(angle):  # per steradian, without the scattered component
        total = lamp.compute_gain(10 * np.cos(angle), 10 * np.sin(angle), 0) / np.cos(angle) * 1e6
        return total - lamp.compute_gain(10, 0, 0) * 1e6 / 101

    assert compute_intensity(np.radians(half_angle)) == pytest.approx(compute_intensity(0) / 2)
    assert integrate.quad(lambda a: 2 * np.pi * np.sin(a) * compute_intensity(a), 0, np.pi / 2)[0] == pytest.approx(1)


def test_aperture_scales_loss_and_distance_range_is_validated():
    default, wider = (owc_embed.simulate("path-loss", rows=50, aperture_cm2=area)["Path Loss"] for area in (20, 200))
    assert (default - wider).tolist() == pytest.approx([10] * 50, abs=0.011)
    with pytest.raises(OwcError, match="must be less than"):
        owc_embed.simulate("path-loss", max_distance_m=2)


def test_the_response_falls_with_frequency_and_distance():
    table = owc_embed.simulate("frequency-response", rows=4000, bandwidth_mhz=1, noise_floor_db=-200)
    assert table.shape[1] == 19 + 3
    assert (table.f_200k - table.f_1M).mean() == pytest.approx(3.01 - 0.17, abs=0.01)
    dark = table[(table.SunLoad == 0) & (table.ReceiverAngle == 0)]
    assert np.polyfit(np.log10(dark.Distance), dark.f_1M, 1)[0] == pytest.approx(-40, abs=0.5)


@pytest.mark.parametrize(
    ("kind", "truth", "text"),
    [
        ("linear", lambda d, a: 30 + 0.5 * d, "30 +0.5 D"),
        ("exponential", lambda d, a: 12 + 17 * np.log10(d) + 0.1 * d, "12 +17 log10 D +0.1 D"),
        ("two-term", lambda d, a: 60 * np.exp(0.002 * d) - 45 * np.exp(-0.08 * d), "60 exp(0.002 D) -45 exp(-0.08 D)"),
        (
            "lambertian",
            lambda d, a: 9 + 20 * np.log10(d) + 7 * np.log10(d / 25).clip(0) - 30 * np.log10(np.cos(np.radians(a))),
            "9 +20 log10 D +7 max(0, log10(D / 25)) -30 log10 cos A",
        ),
    ],
)
def test_each_curve_recovers_its_own_coefficients(kind, truth, text):
    rows = np.random.default_rng(0).uniform((2, -60), (100, 60), (300, 2))
    curve = fit_curve(kind, rows[:, : 1 + (kind == "lambertian")], truth(*rows.T)[:, None])
    assert format_curve(curve, 0) == text
