"""The result types of every importer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir.forest import Forest
from owc_embed.ir.graph import Graph


@dataclass(frozen=True)
class ReferenceOutputs:
    outputs: NDArray[np.float64]  # (rows, outputs); probabilities or scores for a classifier
    classes: NDArray[np.intp] | None = None  # a classifier's predicted label for each row, as an index into the labels


@dataclass(frozen=True)
class ImportedModel:
    model: Forest | Graph
    # Runs the source model on rows in the input encoding of the generated C.
    predict_reference: Callable[[NDArray[np.float32]], ReferenceOutputs]
    source_name: str  # names the reference, such as "scikit-learn RandomForestRegressor"
    rows: NDArray[np.float32] | None = None  # representative inputs, if the model stores any
    # For a graph without `rows`: generated inputs of plausible magnitude, for verification but never for calibration.
    synthetic_rows: NDArray[np.float32] | None = None
    rounding_error_bound: float = 0.0  # on a margin of a source model that sums in float32
    source_model: Any = None  # the library's object, which supplies test values independently of the importer
