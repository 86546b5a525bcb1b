"""The interface through which a runner calls compiled C, wherever that C runs."""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

from numpy.typing import NDArray

HARNESS_PREFIX = "owc_harness_"  # of functions that do not count towards a program's flash


@dataclass(frozen=True)
class Program:
    """C sources, and the functions that an executor can call."""

    sources: dict[str, str]  # by file name
    declarations: str  # of the functions called on the host, for cffi, with every pointer as `void *`
    entry_points: tuple[str, ...]  # the functions linked for a CPU
    standalone_functions: tuple[str, ...] = ()  # their flash is also measured when each is linked alone
    host_flags: tuple[str, ...] = ("-O2",)


@dataclass(slots=True)
class Buffer:
    """Memory that the C can access."""

    pointer: Any  # the argument for `call_function`
    array: NDArray  # gives the type and shape; `read_buffer` gives the contents


@dataclass(frozen=True)
class Measurement:
    """The cost of one call. The host measures only `seconds`, and an emulator only the rest."""

    instructions: int = 0
    cycles: int = 0  # estimated, including `stall_cycles`; 0 if the CPU has no cycle model
    stack: int = 0  # bytes
    stall_cycles: int = 0  # from the part's flash model
    seconds: float = 0.0

    @property
    def cycles_or_instructions(self) -> int:
        return self.cycles or self.instructions

    def divide_counts(self, item_count: int) -> Self:
        """Returns the instructions and cycles for each of the `item_count` items that the call processed."""
        return replace(
            self,
            instructions=round(self.instructions / item_count),
            cycles=round(self.cycles / item_count),
            stall_cycles=round(self.stall_cycles / item_count),
        )


class Executor(Protocol):
    """A loaded Program. Arguments are 32-bit integers and the pointers of buffers."""

    name: str  # "host", or the CPU's name
    is_thread_safe: bool

    def allocate_buffer(self, contents: NDArray, misalignment: int = 0) -> Buffer:
        """Returns a buffer that holds the C-contiguous `contents`, whose memory it may share.

        An emulator places it `misalignment` bytes past a multiple of 16.
        """

    def read_buffer(self, buffer: Buffer) -> NDArray:
        """Returns the contents, which may be a view that the next call or write changes."""

    def write_buffer(self, buffer: Buffer, contents: NDArray) -> None:
        """Replaces the first `len(contents)` items."""

    def call_function(self, name: str, *arguments: Any) -> int:
        """Returns the function's result, which is unspecified for a void function."""

    def measure_call(self, name: str, *arguments: Any) -> Measurement: ...


class TargetExecutor(Executor, Protocol):
    """An executor for a microcontroller, which also knows the program's size in bytes."""

    flash: int  # without the harness functions
    static_ram: int
    standalone_flash: dict[str, int]  # for each of the program's `standalone_functions`
