"""Integer C against the tflite-micro wheel and the interpreter, on the host and the emulated CPUs."""

import subprocess

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from owc_embed.backends.tflite import serialize_tflite_model
from owc_embed.importers.tflite import import_tflite
from owc_embed.importers.tflite.native import run_litert, run_micro
from owc_embed.ir import ops
from owc_embed.ir.graph import Tensor
from owc_embed.ir.interpreter import predict
from tests import c_quality
from tests.drawn_layers import (
    KINDS,
    create_integer_rows,
    draw_integer_graph,
    finish_with_dequantize,
    run_integer_subgraph,
    start_with_quantize,
)
from tests.graphs import generate_sources, run_c, run_c_integers
from tests.support import data_file, need_module

need_module("tflite_micro")
CPUS = [None, "cortex-m4", "cortex-m0plus", "rv32imc"]
MODELS = ["ad01_int8", "cnn_small", "hello_world_int8", "kws_ref_model", "mlp_small"]


def limit_examples(fraction):
    """Returns settings with `fraction` of the examples and no shrinking, because each example is compiled."""
    return settings(max_examples=max(2, int(settings().max_examples * fraction)), phases=[Phase.generate])


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("model", MODELS)
def test_published_models_equal_tflite_micro(model, cpu):
    data = data_file(f"tflite/{model}.tflite").read_bytes()
    graph = import_tflite(data).model
    q = create_integer_rows(graph, 3 if cpu else 30)
    expected = run_micro(data, q)
    np.testing.assert_array_equal(run_integer_subgraph(graph, q), expected)
    np.testing.assert_array_equal(run_c_integers(graph, q, cpu), expected)


@pytest.mark.parametrize("cpu", CPUS)
@limit_examples(0.16)
@given(graph=draw_integer_graph(KINDS), for_speed=st.sampled_from([True, True, False]))
def test_drawn_int8_layers_equal_tflite_micro(cpu, graph, for_speed):
    q = create_integer_rows(graph, 9)
    np.testing.assert_array_equal(
        run_c_integers(graph, q, cpu, for_speed), run_micro(serialize_tflite_model(graph)[0], q)
    )


@pytest.mark.parametrize("cpu", CPUS)
@limit_examples(0.12)
@given(graph=draw_integer_graph(KINDS, "int16"))
def test_drawn_int16_layers_equal_the_interpreter(cpu, graph):
    q = create_integer_rows(graph, 9)
    np.testing.assert_array_equal(run_c_integers(graph, q, cpu), run_integer_subgraph(graph, q))


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@limit_examples(0.08)
@given(data=st.data())
def test_drawn_layers_compile_strictly_and_have_no_undefined_behaviour(tmp_path_factory, dtype, data):
    graph = data.draw(draw_integer_graph((*KINDS, "unary", "unary"), dtype))
    directory = tmp_path_factory.mktemp("strict")
    for name, text in generate_sources(graph).sources.items():
        (directory / name).write_text(text)
    (directory / "main.c").write_text(
        """#include "net.h"
        int main(void)
        {
            static float x[NET_N_INPUTS], y[NET_N_OUTPUTS];
            static net_work work;
            const float values[] = {3e38f, -3e38f, 0.0f, 0.3f, -1.7f};
            for (int row = 0; row < 25; row++) {
                for (int i = 0; i < NET_N_INPUTS; i++) x[i] = values[(row + i * (row / 5)) % 5];
                net_predict(x, y, &work);
            }
            return 0;
        }"""
    )
    for compiler in c_quality.COMPILERS:
        c_quality.run_tool(directory, *compiler, *c_quality.WARNING_FLAGS, "-ffreestanding", "-fsyntax-only", "net.c")
    c_quality.run_tool(
        directory, "gcc", "-fsanitize=address,undefined,float-cast-overflow", "net.c", "main.c", "-o", "net"
    )
    process = subprocess.run([directory / "net"], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")


@pytest.mark.parametrize("cpu", [None, "cortex-m0plus"])
@pytest.mark.parametrize(
    "tensor", [Tensor((), "int8", 0.25, -3), Tensor((), "int8", 1.0), Tensor((), "int16", 2**-9 * 1.375)]
)
def test_quantize_rounds_halves_away_and_saturates(tensor, cpu):
    halves = (np.arange(-140, 140) + 0.5).astype(np.float32) * np.float32(tensor.scale)
    far = np.array([0, -0.0, 1e-45, 1e5, -1e5, 2e9, -5e9, 3e38, -3e38, np.inf, -np.inf], np.float32)
    row = np.concatenate([halves, np.nextafter(halves, np.float32(0)), np.nextafter(halves, halves * 2), far])[None]
    graph = finish_with_dequantize(
        start_with_quantize(Tensor(row.shape[1:], tensor.dtype, tensor.scale, tensor.zero_point))
    )
    expected = predict(graph, row, np.float32)
    assert expected[0, 139:141].tolist() == [-tensor.scale, tensor.scale]
    np.testing.assert_array_equal(run_c(graph, row, cpu), expected)


@pytest.mark.parametrize("cpu", CPUS)
def test_a_wide_layer_with_every_input_at_its_extreme(cpu):
    weights = np.repeat([[127], [-127]], 16_000, axis=1)
    builder = start_with_quantize(Tensor((16_000,), "int8", 1.0, -128))
    builder.add(
        ops.Dense(weights, np.zeros(2, int), "none", np.ones(1, np.float32)), 1, like=Tensor((), "int8", 2.0**22)
    )
    outputs = run_c_integers(finish_with_dequantize(builder), np.full((1, 16_000), 127), cpu)
    assert outputs.tolist() == [[124, -124]]  # 16,000 × 127 × 255 / 2^22


def test_rounding_matches_tflite_micro_and_not_litert():
    builder = start_with_quantize(Tensor((256, 1), "int8"))
    layer = ops.Dense(np.array([[1]]), np.zeros(1, int), "none", np.array([0.3], np.float32))
    builder.add(layer, 1, like=Tensor((), "int8"))
    graph = finish_with_dequantize(builder)
    q = np.arange(-128, 128, dtype=np.int8)[None]
    data = serialize_tflite_model(graph)[0]
    outputs = run_c_integers(graph, q)
    assert outputs[0, 128 + 1] == 1  # 0.3 is computed as 0.6, which is rounded, halved and rounded again
    np.testing.assert_array_equal(outputs, run_micro(data, q))
    assert (outputs != run_litert(data, q)).any()
