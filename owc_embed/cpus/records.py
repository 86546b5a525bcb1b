"""The record types that describe a CPU and a part."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Architecture:
    """What all CPUs of one family share."""

    name: Literal["arm", "riscv32", "xtensa"]
    gcc_commands: tuple[str, ...]  # cross compilers, in order of preference
    libc_flags: tuple[tuple[str, ...], ...]  # GCC flags that select a C library, in order of preference


@dataclass(frozen=True)
class CycleModel:
    """Instruction timings. A pattern is a regular expression for the start of "mnemonic operands".

    An instruction with a register list takes one cycle plus one per word. One that matches no pattern takes one cycle.
    """

    taken_branch_cycles: int  # added for refilling the pipeline
    instruction_cycles: tuple[tuple[str, int], ...]  # (pattern, cycles); the first match applies
    pipelined_pattern: str | None = None  # such an instruction takes one cycle directly after another one


@dataclass(frozen=True)
class Cache:
    """A set-associative cache with least-recently-used replacement."""

    set_count: int
    way_count: int


@dataclass(frozen=True, kw_only=True)
class FlashModel:
    """The stalls of code and constants that are read from flash. No model is calibrated on hardware."""

    miss_cycles: int
    line_bytes: int
    instruction_cache: Cache
    data_cache: Cache | None  # None if constants share `instruction_cache`
    prefetches: bool  # an instruction miss also starts to read the next line


@dataclass(frozen=True, kw_only=True)
class Part:
    """A microcontroller. The sizes, in bytes, and the clock are those of `variant`."""

    core: str  # the name of its CPU
    variant: str
    clock_mhz: float
    flash: int
    ram: int
    flash_model: FlashModel | None = None


@dataclass(frozen=True)
class Emulator:
    program: Literal["unicorn", "qemu"]
    model: str  # the name of a Unicorn constant, or a QEMU machine
    substitute: str | None = None  # the CPU that `model` emulates, if no emulator has the CPU itself


@dataclass(frozen=True, kw_only=True)
class Cpu:
    """A core, or a part: a copy of its core's record with its own `name` and `part`."""

    name: str
    architecture: Architecture
    isa: Literal["thumb1", "thumb2", "rv32", "xtensa"]
    has_fpu: bool = False  # single precision
    has_dsp: bool = False  # packed 16-bit arithmetic
    has_helium: bool = False  # 128-bit integer and float vectors (MVE)
    register_count: int = 16  # integer registers
    gcc_flags: tuple[str, ...]
    clang_target: str  # Clang takes this target triple and `gcc_flags`
    zig_flags: tuple[str, ...]
    emulator: Emulator | None  # None if exports are verified on the host only
    cycle_model: CycleModel | None = None  # None if only instructions are counted
    part: Part | None = None

    @property
    def flash_model(self) -> FlashModel | None:
        return self.part.flash_model if self.part else None

    def get_compiler_flags(self, family: str) -> list[str]:
        """Returns the flags that select this CPU in the compiler `family`: "gcc", "clang" or "zig"."""
        flags_by_family = {
            "gcc": self.gcc_flags,
            "clang": (f"--target={self.clang_target}", *self.gcc_flags),
            "zig": self.zig_flags,
        }
        return list(flags_by_family[family])
