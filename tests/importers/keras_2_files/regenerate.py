# /// script
# requires-python = ">=3.14"
# dependencies = [
#     "numpy<2.6",  # TensorFlow 2.22 cannot be imported under NumPy 2.6
#     "tensorflow==2.22.*",
#     "tf-keras==2.22.*",
# ]
# ///
"""Writes nested.h5 with Keras 2, and Keras 2's own outputs to expected.npz. Run it with `uv run --script`."""

from pathlib import Path

import numpy as np
import tf_keras
from tf_keras import layers

INPUT_SHAPE = (5, 4, 2)


def create_functional_block():
    x = tf_keras.Input((3,))
    return tf_keras.Model(x, layers.Dense(3, "tanh")(x))


def create_model(generator):
    """It has each kind of nested model, called inside the outer model and as its output."""
    normalization = layers.Normalization(axis=(2, 3))
    normalization.adapt(generator.normal(size=(8, *INPUT_SHAPE)))
    stem = tf_keras.Sequential(
        [
            layers.DepthwiseConv2D(2, input_shape=INPUT_SHAPE),
            layers.BatchNormalization(),
            layers.LeakyReLU(0.1),
            layers.SpatialDropout2D(0.5),
            layers.SeparableConv2D(3, 2, depthwise_regularizer="l2"),
            layers.GlobalAveragePooling2D(),
        ]
    )
    shared_block = create_functional_block()
    x = tf_keras.Input(INPUT_SHAPE)
    hidden = shared_block(stem(normalization(x)))
    head = tf_keras.Sequential([create_functional_block(), layers.Dense(2)])
    return tf_keras.Model(x, [shared_block(hidden), head(hidden)])


if __name__ == "__main__":
    directory = Path(__file__).parent
    generator = np.random.default_rng(0)
    model = create_model(generator)
    for weight in model.weights:
        weight.assign(
            generator.uniform(0.2 if "variance" in weight.name else -1, 1, weight.shape).astype(weight.numpy().dtype)
        )
    model.save(directory / "nested.h5")
    model = tf_keras.models.load_model(directory / "nested.h5")  # Normalization caches its weights until it is loaded
    rows = generator.normal(size=(4, *INPUT_SHAPE)).astype(np.float32)
    np.savez(directory / "expected.npz", rows=rows.reshape(len(rows), -1), outputs=np.hstack(model(rows)))
