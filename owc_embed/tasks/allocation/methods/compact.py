"""The compact network: water-filling whose levels come from two small perceptrons, one for users and one for points.

At the optimum a share is max(1/(λ + ν) − 1/gain, 0). The network keeps a level 1/λ for each access point and a lift −ν
for each user, and uses the first-order form level + lift × level², which needs no division. Each stage sums the
shares at the current levels and lifts, and updates both.
"""

from collections.abc import Mapping

import numpy as np

from owc_embed.tasks.allocation.problem import MIN_GAIN, Array, Problems

STAGES = 3
HIDDEN = 3
EPSILON = 1e-3  # keeps levels and divisors above zero
# Offsets that centre the perceptrons' inputs.
CAPACITY_CENTER = 0.75
LEVEL_CENTER = 0.5
MIN_FILL_WEIGHT = 1e-30
_PERCEPTRON_SHAPES = {"hidden": (STAGES, 4, HIDDEN), "output": (STAGES, HIDDEN, 1), "direct": (STAGES, 2)}
SHAPES: dict[str, tuple[int, ...]] = {
    "level": (1,),
    "floor": (1,),
    "fill": (STAGES,),
    "to_points": (STAGES, HIDDEN),  # how the users' mean correction enters the access points' hidden units
    "to_users": (STAGES,),  # how the access points' mean correction moves every lift
    **{f"{side}_{part}": shape for side in ("user", "point") for part, shape in _PERCEPTRON_SHAPES.items()},
}


def compute_gain_offset(weights: Mapping[str, Array]) -> Array:
    return MIN_GAIN + abs(weights["floor"])


def predict_shares(weights: Mapping[str, Array], problems: Problems) -> tuple[Array, Array, Array]:
    """Returns the shares before repair, the access point prices and the user prices."""
    min_demands = problems.min_demands
    max_demands = problems.max_demands
    capacities = problems.capacities
    inverse = 1 / (problems.weights[:, :, None] * problems.rates + compute_gain_offset(weights))
    lifts = 0 * min_demands
    levels = abs(weights["level"]) + 0 * capacities
    shares = np.maximum(levels[:, None] - inverse, 0)
    user_totals = shares.sum(2)
    loads = shares.sum(1)
    for stage in range(STAGES):
        scale = 1 / (user_totals + max_demands + EPSILON)
        lift_update = _evaluate_perceptron(
            weights, "user", stage, ((user_totals - max_demands) * scale, (user_totals - min_demands) * scale, lifts)
        )
        # After stage 0, loads are close to the capacities, so the normalising division is omitted to save cycles.
        overload = loads - capacities if stage else (loads - capacities) / (loads + capacities + EPSILON)
        shared = (lift_update.sum(1) / problems.users)[:, None, None] * weights["to_points"][stage]
        inputs = (overload, capacities - CAPACITY_CENTER, levels - LEVEL_CENTER)
        level_update = _evaluate_perceptron(weights, "point", stage, inputs, shared)
        lifts = (
            lifts + lift_update + (level_update.sum(1) * (weights["to_users"][stage] / problems.access_points))[:, None]
        )
        levels = abs(levels * (1 + level_update)) + EPSILON

        squares = levels * levels
        shares = np.maximum(levels[:, None] + lifts[:, :, None] * squares[:, None] - inverse, 0)
        user_totals = shares.sum(2)
        # Each user's deficit is assigned to the access points with the lowest prices, whatever their gains.
        deficits = np.maximum(min_demands - user_totals, 0)
        eighth_powers = (squares * squares) * (squares * squares)
        fill_weights = eighth_powers * eighth_powers
        fill_fractions = fill_weights * (abs(weights["fill"][stage]) / (fill_weights.sum(1) + MIN_FILL_WEIGHT))[:, None]
        loads = shares.sum(1) + fill_fractions * deficits.sum(1)[:, None]
    return shares + deficits[:, :, None] * fill_fractions[:, None], 1 / levels, -lifts


def _evaluate_perceptron(
    weights: Mapping[str, Array], side: str, stage: int, inputs: Array, shared: Array = 0
) -> Array:
    """The activation is |x|, which takes one cycle on a Cortex-M4, where a ReLU takes four."""
    hidden, output, direct = (weights[f"{side}_{part}"][stage] for part in _PERCEPTRON_SHAPES)
    units = abs(np.stack(inputs, axis=-1) @ hidden[:3] + (hidden[3] + shared))
    return (units @ output)[..., 0] + inputs[0] * direct[0] + direct[1]


def initialize_weights(generator: np.random.Generator) -> dict[str, Array]:
    weights = {"level": np.array([0.6]), "floor": np.array([0.1]), "fill": np.full(STAGES, 0.8)}
    weights |= {"to_points": generator.normal(0, 1.5, SHAPES["to_points"]), "to_users": np.full(STAGES, 0.1)}
    for side, slope in (("user", -0.2), ("point", -0.3)):
        weights[f"{side}_hidden"] = generator.normal(0, 0.5, _PERCEPTRON_SHAPES["hidden"])
        weights[f"{side}_output"] = generator.normal(0, 0.03, _PERCEPTRON_SHAPES["output"])
        weights[f"{side}_direct"] = np.tile([slope, 0], (STAGES, 1))
    return weights
