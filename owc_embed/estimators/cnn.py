"""A small Keras CNN over rows that hold a flattened signal or image. Only fitting one needs TensorFlow."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted, validate_data

from owc_embed.common.extras import import_optional_module, suppress_stderr

_BATCH_ROWS = 32
_PREDICTION_BATCH_ROWS = 1024
_DEFAULT_STEPS = 2000
_MIN_EPOCHS = 10
_MAX_EPOCHS = 100
_LEARNING_RATE = 5e-3


def load_keras() -> Any:
    return import_optional_module("keras", "tensorflow", "Training a CNN")


class _CNN(BaseEstimator):
    """`shape` is (length, channels) or (height, width, channels), and a row lists its values in C order.

    Each of `filters` is a convolution with a ReLU and a max pooling by 2; each of `hidden` is a dense layer.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        filters: tuple[int, ...],
        hidden: tuple[int, ...],
        epochs: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.shape = shape
        self.filters = filters
        self.hidden = hidden
        self.epochs = epochs
        self.random_state = random_state

    def _fit(self, rows: NDArray, targets: NDArray, output_count: int, loss: str, activation: str | None) -> None:
        keras = load_keras()
        rng = np.random.default_rng(self.random_state)
        batches = math.ceil(len(rows) / _BATCH_ROWS)
        epochs = self.epochs or min(max(_DEFAULT_STEPS // batches, _MIN_EPOCHS), _MAX_EPOCHS)
        # Shuffled here, because Keras would use the global random generators and ignore `random_state`.
        order = rng.permutation(len(rows))
        with suppress_stderr():
            layers = [
                *self._build_scaling_layers(keras, rows),
                *self._build_layers(keras, rng, output_count, activation),
            ]
            self.network_ = keras.Sequential([keras.Input(rows.shape[1:]), keras.layers.Reshape(self.shape), *layers])
            warm_up = max(epochs * batches // 10, 1)  # full initial steps of Adam can kill every ReLU
            rate = keras.optimizers.schedules.CosineDecay(
                0.0, max(epochs * batches - warm_up, 1), warmup_target=_LEARNING_RATE, warmup_steps=warm_up
            )
            self.network_.compile(keras.optimizers.Adam(rate), loss, steps_per_execution=min(batches, 64))
            self.network_.fit(rows[order], targets[order], _BATCH_ROWS, epochs, verbose=0, shuffle=False)

    def _build_scaling_layers(self, keras: Any, rows: NDArray) -> list[Any]:
        """Standardises by channel, for translation invariance. Keras's Normalization fails on values near 1e-15."""
        scaler = StandardScaler().fit(rows.reshape(-1, self.shape[-1]))
        offset, scale = np.array([-scaler.mean_, 1 / scaler.scale_], np.float32).tolist()  # as Keras will round them
        return [keras.layers.Rescaling(1.0, offset), keras.layers.Rescaling(scale)]

    def _build_layers(
        self, keras: Any, rng: np.random.Generator, output_count: int, activation: str | None
    ) -> list[Any]:
        def create_layer_arguments(activation: str | None) -> dict[str, Any]:
            initializer = keras.initializers.GlorotUniform(int(rng.integers(2**31 - 1)))
            return {"activation": activation, "kernel_initializer": initializer}

        layers = []
        sizes = np.array(self.shape[:-1])
        convolution, pooling = (getattr(keras.layers, f"{name}{len(sizes)}D") for name in ("Conv", "MaxPooling"))
        for filters in self.filters:
            kernel = sizes.clip(max=5 if len(sizes) == 1 else 3)
            pool = sizes.clip(max=2)
            layers += [
                convolution(filters, kernel.tolist(), padding="same", **create_layer_arguments("relu")),
                pooling(pool.tolist()),
            ]
            sizes = sizes // pool
        hidden = [keras.layers.Dense(units, **create_layer_arguments("relu")) for units in self.hidden]
        return [
            *layers,
            keras.layers.Flatten(),
            *hidden,
            keras.layers.Dense(output_count, **create_layer_arguments(activation)),
        ]

    def _compute_outputs(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float32, reset=False)
        chunks = (
            self.network_(rows[start : start + _PREDICTION_BATCH_ROWS])
            for start in range(0, len(rows), _PREDICTION_BATCH_ROWS)
        )
        return np.vstack([load_keras().ops.convert_to_numpy(chunk) for chunk in chunks], dtype=np.float64)


class CNNRegressor(MultiOutputMixin, RegressorMixin, _CNN):
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, targets = validate_data(self, X, y, multi_output=True, y_numeric=True)
        targets = targets.reshape(len(rows), -1)
        self._fit(rows, targets, targets.shape[1], "mean_squared_error", None)
        return self

    def predict(self, X: ArrayLike) -> NDArray[np.float64]:
        outputs = self._compute_outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs


class CNNClassifier(ClassifierMixin, _CNN):
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, labels = validate_data(self, X, y)
        self.classes_, indices = np.unique(labels, return_inverse=True)
        self._fit(rows, indices, len(self.classes_), "sparse_categorical_crossentropy", "softmax")
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        return self._compute_outputs(X)

    def predict(self, X: ArrayLike) -> NDArray:
        class_indices = self._compute_outputs(X).argmax(axis=1)
        return self.classes_[class_indices]
