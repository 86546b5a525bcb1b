"""Synthetic weather for a Mediterranean harbour. Its ranges resemble the paper's, but it is not fitted to data."""

from itertools import accumulate

import numpy as np
import pandas as pd

from owc_embed.tasks.fso.physics import Floats, compute_relative_humidity

_LATITUDE = np.radians(38)
_YEAR_DAYS = 365.25


def generate_weather(rows: int, step_minutes: int, rng: np.random.Generator) -> pd.DataFrame:
    """Returns a `Time` column and one column for each simulated quantity, named by its key in QUANTITIES."""
    minutes = np.arange(rows) * step_minutes
    days = minutes / 1440

    def draw_ar1_noise(hours: float) -> Floats:
        """Draws unit-variance AR(1) noise with a correlation time of `hours`."""
        correlation = float(np.exp(-step_minutes / (60 * hours)))
        shocks = rng.standard_normal(rows)
        shocks[1:] *= np.sqrt(1 - correlation**2)
        # Faster than importing scipy.signal for lfilter.
        return np.array(list(accumulate(shocks.tolist(), lambda last, shock: shock + correlation * last)))

    def compute_annual_cycle(peak_day: float) -> Floats:
        return np.cos(2 * np.pi * (days - peak_day) / _YEAR_DAYS)

    def compute_daily_cycle(peak_hour: float) -> Floats:
        return np.cos(2 * np.pi * (days - peak_hour / 24))

    fronts = draw_ar1_noise(72)
    declination = np.radians(23.44) * compute_annual_cycle(172)
    sun = np.sin(_LATITUDE) * np.sin(declination) + np.cos(_LATITUDE) * np.cos(declination) * compute_daily_cycle(12)
    clear = 1 / (1 + np.exp(-1.2 - compute_annual_cycle(200) - fronts - draw_ar1_noise(4)))
    wind = (
        np.hypot(draw_ar1_noise(12), draw_ar1_noise(3)) * (2.3 + 0.6 * compute_daily_cycle(15)) * np.exp(-0.2 * fronts)
    )
    temperature = (
        17.5
        + 8 * compute_annual_cycle(205)
        + (1 + 2.5 * clear) * compute_daily_cycle(15)
        + 2 * draw_ar1_noise(60)
        + 0.3 * draw_ar1_noise(1)
    )
    dryness = (
        6.5
        + 1.5 * compute_annual_cycle(205)
        + 2 * compute_daily_cycle(15)
        + 2 * draw_ar1_noise(18)
        + 1.2 * fronts
        + 0.25 * (wind - 3)
    )
    dew_point = temperature - np.logaddexp(0, 2 * dryness) / 2
    times = np.datetime64("2020-01-01T00:00") + minutes.astype("timedelta64[m]")
    return pd.DataFrame(
        {
            "Time": times.astype("datetime64[s]"),
            "pressure": 1015 - 3 * compute_annual_cycle(205) + 6 * fronts + 0.5 * np.cos(4 * np.pi * (days - 10 / 24)),
            "temperature": temperature,
            "humidity": compute_relative_humidity(temperature, dew_point),
            "dew-point": dew_point,
            "wind": wind,
            "solar": 1100 * sun.clip(0) ** 1.15 * (0.25 + 0.75 * clear),
            "air-sea": temperature - (19.5 + 5.5 * compute_annual_cycle(228) + 0.5 * draw_ar1_noise(240)),
        }
    )
