"""Searches for the rows with a forest's smallest and largest outputs, which set the scale of its tolerance."""

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir.forest import Forest

_ROUND_COUNT = 4
_MIN_TRIAL_COUNT = 128


def find_extreme_rows(forest: Forest, probes: NDArray[np.float32], outputs: NDArray[np.float64]) -> NDArray[np.float32]:
    """Random search: starts from the `probes` with extreme `outputs`, and substitutes values from other probes."""
    generator = np.random.default_rng(0)
    best = _select_extreme_rows(probes, outputs)
    for _ in range(_ROUND_COUNT):
        trials = best[generator.integers(len(best), size=max(_MIN_TRIAL_COUNT, 4 * len(best)))]
        source_rows = probes[generator.integers(len(probes), size=len(trials))]
        is_replaced = generator.random(trials.shape) < max(0.1, min(0.5, 2 / trials.shape[1]))
        rows = np.concatenate([best, np.where(is_replaced, source_rows, trials)])
        best = _select_extreme_rows(rows, forest.predict(rows))
    return best


def _select_extreme_rows(rows: NDArray[np.float32], outputs: NDArray[np.float64]) -> NDArray[np.float32]:
    return rows[np.unique([outputs.argmin(axis=0), outputs.argmax(axis=0)])]
