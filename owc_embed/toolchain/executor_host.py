"""Runs a program on the host, in this process."""

import time
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from owc_embed.toolchain.driver import Compiler
from owc_embed.toolchain.executor import Buffer, Measurement, Program
from owc_embed.toolchain.host import load_library


class HostExecutor:
    """Buffers share the memory of their arrays, so no call copies data. `flags` replace the program's `host_flags`."""

    name = "host"
    is_thread_safe = True

    def __init__(self, program: Program, compiler: Compiler, flags: Sequence[str] | None = None) -> None:
        library = load_library(program.sources, program.declarations, compiler, flags or program.host_flags)
        self._functions = library.lib
        self._get_pointer = library.ffi.from_buffer

    def allocate_buffer(self, contents: NDArray, misalignment: int = 0) -> Buffer:
        return Buffer(self._get_pointer(contents), contents)

    def read_buffer(self, buffer: Buffer) -> NDArray:
        return buffer.array

    def write_buffer(self, buffer: Buffer, contents: NDArray) -> None:
        buffer.array[: len(contents)] = contents

    def call_function(self, name: str, *arguments: Any) -> int:
        return getattr(self._functions, name)(*arguments)

    def measure_call(self, name: str, *arguments: Any) -> Measurement:
        start = time.perf_counter()
        self.call_function(name, *arguments)
        return Measurement(seconds=time.perf_counter() - start)
