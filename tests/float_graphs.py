"""Float graphs for tests: built by hand, and drawn by Hypothesis."""

import math

import numpy as np
from hypothesis import strategies as st

from owc_embed.ir import ops
from owc_embed.ir.graph import GraphBuilder, Tensor
from owc_embed.ir.signature import Input, Signature

ACTIVATIONS = st.sampled_from(["none", "none", "relu", "relu6", "relu1"])
SEEDS = st.integers(0, 2**32 - 1)


def finish_graph(builder, output=None):
    size = builder[len(builder.nodes) if output is None else output].size
    inputs = tuple(Input(f"x{i}") for i in range(builder.input.size))
    return builder.finish(Signature(inputs, tuple(f"y{i}" for i in range(size))), output)


def build_chain(shape, *operators):
    builder = GraphBuilder(Tensor(shape))
    for source, op in enumerate(operators):
        builder.add(op, source)
    return finish_graph(builder)


def build_parallel_graph(shape, operators):
    """Each operator reads the input, and all results are concatenated, so that one compile tests many kernels."""
    builder = GraphBuilder(Tensor(shape))
    results = [builder.add(op, 0) for op in operators]
    builder.add(ops.Concatenate(0), *(builder.add(ops.Reshape((builder[n].size,)), n) for n in results))
    return finish_graph(builder)


def create_rows(graph, count=4, seed=0):
    return np.random.default_rng(seed).normal(size=(count, graph.input.size)).astype(np.float32)


def create_weights(rng, *shape):
    """Returns weights and a bias, scaled so that the outputs have a magnitude near 1."""
    return rng.normal(size=shape) / math.sqrt(math.prod(shape[1:])), rng.normal(size=shape[0])


def create_affine(rng, channels):
    return ops.Affine(rng.normal(size=channels), rng.uniform(-2, 2, channels), rng.normal(size=channels))


@st.composite
def draw_window(draw, shape, allows_empty_windows):
    """With `allows_empty_windows`, some windows lie entirely in the padding."""
    axes = []
    for length in shape[:2]:
        size = draw(st.integers(1, 5))
        dilation = draw(st.sampled_from([1, 1, 2, 3])) if allows_empty_windows else 1
        reach = (size - 1) * dilation + 1
        before, after = (draw(st.integers(0, reach if allows_empty_windows else reach - 1)) for _ in range(2))
        after += max(0, reach - length - before - after)
        axis = size, draw(st.integers(1, 3)), dilation, (before, after)
        axes.append((1, 1, 1, (0, 0)) if length == 1 and draw(st.booleans()) else axis)
    return ops.Window(*zip(*axes, strict=True))


@st.composite
def draw_image_layer(draw, shape):
    rng = np.random.default_rng(draw(SEEDS))
    activation = draw(ACTIVATIONS)
    kind = draw(st.sampled_from(["conv", "conv", "depthwise", "max", "average"]))
    window = draw(draw_window(shape, allows_empty_windows=kind in ("conv", "depthwise")))
    if kind == "conv":
        return ops.Conv(
            *create_weights(rng, draw(st.integers(1, 19)), *window.size, shape[2]), activation, window=window
        )
    if kind == "depthwise":
        outputs = shape[2] * draw(st.integers(1, 2))
        return ops.Depthwise(*create_weights(rng, outputs, *window.size), activation, window=window)
    return ops.Pool(kind, window, activation)


