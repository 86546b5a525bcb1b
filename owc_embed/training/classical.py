"""The linear, polynomial, kernel and neighbour models that `train` fits, sized for a microcontroller."""

import math
from collections.abc import Callable
from typing import Any

from sklearn import linear_model
from sklearn.kernel_ridge import KernelRidge
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.svm import SVR

from owc_embed.common.errors import OwcError, format_option
from owc_embed.training.dataset import Dataset
from owc_embed.training.estimator_config import EstimatorConfig

Builder = Callable[[EstimatorConfig, Dataset], Any]

MAX_TERMS = 500
_DEGREES = {"quadratic": 2, "cubic": 3}
_REGRESSION_ONLY = ("lasso", "elastic-net", "huber", "svr", "kernel-ridge")
_INSTANCE_BASED_MODELS = ("knn", "svr", "kernel-ridge")
# 64 kB of flash
_MAX_STORED_VALUES = 16_000
_MAX_STORED_ROWS = 1000
_MAX_EXPANDED_CELLS = 20_000_000  # rows times polynomial terms, in memory


def find_incompatibility(model: str, data: Dataset) -> str | None:
    if model in _REGRESSION_ONLY and data.labels is not None:
        return "does not classify"
    if model in _DEGREES and _count_terms(model, data) > MAX_TERMS:
        return f"would have {_count_terms(model, data):,} terms, and the limit is {MAX_TERMS}"
    return None


def get_row_limit(config: EstimatorConfig, data: Dataset) -> int:
    """Returns the maximum number of rows to fit on: instance-based models store them, and polynomials expand them."""
    row_limit = len(data.rows)
    if config.model in _INSTANCE_BASED_MODELS:
        copies = len(data.targets) if config.model == "svr" else 1
        row_size = copies * data.width + len(data.labels or data.targets)
        row_limit = config.centres or min(max(_MAX_STORED_VALUES // row_size, 10), _MAX_STORED_ROWS)
    elif config.model in _DEGREES:
        row_limit = _MAX_EXPANDED_CELLS // _count_terms(config.model, data)
    return min(row_limit, len(data.rows))


def wrap_multi_output(regressor: Any, data: Dataset) -> Any:
    return MultiOutputRegressor(regressor) if len(data.targets) > 1 else regressor


def _count_terms(model: str, data: Dataset) -> int:
    return math.comb(data.width + _DEGREES[model], _DEGREES[model])


def _create_ridge_builder(default_penalty: float) -> Builder:
    def build_ridge(config: EstimatorConfig, data: Dataset) -> Any:
        penalty = config.penalty or default_penalty
        if data.labels is None:
            layer = linear_model.Ridge(penalty)
        else:  # the floor keeps weights finite where classes separate perfectly
            layer = linear_model.LogisticRegression(alpha=config.penalty or max(penalty, 0.01), max_iter=200)
        if config.model in _DEGREES:
            return make_pipeline(PolynomialFeatures(_DEGREES[config.model], include_bias=False), layer)
        return layer

    return build_ridge


def _create_elastic_net_builder(l1_ratio: float) -> Builder:
    return lambda config, _: linear_model.ElasticNet(config.penalty or 0.01, l1_ratio=l1_ratio)


def _build_huber(config: EstimatorConfig, data: Dataset) -> Any:
    return wrap_multi_output(linear_model.HuberRegressor(alpha=config.penalty or 1e-4), data)


def _compute_gamma(config: EstimatorConfig, data: Dataset) -> float:
    """With `config.width` 1, the kernel is 1/e² at the mean squared distance between two standardised rows."""
    return 1 / (len(data.features) * (config.width or 1) ** 2)


def _build_svr(config: EstimatorConfig, data: Dataset) -> Any:
    return wrap_multi_output(SVR(C=1 / (config.penalty or 0.1), gamma=_compute_gamma(config, data), epsilon=0.05), data)


def _build_kernel_ridge(config: EstimatorConfig, data: Dataset) -> Any:
    return KernelRidge(config.penalty or 0.1, kernel="rbf", gamma=_compute_gamma(config, data))


def _build_knn(config: EstimatorConfig, data: Dataset) -> Any:
    stored_rows = get_row_limit(config, data)
    if config.neighbours and config.neighbours > stored_rows:
        raise OwcError(
            f"{format_option('neighbours')} is {config.neighbours}, but the model holds only {stored_rows} rows."
        )
    estimator = KNeighborsRegressor if data.labels is None else KNeighborsClassifier
    return estimator(config.neighbours or min(max(stored_rows // 5, 1), 5), algorithm="brute")


BUILDERS: dict[str, Builder] = {
    "linear": _create_ridge_builder(
        1e-6
    ),  # least squares; the small penalty prevents large opposite weights on collinear columns
    "ridge": _create_ridge_builder(1),
    "lasso": _create_elastic_net_builder(1),
    "elastic-net": _create_elastic_net_builder(0.5),
    "huber": _build_huber,
    "quadratic": _create_ridge_builder(1e-3),
    "cubic": _create_ridge_builder(0.1),
    "svr": _build_svr,
    "kernel-ridge": _build_kernel_ridge,
    "knn": _build_knn,
}
