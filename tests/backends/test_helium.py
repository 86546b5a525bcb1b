"""The Helium kernels, run in QEMU, give the results of the NumPy interpreter with each compiler."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from owc_embed.common.errors import UnsupportedError
from owc_embed.cpus import find_cpu
from owc_embed.ir import ops
from owc_embed.ir.graph import GraphBuilder, Tensor
from owc_embed.ir.interpreter import predict
from owc_embed.toolchain.compilers import cross_compiler
from tests.artifacts import create_emulated_runner
from tests.c_quality import assert_c_style
from tests.drawn_layers import (
    activations,
    create_integer_rows,
    draw_quantization,
    draw_window,
    finish_with_dequantize,
    run_integer_subgraph,
    start_with_quantize,
)
from tests.graphs import generate_sources, run_c, run_c_integers
from tests.helium import HELIUM_CPU, assert_no_warnings, compilers

LAYER_KINDS = ("dense", "flat_dense", "conv", "conv", "depthwise", "depthwise")


@st.composite
def draw_layer(draw, kind, source, random):
    """Returns an operator with the full range of int8 weights, and the quantisation of its output."""
    channels = source.shape[-1]
    output_count = draw(st.sampled_from([14, *range(1, 10)]))
    extra = {} if "dense" in kind else {"window": draw(draw_window(source.shape, False))}
    if kind == "depthwise":
        shape = (channels * draw(st.sampled_from([1, 1, 2, 5])), *extra["window"].size)
    else:
        shape = (output_count, *(extra["window"].size if extra else ()), channels)
    term_count = math.prod(shape[1:])
    # Small weights need a multiplier above 1, and so a left shift.
    limits = random.choice(draw(st.sampled_from([[128], [128], [1, 128]])), shape[0] if draw(st.booleans()) else 1)
    column = limits.reshape(-1, *[1] * (len(shape) - 1))
    weights = random.integers(-column, np.maximum(column, 2), shape).astype(np.int8)
    biases = (random.uniform(-40, 40, shape[0]) * limits * term_count**0.5).astype(np.int64)
    scales = (random.uniform(0.5, 2, len(limits)) / limits).astype(np.float32)
    op_type = {"conv": ops.Conv, "depthwise": ops.Depthwise}.get(kind, ops.Dense)
    op = op_type(weights, biases, draw(activations), scales, **extra)
    return op, draw(draw_quantization("int8", source.scale * term_count**0.5))


@st.composite
def draw_parallel_layers(draw):
    """Draws several layers on one input, so that one compile tests them all."""
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    channels = draw(st.sampled_from([19, 1, 3, 8, 16, 64]) | st.integers(1, 70))
    shape = (*(draw(st.sampled_from([size, *range(1, 8)])) for size in (6, 5)), channels)
    source = replace(draw(draw_quantization("int8")), shape=shape)
    builder = start_with_quantize(source)
    parts = []
    for kind in LAYER_KINDS:
        input_id = builder.add(ops.Reshape((source.size,) if kind == "flat_dense" else shape), 1)
        op, like = draw(draw_layer(kind, builder[input_id], random))
        output_id = builder.add(op, input_id, like=like)
        parts.append(builder.add(ops.Reshape((builder[output_id].size,)), output_id, like=source))
    builder.add(ops.Concatenate(0), *parts)
    graph = finish_with_dequantize(builder)
    try:
        run_integer_subgraph(graph, create_integer_rows(graph, 3))
    except UnsupportedError:
        assume(False)
    return graph


def create_mobile_network():
    """A convolution from a patch, then depthwise layers that overwrite their input, between dense layers."""
    random = np.random.default_rng(0)
    window = ops.Window((3, 3), padding=((1, 1), (1, 1)))
    builder = start_with_quantize(Tensor((7, 6, 3), "int8", 1.0, 7))
    layers = [
        (ops.Conv, (21, 3, 3, 3), {"window": window}),
        (ops.Depthwise, (21, 3, 3), {"window": window}),
        (ops.Depthwise, (42, 3, 3), {"window": window}),
        (ops.Conv, (10, 3, 3, 42), {"window": window}),
        (ops.Dense, (3, 10), {}),
    ]
    for tensor_id, (op_type, shape, extra) in enumerate(layers, 1):
        scales = (random.uniform(1, 2, shape[0]) / 127 / math.prod(shape[1:]) ** 0.5).astype(np.float32)
        op = op_type(random.integers(-127, 128, shape), random.integers(-999, 999, shape[0]), "none", scales, **extra)
        builder.add(op, tensor_id, like=builder[tensor_id])
    return finish_with_dequantize(builder)


def create_float_layer(input_count, output_count, weight_scale=1.0):
    random = np.random.default_rng(0)
    weights = (random.normal(size=(output_count, input_count)) * weight_scale).astype(np.float32)
    builder = GraphBuilder(Tensor((input_count,)))
    builder.add(ops.Dense(weights, random.normal(size=output_count).astype(np.float32), "none"), 0)
    return finish_with_dequantize(builder)


@compilers
@settings(max_examples=settings().max_examples // 5, phases=[Phase.generate])
@given(data=st.data(), for_speed=st.sampled_from([True, True, False]))
def test_int8_layers_equal_the_interpreter(compiler, data, for_speed):
    graph = data.draw(draw_parallel_layers())
    rows = create_integer_rows(graph, 6)
    actual = run_c_integers(graph, rows, HELIUM_CPU, for_speed, compiler)
    np.testing.assert_array_equal(actual, run_integer_subgraph(graph, rows))


@pytest.mark.parametrize(
    ("cpu_name", "compiler", "flags"),
    [
        ("cortex-m85", "bundled", ["-Os"]),
        (HELIUM_CPU, "arm-none-eabi-gcc", ["-O3"]),
        (HELIUM_CPU, "arm-none-eabi-gcc", ["-Og", "-fno-omit-frame-pointer", "-fPIC"]),
        (HELIUM_CPU, "arm-none-eabi-gcc", ["-O0"]),
        ("cortex-m0plus", None, []),
    ],
)
def test_a_file_tuned_for_helium_is_bit_exact_in_other_builds(cpu_name, compiler, flags):
    graph = create_mobile_network()
    cpu = find_cpu(cpu_name)
    rows = create_integer_rows(graph, 6).astype(np.float32)
    runner = create_emulated_runner(generate_sources(graph, HELIUM_CPU), cpu, cross_compiler(cpu, compiler), flags)
    np.testing.assert_array_equal(runner.run(rows).outputs, predict(graph, rows, np.float32))


@compilers
@pytest.mark.parametrize("input_count", [3, 1500])
def test_float_dense_equals_the_interpreter_to_rounding(compiler, input_count):
    graph = create_float_layer(input_count, 23)
    rows = np.random.default_rng(1).normal(size=(3, input_count)).astype(np.float32)
    expected = predict(graph, rows, np.float64)
    actual = run_c(graph, rows, HELIUM_CPU, compiler=compiler)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-6 * np.abs(expected).max())


def test_subnormal_inputs_are_not_flushed_where_large_weights_make_them_significant():
    graph = create_float_layer(5, 8, weight_scale=3e37)
    rows = np.full((1, 5), 1e-38, np.float32)
    np.testing.assert_allclose(run_c(graph, rows, HELIUM_CPU), predict(graph, rows, np.float64), rtol=0, atol=1e-6)


@pytest.mark.parametrize("graph", [create_mobile_network(), create_float_layer(9, 13)], ids=["int8", "float"])
def test_only_a_file_tuned_for_helium_has_it_and_compiles_without_warnings(tmp_path, graph):
    sources = generate_sources(graph, HELIUM_CPU).sources
    assert "arm_mve.h" in sources["net.c"]
    assert "arm_mve.h" not in generate_sources(graph, "cortex-m33").sources["net.c"]
    assert_c_style(sources)
    assert_no_warnings(tmp_path, sources, "net.c")
