"""Runs the generated decoders alone, on the host or an emulated CPU."""

import ctypes
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.backends.templates import render_c_template
from owc_embed.cpus import DEFAULT_CPU, Cpu, find_cpu
from owc_embed.ofdm.coding import CODES
from owc_embed.ofdm.coding.tables import create_coding_tables
from owc_embed.toolchain.compilers import cross_compiler, find_host_compiler
from owc_embed.toolchain.executor import Executor, Measurement, Program
from owc_embed.toolchain.executor_host import HostExecutor
from owc_embed.toolchain.executor_unicorn import UnicornExecutor

_DECLARATIONS = {
    "count_coded_bits": "uint32_t count_coded_bits(uint32_t, uint32_t);",
    "update_crc32": "uint32_t update_crc32(uint32_t, void *, uint32_t);",
    "decode_rs_block": "int32_t decode_rs_block(void *, uint32_t);",
    "get_viterbi_size": "uint32_t get_viterbi_size(void);",
    "start_viterbi": "void start_viterbi(void *, uint32_t, void *, uint32_t);",
    "feed_viterbi": "void feed_viterbi(void *, void *, uint32_t, uint32_t);",
}
_POISON_BYTE = 0xA5


def create_program(cpu: Cpu = DEFAULT_CPU) -> Program:
    source = render_c_template("harness/coding.c.j2", CodegenOptions("fec", cpu), coding=create_coding_tables())
    return Program({"fec.c": source}, "\n".join(_DECLARATIONS.values()), tuple(_DECLARATIONS))


class Decoders:
    """`platform` is "host" or the name of a CPU."""

    def __init__(self, platform: str, compiler: str | None = None, flags: Sequence[str] = ()) -> None:
        self.executor: Executor
        if platform == "host":
            self.executor = HostExecutor(create_program(), find_host_compiler(compiler), flags)
        else:
            cpu = find_cpu(platform)
            self.executor = UnicornExecutor(create_program(cpu), cpu, cross_compiler(cpu, compiler), flags)
        self.viterbi_size = self.executor.call_function("get_viterbi_size")
        self._viterbi = self.executor.allocate_buffer(np.full(self.viterbi_size, _POISON_BYTE, np.uint8))

    def decode_convolutional(
        self, code: str, soft: NDArray[np.uint8], byte_count: int, chunk_size: int
    ) -> tuple[bytes, Measurement]:
        """Returns the frame and the cost of feeding `soft` in calls of `chunk_size` values."""
        frame = self.executor.allocate_buffer(np.full(byte_count, _POISON_BYTE, np.uint8))
        values = self.executor.allocate_buffer(soft)
        self.executor.call_function(
            "start_viterbi", self._viterbi.pointer, CODES.index(code), frame.pointer, byte_count
        )
        cost = self.executor.measure_call("feed_viterbi", self._viterbi.pointer, values.pointer, len(soft), chunk_size)
        return self.executor.read_buffer(frame).tobytes(), cost

    def correct_block(self, block: bytes) -> tuple[bytes, int]:
        """Returns the Reed-Solomon block after decoding, and the decoder's result."""
        buffer = self.executor.allocate_buffer(np.frombuffer(block, np.uint8).copy())
        result = self.executor.call_function("decode_rs_block", buffer.pointer, len(block))
        return self.executor.read_buffer(buffer).tobytes(), ctypes.c_int32(result).value

    def measure_correction(self, block: bytes) -> Measurement:
        buffer = self.executor.allocate_buffer(np.frombuffer(block, np.uint8).copy())
        return self.executor.measure_call("decode_rs_block", buffer.pointer, len(block))
