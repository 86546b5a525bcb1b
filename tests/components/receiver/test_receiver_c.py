"""The generated C equals the integer model, for any chunks and on every CPU, and is safe on any input."""

import subprocess
import zlib
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.components.receiver.c_artifact import build_receiver_artifact
from owc_embed.components.receiver.generate import generate_receiver_c
from owc_embed.components.receiver.runner import ReceiverRunner, encode_record, render_receiver_harness
from owc_embed.components.receiver.verifier import ReceiverVerifier
from owc_embed.cpus import find_cpu
from owc_embed.ofdm.link import load_link
from owc_embed.ofdm.packet.integer_model import IntegerReceiver
from owc_embed.ofdm.packet.transmitter import PacketTransmitter
from owc_embed.toolchain.compilers import BUNDLED, cross_compiler, find_host_compiler
from owc_embed.toolchain.executor_host import HostExecutor
from owc_embed.toolchain.executors import create_executor
from tests.avr import LARGE_MCU, AvrSimulator
from tests.c_quality import WARNING_FLAGS
from tests.packet_streams import LINKS, capture_stream, create_packets, get_receiver
from tests.support import need_tool

FUZZ_MAIN = """
#include <stdio.h>
#include <stdlib.h>
#include "rx.h"

/* Each chunk has its own allocation, so that AddressSanitizer sees any read beyond it. */
int main(void)
{
    rx_state *state = malloc(sizeof *state);
    uint32_t checksum = 0;
    rx_init(state);
    for (uint32_t size = 1;; size = size * 37 % 701) {
        uint16_t *adc = malloc(2 * size);
        const int is_complete = fread(adc, 2, size, stdin) == size;
        for (uint32_t offset = 0; is_complete && offset < size;) {
            rx_packet packet;
            offset += rx_receive(state, adc + offset, size - offset, &packet);
            for (uint32_t i = 0; packet.payload && i < packet.byte_count; i++) {
                checksum += packet.payload[i];
            }
        }
        free(adc);
        if (!is_complete) {
            break;
        }
    }
    printf("%u %u %u %u", state->packets, state->lost_headers, state->failed_crcs, checksum);
    free(state);
    return 0;
}
"""


@cache
def build_artifact(name, cpu="cortex-m4", goal="speed"):
    return build_receiver_artifact(LINKS[name], CodegenOptions("rx", find_cpu(cpu), goal))


@cache
def load_default_runner():
    program = render_receiver_harness("rx", build_artifact("default").sources)
    return ReceiverRunner("rx", HostExecutor(program, find_host_compiler()))


def generate_hostile_stream(link, seed, part_count):
    """Valid preambles and checksummed headers with random fields, followed by signals that saturate."""
    generator = np.random.default_rng(seed)
    transmitter = PacketTransmitter(link)
    symbol_samples = link.transmitter.symbol_samples
    parts = []
    for _ in range(part_count):
        length = generator.choice([0, 3, 235, 236, link.packet.max_bytes, link.packet.max_bytes + 1, 65535])
        bits = generator.choice(
            [
                *(order.bit_length() - 1 if order else 0 for order in transmitter.format.list_qam_orders()),
                generator.integers(16),
            ]
        )
        fields = int(length).to_bytes(2, "little") + bytes([generator.choice([0, 0, 1, 2, 3, 4, 5, 15]) << 4 | bits])
        header = transmitter.map_header(fields + zlib.crc32(fields).to_bytes(4, "little")[:2])
        start = transmitter.modulate_points(np.vstack([transmitter.map_preamble(), header])).astype(float)
        start = (start - start.mean()) * generator.choice([0.003, 0.1, -1, 30])
        times = np.arange(generator.integers(1, generator.choice([4, 4, 40]) * symbol_samples))
        tone = np.sin(generator.random() * np.pi * times)
        rest = [generator.uniform(-1, 1, len(times)), tone, np.sign(tone), np.sign(times % 300 - 150), 0 * tone]
        part = np.concatenate([start, rest[generator.integers(len(rest))] * generator.choice([3, 3000, 32768])])
        if generator.random() < 0.3:
            part += 2 * start.std() * np.sin(generator.random() * np.pi * np.arange(len(part)))
        parts.append(part)
    return np.rint(32768 + np.concatenate(parts)).clip(0, 65535).astype(np.uint16)


