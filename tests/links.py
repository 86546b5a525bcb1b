"""Hypothesis strategies for transmitter configurations, test payloads, and runners for their generated C."""

from dataclasses import replace

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.common.errors import OwcError
from owc_embed.components.transmitter.c.generate import generate_transmitter_c
from owc_embed.components.transmitter.runner import TransmitterRunner, TransmitterSources
from owc_embed.cpus import CPUS, find_cpu
from owc_embed.ofdm.adaptive.features import LINEAR_FEATURES
from owc_embed.ofdm.adaptive.predictor import BiasForest, BiasPredictor, BiasRule
from owc_embed.ofdm.adaptive.request import BiasRequest
from owc_embed.ofdm.adaptive.setting import BiasSetting
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.plan import plan_transmitter
from owc_embed.ofdm.qam import QAM_ORDERS
from owc_embed.ofdm.stress import generate_peak_bytes
from owc_embed.ofdm.waveform import FFT_SIZES
from owc_embed.toolchain.compilers import cross_compiler, find_host_compiler
from owc_embed.toolchain.executor_host import HostExecutor
from owc_embed.toolchain.executors import create_executor


def create_config(**settings):
    return TransmitterConfig.from_settings(settings)


def add_random_rule(config, kind, symbols, seed=0):
    """Uses random weights, so that every feature and both clamps affect the bias."""
    generator = np.random.default_rng(seed)
    predictors = {}
    for order in config.qam:
        setting = BiasSetting(config.fft, order, symbols, 3.0, 1e-3)
        weights = generator.normal(0, 0.3, len(LINEAR_FEATURES)) * (kind == "linear")
        trees = None
        if kind == "forest":
            children = np.array([[1, ~0], [~1, 2], [~2, ~3]])
            thresholds = generator.normal([-3, 3, 1], 0.02)
            trees = BiasForest(np.array([0, ~3, 1]), np.arange(3), thresholds, children, generator.normal(0, 0.3, 4))
        predictors[order] = BiasPredictor(setting, weights, 2.0, setting.budget, trees)
        if kind == "energy":
            predictors[order] = BiasPredictor.create_energy_rule(setting, setting.budget)
    request = BiasRequest("energy", symbols, None, None, None)
    return replace(config, bias_request=request, bias_rule=BiasRule("random weights", 0.01, predictors))


def generate_sources(config, cpu="cortex-m4", speed=True, name="tx"):
    code = generate_transmitter_c(
        plan_transmitter(config), CodegenOptions(name, find_cpu(cpu), "speed" if speed else "size")
    )
    return TransmitterSources(
        name, code, config.symbol_samples, bool(config.qam), config.count_clipped, bool(config.bias_rule)
    )


def create_runner(sources, platform, compiler=None, flags=()):
    harness = sources.render_harness()
    if platform in CPUS:
        cpu = find_cpu(platform)
        return TransmitterRunner(sources, create_executor(harness, cpu, cross_compiler(cpu, compiler), flags))
    host_flags = ["-O1", "-DTX_PORTABLE"] if platform == "portable" else ["-O1"]
    return TransmitterRunner(sources, HostExecutor(harness, find_host_compiler(compiler), host_flags))


def draw_biases(full_scale):
    return st.sampled_from([0.0, full_scale / 2, full_scale]) | st.floats(0, full_scale)


@st.composite
def draw_configs(draw):
    fft = draw(st.sampled_from(FFT_SIZES))
    carriers = np.arange(1, fft // 2)
    generator = np.random.default_rng(draw(st.integers(0, 2**16)))
    count = draw(st.sampled_from([len(carriers), 1, 2, 9]) | st.integers(1, len(carriers)))
    start = draw(st.integers(0, len(carriers) - count))
    used = draw(st.sampled_from([carriers[start : start + count], generator.permutation(carriers)[:count]]))
    pilots = generator.permutation(used)[: draw(st.sampled_from([0, 0, 1, count // 8]))]
    full_scale = draw(st.sampled_from([10.0, 6.0, 1.0, 64.0]) | st.floats(1, 64))
    settings = {
        "fft": fft,
        "cyclic_prefix": draw(st.sampled_from([0, fft // 16, fft]) | st.integers(0, fft)),
        "dac_bits": draw(st.sampled_from([12, 8, 16]) | st.integers(8, 16)),
        "full_scale": full_scale,
        "bias": draw(draw_biases(full_scale)),
        "scramble": draw(st.booleans()),
        "scrambler_seed": draw(st.integers(1, 2**32 - 1)),
        "count_clipped": draw(st.booleans()),
        "unused": np.setdiff1d(carriers, used),
        "pilots": pilots,
    }
    if draw(st.booleans()):
        settings["gains"] = draw(st.sampled_from([1 + carriers / 50, 10 ** generator.uniform(-2.9, 0, len(carriers))]))
    if draw(st.integers(0, 2)) == 2:
        run = draw(st.sampled_from([1, 5, 37, 200]))
        settings["bits"] = generator.integers(0, 11, len(carriers)).repeat(run)[: len(carriers)]
    else:
        settings["qam"] = draw(
            st.lists(st.sampled_from(QAM_ORDERS[-3:] if count < 4 else QAM_ORDERS), min_size=1, max_size=2)
        )
    try:
        config = TransmitterConfig.from_settings(settings)
        plan_transmitter(config)
    except OwcError:
        assume(False)
    return config


def generate_payloads(model, seed):
    """Returns payloads for the next symbols of `model`: random, constant, periodic, and fully or partly peaked."""
    generator = np.random.default_rng(seed)
    size = model.payload_bytes
    rows = [generator.integers(0, 256, size) for _ in range(2)]
    rows += [np.full(size, value) for value in (0, 255, generator.integers(256))]
    rows += [np.resize(generator.integers(0, 256, period), size) for period in (2, 5, 16)]
    for fraction in (1.0, *10 ** generator.uniform(-1.3, 0, 5)):
        peak = generate_peak_bytes(model, generator.integers(model.config.fft), generator.choice([-1, 1]))
        rows.append(np.where(generator.random(size) < fraction, peak, generator.integers(0, 256, size)))
    return model.descramble_payload(np.array(rows, np.uint8))
