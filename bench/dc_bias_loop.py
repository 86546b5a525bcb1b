"""The adaptive transmitter on test blocks, through the generated C: `python -m bench.dc_bias_loop [SYMBOLS ...]`."""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import owc_embed
from bench.report import format_upper_bound, print_header, print_row
from bench.timing import measure_cpu_seconds, run_command
from owc_embed.api.transmitter import load_transmitter_config
from owc_embed.backends.c.options import CodegenOptions
from owc_embed.common.parallel import map_parallel, use_workers
from owc_embed.components.transmitter.c_artifact import build_transmitter_artifact
from owc_embed.components.transmitter.runner import TransmitterRunner, TransmitterSources
from owc_embed.cpus import DEFAULT_CPU
from owc_embed.ofdm import theory
from owc_embed.ofdm.adaptive.features import compute_block_features
from owc_embed.ofdm.adaptive.setting import BiasSetting
from owc_embed.ofdm.reference import FloatTransmitter
from owc_embed.ofdm.transmitter import Transmitter
from owc_embed.tables.table import Table
from owc_embed.tasks.dc_bias.comparison import METHODS, predict_with_all_methods
from owc_embed.tasks.dc_bias.labels import BerEvaluator
from owc_embed.tasks.dc_bias.methods import LabeledBlocks
from owc_embed.tasks.dc_bias.training import read_blocks
from owc_embed.toolchain.compilers import cross_compiler, find_host_compiler
from owc_embed.toolchain.executor_unicorn import UnicornExecutor
from owc_embed.toolchain.host import load_library

