"""The receiver's estimated cycles and its memory, on emulated CPUs."""

from dataclasses import replace
from statistics import fmean

import numpy as np

from bench.receiver.streams import ADC_CODES, RMS_FRACTION, create_link, simulate_packets
from bench.report import format_lower_bound, format_upper_bound, print_header, print_row
from owc_embed.backends.c.options import CodegenOptions
from owc_embed.components.receiver.generate import generate_receiver_c
from owc_embed.components.receiver.runner import ReceiverRunner, render_receiver_harness
from owc_embed.cpus import BENCH_CPUS, Cpu
from owc_embed.ofdm.packet.fixed_point import TURN
from owc_embed.ofdm.packet.format import PacketFormat
from owc_embed.ofdm.packet.integer_model import IntegerDemodulator, rotate_points
from owc_embed.ofdm.packet.receiver_plan import plan_receiver
from owc_embed.toolchain.compilers import cross_compiler
from owc_embed.toolchain.executors import create_executor

_FFT_SIZES = (256, 512, 1024)
_SNR_DB = 30
_PACKET_BYTES = 1500
_SAMPLE_TARGETS = {"cortex-m4": 60, "cortex-m0plus": 200, "rv32imc": 120}
_NOISE_TARGETS = {"cortex-m4": 20}
_FLASH_TARGET = 20 * 1024
# Recorded cycles of the faster fixed-point chain on CMSIS-DSP (ec1bb752, -O3), and the targets: about half of them.
_CMSIS_CYCLES = {
    "cortex-m4": (16_813, 31_691, 72_747),
    "cortex-m0plus": (53_927, 115_256, 250_713),
    "rv32imc": (33_007, 62_235, 144_462),
}
_SYMBOL_TARGETS = {
    "cortex-m4": (8_400, 15_800, 36_300),
    "cortex-m0plus": (26_900, 57_600, 125_000),
    "rv32imc": (16_500, 31_100, 72_200),
}
_SQNR_TARGET_DB = 55
# Repeats the last data symbol's gain, FFT, timing rotation, equaliser, slicer and descrambler.
_CHAIN_SOURCE = """
void owc_harness_run_chain(rx_state *state)
{
    const uint32_t start = state->window_end - RX_SYMBOL_SAMPLES - RX_FFT_SIZE;
    const uint32_t ramp[3] = {state->gain, 0, 0u - 2048 * state->gain};
    for (uint32_t offset = 0; offset < RX_FFT_SIZE; offset += RX_BLOCK_SAMPLES) {
        rx_load_block(state->work.points + (RX_FFT_SIZE - offset) / 2, rx_get_history(state, start + offset), ramp);
    }
    rx_run_forward_fft(state->work.points, state->bins);
    rx_slice_symbol(state);
    rx_append_bytes(state, rx_row_bytes[state->carrier_bits]);
}
"""


def report_receiver_cycles() -> None:
    columns = ["CPU", "N", "Mean", "Median symbol", "Worst symbol", "Noise", "Flash", "RAM"]
    print_header("Cycles a sample on consecutive uncoded 1,500-byte 16-QAM packets, and bytes", columns)
    generator = np.random.default_rng(0)
    for cpu in BENCH_CPUS:
        for fft_size in _FFT_SIZES:
            link = create_link(fft_size, "none")
            size = link.transmitter.symbol_samples
            codes = simulate_packets(link, 3, _PACKET_BYTES, 20, is_consecutive=True).add_noise(_SNR_DB, generator)
            program = render_receiver_harness("rx", generate_receiver_c(link, CodegenOptions("rx", cpu)))
            executor = create_executor(program, cpu, cross_compiler(cpu))
            runner = ReceiverRunner("rx", executor)
            symbols = codes[: round(len(codes) / size - 1) * size].reshape(-1, size)
            costs = [runner.measure_cost(symbol) for symbol in symbols]
            assert runner.get_counters().packets == 3
            cycles = np.array([cost.cycles for cost in costs]) / size
            noise = generator.integers(ADC_CODES, size=(20, size), dtype=np.uint16)
            ram = runner.state_size + executor.static_ram + max(cost.stack for cost in costs)
            print_row(
                [
                    cpu.name,
                    str(fft_size),
                    format_upper_bound(cycles.mean(), _SAMPLE_TARGETS[cpu.name], ".1f"),
                    f"{np.median(cycles):.1f}",
                    f"{cycles.max():.0f}",
                    format_upper_bound(
                        fmean(runner.measure_cost(row).cycles for row in noise) / size,
                        _NOISE_TARGETS.get(cpu.name),
                        ".1f",
                    ),
                    format_upper_bound(executor.flash, _FLASH_TARGET),
                    format_upper_bound(ram, 10 * fft_size + _PACKET_BYTES + 1024),
                ]
            )


