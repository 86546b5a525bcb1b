"""One program for each kind of C export, with inputs that unsafe compiler flags would get wrong.

Each defines `run_rows`, which maps rows of float32 to rows of float32. No expected value comes from the C.
"""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.components.transmitter.c_artifact import build_transmitter_artifact
from owc_embed.components.transmitter.self_test import generate_transmitter_self_test
from owc_embed.cpus import find_cpu
from owc_embed.ir import ops
from owc_embed.ir.graph import GraphBuilder, Tensor
from owc_embed.ir.interpreter import predict
from owc_embed.ir.signature import Input
from owc_embed.ofdm.link import load_link
from owc_embed.ofdm.packet.format import PacketFormat
from owc_embed.pipeline.artifact import Artifact
from owc_embed.tasks.allocation.c_code import generate_allocator_c
from owc_embed.tasks.allocation.channel.room import Room
from owc_embed.tasks.allocation.channel.sampling import draw_problems
from owc_embed.tasks.allocation.methods import cnn, compact
from owc_embed.tasks.allocation.methods.allocator import Allocator
from owc_embed.tasks.allocation.problem import Problems, Status
from owc_embed.tasks.allocation.self_test import render_allocator_self_test
from tests import float_graphs, forests, graphs, links
from tests.drawn_layers import finish_with_dequantize

DECLARATION = "void run_rows(const float *x, float *y, uint32_t row_count);"
_DRIVER = """
#include "{header}"
{declaration}
void run_rows(const float *x, float *y, uint32_t row_count)
{{
    for (; row_count--; x += {input_count}, y += {output_count}) {{
        {body}
    }}
}}
"""
_PREDICT = "static net_work work; net_predict(x, y, &work);"
_SPECIAL_VALUES = np.float32([np.nan, -np.nan, np.inf, -np.inf])


@dataclass(frozen=True)
class Program:
    sources: dict[str, str]
    rows: np.ndarray
    expected: np.ndarray
    rtol: float = 0.0
    atol: float = 0.0


def _create_program(sources, body, rows, expected, header="net.h", **tolerances):
    rows = np.ascontiguousarray(rows, np.float32)
    with np.errstate(over="ignore"):
        expected = np.asarray(expected, np.float32)
    driver = _DRIVER.format(
        header=header, declaration=DECLARATION, input_count=rows.shape[1], output_count=expected.shape[1], body=body
    )
    return Program({**sources, "driver.c": driver}, rows, expected, **tolerances)


def _create_forest(layout, cpu):
    """Ten inputs fill the registers of the Thumb-2 assembly. One is required and one is bounded."""
    generator = np.random.default_rng(0)
    pools = [
        forests.create_threshold_pool(kind, generator, 20)
        for kind in [*forests.THRESHOLD_DISTRIBUTIONS, "normal", "normal"]
    ]
    inputs = [Input(f"x{index}") for index in range(len(pools))]
    inputs[-1] = replace(inputs[-1], accepts_missing=False)
    inputs[1] = replace(inputs[1], low=-1.0)
    trees = [
        forests.create_random_tree(
            generator, pools, 25, lambda count: generator.normal(size=count), index % 3, index // 3 / 4
        )
        for index in range(6)
    ]
    forest = forests.make_forest(inputs, trees, (0, 0, 0), "softmax", ("a", "b", "c"))
    code = forests.GeneratedForest(forest, layout, cpu, "net")
    rows = forests.create_edge_case_rows(forest, 200)
    if layout == "batch":  # its caller validates the rows
        rows = rows[~forests.find_invalid_rows(forest.signature, rows)]
    expected = forest.predict(rows)
    expected[forests.find_invalid_rows(forest.signature, rows)] = np.nan
    return _create_program(code.files, _PREDICT, rows, expected, atol=1e-4)


def _create_graph_program(graph, rows, cpu, real="float", **tolerances):
    rows = np.float32(rows)
    with np.errstate(all="ignore"):
        expected = predict(graph, rows, np.float32 if graph.is_quantized else np.float64)
    expected[forests.find_invalid_rows(graph.signature, rows)] = np.nan
    return _create_program(graphs.generate_sources(graph, cpu, real).sources, _PREDICT, rows, expected, **tolerances)


