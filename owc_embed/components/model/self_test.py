"""Selects the vectors of a model's self-test. No expected value comes from the C."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.sampling import select_evenly_spaced
from owc_embed.components.model.interface_vectors import RangeVectors, get_expected_labels
from owc_embed.components.model.metadata import ModelMetadata
from owc_embed.components.model.spec import ModelSpec
from owc_embed.importers.imported import ReferenceOutputs
from owc_embed.ir.graph import Graph
from owc_embed.ir.interpreter import predict
from owc_embed.ir.stability import find_duplicate_neighbour_ties, find_unstable_rows
from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.self_test import SelfTest, encode_bounds, encode_floats, render_self_test

_FLASH_WORDS = 512
_MIN_VECTORS = 2
_MAX_VECTORS = 48
_MAX_RANGE_INPUTS = 16
_ANY_LABEL = -(2**31)


@dataclass(frozen=True)
class _Cases:
    rows: NDArray
    expected: NDArray
    error_bound: NDArray
    classes: NDArray

    def __getitem__(self, selection: Any) -> _Cases:
        return _Cases(*(array[selection] for array in vars(self).values()))

    def __add__(self, other: _Cases) -> _Cases:
        return _Cases(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def select_diverse(self, count: int) -> _Cases:
        """Returns `count` cases: a greedy cover of rejection, NaN inputs and extreme outputs, then evenly spaced."""
        if not len(self.rows):
            return self
        is_rejected = np.isnan(self.expected).any(axis=1, keepdims=True)
        extremes = [self.expected == limit.reduce(self.expected) for limit in (np.fmin, np.fmax)]
        properties = np.hstack([is_rejected, np.isnan(self.rows) & ~is_rejected, *extremes])
        indices: list[int] = []
        while len(indices) < count - count // 3 and properties.any():
            indices.append(int(properties.sum(axis=1).argmax()))
            properties = properties[:, ~properties[indices[-1]]]
        remaining = np.setdiff1d(np.arange(len(self.rows)), indices)
        evenly_spaced = remaining[select_evenly_spaced(len(remaining), count - len(indices))][: count - len(indices)]
        return self[np.union1d(indices, evenly_spaced).astype(np.intp)]


def generate_model_self_test(spec: ModelSpec, artifact: Artifact[ModelMetadata]) -> dict[str, str]:
    """The rows are synthetic, because firmware is distributed and must not contain the user's data."""
    metadata = artifact.metadata
    cases = _select_cases(spec, artifact)
    if not len(cases.rows):
        raise OwcError(
            "Cannot generate a self-test: no synthetic row has numerically stable outputs. "
            f"Pass more rows with {format_option('rows')}."
        )
    error_bound = cases.error_bound
    if not metadata.same_bits:  # another compiler or libm may round differently from the verified one
        outputs = artifact.vectors["expected"][: metadata.typical_rows]
        error_bound = np.maximum(error_bound, metadata.tolerance * (np.fmax.reduce(outputs) - np.fmin.reduce(outputs)))
    columns = [encode_floats(cases.rows), encode_bounds(cases.expected, error_bound)]
    if metadata.label_values:
        columns.insert(0, _encode_labels(cases, error_bound, metadata.label_values))

    prefix = artifact.name.upper()
    members = [f"{artifact.name}_work work", f"float x[{prefix}_N_INPUTS]", f"float y[{prefix}_N_OUTPUTS]"]
    label_bytes = b"".join(label + b"\0" for label in get_expected_labels(artifact.vectors))
    range_vectors = RangeVectors.from_arrays(artifact.vectors)
    return render_self_test(
        artifact,
        spec.codegen,
        "self_test/model.c.j2",
        SelfTest("predict", members, np.column_stack(columns)),
        classifies=bool(metadata.label_values),
        range_words=range_vectors and _encode_range_vectors(range_vectors),
        label_checksum=zlib.crc32(label_bytes) if label_bytes else None,
    )


def _select_cases(spec: ModelSpec, artifact: Artifact[ModelMetadata]) -> _Cases:
    vectors = artifact.vectors
    user_row_count = artifact.metadata.given_rows
    classes = vectors.get("classes", np.zeros(len(vectors["rows"]), np.intp))
    cases = _Cases(vectors["rows"], vectors["expected"], vectors["allowed"], classes)
    words_per_case = cases.rows.shape[1] + 2 * cases.expected.shape[1] + 1
    count = min(max(_FLASH_WORDS // words_per_case, _MIN_VECTORS), _MAX_VECTORS)

    exact_rows = vectors.get("exact_rows", classes[:0])
    if (is_synthetic := exact_rows >= user_row_count).any():
        exact_cases = _Cases(cases.rows[exact_rows], vectors["exact"], vectors["exact_allowed"], classes[exact_rows])
        return exact_cases[is_synthetic].select_diverse(count)
    if isinstance(spec.imported.model, Graph) and user_row_count:
        shuffled_cases = _create_shuffled_cases(spec, cases[:user_row_count], count - count // 4)
        return shuffled_cases + cases[user_row_count:].select_diverse(count - len(shuffled_cases.rows))
    return cases[user_row_count:].select_diverse(count)


def _create_shuffled_cases(spec: ModelSpec, user_cases: _Cases, count: int) -> _Cases:
    """Draws each input from another of the user's rows, and keeps up to `count` rows with stable outputs."""
    graph = spec.prepared_graph.graph
    metadata = spec.prepared_graph.metadata
    indices = np.random.default_rng(0).integers(len(user_cases.rows), size=(2 * count, user_cases.rows.shape[1]))
    rows = np.take_along_axis(user_cases.rows, indices, axis=0)
    outputs = predict(graph, rows, np.float64 if metadata.arithmetic == "double" else np.float32)
    # After quantisation, the integer model defines the expected outputs.
    reference = ReferenceOutputs(outputs) if metadata.quantization else spec.imported.predict_reference(rows)
    error_bound = np.broadcast_to(user_cases.error_bound.max(axis=0), outputs.shape)
    classes = reference.outputs.argmax(axis=1) if reference.classes is None else reference.classes
    with np.errstate(invalid="ignore"):
        is_stable = (np.abs(outputs - reference.outputs) <= error_bound / 2).all(axis=1)
    is_stable &= ~find_unstable_rows(graph, rows) & ~find_duplicate_neighbour_ties(graph, rows)
    return _Cases(rows, reference.outputs, error_bound, classes)[is_stable][:count]


def _encode_labels(cases: _Cases, error_bound: NDArray, label_values: list[int]) -> NDArray[np.uint32]:
    """A case whose top classes tie within `error_bound` accepts any label."""
    top_minimum = np.take_along_axis(cases.expected - error_bound, cases.classes[:, None], axis=1)
    is_unambiguous = (cases.expected + error_bound >= top_minimum).sum(axis=1) == 1
    return np.where(is_unambiguous, np.array(label_values)[cases.classes], _ANY_LABEL).astype(np.int32).view(np.uint32)


def _encode_range_vectors(vectors: RangeVectors) -> list[int]:
    """Returns the base row, then two words per call: 2 * the input's index + the expected result, and its value."""
    indices = select_evenly_spaced(len(vectors.base_row), _MAX_RANGE_INPUTS)
    headers = 2 * indices[:, None] + vectors.expected[indices]
    calls = np.column_stack([headers.ravel(), encode_floats(vectors.values[indices].ravel())])
    return [*encode_floats(vectors.base_row).ravel().tolist(), *calls.ravel().tolist()]
