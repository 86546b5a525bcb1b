"""Runs the graph flows on an imported graph, and builds the test vectors of its export."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.graph.kernel import Real
from owc_embed.common.columns import format_names
from owc_embed.common.errors import OwcError, UnsupportedError, VerificationError, format_option
from owc_embed.common.sampling import select_evenly_spaced
from owc_embed.components.model.comparison import OutputComparator, derive_predictions
from owc_embed.components.model.metadata import RepeatedNeighbors, VectorMetadata
from owc_embed.components.model.precision import choose_precision, compute_group_bounds
from owc_embed.components.model.quantization import NO_QUANTIZATION, QuantizationOptions, quantize_model
from owc_embed.components.model.synthetic_rows import create_graph_groups
from owc_embed.components.model.vectors import build_reference_vectors, describe_vectors
from owc_embed.importers.imported import ImportedModel, ReferenceOutputs
from owc_embed.ir import ops
from owc_embed.ir.contract import DEFAULT_TOLERANCE, FLOAT32_ROUNDING
from owc_embed.ir.graph import Graph
from owc_embed.ir.interpreter import predict
from owc_embed.ir.signature import FLOAT32_MAX
from owc_embed.ir.stability import find_bit_exact_tensors, find_duplicate_neighbour_ties, find_unstable_rows
from owc_embed.passes.flow import optimize_graph, trace_graph_flow
from owc_embed.passes.graph_probes import is_input_range_missed

_MAX_DEFAULT_ROWS = 256
_CORNER_ROWS = 32
_MAX_VERIFIED_ROWS = 128  # of the representative rows, in `verify_graph`
_MAX_SYNTHETIC_OUTPUT = 1e30  # far enough below the float32 limit that no order of summation overflows
_MAX_DEFAULT_VALUES = 1 << 19
_MIN_SAMPLE_ROWS = 32  # needed to estimate an output's range and rounding error


@dataclass(frozen=True)
class PreparedGraph:
    graph: Graph
    real: Real
    metadata: VectorMetadata
    vectors: dict[str, NDArray]


def prepare_graph(
    imported: ImportedModel,
    user_rows: NDArray[np.float32] | None,
    tolerance: float,
    quantization: QuantizationOptions = NO_QUANTIZATION,
) -> PreparedGraph:
    """`user_rows`, or else the model's stored rows, are used for verification, timing and calibration."""
    assert isinstance(imported.model, Graph)
    graph = optimize_graph(imported.model)
    representative_rows = user_rows if user_rows is not None and len(user_rows) else imported.rows
    if quantization.dtype and not graph.is_quantized and representative_rows is not None:
        verify_graph(imported, graph, representative_rows, tolerance)
    result = quantize_model(imported, graph, user_rows, quantization)
    if result.loss is not None:  # the integer model now defines the expected outputs
        imported = replace(
            imported, predict_reference=lambda rows: ReferenceOutputs(predict(result.graph, rows, np.float32))
        )
    prepared = _create_vectors(imported, result.graph, representative_rows, tolerance)
    if result.loss is None:
        _verify_outputs(imported, prepared)
    notes = [*result.notes, *prepared.metadata.notes]
    return replace(
        prepared, metadata=prepared.metadata.model_copy(update={"quantization": result.loss, "notes": notes})
    )


def verify_graph(
    imported: ImportedModel,
    graph: Graph,
    representative_rows: NDArray[np.float32] | None,
    tolerance: float = DEFAULT_TOLERANCE,
) -> None:
    """Raises VerificationError unless NumPy's outputs for the simplified `graph` match those of the source model.

    Targets that are compared with a model derived from `graph`, such as its quantisation, need this check first.
    """
    if representative_rows is not None:
        representative_rows = representative_rows[select_evenly_spaced(len(representative_rows), _MAX_VERIFIED_ROWS)]
    _verify_outputs(imported, _create_vectors(imported, graph, representative_rows, tolerance))


def _verify_outputs(imported: ImportedModel, prepared: PreparedGraph) -> None:
    """Raises VerificationError if `prepared.graph` fails its vectors, naming the first stage whose result does."""
    assert isinstance(imported.model, Graph)
    error = _find_mismatch(prepared.graph, prepared)
    if error is None:
        return
    if _find_mismatch(imported.model, prepared):
        raise VerificationError(f"{error} The outputs differ after import, before any pass.")
    for pass_name, graph in trace_graph_flow(imported.model):
        if _find_mismatch(graph, prepared):
            raise VerificationError(f"{error} The outputs first differ after pass {pass_name!r}.")
    raise error


