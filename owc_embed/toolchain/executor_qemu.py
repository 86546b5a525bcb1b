"""Runs a program on a CPU that QEMU emulates."""

from owc_embed.toolchain.executor_emulated import EmulatedExecutor
from owc_embed.toolchain.qemu import MEMORY_MAP, QemuCore


class QemuExecutor(EmulatedExecutor[QemuCore]):
    core_type = QemuCore
    memory_map = MEMORY_MAP
