"""Simulated path loss from a headlamp to a photodiode on another vehicle."""

import numpy as np
import pandas as pd
from pydantic import Field

from owc_embed.common.schema import Number
from owc_embed.tasks.vehicular.headlamp import HeadlampParameters, compute_sunlight_loss_db

# Assumed values, not fitted to measurements.
_WEATHER = ("clear", "rain", "fog")
_WEATHER_PROBABILITIES = (0.6, 0.25, 0.15)
_EXTINCTION_DB_PER_M = np.array([0.001, 0.015, 0.08])
_DAYLIGHT = np.array([1.0, 0.35, 0.5])
_SENSOR_DROPOUT_RATE = 0.03


class RoadParameters(HeadlampParameters):
    lane_width_m: Number = Field(default=3.5, ge=0, le=20)


def simulate_path_loss(rows: int = 5000, seed: int = 0, road: RoadParameters | None = None) -> pd.DataFrame:
    """Returns `rows` independent simulated measurements of optical `Path Loss`, in dB.

    `Distance` is in metres along the road, `Lane` counts lanes to the side, `Receiver Angle` is the receiver's
    tilt in degrees, `Sunload` runs from 0 at night to 1 (and is sometimes missing), and `Turbulence` is 1 behind
    a hot exhaust.
    """
    rng = np.random.default_rng(seed)
    road = road or RoadParameters()
    distance = rng.uniform(road.min_distance_m, road.max_distance_m, rows).round(2)
    lane = rng.choice(3, rows, p=(0.5, 0.3, 0.2))
    tilt = rng.choice((0, 15, 30, 45), rows)
    weather = rng.choice(len(_WEATHER), rows, p=_WEATHER_PROBABILITIES)
    sunload = (rng.uniform(-0.4, 1, rows).clip(0) * _DAYLIGHT[weather]).round(3)
    turbulence = (rng.random(rows) < 0.3).astype(int)

    lateral_offset = lane * road.lane_width_m
    path = np.hypot(distance, lateral_offset)
    loss = -10 * np.log10(road.compute_gain(distance, lateral_offset, tilt)) + _EXTINCTION_DB_PER_M[weather] * path
    loss += compute_sunlight_loss_db(sunload)
    # Weak turbulence fades log-normally, with a variance that grows as the path to the power 11/6.
    loss += turbulence * (0.5 + rng.normal(0, 1.2 * (path / 80) ** (11 / 12))) + rng.normal(0, 0.3, rows)

    return pd.DataFrame(
        {
            "Distance": distance,
            "Lane": lane,
            "Receiver Angle": tilt,
            "Sunload": np.where(rng.random(rows) < _SENSOR_DROPOUT_RATE, np.nan, sunload),
            "Turbulence": turbulence,
            "Weather": np.array(_WEATHER)[weather],
            "Path Loss": loss.round(2),
        }
    )
