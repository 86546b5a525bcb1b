"""Generates NAME.h and NAME.c from a tensor graph."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from owc_embed.backends.c.graph.float_math import select_constant_helpers
from owc_embed.backends.c.graph.kernel import Kernel, KernelOptions, Layer, Real
from owc_embed.backends.c.graph.lowering import NO_CODE_OPERATORS, lower_layer
from owc_embed.backends.c.graph.storage import Planner, Storage, plan_storage
from owc_embed.backends.c.graph.weighted import find_cycles_per_byte
from owc_embed.backends.c.model import render_model_files
from owc_embed.backends.c.options import CodegenOptions
from owc_embed.backends.templates import render_template
from owc_embed.ir import ops
from owc_embed.ir.graph import Graph, Tensor


@dataclass(frozen=True)
class KernelFunction:
    name: str
    layer: Layer
    kernel: Kernel
    body: str


@dataclass(frozen=True)
class Stage:
    """The body of one public function. Each of `calls` is (function name, arguments)."""

    source: Tensor
    result: Tensor
    calls: list[tuple[str, list[str]]]
    x: str  # where NAME_predict stores the source and the result
    y: str
    copy_from: str | None  # set if no call writes the result

    @property
    def unused(self) -> list[str]:
        """The function's parameters that no call uses."""
        taken = {argument for _, arguments in self.calls for argument in arguments}
        return ["x"] * ("x" not in taken) + ["work"] * all("work->" not in argument for argument in taken)


def describe_graph(graph: Graph, real: Real) -> str:
    integers = [node.output.dtype for node in graph.nodes if node.output.is_integer]
    layers = sum(not isinstance(node.op, NO_CODE_OPERATORS) for node in graph.nodes)
    arithmetic = integers[0] if integers else real
    return f"{layers:,} operator{'s' * (layers != 1)} with {count_weights(graph):,} weights, in {arithmetic}"


def count_weights(graph: Graph) -> int:
    total = 0
    for node in graph.nodes:
        match node.op:
            case ops.Weighted(weights=values) | ops.KernelSum(vectors=values) | ops.Neighbours(points=values):
                total += values.size
    return total


def generate_graph_c(
    graph: Graph, options: CodegenOptions, real: Real, plan: Planner, source_graph: Graph | None = None
) -> dict[str, str]:
    """Returns NAME.h and NAME.c by file name. Float tensors have the C type `real`; `plan` places the buffers.

    `source_graph` is `graph` before channels were removed from it. It sets the summary and the flash budget.
    """
    source_graph = source_graph or graph
    name = options.name
    kernel_options = KernelOptions(options.cpu, options.for_speed, real, count_weights(graph), graph.is_quantized)
    functions: dict[int, KernelFunction] = {}
    literals = [node.op.values for node in graph.nodes if isinstance(node.op, ops.Constant)]
    helpers = dict.fromkeys(
        render_template(helper, name) for helper in select_constant_helpers(kernel_options, *literals)
    )
    for tensor_id, layer in _create_layers(graph, kernel_options, count_weights(source_graph)).items():
        kernel = lower_layer(layer)
        values = {"layer": layer, "op": layer.op, "real": real, "options": options, **kernel.values}
        helpers.update(dict.fromkeys(render_template(helper, name, **values) for helper in kernel.helpers))
        function = f"{name}_{type(layer.op).__name__.lower()}{tensor_id}"
        functions[tensor_id] = KernelFunction(
            function, layer, kernel, render_template(kernel.template, name, **values).strip("\n")
        )

    last = len(graph.nodes)
    integer_tensor_ids = find_public_integer_tensors(graph)
    boundary_ids = [0, *(integer_tensor_ids or ()), last]
    kernels = {tensor_id: function.kernel for tensor_id, function in functions.items()}
    storage = plan_storage(graph, kernels, boundary_ids, (0, last) if real == "float" else (), real, plan)
    stages = [_build_stage(graph, name, functions, storage, *span, real) for span in pairwise(boundary_ids)]
    constants = {n: node for n, node in enumerate(graph.nodes, 1) if isinstance(node.op, ops.Constant)}
    inputs = graph.signature.inputs
    return render_model_files(
        "graph/source.c.j2",
        options,
        graph.signature,
        describe_graph(source_graph, real),
        storage.members,
        "graph/header.h.j2",
        graph=graph,
        real=real,
        helpers=helpers,
        functions=functions,
        constants=constants,
        owners=storage.owners,
        in_flash=constants.keys() - _find_pointer_inputs(graph, storage),
        stages=stages,
        quantized_stage=stages[1] if integer_tensor_ids else None,
        exposes_input_scale=bool(integer_tensor_ids)
        and all(isinstance(n.op, ops.Reshape) for n in graph.nodes[: boundary_ids[1] - 1]),
        exposes_output_scale=bool(integer_tensor_ids)
        and all(isinstance(n.op, ops.Reshape | ops.Dequantize) for n in graph.nodes[boundary_ids[-2] :]),
        required=np.flatnonzero([not column.accepts_missing for column in inputs]).tolist(),
        has_nonfinite_constants=_has_nonfinite_constants(graph),
        rejects_infinity=_should_reject_infinity(graph),
        limited=[
            (index, column) for index, column in enumerate(inputs) if column.only is not None or column.is_bounded
        ],
    )


