"""A bare-metal project for each board, in a directory named after the board."""

from collections.abc import Sequence
from dataclasses import dataclass
from posixpath import basename
from typing import NamedTuple

from owc_embed.common.errors import create_choice_error
from owc_embed.cpus import CPUS, Cpu
from owc_embed.pipeline.fit import MIN_STACK_BYTES
from owc_embed.pipeline.packaging.packages import BuildFiles, BuildTarget

_KIB = 2**10
_MIB = 2**20
_COMMON_TEMPLATES = (
    *("CMakeLists.txt.j2", "toolchain.cmake.j2", "link.ld.j2", "owc-exports.h.in"),
    *("main.c", "packets.h", "packets.c", "hooks.h", "hooks.c", "board.h", "print.c", "runtime.c"),
)


class CmsdkUart(NamedTuple):
    """The UART of Arm's MPS boards."""

    address: int
    clock_hz: int


@dataclass(frozen=True)
class Board:
    name: str
    cpu: Cpu
    flash_start: int
    flash: int
    ram_start: int
    ram: int
    qemu: str
    is_virtual: bool = False  # it exists only in QEMU
    uart: CmsdkUart | None = None  # otherwise the board has a board.c of its own


_ARM = "qemu-system-arm -semihosting -M"
_RISCV = "qemu-system-riscv32 -bios none -M"


def _create_mps_board(name: str, cpu: str, flash_start: int, ram_start: int, size: int, uart: CmsdkUart) -> Board:
    """`size` is that of each of the two memories."""
    return Board(name, CPUS[cpu], flash_start, size, ram_start, size, f"{_ARM} {name}", uart=uart)


BOARDS = {
    board.name: board
    for board in (
        _create_mps_board("mps2-an386", "cortex-m4", 0, 0x2000_0000, 4 * _MIB, CmsdkUart(0x4000_4000, 25_000_000)),
        _create_mps_board("mps2-an500", "cortex-m7", 0, 0x2000_0000, 4 * _MIB, CmsdkUart(0x4000_4000, 25_000_000)),
        # These two start in the secure state, and use the secure addresses.
        _create_mps_board(
            "mps2-an505", "cortex-m33", 0x1000_0000, 0x3800_0000, 4 * _MIB, CmsdkUart(0x5020_0000, 20_000_000)
        ),
        _create_mps_board(
            "mps3-an547", "cortex-m55", 0x1000_0000, 0x3000_0000, 512 * _KIB, CmsdkUart(0x5930_3000, 25_000_000)
        ),
        # Its Cortex-M0 has the same instructions as an M0+.
        Board("microbit", CPUS["cortex-m0plus"], 0, 256 * _KIB, 0x2000_0000, 16 * _KIB, f"{_ARM} microbit"),
        Board("riscv-virt", CPUS["rv32imc"], 0x8000_0000, 64 * _MIB, 0x8400_0000, 64 * _MIB, f"{_RISCV} virt", True),
    )
}


def find_board(name: str) -> Board:
    if name not in BOARDS:
        raise create_choice_error("board", name, BOARDS)
    return BOARDS[name]


def render_board_files(target: BuildTarget, board: Board, flags: Sequence[str]) -> BuildFiles:
    startup_directory = board.name if board.cpu.isa == "rv32" else "cortex_m"
    templates = [
        *(f"common/{file}" for file in _COMMON_TEMPLATES),
        "mps/board.c.j2" if board.uart else f"{board.name}/board.c",
        f"{startup_directory}/startup.c",
    ]
    values = {"board": board, "flags": flags, "least_stack": MIN_STACK_BYTES}
    return BuildFiles(
        {
            f"{board.name}/{basename(template).removesuffix('.j2')}": target.render(f"boards/{template}", **values)
            for template in templates
        }
    )
