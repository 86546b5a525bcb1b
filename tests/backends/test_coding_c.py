"""The C of the error-correcting codes equals NumPy and zlib on every CPU."""

import zlib
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.coding.decoders import Decoders, create_program
from owc_embed.cpus import BENCH_CPUS
from owc_embed.ofdm.coding import CODES, count_coded_bits, decode_frame, encode_frame, reed_solomon
from tests.avr import LARGE_MCU, AvrSimulator
from tests.c_quality import COMPILERS, WARNING_FLAGS, assert_c_style, run_tool
from tests.coding import CONVOLUTIONAL_CODES, add_noise, draw_corrupt_blocks, draw_frames
from tests.support import need_tool

on_every_platform = pytest.mark.parametrize("platform", ["host", "portable", *(cpu.name for cpu in BENCH_CPUS)])


@cache
def get_decoders(platform):
    return Decoders("host", flags=["-DFEC_PORTABLE"]) if platform == "portable" else Decoders(platform)


def assert_same_frame(decoders, code, soft, byte_count, chunk_size):
    assert decoders.decode_convolutional(code, soft, byte_count, chunk_size)[0] == decode_frame(code, soft, byte_count)


@on_every_platform
@given(
    code=st.sampled_from(CONVOLUTIONAL_CODES),
    frame=draw_frames(80),
    noise=st.sampled_from([0.8, 2, 100]),
    chunk_size=st.integers(1, 30) | st.just(10_000),
    padding=st.integers(0, 30),
)
def test_viterbi_equals_numpy(platform, code, frame, noise, chunk_size, padding):
    soft = add_noise(np.pad(encode_frame(code, frame), (0, padding)), noise, seed=padding)
    assert_same_frame(get_decoders(platform), code, soft, len(frame), chunk_size)


@pytest.mark.parametrize("platform", ["host", "portable"])
def test_metrics_do_not_overflow_from_any_start_state(platform):
    """Noiseless values give the widest spread of metrics, and a wrong start state adds the start penalty."""
    for state in range(64):
        soft = 7 * encode_frame("conv-1/2", bytes([state << 2, 0, 255, state]))[16:]
        assert_same_frame(get_decoders(platform), "conv-1/2", soft, 3, 100)


@on_every_platform
@given(draw_corrupt_blocks())
def test_reed_solomon_equals_numpy(platform, case):
    _, received, error_count = case
    expected = reed_solomon.correct_block(received)
    block, result = get_decoders(platform).correct_block(received)
    assert (block, result) == ((expected, error_count) if expected else (received, -1))


def test_an_error_in_the_omitted_part_of_a_shortened_block_is_uncorrectable():
    received = reed_solomon.encode_blocks(b"\1" + bytes(99))[1:]
    assert reed_solomon.correct_block(received) is None
    assert get_decoders("host").correct_block(received) == (received, -1)


def test_reed_solomon_corrects_thousands_of_error_patterns():
    """About one pattern in 30 has a zero discrepancy or coefficient, which takes other branches."""
    generator = np.random.default_rng(0)
    for error_count in np.resize(np.arange(1, 9), 4000):
        received = np.zeros(255, np.uint8)
        received[generator.choice(255, error_count, replace=False)] = generator.integers(1, 256, error_count)
        assert get_decoders("host").correct_block(received.tobytes()) == (bytes(255), error_count)


@on_every_platform
@given(data=draw_frames(300), crc=st.integers(0, 2**32 - 1), misalignment=st.integers(0, 3))
def test_crc_and_bit_counts(platform, data, crc, misalignment):
    executor = get_decoders(platform).executor
    buffer = executor.allocate_buffer(np.frombuffer(data, np.uint8), misalignment)
    assert executor.call_function("update_crc32", crc, buffer.pointer, len(data)) % 2**32 == zlib.crc32(data, crc)
    for identifier, code in enumerate(CODES):
        assert executor.call_function("count_coded_bits", identifier, len(data)) == count_coded_bits(code, len(data))


@pytest.mark.parametrize(("compiler", "flag"), [("arm-none-eabi-gcc", "-O0"), ("clang", "-Os")])
def test_inline_assembly_is_exact_with_other_compilers_and_flags(compiler, flag):
    soft = add_noise(encode_frame("conv-3/4", bytes(40)), 1, seed=0)
    assert_same_frame(Decoders("cortex-m4", need_tool(compiler), [flag]), "conv-3/4", soft, 40, 50)


@pytest.mark.parametrize("command", COMPILERS, ids=" ".join)
def test_the_c_compiles_without_warnings(tmp_path, command):
    sources = create_program().sources
    assert_c_style(sources)
    (tmp_path / "fec.c").write_text(sources["fec.c"])
    run_tool(tmp_path, *command, *WARNING_FLAGS, "-O2", "-ffreestanding", "-fsyntax-only", "fec.c")


def test_the_decoders_on_an_avr():
    soft = add_noise(encode_frame("conv-2/3", bytes(range(40))), 0.9, seed=0)
    block = reed_solomon.encode_blocks(bytes(range(239)))
    body = f"""
        static uint8_t decoder[2500], soft[{len(soft)}], frame[40], block[255];
        read_input(soft, sizeof soft);
        read_input(block, sizeof block);
        start_viterbi(decoder, 3, frame, sizeof frame);
        feed_viterbi(decoder, soft, sizeof soft, 100);
        decode_rs_block(block, sizeof block);
        write_output(frame, sizeof frame), write_output(block, sizeof block);"""
    program = create_program(BENCH_CPUS[1])
    files = program.sources | {"fec.h": program.declarations}
    received = np.append(soft, np.frombuffer(b"8 errors" + block[8:], np.uint8))
    result = AvrSimulator(LARGE_MCU).run_program(files, "fec", body, received)
    assert result.output == decode_frame("conv-2/3", soft, 40) + block
