"""The integer flow removes constant and unused channels, and changes no output bit."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from owc_embed.ir import ops
from owc_embed.ir.graph import Tensor
from owc_embed.ir.interpreter import run_chunks
from owc_embed.passes.flow import optimize_integer_graph
from owc_embed.passes.intervals import compute_output_interval, create_full_interval
from tests.drawn_layers import (
    KINDS,
    add_layer,
    create_integer_rows,
    draw_integer_graph,
    finish_with_dequantize,
    run_integer_subgraph,
    start_with_quantize,
)

PADDED = ops.Window((3, 3), padding=((1, 1), (1, 1)))
POINTWISE = ops.Window((1, 1))
LOW, VARIABLE, HIGH = -(2**24), 0, 2**24  # biases that saturate a channel, or leave it variable


def optimize_and_compare(builder):
    """Returns the channel count of each weighted layer after the flow."""
    graph = finish_with_dequantize(builder)
    optimized = optimize_integer_graph(graph)
    rows = create_integer_rows(graph)
    np.testing.assert_array_equal(run_integer_subgraph(optimized, rows), run_integer_subgraph(graph, rows))
    return [len(node.op.weights) for node in optimized.nodes if isinstance(node.op, ops.Weighted)]


@pytest.mark.parametrize(("window", "expected_count"), [(POINTWISE, 2), (PADDED, 3)])
def test_a_constant_is_folded_unless_it_differs_from_the_padding(window, expected_count):
    builder = start_with_quantize(Tensor((5, 4, 3), "int8"))
    hidden = add_layer(builder, 1, [LOW, VARIABLE, HIGH, VARIABLE], PADDED)
    add_layer(builder, hidden, [VARIABLE, HIGH, VARIABLE], window)
    assert optimize_and_compare(builder) == [expected_count, 3]


def test_channels_that_only_feed_a_constant_are_removed():
    builder = start_with_quantize(Tensor((5, 4, 3), "int8"))
    hidden = add_layer(builder, 1, [VARIABLE] * 3, POINTWISE)
    hidden = add_layer(builder, hidden, [LOW, HIGH, VARIABLE, LOW, VARIABLE, VARIABLE], PADDED, is_depthwise=True)
    hidden = builder.add(ops.Pool("average", PADDED), hidden)
    add_layer(builder, builder.add(ops.Reshape((120,)), hidden), [VARIABLE] * 2)
    assert optimize_and_compare(builder) == [2, 4, 2]


@given(st.data())
def test_residual_networks_with_constant_channels_keep_their_outputs(data):
    def add_drawn_layer(source, window, is_depthwise=False):
        biases = data.draw(st.lists(st.sampled_from([VARIABLE, LOW, HIGH, 5000]), min_size=4, max_size=4))
        is_per_channel = data.draw(st.booleans())
        return add_layer(builder, source, biases, window, is_depthwise=is_depthwise, is_per_channel=is_per_channel)

    builder = start_with_quantize(Tensor((4, 3, 2), "int8"))
    windows = st.sampled_from([POINTWISE, PADDED])
    shortcut = add_drawn_layer(1, PADDED)
    branch = add_drawn_layer(
        add_drawn_layer(shortcut, data.draw(windows)), data.draw(windows), data.draw(st.booleans())
    )
    merged = builder.add(ops.Binary(data.draw(st.sampled_from(["add", "subtract", "multiply"]))), shortcut, branch)
    reductions = [ops.Mean((0, 1)), ops.Mean((2,)), ops.Reshape((8, 6)), ops.Pad(((1, 0), (0, 1), (0, 0)), 3.0)]
    add_drawn_layer(builder.add(data.draw(st.sampled_from(reductions)), merged), None)
    assert optimize_and_compare(builder)[-1] == 4


@given(draw_integer_graph(KINDS))
def test_every_tensor_lies_within_its_interval(graph):
    rows = create_integer_rows(graph)[16:24]  # near the zero point, so that the intervals are narrow
    tensors = next(run_chunks(graph, rows, 1))
    intervals = [create_full_interval(graph.input), np.stack([tensors[1].min(axis=0), tensors[1].max(axis=0)])]
    for tensor_id, node in enumerate(graph.nodes[1:-1], 2):
        inputs = [intervals[source] for source in node.inputs]
        low, high = interval = compute_output_interval(node, graph.get_input_tensors(node), inputs)
        assert ((low <= tensors[tensor_id]) & (tensors[tensor_id] <= high)).all()
        intervals.append(interval)
