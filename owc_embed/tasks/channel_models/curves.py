"""Formulas with a few coefficients, fitted by least squares: the papers' baselines.

Each is a weighted sum of terms. All targets share the terms, and each target has its own weights.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from owc_embed.tasks.channel_models.task import SQUARES

Floats = NDArray[np.float64]

MIN_RELATIVE_DISTANCE = 0.01  # lower clamp of distance / maximum distance in a logarithm; data can hold zeros
MAX_ANGLE_DEG = 85.0  # upper clamp of the angle in log(cos(angle))

# Bounds of the non-linear parameters: the logarithm of the knee; the first rate, and the difference between the rates.
# Nearly equal rates would need large weights of opposite sign, which lose precision in float32.
_SHAPE_RANGES = {
    "lambertian": [(np.log(2 * MIN_RELATIVE_DISTANCE), np.log(0.9))],
    "two-term": [(-10.0, 3.0), (0.5, 60.0)],
}
_GRID_POINTS = 10
_MAX_SEARCH_ROWS = 5000


@dataclass(frozen=True)
class Curve:
    """A fitted curve. The inputs are the distance and, for "lambertian", optionally an angle in degrees.

    A "squares" curve takes any number of inputs.
    """

    kind: str
    means: Floats  # also imputed for missing values
    scales: Floats
    shape: tuple[float, ...]
    weights: NDArray  # (terms, targets)

    @property
    def rates(self) -> Floats:
        """The rates of the two exponentials, per maximum training distance."""
        return np.array([self.shape[0], self.shape[0] - self.shape[1]])

    def compute_terms(self, rows: NDArray) -> Floats:
        rows = np.where(np.isnan(rows), self.means, rows)
        ones = np.ones(len(rows))
        distance = rows[:, 0] / self.scales[0]
        if self.kind == SQUARES:
            standard = (rows - self.means) / self.scales
            return np.column_stack([ones, standard, standard**2])
        if self.kind == "linear":
            return np.column_stack([ones, distance])
        if self.kind == "two-term":
            return np.exp(distance[:, None] * self.rates)
        logarithm = np.log(np.maximum(distance, MIN_RELATIVE_DISTANCE))
        if self.kind == "exponential":
            return np.column_stack([ones, logarithm, distance])
        cosines = np.cos(np.radians(rows[:, 1:].clip(-MAX_ANGLE_DEG, MAX_ANGLE_DEG)))
        return np.column_stack([ones, logarithm, np.maximum(logarithm - self.shape[0], 0), np.log(cosines)])

    def predict(self, rows: NDArray) -> Floats:
        return self.compute_terms(rows) @ self.weights


def fit_curve(kind: str, rows: NDArray, target_values: Floats) -> Curve:
    rows = np.where(np.isnan(rows).all(axis=0), 0, rows.astype(np.float64))
    scales = np.nanstd(rows, axis=0) if kind == SQUARES else np.nanmax(np.abs(rows), axis=0)
    unfitted = Curve(kind, np.nanmean(rows, axis=0), np.where(scales > 0, scales, 1), (), np.empty(0))

    def solve_weights(shape: Floats | tuple[float, ...], selection: slice) -> Curve:
        curve = replace(unfitted, shape=tuple(map(float, shape)))
        return replace(
            curve,
            weights=np.linalg.lstsq(curve.compute_terms(rows[selection]), target_values[selection], rcond=1e-7)[0],
        )

    def compute_residuals(shape: Floats | tuple[float, ...]) -> Floats:
        selection = slice(None, None, -(-len(rows) // _MAX_SEARCH_ROWS))
        return (solve_weights(shape, selection).predict(rows[selection]) - target_values[selection]).ravel()

    if kind not in _SHAPE_RANGES:
        return solve_weights((), slice(None))
    starts = product(*(np.linspace(low, high, _GRID_POINTS) for low, high in _SHAPE_RANGES[kind]))
    start = min(starts, key=lambda shape: float(np.square(compute_residuals(shape)).sum()))
    return solve_weights(
        least_squares(compute_residuals, start, bounds=np.transpose(_SHAPE_RANGES[kind])).x, slice(None)
    )


def format_curve(curve: Curve, target: int) -> str:
    """Formats the curve of output `target` in terms of distance D and angle A, in the table's units."""
    weights = curve.weights[:, target]
    scale = curve.scales[0]
    if curve.kind == "linear":
        return f"{weights[0]:.4g} {weights[1] / scale:+.4g} D"
    if curve.kind == "two-term":
        first, second = curve.rates / scale
        return f"{weights[0]:.4g} exp({first:.4g} D) {weights[1]:+.4g} exp({second:.4g} D)"
    per_decade = weights * np.log(10)
    start = f"{weights[0] - weights[1] * np.log(scale):.4g} {per_decade[1]:+.4g} log10 D"
    if curve.kind == "exponential":
        return f"{start} {weights[2] / scale:+.4g} D"
    knee = f" {per_decade[2]:+.4g} max(0, log10(D / {np.exp(curve.shape[0]) * scale:.4g}))"
    return start + knee + "".join(f" {weight:+.4g} log10 cos A" for weight in per_decade[3:])
