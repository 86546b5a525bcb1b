"""The C is bit-exact with the integer model, for any link, payload and CPU."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from owc_embed.cpus import BENCH_CPUS, CPUS
from owc_embed.ofdm.integer_model import IntegerTransmitter
from tests.links import create_config, create_runner, draw_biases, draw_configs, generate_payloads, generate_sources
from tests.support import need_tool

PLATFORMS = ["host", "portable", *(cpu.name for cpu in BENCH_CPUS)]


def assert_same_codes(runner, model, seed=0):
    payload = generate_payloads(model, seed)
    clipped = model.clipped
    np.testing.assert_array_equal(runner.generate_symbols(payload), model.symbols(payload))
    np.testing.assert_array_equal(runner.generate_preamble(), model.preamble())
    assert runner.pop_clipped_count() == (model.clipped - clipped) * model.config.count_clipped


@pytest.mark.parametrize("platform", PLATFORMS)
@settings(max_examples=settings().max_examples // 5, phases=[Phase.generate])  # shrinking would compile for minutes
@given(config=draw_configs(), tuned_for=st.sampled_from(list(CPUS)), speed=st.booleans(), data=st.data())
def test_c_equals_the_integer_model(platform, config, tuned_for, speed, data):
    runner = create_runner(generate_sources(config, tuned_for, speed), platform)
    model = IntegerTransmitter(config)
    assert_same_codes(runner, model, data.draw(st.integers(0, 2**16)))
    if platform == "cortex-m4":
        stack = runner.measure_cost(np.zeros(model.payload_bytes, np.uint8)).stack
        assert runner.state_size + runner.executor.static_ram + stack <= 2 * config.fft + 256
        runner.init()
        model.reset()
    for order in (*config.qam[::-1], *config.list_qam_orders()[::4]) or (None,):
        if order:
            model.qam = order
            assert runner.set_qam(order) == model.payload_bytes
        model.bias = data.draw(draw_biases(config.full_scale))
        runner.set_bias(model.plan.quantize_bias(model.bias))
        assert_same_codes(runner, model, data.draw(st.integers(0, 2**16)))


@pytest.mark.parametrize(
    ("cpu", "compiler", "flag"),
    [
        ("cortex-m4", "arm-none-eabi-gcc", "-O0"),
        ("cortex-m4", "clang", "-O2"),
        ("cortex-m3", "arm-none-eabi-gcc", "-O2"),
        ("cortex-m0plus", "arm-none-eabi-gcc", "-Os"),
        ("cortex-m0plus", "clang", "-O2"),
    ],
)
def test_inline_assembly_is_exact_with_other_compilers_and_flags(cpu, compiler, flag):
    config = create_config(fft=128, qam=32, pilots="4-60/8", gains={"1-20": 0.5}, count_clipped=True, full_scale=20)
    runner = create_runner(generate_sources(config, cpu), cpu, need_tool(compiler), [flag])
    assert_same_codes(runner, IntegerTransmitter(config))


@pytest.mark.parametrize(("fft", "full_scale"), [(256, 8), (1024, 8), (4096, 64)])
def test_a_sparse_spectrum_does_not_wrap_in_the_split(fft, full_scale):
    config = create_config(fft=fft, bits={fft // 8 * 3: 10}, full_scale=full_scale)
    model = IntegerTransmitter(config)
    assert model.plan.fft.split_is_wide
    assert_same_codes(create_runner(generate_sources(config), "portable"), model)


def test_the_largest_bias_does_not_carry_into_the_next_sample():
    """The portable code biases two samples in one word. Here the even one is as large as its fast path allows."""
    config = create_config(fft=256, qam=16, dac_bits=8, full_scale=10, bias=10)
    plan = IntegerTransmitter(config).plan
    sources = generate_sources(config)
    assert plan.range_bits == 14
    assert plan.fft.stages[-1].guarded
    sources.sources["tx.c"] = sources.sources["tx.c"].replace(
        "    tx_write_samples(state,",
        "    for (int i = 0; i < 128; i++) state->points[i] = TX_POINT(8191, -64) + TX_GUARD(1);\n"
        "    tx_write_samples(state,",
    )
    assert create_runner(sources, "portable").generate_preamble()[config.cyclic_prefix] == 255


def test_out_of_range_bias_is_clamped_and_qam_is_rejected():
    config = create_config(fft=64, qam=16, unused="3-31")
    runner = create_runner(generate_sources(config), "host")
    model = IntegerTransmitter(config)
    assert [runner.set_qam(order) for order in (0, 1, 8, 17, 2048, 2**32 - 1)] == [0] * 6
    for units, model.bias in ((-(2**31), 0), (2**31 - 1, config.full_scale)):
        runner.set_bias(units)
        assert_same_codes(runner, model)
