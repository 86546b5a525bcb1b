"""A headlamp as a Lambertian source, and a photodiode on another vehicle."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.schema import Number, Schema

_SCATTERED_FRACTION = 0.01  # of the on-axis intensity, scattered by the road and the housing


class HeadlampParameters(Schema):
    """The defaults are assumed values, not fitted to measurements."""

    half_angle_deg: Number = Field(default=25, ge=1, le=89)  # half-intensity angle
    aperture_cm2: Number = Field(default=20, ge=0.001, le=1000)  # a 50 mm lens
    min_distance_m: Number = Field(default=5, ge=0.5, le=1000)
    max_distance_m: Number = Field(default=80, ge=0.5, le=1000)

    @model_validator(mode="after")
    def check_distance_range(self) -> Self:
        if self.min_distance_m >= self.max_distance_m:
            raise OwcError(
                f"{format_option('min_distance_m')} ({self.min_distance_m:g}) must be less than "
                f"{format_option('max_distance_m')} ({self.max_distance_m:g})."
            )
        return self

    def compute_gain(
        self, distance: NDArray, lateral_offset: NDArray | float, tilt_deg: NDArray
    ) -> NDArray[np.float64]:
        """Returns the received fraction of the optical power, at `distance` along the road and `lateral_offset`."""
        path = np.hypot(distance, lateral_offset)
        off_axis = distance / path  # the cosine of the angle at the lamp
        order = -np.log(2) / np.log(np.cos(np.radians(self.half_angle_deg)))
        intensity = (order + 1) / (2 * np.pi) * (off_axis**order + _SCATTERED_FRACTION)
        return np.minimum(intensity * self.aperture_cm2 / 1e4 * off_axis * np.cos(np.radians(tilt_deg)) / path**2, 1)


def compute_sunlight_loss_db(sunload: NDArray) -> NDArray[np.float64]:
    """Returns the loss due to receiver saturation, for `sunload` from 0 (night) to 1."""
    return 3 * sunload**2