POWER_TARGETS = {100: 2, 10: 3, 1: 2.5}  # % above the oracle, by symbols per block
TRAINING_BLOCKS = 15_000
TEST_BLOCKS = 10_005
_LINK = {"full_scale": 12}  # avoids upper clipping for the baselines with large biases
_RECEIVED_SYMBOLS = 400  # of each setting, sent through noise and the receiver
_CALLS = 100_000
_TIMER = """
#include "tx.inc"
static tx_block_statistics block;
void fill(const uint8_t *payload)
{
    static tx_state state;
    static uint16_t dac[TX_SYMBOL_SAMPLES];
    tx_init(&state);
    for (int n = 0; n < TX_BLOCK_SYMBOLS; n++) {
        tx_modulate_symbol(&state, payload, dac);
        tx_accumulate_statistics(&block, tx_predictors, dac);
    }
}
int32_t predict(int32_t calls)
{
    int32_t bias = 0;
    while (calls--) { /* each call depends on the previous result */
        block.tails[1] ^= (uint64_t)(bias & 1);
        bias = tx_predict_bias(&block, tx_predictors);
    }
    return bias;
}
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        sizes = [int(argument) for argument in sys.argv[1:]] or list(POWER_TARGETS)
        for symbols in sizes:
            _run_closed_loop(directory, symbols)
        print_header(
            "Cost at N=1024, 16-QAM", ["Bias", "Symbols", "M4 per symbol", "M4 prediction", "Host µs", "Flash"]
        )
        for symbols in sizes:
            for method, source in _get_bias_sources(directory, symbols).items():
                _measure_cost(method, source, symbols)
        usage = run_command(["simulate", "dc-bias", "-o", directory / "timed.csv"])
        seconds = format_upper_bound(usage.wall_seconds, 60, ".1f")
        print(f"\n5,000 blocks of 10 symbols: {seconds} s, {usage.peak_gb:.2f} GB.")


def _get_bias_sources(directory: Path, symbols: int) -> dict[str, str]:
    return {method: method if method == "energy" else str(directory / f"{method}{symbols}.owc") for method in METHODS}


def _run_closed_loop(directory: Path, symbols: int) -> None:
    start = time.perf_counter()
    sources = _get_bias_sources(directory, symbols)
    table = owc_embed.simulate("dc-bias", rows=TRAINING_BLOCKS, symbols=symbols)
    for method in ("linear", "forest"):
        owc_embed.train(table, task="dc-bias", model=method, out=sources[method], test_fraction=0, report=False)
    training_blocks = read_blocks(Table.from_frame(table))
    with use_workers(None):
        results = pd.concat(
            map_parallel(
                _run_setting, [(training_blocks, index, sources) for index in range(len(training_blocks.settings))]
            )
        )
    totals = results.groupby("method", sort=False).mean()
    title = f"{TEST_BLOCKS:,} blocks of {symbols} symbols ({time.perf_counter() - start:.0f} s)"
    print_header(title, ["Method", "Power above the oracle, %", "Blocks missed, %", "Counted BER"])
    for method, row in totals.drop("Oracle").iterrows():
        has_target = method == METHODS["linear"]
        excess = 100 * (row["power"] / totals.loc["Oracle", "power"] - 1)
        power = format_upper_bound(excess, POWER_TARGETS.get(symbols) if has_target else None, ".2f")
        print_row(
            [
                method,
                power,
                format_upper_bound(100 * row["missed"], 1.5 if has_target else None, ".2f"),
                f"{row['ber']:.2e}",
            ]
        )


def _run_setting(job: tuple[LabeledBlocks, int, dict[str, str]]) -> pd.DataFrame:
    training_blocks, index, sources = job
    setting = training_blocks.settings[index]
    generator = np.random.default_rng([1, index])
    link = {"fft": setting.fft, "qam": setting.qam, **_LINK}
    fixed = owc_embed.transmitter(link)
    evaluator = BerEvaluator(fixed.config, replace(setting, step=0))  # the codes are already quantised
    size = fixed.payload_bytes * setting.symbols
    reference = FloatTransmitter(fixed.config)
    payloads = [generator.bytes(size) for _ in range(TEST_BLOCKS // len(training_blocks.settings))]
    minimum_biases = []
    features = []
    for payload in payloads:
        signal = reference.modulate_points(points := reference.map_payload(payload))
        minimum_biases.append(evaluator.create_block(points).find_minimum_bias(signal))
        features.append(pd.DataFrame(compute_block_features(signal[None], setting)))
    columns = {str(name): values.to_numpy() for name, values in pd.concat(features).items()}
    baselines = predict_with_all_methods(
        training_blocks, LabeledBlocks(training_blocks.settings, np.full(len(minimum_biases), index), columns), 0.01, 0
    )

    rows = []
    for method, biases in ({"Oracle": np.array(minimum_biases)} | baselines).items():
        source = next((sources[key] for key, title in METHODS.items() if title == method), None)
        adaptive = source and owc_embed.transmitter(link | {"bias": source, "block_symbols": setting.symbols})
        rows.append(
            {"method": method, **_transmit_blocks(adaptive or fixed, None if adaptive else biases, payloads, evaluator)}
        )
    return pd.DataFrame(rows)


def _transmit_blocks(
    transmitter: Transmitter, biases: NDArray | None, payloads: list[bytes], evaluator: BerEvaluator
) -> dict[str, Any]:
    config = transmitter.config
    setting = evaluator.setting
    transmitter.reset()
    reference = FloatTransmitter(config)
    step = config.full_scale / 2**config.dac_bits
    frame = [np.tile(transmitter.preamble(), (config.preamble, 1))]
    powers = []
    bers = []
    for block_index, payload in enumerate(payloads):
        if biases is not None:
            transmitter.bias = biases[block_index]
        codes = transmitter.symbols(payload)
        samples = codes[:, config.cyclic_prefix :] * step
        powers.append(samples.mean())
        bers.append(evaluator.create_block(reference.map_payload(payload)).compute_ber(samples - powers[-1]))
        if block_index * setting.symbols < _RECEIVED_SYMBOLS:
            frame.append(codes)
    ber = _count_ber(config, setting, np.concatenate(frame, axis=None) * step, b"".join(payloads[: len(frame) - 1]))
    return {"power": np.mean(powers), "missed": np.mean(np.array(bers) > setting.ber), "ber": ber}


def _count_ber(config: Any, setting: BiasSetting, samples: NDArray, payload: bytes) -> float:
    noise = config.amplitudes[1] * np.sqrt(config.fft / theory.from_db(setting.snr_db))
    received = samples + np.random.default_rng(2).normal(0, noise, len(samples))
    decoded = owc_embed.Receiver(config).receive(received, within=config.fft // 2).payload
    return float(np.unpackbits(np.frombuffer(decoded, np.uint8) ^ np.frombuffer(payload, np.uint8)).mean())


def _measure_cost(method: str, source: str, symbols: int) -> None:
    config = load_transmitter_config({"fft": 1024, "qam": 16, "bias": source, "block_symbols": symbols})
    files = build_transmitter_artifact(config, CodegenOptions("tx")).sources
    generator = np.random.default_rng(0)
    sources = TransmitterSources("tx", files, config.symbol_samples, True, False, True)
    executor = UnicornExecutor(sources.render_harness(), DEFAULT_CPU, cross_compiler(DEFAULT_CPU))
    runner = TransmitterRunner(sources, executor)
    blocks = generator.integers(0, 256, (max(100 // symbols, 4), symbols, config.count_payload_bytes(16)), np.uint8)
    profiles = [executor.core.profile(*runner.prepare_symbol_call(block)) for block in blocks]
    predictor_functions = ("tx_predict_bias", "tx_evaluate_forest")
    prediction = max(
        sum(n for name, n in profile.functions.items() if name.startswith(predictor_functions)) for profile in profiles
    )
    declarations = "void fill(const char *payload); int32_t predict(int32_t calls);"
    timer = load_library(
        {"tx.h": files["tx.h"], "tx.inc": files["tx.c"], "timer.c": _TIMER}, declarations, find_host_compiler()
    )
    timer.lib.fill(blocks[0, 0].tobytes())
    microseconds = measure_cpu_seconds(lambda: timer.lib.predict(_CALLS)) / _CALLS * 1e6
    has_target = method == "linear"
    cells = (
        format_upper_bound(
            max(profile.cycles for profile in profiles) / symbols, 38_000 if has_target and symbols == 1 else None
        ),
        format_upper_bound(prediction, 300 if has_target else None),
        format_upper_bound(microseconds, 1 if has_target else None, ".3f"),
    )
    print_row([METHODS[method], str(symbols), *cells, f"{executor.flash:,}"])


if __name__ == "__main__":
    main()