def _find_mismatch(graph: Graph, prepared: PreparedGraph) -> VerificationError | None:
    """Returns the error if NumPy's outputs for `graph` fail the vectors in every precision that can define them."""
    comparator = OutputComparator(prepared.metadata, prepared.vectors, "The imported graph")
    mismatch = None
    for float_dtype in (np.float32,) if graph.is_quantized else (np.float64, np.float32):
        with np.errstate(over="ignore"):
            outputs = predict(graph, prepared.vectors["rows"], float_dtype).astype(np.float32)
        try:
            comparator.compare_outputs(derive_predictions(prepared.metadata, outputs))
        except VerificationError as error:
            mismatch = mismatch or error
        else:
            return None
    return mismatch


def _create_vectors(
    imported: ImportedModel, graph: Graph, representative_rows: NDArray[np.float32] | None, tolerance: float
) -> PreparedGraph:
    """The rows are `representative_rows` or default rows, then their corner rows, then groups of synthetic rows."""
    rows = _create_default_rows(imported) if representative_rows is None else representative_rows
    representative_count = len(rows)
    if (
        representative_rows is not None
        and representative_count < _MIN_SAMPLE_ROWS
        and imported.synthetic_rows is not None
    ):
        rows = np.concatenate([rows, imported.synthetic_rows])
    rows = np.concatenate([rows, _create_corner_rows(rows)])
    reference = imported.predict_reference(rows)

    is_unstable = find_unstable_rows(graph, rows)
    is_duplicate_tie = find_duplicate_neighbour_ties(graph, rows)
    reference, changes = _resolve_duplicate_ties(graph, rows, reference, is_duplicate_tie & ~is_unstable, tolerance)
    is_kept = ~is_unstable & (np.abs(reference.outputs) < FLOAT32_MAX).all(axis=1)
    if not is_kept[:representative_count].any():
        raise UnsupportedError(
            f"The model cannot be checked: every row overflows float32 or is a tie. Pass other {format_option('rows')}."
        )
    rows = rows[is_kept]
    expected = reference.outputs[is_kept]
    kept_count = int(is_kept[:representative_count].sum())
    # On corner rows, a polynomial can far exceed its range on real data. A probability cannot.
    has_separate_bound = (
        representative_rows is not None and kept_count >= _MIN_SAMPLE_ROWS and not graph.signature.labels
    )
    real, error_bound = choose_precision(graph, imported, rows, expected, tolerance, kept_count * has_separate_bound)
    kept_reference = ReferenceOutputs(expected, None if reference.classes is None else reference.classes[is_kept])
    vectors = build_reference_vectors(graph.signature, rows, kept_reference, error_bound)
    synthetic = _create_synthetic_vectors(imported, graph, real, rows, error_bound.max(axis=0))
    vectors = {key: np.concatenate([values, synthetic.get(key, values[:0])]) for key, values in vectors.items()}
    notes = _check_outputs_vary(graph, vectors, representative_rows is not None)
    if (
        representative_rows is None
        and real == "float"
        and any(isinstance(node.op, ops.Monomials) for node in graph.nodes)
    ):
        notes.append("This polynomial may need double. Export it with representative rows to determine that.")
    metadata = describe_vectors(
        graph.signature,
        imported.source_name,
        tolerance,
        np.ptp(expected, axis=0),
        kept_count,
        representative_rows is not None,
    )
    graph_fields = {
        "arithmetic": next((tensor.dtype for tensor in graph.tensors if tensor.is_integer), real),
        "ties": int(is_unstable.sum()),
        "repeats": changes,
        "reported_rows": len(rows),
        "notes": notes,
        "same_bits": graph.is_quantized and len(graph.nodes) in find_bit_exact_tensors(graph),
    }
    return PreparedGraph(graph, real, metadata.model_copy(update=graph_fields), vectors)


