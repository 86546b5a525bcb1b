"""Hypothesis strategies for small integer graphs."""

from dataclasses import replace

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

from owc_embed.common.errors import UnsupportedError
from owc_embed.common.tflite_schema import compute_same_padding
from owc_embed.ir import ops
from owc_embed.ir.curves import get_fixed_output_quantization
from owc_embed.ir.graph import GraphBuilder, Tensor
from owc_embed.ir.interpreter import run_subgraph
from owc_embed.ir.signature import Input, Signature

KINDS = ("dense", "conv", "depthwise", "pool", "mean", "binary", "unary", "softmax", "requantize", "movement")
activations = st.sampled_from(list(ops.ACTIVATION_LIMITS))


def finish_with_dequantize(builder):
    """Finishes the graph, appending a Dequantize if its last tensor is integer."""
    if builder.nodes[-1].output.is_integer:
        builder.add(ops.Dequantize(), len(builder.nodes))
    inputs = tuple(Input(f"x{i}", accepts_missing=False) for i in range(builder.input.size))
    return builder.finish(Signature(inputs, tuple(f"y{i}" for i in range(builder.nodes[-1].output.size))))


def start_with_quantize(source):
    builder = GraphBuilder(Tensor(source.shape))
    builder.add(ops.Quantize(), 0, like=source)
    return builder


def add_layer(builder, source, biases, window=None, *, is_depthwise=False, is_per_channel=True, zero_point=-128):
    """Adds an int8 layer with a ReLU, random weights and `biases`. A `window` of None makes it Dense."""
    random = np.random.default_rng(source)
    shape = (len(biases), *(window.size if window else ()), *builder[source].shape[-1:][is_depthwise:])
    weights = random.integers(-127, 128, shape).astype(np.int8)
    scales = random.uniform(0.5, 1, len(biases) if is_per_channel else 1) / 127 / weights[0].size ** 0.5
    arguments = (weights, np.array(biases, np.int32), "relu", scales.astype(np.float32))
    layer_type = ops.Depthwise if is_depthwise else ops.Conv
    op = layer_type(*arguments, window=window) if window else ops.Dense(*arguments)
    return builder.add(op, source, like=replace(builder[source], zero_point=zero_point))


