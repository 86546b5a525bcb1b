"""Radial basis function networks: Gaussians around k-means centres, then one linear layer."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils._param_validation import Interval
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

_NEIGHBOURS = 3  # a centre's spacing is its mean distance to this many others


class _RBFNetwork(BaseEstimator):
    _parameter_constraints: ClassVar[dict[str, list]] = {
        "centres": [Interval(Integral, 1, None, closed="left")],
        "width": [Interval(Real, 0, None, closed="neither")],
        "alpha": [Interval(Real, 0, None, closed="neither")],
        "random_state": ["random_state"],
    }

    def __init__(self, centres: int = 64, *, width: float = 1.5, alpha: float = 1e-2, random_state: Any = None) -> None:
        self.centres = centres
        self.width = width
        self.alpha = alpha
        self.random_state = random_state

    def _fit_centres(self, rows: NDArray[np.float64]) -> None:
        self._validate_params()
        distinct = np.unique(rows, axis=0)
        if len(distinct) <= self.centres:
            self.centres_ = distinct
        else:
            self.centres_ = KMeans(self.centres, n_init=1, random_state=self.random_state).fit(rows).cluster_centers_
        if len(self.centres_) > 1:
            spacing = np.sort(cdist(self.centres_, self.centres_))[:, 1 : _NEIGHBOURS + 1].mean(axis=1)
        else:
            spacing = cdist(self.centres_, rows).mean(axis=1)
        self.gammas_ = 0.5 / (self.width * np.where(spacing > 0, spacing, 1)) ** 2

    def _compute_activations(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.exp(-self.gammas_ * cdist(rows, self.centres_, "sqeuclidean"))

    def _compute_outputs(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self)
        return (
            self._compute_activations(validate_data(self, X, dtype=np.float64, reset=False)) @ self.coef_.T
            + self.intercept_
        )


class RBFRegressor(MultiOutputMixin, RegressorMixin, _RBFNetwork):
    """y = coef_ @ exp(−gammas_ × ‖x − centres_‖²) + intercept_. Distances mix the inputs, so scale them first.

    There are at most `centres` Gaussians, each with a standard deviation of `width` times the spacing of the centres
    around it. `alpha` is the ridge penalty on `coef_`.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, targets = validate_data(self, X, y, dtype=np.float64, multi_output=True, y_numeric=True)
        self._fit_centres(rows)
        layer = Ridge(self.alpha).fit(self._compute_activations(rows), targets)
        self.coef_ = layer.coef_
        self.intercept_ = layer.intercept_
        return self

    def predict(self, X: ArrayLike) -> NDArray[np.float64]:
        return self._compute_outputs(X)


class RBFClassifier(ClassifierMixin, _RBFNetwork):
    """The hidden layer of RBFRegressor, under a logistic regression whose C is 1 / `alpha`."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        self._fit_centres(rows)
        # Overlapping Gaussians are nearly collinear, which stalls first-order solvers.
        layer = LogisticRegression(alpha=self.alpha, solver="newton-cg").fit(self._compute_activations(rows), labels)
        self.classes_ = layer.classes_
        self.coef_ = layer.coef_
        self.intercept_ = layer.intercept_
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        margins = self._compute_outputs(X)
        return softmax(np.pad(margins, ((0, 0), (len(self.classes_) - margins.shape[1], 0))), axis=1)

    def predict(self, X: ArrayLike) -> NDArray:
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]