def measure_chain_cycles(cpu: Cpu, fft_size: int) -> int:
    """All carriers but the reserved one and one pilot carry data."""
    link = create_link(fft_size, "none", unused=[], pilots=fft_size // 2 - 1)
    sources = generate_receiver_c(link, CodegenOptions("rx", cpu))
    sources["rx.c"] += (
        _CHAIN_SOURCE + "static rx_state state;\nrx_state *owc_harness_get_state(void) { return &state; }"
    )
    program = render_receiver_harness("rx", sources)
    program = replace(program, entry_points=(*program.entry_points, "owc_harness_run_chain", "owc_harness_get_state"))
    executor = create_executor(program, cpu, cross_compiler(cpu))
    packet_format = PacketFormat.from_link(link)
    count = (packet_format.preamble_symbols + packet_format.header_symbols + 1) * link.transmitter.symbol_samples
    codes = simulate_packets(link, 1, _PACKET_BYTES, 0, is_consecutive=True).add_noise(
        _SNR_DB, np.random.default_rng(0)
    )
    state = executor.call_function("owc_harness_get_state")
    executor.call_function("rx_init", state)
    executor.call_function("owc_harness_consume", state, executor.allocate_buffer(codes).pointer, count)
    return executor.measure_call("owc_harness_run_chain", state).cycles


def measure_sqnr_db(fft_size: int) -> float:
    """Compares the equaliser's input with a float FFT of the same 12-bit codes, at random timing rotations."""
    link = create_link(fft_size, "none", bias=5)
    plan = plan_receiver(PacketFormat.from_link(link))
    generator = np.random.default_rng(0)
    codes = simulate_packets(link, 3, _PACKET_BYTES, 0, is_consecutive=True).add_noise(200, generator)
    size = link.transmitter.symbol_samples
    start = link.transmitter.cyclic_prefix // 2
    demodulator = IntegerDemodulator(plan)
    actual = []
    expected = []
    for symbol in codes[: (len(codes) // size - 1) * size].reshape(-1, size):
        window = symbol[start : start + fft_size]
        phases = plan.format.carriers * generator.integers(TURN)
        actual.append(rotate_points(demodulator.transform_window(window), phases) @ [1, 1j])
        expected.append(np.fft.rfft(np.roll(window, 1))[plan.format.carriers] * np.exp(2j * np.pi * phases / TURN))
    errors = np.array(actual) * np.vdot(actual, expected).real / np.vdot(actual, actual).real - expected
    return float(10 * np.log10(np.var(expected) / np.mean(np.abs(errors) ** 2)))


def report_symbol_cycles() -> None:
    print_header("Cycles from one 16-QAM symbol's codes to its bytes", ["CPU", "N", "Cycles", "Against CMSIS-DSP"])
    for cpu in BENCH_CPUS:
        for fft_size, target, peer in zip(_FFT_SIZES, _SYMBOL_TARGETS[cpu.name], _CMSIS_CYCLES[cpu.name], strict=True):
            cycles = measure_chain_cycles(cpu, fft_size)
            print_row([cpu.name, str(fft_size), format_upper_bound(cycles, target), f"{peer / cycles:.2f}×"])
    print_header(f"SQNR in dB, with a signal RMS of {RMS_FRACTION:g} of the ADC's range", ["N", "SQNR"])
    for fft_size in _FFT_SIZES:
        print_row([str(fft_size), format_lower_bound(measure_sqnr_db(fft_size), _SQNR_TARGET_DB)])
