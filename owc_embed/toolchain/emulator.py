"""Calls the functions of a firmware image on an emulated CPU, and measures their cycles and stack usage."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

import unicorn
from unicorn import arm_const, riscv_const

from owc_embed.common.errors import OwcError
from owc_embed.cpus import Cpu
from owc_embed.toolchain.firmware import Firmware
from owc_embed.toolchain.memory import RETURN_ADDRESS, STACK_TOP, Memory, describe_address
from owc_embed.toolchain.profiles import Profile
from owc_embed.toolchain.tracer import Tracer

MAX_ARGUMENTS = 8
DEFAULT_BLOCK_LIMIT = 200_000_000


class FaultError(OwcError):
    """Emulated code faulted, exceeded the basic block limit or wrote outside a buffer."""


@dataclass(frozen=True)
class CallCost:
    instructions: int
    cycles: int  # estimated, including `stall_cycles`; 0 if the CPU has no cycle model
    stack: int  # bytes
    stall_cycles: int = 0  # from the part's flash model


@dataclass(frozen=True)
class _CallingConvention:
    arguments: tuple[int, ...]  # registers; the first also returns the result
    sp: int
    link: int
    pc: int
    mode_bit: int


_ARM = _CallingConvention(
    tuple(getattr(arm_const, f"UC_ARM_REG_R{i}") for i in range(4)),
    arm_const.UC_ARM_REG_SP,
    arm_const.UC_ARM_REG_LR,
    arm_const.UC_ARM_REG_PC,
    mode_bit=1,
)
_RISCV = _CallingConvention(
    tuple(getattr(riscv_const, f"UC_RISCV_REG_A{i}") for i in range(8)),
    riscv_const.UC_RISCV_REG_SP,
    riscv_const.UC_RISCV_REG_RA,
    riscv_const.UC_RISCV_REG_PC,
    mode_bit=0,
)
_MSTATUS_FPU_ENABLED = 1 << 13
_UNALIGNED_EXCEPTION = 4  # Arm's data abort, which has no other cause here, and RISC-V's misaligned load
_INVALID_ACCESS_MESSAGES = {
    unicorn.UC_MEM_READ_UNMAPPED: "read from the unmapped address",
    unicorn.UC_MEM_WRITE_UNMAPPED: "wrote to the unmapped address",
    unicorn.UC_MEM_WRITE_PROT: "wrote to the read-only address",
    unicorn.UC_MEM_FETCH_UNMAPPED: "jumped to the unmapped address",
    unicorn.UC_MEM_FETCH_PROT: "jumped to data at",
}


class Core:
    """An emulated CPU whose memory persists between calls. Arguments are 32-bit integers or addresses.

    A call fails after `block_limit` basic blocks. `check_alignment` makes unaligned accesses fail on RV32, where
    support is implementation-defined, and on Cortex-M23. On Cortex-M0 and M0+ they always fail.
    A part's flash caches start empty, and persist between calls.
    """

    def __init__(
        self, firmware: Firmware, *, block_limit: int = DEFAULT_BLOCK_LIMIT, check_alignment: bool = True
    ) -> None:
        self.firmware = firmware
        self._block_limit = block_limit
        self._convention = _RISCV if firmware.cpu.isa == "rv32" else _ARM
        engine = _create_engine(firmware.cpu)
        self._engine = engine
        self._memory = Memory(engine, firmware)
        self._tracer = Tracer(engine, firmware, check_alignment and _needs_alignment_hook(firmware.cpu))
        self._faults: list[str] = []
        engine.hook_add(unicorn.UC_HOOK_MEM_INVALID, _record_invalid_access, self._faults)
        engine.hook_add(unicorn.UC_HOOK_INTR, _record_exception, self._faults)
        self._reset_state = engine.context_save()

    def allocate(self, data: bytes | int, misalign: int = 0) -> int:
        """Returns the address, 16 * k + `misalign`, of a guarded buffer with `data`, or with that many zero bytes."""
        if misalign < 0 or (isinstance(data, int) and data < 0):
            raise OwcError("The size and misalignment of a buffer cannot be negative.")
        content = bytes(data)
        address = self._memory.allocate(len(content), misalign)
        self.write(address, content)
        return address

    def read(self, address: int, size: int) -> bytes:
        try:
            return bytes(self._engine.mem_read(address, size))
        except unicorn.UcError:
            raise OwcError(f"Cannot read {size} bytes at {address:#010x}: the range is not mapped.") from None

    def write(self, address: int, data: bytes) -> None:
        if address < RETURN_ADDRESS:  # Unicorn would let the host write to flash
            raise OwcError(f"Cannot write to {describe_address(address)}: it is not RAM.")
        try:
            self._engine.mem_write(address, bytes(data))
        except unicorn.UcError:
            raise OwcError(f"Cannot write {len(data)} bytes at {address:#010x}: the range is not mapped.") from None

    def call(self, name: str, *arguments: int) -> int:
        """Returns the result as a signed 32-bit integer."""
        self._run_function(name, arguments)
        return (self._engine.reg_read(self._convention.arguments[0]) + 2**31) % 2**32 - 2**31

    def measure(self, name: str, *arguments: int) -> CallCost:
        """Returns the cost from the taken branch into the function to its return instruction."""
        self._memory.fill_stack()
        stack_top = self._run_function(name, arguments)
        instructions, cycles = self._tracer.count_totals()
        stall_cycles = self._tracer.stall_cycles
        return CallCost(instructions, cycles + stall_cycles, self._memory.measure_stack_usage(stack_top), stall_cycles)

    def profile(self, name: str, *arguments: int) -> Profile:
        """Returns the cycles of each basic block, without flash stalls."""
        if not self.firmware.cpu.cycle_model:
            raise OwcError(
                f"{self.firmware.cpu.name} has no cycle model to profile with. `measure` counts instructions."
            )
        self._run_function(name, arguments)
        blocks = sorted(self._tracer.iter_block_profiles(), key=lambda block: (-block.cycles, block.address))
        return Profile(tuple(blocks))

    def _run_function(self, name: str, arguments: Sequence[int]) -> int:
        """Returns the stack pointer at function entry."""
        address = self.firmware.get_function_address(name)
        engine = self._engine
        convention = self._convention
        stack_top = self._pass_arguments(arguments)
        engine.reg_write(convention.sp, stack_top)
        engine.reg_write(convention.link, RETURN_ADDRESS | convention.mode_bit)
        self._tracer.reset_counters(self._block_limit)
        self._faults.clear()
        fault = None
        try:
            engine.emu_start(address | convention.mode_bit, RETURN_ADDRESS)
            if engine.reg_read(convention.pc) != RETURN_ADDRESS:
                fault = "halted without returning"
        except unicorn.UcError as error:
            fault = f"faulted: {error}"
        overrun = self._memory.check_guards()
        if fault := self._tracer.describe_stop_reason() or next(iter(self._faults), fault):
            engine.context_restore(self._reset_state)
            fault += f", in {self.firmware.find_function(self._tracer.latest_block)}"
        if fault or overrun:
            raise FaultError(f"On the emulated {self.firmware.cpu.name}, {name} {fault or overrun}.")
        return stack_top

    def _pass_arguments(self, arguments: Sequence[int]) -> int:
        words = encode_arguments(arguments)
        registers = self._convention.arguments
        for register, word in zip(registers, words, strict=False):
            self._engine.reg_write(register, word)
        if not (stack_words := words[len(registers) :]):
            return STACK_TOP
        stack_top = STACK_TOP - 4 * (MAX_ARGUMENTS - len(registers))
        self._engine.mem_write(stack_top, struct.pack(f"<{len(stack_words)}I", *stack_words))
        return stack_top


def encode_arguments(arguments: Sequence[int]) -> list[int]:
    """Returns `arguments` as unsigned words."""
    if len(arguments) > MAX_ARGUMENTS or not all(-(2**31) <= value < 2**32 for value in arguments):
        raise OwcError(f"An emulated call takes up to {MAX_ARGUMENTS} arguments of 32 bits each.")
    return [int(value) % 2**32 for value in arguments]


def _needs_alignment_hook(cpu: Cpu) -> bool:
    """Whether `cpu` may lack the unaligned accesses that its Unicorn model performs."""
    return cpu.isa == "rv32" or (cpu.isa == "thumb1" and bool(cpu.emulator and cpu.emulator.substitute))


def _create_engine(cpu: Cpu) -> unicorn.Uc:
    if not cpu.emulator or cpu.emulator.program != "unicorn":
        raise OwcError(f"Unicorn cannot emulate {cpu.name}.")
    # With UC_MODE_MCLASS, Unicorn would ignore the model and run instructions that the CPU lacks.
    architecture, mode, constants = {
        "arm": (unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB, arm_const),
        "riscv32": (unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32, riscv_const),
    }[cpu.architecture.name]
    engine = unicorn.Uc(architecture, mode)
    engine.ctl_set_cpu_model(getattr(constants, cpu.emulator.model))
    if cpu.isa == "rv32" and cpu.has_fpu:
        engine.reg_write(riscv_const.UC_RISCV_REG_MSTATUS, _MSTATUS_FPU_ENABLED)
    return engine


def _record_invalid_access(
    _engine: unicorn.Uc, kind: int, address: int, _size: int, _value: int, faults: list[str]
) -> bool:
    faults.append(f"{_INVALID_ACCESS_MESSAGES.get(kind, 'made an invalid access to')} {describe_address(address)}")
    return False


def _record_exception(engine: unicorn.Uc, number: int, faults: list[str]) -> None:
    faults.append("made an unaligned access" if number == _UNALIGNED_EXCEPTION else "faulted on an instruction")
    engine.emu_stop()
