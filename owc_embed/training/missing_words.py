"""Stores the `missing` option of `train` in the model, so that `predict` and exports apply it too."""

import math
from collections.abc import Sequence
from dataclasses import replace

from owc_embed.components.model.loading import TrainedModel
from owc_embed.ir.forest import Forest
from owc_embed.ir.graph import Graph
from owc_embed.tables.cells import parse_codes


def store_missing_words(trained: TrainedModel, words: Sequence[str]) -> TrainedModel:
    """Returns `trained` with `words`. Those that are numbers also become missing-value codes of each numeric input."""
    if not words:
        return trained
    if not isinstance(trained.model, Forest | Graph):  # a task's own model type has no signature
        return replace(trained, metadata=trained.metadata | {"missing_words": list(words)})
    codes = set(filter(math.isfinite, parse_codes(words)))
    inputs = tuple(
        item if item.categories else replace(item, missing_codes=tuple(sorted({*codes, *item.missing_codes})))
        for item in trained.model.signature.inputs
    )
    signature = replace(trained.model.signature, inputs=inputs, missing_words=tuple(words))
    return replace(trained, model=replace(trained.model, signature=signature))
