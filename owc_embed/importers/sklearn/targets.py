"""Identifies the inverse transform of a TransformedTargetRegressor from sampled values, as a LinkFunction."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.sklearn.classes import identify_class
from owc_embed.importers.sklearn.scaling import SCALERS
from owc_embed.importers.sklearn.wrappers import flatten_steps
from owc_embed.importers.tracing.ensemble import Ensemble
from owc_embed.importers.tracing.features import Values
from owc_embed.ir.forest import LinkFunction, LinkKind

_ASYMPTOTIC_INPUT = 2.0**100  # large enough that an intercept is negligible and a curve is at its asymptote
_TOLERANCE = 1e-10
_IDENTITY = LinkFunction()


class InverseTransform(NamedTuple):
    """scale × kind(rate × prediction + shift) + offset, with parameters for each output."""

    kind: LinkKind
    rate: Values | float
    shift: Values | float
    scale: Values | float
    offset: Values | float

    def is_close(self, predictions: Values, targets: Values) -> bool:
        actual = LinkFunction(self.kind)(predictions * self.rate + self.shift) * self.scale + self.offset
        finite = all(np.isfinite(parameter).all() for parameter in self[1:])
        # Adding `offset` causes cancellation. The allowance is capped by `targets`, so that a wrong candidate with a
        # large offset does not pass.
        absolute_tolerance = 1e-3 * _TOLERANCE * np.minimum(np.abs(self.offset), np.abs(targets).max(axis=0))
        return finite and bool(np.allclose(actual, targets, rtol=_TOLERANCE, atol=absolute_tolerance))


def apply_inverse_transform(ensemble: Ensemble, transformer: Any) -> Ensemble:
    for step in reversed(flatten_steps(transformer)):
        curve = identify_inverse_transform(step, *ensemble.compute_margin_bounds(), ensemble.link)
        if curve is None or "identity" not in (curve.kind, ensemble.link.kind):
            raise UnsupportedError(
                f"The target transform {describe_transform(step)} cannot be exported. Use scalers and at most one "
                "logarithm, square root or logit, including the model's link function; or export the inner "
                "regressor_, and invert the transform in your firmware."
            )
        ensemble = _compose_link(ensemble, curve)
    return ensemble


def describe_transform(step: Any) -> str:
    function = getattr(step, "inverse_func", None)
    return type(step).__name__ + (f"({getattr(function, '__name__', function)})" if function else "")


def create_affine_link(kind: LinkKind, scale: Values, offset: Values) -> LinkFunction:
    return LinkFunction(
        kind, tuple(scale.tolist()) if (scale != 1).any() else None, tuple(offset.tolist()) if offset.any() else None
    )


def get_scale_and_offset(ensemble: Ensemble) -> tuple[Values, Values]:
    ones = np.ones_like(ensemble.base)
    return ones * (ensemble.link.scale or 1.0), ones * (ensemble.link.offset or 0.0)


def _compose_link(ensemble: Ensemble, curve: InverseTransform) -> Ensemble:
    scale, offset = get_scale_and_offset(ensemble)
    link = create_affine_link(
        ensemble.link.kind if curve.kind == "identity" else curve.kind,
        scale * curve.scale,
        offset * curve.scale + curve.offset,
    )
    if link.kind == "identity":
        return ensemble.rescale_margins(curve.scale, curve.offset)
    return replace(ensemble.rescale_margins(curve.rate, curve.shift), link=link)


def identify_inverse_transform(
    step: Any, low: Values, high: Values, link: LinkFunction = _IDENTITY
) -> InverseTransform | None:
    """Return the inverse of `step` on the predictions `link(margin)` for margins in [`low`, `high`], or None."""
    if not identify_class(step, (*SCALERS, "FunctionTransformer", "PowerTransformer")):
        return None

    def evaluate_inverse(predictions: Values) -> Values:
        with suppress(ValueError, ArithmeticError):  # some functions raise an error outside their domain
            return np.asarray(step.inverse_transform(predictions.copy()), np.float64).reshape(predictions.shape)
        return np.full_like(predictions, np.nan)

    # Each output is shuffled independently, so that a function that mixes outputs matches no candidate.
    margins = np.random.default_rng(0).permuted(np.linspace(low, high, 1001), axis=0)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        predictions = link(margins)
        targets = evaluate_inverse(predictions)
        candidates = _fit_candidates(lambda value: evaluate_inverse(np.full((1, len(low)), float(value)))[0])
        return next((curve for curve in candidates if curve.is_close(predictions, targets)), None)


def _fit_candidates(evaluate: Callable[[float], Values]) -> Iterator[InverseTransform]:
    """Yield, for each family of functions, the member that interpolates `evaluate` at a few points."""
    zero = evaluate(0)
    one = evaluate(1)
    minus_one = evaluate(-1)
    top = evaluate(_ASYMPTOTIC_INPUT)
    bottom = evaluate(-_ASYMPTOTIC_INPUT)
    yield InverseTransform("identity", 1.0, 0.0, (top - zero) / _ASYMPTOTIC_INPUT, zero)

    floor = np.where(np.isfinite(bottom), bottom, top)
    height = zero - floor
    rate = np.log((one - floor) / height)
    if not zero.any():
        yield InverseTransform("expm1", rate, 0.0, height, 0.0)
    yield InverseTransform("exp", rate, np.log(np.abs(height)), np.sign(height), floor)

    curvature = top / _ASYMPTOTIC_INPUT**2
    vertex = (one - minus_one) / (4 * curvature)
    yield InverseTransform("square", 1.0, vertex, curvature, zero - curvature * vertex**2)
    yield InverseTransform("signed_square", 1.0, 0.0, curvature, zero)

    logit_at_zero, logit_at_one = (np.log((value - bottom) / (top - value)) for value in (zero, one))
    yield InverseTransform("sigmoid", logit_at_one - logit_at_zero, logit_at_zero, top - bottom, bottom)
