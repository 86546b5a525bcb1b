"""Each loop shape and weight layout of the integer layers, and the sharing of memory between layers."""

import re
from dataclasses import replace

import numpy as np
import pytest

from owc_embed.backends.c.graph.relu_scaling import fit_relu_scaling
from owc_embed.cpus import find_cpu
from owc_embed.ir import ops
from owc_embed.ir.graph import Tensor
from owc_embed.ir.interpreter import predict
from owc_embed.ir.layer_arithmetic import LayerArithmetic
from owc_embed.toolchain.compilers import cross_compiler
from tests import c_quality
from tests.artifacts import (
    create_emulated_runner,
)
from tests.drawn_layers import (
    add_layer,
    create_integer_rows,
    finish_with_dequantize,
    run_integer_subgraph,
    start_with_quantize,
)
from tests.graphs import generate_sources, load_emulator, run_c_integers

CPU_NAMES = ["cortex-m4", "cortex-m0plus", "rv32imc"]


def create_window(size, stride=(1, 1), dilation=(1, 1), padding=None):
    return ops.Window(size, stride, dilation, padding or tuple((length // 2,) * 2 for length in size))


def create_network(shape, *layers, dtype="int8", limit=127, lowest=None):
    """Each of `layers` is (output count, window). A window of None is Dense; an output count of None is Depthwise."""
    random = np.random.default_rng(0)
    builder = start_with_quantize(Tensor(shape, dtype, 1.0, 7 * (dtype == "int8")))
    for tensor_id, (outputs, layer_window) in enumerate(layers, 1):
        channels = builder[tensor_id].shape[-1]
        size = () if layer_window is None else layer_window.size
        weights = random.integers(-limit, limit + 1, (outputs, *size, channels) if outputs else (channels, *size))
        weights.flat[0] = lowest or weights.flat[0]
        scales = (random.uniform(1, 2, len(weights)) / limit / weights[0].size ** 0.5).astype(np.float32)
        parts = (weights, random.integers(-999, 999, len(weights)), ("none", "relu")[tensor_id % 2], scales)
        op = (
            ops.Dense(*parts)
            if layer_window is None
            else (ops.Conv if outputs else ops.Depthwise)(*parts, window=layer_window)
        )
        builder.add(
            op,
            tensor_id,
            like=replace(builder[tensor_id], zero_point=(-128, 5, -20)[tensor_id % 3] * (dtype == "int8")),
        )
    return finish_with_dequantize(builder)


def create_layer_chain(dtype):
    """Layers that overwrite their input, that grow, that stride, and that have long runs or many taps."""
    return create_network(
        (9, 7, 13),
        (13, create_window((3, 3))),
        (None, create_window((3, 3))),
        (6, create_window((5, 3), (2, 1))),
        (None, create_window((2, 2), padding=((1, 0), (0, 1)))),
        (19, create_window((3, 2), dilation=(2, 2))),
        (None, create_window((7, 5))),
        (70, create_window((3, 1))),
        (3, create_window((1, 2))),
        dtype=dtype,
        limit=127 if dtype == "int8" else 60,
    )


def create_depth_multiplier_network():
    """One input channel, then multipliers of 5 and 2, in two dimensions and in one."""
    builder = start_with_quantize(Tensor((13, 11, 1), "int8", 1.0, 7))
    tensor_id = add_layer(builder, 1, [0] * 3, create_window((3, 4), padding=((1, 1), (2, 1))), is_depthwise=True)
    tensor_id = add_layer(builder, tensor_id, [0] * 15, create_window((3, 3), (2, 2)), is_depthwise=True)
    tensor_id = builder.add(ops.Reshape((42, 1, 15)), tensor_id)
    add_layer(builder, tensor_id, [0] * 30, create_window((5, 1), dilation=(2, 1)), is_depthwise=True)
    return finish_with_dequantize(builder)


def create_large_bias_network():
    """Only the second tile has a sum that needs more than 23 bits."""
    builder = start_with_quantize(Tensor((40,), "int8", 1.0, 7))
    add_layer(builder, 1, [0] * 9 + [2**24] + [0] * 9)
    return finish_with_dequantize(builder)


NETWORKS = {
    "depth_multipliers": create_depth_multiplier_network,
    "one_large_bias": create_large_bias_network,
    "chain": lambda: create_layer_chain("int8"),
    "chain16": lambda: create_layer_chain("int16"),
    "one_row": lambda: create_network((1, 30, 3), (5, create_window((1, 5), (1, 2))), (None, create_window((1, 3)))),
    "a_weight_of_minus_128": lambda: create_network((3, 91), (11, None), (2, None), lowest=-128),
    "sums_past_23_bits": lambda: create_network((1500,), (5, None)),
    "too_many_weights_to_pair": lambda: create_network((131,), (301, None), (103, None), (7, None)),
}


@pytest.mark.parametrize("cpu", [None, *CPU_NAMES])
@pytest.mark.parametrize("name", NETWORKS)
def test_layers_equal_the_interpreter(name, cpu):
    graph = NETWORKS[name]()
    q = create_integer_rows(graph, 6)
    expected = run_integer_subgraph(graph, q)
    assert len(np.unique(expected)) > 3
    np.testing.assert_array_equal(run_c_integers(graph, q, cpu), expected)


@pytest.mark.parametrize("name", ["chain", "depth_multipliers", "one_large_bias"])
def test_layers_optimized_for_size_equal_the_interpreter(name):
    graph = NETWORKS[name]()
    q = create_integer_rows(graph, 6)
    np.testing.assert_array_equal(run_c_integers(graph, q, for_speed=False), run_integer_subgraph(graph, q))


@pytest.mark.parametrize(
    ("tuned_for", "cpu", "compiler", "flags"),
    [
        ("cortex-m4", "cortex-m0plus", None, ["-Os"]),
        ("cortex-m4", "cortex-m3", None, []),
        ("cortex-m4", "cortex-m4", None, ["-O0"]),
        ("cortex-m0plus", "cortex-m0plus", None, ["-O0"]),
        ("cortex-m0plus", "cortex-m0plus", None, ["-fno-omit-frame-pointer"]),
        ("cortex-m0plus", "cortex-m0plus", "bundled", []),
        ("cortex-m0plus", "cortex-m4", "bundled", []),
        ("rv32imc", "cortex-m0plus", None, []),
        ("rv32imc", "cortex-m4", None, []),
    ],
)
def test_code_tuned_for_one_cpu_is_bit_exact_on_another(tuned_for, cpu, compiler, flags):
    graph = create_network((5, 4, 6), (9, create_window((3, 3))), (None, create_window((3, 3))), (2, None))
    target_cpu = find_cpu(cpu)
    rows = create_integer_rows(graph, 6).astype(np.float32)
    model = create_emulated_runner(
        generate_sources(graph, tuned_for), target_cpu, cross_compiler(target_cpu, compiler), flags
    )
    np.testing.assert_array_equal(model.run(rows).outputs, predict(graph, rows, np.float32))


@pytest.mark.parametrize("command", c_quality.COMPILERS, ids=lambda command: " ".join(command[:4]))
def test_the_header_states_the_size_of_the_work_memory(tmp_path, command):
    for file, text in generate_sources(NETWORKS["one_row"]()).sources.items():
        (tmp_path / file).write_text(text)
    (tmp_path / "all.c").write_text(
        '#include "net.c"\ntypedef char same[sizeof(net_work) == NET_WORK_BYTES ? 1 : -1];\n'
    )
    assert (
        c_quality.run_tool(tmp_path, *command, *c_quality.WARNING_FLAGS, "-ffreestanding", "-O2", "-c", "all.c") == ""
    )


def test_padded_layers_of_one_size_share_their_memory():
    image = (32, 32, 8)
    layer = (8, create_window((3, 3)))
    header = generate_sources(create_network(image, (1, None), (8, None), layer, layer, layer, (1, None))).sources[
        "net.h"
    ]
    assert int(re.search(r"WORK_BYTES (\d+)", header)[1]) < 1.2 * np.prod(image)


def test_a_large_bias_changes_the_layout_of_its_tile_only():
    source = generate_sources(create_large_bias_network()).sources["net.c"]
    assert re.findall(r"net_(\w+)_block weights", source) == ["paired", "unpacked", "paired"]


@pytest.mark.parametrize("name", ["chain", "too_many_weights_to_pair"])
def test_the_inputs_and_outputs_may_be_in_the_work_memory(name):
    graph = NETWORKS[name]()
    functions = ["net_get_int8_input", "net_get_int8_output", "net_predict_int8"]
    model = load_emulator(graph, "cortex-m4", entries=functions)
    core = model.executor.core
    work = core.allocate(model.work_size)
    x, y = (core.call(function, work) for function in functions[:2])
    rows = create_integer_rows(graph, 3)
    for row, expected in zip(rows, run_integer_subgraph(graph, rows), strict=True):
        core.write(x, row.tobytes())
        core.call("net_predict_int8", x, y, work)
        np.testing.assert_array_equal(np.frombuffer(core.read(y, len(expected)), np.int8), expected)


@pytest.mark.parametrize("shifts", [(-2, -3, -4), (-8, -9, -10)])
def test_the_fitted_relu_scaling_equals_the_requantization_for_every_sum(shifts):
    multipliers = np.random.default_rng(0).integers(2**30, 2**31, 3)
    arithmetic = LayerArithmetic(multipliers, np.array(shifts), np.full(3, 2**20), -128, 127)
    output = Tensor((3,), "int8", 1.0, -128)
    scaling = fit_relu_scaling(arithmetic, output)
    sums = np.arange(-1000, 520 << -min(shifts))[:, None]
    products = (sums + scaling.bias_offsets) * scaling.rows[:, 0] + 2**31 >> 32
    actual = (products + scaling.rows[:, 1] >> scaling.shift).clip(-128, 127)
    np.testing.assert_array_equal(actual, arithmetic.requantize_sums(sums, output))