@st.composite
def draw_operator(draw, shape):
    """Draws an operator for one input of `shape`."""
    rng = np.random.default_rng(draw(SEEDS))
    axes = range(len(shape))
    size = math.prod(shape)
    kinds = ["relu", "relu6", "relu1", "leaky_relu", "tanh", "sigmoid"]
    widths = st.tuples(*[st.tuples(st.integers(0, 1), st.integers(0, 1))] * len(shape))
    dense = st.builds(
        lambda outputs, activation: ops.Dense(*create_weights(rng, outputs, shape[-1]), activation),
        st.integers(1, 19),
        ACTIVATIONS,
    )
    choices = [
        dense,
        st.just(create_affine(rng, shape[-1])),
        st.builds(ops.Unary, st.sampled_from(kinds), st.just(0.1)),
        st.builds(ops.Softmax, st.sampled_from([1.0, 0.5])),
        st.builds(ops.Reshape, st.sampled_from([(size,), (size // shape[-1], 1, shape[-1])])),
        st.permutations(axes).map(tuple).map(ops.Transpose),
        st.builds(ops.Pad, widths, st.sampled_from([0.0, -1.5])),
        st.lists(st.integers(0, shape[-1] - 1), min_size=1, max_size=6).map(tuple).map(ops.Gather),
    ]
    if len(shape) > 1:
        some = st.sets(st.sampled_from(axes), min_size=1, max_size=len(shape) - 1)
        choices.append(some.map(sorted).map(tuple).map(ops.Mean))
    if len(shape) == 3 and size < 200:
        choices.append(draw_image_layer(shape))
    return draw(st.one_of(choices))


@st.composite
def draw_graph(draw):
    """Draws a graph that may have constants and reconverging branches."""
    builder = GraphBuilder(Tensor(tuple(draw(st.lists(st.integers(1, 5), min_size=1, max_size=3)))))
    rng = np.random.default_rng(draw(SEEDS))
    last = 0
    for _ in range(draw(st.integers(2, 8))):
        shape = builder[last].shape
        kind = draw(st.sampled_from(["step"] * 4 + ["constant", "binary", "join"]))
        if builder[last].size > 1000:
            break
        if kind == "step":
            last = builder.add(draw(draw_operator(shape)), last)
            continue
        if kind == "constant":
            kept = [draw(st.sampled_from([1, size])) for size in shape[draw(st.integers(0, len(shape))) :]]
            other = builder.add(ops.Constant(rng.normal(size=kept)))
        else:
            other = draw(st.sampled_from([n for n in range(last + 1) if builder[n].shape == shape]))
        if kind == "join":
            op = ops.Concatenate(draw(st.integers(0, len(shape) - 1)))
        else:
            op = ops.Binary(draw(st.sampled_from(["add", "subtract", "multiply"])), draw(ACTIVATIONS))
        last = builder.add(op, *draw(st.permutations([last, other])))
    return finish_graph(builder)


def create_tabular_operators(rng, inputs):
    """Returns each variant of the tabular operators, for `inputs` features."""

    def create_kernel_sum(kind, count, outputs, gammas=1, nonzero_fraction=1.0):
        coefficients = rng.normal(size=(outputs, count)) * (
            np.arange(outputs * count).reshape(-1, count) % 4 < nonzero_fraction * 4
        )
        parts = rng.normal(size=(count, inputs)), rng.uniform(0.1, 1, gammas) / inputs, coefficients
        return ops.KernelSum(kind, *parts, rng.normal(size=outputs), coef0=-0.5, degree=3)

    points = rng.normal(size=(20, inputs))
    classes = np.eye(3)[rng.integers(3, size=20)]
    powers = np.vstack([np.zeros(inputs, int), rng.multinomial(3, [1 / inputs] * inputs, 4)])
    return [
        create_kernel_sum("rbf", 40, 1),
        create_kernel_sum("rbf", 5, 2, gammas=5),
        create_kernel_sum("laplacian", 41, 8, nonzero_fraction=0.25),
        create_kernel_sum("poly", 3, 1),
        create_kernel_sum("sigmoid", 40, 3),
        ops.Neighbours(points, rng.normal(size=(20, 2)), 3),
        ops.Neighbours(points, classes, 5, by_distance=True),
        ops.Neighbours(points, classes, 1, "chebyshev"),
        ops.Neighbours(points, rng.normal(size=(20, 1)), 20, "manhattan", by_distance=True),
        ops.Monomials(powers),
        ops.Impute(np.resize([np.nan, 0.0], inputs), rng.normal(size=inputs)),
    ]
