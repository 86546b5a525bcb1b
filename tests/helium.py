"""The compilers that Helium code is tested with."""

import pytest

from owc_embed.cpus import find_cpu
from tests.c_quality import WARNING_FLAGS, run_tool

HELIUM_CPU = "cortex-m55"
compilers = pytest.mark.parametrize("compiler", ["bundled", "arm-none-eabi-gcc", "clang"])


def assert_no_warnings(directory, sources, unit):
    """Checks `unit` as C and C++ with Helium, and as C for the host."""
    cpu = find_cpu(HELIUM_CPU)
    for name, text in sources.items():
        (directory / name).write_text(text)
    for command in (
        ("arm-none-eabi-gcc", "-std=c99", *cpu.get_compiler_flags("gcc")),
        ("arm-none-eabi-gcc", "-xc++", *cpu.get_compiler_flags("gcc")),
        ("clang", "-std=c99", "-ffreestanding", *cpu.get_compiler_flags("clang")),
        ("gcc", "-std=c99"),
    ):
        assert run_tool(directory, *command, *WARNING_FLAGS, "-O2", "-fsyntax-only", unit) == ""
