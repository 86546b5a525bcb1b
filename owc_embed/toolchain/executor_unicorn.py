"""Runs a program on a CPU that Unicorn emulates."""

from owc_embed.toolchain.emulator import Core
from owc_embed.toolchain.executor_emulated import EmulatedExecutor
from owc_embed.toolchain.firmware import DEFAULT_MEMORY_MAP


class UnicornExecutor(EmulatedExecutor[Core]):
    core_type = Core
    memory_map = DEFAULT_MEMORY_MAP
