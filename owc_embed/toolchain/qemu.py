"""Calls the functions of a firmware image in QEMU, for the Helium CPUs that Unicorn cannot run.

QEMU runs qemu_monitor.c, which takes requests on standard input. Its clock advances by a fixed time for each
instruction, so a timer gives exact instruction counts.
"""

import shutil
import struct
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import NamedTuple

from owc_embed.common.errors import OwcError
from owc_embed.cpus import CPUS, Cpu
from owc_embed.toolchain import memory
from owc_embed.toolchain.compilers import get_bundled_compiler
from owc_embed.toolchain.emulator import MAX_ARGUMENTS, CallCost, FaultError, encode_arguments
from owc_embed.toolchain.firmware import Firmware, MemoryMap, build_firmware

QEMU_COMMAND = "qemu-system-arm"
DEFAULT_TIMEOUT_SECONDS = 120.0
MEMORY_MAP = MemoryMap(0x6000_0000, 0x6400_0000)  # in the board's DRAM, as are the following
_GUARD_TABLE = 0x6800_0000
_STACK_BOTTOM = 0x6C00_0000
_STACK_SIZE = 64 << 10
_BUFFERS_START = 0x7000_0000
_MONITOR_MAP = MemoryMap(0x400, 0x2000_0000)  # the vector table precedes its code
_MONITOR_BYTES = 16 << 10
_FAULT_VECTOR_COUNT = 14
_TICKS_PER_INSTRUCTION = 2.048  # 2^6 ns at 32 MHz. Above 2, rounding recovers the exact count
_CALL_OVERHEAD_INSTRUCTIONS = 2  # a read of the timer, and the branch into the function
_REQUEST = struct.Struct(f"<{3 + MAX_ARGUMENTS}I")
_REPLY = struct.Struct("<i6I")
_FAULT_MESSAGES = {  # by bit of the Configurable Fault Status Register
    20: "overflowed the stack",
    24: "made an unaligned access",
    0: "jumped to data or to an unmapped address",
    1: "accessed an unmapped address or wrote to flash",
}


class _Operation(IntEnum):
    READ = 0
    WRITE = 1
    CALL = 2


class _Reply(NamedTuple):
    result: int
    ticks: int
    stack_bytes: int
    overwritten_guard: int  # its index plus 1, or 0
    is_fault: int
    fault_status: int
    fault_pc: int


def find_qemu(cpu: Cpu) -> str:
    """Returns the path of the program that emulates `cpu`."""
    if not (path := shutil.which(QEMU_COMMAND)):
        raise OwcError(
            f"Code for {cpu.name} is verified in QEMU, but {QEMU_COMMAND} is not on the PATH. Install QEMU 6.0 or "
            "later, or choose cortex-m33, which needs no QEMU and has the same instructions apart from Helium."
        )
    return path