def _create_special_values(real, cpu):
    """Input 0 takes NaN, infinity and every magnitude. Inputs 1 to 3 are validated."""
    builder = GraphBuilder(Tensor((4,)))
    value = builder.add(ops.Gather((0,)), 0)
    scaled = builder.add(ops.Affine(np.float64([1]), np.float64([0.5]), np.zeros(1)), value)
    functions = ("tanh", "sigmoid", "exp", "expm1", "relu", "relu6", "leaky_relu")
    steps = [
        *(ops.Unary(function, 0.1) for function in functions),
        ops.Impute(np.float64([np.nan]), np.float64([2.5])),
        ops.Impute(np.float64([-7]), np.float64([2.5])),
        ops.Lookup(np.float32([0, -7]), np.float64([[1], [np.inf], [np.nan], [4]])),
        ops.Dense(np.float64([[1], [-1]]), np.zeros(2), "relu1"),
    ]
    results = [builder.add(step, value) for step in steps]
    results.append(builder.add(ops.Impute(np.float64([np.nan]), np.float64([3])), scaled))
    padded = builder.add(ops.Pad(((1, 1),), -np.inf), value)
    pooled = builder.add(ops.Pool("max", ops.Window((3, 1))), builder.add(ops.Reshape((3, 1, 1)), padded))
    results.append(builder.add(ops.Reshape((1,)), pooled))
    masked = builder.add(ops.Binary("add"), results[0], builder.add(ops.Constant(np.float64([-np.inf, 1, 0]))))
    results.append(builder.add(ops.Softmax(), masked))
    builder.add(ops.Concatenate(0), *results)
    graph = float_graphs.finish_graph(builder)
    inputs = (Input("any"), Input("required", None, False), Input("bounded", low=0.0), Input("listed", only=(0.0, 2.0)))
    graph = replace(graph, signature=replace(graph.signature, inputs=inputs))

    magnitudes = np.float32([0, 1e-20, 1e-4, 0.3, 1.7, 7, 8.9, 15, 33.3, 61.7, 80.1, 200, 3e38])
    rows = [[value, 0, 0, 0] for value in (*magnitudes, *-magnitudes, *_SPECIAL_VALUES)]
    rows += [[1, np.nan, 0, 0], *([1, 0, value, 0] for value in (-1, *_SPECIAL_VALUES))]
    rows += [[1, 0, 0, value] for value in (1, 2, *_SPECIAL_VALUES)]
    return _create_graph_program(graph, rows, cpu, real, rtol=5e-7, atol=1e-37)


def _create_ordered_arithmetic(cpu):
    """Reassociation makes an error of 1e-5 in the compensated sum, and of 1e-2 in the centred input."""
    generator = np.random.default_rng(0)
    term_count = 3001
    builder = GraphBuilder(Tensor((3,)))
    centred = builder.add(ops.Affine(np.full(3, 1e6 + 0.03), np.full(3, 0.3), np.full(3, 0.01)), 0)
    steps = [
        ops.Dense(*float_graphs.create_weights(generator, 15, 3)),
        *float_graphs.create_tabular_operators(generator, 3)[1::5],
    ]
    results = [centred, *(builder.add(step, centred) for step in steps)]
    terms = builder.add(ops.Pad(((0, term_count - 3),), 10.1), centred)
    results.append(builder.add(ops.Reshape((1,)), builder.add(ops.Mean((0,)), terms)))
    builder.add(ops.Concatenate(0), *results)
    return _create_graph_program(
        float_graphs.finish_graph(builder), 1e6 + generator.normal(size=(3, 3)), cpu, atol=4e-6
    )


def _create_integer_network(dtype, cpu):
    """Layers with whole and partial tiles, in each weight layout."""
    generator = np.random.default_rng(0)
    source = Tensor((4, 3, 8), dtype, float(np.float32(0.0137)), 7 * (dtype == "int8"))
    builder = GraphBuilder(Tensor(source.shape))
    last = builder.add(ops.Quantize(), 0, like=source)
    window = ops.Window((3, 3), padding=((1, 1), (1, 1)))
    layers = [
        (ops.Conv, (6, 1, 1, 8), {"window": ops.Window((1, 1))}),
        (ops.Conv, (9, 3, 3, 6), {"window": window}),
        (ops.Depthwise, (9, 3, 3), {"window": window}),
        (ops.Dense, (70, 9), {}),
        (ops.Dense, (7, 70), {}),
    ]
    for index, (operator, shape, options) in enumerate(layers):
        weights = generator.integers(-127, 128, shape)
        weights.flat[0] = -128 if index == 4 else 127
        scales = np.float32(generator.uniform(1, 2, shape[0]) / 127 / weights[0].size ** 0.5)
        bias = generator.integers(-999, 999, shape[0])
        last = builder.add(operator(weights, bias, ("none", "relu")[index % 2], scales, **options), last, like=source)
    return _create_graph_program(finish_with_dequantize(builder), generator.normal(size=(3, source.size)), cpu)


