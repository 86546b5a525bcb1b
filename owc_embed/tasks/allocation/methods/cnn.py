"""The CNN: a room as an image of users by access points, two 1×1 convolutions with pooling, and a softmax."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from owc_embed.tasks.allocation.problem import Array, Problems

CHANNELS = 8
FEATURES = ("gain", "least", "most", "capacity")
# h in x / (x + h), so that all features lie in [0, 1) and share one int8 scale.
HALF_SATURATION = (4.0, 1.0, 2.0, 1.0)
SHAPES: dict[str, tuple[int, ...]] = {
    "first": (len(FEATURES), CHANNELS),
    "first_bias": (CHANNELS,),
    "second": (CHANNELS, CHANNELS),
    "second_user": (CHANNELS, CHANNELS),
    "second_point": (CHANNELS, CHANNELS),
    "second_bias": (CHANNELS,),
    "last": (CHANNELS, 1),
    "last_user": (CHANNELS, 1),
}


def build_image(problems: Problems) -> NDArray:
    """Returns the network's input, with shape (rooms, users, access points, features)."""
    planes = (
        problems.gains,
        problems.min_demands[:, :, None],
        problems.max_demands[:, :, None],
        problems.capacities[:, None],
    )
    normalized = [plane / (plane + half) for plane, half in zip(planes, HALF_SATURATION, strict=True)]
    return np.stack(np.broadcast_arrays(*normalized), axis=-1)


def predict_shares(weights: Mapping[str, Array], problems: Problems) -> Array:
    """Returns the shares before repair."""

    def project_user_means(layer: Array, name: str) -> Array:
        return (layer.sum(2) / problems.access_points @ weights[name])[:, :, None]

    first = np.maximum(build_image(problems) @ weights["first"] + weights["first_bias"], 0)
    point_terms = (first.sum(1) / problems.users @ weights["second_point"] + weights["second_bias"])[:, None]
    second = np.maximum(first @ weights["second"] + project_user_means(first, "second_user") + point_terms, 0)
    scores = (second @ weights["last"] + project_user_means(second, "last_user"))[..., 0]
    powers = np.exp(scores - scores.max(1)[:, None])
    return powers * (problems.capacities / powers.sum(1))[:, None]


def initialize_weights(generator: np.random.Generator) -> dict[str, Array]:
    weights = {name: generator.normal(0, 0.3, shape) for name, shape in SHAPES.items()}
    weights["first"] *= 5
    weights["first_bias"] = 0.1 - 0.4 * weights["first"].sum(0)  # puts each ReLU threshold in the input range
    return weights
