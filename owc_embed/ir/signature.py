"""The inputs and outputs of a model, as its C interface presents them."""

import math
from dataclasses import dataclass

import numpy as np

FLOAT32_MAX = float(np.finfo(np.float32).max)
UNKNOWN_CATEGORY = -1.0
_UNBOUNDED_MAGNITUDE = 1e20

Label = int | str


@dataclass(frozen=True)
class ObservedRange:
    """The range of an input in the training data, and whether it had missing values."""

    low: float
    high: float
    missing: bool


@dataclass(frozen=True)
class Input:
    """One float32 of the input row. NaN means missing.

    `low`, `high`, `only` and `accepts_missing` describe the values that the source model accepts.
    """

    name: str
    # A text column is passed as an index into these; any other number is a category unseen in training.
    categories: tuple[str, ...] | None = None
    accepts_missing: bool = True
    low: float = -FLOAT32_MAX
    high: float = FLOAT32_MAX
    only: tuple[float, ...] | None = None  # ascending; set when an encoder rejects unknown values
    seen: ObservedRange | None = None
    missing_codes: tuple[float, ...] = ()  # values that mean NaN in users' data; generated code takes only NaN

    @property
    def is_bounded(self) -> bool:
        """Whether the range excludes values of ordinary magnitude, as for a logarithm, and not only overflows."""
        return self.only is None and min(-self.low, self.high) < _UNBOUNDED_MAGNITUDE

    @property
    def is_guarded(self) -> bool:
        """Whether generated code checks this input, and rejects some values."""
        return not self.accepts_missing or self.only is not None or self.is_bounded


@dataclass(frozen=True)
class TensorSpan:
    """The contiguous range of a row that holds one tensor of the source model, flattened in C order."""

    name: str
    offset: int
    shape: tuple[int, ...]  # without the batch axis

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Input, ...]
    outputs: tuple[str, ...]  # target names, or one name for each class
    labels: tuple[Label, ...] | None = None  # a classifier's classes: all int32 or all text
    named: bool = True  # False when the model was fitted on bare arrays and the input names are generated
    scores: bool = False  # a classifier without probabilities: its outputs are scores or votes
    missing_words: tuple[str, ...] = ()  # normalised cell texts that mean missing in any column, from `train --missing`
    input_tensors: tuple[TensorSpan, ...] = ()  # empty unless the source model has several
    output_tensors: tuple[TensorSpan, ...] = ()
