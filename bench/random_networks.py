"""Seeded random int8 networks, from six families of architectures, with random weights."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from owc_embed.common.tflite_schema import compute_same_padding
from owc_embed.ir import ops
from owc_embed.ir.graph import Graph, GraphBuilder, Tensor
from owc_embed.ir.signature import Input, Signature
from owc_embed.passes.flow import quantize_graph

MAC_RANGE = (100_000, 3_000_000)
_CALIBRATION_ROWS = 32


class NetworkBuilder:
    """Appends float layers to the latest tensor. A 1-D signal is an image of width 1."""

    def __init__(self, shape: tuple[int, ...], generator: np.random.Generator) -> None:
        self.graph = GraphBuilder(Tensor(shape))
        self._generator = generator

    @property
    def tensor_id(self) -> int:
        return len(self.graph.nodes)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.graph[self.tensor_id].shape

    def add_dense(self, output_count: int, activation: ops.Activation = "relu") -> None:
        if len(self.shape) > 1:
            self.add_operator(ops.Reshape((math.prod(self.shape),)))
        self.add_operator(ops.Dense(*self._draw_parameters((output_count, *self.shape)), activation))

    def add_conv(
        self, output_count: int, size: int, stride: int = 1, activation: ops.Activation = "relu", is_padded: bool = True
    ) -> None:
        window = self._create_window(size, stride, is_padded)
        parameters = self._draw_parameters((output_count, *window.size, self.shape[-1]))
        self.add_operator(ops.Conv(*parameters, activation, window=window))

    def add_depthwise(self, size: int, stride: int = 1, multiplier: int = 1) -> None:
        window = self._create_window(size, stride, is_padded=True)
        parameters = self._draw_parameters((multiplier * self.shape[-1], *window.size))
        self.add_operator(ops.Depthwise(*parameters, "relu", window=window))

    def add_pool(self, kind: Any, size: int) -> None:
        self.add_operator(ops.Pool(kind, self._create_window(size, size, is_padded=False)))

    def add_operator(self, op: ops.Op, *other_inputs: int) -> None:
        self.graph.add(op, self.tensor_id, *other_inputs)

    def count_macs(self) -> int:
        return count_macs(self.graph)

    def finish_network(self) -> Graph:
        inputs = tuple(Input(f"x{i}") for i in range(self.graph.input.size))
        outputs = tuple(f"y{i}" for i in range(math.prod(self.shape)))
        return self.graph.finish(Signature(inputs, outputs, named=False))

    def quantize_network(self) -> Graph:
        rows = self._generator.standard_normal((_CALIBRATION_ROWS, self.graph.input.size), np.float32)
        return quantize_graph(self.finish_network(), rows, "int8", per_tensor_input=True, per_tensor_output=True)

    def _create_window(self, size: int, stride: int, is_padded: bool) -> ops.Window:
        lengths = self.shape[:2]
        sizes: Any = tuple(size if is_padded and length > 1 else min(size, length) for length in lengths)
        strides: Any = tuple(min(stride, length) for length in lengths)
        padding: Any = tuple(map(compute_same_padding, lengths, sizes, strides, strict=True))
        return ops.Window(sizes, strides, padding=padding) if is_padded else ops.Window(sizes, strides)

    def _draw_parameters(self, shape: tuple[int, ...]) -> tuple[Any, Any]:
        weights = self._generator.normal(size=shape) * math.sqrt(2 / math.prod(shape[1:]))
        return weights, self._generator.normal(size=shape[0]) / 4


def count_macs(graph: Graph | GraphBuilder) -> int:
    return sum(node.output.size * node.op.weights[0].size for node in graph.nodes if isinstance(node.op, ops.Weighted))


class _Sampler:
    def __init__(self, seed: int) -> None:
        self.generator = np.random.default_rng(seed)

    def draw_count(self, low: int, high: int) -> int:
        """Returns a log-uniform integer in [`low`, `high`], so that small and odd counts are frequent."""
        return int(math.exp(self.generator.uniform(math.log(low), math.log(high + 1))))

    def draw_choice[Value](self, *values: Value) -> Value:
        return values[self.generator.integers(len(values))]

    def start_image(self) -> NetworkBuilder:
        shape = (self.draw_count(12, 64), self.draw_count(12, 64), self.draw_choice(1, 1, 2, 3, 3))
        return NetworkBuilder(shape, self.generator)


def _draw_mlp(sampler: _Sampler) -> NetworkBuilder:
    network = NetworkBuilder((sampler.draw_count(16, 2000),), sampler.generator)
    for _ in range(sampler.draw_count(1, 4)):
        network.add_dense(sampler.draw_count(24, 300))
    return network


def _draw_sequential_layers(sampler: _Sampler, network: NetworkBuilder, sizes: tuple[int, ...]) -> NetworkBuilder:
    for _ in range(sampler.draw_count(2, 4)):
        stride = sampler.draw_choice(1, 1, 2)
        is_padded = sampler.draw_choice(True, False)
        network.add_conv(sampler.draw_count(4, 48), sampler.draw_choice(*sizes), stride, is_padded=is_padded)
        if kind := sampler.draw_choice("max", "max", "average", None):
            network.add_pool(kind, sampler.draw_choice(2, 2, 3))
    return network


def _draw_1d_cnn(sampler: _Sampler) -> NetworkBuilder:
    network = NetworkBuilder((sampler.draw_count(64, 1024), 1, sampler.draw_count(1, 12)), sampler.generator)
    return _draw_sequential_layers(sampler, network, (3, 5, 7, 9))


def _draw_2d_cnn(sampler: _Sampler) -> NetworkBuilder:
    return _draw_sequential_layers(sampler, sampler.start_image(), (3, 3, 5))


def _draw_separable_cnn(sampler: _Sampler) -> NetworkBuilder:
    signal = NetworkBuilder((sampler.draw_count(64, 512), 1, sampler.draw_count(1, 12)), sampler.generator)
    network = sampler.draw_choice(signal, sampler.start_image(), sampler.start_image())
    network.add_conv(sampler.draw_count(8, 48), sampler.draw_choice(3, 3, 5), sampler.draw_choice(1, 2))
    for _ in range(sampler.draw_count(1, 4)):
        size = sampler.draw_choice(3, 5, 9) if network is signal else sampler.draw_choice(3, 3, 5)
        network.add_depthwise(size, sampler.draw_choice(1, 1, 2), sampler.draw_choice(1, 1, 1, 2))
        network.add_conv(sampler.draw_count(8, 96), 1)
    return network


def _draw_resnet(sampler: _Sampler) -> NetworkBuilder:
    network = sampler.start_image()
    for _ in range(sampler.draw_count(1, 3)):
        width = sampler.draw_count(4, 32)
        network.add_conv(width, 3, sampler.draw_choice(1, 2))
        shortcut = network.tensor_id
        network.add_conv(width, 3)
        network.add_conv(width, 3, activation="none")
        network.add_operator(ops.Binary("add", "relu"), shortcut)
    return network


def _draw_inverted_residual_cnn(sampler: _Sampler) -> NetworkBuilder:
    network = sampler.start_image()
    width = sampler.draw_count(8, 32)
    network.add_conv(width, 3, 2)
    for _ in range(sampler.draw_count(1, 3)):
        shortcut = network.tensor_id
        stride = sampler.draw_choice(1, 1, 2)
        network.add_conv(width * sampler.draw_count(2, 6), 1)
        network.add_depthwise(sampler.draw_choice(3, 3, 5), stride)
        network.add_conv(width, 1, activation="none")
        if stride == 1:
            network.add_operator(ops.Binary("add"), shortcut)
    return network


_FAMILIES: dict[str, Callable[[_Sampler], NetworkBuilder]] = {
    "dense": _draw_mlp,
    "1-D convolutions": _draw_1d_cnn,
    "2-D convolutions": _draw_2d_cnn,
    "depthwise separable": _draw_separable_cnn,
    "residual": _draw_resnet,
    "inverted residual": _draw_inverted_residual_cnn,
}


def create_random_network(seed: int) -> tuple[str, Graph]:
    """Returns the family that `seed` selects, and a classifier of that family whose size is within MAC_RANGE."""
    family = list(_FAMILIES)[seed % len(_FAMILIES)]
    sampler = _Sampler(seed)
    while True:
        network = _FAMILIES[family](sampler)
        if len(network.shape) > 1 and (math.prod(network.shape) > 4000 or sampler.draw_choice(True, False)):
            network.add_operator(ops.Mean((0, 1)))
        network.add_dense(sampler.draw_count(2, 12), "none")
        network.add_operator(ops.Softmax())
        if MAC_RANGE[0] < network.count_macs() <= MAC_RANGE[1]:
            return family, network.quantize_network()
