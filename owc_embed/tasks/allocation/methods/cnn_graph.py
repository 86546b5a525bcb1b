"""An allocator's CNN as a tensor graph, for one number of users."""

import numpy as np
from numpy.typing import NDArray

from owc_embed.ir import ops
from owc_embed.ir.graph import Graph, GraphBuilder, Tensor
from owc_embed.ir.signature import Input, Signature
from owc_embed.tasks.allocation.methods import cnn
from owc_embed.tasks.allocation.methods.allocator import Allocator
from owc_embed.tasks.allocation.problem import Problems


def build_graph_rows(problems: Problems) -> NDArray[np.float32]:
    """Returns the graph's input rows. Access points come first, because TFLite's softmax uses the last axis."""
    return cnn.build_image(problems).swapaxes(1, 2).reshape(len(problems), -1).astype(np.float32)


def build_cnn_graph(allocator: Allocator, users: int) -> Graph:
    """Returns a graph from `build_graph_rows` to each user's fraction of each access point's capacity."""
    access_point_count = allocator.access_points
    weights = allocator.weights
    builder = GraphBuilder(Tensor((access_point_count, users, len(cnn.FEATURES))))

    def convolve(source: int, name: str, activation: ops.Activation = "none") -> int:
        kernel = weights[name].T[:, None, None]
        bias = weights.get(f"{name}_bias", np.zeros(len(kernel), np.float32))
        return builder.add(ops.Conv(kernel, bias, activation, window=ops.Window((1, 1))), source)

    def convolve_pooled(source: int, name: str) -> int:
        window = ops.Window((access_point_count, 1) if name.endswith("user") else (1, users))
        return convolve(builder.add(ops.Pool("average", window), source), name)

    first = convolve(0, "first", "relu")
    second = builder.add(ops.Binary("add"), convolve(first, "second"), convolve_pooled(first, "second_user"))
    second = builder.add(ops.Binary("add", "relu"), second, convolve_pooled(first, "second_point"))
    scores = builder.add(ops.Binary("add"), convolve(second, "last"), convolve_pooled(second, "last_user"))
    builder.add(ops.Softmax(), builder.add(ops.Reshape((access_point_count, users)), scores))
    links = [f"{user}_{point}" for point in range(access_point_count) for user in range(users)]
    inputs = (Input(f"{feature}_{link}", accepts_missing=False) for link in links for feature in cnn.FEATURES)
    return builder.finish(Signature(tuple(inputs), tuple(f"portion_{link}" for link in links)))
