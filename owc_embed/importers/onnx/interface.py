"""Finds the inputs and outputs of an ONNX model, and runs the model in onnxruntime."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, UnsupportedError
from owc_embed.common.onnx_runtime import open_session
from owc_embed.importers.imported import ReferenceOutputs
from owc_embed.importers.networks.boundary import split_rows
from owc_embed.importers.onnx.traversal import decode_attributes

FLOAT_TYPES: dict[int, type] = {1: np.float32, 11: np.float64}  # by TensorProto.DataType value
_LABEL_PRESERVING_OPERATORS = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze")


@dataclass(frozen=True)
class InputPort:
    name: str
    shape: tuple[int, ...]  # for one row
    dtype: type
    batch_size: int | None  # None if the batch axis is dynamic


@dataclass(frozen=True)
class LabelOutput:
    """A graph output that holds the label of the largest value in the tensor `scores`."""

    name: str
    scores: str
    labels: Sequence[Any] | None  # None for 0, 1, ...


def get_input_ports(graph: Any) -> list[InputPort]:
    weights = {tensor.name for tensor in graph.initializer}
    ports = [_parse_input_port(value) for value in graph.input if value.name not in weights]
    if len({port.batch_size for port in ports}) != 1:
        names = ", ".join(repr(port.name) for port in ports) or "none"
        raise UnsupportedError(f"The ONNX inputs ({names}) cannot be joined into one row: they share no batch axis.")
    return ports


def _parse_input_port(value: Any) -> InputPort:
    import onnx

    tensor = value.type.tensor_type
    if tensor.elem_type not in FLOAT_TYPES:
        kind = onnx.TensorProto.DataType.Name(tensor.elem_type).lower()
        raise UnsupportedError(f"The ONNX input {value.name!r} is of type {kind}. Convert the model with float inputs.")
    sizes = [max(axis.dim_value, 0) for axis in tensor.shape.dim]
    if not sizes or 0 in sizes[1:]:
        raise UnsupportedError(f"The ONNX input {value.name!r} needs a fixed size on every axis but the first.")
    if len(sizes) == 1 and sizes[0]:  # a single row
        return InputPort(value.name, (sizes[0],), FLOAT_TYPES[tensor.elem_type], 1)
    return InputPort(value.name, (1, *sizes[1:]), FLOAT_TYPES[tensor.elem_type], sizes[0] or None)


def find_outputs(graph: Any) -> tuple[list[str], LabelOutput | None]:
    """Return the names of the numeric outputs of `graph`, and its label output if it has one."""
    import onnx

    producers = {name: node for node in graph.node for name in node.output}
    initializers = {tensor.name: tensor for tensor in graph.initializer}

    def find_label_output(output: str) -> LabelOutput | None:
        name = output
        labels = None
        while node := producers.get(name):
            if node.op_type.endswith("Classifier") and name == node.output[0]:
                label_lists = [
                    value for key, value in decode_attributes(node).items() if key.startswith("classlabels") and value
                ]
                return LabelOutput(output, node.output[1], label_lists[0])
            if node.op_type == "ArgMax" and decode_attributes(node).get("axis") in (1, -1):
                return LabelOutput(output, node.input[0], labels)
            if node.op_type in ("ArrayFeatureExtractor", "Gather") and node.input[0] in initializers and labels is None:
                name = node.input[1]
                labels = onnx.numpy_helper.to_array(initializers[node.input[0]]).ravel().tolist()
            elif node.op_type in _LABEL_PRESERVING_OPERATORS:
                name = node.input[0]
            else:
                break
        return None

    def skip_zip_map(name: str) -> str:
        return producers[name].input[0] if name in producers and producers[name].op_type == "ZipMap" else name

    label_by_output = {value.name: find_label_output(value.name) for value in graph.output}
    label_outputs = [label for label in label_by_output.values() if label]
    numeric_outputs = [skip_zip_map(name) for name, label in label_by_output.items() if not label]
    if len(label_outputs) > 1 or (label_outputs and len(numeric_outputs) > 1):
        raise UnsupportedError(
            f"The ONNX model has the outputs {', '.join(label_by_output)}. Keep one label and its scores."
        )
    return numeric_outputs, label_outputs[0] if label_outputs else None


class OnnxRunner:
    """Computes reference outputs with onnxruntime, in batches of up to `batch_size` rows."""

    def __init__(
        self,
        model: Any,
        ports: Sequence[InputPort],
        outputs: Sequence[str],
        label_output: LabelOutput | None,
        batch_size: int,
    ) -> None:
        self._ports = ports
        self._outputs = list(outputs)
        self._label_output = label_output
        self._batch_size = ports[0].batch_size or batch_size
        self._fetched = [*outputs, *([label_output.name] if label_output else [])]
        try:
            self._session = open_session(_serialize_for_runtime(model, self._fetched))
        except OwcError:
            raise
        except Exception as error:  # onnxruntime's errors share no base class
            raise _create_runtime_error(error) from error

    def __call__(self, rows: NDArray[np.float32]) -> ReferenceOutputs:
        nonempty_rows = rows if len(rows) else np.zeros((1, rows.shape[1]), np.float32)
        results = [
            self._run_batch(nonempty_rows[start : start + self._batch_size])
            for start in range(0, len(nonempty_rows), self._batch_size)
        ]
        columns = [np.concatenate(parts)[: len(rows)] for parts in zip(*results, strict=True)]
        outputs = np.hstack(columns[: len(self._outputs)]).astype(np.float64)
        if self._label_output is None:
            return ReferenceOutputs(outputs)
        labels = np.array(self._label_output.labels or range(outputs.shape[1]), columns[-1].dtype)
        return ReferenceOutputs(outputs, (columns[-1] == labels).argmax(axis=1))

    def fetch_tensors(self, rows: NDArray[np.float32]) -> dict[str, NDArray]:
        """Runs `rows` as one batch, and returns each output by name, in the shape that the model gives it."""
        parts = split_rows(rows, [port.shape for port in self._ports])
        feeds: dict[str, NDArray] = {
            port.name: part.reshape(-1, *port.shape[1:]).astype(port.dtype)
            for port, part in zip(self._ports, parts, strict=True)
        }
        try:
            return dict(zip(self._fetched, self._session.run(self._fetched, feeds), strict=True))
        except Exception as error:
            raise _create_runtime_error(error) from error

    def _run_batch(self, rows: NDArray[np.float32]) -> list[NDArray]:
        padded_rows = np.resize(rows, (self._ports[0].batch_size or len(rows), rows.shape[1]))
        return [
            result.reshape(len(padded_rows), -1)[: len(rows)] for result in self.fetch_tensors(padded_rows).values()
        ]


def _serialize_for_runtime(model: Any, outputs: Sequence[str]) -> bytes:
    """Serialize `model` with `outputs` as its outputs, and rewrite two exporter idioms that onnxruntime rejects."""
    import onnx

    model = copy.deepcopy(model)
    del model.graph.output[:]
    for name in outputs:  # untyped, because skl2onnx declares double for the float output of a tree ensemble
        model.graph.output.add().name = name
    for node in model.graph.node:  # PyTorch writes auto_pad=SAME with a dilation; use explicit pads
        attributes = decode_attributes(node) if node.op_type == "Conv" else {}
        mode = attributes.get("auto_pad", "")
        has_unit_strides = set(attributes.get("strides", ())) <= {1}
        if mode.startswith("SAME") and has_unit_strides and {"kernel_shape", "dilations"} <= attributes.keys():
            total = (np.array(attributes["kernel_shape"]) - 1) * attributes["dilations"]
            before = (total + (mode == "SAME_LOWER")) // 2
            pads = onnx.helper.make_attribute("pads", [*before, *(total - before)])
            next(attribute for attribute in node.attribute if attribute.name == "auto_pad").CopyFrom(pads)
    return model.SerializeToString()


def _create_runtime_error(error: Exception) -> OwcError:
    return OwcError(f"onnxruntime cannot run the model, so no export could be checked: {str(error).strip()}")
