"""The float and movement kernels against the float64 interpreter."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from owc_embed.ir import ops
from owc_embed.ir.graph import GraphBuilder, Tensor
from owc_embed.ir.interpreter import predict
from tests.float_graphs import (
    build_chain,
    build_parallel_graph,
    create_rows,
    create_tabular_operators,
    create_weights,
    draw_graph,
    draw_image_layer,
    finish_graph,
)
from tests.graphs import load_emulator, run_c

# (cpu, real, for_speed); a cpu of None is the host
BUILDS = [
    (None, "float", True),
    ("cortex-m4", "float", True),
    (None, "double", True),
    ("cortex-m4", "float", False),
    ("cortex-m0plus", "float", True),
    ("rv32imc", "double", False),
]
SOME_BUILDS = st.sampled_from(BUILDS[:2] * 2 + BUILDS)
NAN = np.nan
INF = np.inf


def assert_agrees(graph, rows, build):
    rows = np.float32(rows)
    expected = predict(graph, rows)
    size = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    rtol, atol = (1e-6, 3e-6 * size) if build[1] == "float" else (1e-7, 1e-12)
    np.testing.assert_allclose(run_c(graph, rows, *build), expected, rtol=rtol, atol=atol)


@given(draw_graph(), SOME_BUILDS)
def test_random_graphs(graph, build):
    assert_agrees(graph, create_rows(graph), build)


@settings(max_examples=settings().max_examples // 2)
@given(st.data(), st.tuples(st.integers(1, 7), st.integers(1, 5), st.integers(1, 6)), SOME_BUILDS)
def test_random_windows(data, shape, build):
    graph = build_parallel_graph(shape, [data.draw(draw_image_layer(shape)) for _ in range(4)])
    assert_agrees(graph, create_rows(graph, 2), build)


@pytest.mark.parametrize(("inputs", "build"), [*zip((1, 5, 3, 4, 2, 3), BUILDS, strict=True), (23, BUILDS[1])], ids=str)
def test_kernel_sums_neighbours_and_monomials(inputs, build):
    graph = build_parallel_graph((inputs,), create_tabular_operators(np.random.default_rng(inputs), inputs))
    assert_agrees(graph, [*create_rows(graph), np.zeros(inputs)], build)


@pytest.mark.parametrize("build", BUILDS[1:3], ids=str)
def test_ties_go_to_the_earlier_neighbour_and_exact_matches_take_all_the_weight(build):
    points = np.float64([[1], [-1], [1], [3], [-1]])
    targets = np.float64([[1], [2], [4], [8], [16]])
    graph = build_parallel_graph(
        (1,), [ops.Neighbours(points, targets, 3, by_distance=weighs) for weighs in (False, True)]
    )
    np.testing.assert_allclose(run_c(graph, [[0], [1]], *build), [[7 / 3, 7 / 3], [7 / 3, 2.5]], rtol=1e-6)


@pytest.mark.parametrize("build", BUILDS[1:3], ids=str)
def test_lookups_and_missing_values(build):
    keys = np.float32([0, 0.1, -7])
    steps = [
        ops.Lookup(keys, np.eye(5)[:, :3]),
        ops.Lookup(keys, np.float64([[0, 1], [1, 2], [2, 3], [-1, INF], [NAN, -INF]])),
        ops.Lookup(keys[:0], np.float64([[0], [1]])),
        ops.Impute(np.float64([-7]), np.float64([2.5])),
        ops.Impute(np.float64([NAN]), np.float64([2.5])),
        ops.Pad(((1, 0),), -INF),
    ]
    assert_agrees(build_parallel_graph((1,), steps), [[0], [-0.0], [0.1], [-7], [5], [NAN]], build)


@pytest.mark.parametrize("build", BUILDS[:2], ids=str)
def test_nan_propagates(build):
    rng = np.random.default_rng(0)
    steps = [ops.Dense(*create_weights(rng, 3, 1), "relu6"), ops.Pool("max", ops.Window((3, 1))), ops.Softmax()]
    graph = build_parallel_graph((3, 1, 1), steps)
    assert_agrees(graph, np.where(np.eye(3), NAN, 1), build)


def test_an_infinite_constant():
    builder = GraphBuilder(Tensor((2,)))
    builder.add(ops.Binary("add"), 0, builder.add(ops.Constant(np.float64([-INF, 1]))))
    assert_agrees(finish_graph(builder), [[1, 2]], BUILDS[0])


def test_votes():
    graph = build_chain((6,), ops.Votes(4))
    assert_agrees(graph, [*create_rows(graph), np.zeros(6)], BUILDS[1])


@pytest.mark.parametrize("build", [BUILDS[0], BUILDS[1], BUILDS[2], BUILDS[4]], ids=str)
def test_functions_are_accurate_at_any_input(build):
    kinds = ["tanh", "sigmoid", "exp", "expm1", "log", "square", "signed_square"]
    graph = build_parallel_graph((1,), [ops.Unary(kind) for kind in kinds])
    count = 300 if build[0] else 30_000
    sizes = [*np.linspace(0, 110, count), *np.linspace(0, 2, count), *np.geomspace(1e-45, 3e38, count), INF, NAN]
    x = np.float32([*sizes, *np.negative(sizes)])[:, None]
    with np.errstate(over="ignore"):
        expected = predict(graph, x).astype(np.float32)
    np.testing.assert_allclose(run_c(graph, x, *build), expected, rtol=3 * 2**-23, atol=1e-38)


def test_softmax_does_not_overflow():
    assert_agrees(build_chain((3,), ops.Softmax()), [[3e38, -3e38, 0], [-1e4, -1e4, -1e4], [-INF, 90, 91]], BUILDS[1])


@pytest.mark.parametrize("build", [BUILDS[0], BUILDS[1], BUILDS[3]], ids=str)
def test_long_sums_stay_accurate(build):
    """An uncompensated float32 sum of these terms has a relative error of 4e-5."""
    n = 5001
    window = ops.Window((5001, 1))
    steps = [
        ops.Conv(np.ones((3, n, 1, 1)), np.zeros(3), window=window),
        ops.Depthwise(np.ones((1, n, 1)), np.zeros(1), window=window),
        ops.Pool("average", window),
        ops.Mean((0,)),
    ]
    graph = build_parallel_graph((n, 1, 1), steps)
    rows = np.full((1, n), 0.1, np.float32)
    np.testing.assert_allclose(run_c(graph, rows, *build), predict(graph, rows), rtol=2e-6)


def test_thousands_of_support_vectors():
    graph = build_chain(
        (1,), ops.KernelSum("rbf", np.zeros((5000, 1)), np.ones(1), np.full((1, 5000), 0.1), np.zeros(1))
    )
    rows = create_rows(graph)
    np.testing.assert_allclose(run_c(graph, rows), predict(graph, rows), rtol=5e-7)


def test_a_centre_that_float32_cannot_hold():
    graph = build_chain((2,), ops.Affine(np.float64([1e6 + 0.03, -2e7 + 0.7]), np.float64([10, 1]), np.zeros(2)))
    assert_agrees(graph, [[1e6, -2e7]], BUILDS[0])


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_movement_kernels_support_integers(dtype):
    builder = GraphBuilder(Tensor((2, 3)))
    steps = builder.add(ops.Quantize(), 0, like=Tensor((), dtype, 0.03125, -5 * (dtype == "int8")))
    padded = builder.add(ops.Pad(((1, 0), (0, 0)), 0.5), steps)
    picked = builder.add(ops.Gather((2, 0, 0)), builder.add(ops.Transpose((1, 0)), padded))
    builder.add(ops.Dequantize(), builder.add(ops.Concatenate(1), picked, padded))
    graph = finish_graph(builder)
    rows = create_rows(graph)
    np.testing.assert_array_equal(run_c(graph, rows, "cortex-m0plus"), predict(graph, rows))


def test_optimization_goal_trades_cycles_for_flash():
    rng = np.random.default_rng(0)
    graph = build_chain((31,), ops.Dense(*create_weights(rng, 47, 31), "relu"))
    fast, small = (load_emulator(graph, "cortex-m4", for_speed=for_speed) for for_speed in (True, False))
    assert fast.measure_cost(create_rows(graph)[0]).cycles < 4.2 * 31 * 47
    assert small.executor.flash < 4 * 32 * 47 + 120 < fast.executor.flash
