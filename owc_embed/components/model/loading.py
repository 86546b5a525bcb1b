"""Opens a model from any source that users can pass."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError
from owc_embed.importers.imported import ImportedModel, ReferenceOutputs
from owc_embed.ir import interpreter, ops
from owc_embed.ir.forest import Forest
from owc_embed.ir.graph import Graph
from owc_embed.ir.model_file import MAX_SAMPLE_ROWS, ExternalModel, SavedModel, is_model_file, load_model


@dataclass(frozen=True, repr=False)
class TrainedModel(SavedModel):
    """The result of `train`. Every function that takes a model accepts it."""

    summary: dict[str, Any]  # what `train --json` prints

    def __repr__(self) -> str:
        *_, (unit, amount) = count_model_size(self.model).items()
        return f"<TrainedModel for {', '.join(self.summary['targets'])}: {amount:,} {unit}>"


def compute_outputs(model: Forest | Graph, rows: NDArray[np.float32]) -> NDArray[np.float64]:
    return model.predict(rows) if isinstance(model, Forest) else interpreter.predict(model, rows)


def select_stored_rows(rows: NDArray[np.float32], seed: int) -> NDArray[np.float32]:
    """Returns the random subset of the training `rows` that a model file stores."""
    return rows[np.sort(np.random.default_rng(seed).permutation(len(rows))[:MAX_SAMPLE_ROWS])]


def count_model_size(model: Forest | Graph | ExternalModel) -> dict[str, int]:
    if isinstance(model, Forest):
        return {"trees": len(model.trees), "splits": model.split_count}
    if not isinstance(model, Graph):
        return {"parameters": model.weight_count}
    learned = (node.op for node in model.nodes if isinstance(node.op, ops.Weighted | ops.KernelSum | ops.Neighbours))
    values = (value for operator in learned for value in vars(operator).values())
    return {"parameters": sum(value.size for value in values if isinstance(value, np.ndarray))}


def open_model(source: Any, trust: bool = False) -> ImportedModel:
    """Imports a fitted estimator, the result of `train`, or a model file. `trust` allows files that run code."""
    if isinstance(source, ImportedModel):
        return source
    if isinstance(source, str | os.PathLike) and is_model_file(Path(source)):
        source = load_model(Path(source))
    if isinstance(source, SavedModel):
        model = source.model
        if not isinstance(model, Forest | Graph):
            raise OwcError(f"A model of kind {source.kind!r} works only with `predict` and `export`.")
        return ImportedModel(
            model, lambda rows: ReferenceOutputs(compute_outputs(model, rows)), "the owc-embed model", source.rows
        )

    from owc_embed.importers.load import import_estimator, import_file  # scikit-learn is slow to import

    return import_file(Path(source), trust=trust) if isinstance(source, str | os.PathLike) else import_estimator(source)
