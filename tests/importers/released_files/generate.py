"""Wrote the fixtures in this directory, with owc-embed at commit 3329a5a. Do not regenerate them with a later version.

The files refer to the RBF estimators by the module path of that release. expected.npz holds their predictions.
"""

import pickle
import zipfile
from pathlib import Path

import joblib
import numpy as np
import skops.io
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from owc_embed import RBFClassifier, RBFRegressor

if __name__ == "__main__":
    assert RBFRegressor.__module__ == "owc_embed.networks.rbf"
    directory = Path(__file__).parent
    rows = np.random.default_rng(0).normal(size=(24, 2)).astype(np.float32).astype(np.float64)
    targets = np.sin(rows[:, 0]) + rows[:, 1]
    labels = np.digitize(targets, [-0.5, 0.5])
    models = {
        "regressor": make_pipeline(StandardScaler(), RBFRegressor(4, random_state=0)).fit(rows, targets),
        "classifier": RBFClassifier(4, random_state=0).fit(rows, labels),
    }
    for name, model in models.items():
        (directory / f"{name}.pickle").write_bytes(pickle.dumps(model))
        joblib.dump(model, directory / f"{name}.joblib", compress=3 if name == "regressor" else 0)
        skops.io.dump(model, directory / f"{name}.skops", compression=zipfile.ZIP_DEFLATED)
    np.savez(directory / "expected.npz", rows=rows, **{name: model.predict(rows) for name, model in models.items()})
