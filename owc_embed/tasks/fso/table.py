"""Simulates a link's received power from weather readings."""

import numpy as np
import pandas as pd
from pydantic import Field

from owc_embed.common.schema import Number, Schema
from owc_embed.tasks.fso import physics
from owc_embed.tasks.fso.physics import Floats
from owc_embed.tasks.fso.quantities import QUANTITIES

RSSI = "RSSI (dBm)"
LINK_UP = "Link Up"

# Assumed values.
_NOISE_FLOOR_DB = 10  # below the sensitivity
_JITTER_DOUBLING_WIND = 6.0  # m/s, at which the jitter's variance has doubled
_DRIFT_PER_KELVIN = 0.02e-3  # radians, as the mount warms
_ALIGNED_AT_C = 15
_SOLAR_HEATING = 0.008  # K for each W/m²
_MIN_VISIBILITY_KM = 0.01  # stations report dense fog as 0


class FsoLinkParameters(Schema):
    """The paper's link across the harbour of Piraeus. The optical loss and the jitter are assumed values."""

    distance_m: Number = Field(default=2958, ge=1, le=100_000)
    wavelength_nm: Number = Field(default=850, ge=400, le=2000)
    power_mw: Number = Field(default=150, ge=0.001, le=100_000)
    divergence_mrad: Number = Field(default=2, ge=0.01, le=100)  # the full angle, to 1/e²
    aperture_cm: Number = Field(default=20, ge=0.1, le=200)
    sensitivity_dbm: Number = Field(default=-46, ge=-100, le=20)
    height_m: Number = Field(default=35, ge=1, le=500)
    optics_loss_db: Number = Field(default=4, ge=0, le=100)
    jitter_mrad: Number = Field(default=0.1, ge=0, le=10)  # on each axis, in calm air
    fog_model: physics.FogModel = "kim"


def simulate_link_table(
    link: FsoLinkParameters, weather: pd.DataFrame, rng: np.random.Generator
) -> tuple[pd.DataFrame, list[str]]:
    """Returns `weather` under the standard headings, with the link's columns, and notes on the assumptions made."""
    readings = {key: weather[key].to_numpy() for key in QUANTITIES if key in weather}
    notes = _fill_missing_readings(readings, link, rng)
    rssi = simulate_received_dbm(link, readings, rng).round(2)
    table = weather[[name for name in weather if name not in QUANTITIES]].copy()
    for key, quantity in QUANTITIES.items():
        if key in readings:
            table[quantity.heading] = _round_to_four_digits(readings[key]) if key == "cn2" else readings[key].round(2)
    return table.assign(**{RSSI: rssi, LINK_UP: (rssi >= link.sensitivity_dbm).astype(int)}), notes


def simulate_received_dbm(link: FsoLinkParameters, weather: dict[str, Floats], rng: np.random.Generator) -> Floats:
    """Returns one sample per row. Fading and jitter decorrelate within a second, so rows are independent."""
    rows = len(weather["cn2"])
    aperture = link.aperture_cm / 100
    jitter = link.jitter_mrad / 1000 * np.hypot(1, weather.get("wind", 0) / _JITTER_DOUBLING_WIND)
    drift = _DRIFT_PER_KELVIN * (weather["temperature"] + _SOLAR_HEATING * weather.get("solar", 0) - _ALIGNED_AT_C)
    pointing_offset = link.distance_m * np.hypot(
        jitter * rng.standard_normal(rows), drift + jitter * rng.standard_normal(rows)
    )
    collected_fraction = physics.compute_collected_fraction(
        link.distance_m * link.divergence_mrad / 2000, aperture, pointing_offset
    )

    visibility = np.maximum(weather["visibility"], _MIN_VISIBILITY_KM)
    fog_db = physics.compute_fog_db_per_km(visibility, link.wavelength_nm, link.fog_model) * link.distance_m / 1000
    variances = physics.compute_eddy_variances(weather["cn2"], link.wavelength_nm / 1e9, link.distance_m, aperture)
    received = (
        link.power_mw
        * collected_fraction
        * physics.draw_fading(variances, rng)
        * 10 ** (-(fog_db + link.optics_loss_db) / 10)
    )
    return 10 * np.log10(received + 10 ** ((link.sensitivity_dbm - _NOISE_FLOOR_DB) / 10))


def _fill_missing_readings(readings: dict[str, Floats], link: FsoLinkParameters, rng: np.random.Generator) -> list[str]:
    air = readings["temperature"]
    notes = []
    if "humidity" not in readings:
        readings["humidity"] = physics.compute_relative_humidity(air, readings["dew-point"])
    if "dew-point" not in readings:
        readings["dew-point"] = physics.compute_dew_point(air, readings["humidity"])
    if "water" in readings:
        readings.setdefault("air-sea", air - readings.pop("water"))
    if "visibility" not in readings:
        # Salt aerosols grow with humidity, and form fog near saturation.
        haze = 50 * (1 - np.minimum(readings["humidity"], 99) / 100) ** 0.7 * np.exp(rng.normal(0, 0.15, len(air)))
        readings["visibility"] = haze / (1 + np.exp((readings["humidity"] - 92) / 2))
        notes.append("No visibility was found, so it is simulated from the humidity.")
    if "cn2" not in readings:
        bulk = physics.estimate_cn2_over_water(
            readings["air-sea"], air, readings.get("pressure", 1013.25), link.height_m
        )
        readings["cn2"] = bulk * 10 ** rng.normal(0, 0.2, len(air))
        notes.append("No Cn² was found, so it is estimated from the air-sea difference.")
    absent = {"wind": "the wind speed is taken as 0", "solar": "solar heating of the mount is ignored"}
    return notes + [
        f"No {key} reading was found, so {result}." for key, result in absent.items() if key not in readings
    ]


def _round_to_four_digits(values: Floats) -> Floats:
    return np.char.mod("%.3e", values).astype(float)
