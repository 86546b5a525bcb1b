"""Generates rows at every threshold of an imported forest, and compares its outputs with those of its library."""

import warnings

import numpy as np
import pandas as pd

from owc_embed.ir.floats import from_ordered_keys, to_ordered_keys

EDGE_VALUES = [0.0, -0.0, 1e-35, -1e-35, 1e-45, -1e-45, 0.5, -0.5, -1, 2.5, 6, 41, 1e10, -1e10, np.inf, -np.inf]


def encode_training_rows(x, signature):
    """Return the training data `x` in the input encoding of the generated C."""
    frame = pd.DataFrame(x)
    columns = []
    for index, spec in enumerate(signature.inputs):
        cells = frame.iloc[:, index].astype(object)
        if spec.categories:
            cells = cells.map({text: code for code, text in enumerate(spec.categories)})
        columns.append(cells.to_numpy(np.float32, na_value=np.nan))
    return np.column_stack(columns)


def list_adjacent_floats(values):
    keys = (to_ordered_keys(values)[:, None] + [-1, 0, 1]).ravel()
    return from_ordered_keys(keys.clip(to_ordered_keys(-np.inf), to_ordered_keys(np.inf)))


def create_probe_values(model, index, training_values):
    spec = model.signature.inputs[index]
    thresholds = [tree.get_thresholds(split) for tree in model.trees for split in np.flatnonzero(tree.input == index)]
    if spec.only:
        values = np.array(spec.only, np.float32)
    else:
        samples = training_values[~np.isnan(training_values)][:20]
        values = list_adjacent_floats(np.concatenate([*thresholds, samples, EDGE_VALUES, [spec.low, spec.high]]))
        values = np.unique(values[(values >= spec.low) & (values <= spec.high)])
        values = np.append(values, [-0.0] * (spec.low <= 0 <= spec.high))
    return np.append(values, [np.nan] * spec.accepts_missing).astype(np.float32)


def create_probe_rows(model, rows, repeats=12):
    """Return samples of `rows` with one input replaced by a probe value, so that deep splits are reached."""
    rng = np.random.default_rng(0)
    blocks = []
    for index in range(rows.shape[1]):
        values = np.repeat(create_probe_values(model, index, rows[:, index]), repeats)
        block = rows[rng.integers(len(rows), size=len(values))]
        block[:, index] = values
        blocks.append(block)
    return np.vstack(blocks)


def predict_with_library(estimator, x):
    """Return the outputs of `estimator` for `x`, from its public prediction method."""
    with warnings.catch_warnings(action="ignore"):
        if hasattr(estimator, "inplace_predict"):
            outputs = estimator.inplace_predict(x)
        else:
            outputs = getattr(estimator, "predict_proba", estimator.predict)(x)
    return np.reshape(outputs, (len(x), -1))


def assert_close(imported, rows, expected):
    """The tolerance is far below the difference between any two leaves, so a wrong branch fails."""
    tolerance = 3e-6 if imported.rounding_error_bound else 1e-10
    np.testing.assert_allclose(
        imported.model.predict(rows), expected, rtol=tolerance, atol=tolerance * np.abs(expected).max()
    )
