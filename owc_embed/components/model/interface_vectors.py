"""Expected values for the parts of a model's C interface other than predictions: macros, labels and NAME_in_range."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.text import create_macro_names
from owc_embed.components.model.metadata import ModelMetadata
from owc_embed.ir.graph import Tensor
from owc_embed.ir.signature import Signature
from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.macros import record_macros


@dataclass(frozen=True)
class RangeVectors:
    """Rows for NAME_in_range: `base_row` with input i replaced by each of `values[i]`."""

    base_row: NDArray[np.float32]
    values: NDArray[np.float32]  # (inputs, cases)
    expected: NDArray[np.bool_]  # (inputs, cases)

    def to_arrays(self) -> dict[str, NDArray]:
        return {f"range_{field}": array for field, array in vars(self).items()}

    @classmethod
    def from_arrays(cls, vectors: Mapping[str, NDArray]) -> Self | None:
        if "range_base_row" not in vectors:
            return None
        return cls(vectors["range_base_row"], vectors["range_values"], vectors["range_expected"])


def add_interface_vectors(
    artifact: Artifact[ModelMetadata], signature: Signature, integer_tensors: tuple[Tensor, Tensor] | None = None
) -> Artifact[ModelMetadata]:
    """`integer_tensors` are the input and output of NAME_predict_int8 or NAME_predict_int16."""
    vectors: dict[str, NDArray] = {}
    if signature.labels and isinstance(signature.labels[0], str):
        vectors["label_texts"] = np.array(signature.labels)
    if all(column.seen for column in signature.inputs):
        vectors |= _create_range_vectors(signature).to_arrays()
    prefix = artifact.name.upper()
    macros = _get_index_macros(prefix, signature)
    for side, tensor in zip(("INPUT", "OUTPUT"), integer_tensors or (), strict=False):
        dtype = tensor.dtype.upper()
        macros[f"{prefix}_N_{dtype}_{side}S"] = tensor.size
        macros[f"{prefix}_{dtype}_{side}_SCALE"] = float(np.float32(tensor.scale))
        macros[f"{prefix}_{dtype}_{side}_ZERO_POINT"] = tensor.zero_point
    return record_macros(replace(artifact, vectors=artifact.vectors | vectors), macros)


def get_expected_labels(vectors: Mapping[str, NDArray]) -> list[bytes]:
    """Returns the strings of NAME_labels, which end at their first NUL. Integer labels have none."""
    texts = vectors.get("label_texts", np.array([])).tolist()
    return [text.encode(errors="replace").partition(b"\0")[0] for text in texts]


def _get_index_macros(prefix: str, signature: Signature) -> dict[str, float]:
    used_names = set[str]()
    inputs = create_macro_names(f"{prefix}_INPUT", (column.name for column in signature.inputs), used_names)
    categories = [
        create_macro_names(f"{macro}_IS", column.categories or (), used_names)
        for macro, column in zip(inputs, signature.inputs, strict=True)
    ]
    outputs = create_macro_names(f"{prefix}_OUTPUT", signature.outputs, used_names)
    return {name: index for names in (inputs, *categories, outputs) for index, name in enumerate(names)}


def _create_range_vectors(signature: Signature) -> RangeVectors:
    ranges = [(limits.low, limits.high, limits.missing) for column in signature.inputs if (limits := column.seen)]
    low, high, missing = np.array(ranges, np.float32).T
    with np.errstate(over="ignore"):
        below = np.nextafter(low, np.float32(-np.inf))
        above = np.nextafter(high, np.float32(np.inf))
    values = np.column_stack([below, high, above, np.full_like(low, np.nan)])
    expected = np.where(np.isnan(values), missing[:, None], (low[:, None] <= values) & (values <= high[:, None]))
    return RangeVectors(low, values, expected.astype(bool))
