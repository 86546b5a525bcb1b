"""Chooses float or double arithmetic for a graph, and computes the error bounds of its check."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.graph.kernel import Real
from owc_embed.importers.imported import ImportedModel
from owc_embed.ir import ops
from owc_embed.ir.contract import FLOAT32_ROUNDING, FLOAT32_TINY
from owc_embed.ir.graph import Graph
from owc_embed.ir.interpreter import predict, run_subgraph
from owc_embed.ir.signature import FLOAT32_MAX
from owc_embed.passes.graph_probes import list_exact_values

_NOISE_MARGIN = 16  # times the largest rounding error of float32 NumPy, since C sums in a different order
# A small group of synthetic rows gives few samples of the rounding error, so it is resampled and has a wider margin.
_GROUP_NOISE_MARGIN = 64
_RESAMPLING_FACTORS = (1.0, 1 + 3 * 2.0**-20, 1 - 5 * 2.0**-20, 1 + 11 * 2.0**-20)
_DOUBLE_TO_FLOAT_ROUNDING = 2.0**-29
_LOGISTIC_ERROR = 2.0**-24  # runtimes approximate a sigmoid to an absolute error, however small its value


def choose_precision(
    graph: Graph,
    imported: ImportedModel,
    rows: NDArray[np.float32],
    expected: NDArray,
    tolerance: float,
    separate_count: int,
) -> tuple[Real, NDArray]:
    """Returns the arithmetic type and the error bound of each `expected` value.

    The type is double only if float32 rounding exceeds a quarter of `tolerance` × the output range. The first
    `separate_count` rows use their own output range and rounding error, which those of the other rows may far exceed.
    """
    if _is_float32(expected):
        separate_count = 0  # the source model has float32 rounding too, so double would not reduce the error

    def compute_maximum(values: NDArray) -> NDArray:
        result = np.tile(values.max(axis=0), (len(values), 1))
        result[:separate_count] = values[:separate_count].max(axis=0, initial=-np.inf)
        return result

    float64_outputs, errors = (
        (expected, np.zeros_like(expected)) if _ends_in_integers(graph) else _measure_rounding(graph, rows)
    )
    noise = compute_maximum(errors)
    output_rounding = FLOAT32_ROUNDING * np.abs(expected) + FLOAT32_TINY
    floor = compute_maximum(output_rounding)  # a lower limit, for where the measured rounding error is 0
    bound = tolerance * (compute_maximum(expected) + compute_maximum(-expected))
    # A source model that computes in float32 adds its own rounding error.
    source_noise = np.minimum(2 * compute_maximum(np.abs(expected - float64_outputs)), _NOISE_MARGIN * noise)
    if graph.is_quantized or (noise <= np.maximum(bound / 4, floor)).all():
        margin = np.clip(_NOISE_MARGIN * noise, floor, np.maximum(bound + source_noise, _NOISE_MARGIN * floor))
        if graph.nodes and isinstance(graph.nodes[-1].op, ops.Softmax):
            margin = np.maximum(margin, _NOISE_MARGIN * _estimate_softmax_noise(float64_outputs, errors))
        if _has_exp_output(graph):  # the outputs span decades, so also bound the relative error
            relative = compute_maximum(errors / np.maximum(np.abs(float64_outputs), FLOAT32_TINY))
            margin = np.minimum(margin, _NOISE_MARGIN * np.maximum(relative * np.abs(expected), output_rounding))
        real: Real = "float"
    else:
        margin = source_noise + _NOISE_MARGIN * _DOUBLE_TO_FLOAT_ROUNDING * np.minimum(noise, FLOAT32_MAX)
        real = "double"
    error_bound = output_rounding + margin
    deviation = np.abs(expected - float64_outputs)
    if not graph.is_quantized and _is_float32(expected) and (deviation > error_bound / 4).any():
        source_bound = _NOISE_MARGIN * compute_maximum(_estimate_source_rounding(imported, rows))
        error_bound = _add_source_rounding(error_bound, deviation, source_bound)
    return real, error_bound


def compute_group_bounds(
    graph: Graph,
    imported: ImportedModel,
    real: Real,
    rows: NDArray[np.float32],
    expected: NDArray,
    group_ids: NDArray[np.intp],
    minimum_bound: NDArray,
) -> NDArray:
    """Returns the error bound of each `expected` value, from the rounding error within its own group of `rows`.

    Rows of a large magnitude thus never widen the bound of other rows. `minimum_bound` has one value for each output.
    """

    def compute_group_maximum(values: NDArray) -> NDArray:
        """`values` has a row for each of `rows`, or for each of their copies."""
        maxima = np.zeros((group_ids.max() + 1, values.shape[1]))
        np.maximum.at(maxima, np.resize(group_ids, len(values)), values)
        return maxima[group_ids]

    output_rounding = FLOAT32_ROUNDING * np.abs(expected) + FLOAT32_TINY
    if graph.nodes and isinstance(graph.nodes[-1].op, ops.Dequantize):  # nothing is rounded after the integer layers
        return output_rounding
    copies = _resample_rows(graph, rows)
    float64_outputs, errors = _measure_rounding(graph, copies)
    noise_bound = _GROUP_NOISE_MARGIN * compute_group_maximum(errors)
    export_bound = noise_bound * (_DOUBLE_TO_FLOAT_ROUNDING if real == "double" else 1)
    error_bound = compute_group_maximum(output_rounding) + np.maximum(export_bound, minimum_bound)
    if _has_exp_output(graph):
        with np.errstate(invalid="ignore"):
            relative_noise = compute_group_maximum(errors / np.maximum(np.abs(float64_outputs), FLOAT32_TINY))
            relative_bound = _GROUP_NOISE_MARGIN * np.maximum(relative_noise * np.abs(expected), output_rounding)
        error_bound = np.fmin(error_bound, relative_bound)
    deviation = np.abs(expected - float64_outputs[: len(rows)])
    if not graph.is_quantized and (deviation > error_bound / 4).any():
        source_bound = noise_bound
        if _is_float32(expected):
            source_bound = _GROUP_NOISE_MARGIN * compute_group_maximum(_estimate_source_rounding(imported, rows))
        error_bound = _add_source_rounding(error_bound, deviation, source_bound)
    return error_bound


def _is_float32(values: NDArray) -> bool:
    return bool((values == values.astype(np.float32)).all())


def _resample_rows(graph: Graph, rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Returns `rows`, followed by copies that round differently. Exact-match inputs are unchanged."""
    is_exact = [
        bool(values or column.only or column.categories or column.is_bounded)
        for values, column in zip(list_exact_values(graph), graph.signature.inputs, strict=True)
    ]
    return np.concatenate([np.where(is_exact, rows, rows * factor) for factor in _RESAMPLING_FACTORS])


