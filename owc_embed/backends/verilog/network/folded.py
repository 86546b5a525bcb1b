"""The folded MLP: each multiplier lane accumulates one neuron at a time, under a fixed schedule in ROM.

All lanes share one requantiser.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from amaranth.hdl import Mux
from numpy.typing import NDArray

from owc_embed.backends.verilog.arithmetic import select_word
from owc_embed.backends.verilog.logic import Expression, compute_shape
from owc_embed.backends.verilog.model_stream import MAX_ROM_WORDS, ModelStream
from owc_embed.backends.verilog.network.layers import TABLE_INPUTS, Layer
from owc_embed.backends.verilog.network.rescaling import compute_rounding_offset, requantize
from owc_embed.backends.verilog.pipeline import StagedValue, split_factor
from owc_embed.common.errors import UnsupportedError, format_option

_ACCUMULATE_LATENCY = 6  # clocks from a schedule address until its product is in the accumulator


class FoldedResult(NamedTuple):
    outputs: list[StagedValue]
    done: Expression  # set when `outputs` are valid
    clocks_per_row: int


def build_folded_layers(
    layers: Sequence[Layer], inputs: list[StagedValue], stream: ModelStream, multiplier_count: int
) -> FoldedResult:
    logic = stream.logic
    module = logic.module
    limits = (inputs[0].low, inputs[0].high)
    neuron_counts = [len(layer.weights) for layer in layers]
    lane_count = min(multiplier_count, max(neuron_counts))
    sum_bound = max(int(np.abs(layer.weights).sum(axis=1).max()) for layer in layers) * -limits[0] or 1
    unloaded_sum = logic.add_signal(compute_shape(-sum_bound, sum_bound), "unloaded_sum")
    is_unloading = logic.add_state(1, "is_unloading")
    accumulator = StagedValue(unloaded_sum, 0, -sum_bound, sum_bound)
    result, is_result_valid = _build_requantizer(layers, accumulator, is_unloading, stream, limits)
    schedule = _build_schedule(layers, lane_count, layer_gap=_ACCUMULATE_LATENCY + result.stage + 2)
    clock_count = len(schedule["source"])
    if clock_count > MAX_ROM_WORDS:
        raise UnsupportedError(
            f"A row takes {clock_count:,} clocks; the limit is {MAX_ROM_WORDS:,}. "
            f"Increase {format_option('multipliers')}."
        )

    # The sequencer idles at address 0.
    address = logic.add_state(range(clock_count), "address")
    is_last = address == clock_count - 1
    module.d.sync += address.eq(Mux(is_last, 0, address + (address.any() | stream.started)))
    is_active = logic.delay_flag(address.any(), "is_active", 2)
    step = {name: logic.register(value, name) for name, value in logic.add_rom(schedule, address, "schedule").items()}

    # All lanes share one operand: a model input, or a hidden activation from RAM.
    hidden_count = max(sum(neuron_counts[:-1]), 2)
    write_address = _add_row_counter(stream, is_result_valid, sum(neuron_counts), "write_address")
    activation = logic.add_wire(result.value, "activation", compute_shape(*limits))
    source_index = logic.add_wire(step["source"], "source_index", range(max(hidden_count, len(inputs))))
    is_hidden = is_result_valid & (write_address - hidden_count)[-1]
    hidden_value = logic.add_ram(hidden_count, write_address, activation, is_hidden, source_index, "hidden")
    input_value = logic.register(select_word([value.value for value in inputs], source_index), "input_value")
    operand = logic.register(Mux(logic.register(step["is_input"], "is_input"), input_value, hidden_value), "operand")

    # Finished sums are copied to a shift register, which unloads one per clock into the requantiser.
    is_first_term = logic.delay(step["is_first_term"], 3, "is_first_term")
    is_sum_complete = logic.delay(step["is_last_term"], 4, "is_last_term")
    module.d.sync += is_unloading.eq(logic.delay_flag(step["unload"] & is_active, "unload", 4))
    shift_input: Expression = 0
    for lane in reversed(range(lane_count)):
        product = logic.register(operand * logic.delay(step[f"weight{lane}"], 2, f"weight{lane}"), f"product{lane}")
        total = logic.add_signal(unloaded_sum.shape(), f"sum{lane}")
        shift_stage = logic.add_signal(unloaded_sum.shape(), f"finished_sum{lane}") if lane else unloaded_sum
        module.d.sync += [
            total.eq(Mux(is_first_term, 0, total) + product),
            shift_stage.eq(Mux(is_sum_complete, total, shift_input)),
        ]
        shift_input = shift_stage

    outputs: list[StagedValue] = []
    with logic.use_enable(is_result_valid):
        for _ in range(neuron_counts[-1]):
            activation = logic.register(activation, "output_value")
            outputs.insert(0, StagedValue(activation, 0, *limits))
    return FoldedResult(outputs, logic.delay_flag(is_last, "done"), clock_count)


def _build_schedule(layers: Sequence[Layer], lane_count: int, layer_gap: int) -> dict[str, NDArray]:
    """Returns the ROM columns, with one row per clock. Row 0 is the idle state.

    A pass over a layer's inputs accumulates up to `lane_count` neurons, whose sums are then unloaded one per clock.
    `layer_gap` clocks separate two layers.
    """
    passes = []
    clock = 1
    first_source = 0
    for layer_index, layer in enumerate(layers):
        output_count, input_count = layer.weights.shape
        for first_neuron in range(0, output_count, lane_count):
            weights = layer.weights[first_neuron : first_neuron + lane_count]
            passes.append((clock, weights, first_source, layer_index == 0))
            unload_end = clock + input_count - 1 + len(weights)
            clock += max(input_count, lane_count)
        clock = unload_end + layer_gap
        if layer_index > 0:
            first_source += input_count
    names = ("source", "is_input", "is_first_term", "is_last_term", "unload")
    columns = {name: np.zeros(clock, np.int64) for name in names}
    lane_weights = np.zeros((lane_count, clock), np.int64)
    for start, weights, first_source, is_input in passes:
        last = start + weights.shape[1] - 1
        lane_weights[: len(weights), start : last + 1] = weights
        columns["source"][start : last + 1] = first_source + np.arange(weights.shape[1])
        columns["is_input"][start : last + 1] = is_input
        columns["is_first_term"][start] = 1
        columns["is_last_term"][last] = 1
        columns["unload"][last : last + len(weights)] = 1
    return columns | {f"weight{lane}": weights for lane, weights in enumerate(lane_weights)}


def _build_requantizer(
    layers: Sequence[Layer],
    accumulator: StagedValue,
    is_valid: Expression,
    stream: ModelStream,
    limits: tuple[int, int],
) -> tuple[StagedValue, Expression]:
    """Returns each activation and its valid flag. `accumulator` must present the sums in neuron order."""
    logic = stream.logic
    pipeline = stream.pipeline
    neuron_counts = [len(layer.weights) for layer in layers]
    columns = {
        "bias": np.concatenate([layer.biases for layer in layers]),
        "multiplier": np.concatenate([layer.multipliers for layer in layers]),
        "shift": np.concatenate([layer.shifts for layer in layers]),
        "offset": np.concatenate([compute_rounding_offset(layer.shifts, layer.zero_point) for layer in layers]),
        "low": np.repeat([layer.low for layer in layers], neuron_counts),
        "high": np.repeat([layer.high for layer in layers], neuron_counts),
        "layer": np.repeat(range(len(layers)), neuron_counts),
    }
    padded_columns = {name: np.append(values, values[-1]) for name, values in columns.items()}
    row = logic.add_rom(padded_columns, _add_row_counter(stream, is_valid, sum(neuron_counts), "neuron"), "neurons")
    neuron = {
        name: StagedValue(logic.register(row[name], f"neuron_{name}"), 2, int(values.min()), int(values.max()))
        for name, values in columns.items()
    }
    biased = pipeline.sum_weighted("biased", [(accumulator, 1), (neuron["bias"], 1)])
    sum_limbs = list(split_factor(pipeline.delay_to(biased, biased.stage + 1)))
    multiplier_limbs = list(split_factor(pipeline.delay_to(neuron["multiplier"], biased.stage + 1)))
    products = [
        (pipeline.multiply("partial_product", a, b), 1 << a_shift + b_shift)
        for a, a_shift in sum_limbs
        for b, b_shift in multiplier_limbs
    ]
    # An additional stage covers the routing delay from a multiplier block to the adders.
    terms = [(pipeline.delay_to(product, product.stage + 1), weight) for product, weight in products]
    value = requantize(pipeline, terms, neuron["shift"], neuron["offset"], neuron["low"], neuron["high"])
    if any(layer.table is not None for layer in layers):
        tables = np.concatenate([TABLE_INPUTS if layer.table is None else layer.table for layer in layers])
        value = pipeline.lookup_int8("activation_table", tables, *limits, value, neuron["layer"])
    return value, logic.delay_flag(is_valid, "is_result_valid", value.stage)


def _add_row_counter(stream: ModelStream, increment: Expression, maximum: int, name: str) -> Expression:
    """Returns a counter in [0, maximum] that restarts at 0 for each input row."""
    counter = stream.logic.add_signal(range(maximum + 1), name)
    stream.logic.module.d.sync += counter.eq(Mux(stream.started, 0, counter + increment))
    return counter
