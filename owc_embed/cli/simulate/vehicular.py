"""owc-embed simulate path-loss, and frequency-response"""

from typing import Annotated

import typer

from owc_embed.cli.build_options import AsJson, Force
from owc_embed.cli.simulate.tables import Out, Seed, simulate_table

HalfAngle = Annotated[float | None, typer.Option(help="Half-intensity angle of the lamp. Default: 25.")]
Aperture = Annotated[float | None, typer.Option(help="The receiver's area. Default: 20.")]


def simulate_path_loss(
    out: Out,
    rows: Annotated[int, typer.Option(help="Number of measurements.")] = 5000,
    half_angle_deg: HalfAngle = None,
    aperture_cm2: Aperture = None,
    min_distance_m: Annotated[float | None, typer.Option(help="Minimum distance along the road. Default: 5.")] = None,
    max_distance_m: Annotated[float | None, typer.Option(help="Maximum distance. Default: 80.")] = None,
    lane_width_m: Annotated[float | None, typer.Option(help="Lane width. Default: 3.5.")] = None,
    seed: Seed = 0,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """The loss from a headlamp to a receiver, across lanes, sunlight and weather."""
    simulate_table(
        "path-loss",
        out,
        as_json,
        rows=rows,
        seed=seed,
        force=force,
        lane_width_m=lane_width_m,
        half_angle_deg=half_angle_deg,
        aperture_cm2=aperture_cm2,
        min_distance_m=min_distance_m,
        max_distance_m=max_distance_m,
    )


def simulate_frequency_response(
    out: Out,
    rows: Annotated[int, typer.Option(help="Number of sweeps.")] = 1500,
    half_angle_deg: HalfAngle = None,
    aperture_cm2: Aperture = None,
    min_distance_m: Annotated[float | None, typer.Option(help="Minimum distance along the road. Default: 2.")] = None,
    max_distance_m: Annotated[float | None, typer.Option(help="Maximum distance. Default: 20.")] = None,
    bandwidth_mhz: Annotated[float | None, typer.Option(help="-3 dB bandwidth of the LED. Default: 2.")] = None,
    gain_db: Annotated[float | None, typer.Option(help="Gain of the driver and the amplifier. Default: 70.")] = None,
    noise_floor_db: Annotated[float | None, typer.Option(help="Noise floor at night. Default: -60.")] = None,
    seed: Seed = 0,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """A headlamp link's response at 19 frequencies, from 200 kHz to 2 MHz."""
    simulate_table(
        "frequency-response",
        out,
        as_json,
        rows=rows,
        seed=seed,
        force=force,
        gain_db=gain_db,
        noise_floor_db=noise_floor_db,
        half_angle_deg=half_angle_deg,
        aperture_cm2=aperture_cm2,
        bandwidth_mhz=bandwidth_mhz,
        min_distance_m=min_distance_m,
        max_distance_m=max_distance_m,
    )