def _create_layers(graph: Graph, options: KernelOptions, source_weight_count: int) -> dict[int, Layer]:
    """Returns the layers that need code, by the id of their output."""
    layers = {
        tensor_id: Layer(node.op, graph.get_input_tensors(node), node.output, options)
        for tensor_id, node in enumerate(graph.nodes, 1)
        if not isinstance(node.op, NO_CODE_OPERATORS)
    }
    options = replace(
        options, cycles_per_byte=find_cycles_per_byte(list(layers.values()), source_weight_count - options.n_weights)
    )
    return {tensor_id: replace(layer, options=options) for tensor_id, layer in layers.items()}


def find_public_integer_tensors(graph: Graph) -> tuple[int, int] | None:
    """Returns the ids of the input and output tensors of NAME_predict_int8 or NAME_predict_int16, if it exists."""
    tensor_ids = graph.find_quantized_subgraph()
    if tensor_ids is None or all(
        isinstance(node.op, NO_CODE_OPERATORS) for node in graph.nodes[tensor_ids[0] : tensor_ids[1]]
    ):
        return None
    return tensor_ids if graph.tensors[tensor_ids[0]].dtype == graph.tensors[tensor_ids[1]].dtype else None


def _find_pointer_inputs(graph: Graph, storage: Storage) -> set[int]:
    """Returns the tensors that a kernel may read through an unqualified pointer, which on AVR addresses only RAM."""
    nodes = (node for node in graph.nodes if not isinstance(node.op, ops.Binary | ops.Concatenate | ops.Reshape))
    return {storage.owners[source] for node in nodes for source in node.inputs}


def _should_reject_infinity(graph: Graph) -> bool:
    """Whether the NaN test of required inputs also rejects infinity, at no cost. Quantised graphs saturate it."""
    bounds = [(column.low, column.high) for column in graph.signature.inputs if not column.accepts_missing]
    return not graph.is_quantized and bool(np.isfinite(bounds).all())


def _has_nonfinite_constants(graph: Graph) -> bool:
    """Whether a kernel may read a constant NaN or infinity, which is undefined under -ffinite-math-only."""
    for node in graph.nodes:
        match node.op:
            case ops.Constant(values=values) | ops.Pad(value=values) | ops.Lookup(table=values):
                if not np.isfinite(values).all():
                    return True
    return False


def _build_stage(
    graph: Graph, name: str, functions: dict[int, KernelFunction], storage: Storage, first: int, last: int, real: Real
) -> Stage:
    source = graph.tensors[first]
    result = graph.tensors[last]
    owners = storage.owners

    def get_stored_pointer(tensor_id: int) -> str:
        return storage.pointers.get(owners[tensor_id], f"{name}_constant{owners[tensor_id]}")

    def get_argument(tensor_id: int) -> str:
        # The caller's floats are converted on the way in and out if the graph computes in double.
        if owners[tensor_id] == owners[first] and (source.is_integer or real == "float"):
            return "x"
        written = owners[last] in functions and (result.is_integer or real == "float")
        return "y" if owners[tensor_id] == owners[last] and written else get_stored_pointer(tensor_id)

    calls = [
        (function.name, [*map(get_argument, (*graph.nodes[n - 1].inputs, n)), *filter(None, [storage.scratch.get(n)])])
        for n, function in functions.items()
        if first < n <= last
    ]
    return Stage(
        source,
        result,
        calls,
        get_stored_pointer(first),
        get_stored_pointer(last),
        None if get_argument(last) == "y" else get_argument(last),
    )
