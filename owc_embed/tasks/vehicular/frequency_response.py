"""Simulated sweeps of a network analyser across a headlamp link."""

import numpy as np
import pandas as pd
from pydantic import Field

from owc_embed.common.schema import Number
from owc_embed.tasks.vehicular.headlamp import HeadlampParameters, compute_sunlight_loss_db

FREQUENCIES_KHZ = np.arange(200, 2001, 100)
_POINTING_STD_DEG = 3  # standard deviation of a parked car's pointing error


class SweepParameters(HeadlampParameters):
    min_distance_m: Number = Field(default=2, ge=0.5, le=1000)
    max_distance_m: Number = Field(default=20, ge=0.5, le=1000)
    bandwidth_mhz: Number = Field(default=2, ge=0.01, le=1000)  # -3 dB bandwidth of the LED
    gain_db: Number = Field(default=70, ge=-100, le=200)  # of the driver and the amplifier together
    noise_floor_db: Number = Field(default=-60, ge=-200, le=100)


def simulate_frequency_response(rows: int, seed: int, sweep: SweepParameters) -> pd.DataFrame:
    """Returns `rows` independent sweeps of the electrical response in dB, with the published table's column names."""
    rng = np.random.default_rng(seed)
    distance = rng.uniform(sweep.min_distance_m, sweep.max_distance_m, rows).round(2)
    tilt = rng.choice(np.arange(0, 61, 10), rows)
    sunload = rng.uniform(-0.4, 1, rows).clip(0).round(3)
    lateral_offset = distance * np.tan(np.radians(rng.normal(0, _POINTING_STD_DEG, rows)))

    # Photocurrent is proportional to optical power, so 1 optical dB is 2 electrical dB.
    level = sweep.compute_gain(distance, lateral_offset, tilt) * 10 ** (
        sweep.gain_db / 20 - compute_sunlight_loss_db(sunload) / 10
    )
    noise = 10 ** (sweep.noise_floor_db / 20) * np.sqrt((1 + 3 * sunload) / 2)  # sunlight adds shot noise
    responses = {}
    for khz in FREQUENCIES_KHZ:
        signal = level / (1 + 1j * khz / (1000 * sweep.bandwidth_mhz))
        measured = signal + noise * (rng.standard_normal(rows) + 1j * rng.standard_normal(rows))
        responses[f"f_{khz}k" if khz % 1000 else f"f_{khz // 1000}M"] = (20 * np.log10(np.abs(measured))).round(2)
    return pd.DataFrame(responses | {"Distance": distance, "ReceiverAngle": tilt, "SunLoad": sunload})