def _create_synthetic_vectors(
    imported: ImportedModel, graph: Graph, real: Real, background: NDArray[np.float32], minimum_bound: NDArray
) -> dict[str, NDArray]:
    """Omits rows that overflow or lie on a discontinuity, and returns no keys if no row remains."""
    groups = create_graph_groups(imported, graph, background)
    rows = np.concatenate(groups)
    group_ids = np.arange(len(groups)).repeat([len(group) for group in groups])
    is_usable = ~np.concatenate(
        [find_unstable_rows(graph, group) | find_duplicate_neighbour_ties(graph, group) for group in groups]
    )
    if not graph.is_quantized:  # scikit-learn raises an error on an intermediate value that is not finite
        is_usable &= (np.abs(predict(graph, rows, np.float32)) < _MAX_SYNTHETIC_OUTPUT).all(axis=1)
    reference = imported.predict_reference(rows[is_usable])
    is_finite = (np.abs(reference.outputs) < _MAX_SYNTHETIC_OUTPUT).all(axis=1)
    if not is_finite.any():
        return {}
    indices = np.flatnonzero(is_usable)[is_finite]
    reference = ReferenceOutputs(
        reference.outputs[is_finite], None if reference.classes is None else reference.classes[is_finite]
    )
    error_bound = compute_group_bounds(
        graph, imported, real, rows[indices], reference.outputs, group_ids[indices], minimum_bound
    )
    return build_reference_vectors(graph.signature, rows[indices], reference, np.minimum(error_bound, FLOAT32_MAX))


def _check_outputs_vary(graph: Graph, vectors: dict[str, NDArray], has_representative_rows: bool) -> list[str]:
    """Raises OwcError if other rows would exercise a constant output. Otherwise returns a note on any such output."""
    is_constant = np.ptp(vectors["expected"], axis=0) == 0
    if not (is_constant.all() if graph.signature.labels else is_constant.any()):
        return []
    names = [graph.signature.outputs[index] for index in np.flatnonzero(is_constant)]
    problem = f"The model is constant on all {len(vectors['rows']):,} test rows in {format_names(names, 5)}"
    if not has_representative_rows and is_input_range_missed(graph, vectors["rows"]):
        raise OwcError(
            f"{problem}, so the rows cannot verify it. Pass representative inputs with {format_option('rows')}."
        )
    return [f"{problem}. If an output should vary, export it with rows that change it."]


def _resolve_duplicate_ties(
    graph: Graph, rows: NDArray[np.float32], reference: ReferenceOutputs, is_tied: NDArray[np.bool_], tolerance: float
) -> tuple[ReferenceOutputs, RepeatedNeighbors | None]:
    """Replaces the `reference` of the rows in `is_tied` by NumPy's outputs, and summarises the differences.

    The source model selects an arbitrary one of several duplicate neighbours.
    """
    if not is_tied.any():
        return reference, None
    outputs = reference.outputs.copy()
    outputs[is_tied] = predict(graph, rows[is_tied])
    differences = np.abs(outputs - reference.outputs)[is_tied]
    error_bound = tolerance * np.ptp(outputs, axis=0) + FLOAT32_ROUNDING * np.abs(outputs[is_tied])
    is_changed = (differences > error_bound).any(axis=1)
    classes = None if reference.classes is None else np.where(is_tied, outputs.argmax(axis=1), reference.classes)
    changes = RepeatedNeighbors(
        rows=int(is_tied.sum()), changed=int(is_changed.sum()), max_change=float(differences.max())
    )
    return ReferenceOutputs(outputs, classes), changes


def _create_default_rows(imported: ImportedModel) -> NDArray[np.float32]:
    if imported.synthetic_rows is not None:
        return imported.synthetic_rows
    width = len(imported.model.signature.inputs)
    count = min(max(_MAX_DEFAULT_VALUES // width, 8), _MAX_DEFAULT_ROWS)
    return np.random.default_rng(0).standard_normal((count, width), np.float32)


def _create_corner_rows(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Returns rows with each input at its minimum or maximum in `rows`, where sums are most likely to overflow."""
    finite = np.where(np.isfinite(rows), rows, np.nan)
    high = np.random.default_rng(0).random((min(_CORNER_ROWS, len(rows) + 2), rows.shape[1])) < 0.5
    high[0] = False
    high[1] = True
    return np.asarray(np.where(high, np.fmax.reduce(finite), np.fmin.reduce(finite)), np.float32)
