"""Runs the forest flow on an imported forest, and builds the test vectors of its export."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import UnsupportedError
from owc_embed.common.sampling import select_evenly_spaced
from owc_embed.components.model.metadata import VectorMetadata
from owc_embed.components.model.synthetic_rows import create_forest_rows
from owc_embed.components.model.vectors import build_reference_vectors, describe_vectors
from owc_embed.importers.imported import ImportedModel, ReferenceOutputs
from owc_embed.ir.contract import Contract
from owc_embed.ir.forest import Forest
from owc_embed.ir.integer_forest import IntegerForest
from owc_embed.passes.flow import FOREST_FLOW, ForestState
from owc_embed.passes.probes import RANDOM_ROW_COUNT, compute_probe_stride

MAX_SPLITS = 5_000_000
MAX_INPUTS = 4096
_EXACT_TREE_WALKS = 5_000_000  # the NumPy model is slow, so it is run on a subset of a large forest's rows


@dataclass(frozen=True)
class PreparedForest:
    integer: IntegerForest
    metadata: VectorMetadata
    vectors: dict[str, NDArray]


def prepare_forest(
    imported: ImportedModel, user_rows: NDArray[np.float32] | None, tolerance: float, *, exact: bool = True
) -> PreparedForest:
    """The integer forest depends only on the model: `user_rows` are used for verification and timing.

    With `exact`, the vectors also require the export to equal the integer forest.
    """
    forest = imported.model
    signature = imported.model.signature
    assert isinstance(forest, Forest)
    _check_limits(forest.split_count, len(signature.inputs))
    probe_references: list[ReferenceOutputs] = []

    def predict_probes(rows: NDArray[np.float32]) -> NDArray[np.float64]:
        probe_references.append(imported.predict_reference(rows))
        return probe_references[-1].outputs

    state = FOREST_FLOW.run(ForestState(forest, tolerance, predict_probes, imported.rounding_error_bound))
    probes = state.probe_rows

    representative_rows = user_rows if user_rows is not None else imported.rows
    representative_rows = probes[:0] if representative_rows is None else representative_rows
    representative_references = [imported.predict_reference(representative_rows)] if len(representative_rows) else []
    other_rows = np.concatenate([state.extreme_rows, create_forest_rows(imported, probes[:RANDOM_ROW_COUNT])])
    rows = np.concatenate([representative_rows, probes, other_rows])
    reference = _concatenate_outputs(
        [*representative_references, *probe_references, imported.predict_reference(other_rows)]
    )
    contract = state.contract.extend_range(reference.outputs)

    exact_rows = select_evenly_spaced(len(rows) if exact else 0, _EXACT_TREE_WALKS // max(len(forest.trees), 1))
    exact_outputs = state.integer.predict(rows[exact_rows])
    noiseless_contract = Contract.from_margins(forest.link, state.extreme_margins, tolerance)
    link_rounding = noiseless_contract.compute_rounding_error(exact_outputs)
    vectors = build_reference_vectors(signature, rows, reference, contract.compute_error_bound(reference.outputs)) | {
        "exact_rows": exact_rows,
        "exact": exact_outputs,
        "exact_allowed": link_rounding * (forest.link.kind != "identity"),
    }
    ranges = contract.high - contract.low
    representative_count = len(representative_rows)
    metadata = describe_vectors(
        signature,
        imported.source_name,
        tolerance,
        ranges,
        representative_count or RANDOM_ROW_COUNT,
        representative_count > 0,
    )
    probe_stride = compute_probe_stride(state.ranked, signature)
    metadata = metadata.model_copy(update={"probe_stride": probe_stride, "same_bits": True})
    return PreparedForest(state.integer, metadata, vectors)


def _check_limits(split_count: int, input_count: int) -> None:
    if split_count > MAX_SPLITS:
        raise UnsupportedError(
            f"The model has {split_count:,} splits; the limit is {MAX_SPLITS:,}. Train a smaller one."
        )
    if input_count > MAX_INPUTS:
        raise UnsupportedError(f"The model has {input_count:,} inputs; the limit is {MAX_INPUTS:,}. Select fewer.")


def _concatenate_outputs(parts: list[ReferenceOutputs]) -> ReferenceOutputs:
    classes = [part.classes for part in parts if part.classes is not None]
    return ReferenceOutputs(
        np.concatenate([part.outputs for part in parts]), np.concatenate(classes) if classes else None
    )