@pytest.mark.parametrize(
    ("name", "cpu", "goal"),
    [
        ("default", "cortex-m4", "speed"),
        ("default", "cortex-m0plus", "speed"),
        ("large", "cortex-m4", "speed"),
        ("large", "cortex-m0plus", "speed"),
        ("large", "rv32imc", "size"),
        ("small", "cortex-m4", "size"),
        ("small", "cortex-m3", "speed"),
        ("small", "cortex-m0plus", "speed"),
        ("loaded", "cortex-m0plus", "size"),
        ("loaded", "cortex-m4", "speed"),
        ("loaded", "rv32imc", "speed"),
    ],
)
def test_emulated_cpus_equal_the_integer_model(name, cpu, goal):
    verifier = ReceiverVerifier(build_artifact(name, cpu, goal))
    executor = create_executor(verifier.render_harness(), find_cpu(cpu), cross_compiler(find_cpu(cpu)))
    assert verifier.verify_outputs(executor, None, None).packets > 8
    codes = generate_hostile_stream(LINKS[name], 1, 12)
    assert ReceiverRunner("rx", executor).receive(codes, 16) == IntegerReceiver(LINKS[name]).receive(codes)


@pytest.mark.parametrize(
    "settings",
    [
        {"fft": 512, "qam": 64, "cyclic_prefix": 0},
        {"fft": 4096, "qam": 8, "unused": ["2-300", "700-2047"], "packet": {"max_bytes": 1}},
        {"fft": 2048, "qam": 4, "unused": "18-1023", "cyclic_prefix": 2048, "packet": {"max_bytes": 4}},
        {"fft": 128, "qam": 4, "unused": [], "pilots": 63, "receiver": {"adc_bits": 8}},
    ],
)
def test_extreme_links_equal_the_integer_model_and_deliver(settings):
    link = load_link({"packet": {}, **settings})
    payloads, packets = create_packets(link, 2, min(link.packet.max_bytes, 90))
    codes = capture_stream(link, packets, 35, delay=9)
    program = render_receiver_harness("rx", generate_receiver_c(link, CodegenOptions("rx")))
    events = ReceiverRunner("rx", HostExecutor(program, find_host_compiler(), ["-O0"])).receive(codes, 16)
    assert events == IntegerReceiver(link).receive(codes)
    assert [event.payload for event in events] == payloads


@given(name=st.sampled_from(list(LINKS)), seed=st.integers(0, 2**32))
def test_the_host_equals_the_integer_model_on_hostile_input(name, seed):
    codes = generate_hostile_stream(LINKS[name], seed, 4)
    assert get_receiver(name).receive(codes) == IntegerReceiver(LINKS[name]).receive(codes)


@given(cuts=st.lists(st.floats(0, 1), max_size=20), chunk_samples=st.integers(1, 70) | st.integers(1, 65536))
def test_packets_do_not_depend_on_the_chunks(cuts, chunk_samples):
    codes = build_artifact("default").vectors["codes"]
    results = []
    for indices, size in [([], 64), (sorted(int(cut * len(codes)) for cut in cuts), chunk_samples)]:
        runner = load_default_runner()
        runner.init()
        events = [event for part in np.split(codes, indices) for event in runner.receive(part, size)]
        results.append(([event for event in events if event.fate == "ok"], runner.get_counters()))
    assert results[0] == results[1]
    assert len(results[0][0]) > 8


