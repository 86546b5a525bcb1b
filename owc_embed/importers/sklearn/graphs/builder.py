"""Builds the graph of a pipeline, and maps each column to an element of a tensor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from owc_embed.common.errors import OwcError, UnsupportedError
from owc_embed.importers.sklearn.graphs.synthetic_rows import SyntheticRowGenerator
from owc_embed.importers.tracing.features import Feature, FeatureTable
from owc_embed.importers.tracing.raw_input import RawInput
from owc_embed.ir import ops
from owc_embed.ir.floats import from_ordered_keys
from owc_embed.ir.graph import GraphBuilder, Tensor


class TensorRef(NamedTuple):
    tensor_id: int
    position: int


@dataclass(frozen=True)
class GraphOutput:
    tensor_id: int
    source_name: str
    classes: Sequence[Any] | None = None
    # For a classifier without probabilities: converts the result of `decision_function` to the values of the tensor.
    convert_scores: Callable[[NDArray], NDArray] | None = None


def to_finite_array(parameter: Any) -> NDArray[np.float64]:
    """Return the fitted `parameter` as a dense float64 array. Raises OwcError if it contains NaN or infinity."""
    values = np.array(parameter.toarray() if hasattr(parameter, "toarray") else parameter, np.float64)
    if not np.isfinite(values).all():
        raise OwcError("The model has a parameter that is NaN or infinite. Check the data, and fit again.")
    return values


class PipelineGraphBuilder:
    """Traces columns as the tree importers do, which determines the categories and domain of each input.

    A column that is computed arithmetically has a TensorRef. A column from an encoder or an indicator has none: it
    becomes a lookup on its raw input, with all later steps folded into the lookup table.
    """

    def __init__(self, inputs: Sequence[RawInput]) -> None:
        self.graph = GraphBuilder(Tensor((len(inputs),)))
        self.row_generator = SyntheticRowGenerator(inputs)
        self.inputs = set(inputs)
        self._tensor_refs: dict[Callable, TensorRef] = {}  # keyed by `Feature.function`, which copies share
        self.table = self._create_table(0, inputs)

    def add_operator(self, op: ops.Op, *tensor_ids: int) -> int:
        return self.graph.add(op, *tensor_ids)

    def get_width(self, tensor_id: int) -> int:
        return self.graph[tensor_id].size

    def add_affine(
        self, tensor_id: int, center: ArrayLike = 0.0, scale: ArrayLike = 1.0, offset: ArrayLike = 0.0
    ) -> int:
        centers, scales, offsets = (
            to_finite_array(np.broadcast_to(part, self.get_width(tensor_id))) for part in (center, scale, offset)
        )
        is_identity = not centers.any() and (scales == 1).all() and not offsets.any()
        return tensor_id if is_identity else self.add_operator(ops.Affine(centers, scales, offsets), tensor_id)

    def add_dense(self, tensor_id: int, weights: Any, bias: ArrayLike = 0.0) -> int:
        matrix = np.atleast_2d(to_finite_array(weights))
        return self.add_operator(ops.Dense(matrix, to_finite_array(np.broadcast_to(bias, len(matrix)))), tensor_id)

    def add_concatenation(self, tensor_ids: Sequence[int]) -> int:
        return tensor_ids[0] if len(tensor_ids) == 1 else self.add_operator(ops.Concatenate(0), *tensor_ids)

    def is_computed(self, feature: Feature) -> bool:
        return feature.function in self._tensor_refs

    def lower_columns(
        self,
        input_features: Sequence[Feature],
        output_features: Sequence[Feature],
        lower: Callable[[int, list[int]], int],
    ) -> None:
        """Bind `output_features` to the result of a step, in the columns where `input_features` has a TensorRef.

        `lower(tensor_id, columns)` adds the operators of the step for those columns, and returns their output tensor
        id.
        """
        columns = [column for column, feature in enumerate(input_features) if self.is_computed(feature)]
        if columns:
            self._bind_features(
                lower(self._join_features([input_features[c] for c in columns]), columns),
                [output_features[c] for c in columns],
            )

    def to_tensor(self, table: FeatureTable) -> int:
        """Return `table` as one tensor, for a model or a step that mixes columns. Neither accepts missing values."""
        table.require_finite(allow_missing=False)
        if not table.features:
            raise UnsupportedError("The pipeline drops every column, so the model has no inputs.")
        return self._join_features(table.features)

    def to_table(self, tensor_id: int, step: Any) -> FeatureTable:
        names = (f"output {index} of {type(step).__name__}" for index in range(self.get_width(tensor_id)))
        return self._create_table(tensor_id, [RawInput(index, name) for index, name in enumerate(names)])

    def _create_table(self, tensor_id: int, sources: Sequence[RawInput]) -> FeatureTable:
        table = FeatureTable([Feature.from_input(source) for source in sources])
        self._bind_features(tensor_id, table.features)
        return table

    def _bind_features(self, tensor_id: int, features: Sequence[Feature]) -> None:
        self._tensor_refs |= {
            feature.function: TensorRef(tensor_id, position) for position, feature in enumerate(features)
        }

    def _join_features(self, features: Sequence[Feature]) -> int:
        def get_origin(feature: Feature) -> int | RawInput:
            return self._tensor_refs[feature.function].tensor_id if self.is_computed(feature) else feature.source

        parts = []
        for source, run in groupby(features, get_origin):
            if isinstance(source, RawInput):
                parts.append(
                    self.add_operator(self._create_lookup(source, list(run)), self._add_gather(0, [source.index]))
                )
            else:
                parts.append(
                    self._add_gather(source, [self._tensor_refs[feature.function].position for feature in run])
                )
        return self.add_concatenation(parts)

    def _add_gather(self, tensor_id: int, positions: list[int]) -> int:
        is_identity = positions == list(range(self.get_width(tensor_id)))
        return tensor_id if is_identity else self.add_operator(ops.Gather(tuple(positions)), tensor_id)

    def _create_lookup(self, source: RawInput, features: Sequence[Feature]) -> ops.Lookup:
        special_keys = []
        default_values = []
        for feature in features:
            keys, values = feature.compute_segments()
            is_point = keys[:, 0] == keys[:, 1]
            interval_values = np.unique(values[~is_point])
            if len(interval_values) > 1 or source not in self.inputs:
                raise UnsupportedError(
                    f"Column {source.name!r} is encoded or tested for missing values after it has been transformed. "
                    "Encode or impute it first, and fit again."
                )
            default_values.append(interval_values[0] if len(interval_values) else 0.0)
            special_keys.append(keys[is_point & ((values[:, 0] != default_values[-1]) | (not len(interval_values))), 0])
        points = from_ordered_keys(np.unique(np.concatenate(special_keys)))
        probes = np.append(points, np.float32(np.nan))
        table = np.insert(
            np.column_stack([feature.evaluate(probes) for feature in features]), len(points), default_values, axis=0
        )
        return ops.Lookup(points, np.where(np.isfinite(table), table, 0.0))  # non-finite entries are outside the domain
