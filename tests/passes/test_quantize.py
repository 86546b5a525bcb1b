from dataclasses import replace

import numpy as np
import pytest

from owc_embed.backends.tflite import serialize_tflite_model
from owc_embed.common.errors import OwcError, UnsupportedError
from owc_embed.ir import ops
from owc_embed.ir.graph import GraphBuilder, Tensor
from owc_embed.ir.interpreter import predict
from owc_embed.ir.layer_arithmetic import compute_layer_arithmetic
from owc_embed.ir.stability import find_unstable_rows
from owc_embed.passes.flow import quantize_graph
from owc_embed.passes.simplify import simplify_graph
from tests.drawn_layers import finish_with_dequantize
from tests.float_networks import build_cnn, build_unevenly_scaled_mlp, create_dense_layer
from tests.graphs import run_c
from tests.support import need_module

BOUNDS = {"int8": 0.03, "int16": 0.001}  # root-mean-square error, as a fraction of each output's standard deviation


def compute_loss(graph, quantized, rows):
    exact = predict(graph, rows)
    return (np.sqrt(np.mean((predict(quantized, rows, np.float32) - exact) ** 2, axis=0)) / exact.std(axis=0)).max()


def list_operator_names(graph):
    return [type(node.op).__name__ for node in graph.nodes]


@pytest.mark.parametrize("dtype", BOUNDS)
def test_inputs_and_outputs_of_very_different_sizes_each_use_all_levels(dtype):
    graph, rows = build_unevenly_scaled_mlp()
    quantized = quantize_graph(simplify_graph(graph), rows, dtype)
    assert list_operator_names(quantized) == ["Affine", "Quantize", "Dense", "Dense", "Dense", "Dequantize", "Affine"]
    assert compute_loss(graph, quantized, rows) < BOUNDS[dtype]
    np.testing.assert_allclose(run_c(quantized, rows[:50]), predict(quantized, rows[:50], np.float32), rtol=1e-6)


@pytest.mark.parametrize("dtype", BOUNDS)
def test_a_cnn_with_every_operator(dtype):
    graph, rows = build_cnn()
    quantized = quantize_graph(graph, rows, dtype)
    assert quantized.find_quantized_subgraph() == (1, len(quantized.nodes) - 1)
    assert compute_loss(graph, quantized, rows) < 4 * BOUNDS[dtype]
    np.testing.assert_array_equal(run_c(quantized, rows[:50]), predict(quantized, rows[:50], np.float32))


def test_int16_weights_are_as_fine_as_the_accumulator_allows():
    graph, rows = build_unevenly_scaled_mlp()
    quantized = quantize_graph(graph, rows, "int16")
    node = [node for node in quantized.nodes if isinstance(node.op, ops.Dense)][1]
    sums = compute_layer_arithmetic(node.op, quantized.get_input_tensors(node)[0], node.output).largest_sums
    assert 0.9 * 2**30 < sums.min() <= sums.max() < 2**30


@pytest.mark.parametrize("dtype", BOUNDS)
def test_dead_channels_and_constant_inputs_and_outputs(dtype):
    random = np.random.default_rng(0)
    hidden = create_dense_layer(random, 3, 8, "relu")
    last = create_dense_layer(random, 8, 3)
    hidden.weights[:2] = 0
    hidden.bias[:3] = [0, 0.7, -99]
    last.weights[2] = 0
    builder = GraphBuilder(Tensor((3,)))
    dead = builder.add(replace(create_dense_layer(random, 3, 8, "relu"), bias=np.full(8, -1e3)), 0)
    builder.add(last, builder.add(ops.Binary("add"), builder.add(hidden, 0), dead))
    graph = finish_with_dequantize(builder)
    rows = (random.normal(size=(400, 3)) * [1, 9, 0] + [0, 0, 4]).astype(np.float32)
    exact = predict(graph, rows)
    outputs = run_c(quantize_graph(graph, rows, dtype), rows)
    assert np.abs(outputs - exact).max() < BOUNDS[dtype] * np.ptp(exact)
    rows[:] = rows[0]
    np.testing.assert_allclose(run_c(quantize_graph(graph, rows, dtype), rows[:1]), exact[:1], atol=0.05)


def test_discrete_inputs_avoid_rounding_ties():
    random = np.random.default_rng(0)
    builder = GraphBuilder(Tensor((2,)))
    builder.add(
        create_dense_layer(random, 4, 1), builder.add(ops.Monomials(np.array([[0, 0], [1, 0], [0, 1], [0, 2]])), 0)
    )
    rows = random.integers(0, [3, 21], (100, 2)).astype(np.float32)
    assert not find_unstable_rows(quantize_graph(finish_with_dequantize(builder), rows, "int8"), rows).any()


def test_preprocessing_and_links_stay_in_float():
    random = np.random.default_rng(0)
    builder = GraphBuilder(Tensor((2,)))
    filled = builder.add(ops.Impute(np.full(2, np.nan), np.array([1.0, 2.0])), 0)
    builder.add(
        ops.Unary("exp"),
        builder.add(
            create_dense_layer(random, 3, 1), builder.add(ops.Monomials(np.array([[1, 0], [0, 1], [1, 1]])), filled)
        ),
    )
    graph = finish_with_dequantize(builder)
    rows = random.uniform(0, 2, (300, 2)).astype(np.float32)
    rows[::7, 0] = np.nan
    rows[3] = np.inf
    quantized = quantize_graph(graph, rows, "int8")
    assert (
        list_operator_names(quantized)[:2] == ["Impute", "Monomials"] and list_operator_names(quantized)[-1] == "Unary"
    )
    assert compute_loss(graph, quantized, rows[4:]) < 0.03
    need_module("ai_edge_litert")
    with pytest.raises(UnsupportedError, match="polynomial features"):
        serialize_tflite_model(quantized)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([ops.KernelSum("rbf", np.ones((1, 2)), np.ones(1), np.ones((1, 1)), np.ones(1))], "kernel model"),
        ([ops.Neighbours(np.ones((1, 2)), np.ones((1, 1)), 1)], "nearest-neighbours"),
        ([ops.Dense(np.eye(2), np.ones(2)), ops.Unary("log"), ops.Dense(np.eye(2), np.ones(2))], "log"),
        ([ops.Unary("tanh")], "no dense"),
        ([ops.Dense(np.eye(2), np.full(2, np.inf))], "finite"),
    ],
)
def test_unsupported_graph_is_rejected(steps, message):
    builder = GraphBuilder(Tensor((2,)))
    for tensor_id, op in enumerate(steps):
        builder.add(op, tensor_id)
    with pytest.raises(OwcError, match=message):
        quantize_graph(finish_with_dequantize(builder), np.ones((4, 2), np.float32), "int8")
