"""What the executors of all emulators share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from owc_embed.cpus import Cpu
from owc_embed.toolchain.driver import Compiler
from owc_embed.toolchain.emulator import Core
from owc_embed.toolchain.executor import HARNESS_PREFIX, Buffer, Measurement, Program
from owc_embed.toolchain.firmware import MemoryMap, build_firmware_images
from owc_embed.toolchain.qemu import QemuCore


class EmulatedExecutor[CoreType: Core | QemuCore]:
    """Buffers have guard bytes, and last as long as the executor. The host and the CPU are both little-endian."""

    is_thread_safe = False
    core_type: type[CoreType]
    memory_map: MemoryMap

    def __init__(self, program: Program, cpu: Cpu, compiler: Compiler, flags: Sequence[str] = ()) -> None:
        entry_sets = [program.entry_points, *([name] for name in program.standalone_functions)]
        firmware, *images = build_firmware_images(program.sources, entry_sets, cpu, compiler, flags, self.memory_map)
        harness_functions = (name for name in program.entry_points if name.startswith(HARNESS_PREFIX))
        self.name = cpu.name
        self.flash = firmware.flash - sum(firmware.symbols[name][1] for name in harness_functions)
        self.static_ram = firmware.static_ram
        self.standalone_flash = {
            name: image.flash for name, image in zip(program.standalone_functions, images, strict=True)
        }
        self.core: CoreType = self.core_type(firmware)

    def allocate_buffer(self, contents: NDArray, misalignment: int = 0) -> Buffer:
        return Buffer(self.core.allocate(contents.tobytes(), misalignment), contents)

    def read_buffer(self, buffer: Buffer) -> NDArray:
        array = buffer.array
        return np.frombuffer(self.core.read(buffer.pointer, array.nbytes), array.dtype).reshape(array.shape)

    def write_buffer(self, buffer: Buffer, contents: NDArray) -> None:
        self.core.write(buffer.pointer, contents.astype(buffer.array.dtype, copy=False).tobytes())

    def call_function(self, name: str, *arguments: Any) -> int:
        return self.core.call(name, *arguments)

    def measure_call(self, name: str, *arguments: Any) -> Measurement:
        cost = self.core.measure(name, *arguments)
        return Measurement(cost.instructions, cost.cycles, cost.stack, cost.stall_cycles)
