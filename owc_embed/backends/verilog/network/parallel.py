"""The parallel MLP: every weight becomes shifts and adders. It accepts one row per clock and uses no multiplier."""

from collections.abc import Sequence

from owc_embed.backends.verilog.arithmetic import ArithmeticPipeline, create_constant
from owc_embed.backends.verilog.model_stream import ModelStream
from owc_embed.backends.verilog.network.layers import TABLE_INPUTS, Layer
from owc_embed.backends.verilog.network.rescaling import compute_rounding_offset, requantize
from owc_embed.backends.verilog.pipeline import StagedValue


def build_parallel_layers(layers: Sequence[Layer], inputs: list[StagedValue], stream: ModelStream) -> list[StagedValue]:
    """Returns the outputs of the last layer."""
    for layer_index, layer in enumerate(layers):
        outputs = []
        for neuron_index in range(len(layer.weights)):
            with stream.logic.use_prefix(f"layer{layer_index}_unit{neuron_index}"):
                outputs.append(_build_neuron(layer, neuron_index, inputs, stream.pipeline))
        inputs = outputs
    return inputs


def _build_neuron(layer: Layer, index: int, inputs: list[StagedValue], pipeline: ArithmeticPipeline) -> StagedValue:
    terms = zip(inputs, layer.weights[index].tolist(), strict=True)
    accumulator = pipeline.sum_weighted("sum", terms, int(layer.biases[index]))
    shift = int(layer.shifts[index])
    parameters = map(create_constant, (shift, compute_rounding_offset(shift, layer.zero_point), layer.low, layer.high))
    value = requantize(pipeline, [(accumulator, int(layer.multipliers[index]))], *parameters)
    if layer.table is None:
        return value
    reachable_entries = layer.table[value.low - TABLE_INPUTS[0] : value.high - TABLE_INPUTS[0] + 1]
    low = int(reachable_entries.min())
    high = int(reachable_entries.max())
    if low == high:
        return create_constant(low)
    return pipeline.lookup_int8("activation", layer.table, low, high, value)
