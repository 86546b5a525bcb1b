"""The networks that `train` fits, sized for a microcontroller."""

import math
from collections.abc import Callable
from typing import Any

from owc_embed.common.columns import format_names
from owc_embed.common.errors import OwcError, format_option
from owc_embed.estimators.cnn import CNNClassifier, CNNRegressor
from owc_embed.estimators.perceptron import QuickClassifier, QuickRegressor
from owc_embed.estimators.rbf import RBFClassifier, RBFRegressor
from owc_embed.training.dataset import Dataset
from owc_embed.training.estimator_config import EstimatorConfig

# L-BFGS measured better and faster than Adam on tables of 249 to 22,079 rows, but each of its steps reads every row.
_FULL_BATCH_ROWS = 50_000
_MAX_ROW_VISITS = 10_000_000  # the default limit on AdamW epochs times rows
_DEFAULT_PENALTY = 0.3
# AdamW applies its weight decay at every batch, so it needs a much smaller value than the L2 penalty.
_DECAY_PER_PENALTY = 0.03
_MAX_DECAY = 50


def _build_mlp(config: EstimatorConfig, data: Dataset) -> Any:
    estimator = QuickRegressor if data.labels is None else QuickClassifier
    common = {"hidden_layer_sizes": config.hidden or (32, 32), "random_state": config.seed}
    penalty = config.penalty or _DEFAULT_PENALTY
    if config.decay or len(data.rows) > _FULL_BATCH_ROWS:
        decay = config.decay or min(penalty * _DECAY_PER_PENALTY, _MAX_DECAY)
        epochs = config.epochs or min(math.ceil(_MAX_ROW_VISITS / len(data.rows)), 40)
        return estimator(alpha=decay, max_iter=epochs, **common)
    return estimator(solver="lbfgs", alpha=penalty, max_iter=config.epochs or 400, **common)


def _build_rbf(config: EstimatorConfig, data: Dataset) -> Any:
    estimator = RBFRegressor if data.labels is None else RBFClassifier
    centres = config.centres or min(max(len(data.rows) // 2, 10), 128)
    return estimator(centres, width=config.width or 1.5, alpha=config.penalty or 0.01, random_state=config.seed)


def _build_cnn(config: EstimatorConfig, data: Dataset) -> Any:
    names = [feature.name for feature in data.features]
    if text := [feature.name for feature in data.features if feature.categories is not None]:
        raise OwcError(
            f"A CNN takes only numbers, and there is text in {format_names(text)}. "
            f"Exclude it with {format_option('features')}."
        )
    shape = config.shape or (len(names),)
    if math.prod(shape) != len(names):
        raise OwcError(
            f"{format_option('shape', 'x'.join(map(str, shape)))} holds {math.prod(shape):,} values, "
            f"but there are {len(names):,} features: {format_names(names)}. "
            f"Change the shape, or name the columns with {format_option('features')}."
        )
    estimator = CNNRegressor if data.labels is None else CNNClassifier
    with_channels = shape if len(shape) > 1 else (*shape, 1)
    return estimator(with_channels, config.filters or (8, 16), config.hidden or (32,), config.epochs, config.seed)


BUILDERS: dict[str, Callable[[EstimatorConfig, Dataset], Any]] = {
    "mlp": _build_mlp,
    "rbf": _build_rbf,
    "cnn": _build_cnn,
}
