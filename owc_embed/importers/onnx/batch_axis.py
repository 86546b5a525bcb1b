"""Rejects an ONNX model whose result for one row depends on the other rows of the batch, or on their number.

An export computes one row at a time. The check needs no rule for each operator: onnxruntime returns every intermediate
tensor for a batch of distinct rows, and for batches of the same size that repeat one of those rows. The arithmetic is
the same in both, so a value that depends on one row alone is equal bit for bit in that row's uniform batch.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, UnsupportedError
from owc_embed.importers.networks.boundary import is_batch_invariant
from owc_embed.importers.onnx.interface import InputPort, OnnxRunner
from owc_embed.importers.onnx.traversal import SHAPE_OPERATORS, describe_node, list_required_nodes

if TYPE_CHECKING:
    from onnx import NodeProto

_BATCH_SIZES = (2, 5)
_MAXIMUM_BATCH_SIZE = 1024
_ROW_SCALES = np.array([[1], [1], [1000]], np.float32)  # the large row activates units that the others leave at 0

type Tensors = dict[str, NDArray]


def check_batch_independence(model: Any, ports: Sequence[InputPort], outputs: Sequence[str], rows: NDArray) -> None:
    """Checks the tensors that `outputs` depend on, using the first three of `rows`."""
    if ports[0].batch_size == 1:
        return
    probe = _BatchProbe(model, ports, outputs, rows[: len(_ROW_SCALES)] * _ROW_SCALES)
    batch_sizes = [ports[0].batch_size] if ports[0].batch_size else _BATCH_SIZES
    if not sum(map(probe.check_batch, batch_sizes)):
        # Either the model runs on one row only, or that row is broadcast against an axis of the intended batch size.
        for batch_size in probe.list_axis_sizes():
            probe.check_batch(batch_size)


class _BatchProbe:
    def __init__(self, model: Any, ports: Sequence[InputPort], outputs: Sequence[str], rows: NDArray) -> None:
        nodes = list_required_nodes(model.graph, outputs)
        required_names = {*outputs, *(name for node in nodes for name in node.input if name)}
        self._outputs = outputs
        self._rows = rows
        self._producers: dict[str, NodeProto] = {}  # of the tensors that depend on input values, in graph order
        self._shape_derived: set[str] = set()  # the tensors that depend on input shapes only
        input_names = {port.name for port in ports}
        for node in nodes:
            names = [name for name in node.output if name in required_names]
            if node.op_type in SHAPE_OPERATORS:
                self._shape_derived.update(names)
            elif any(name in input_names or name in self._producers for name in node.input):
                self._producers.update(dict.fromkeys(names, node))
            elif self._shape_derived.intersection(node.input):
                self._shape_derived.update(names)
        self._runtime = OnnxRunner(
            model, ports, sorted({*outputs, *self._producers, *self._shape_derived}), None, batch_size=1
        )
        self._single_runs = [] if ports[0].batch_size else [self._runtime.fetch_tensors(row[None]) for row in rows]

    def list_axis_sizes(self) -> list[int]:
        sizes = {size for run in self._single_runs for tensor in run.values() for size in tensor.shape}
        return sorted(size for size in sizes if 1 < size <= _MAXIMUM_BATCH_SIZE)

    def check_batch(self, batch_size: int) -> bool:
        """Returns whether onnxruntime can run the model on `batch_size` rows."""
        row_indices = np.arange(batch_size) % len(self._rows)
        try:
            mixed_run = self._runtime.fetch_tensors(self._rows[row_indices])
        except OwcError:
            return False
        uniform_runs = [self._runtime.fetch_tensors(np.tile(row, (batch_size, 1))) for row in self._rows[:batch_size]]
        batch_axes: dict[str, int | None] = {}
        for name, node in self._producers.items():
            batch_axes[name] = _find_batch_axis(mixed_run[name], [uniform_runs[index][name] for index in row_indices])
            is_from_one_row = np.any([_compare_values(mixed_run[name], run[name]) for run in uniform_runs], axis=0)
            # Checked here because later operators may map all the probe rows to the same output.
            reorders_rows = (
                node.op_type in ("Gather", "Slice")
                and batch_axes[name] is None
                and batch_axes.get(node.input[0], 0) is not None
            )
            if reorders_rows or not is_from_one_row.all() or self._is_batch_size_dependent(name, mixed_run, batch_size):
                raise self._create_error(name, batch_axes)
        # If the batch size is fixed, a row's result at index 0 of its uniform batch replaces a run on that row alone.
        reference_runs = self._single_runs or uniform_runs
        for name in filter(batch_axes.__contains__, self._outputs):
            if (axis := batch_axes[name]) is None:
                raise self._create_error(name, batch_axes)
            references = [reference_runs[index][name] for index in row_indices]
            if not self._single_runs:
                references = [np.split(tensor, batch_size, axis)[0] for tensor in references]
            if not is_batch_invariant(np.ravel(np.split(mixed_run[name], batch_size, axis)), np.ravel(references)):
                raise self._create_error(name, batch_axes)
        return True

    def _create_error(self, name: str, batch_axes: Mapping[str, int | None]) -> UnsupportedError:
        """Name the first operator on the path to the tensor `name` whose output has no batch axis."""
        while sources := [source for source in self._producers[name].input if batch_axes.get(source, 0) is None]:
            name = sources[0]
        return UnsupportedError(
            f"{describe_node(self._producers[name])} cannot be exported: it mixes values along the first axis of the "
            "input, or depends on the length of that axis, and an export computes each row alone. If that axis is "
            "time or another part of one sample, give it a fixed size and add a batch axis in front of it."
        )

    def _is_batch_size_dependent(self, name: str, batch_run: Tensors, batch_size: int) -> bool:
        if not self._single_runs:
            return batch_run[name].size % batch_size != 0
        single_run = self._single_runs[0]
        return batch_run[name].size != batch_size * single_run[name].size or any(
            not np.array_equal(np.unique(batch_run[source]), np.unique(single_run[source]), equal_nan=True)
            for source in self._shape_derived.intersection(self._producers[name].input)
            if single_run[source].dtype.kind == "f"  # integer operands are shapes and indices
        )


def _compare_values(first: NDArray, second: NDArray) -> NDArray[np.bool_]:
    return (first == second) | (np.isnan(first) & np.isnan(second))


def _find_batch_axis(tensor: NDArray, uniform_tensors: Sequence[NDArray]) -> int | None:
    """The first axis along which part i of `tensor` equals part i of `uniform_tensors[i]`, for every i."""
    batch_size = len(uniform_tensors)
    for axis, size in enumerate(tensor.shape):
        if size % batch_size == 0:
            selections = ((slice(None),) * axis + (part,) for part in np.split(np.arange(size), batch_size))
            pairs = zip(selections, uniform_tensors, strict=True)
            if all(_compare_values(tensor[selection], uniform[selection]).all() for selection, uniform in pairs):
                return axis
    return None
