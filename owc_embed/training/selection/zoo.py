"""The candidate models, and the hyperparameter grid of each."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from typing import Any

from owc_embed.common.errors import create_choice_error
from owc_embed.training.estimator_config import EstimatorConfig

_QUICK_MODELS = ("linear", "quadratic", "knn", "tree", "forest", "extra-trees", "boosting", "mlp", "rbf")
_ADDITIONAL_MODELS = ("ridge", "lasso", "elastic-net", "huber", "cubic", "svr", "kernel-ridge", "gradient-boosting")
ZOOS = {"quick": _QUICK_MODELS, "full": _QUICK_MODELS + _ADDITIONAL_MODELS}

# None is the default. The axes that matter most come first, and no size exceeds what suits a microcontroller.
_BOOSTING = {"depth": (None, 2, 4), "trees": (None, 150), "min_leaf": (None, 15)}
_AVERAGING = {"trees": (None, 8, 40), "min_leaf": (None, 4), "depth": (None, 5)}
_KERNEL = {"width": (None, 0.5, 2.0), "penalty": (None, 0.01, 1.0)}
_GRIDS: dict[str, dict[str, tuple[Any, ...]]] = {
    "linear": {},
    "ridge": {"penalty": (None, 0.01, 0.1, 10.0, 100.0)},
    "lasso": {"penalty": (None, 1e-4, 1e-3, 0.03, 0.1)},
    "elastic-net": {"penalty": (None, 1e-4, 1e-3, 0.03, 0.1)},
    "huber": {"penalty": (None, 1.0, 100.0)},
    "quadratic": {"penalty": (None, 0.1, 1.0, 10.0)},
    "cubic": {"penalty": (None, 1e-3, 1.0, 10.0)},
    "svr": _KERNEL,
    "kernel-ridge": _KERNEL,
    "knn": {"neighbours": (None, 1, 3, 9, 15)},
    "tree": {"min_leaf": (None, 3, 8), "depth": (None, 4, 8)},
    "forest": _AVERAGING,
    "extra-trees": _AVERAGING,
    "boosting": _BOOSTING,
    "gradient-boosting": _BOOSTING,
    "mlp": {"penalty": (None, 0.02, 3.0), "hidden": (None, (16,), (16, 16))},
    "rbf": {"width": (None, 1.0, 3.0), "penalty": (None, 1e-3, 0.3)},
}


def list_candidates(zoo: str | Iterable[str], seed: int) -> list[EstimatorConfig]:
    """`zoo` lists names of zoos or models, as a sequence or separated by commas."""
    names = zoo if isinstance(zoo, Iterable) and not isinstance(zoo, str) else str(zoo).split(",")
    models = [model for name in map(str.strip, map(str, names)) for model in ZOOS.get(name, (name,))]
    for model in models or [""]:
        if model not in _GRIDS:
            raise create_choice_error("zoo", model, [*ZOOS, *_GRIDS])
    return [EstimatorConfig(model, seed=seed) for model in dict.fromkeys(models)]


def build_grid(config: EstimatorConfig, max_variants: int) -> list[EstimatorConfig]:
    """Returns the grid around `config`. Trailing axes are dropped until it has `max_variants` points or one axis."""
    axes = list(_GRIDS[config.model].items())
    while len(axes) > 1 and math.prod(len(values) for _, values in axes) > max_variants:
        axes.pop()
    points = product(*([(name, value) for value in values] for name, values in axes))
    return [replace(config, **dict(point)) for point in points]
