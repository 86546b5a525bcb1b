"""The transmitter's Helium code, run in QEMU, is bit-exact with the integer model."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from owc_embed.ofdm.integer_model import IntegerTransmitter
from tests.c_quality import assert_c_style
from tests.components.transmitter.test_c_bit_exactness import assert_same_codes
from tests.helium import HELIUM_CPU, assert_no_warnings, compilers
from tests.links import add_random_rule, create_config, create_runner, draw_biases, draw_configs, generate_sources

ALL_OPTIONS = create_config(fft=128, qam=32, pilots="4-60/8", gains={"1-20": 0.5}, count_clipped=True, full_scale=20)


@compilers
@settings(max_examples=settings().max_examples // 5, phases=[Phase.generate])
@given(config=draw_configs(), for_speed=st.sampled_from([True, True, False]), data=st.data())
def test_helium_equals_the_integer_model(compiler, config, for_speed, data):
    runner = create_runner(generate_sources(config, HELIUM_CPU, for_speed), HELIUM_CPU, compiler)
    model = IntegerTransmitter(config)
    assert_same_codes(runner, model, data.draw(st.integers(0, 2**16)))
    model.bias = data.draw(draw_biases(config.full_scale))
    runner.set_bias(model.plan.quantize_bias(model.bias))
    assert_same_codes(runner, model)


@pytest.mark.parametrize(
    ("kind", "compiler"), [("linear", "bundled"), ("forest", "arm-none-eabi-gcc"), ("energy", "clang")]
)
def test_an_adaptive_bias_equals_the_integer_model(kind, compiler):
    config = add_random_rule(create_config(fft=256, qam=16, count_clipped=True), kind, 2)
    runner = create_runner(generate_sources(config, HELIUM_CPU), HELIUM_CPU, compiler)
    assert_same_codes(runner, IntegerTransmitter(config))


@pytest.mark.parametrize("platform", [HELIUM_CPU, "portable", "cortex-m4"])
def test_a_file_tuned_for_helium_is_bit_exact_on_any_cpu(platform):
    runner = create_runner(generate_sources(ALL_OPTIONS, HELIUM_CPU), platform)
    assert_same_codes(runner, IntegerTransmitter(ALL_OPTIONS))


def test_a_range_of_8_bits_fills_a_16_bit_dac():
    config = create_config(fft=4096, bits={700: 10}, dac_bits=16, full_scale=2)
    model = IntegerTransmitter(config)
    assert model.plan.range_bits == 8
    assert_same_codes(create_runner(generate_sources(config, HELIUM_CPU), HELIUM_CPU, "arm-none-eabi-gcc"), model)


@pytest.mark.parametrize("fft", [64, 512])
def test_clang_does_not_miscompile_the_portable_fft_for_helium(fft):
    config = create_config(fft=fft, qam=4)
    runner = create_runner(generate_sources(config), HELIUM_CPU, "clang", ["-DTX_PORTABLE"])
    assert_same_codes(runner, IntegerTransmitter(config))


def test_helium_needs_under_half_the_instructions_of_the_portable_code():
    sources = generate_sources(create_config(fft=256, qam=16), HELIUM_CPU)
    runners = [create_runner(sources, HELIUM_CPU, flags=flags) for flags in ([], ["-DTX_PORTABLE"])]
    helium, portable = (runner.measure_cost(np.zeros(runner.get_payload_bytes(), np.uint8)) for runner in runners)
    assert 0 < 2 * helium.instructions < portable.instructions


def test_helium_code_compiles_without_warnings(tmp_path):
    sources = generate_sources(add_random_rule(ALL_OPTIONS, "linear", 2), HELIUM_CPU).sources
    assert_c_style(sources)
    assert_no_warnings(tmp_path, sources, "tx.c")