@pytest.mark.parametrize("name", ["default", "small", "loaded"])
def test_hostile_input_is_safe_under_sanitizers(name, tmp_path):
    for file, text in (build_artifact(name).sources | {"main.c": FUZZ_MAIN}).items():
        (tmp_path / file).write_text(text)
    warnings = ["-std=c99", *WARNING_FLAGS]
    checks = ["-fsanitize=address,undefined,bounds-strict", "-fno-sanitize-recover=all"]
    subprocess.run([need_tool("gcc"), *warnings, *checks, "main.c", "rx.c", "-o", "fuzz"], cwd=tmp_path, check=True)
    subprocess.run([need_tool("g++"), *warnings[1:], "-fsyntax-only", "-xc++", "rx.c"], cwd=tmp_path, check=True)
    codes = np.concatenate([build_artifact(name).vectors["codes"], generate_hostile_stream(LINKS[name], 0, 400)])
    run = subprocess.run([tmp_path / "fuzz"], input=codes.tobytes(), capture_output=True, check=False)
    assert run.returncode == 0, run.stderr.decode()
    _, lost_headers, failed_crcs, _ = map(int, run.stdout.split())
    assert min(lost_headers, failed_crcs) > 20


@pytest.mark.parametrize(
    ("compiler", "cpu", "flags"),
    [
        ("arm-none-eabi-gcc", "cortex-m4", "-O0 -ffixed-r9"),
        ("arm-none-eabi-gcc", "cortex-m4", "-Og -mno-unaligned-access"),
        ("arm-none-eabi-gcc", "cortex-m4", "-O3 -ffixed-r9 -fno-omit-frame-pointer -funsigned-char"),
        ("arm-none-eabi-gcc", "cortex-m0plus", "-Os -fno-omit-frame-pointer"),
        ("clang", "cortex-m4", "-O0"),
        ("clang", "cortex-m0plus", "-O2"),
        (BUNDLED, "cortex-m4", "-O2"),
        (BUNDLED, "rv32imc", "-Os"),
    ],
)
def test_results_do_not_depend_on_the_compiler(compiler, cpu, flags):
    verifier = ReceiverVerifier(build_artifact("default"))
    driver = cross_compiler(find_cpu(cpu), compiler if compiler == BUNDLED else need_tool(compiler))
    executor = create_executor(verifier.render_harness(), find_cpu(cpu), driver, flags.split())
    assert verifier.verify_outputs(executor, None, None).packets > 8


@pytest.mark.parametrize(
    ("compiler", "target"), [("clang", "--target=thumbv6m-none-eabi"), ("arm-none-eabi-gcc", "-mcpu=arm7tdmi")]
)
def test_thumb1_builds_have_no_warnings(compiler, target, tmp_path):
    for file, text in build_artifact("default", "cortex-m0plus").sources.items():
        (tmp_path / file).write_text(text)
    flags = [target, "-mthumb", "-ffreestanding", "-std=c99", "-O1", *WARNING_FLAGS]
    subprocess.run([need_tool(compiler), *flags, "-c", "rx.c"], cwd=tmp_path, check=True)


def test_packets_on_an_avr():
    link = LINKS["small"]
    transmitter = PacketTransmitter(link)
    packets = [transmitter.transmit(b"16-bit int", code, 32) for code in ("none", "rs-255-239", "conv-3/4")]
    codes = capture_stream(link, packets, 30, clock_offset_ppm=90, flicker_amplitude=5, adc_rms_fraction=0.04)
    body = f"""
        static rx_state state;
        rx_init(&state);
        for (uint16_t i = 0; i < {len(codes)}; i++) {{
            uint16_t code;
            rx_packet packet;
            read_input(&code, sizeof code);
            rx_receive(&state, &code, 1, &packet);
            if (packet.payload) {{
                write_output(packet.payload, packet.byte_count);
                write_output(&packet.start_sample, 12);
            }}
        }}"""
    result = AvrSimulator(LARGE_MCU).run_program(build_artifact("small").sources, "rx", body, codes)
    events = IntegerReceiver(link).receive(codes)
    assert [event.payload for event in events] == [b"16-bit int"] * 3
    assert result.output == b"".join(event.payload + encode_record(event)[[1, 5, 6]].tobytes() for event in events)
