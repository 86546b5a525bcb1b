"""Disassembles machine code and applies a CPU's cycle model to it."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import capstone

from owc_embed.cpus.records import Cpu, CycleModel

_REGISTER_LIST_MNEMONICS = ("ldm", "stm", "push", "pop", "vldm", "vstm", "vpush", "vpop")
_FIRST_WIDE_THUMB_BYTE = 0b1110_1000  # in the high byte of the first halfword
_CAPSTONE_MODES = {
    "arm": (capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS),
    "riscv32": (capstone.CS_ARCH_RISCV, capstone.CS_MODE_RISCV32 | capstone.CS_MODE_RISCVC),
}


class Instruction(NamedTuple):
    address: int
    mnemonic: str
    operands: str
    cycles: int  # without the cost of a taken branch


def time_block(cpu: Cpu, code: bytes, address: int) -> Iterator[Instruction]:
    """Yields the instructions of the basic block `code`, which starts at `address`, with their estimated cycles."""
    model = cpu.cycle_model
    assert model
    disassembler = _create_disassembler(cpu.architecture.name)
    follows_pipelined = False
    for instruction_address, _size, mnemonic, operands in disassembler.disasm_lite(code, address):
        is_pipelined = bool(model.pipelined_pattern and re.match(model.pipelined_pattern, mnemonic))
        cycles = 1 if is_pipelined and follows_pipelined else _count_cycles(model, mnemonic, operands)
        yield Instruction(instruction_address, mnemonic, operands, cycles)
        follows_pipelined = is_pipelined


def count_instructions(cpu: Cpu, code: bytes) -> int:
    """Decodes only the instruction lengths in `code`, because Capstone lacks some instructions of the newer CPUs."""
    count = 0
    offset = 0
    while offset < len(code):
        is_wide = code[offset] & 3 == 3 if cpu.isa == "rv32" else code[offset + 1] >= _FIRST_WIDE_THUMB_BYTE
        offset += 4 if is_wide else 2
        count += 1
    return count


def _count_cycles(model: CycleModel, mnemonic: str, operands: str) -> int:
    if mnemonic.startswith(_REGISTER_LIST_MNEMONICS):
        registers = operands.partition("{")[2].split(",")
        return 1 + sum(2 if register.strip().startswith("d") else 1 for register in registers)
    text = f"{mnemonic} {operands}"
    return next((cycles for pattern, cycles in model.instruction_cycles if re.match(pattern, text)), 1)


@cache
def _create_disassembler(architecture: str) -> capstone.Cs:
    return capstone.Cs(*_CAPSTONE_MODES[architecture])
