"""ReLU networks fitted in float32, by L-BFGS or AdamW.

Both measured several times faster than scikit-learn's solvers. Its classes still do the predicting.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import LabelBinarizer

Shapes = list[tuple[int, int]]
Layers = list[tuple[NDArray, NDArray]]

_LEARNING_RATE = 0.01
_WARM_UP_FRACTION = 0.05
_BETA_1 = 0.9
_BETA_2 = 0.99
_MOMENT_FLOOR = 1e-18  # keeps the moments of dead units from going subnormal, which is very slow
_BLOCK_ROWS = 1024  # L-BFGS sums over blocks of rows, whose layers stay in the cache
_LINKS: dict[str, Any] = {"identity": lambda x: x, "logistic": expit, "softmax": lambda x: softmax(x, axis=1)}
_LOSSES: dict[str, Callable[[NDArray, NDArray], NDArray]] = {
    "identity": lambda x, y: (x - y) ** 2 / 2,
    "logistic": lambda x, y: np.logaddexp(0, x) - x * y,
    "softmax": lambda x, y: -y * log_softmax(x, axis=1),
}


def compute_batch_size(row_count: int) -> int:
    return min(max(row_count // 16, 32), 256, row_count)


class QuickRegressor(MLPRegressor):
    """Uses only the parameters `hidden_layer_sizes`, `max_iter`, `random_state`, `solver`, `alpha` and `tol`.

    With the solver "lbfgs", `alpha` is scikit-learn's L2 penalty. Any other solver selects AdamW, with `alpha` as the
    weight decay.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        _fit(self, np.asarray(X), np.asarray(y), "identity")
        return self


class QuickClassifier(MLPClassifier):
    """Takes the same parameters as QuickRegressor."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self._label_binarizer = LabelBinarizer().fit(y)
        self.classes_ = self._label_binarizer.classes_
        _fit(
            self, np.asarray(X), self._label_binarizer.transform(y), "softmax" if len(self.classes_) > 2 else "logistic"
        )
        return self


def _fit(network: Any, rows: NDArray, targets: NDArray, link: str) -> None:
    rows = rows.astype(np.float32)
    targets = targets.reshape(len(rows), -1).astype(np.float32)
    shapes = list(pairwise([rows.shape[1], *network.hidden_layer_sizes, targets.shape[1]]))
    values = (_fit_lbfgs if network.solver == "lbfgs" else _fit_adamw)(network, shapes, rows, targets, link)
    network.coefs_, network.intercepts_ = map(list, zip(*_split_layers(values.astype(np.float64), shapes), strict=True))
    network.n_features_in_ = rows.shape[1]
    network.n_outputs_ = targets.shape[1]
    network.n_layers_ = len(shapes) + 1
    network.out_activation_ = link


def _fit_lbfgs(network: Any, shapes: Shapes, rows: NDArray, targets: NDArray, link: str) -> NDArray[np.float32]:
    (values, gradients), weight_count = _allocate_parameters(2, shapes)
    layers = _split_layers(values, shapes)
    layer_gradients = _split_layers(gradients, shapes)
    rng = np.random.default_rng(network.random_state)
    for shape, layer in zip(shapes, layers, strict=True):
        for part in layer:
            part[:] = rng.uniform(-1, 1, part.shape) * np.sqrt(6 / sum(shape))  # after Glorot and Bengio

    def compute_loss_and_gradient(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        values[:] = point
        total = network.alpha * point * (np.arange(len(point)) < weight_count)
        loss = total @ point / 2
        for start in range(0, len(rows), _BLOCK_ROWS):
            x = rows[start : start + _BLOCK_ROWS]
            y = targets[start : start + _BLOCK_ROWS]
            loss += _LOSSES[link](_backpropagate(layers, layer_gradients, x, y, link), y).sum(dtype=np.float64)
            total += len(y) * gradients
        return loss / len(rows), total / len(rows)

    options = {"maxiter": network.max_iter, "maxfun": 2 * network.max_iter + 20, "gtol": network.tol}
    best = minimize(compute_loss_and_gradient, values.astype(np.float64), jac=True, method="L-BFGS-B", options=options)
    return best.x.astype(np.float32)


def _fit_adamw(network: Any, shapes: Shapes, rows: NDArray, targets: NDArray, link: str) -> NDArray[np.float32]:
    """Runs `network.max_iter` epochs, with a linear warm-up and a linear decay of the learning rate to 0."""
    rng = np.random.default_rng(network.random_state)
    batch = compute_batch_size(len(rows))
    (values, gradients, first_moment, second_moment), weight_count = _allocate_parameters(4, shapes)
    layers = _split_layers(values, shapes)
    layer_gradients = _split_layers(gradients, shapes)
    for weights, _ in layers:
        weights[:] = rng.standard_normal(weights.shape) / np.sqrt(len(weights))

    step_count = max(network.max_iter * len(rows) // batch, 2)
    for step in range(1, step_count + 1):
        indices = rng.integers(len(rows), size=batch)
        _backpropagate(layers, layer_gradients, rows.take(indices, axis=0), targets.take(indices, axis=0), link)
        rate = _LEARNING_RATE * min(step / step_count / _WARM_UP_FRACTION, 1 - step / step_count)
        first_moment *= _BETA_1
        first_moment += (1 - _BETA_1) * gradients + _MOMENT_FLOOR
        second_moment *= _BETA_2
        second_moment += (1 - _BETA_2) * gradients * gradients + _MOMENT_FLOOR
        values[:weight_count] *= 1 - rate * network.alpha
        values -= rate * first_moment / (np.sqrt(second_moment) + 1e-8)
    return values


def _allocate_parameters(copies: int, shapes: Shapes) -> tuple[NDArray[np.float32], int]:
    """Returns `copies` flat parameter vectors and the weight count. Flat vectors make an update a few NumPy calls."""
    weight_count = sum(a * b for a, b in shapes)
    return np.zeros((copies, weight_count + sum(b for _, b in shapes)), np.float32), weight_count


def _split_layers(values: NDArray, shapes: Shapes) -> Layers:
    """Returns views of each layer's weights and bias in `values`, which stores all weights before all biases."""
    parts = np.split(values, np.cumsum([a * b for a, b in shapes] + [b for _, b in shapes]))
    return [(parts[i].reshape(shape), parts[len(shapes) + i]) for i, shape in enumerate(shapes)]


def _backpropagate(layers: Layers, gradients: Layers, x: NDArray, y: NDArray, link: str) -> NDArray:
    """Writes the gradients of the mean loss to `gradients`, and returns the outputs before the link function."""
    inputs: list[NDArray] = []
    for weights, bias in layers:
        if inputs:
            np.maximum(x, 0, out=x)
        inputs.append(x)
        x = x @ weights
        x += bias
    error = (_LINKS[link](x) - y) / len(y)
    ones = np.ones(len(y), np.float32)
    for depth in reversed(range(len(layers))):
        np.matmul(inputs[depth].T, error, out=gradients[depth][0])
        np.matmul(ones, error, out=gradients[depth][1])
        if depth:
            error = error.dot(layers[depth][0].T)
            error *= inputs[depth] > 0
    return x
