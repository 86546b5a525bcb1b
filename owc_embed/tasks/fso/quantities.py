"""The weather quantities: their column name patterns, units and valid ranges."""

from collections.abc import Mapping
from dataclasses import dataclass

Units = Mapping[str, tuple[float, float]]  # scale and offset that convert each unit to the first

_TEMPERATURE = {"C": (1.0, 0.0), "K": (1.0, -273.15), "F": (5 / 9, -160 / 9)}
_DIFFERENCE = {unit: (scale, 0.0) for unit, (scale, _) in _TEMPERATURE.items()}


@dataclass(frozen=True)
class Quantity:
    heading: str  # column name in simulated tables
    name_patterns: tuple[str, ...]  # for `find_column_by_patterns`, in order of preference
    units: Units
    valid_range: tuple[float, float]


def _create_scaled_units(scales: Mapping[str, float]) -> Units:
    return {unit: (scale, 0.0) for unit, scale in scales.items()}


QUANTITIES = {
    "pressure": Quantity(
        "Pressure (hPa)",
        ("(air|station|relative|rel|atmospheric|barometric)?press(ure)?", "barometer|baro|pres|p"),
        _create_scaled_units({"hPa": 1, "mbar": 1, "mb": 1, "Pa": 0.01, "kPa": 10, "inHg": 33.8639, "mmHg": 1.33322}),
        (400, 1100),
    ),
    "temperature": Quantity(
        "Air Temperature (C)",
        ("(air|ambient|outdoor)temp(erature)?|tair", "(drybulb)?temp(erature)?|t"),
        _TEMPERATURE,
        (-90, 60),
    ),
    "humidity": Quantity(
        "Relative Humidity (%)",
        ("(relative|rel)humidity|rh", "(outdoor)?humidity"),
        _create_scaled_units({"%": 1, "fraction": 100}),
        (1, 105),
    ),
    "dew-point": Quantity("Dew Point (C)", ("dewpoint(temp(erature)?)?|dp",), _TEMPERATURE, (-90, 40)),
    "wind": Quantity(
        "Wind Speed (m/s)",
        ("windspeed", "wind|ws|w?spd"),
        _create_scaled_units(
            {"m/s": 1, "km/h": 1 / 3.6, "mph": 0.44704, "knots": 0.514444, "kt": 0.514444, "kn": 0.514444}
        ),
        (0, 120),
    ),
    "solar": Quantity(
        "Solar Flux (W/m2)",
        ("solar(flux|radiation|rad|irradiance)?|sf|ghi", "irradiance|radiation|rad"),
        _create_scaled_units({"W/m2": 1, "kW/m2": 1000}),
        (-20, 1600),  # pyranometers read a little below zero at night
    ),
    "air-sea": Quantity(
        "Air-Sea Difference (C)",
        ("air(sea|water)(temp(erature)?)?(difference|diff|delta)|astd",),
        _DIFFERENCE,
        (-50, 50),
    ),
    "water": Quantity("Water Temperature (C)", ("(water|sea(surface)?)temp(erature)?|sst",), _TEMPERATURE, (-3, 42)),
    # "nm" can mean nautical miles or nanometres, so it is not accepted as a unit.
    "visibility": Quantity(
        "Visibility (km)",
        ("(visibility|vis)(nm)?",),
        _create_scaled_units({"km": 1, "m": 1e-3, "mi": 1.609344, "miles": 1.609344, "nmi": 1.852, "ft": 3.048e-4}),
        (0, 500),
    ),
    "cn2": Quantity("Cn2", ("cn2",), _create_scaled_units({"m^-2/3": 1}), (1e-20, 1e-9)),
}
PAPER_READINGS = ("pressure", "temperature", "humidity", "dew-point", "wind", "solar", "air-sea")
