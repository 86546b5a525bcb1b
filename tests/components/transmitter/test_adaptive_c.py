"""The C of an adaptive transmitter is bit-exact with the integer model."""

import numpy as np
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from owc_embed.ofdm.integer_model import IntegerTransmitter
from tests.links import add_random_rule, create_runner, draw_configs, generate_payloads, generate_sources


@pytest.mark.parametrize("platform", ["host", "cortex-m4", "cortex-m0plus", "rv32imc"])
@settings(max_examples=settings().max_examples // 4, phases=[Phase.generate])
@given(draw_configs(), st.sampled_from(["linear", "forest", "energy"]), st.sampled_from([3, 1, 5]), st.integers(0, 999))
def test_adaptive_c_equals_integer_model(platform, config, kind, symbols, seed):
    assume(config.qam and config.full_scale >= 6)
    config = add_random_rule(config, kind, symbols, seed)
    model = IntegerTransmitter(config)
    runner = create_runner(generate_sources(config), platform)
    assert runner.set_qam(next(order for order in (4, 8, 16) if order not in config.qam)) == 0
    for order in config.qam:
        model.qam = order
        assert runner.set_qam(order) == model.payload_bytes
        np.testing.assert_array_equal(runner.generate_preamble(), model.preamble())
        random = np.random.default_rng(seed).integers(0, 256, (3 * symbols, model.payload_bytes), np.uint8)
        payload = np.vstack([generate_payloads(model, seed), random])
        np.testing.assert_array_equal(runner.generate_symbols(payload), model.symbols(payload))
        assert runner.get_bias() == model.plan.quantize_bias(model.bias)
    assert runner.pop_clipped_count() == model.clipped * config.count_clipped
