"""Builds small programs for emulated CPUs."""

from owc_embed.cpus import CPUS, find_cpu
from owc_embed.toolchain.compilers import cross_compiler
from owc_embed.toolchain.emulator import Core
from owc_embed.toolchain.firmware import build_firmware
from tests.support import need_tool

UNICORN_CPUS = {name: cpu for name, cpu in CPUS.items() if cpu.emulator.program == "unicorn"}


def find_cross_gcc(cpu):
    return cross_compiler(cpu, need_tool("riscv64-unknown-elf-gcc" if cpu.isa == "rv32" else "arm-none-eabi-gcc"))


def assemble_function(cpu_name, body, **options):
    """Returns an emulator whose function `f` is `body`: instructions separated by semicolons."""
    cpu = find_cpu(cpu_name)
    mode = "" if cpu.isa == "rv32" else ".syntax unified\n.thumb\n"
    text = f"{mode}.text\n.globl f\n.type f, %function\nf:\n" + body.replace(";", "\n") + "\n"
    return Core(build_firmware({"f.s": text}, ["f"], cpu, cross_compiler(cpu, "bundled")), **options)
