"""The graph inputs and outputs, synthetic rows and error context that the Keras and ONNX importers share."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, UnsupportedError
from owc_embed.importers.naming import create_output_names
from owc_embed.importers.networks.layout import LayoutBuilder, View
from owc_embed.ir import ops
from owc_embed.ir.graph import Graph
from owc_embed.ir.signature import Input, Label, Signature, TensorSpan

_MAX_SYNTHETIC_ROWS = 256
_MAX_SYNTHETIC_VALUES = 1 << 18


def create_builder(shapes: Sequence[tuple[int, ...]]) -> tuple[LayoutBuilder, list[View]]:
    """Return a builder and a view of each input.

    `shapes` are for a batch of one, and the row concatenates the inputs.
    """
    end_offsets = np.cumsum([math.prod(shape) for shape in shapes])
    builder = LayoutBuilder(
        shapes[0][1:] if len(shapes) == 1 and shapes[0][0] == 1 < len(shapes[0]) else (int(end_offsets[-1]),)
    )
    parts = np.split(builder.create_view(0).index.ravel(), end_offsets[:-1])
    return builder, [View(0, part.reshape(shape)) for part, shape in zip(parts, shapes, strict=True)]


def split_rows(rows: NDArray, shapes: Sequence[tuple[int, ...]]) -> list[NDArray]:
    """Split `rows` into one array of shape (rows, *shape) for each of `shapes`."""
    parts = np.split(rows, np.cumsum([math.prod(shape) for shape in shapes])[:-1], axis=1)
    return [part.reshape(len(rows), *shape) for part, shape in zip(parts, shapes, strict=True)]


def finish_graph(builder: LayoutBuilder, outputs: Sequence[View], labels: tuple[Label, ...] | None = None) -> Graph:
    """Return the graph whose output concatenates `outputs`.

    Without `labels`, a graph that ends in a softmax over a vector is a classifier with the labels 0, 1, ...
    """
    joined = builder.add_concatenation([view.reshape([-1]) for view in outputs], 0)
    size = joined.index.size
    output = builder.resolve_view(
        joined.reshape(builder.graph[joined.tensor_id].shape) if _is_in_storage_order(builder, joined) else joined
    )
    output = output or builder.graph.add(ops.Reshape((size,)), 0)
    last_node = builder.graph.nodes[output - 1]
    if labels is None and isinstance(last_node.op, ops.Softmax) and last_node.output.shape[-1] == size > 1:
        labels = tuple(range(size))
    inputs = tuple(Input(f"x{index}", accepts_missing=False) for index in range(builder.graph.input.size))
    signature = Signature(inputs, create_output_names(size, labels), labels, named=False)
    graph = builder.graph.finish(signature, output)
    for node in graph.nodes:
        parameters = [value for value in vars(node.op).values() if isinstance(value, np.ndarray)]
        if not isinstance(node.op, ops.Impute) and not all(np.isfinite(value).all() for value in parameters):
            raise OwcError("The model has a weight that is NaN or infinite. Train it again.")
    return graph


def locate_tensors(names: Sequence[str], views: Sequence[View]) -> tuple[TensorSpan, ...]:
    """Return the span of each of `views` in the row that concatenates them, or no span for a single tensor."""
    offsets = accumulate((view.index.size for view in views), initial=0)
    spans = tuple(
        TensorSpan(name, offset, view.shape[1:] if view.shape[:1] == (1,) else view.shape)
        for name, offset, view in zip(names, offsets, views, strict=False)
    )
    return spans if len(spans) > 1 else ()


def is_batch_invariant(batch_outputs: NDArray, single_outputs: NDArray) -> bool:
    """Whether the outputs for rows run as one batch equal those for the same rows run singly.

    The tolerance is wide because runtimes sum in an order that depends on the batch size.
    """
    magnitude = np.abs(single_outputs[np.isfinite(single_outputs)]).max(initial=0)
    return batch_outputs.shape == single_outputs.shape and np.allclose(
        batch_outputs, single_outputs, rtol=0, atol=1e-2 * magnitude + 1e-6, equal_nan=True
    )


def generate_synthetic_rows(graph: Graph) -> NDArray[np.float32]:
    """Return rows that are standard normal after the affine operators at the input of `graph`."""
    size = graph.input.size
    rows = np.random.default_rng(0).normal(
        size=(int(np.clip(_MAX_SYNTHETIC_VALUES // size, 16, _MAX_SYNTHETIC_ROWS)), size)
    )
    # Input indices of each tensor that only reorders the input.
    sources = {0: np.arange(size).reshape(graph.input.shape)}
    for tensor_id, node in enumerate(graph.nodes, 1):
        if (source := sources.get(node.inputs[0]) if node.inputs else None) is None:
            continue
        match node.op:
            case ops.Reshape() | ops.Impute():
                sources[tensor_id] = source.reshape(node.output.shape)
            case ops.Transpose(order=order):
                sources[tensor_id] = source.transpose(order)
            case ops.Gather(indices=indices):
                sources[tensor_id] = source[..., list(indices)]
            case ops.Affine(centre=center, scale=scale, offset=offset) if scale.all():
                rows[:, source] = (rows[:, source] - offset) / scale + center
    return rows.astype(np.float32)


@contextmanager
def attach_error_context(subject: str) -> Iterator[None]:
    """Prefix the reason in an UnsupportedError with `subject`, which names a layer or operator."""
    try:
        yield
    except UnsupportedError as error:
        reason = str(error).rstrip(".")
        raise UnsupportedError(f"{subject} cannot be exported: {reason[:1].lower()}{reason[1:]}.") from None


def _is_in_storage_order(builder: LayoutBuilder, view: View) -> bool:
    return np.array_equal(view.index, np.arange(builder.graph[view.tensor_id].size))
