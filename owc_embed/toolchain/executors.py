"""Selects the executor for a CPU."""

from collections.abc import Sequence

from owc_embed.cpus import Cpu
from owc_embed.toolchain.driver import Compiler
from owc_embed.toolchain.executor import Program, TargetExecutor
from owc_embed.toolchain.executor_qemu import QemuExecutor
from owc_embed.toolchain.executor_unicorn import UnicornExecutor


def create_executor(program: Program, cpu: Cpu, compiler: Compiler, flags: Sequence[str] = ()) -> TargetExecutor:
    """Builds `program`, and loads it in the emulator that `cpu` must have."""
    assert cpu.emulator
    executor_type = QemuExecutor if cpu.emulator.program == "qemu" else UnicornExecutor
    return executor_type(program, cpu, compiler, flags)