class QemuCore:
    """Like `emulator.Core`, for firmware that was linked for MEMORY_MAP.

    A call fails after `timeout_seconds`. A fault or a timeout ends QEMU, so later calls fail too.
    """

    def __init__(self, firmware: Firmware, *, timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        assert firmware.cpu.emulator and firmware.memory_map == MEMORY_MAP
        self.firmware = firmware
        self._timeout_seconds = timeout_seconds
        self._buffers: list[range] = []
        command = [find_qemu(firmware.cpu), "-M", firmware.cpu.emulator.model, "-nodefaults", "-display", "none"]
        command += ["-semihosting", "-icount", "shift=6", "-kernel", "monitor.bin"]
        resources = ExitStack()
        weakref.finalize(self, resources.close)
        directory = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="owc-embed-")))
        (directory / "monitor.bin").write_bytes(_build_monitor_image())
        self._log_path = directory / "qemu.log"
        with self._log_path.open("wb") as log:
            self._process = subprocess.Popen(
                command, cwd=directory, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
            )
        resources.callback(_stop_process, self._process)
        self.write(MEMORY_MAP.flash_start, firmware.flash_image)
        self.write(MEMORY_MAP.ram_start, firmware.ram_image)

    def allocate(self, data: bytes, misalign: int = 0) -> int:
        """Returns the address, 16 * k + `misalign`, of a guarded buffer with `data`."""
        guard = memory.GUARD.tobytes()
        used_bytes = self._buffers[-1].stop + len(guard) - _BUFFERS_START if self._buffers else 0
        start = _BUFFERS_START + memory.compute_buffer_offset(used_bytes, len(data), misalign)
        self.write(start - len(guard), guard + data + guard)
        self.write(_GUARD_TABLE + 8 * len(self._buffers), struct.pack("<2I", start - len(guard), start + len(data)))
        self._buffers.append(range(start, start + len(data)))
        return start

    def read(self, address: int, size: int) -> bytes:
        return self._send_request(_Operation.READ, address, size, reply_size=size)

    def write(self, address: int, data: bytes) -> None:
        self._send_request(_Operation.WRITE, address, len(data), data=data)

    def call(self, name: str, *arguments: int) -> int:
        """Returns the result as a signed 32-bit integer."""
        return self._run_function(name, arguments).result

    def measure(self, name: str, *arguments: int) -> CallCost:
        """Returns the instructions from the function's first to its return, and no cycles."""
        reply = self._run_function(name, arguments)
        instructions = round(reply.ticks / _TICKS_PER_INSTRUCTION) - _CALL_OVERHEAD_INSTRUCTIONS
        return CallCost(instructions, 0, reply.stack_bytes)

    def _run_function(self, name: str, arguments: Sequence[int]) -> _Reply:
        address = self.firmware.get_function_address(name)
        words = encode_arguments(arguments)
        prefix = f"On the emulated {self.firmware.cpu.name}, {name}"
        timer = threading.Timer(self._timeout_seconds, self._process.kill)
        timer.start()
        try:
            data = self._send_request(_Operation.CALL, address, 2 * len(self._buffers), words, reply_size=_REPLY.size)
        except OwcError:
            if timer.finished.wait(0.1):
                raise FaultError(f"{prefix} did not return within {self._timeout_seconds:g} seconds.") from None
            raise
        finally:
            timer.cancel()
        reply = _Reply(*_REPLY.unpack(data))
        if reply.is_fault:
            causes = (message for bit, message in _FAULT_MESSAGES.items() if reply.fault_status >> bit & 1)
            cause = next(causes, "faulted on an instruction")
            is_in_code = 0 <= reply.fault_pc - MEMORY_MAP.flash_start < len(self.firmware.flash_image)
            location = f", in {self.firmware.find_function(reply.fault_pc)}" if is_in_code else ""
            raise FaultError(f"{prefix} {cause}{location}.")
        if reply.overwritten_guard:
            index, side = divmod(reply.overwritten_guard - 1, 2)
            raise FaultError(f"{prefix} {memory.describe_overrun(self._buffers[index], is_past_end=bool(side))}.")
        return reply

    def _send_request(
        self,
        operation: _Operation,
        address: int,
        count: int,
        arguments: Sequence[int] = (),
        data: bytes = b"",
        reply_size: int = 0,
    ) -> bytes:
        process = self._process
        assert process.stdin and process.stdout
        padding = [0] * (MAX_ARGUMENTS - len(arguments))
        with suppress(BrokenPipeError):
            process.stdin.write(_REQUEST.pack(operation, address, count, *arguments, *padding) + data)
            process.stdin.flush()
            if len(reply := process.stdout.read(reply_size)) == reply_size:
                return reply
        status = process.wait()
        log = self._log_path.read_text(errors="replace").strip()
        raise OwcError(f"{QEMU_COMMAND} ended with status {status} while emulating {self.firmware.cpu.name}. {log}")


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), process:  # closes the pipes, and waits
        process.kill()


@cache
def _build_monitor_image() -> bytes:
    """Returns the vector table and the code, for address 0."""
    constants = {
        **{f"OPERATION_{operation.name}": operation.value for operation in _Operation},
        "MONITOR_CODE": _MONITOR_MAP.flash_start,
        "MONITOR_RAM": _MONITOR_MAP.ram_start,
        "MONITOR_BYTES": _MONITOR_BYTES,
        "FLASH_START": MEMORY_MAP.flash_start,
        "RAM_START": MEMORY_MAP.ram_start,
        "RAM_END": _BUFFERS_START + memory.BUFFERS_SIZE,
        "STACK_BOTTOM": _STACK_BOTTOM,
        "STACK_TOP": _STACK_BOTTOM + _STACK_SIZE,
        "STACK_FILL_BYTE": memory.STACK_FILL_BYTE,
        "GUARD_TABLE": _GUARD_TABLE,
        "GUARD_BYTES": memory.GUARD.size,
        "FIRST_GUARD_BYTE": int(memory.GUARD[0]),
    }
    flags = [f"-D{name}={value}u" for name, value in constants.items()]
    sources = {"monitor.c": Path(__file__).with_name("qemu_monitor.c").read_text(encoding="utf-8")}
    handlers = ("handle_reset", "handle_fault")
    monitor = build_firmware(sources, handlers, CPUS["cortex-m33"], get_bundled_compiler(), flags, _MONITOR_MAP)
    reset, fault = (monitor.get_function_address(name) | 1 for name in handlers)
    vectors = (_MONITOR_MAP.ram_start + _MONITOR_BYTES, reset, *[fault] * _FAULT_VECTOR_COUNT)
    return struct.pack(f"<{len(vectors)}I", *vectors).ljust(_MONITOR_MAP.flash_start, b"\0") + monitor.flash_image
