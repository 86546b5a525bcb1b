"""Attenuation, pointing loss and scintillation of a laser beam. Lengths are in metres unless a name has a unit."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import chndtr

Floats = NDArray[np.float64]

FogModel = Literal["kim", "kruse"]
_MAGNUS = (17.625, 243.04)  # Alduchov and Eskridge's, in °C


def compute_fog_db_per_km(visibility_km: Floats, wavelength_nm: float, model: FogModel = "kim") -> Floats:
    """Returns the scattering loss. Kim's model differs from Kruse's below 6 km, and ignores wavelength in fog."""
    hazy = np.interp(visibility_km, (0.5, 1, 6), (0, 0.5, 1.3)) if model == "kim" else 0.585 * np.cbrt(visibility_km)
    exponent = np.select([visibility_km >= 50, visibility_km >= 6], [1.6, 1.3], hazy)
    return 10 / np.log(10) * 3.91 / visibility_km * (wavelength_nm / 550) ** -exponent


def compute_collected_fraction(beam_radius: float, aperture: float, offset: Floats) -> Floats:
    """Returns the fraction of a Gaussian beam (radius to 1/e²) within a circle of diameter `aperture` at `offset`."""
    return chndtr((aperture / beam_radius) ** 2, 2, (2 * offset / beam_radius) ** 2)


def compute_rytov_variance(cn2: Floats, wavelength: float, distance: float) -> Floats:
    """Returns the Rytov variance of a plane wave."""
    return 1.23 * cn2 * (2 * np.pi / wavelength) ** (7 / 6) * distance ** (11 / 6)


def compute_eddy_variances(cn2: Floats, wavelength: float, distance: float, aperture: float) -> tuple[Floats, Floats]:
    """Returns the large-scale and small-scale variances 1/α and 1/β of gamma-gamma fading (Andrews and Phillips).

    A beam that is metres wide is modelled as a spherical wave. The model holds from weak turbulence to saturation.
    """
    weak = 0.5 / 1.23 * compute_rytov_variance(cn2, wavelength, distance)
    strong = weak ** (6 / 5)
    fresnel = np.pi * aperture**2 / (2 * wavelength * distance)
    large = 0.49 * weak / (1 + 0.18 * fresnel + 0.56 * strong) ** (7 / 6)
    small = 0.51 * weak / (1 + 0.69 * strong) ** (5 / 6) / (1 + 0.9 * fresnel + 0.62 * fresnel * strong)
    return np.expm1(large), np.expm1(small)


def draw_fading(variances: tuple[Floats, Floats], rng: np.random.Generator) -> Floats:
    """Draws gamma-gamma fading with a mean of 1."""
    large, small = (rng.gamma(1 / variance, variance) for variance in np.maximum(variances, 1e-12))
    return large * small


def estimate_cn2_over_water(
    air_sea: Floats, temperature_c: Floats, pressure_hpa: Floats | float, height: float
) -> Floats:
    """Returns a bulk estimate for a neutral surface layer. `air_sea` is air minus water temperature."""
    scale = 0.035 * np.hypot(air_sea, 0.5)  # T*; gusts and humidity keep it positive when air_sea is 0
    return (79e-6 * pressure_hpa / (temperature_c + 273.15) ** 2) ** 2 * 4.9 * scale**2 * height ** (-2 / 3)


def compute_dew_point(temperature_c: Floats, humidity_percent: Floats) -> Floats:
    level = np.log(humidity_percent / 100) + _compute_magnus_exponent(temperature_c)
    return _MAGNUS[1] * level / (_MAGNUS[0] - level)


def compute_relative_humidity(temperature_c: Floats, dew_point_c: Floats) -> Floats:
    return np.minimum(
        100 * np.exp(_compute_magnus_exponent(dew_point_c) - _compute_magnus_exponent(temperature_c)), 100
    )


def _compute_magnus_exponent(temperature_c: Floats) -> Floats:
    return _MAGNUS[0] * temperature_c / (_MAGNUS[1] + temperature_c)
