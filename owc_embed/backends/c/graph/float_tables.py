"""Float kernels that loop over a table: kernel sums, nearest neighbours, lookups and monomials."""

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.graph.float_math import (
    MAX_UNCOMPENSATED_TERMS,
    has_hardware_reals,
    select_constant_helpers,
    select_math_helpers,
)
from owc_embed.backends.c.graph.kernel import Kernel, Layer
from owc_embed.ir import ops

_INPUTS_IN_REGISTERS = 20
_UNROLLED_INPUTS = 4
_MAX_UNCOMPENSATED_VECTORS = 32  # low, because the coefficients are large and cancel


def lower_kernel_sum(layer: Layer, op: ops.KernelSum) -> Kernel:
    coefficients = op.coefficients.T
    outputs = len(op.intercept)
    # A support vector of a many-class SVC contributes only to the class pairs that include its class.
    used = max(1, int(np.count_nonzero(coefficients, axis=1).max()))
    output_indices = np.argsort(coefficients == 0, axis=1, kind="stable")[:, :used] if 3 * used <= 2 * outputs else None
    compensated = len(op.vectors) > _MAX_UNCOMPENSATED_VECTORS
    metric = {"rbf": "euclidean", "laplacian": "manhattan"}.get(op.kind, "dot")
    values = _plan_distance(layer, metric) | {
        "coefficients": coefficients
        if output_indices is None
        else np.take_along_axis(coefficients, output_indices, axis=1),
        "output_indices": output_indices,
        "compensated": compensated,
    }
    helpers = select_constant_helpers(layer.options, op.vectors, op.gammas, coefficients, op.intercept)
    if op.kind != "poly":
        helpers += select_math_helpers(layer.options, "tanh" if op.kind == "sigmoid" else "exp")
    if op.kind == "laplacian":
        helpers += select_math_helpers(layer.options, "abs")
    return Kernel("graph/float/kernel_sum.c.j2", values, helpers, scratch=outputs if compensated and outputs > 1 else 0)


def lower_neighbours(layer: Layer, op: ops.Neighbours) -> Kernel:
    helpers = select_constant_helpers(layer.options, op.points, op.targets)
    if op.metric != "euclidean":
        helpers += select_math_helpers(layer.options, "abs")
    elif op.by_distance:
        helpers += select_math_helpers(layer.options, "sqrt")
    values = _plan_distance(layer, op.metric) | {"one_hot_indices": _find_one_hot_indices(op.targets)}
    return Kernel("graph/float/neighbours.c.j2", values, helpers, scratch=2 * op.k)


def lower_lookup(layer: Layer, op: ops.Lookup) -> Kernel:
    helpers = select_constant_helpers(layer.options, op.keys, op.table)
    return Kernel("graph/float/lookup.c.j2", {"one_hot_indices": _find_one_hot_indices(op.table)}, helpers)


def lower_monomials(_layer: Layer, op: ops.Monomials) -> Kernel:
    inputs = np.arange(op.powers.shape[1])
    factors = np.concatenate([[*np.repeat(inputs, powers), len(inputs)] for powers in op.powers])
    return Kernel("graph/float/monomials.c.j2", {"factors": factors})


def _plan_distance(layer: Layer, metric: str) -> dict[str, object]:
    """Returns the template variable that describes the distance between x and one table row."""
    inputs = layer.inputs[0].size
    is_unrolled = layer.options.for_speed and has_hardware_reals(layer.options)
    measure = {
        "metric": metric,
        "inputs": inputs,
        "unrolled": (inputs if inputs <= _INPUTS_IN_REGISTERS else _UNROLLED_INPUTS) if is_unrolled else 1,
        "is_compensated": inputs > MAX_UNCOMPENSATED_TERMS and metric != "chebyshev",
    }
    return {"measure": measure}


def _find_one_hot_indices(table: NDArray) -> NDArray | None:
    """Returns the index of each row's 1, or the row length if it is all 0. Returns None unless `table` is one-hot."""
    if table.shape[1] < 2 or not np.isin(table, (0, 1)).all() or table.sum(axis=1).max() > 1:
        return None
    return np.where(table.any(axis=1), table.argmax(axis=1), table.shape[1])
