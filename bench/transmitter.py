"""The transmitter on each CPU, compared with CMSIS-DSP's recorded figures, and on the host, compared with NumPy."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

import owc_embed
from bench.report import format_lower_bound, format_speed_up, format_upper_bound, print_header, print_row
from owc_embed.backends.c.options import CodegenOptions, OptimizationGoal
from owc_embed.components.transmitter.c_artifact import build_transmitter_artifact, measure_sqnr_db
from owc_embed.components.transmitter.verifier import BLOCK_SYMBOLS, TransmitterVerifier, measure_block_latency
from owc_embed.cpus import BENCH_CPUS, Cpu
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.qam import QAM_ORDERS
from owc_embed.ofdm.waveform import FFT_SIZES
from owc_embed.pipeline.results import CpuCost
from owc_embed.toolchain.compilers import cross_compiler, find_host_compiler
from owc_embed.toolchain.executor_unicorn import UnicornExecutor

_BASE_SETTINGS = {"fft": 1024, "qam": 16, "scramble": False}
_CPU_NAMES = [cpu.name for cpu in BENCH_CPUS]
_M4 = BENCH_CPUS[0]
_MIN_SQNR_DB = 62
_MAX_FLASH = 8_000
_HOST_SPEED_UP = 3
_SIZES = (256, 512, 1024)


@dataclass(frozen=True)
class Peer:
    """The same chain on CMSIS-DSP ec1bb752, measured earlier with this cycle model and GCC 12.2 at -O3."""

    name: str
    cycles: tuple[int, int, int]
    flash: int | None
    sqnr_db: float


_PEERS = {  # the fastest first
    "cortex-m4": [
        Peer("q15", (15_830, 29_496, 69_006), 39_280, 45.8),
        Peer("f32", (25_995, 53_972, 104_471), 13_928, 140),
    ],
    "cortex-m0plus": [Peer("q15", (51_674, 110_475, 241_192), None, 43.8)],
    "rv32imc": [Peer("q31", (32_076, 59_211, 138_237), None, 137)],
}
_TARGETS = {
    "cortex-m4": (6_300, 11_800, 27_600),
    "cortex-m0plus": (25_800, 55_200, 120_500),
    "rv32imc": (16_000, 29_600, 69_100),
}
_OPTIONS: dict[str, dict[str, Any]] = {
    "None": {},
    "Scrambler": {"scramble": True},
    "32 pilots": {"pilots": "8-504/16"},
    "Upper half unused": {"unused": "257-511"},
    "Gains": {"gains": np.linspace(1, 3, 511)},
    "Loading: 8, 6, 4, 2 bits": {"qam": None, "bits": {"1-128": 8, "129-256": 6, "257-384": 4, "385-511": 2}},
    "Counting clipped samples": {"count_clipped": True},
    "Bias 1.5": {"bias": 1.5},
    "Full scale 13": {"full_scale": 13},
}


def _create_config(**changes: Any) -> TransmitterConfig:
    settings = {key: value for key, value in (_BASE_SETTINGS | changes).items() if value is not None}
    return TransmitterConfig.from_settings(settings)


@cache
def _measure_cost(config: TransmitterConfig, cpu: Cpu, optimize: OptimizationGoal = "speed") -> CpuCost:
    """Verifies the export on `cpu`, and then measures it as `owc-embed bench` does."""
    verifier = TransmitterVerifier(build_transmitter_artifact(config, CodegenOptions("tx", cpu, optimize)))
    executor = UnicornExecutor(verifier.render_harness(), cpu, cross_compiler(cpu))
    verifier.verify_outputs(executor, 0, None)
    return verifier.measure_cost(executor, 0)


def _format_cycles(config: TransmitterConfig, optimize: OptimizationGoal = "speed") -> list[str]:
    return [f"{_measure_cost(config, cpu, optimize).mean_cycles:,}" for cpu in BENCH_CPUS]


def compare_with_cmsis() -> None:
    columns = ["CPU", "Code", *(f"N={size}" for size in _SIZES), "Flash at 1024", "SQNR at 1024, dB"]
    print_header(
        "Against CMSIS-DSP ec1bb752, whose figures were recorded earlier with GCC 12.2, not in this run", columns
    )
    sqnr = format_lower_bound(measure_sqnr_db(_create_config()), _MIN_SQNR_DB)
    for cpu in BENCH_CPUS:
        cycles = [_measure_cost(_create_config(fft=size), cpu).mean_cycles for size in _SIZES]
        peers = _PEERS[cpu.name]
        flash = format_upper_bound(_measure_cost(_create_config(), cpu).flash, _MAX_FLASH if cpu == _M4 else None)
        print_row(
            [cpu.name, "owc-embed", *map(format_upper_bound, cycles, _TARGETS[cpu.name], strict=False), flash, sqnr]
        )
        for peer in peers:
            figures = [f"{figure:,}" if figure else "" for figure in (*peer.cycles, peer.flash, peer.sqnr_db)]
            print_row(["", f"CMSIS {peer.name}, recorded", *figures])
        ratios = [f"{theirs / ours:.2f}×" for theirs, ours in zip(peers[0].cycles, cycles, strict=True)]
        print_row(["", f"Faster than {peers[0].name} by", *ratios, "", ""])


def measure_fft_sizes() -> None:
    print_header("By FFT size", ["N", *_CPU_NAMES, "Flash on M4", "RAM and stack on M4", "SQNR, dB"])
    for size in FFT_SIZES:
        config = _create_config(fft=size)
        m4 = _measure_cost(config, _M4)
        ram = format_upper_bound(m4.ram + m4.stack, 2 * size + 256)
        print_row(
            [
                str(size),
                *_format_cycles(config),
                f"{m4.flash:,}",
                ram,
                format_lower_bound(measure_sqnr_db(config), _MIN_SQNR_DB),
            ]
        )


def measure_qam_orders() -> None:
    print_header("By QAM order, at N=1024", ["QAM", *_CPU_NAMES, "Flash on M4", "SQNR, dB"])
    for order in QAM_ORDERS:
        config = _create_config(qam=order)
        print_row(
            [
                str(order),
                *_format_cycles(config),
                f"{_measure_cost(config, _M4).flash:,}",
                f"{measure_sqnr_db(config):.1f}",
            ]
        )


def measure_options() -> None:
    print_header("One option at a time, at N=1024", ["Option", *_CPU_NAMES, "Flash on M4"])
    builds: dict[str, tuple[TransmitterConfig, OptimizationGoal]] = {
        name: (_create_config(**changes), "speed") for name, changes in _OPTIONS.items()
    }
    builds["`--optimize size`"] = (_create_config(), "size")
    for name, (config, optimize) in builds.items():
        print_row([name, *_format_cycles(config, optimize), f"{_measure_cost(config, _M4, optimize).flash:,}"])


def measure_limits() -> None:
    columns = ["Full scale", "SQNR, dB", *(f"{cpu_name}: worst symbol over the mean" for cpu_name in _CPU_NAMES)]
    print_header("Wide ranges and periodic payloads, at N=1024", columns)
    for full_scale in (10, 13, 25, 64):
        config = _create_config(full_scale=full_scale)
        costs = (_measure_cost(config, cpu) for cpu in BENCH_CPUS)
        slowdowns = (f"{cost.worst_cycles / cost.mean_cycles - 1:+.0%}" for cost in costs)
        print_row([str(full_scale), f"{measure_sqnr_db(config):.1f}", *slowdowns])


def measure_sample_rates(clock: float) -> None:
    print_header(
        f"Million samples per second at {clock:g} MHz, with the scrambler, for the slowest symbol observed",
        ["N", *_CPU_NAMES],
    )
    for size in _SIZES:
        config = _create_config(fft=size, scramble=True)
        rates = (clock * config.symbol_samples / _measure_cost(config, cpu).worst_cycles for cpu in BENCH_CPUS)
        print_row([str(size), *(f"{rate:.2f}" for rate in rates)])


def measure_host_latency() -> None:
    columns = ["N", "C: median", "99th percentile", "Worst", "NumPy: median", "99th percentile", "Worst", "Speed-up"]
    print_header(f"µs for {BLOCK_SYMBOLS} scrambled symbols from Python; {find_host_compiler().description}", columns)
    for size in FFT_SIZES:
        transmitters = [owc_embed.transmitter(_create_config(fft=size, scramble=True), kind) for kind in ("c", "float")]
        payload = np.random.default_rng(0).bytes(BLOCK_SYMBOLS * transmitters[0].payload_bytes)
        ours, theirs = (measure_block_latency(partial(item.symbols, payload)) for item in transmitters)
        speed_up = format_speed_up(theirs.median_us / ours.median_us, _HOST_SPEED_UP)
        times = (time for item in (ours, theirs) for time in (item.median_us, item.p99_us, item.worst_us))
        print_row([str(size), *(f"{time:,.0f}" for time in times), speed_up])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.transmitter")
    parser.add_argument("tables", nargs="*", help="Some of cmsis, sizes, orders, options, limits, rates, host.")
    parser.add_argument("--clock", type=float, default=100.0, help="In MHz, for the sample rates.")
    arguments = parser.parse_args()
    tables: dict[str, Callable[[], None]] = {
        "cmsis": compare_with_cmsis,
        "sizes": measure_fft_sizes,
        "orders": measure_qam_orders,
        "options": measure_options,
        "limits": measure_limits,
        "rates": partial(measure_sample_rates, arguments.clock),
        "host": measure_host_latency,
    }
    if unknown := set(arguments.tables) - set(tables):
        parser.error(f"unknown table {unknown.pop()}")
    print("Mean estimated cycles per symbol: 16-QAM, 12 bits, a prefix of N/16 and no scrambler, unless stated.")
    print(", ".join(f"{cpu.name}: {cross_compiler(cpu).description}" for cpu in BENCH_CPUS))
    for name in arguments.tables or tables:
        tables[name]()


if __name__ == "__main__":
    main()