def _ends_in_integers(graph: Graph) -> bool:
    """Whether the outputs are dequantised integers, whose bits do not depend on the precision of later operators."""
    tensor_ids = graph.find_quantized_subgraph()
    return tensor_ids is not None and all(
        isinstance(node.op, ops.Dequantize | ops.Reshape) for node in graph.nodes[tensor_ids[1] :]
    )


def _measure_rounding(graph: Graph, rows: NDArray[np.float32]) -> tuple[NDArray, NDArray]:
    """Returns the float64 outputs, and their absolute difference from the float32 outputs."""
    start = (graph.find_quantized_subgraph() or (0, 0))[1]  # up to this tensor, float32 defines the result
    values = run_subgraph(graph, rows, 0, start)
    float64_outputs = run_subgraph(graph, values.astype(np.float64), start, len(graph.nodes))
    float32_outputs = run_subgraph(graph, values.astype(np.float32), start, len(graph.nodes))
    with np.errstate(invalid="ignore"):
        return float64_outputs, np.nan_to_num(np.abs(float32_outputs - float64_outputs), nan=np.inf)


def _estimate_source_rounding(imported: ImportedModel, rows: NDArray[np.float32]) -> NDArray:
    """Returns an estimate of the source model's own float32 rounding error, for each output of each of `rows`.

    Between almost equal rows, an importer's error stays the same while the source's rounding error changes. That shows
    rounding in operations that the importer has folded, such as the sum over the support vectors of a linear kernel.
    """
    assert isinstance(imported.model, Graph)
    copies = _resample_rows(imported.model, rows)
    shape = (len(_RESAMPLING_FACTORS), len(rows), -1)
    exact = predict(imported.model, copies)
    with np.errstate(invalid="ignore"):
        modelled = np.abs(_predict_as_runtime(imported.model, copies) - exact).reshape(shape).max(axis=0)
        # Without `rows` themselves, which may hold a marker value that the importer has missed.
        deviations = imported.predict_reference(copies[len(rows) :]).outputs - exact[len(rows) :]
        measured = np.ptp(deviations.reshape(shape[0] - 1, *shape[1:]), axis=0) / 2
    nodes = imported.model.nodes
    ends_in_sigmoid = bool(nodes) and nodes[-1].op == ops.Unary("sigmoid")
    errors = np.nan_to_num(np.maximum(modelled, measured), posinf=0)
    return np.maximum(errors, _LOGISTIC_ERROR * ends_in_sigmoid)


def _predict_as_runtime(source_graph: Graph, rows: NDArray[np.float32]) -> NDArray:
    """Evaluates the unsimplified operators in float32, as runtimes evaluate them.

    They compute a normalisation as `x * scale + shift`, which cancels if the mean far exceeds the variation.
    """
    nodes = tuple(
        replace(node, op=ops.Affine(np.zeros_like(op.centre), op.scale, op.offset - op.centre * op.scale))
        if isinstance(op := node.op, ops.Affine)
        else node
        for node in source_graph.nodes
    )
    return predict(replace(source_graph, nodes=nodes), rows, np.float32)


def _add_source_rounding(error_bound: NDArray, deviation: NDArray, source_bound: NDArray) -> NDArray:
    """Widens `error_bound` by the source model's measured `deviation` from exact arithmetic, up to `source_bound`."""
    # Twice the deviation, since stored bounds are rounded down.
    return np.maximum(error_bound, np.minimum(error_bound + 2 * deviation, source_bound))


def _has_exp_output(graph: Graph) -> bool:
    for op in (node.op for node in reversed(graph.nodes)):
        if not isinstance(op, ops.Affine) or op.centre.any() or op.offset.any():
            return isinstance(op, ops.Unary) and op.kind == "exp"
    return False


def _estimate_softmax_noise(probabilities: NDArray, errors: NDArray) -> NDArray:
    """Propagates the median logit rounding error. A rare class's own maximum may come from a single row."""
    gradients = probabilities * (1 - probabilities)
    small = (probabilities > FLOAT32_TINY) & (probabilities < 0.5)
    return gradients * (np.median(errors[small] / gradients[small]) if small.any() else 0.0)