def create_integer_rows(graph, count=24):
    """Returns random rows, rows at the dtype's limits, and rows near the zero point."""
    tensor = graph.tensors[1]
    random = np.random.default_rng(0)
    low, high = tensor.limits
    shape = (count // 3, tensor.size)
    near = (tensor.zero_point + random.integers(-9, 10, shape)).clip(low, high)
    extremes = np.full((2, tensor.size), [[low], [high]])
    return np.vstack([random.integers(low, high + 1, shape), random.choice([low, high], shape), near, extremes]).astype(
        tensor.dtype
    )


def run_integer_subgraph(graph, q):
    return run_subgraph(graph, q, *graph.find_quantized_subgraph())


@st.composite
def draw_quantization(draw, dtype, near=None):
    near = near or (0.02 if dtype == "int8" else 1e-4)
    factor = draw(st.one_of(st.floats(-3, 3), st.integers(-2, 2)))
    zero_point = draw(st.one_of(st.just(-128), st.integers(-128, 127))) if dtype == "int8" else 0
    return Tensor((), dtype, float(np.float32(near * 2.0**factor)), zero_point)


@st.composite
def draw_window(draw, shape, is_pool):
    def draw_pair(high):
        return tuple(draw(st.sampled_from([2, *range(1, high + 1)])) if length > 1 else 1 for length in shape[:2])

    window = ops.Window(draw_pair(5), draw_pair(3), (1, 1) if is_pool else draw_pair(3))
    mode = draw(st.sampled_from(["same", "valid"] if is_pool else ["same", "valid", "any"]))
    if mode == "any":
        widths = tuple(tuple(draw(st.integers(0, reach - 1)) for _ in range(2)) for reach in window.reach)
        window = replace(window, padding=widths)
    if mode == "same" or min(window.compute_output_size(shape)) < 1:
        window = replace(
            window, padding=tuple(map(compute_same_padding, shape, window.reach, window.stride, strict=False))
        )
    return window


def _draw_weighted_layer(draw, kind, source, random):
    outputs = draw(st.sampled_from([5, *range(1, 10)]))
    channels = source.shape[-1]
    extra = {}
    shape = (outputs, channels)
    if kind != "dense":
        window = extra["window"] = draw(draw_window(source.shape, False))
        shape = (outputs, *window.size, channels) if kind == "conv" else (channels * (1 + outputs // 7), *window.size)
    taps = int(np.prod(shape[1:]))
    limit = min(source.limits[1], 2**14 // taps)
    bias_limit = limit * source.limits[1] * taps**0.5 / 3
    weights = random.integers(-limit, limit + 1, shape)
    bias = random.integers(-bias_limit, bias_limit, shape[0])
    scales = random.uniform(0.5, 2, shape[0] if draw(st.booleans()) else 1).astype(np.float32) / np.float32(limit)
    layer = {"dense": ops.Dense, "conv": ops.Conv, "depthwise": ops.Depthwise}[kind]
    op = layer(weights.astype(source.dtype), bias, draw(activations), scales, **extra)
    return op, draw(draw_quantization(source.dtype, source.scale * taps**0.5))


def _add_layer(draw, builder, kind, random):
    tensor_id = len(builder.nodes)
    source = builder[tensor_id]
    inputs = [tensor_id]
    axes = range(len(source.shape))
    like = draw(draw_quantization(source.dtype, source.scale))
    if kind in ("dense", "conv", "depthwise"):
        op, like = _draw_weighted_layer(draw, kind, source, random)
    elif kind == "pool":
        window = draw(draw_window(source.shape, True))
        op = ops.Pool(draw(st.sampled_from(["max", "average"])), window, draw(activations))
        like = source
    elif kind == "mean":
        op = ops.Mean(tuple(sorted(draw(st.sets(st.sampled_from(axes), min_size=1, max_size=2)))))
    elif kind == "binary":
        op = ops.Binary(draw(st.sampled_from(["add", "subtract", "multiply"])), draw(activations))
        other = tensor_id
        if draw(st.integers(0, 4)):
            shape = [draw(st.sampled_from([size, size, 1])) for size in source.shape[draw(st.sampled_from(axes)) :]]
            values = random.integers(*source.limits, shape, endpoint=True).astype(source.dtype)
            other = builder.add(ops.Constant(values), like=draw(draw_quantization(source.dtype, source.scale)))
        inputs = draw(st.permutations([tensor_id, other]))
    elif kind == "unary":
        function = draw(st.sampled_from(["relu", "relu6", "relu1", "leaky_relu", "tanh", "sigmoid"]))
        op = ops.Unary(function, draw(st.floats(-1, 1.5, width=32)))
        like = source if function in ("relu6", "relu1") else like
    elif kind == "softmax":
        op = ops.Softmax(draw(st.sampled_from([1.0, 0.5, 3.0])))
    elif kind == "requantize":
        op = ops.Quantize()
    else:
        indices = tuple(random.integers(source.shape[-1], size=3).tolist())
        widths = tuple(map(tuple, random.integers(3, size=(len(axes), 2)).tolist()))
        moves = [ops.Gather(indices), ops.Pad(widths, draw(st.sampled_from([0.0, 0.3]))), ops.Concatenate(axes[-1])]
        op = draw(st.sampled_from([*moves, ops.Transpose(tuple(draw(st.permutations(axes))))]))
        like = source
        inputs *= 1 + isinstance(op, ops.Concatenate)
    builder.add(op, *inputs, like=get_fixed_output_quantization(op, source.dtype) or like)


@st.composite
def draw_integer_graph(draw, kinds, dtype="int8"):
    """Draws one layer of each of `kinds` in parallel on one input, so that one compile tests them all."""
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    # Hypothesis tries the first choice first, so that is a non-trivial size.
    shape = tuple(draw(st.sampled_from([size, *range(1, 10)])) for size in (6, 5, 3))
    source = replace(draw(draw_quantization(dtype)), shape=shape)
    builder = start_with_quantize(source)
    parts = []
    try:
        for kind in kinds:
            # TFLite Micro aborts on a softmax whose exponentials sum to 512 or more.
            flat = (kind == "dense" or (kind == "softmax" and source.size < 512)) and draw(st.booleans())
            builder.add(ops.Reshape((source.size,) if flat else shape), 1)
            _add_layer(draw, builder, kind, random)
            # The reshape only relabels the values, so that the concatenation changes no bit.
            parts.append(builder.add(ops.Reshape((builder.nodes[-1].output.size,)), len(builder.nodes), like=source))
        if len(parts) > 1:
            builder.add(ops.Concatenate(0), *parts)
        graph = finish_with_dequantize(builder)
        run_integer_subgraph(graph, create_integer_rows(graph, 3))
    except UnsupportedError:
        assume(False)
    return graph