def _create_quantizer(cpu):
    """Inputs on and beside the rounding ties, where a reciprocal or a fused multiply-add changes the integer."""
    tensor = Tensor((8,), "int8", float(np.float32(0.0137)), 7)
    builder = GraphBuilder(Tensor(tensor.shape))
    scaled = builder.add(ops.Affine(np.zeros(8), np.full(8, 0.3), np.full(8, 0.7)), 0)
    builder.add(ops.Dequantize(), builder.add(ops.Quantize(), scaled, like=tensor))
    ties = np.float32(((np.arange(-128, 128) + 0.5) * tensor.scale - 0.7) / 0.3)
    values = [ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), _SPECIAL_VALUES, [3e38, -3e38, 0, 1]]
    return _create_graph_program(float_graphs.finish_graph(builder), np.concatenate(values).reshape(-1, 8), cpu)


def _create_transmitter(is_adaptive, cpu):
    if is_adaptive:
        config = links.add_random_rule(links.create_config(fft=64, qam=[16, 4], count_clipped=True), "linear", 1)
    else:
        config = links.create_config(fft=512, qam=16, pilots="8-200/16", unused="1-4", count_clipped=True)
    return _create_transmitter_program(config, cpu)


def _create_packet_transmitter(cpu):
    link = load_link({"fft": 64, "qam": 64, "packet": {"fec": ["conv-3/4", "rs-255-239", "none"], "max_bytes": 250}})
    return _create_transmitter_program(link.transmitter, cpu, PacketFormat.from_link(link))


def _create_transmitter_program(config, cpu, packet_format=None):
    options = CodegenOptions("net", find_cpu(cpu))
    export = build_transmitter_artifact(config, options, packet_format)
    sources = export.sources | generate_transmitter_self_test(config, export, options, packet_format)
    return _create_program(sources, "*y = (float)net_self_test();", [[0]], [[0]], "net_self_test.h")


def _create_allocator(method, _cpu):
    """Outputs: the status, the self-test's result, and the shares. Its last vector is wrong, and must fail."""
    generator = np.random.default_rng(0)
    user_count = 3
    point_count = {"compact": 18, "cnn": 6}[method]
    weights = {"compact": compact, "cnn": cnn}[method].initialize_weights(generator)
    allocator = Allocator(method, point_count, 2, {key: np.float32(values) for key, values in weights.items()})
    rooms = draw_problems(Room(columns=point_count, rows=1, count=user_count), 2, generator).astype(np.float32)
    shares = allocator.allocate(rooms.astype(float), 2)[0]
    self_test_shares = shares + np.reshape([0, 0.01], (2, 1, 1))
    artifact = Artifact("net", "allocator", "", {}, None, {})
    self_test = render_allocator_self_test(
        artifact, CodegenOptions("net"), [2, 2], rooms.to_rows(), self_test_shares, 2e-4
    )

    rows = rooms.to_rows()[[0, 1, 0, 0, 0, 0]]
    rows[2:, 1] = _SPECIAL_VALUES
    statuses = Problems.from_rows(rows, point_count).compute_status()
    assert list(statuses) == [Status.OK] * 2 + [Status.BAD_INPUT] * 4
    expected = np.zeros((len(rows), 2 + shares[0].size))
    expected[:, 0] = statuses
    expected[0, 1] = 2
    expected[:2, 2:] = shares.reshape(2, -1)
    body = f"""
        static net_work work;
        static int is_tested;
        const float *rest = x + {user_count * point_count};
        const net_request request = {{{user_count}, x, rest, rest + 3, rest + 6, rest + 9}};
        y[0] = (float)net_allocate(&request, 2, y + 2, &work);
        y[1] = (float)(is_tested++ ? 0 : net_self_test());"""
    sources = generate_allocator_c(allocator, CodegenOptions("net")) | self_test
    return _create_program(sources, body, rows, expected, "net_self_test.h", atol=2e-4)


PROGRAM_FACTORIES = {
    **{f"forest_{layout}": partial(_create_forest, layout) for layout in forests.LAYOUTS},
    "float_special_values": partial(_create_special_values, "float"),
    "double_special_values": partial(_create_special_values, "double"),
    "ordered_arithmetic": _create_ordered_arithmetic,
    "quantizer": _create_quantizer,
    "int8": partial(_create_integer_network, "int8"),
    "int16": partial(_create_integer_network, "int16"),
    "transmitter": partial(_create_transmitter, False),
    "adaptive_transmitter": partial(_create_transmitter, True),
    "packet_transmitter": _create_packet_transmitter,
    "compact_allocator": partial(_create_allocator, "compact"),
    "cnn_allocator": partial(_create_allocator, "cnn"),
}


@cache
def get_program(kind, cpu):
    """The program of that `kind`, tuned for the CPU named `cpu`."""
    return PROGRAM_FACTORIES[kind](cpu)
