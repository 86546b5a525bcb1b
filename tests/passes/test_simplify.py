import numpy as np
import pytest
from hypothesis import given, settings

from owc_embed.ir import ops
from owc_embed.ir.graph import GraphBuilder, Tensor
from owc_embed.ir.interpreter import predict
from owc_embed.passes.simplify import simplify_graph
from tests.float_graphs import build_chain, create_affine, create_rows, create_weights, draw_graph, finish_graph

RNG = np.random.default_rng(0)
UNPADDED = ops.Window((2, 2))
PADDED = ops.Window((3, 3), padding=((1, 1), (1, 1)))
RELU = ops.Unary("relu")
FLATTEN = ops.Reshape((24,))
IMAGE = (4, 3, 2)


def create_dense(outputs, inputs, activation="none"):
    return ops.Dense(*create_weights(RNG, outputs, inputs), activation)


def create_conv(window):
    return ops.Conv(*create_weights(RNG, 3, *window.size, 2), window=window)


def create_scaler(channels, mean=1.0):
    return ops.Affine(np.full(channels, mean), RNG.uniform(0.5, 2, channels), np.zeros(channels))


def simplify_and_verify(graph):
    """Asserts that simplification preserves the outputs, and returns the names of the remaining operators."""
    simple = simplify_graph(graph)
    rows = create_rows(graph)
    np.testing.assert_allclose(predict(simple, rows), predict(graph, rows), rtol=1e-9, atol=1e-9)
    assert simple.tensors[-1].shape == graph.tensors[-1].shape
    return " ".join(type(node.op).__name__ for node in simple.nodes)


@settings(max_examples=4 * settings().max_examples)
@given(draw_graph())
def test_simplification_preserves_outputs(graph):
    simplify_and_verify(graph)


@pytest.mark.parametrize(
    ("shape", "steps", "expected_operators"),
    [
        (
            (3,),
            [
                create_scaler(3),
                create_dense(5, 3),
                create_affine(RNG, 5),
                RELU,
                create_scaler(5),
                create_dense(1, 5),
                create_affine(RNG, 1),
            ],
            "Dense Dense",
        ),
        ((3,), [create_affine(RNG, 3), create_affine(RNG, 3)], "Affine"),
        ((3,), [create_scaler(3, mean=1e6), create_dense(2, 3)], "Affine Dense"),
        ((3,), [create_dense(9, 3), create_dense(2, 9, "relu")], "Dense"),
        ((9,), [create_dense(1, 9), create_dense(9, 1)], "Dense Dense"),
        ((3,), [create_dense(2, 3, "relu"), create_affine(RNG, 2)], "Dense Affine"),
        ((3,), [ops.Gather((2, 0, 1, 0)), create_dense(5, 4, "relu"), ops.Gather((4, 1))], "Dense"),
        ((3,), [ops.Gather((2, 0)), create_dense(5, 2)], "Gather Dense"),
        ((3,), [ops.Affine(np.zeros(3), np.full(3, 1e-38), np.zeros(3)), create_dense(2, 3)], "Affine Dense"),
        (
            IMAGE,
            [create_scaler(2), create_conv(UNPADDED), create_affine(RNG, 3), ops.Reshape((18,)), RELU],
            "Conv Reshape",
        ),
        (
            IMAGE,
            [create_scaler(2), ops.Depthwise(*create_weights(RNG, 4, 2, 2), window=UNPADDED), create_affine(RNG, 4)],
            "Depthwise",
        ),
        (IMAGE, [create_affine(RNG, 2), create_conv(PADDED)], "Affine Conv"),
        (IMAGE, [create_scaler(2, mean=0.0), create_conv(PADDED), create_dense(2, 3)], "Conv"),
        (IMAGE, [ops.Pad(((1, 0), (0, 1), (0, 0))), create_conv(UNPADDED)], "Conv"),
        (IMAGE, [create_scaler(2), ops.Pad(((1, 0), (0, 1), (0, 0))), create_conv(UNPADDED)], "Affine Conv"),
        (IMAGE, [ops.Pad(((1, 0), (0, 1), (0, 0)), 1.0), create_conv(UNPADDED)], "Pad Conv"),
        (IMAGE, [ops.Pool("max", ops.Window((1, 1))), RELU], "Pool"),
        (IMAGE, [create_scaler(2), ops.Transpose((2, 0, 1)), FLATTEN, create_dense(2, 24)], "Reshape Dense"),
        (IMAGE, [ops.Transpose((2, 0, 1)), ops.Transpose((1, 2, 0)), ops.Gather((0, 1))], "Reshape"),
        ((4, 1, 2), [ops.Transpose((1, 0, 2)), ops.Mean((0,)), create_dense(1, 2)], "Reshape Dense"),
    ],
)
def test_chain_simplifies_to_expected_operators(shape, steps, expected_operators):
    assert simplify_and_verify(build_chain(shape, *steps)) == expected_operators


def test_constants_fold_into_layers():
    builder = GraphBuilder(Tensor((3,)))
    mean, log_scale = (builder.add(ops.Constant(RNG.uniform(0.5, 1, 3))) for _ in range(2))
    centred = builder.add(ops.Binary("subtract"), 0, mean)
    scaled = builder.add(ops.Binary("multiply"), builder.add(ops.Unary("exp"), log_scale), centred)
    builder.add(
        ops.Binary("subtract", "relu"),
        builder.add(ops.Constant(np.array(1.5))),
        builder.add(create_dense(2, 3), scaled),
    )
    assert simplify_and_verify(finish_graph(builder)) == "Dense"


def test_a_tensor_with_two_readers_keeps_its_value():
    builder = GraphBuilder(Tensor((3,)))
    shared = builder.add(create_dense(2, 3), 0)
    builder.add(ops.Binary("add"), builder.add(RELU, builder.add(ops.Reshape((2,)), shared)), shared)
    assert simplify_and_verify(finish_graph(builder)) == "Dense Unary Binary"


@pytest.mark.parametrize("scale", [1.0, 3.0])
def test_float32_preserves_small_variance_around_large_mean(scale):
    graph = build_chain((3,), ops.Affine(np.full(3, 1e6), np.full(3, scale), np.zeros(3)), create_dense(2, 3))
    rows = create_rows(graph) + np.float32(1e6)
    np.testing.assert_allclose(predict(simplify_graph(graph), rows, np.float32), predict(graph, rows), atol=2e-6)


def test_integer_nodes_are_unchanged():
    builder = GraphBuilder(Tensor((3,)))
    steps = builder.add(ops.Quantize(), 0, like=Tensor((), "int8", 0.125))
    builder.add(RELU, builder.add(ops.Dequantize(), builder.add(ops.Gather((0, 1, 2)), steps)))
    graph = finish_graph(builder)
    assert simplify_graph(graph).nodes == graph.nodes
