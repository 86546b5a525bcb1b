"""The interpreter against the tflite-micro wheel."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from owc_embed.backends.tflite import serialize_tflite_model
from owc_embed.common.errors import UnsupportedError
from owc_embed.common.fixed_point import requantize
from owc_embed.importers.tflite import import_tflite
from owc_embed.importers.tflite.native import run_micro
from owc_embed.ir import ops
from owc_embed.ir.curves import get_fixed_output_quantization
from owc_embed.ir.graph import Tensor
from owc_embed.ir.layer_arithmetic import LayerArithmetic
from tests.drawn_layers import (
    KINDS,
    create_integer_rows,
    draw_integer_graph,
    finish_with_dequantize,
    run_integer_subgraph,
    start_with_quantize,
)
from tests.support import data_file, need_module

need_module("tflite_micro")
EVERY_VALUE = np.arange(-128, 128, dtype=np.int8)


def assert_equals_micro(graph, q):
    np.testing.assert_array_equal(run_integer_subgraph(graph, q), run_micro(serialize_tflite_model(graph)[0], q))


def create_random_tensor(random, shape=(), exponents=(-2.5, -1)):
    return Tensor(shape, "int8", float(np.float32(10 ** random.uniform(*exponents))), int(random.integers(-128, 128)))


@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data())
def test_drawn_layers_equal_tflite_micro_and_read_back(kind, data):
    graph = data.draw(draw_integer_graph([kind]))
    q = create_integer_rows(graph)
    assert_equals_micro(graph, q)
    np.testing.assert_array_equal(
        run_integer_subgraph(import_tflite(serialize_tflite_model(graph)[0]).model, q), run_integer_subgraph(graph, q)
    )


def test_large_dense_model_equals_tflite_micro():
    """A multiplier worked out in float32 changes about one of these rows in 200."""
    data = data_file("tflite/ad01_int8.tflite").read_bytes()
    q = np.random.default_rng(0).integers(-128, 128, (1500, 640), np.int8)
    np.testing.assert_array_equal(run_integer_subgraph(import_tflite(data).model, q), run_micro(data, q))


@pytest.mark.parametrize("kind", ["add", "subtract", "multiply"])
def test_binary_equals_tflite_micro_on_all_operands(kind, repeats=4):
    """A multiplier worked out in the wrong precision shows in about one pair in a million."""
    random = np.random.default_rng(0)
    for _ in range(repeats):
        builder = start_with_quantize(create_random_tensor(random, (256, 1)))
        other = builder.add(ops.Constant(EVERY_VALUE), like=create_random_tensor(random))
        builder.add(ops.Binary(kind), 1, other, like=create_random_tensor(random, exponents=(-1.5, -0.5)))
        assert_equals_micro(finish_with_dequantize(builder), EVERY_VALUE[None])


@pytest.mark.parametrize("kind", ["relu", "leaky_relu", "tanh", "sigmoid"])
def test_unary_equals_tflite_micro_on_all_inputs(kind, repeats=100):
    random = np.random.default_rng(0)
    op = ops.Unary(kind, 0.1)
    for _ in range(repeats):
        builder = start_with_quantize(create_random_tensor(random, (256,), (-4, 1.3)))
        builder.add(op, 1, like=get_fixed_output_quantization(op, "int8") or create_random_tensor(random))
        assert_equals_micro(finish_with_dequantize(builder), EVERY_VALUE[None])


def test_softmax_over_many_scales_and_sizes(repeats=40):
    random = np.random.default_rng(0)
    for _ in range(repeats):
        builder = start_with_quantize(
            create_random_tensor(random, (20, int(random.choice([1, 2, 3, 12, 400]))), (-4, 1))
        )
        builder.add(ops.Softmax(), 1, like=get_fixed_output_quantization(ops.Softmax(), "int8"))
        graph = finish_with_dequantize(builder)
        assert_equals_micro(graph, create_integer_rows(graph))


@pytest.mark.parametrize("scale_count", [1, 64])
def test_dense_multipliers_have_the_precision_of_tflite_micro(scale_count, repeats=10):
    random = np.random.default_rng(0)
    for _ in range(repeats):
        source = create_random_tensor(random, (2048, 4))
        scales = random.uniform(0.002, 0.004, scale_count).astype(np.float32)
        weights = random.integers(-127, 128, (64, 4))
        bias = random.integers(-999, 999, 64)
        builder = start_with_quantize(source)
        builder.add(ops.Dense(weights, bias, "none", scales), 1, like=Tensor((), "int8", source.scale))
        assert_equals_micro(finish_with_dequantize(builder), random.integers(-128, 128, (4, source.size), np.int8))


@pytest.mark.parametrize("op", [ops.Unary("tanh"), ops.Unary("sigmoid"), ops.Softmax()], ids=str)
@pytest.mark.parametrize("scale", [2**-20, 2**-12, 2**-7])
def test_int16_curves_are_within_5_lsb_of_float(op, scale):
    builder = start_with_quantize(Tensor((4,), "int16", scale))
    builder.add(op, 1, like=get_fixed_output_quantization(op, "int16"))
    q = np.random.default_rng(0).integers(-32768, 32768, (4000, 4)) >> np.arange(4000)[:, None] % 8
    assert (
        np.abs(run_integer_subgraph(finish_with_dequantize(builder), q) - op.evaluate_float(q * scale) * 2**15).max()
        < 5
    )


@pytest.mark.parametrize(
    ("source", "op", "scale"),
    [
        (
            Tensor((70_000,), "int8", 1.0, -128),
            ops.Dense(np.full((1, 70_000), 127), np.zeros(1, int), "none", np.ones(1)),
            1e6,
        ),
        (Tensor((40_000,), "int16"), ops.Mean((0,)), 1.0),
        (Tensor((200, 200, 1), "int16"), ops.Pool("average", ops.Window((200, 200))), 1.0),
        (Tensor((1,), "int8"), ops.Quantize(), 1e-8),
    ],
    ids=["dense", "mean", "pool", "requantize"],
)
def test_possible_accumulator_overflow_is_rejected(source, op, scale):
    builder = start_with_quantize(source)
    builder.add(op, 1, like=Tensor((), source.dtype, scale))
    with pytest.raises(UnsupportedError, match="32 bits"):
        run_integer_subgraph(finish_with_dequantize(builder), np.zeros((1, source.size), int))


@pytest.mark.parametrize("zero_point", [-128, 5])
def test_relu_requantization_equals_two_roundings(zero_point):
    generator = np.random.default_rng(0)
    shifts = np.arange(-31, 4).repeat(2)
    multipliers = np.where(np.arange(len(shifts)) % 2, 2**30, generator.integers(2**30, 2**31, len(shifts)))
    halves = np.arange(-8, 520)[:, None] << np.maximum(-shifts, 0)  # rounding ties for the multiplier 2^30
    sums = np.concatenate([halves - 2, halves - 1, halves]).clip(-(2**31) + 1, 2**31 - 1)
    arithmetic = LayerArithmetic(multipliers, shifts, np.abs(sums).max(axis=0), zero_point, 127)
    expected = (requantize(sums, multipliers, shifts) + zero_point).clip(zero_point, 127)
    actual = arithmetic.requantize_sums(sums, Tensor((len(shifts),), "int8", 1.0, zero_point))
    np.testing.assert_array_equal(actual, expected)
