"""The published values are as open-source projects transcribe them; see docs/fso.md."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special

import owc_embed
from owc_embed.common.errors import OwcError
from owc_embed.tasks.fso import physics
from tests.support import data_file

VISIBILITY = np.array([0.05, 0.2, 0.5, 1, 2, 4, 10, 23])


@pytest.mark.parametrize(
    ("model", "nm", "published"),
    [  # Kim, McArthur and Korevaar, Proc. SPIE 4214, tables 2 and 4
        ("kruse", 785, [315, 75, 29, 14, 7, 3, 1, 0.5]),
        ("kruse", 1550, [272, 60, 21, 9, 4, 2, 0.4, 0.2]),
        ("kim", 785, [340, 85, 34, 14, 7, 3, 1, 0.5]),
        ("kim", 1550, [340, 85, 34, 10, 4, 2, 0.4, 0.2]),
    ],
)
def test_fog_attenuation_matches_published_tables(model, nm, published):
    actual = physics.compute_fog_db_per_km(VISIBILITY, nm, model)
    assert [round(value, int(value < 0.9)) for value in actual] == published


def test_clear_air_attenuation_matches_international_visibility_code():  # ITU-R P.1817
    assert physics.compute_fog_db_per_km(np.array([20.0, 50]), 785).round(2) == pytest.approx([0.54, 0.19], abs=0.011)


@pytest.mark.parametrize(("wavelength", "published"), [(0.98e-6, [0.51, 5.06, 16]), (1.55e-6, [0.39, 3.87, 12.25])])
def test_rytov_variance_matches_itu_r_p1814_fade_depths(wavelength, published):
    variance = physics.compute_rytov_variance(np.array([1e-16, 1e-14, 1e-13]), wavelength, 1000)
    assert 2 * 10 / np.log(10) * np.sqrt(variance) == pytest.approx(published, rel=2e-3, abs=0.005)  # it has 1.2285


def compute_scintillation_index(cn2, aperture):
    large, small = physics.compute_eddy_variances(np.array(cn2), 850e-9, 2958, aperture)
    return (1 + large) * (1 + small) - 1


def test_scintillation_meets_the_weak_and_the_saturated_limit_of_a_spherical_wave():
    weak, strong = (physics.compute_rytov_variance(cn2, 850e-9, 2958) for cn2 in (1e-17, 1e-11))
    assert compute_scintillation_index(1e-17, 0) == pytest.approx(0.4 * weak, rel=0.02)
    assert compute_scintillation_index(1e-11, 0) == pytest.approx(1 + 2.73 / strong**0.4, rel=0.02)


@pytest.mark.parametrize("aperture", [0.02, 0.05, 0.1, 0.2])
def test_aperture_averaging_lies_between_the_exact_integral_and_churnsides_formula(aperture):
    wavenumber = 2 * np.pi / 850e-9
    kappa = np.geomspace(0.1, 1e4, 3000)[:, None]
    along = np.linspace(0, 1, 201)[1:]

    def compute_variance(diameter):
        blur = np.exp(-((kappa * diameter * along / 4) ** 2))
        spectrum = kappa ** (-8 / 3) * blur * (1 - np.cos(2958 * kappa**2 * along * (1 - along) / wavenumber))
        return integrate.trapezoid(spectrum.mean(axis=1), kappa[:, 0])

    actual = compute_scintillation_index(1e-17, aperture) / compute_scintillation_index(1e-17, 0)
    exact = compute_variance(aperture) / compute_variance(0)
    churnside = 1 / (1 + 0.214 * (wavenumber * aperture**2 / 4 / 2958) ** (7 / 6))
    assert exact < actual < min(churnside, 1.4 * exact)


def test_fading_has_unit_mean_and_scintillation_variance():
    draws = physics.draw_fading(
        physics.compute_eddy_variances(np.full(200_000, 3e-14), 850e-9, 2958, 0.05), np.random.default_rng(0)
    )
    assert draws.mean() == pytest.approx(1, abs=0.01)
    assert draws.var() == pytest.approx(compute_scintillation_index(3e-14, 0.05), rel=0.03)


@given(st.floats(0.05, 5), st.floats(0.02, 0.5), st.floats(0, 2))
def test_collected_fraction_matches_numerical_integration(radius, aperture, radii_off):
    offset = radii_off * radius

    def compute_ring_power(r):
        return 4 * r / radius**2 * np.exp(-2 * ((r - offset) / radius) ** 2) * special.i0e(4 * r * offset / radius**2)

    expected = integrate.quad(compute_ring_power, 0, aperture / 2)[0]
    assert physics.compute_collected_fraction(radius, aperture, offset) == pytest.approx(expected, rel=1e-5)


def test_pointing_loss_has_the_published_mean():
    radius = 2.958
    jitter = 0.6
    offsets = np.hypot(*np.random.default_rng(0).normal(0, jitter, (2, 50_000)))
    aligned = physics.compute_collected_fraction(radius, 0.2, 0)
    ratio = (radius / (2 * jitter)) ** 2
    assert aligned == pytest.approx(2 * (0.2 / (2 * radius)) ** 2, rel=0.01)  # twice the fraction for a uniform beam
    assert physics.compute_collected_fraction(radius, 0.2, offsets).mean() == pytest.approx(
        aligned * ratio / (1 + ratio), rel=0.01
    )


def test_humidity_follows_the_vapour_pressure_of_water():
    assert physics.compute_relative_humidity(20, 10) == pytest.approx(
        100 * 1.2282 / 2.3393, abs=0.1
    )  # kPa, from steam tables
    assert physics.compute_dew_point(20, 100 * 1.2282 / 2.3393) == pytest.approx(10, abs=0.03)


def test_estimated_cn2_resembles_measurements():
    measured = pd.read_csv(data_file("maritime/usna_cn2_sm.csv")).dropna()
    actual = np.log10(physics.estimate_cn2_over_water(measured.T_5m - measured.T_0m, measured.T_5m, measured.P_10m, 3))
    assert abs((actual - np.log10(measured.Cn2_3m)).mean()) < 0.5
    assert actual.corr(np.log10(measured.Cn2_3m)) > 0.55


def test_synthetic_weather_has_daily_and_annual_cycles():
    table = owc_embed.simulate("fso", rows=8000, seed=1)
    assert table.equals(owc_embed.simulate("fso", rows=8000, seed=1))
    temperature = table["Air Temperature (C)"]
    sun = table["Solar Flux (W/m2)"]
    when = table.Time.dt
    assert temperature[when.month == 7].mean() > temperature[when.month == 1].mean() + 10
    assert temperature[when.hour == 15].mean() > temperature[when.hour == 3].mean() + 3
    assert sun[when.hour == 0].max() == 0 < sun[when.hour == 12].min()
    assert (table["Dew Point (C)"] <= temperature).all()
    assert 0.95 < table["Link Up"].mean() < 1


def create_weather(**changes):
    readings = {"Temp (°C)": 15, "RH": 60, "Wind [m/s]": 0, "Visibility_km": 23, "Cn2": 1e-19} | changes
    return pd.DataFrame({name: value for name, value in readings.items() if value is not None}, index=range(3))


def test_default_link_matches_analytic_power_budget():
    table = owc_embed.simulate("fso", weather=create_weather(), jitter_mrad=0)
    # 150 mW, less spreading, 0.419 dB/km of haze, and the optics.
    assert table["RSSI (dBm)"].tolist() == pytest.approx([21.76 - 26.41 - 1.24 - 4] * 3, abs=0.03)
    foggy = owc_embed.simulate("fso", weather=create_weather(Visibility_km=0))
    assert foggy["RSSI (dBm)"].tolist() == [-56] * 3 and not foggy["Link Up"].any()


def test_units_come_from_headers_or_options(tmp_path):
    (tmp_path / "w.csv").write_text(
        "Date;Outdoor Temperature °F;Humidity;Gust;Vis;SST (K);Pressure(inHg)\n"
        "2024-01-02 10:00;59,0;60%;10;2,5;290,15;29,92\n2024-01-02 11:00;;61%;10;2,5;290,15;29,92\n",
        encoding="utf-8",
    )
    options = {"column": "wind=Gust", "unit": {"wind": "knots", "visibility": "mi"}}
    table = owc_embed.simulate("fso", weather=tmp_path / "w.csv", **options)
    assert table.iloc[0, :8].tolist() == ["2024-01-02 10:00", 1013.21, 15, 60, 7.3, 5.14, -2, 4.02]
    assert any("line 3" in note for note in table.attrs["notes"]) and len(table) == 1
    with pytest.raises(OwcError, match="overwrite an input"):
        owc_embed.simulate("fso", tmp_path / "w.csv", weather=tmp_path / "w.csv", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weather": create_weather(Visibility_km=None, visibility_nm=5)}, "`unit` visibility="),
        ({"weather": create_weather(), "unit": "temperature=K"}, "15 K on row 0 .* is out of range"),
        ({"weather": create_weather(), "unit": "wind=furlongs"}, "one of m/s"),
        ({"weather": create_weather(), "unit": "solar=W/m2"}, "no column was found"),
        ({"weather": create_weather(), "column": "rain=RH"}, "The keys are"),
        ({"weather": create_weather(T_5m=3)}, "`column='temperature=NAME'`"),
        ({"weather": create_weather(Cn2=None)}, "air-sea or water or cn2"),
        ({"weather": create_weather(RH=np.nan)}, "No row"),
        ({"weather": create_weather(), "rows": 5}, "synthetic weather"),
        ({"unit": "wind=mph"}, "`weather`"),
        ({"power_mw": float("nan")}, "`power_mw` must be a number"),
        ({"fog_model": "mie"}, "one of kim, kruse"),
        ({"step_minutes": 10**9}, "200 years"),
        ({"fft": 64}, "`fft` does not apply"),
    ],
)
def test_ambiguous_or_invalid_options_are_rejected(options, message):
    with pytest.raises(OwcError, match=message):
        owc_embed.simulate("fso", **options)
