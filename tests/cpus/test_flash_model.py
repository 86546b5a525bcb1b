"""Every figure is counted from the flash models in docs/cpus.md."""

import pytest

from owc_embed.cpus import PARTS
from tests.toolchain.snippets import assemble_function

FLASH_PARTS = ["stm32f4", "rp2040"]
# Reads r1 words at a stride of r2 bytes from the address r0.
READ_LOOP = "1: ldr r3, [r0]; adds r0, r2; subs r1, #1; bne 1b; bx lr; .balign 16; .space 32768"


def measure_warm_stalls(emulator, *arguments):
    emulator.call("f", *arguments)
    return emulator.measure("f", *arguments).stall_cycles


@pytest.mark.parametrize(
    ("part", "body", "cold_stalls"),
    [
        ("stm32f4", ".rept 31; nop; .endr; bx lr", 5),  # 8 cycles a line hide each prefetch
        ("stm32f4", ".rept 15; nop.w; .endr; bx lr", 5 + 3 * (6 - 4)),  # 4 cycles a line do not
        ("stm32f4", "b 1f; .balign 64; 1: bx lr", 5 + 5),
        ("rp2040", ".rept 31; nop; .endr; bx lr", 8 * 50),
    ],
)
def test_code_stalls_until_it_is_cached(part, body, cold_stalls):
    emulator = assemble_function(part, body)
    cycles = assemble_function(PARTS[part].part.core, body).measure("f").cycles
    cold = emulator.measure("f")
    assert (cold.stall_cycles, cold.cycles) == (cold_stalls, cycles + cold_stalls)
    assert emulator.measure("f").cycles == cycles


@pytest.mark.parametrize(
    ("part", "read_count", "stride", "stalls"),
    [
        ("stm32f4", 8, 16, 0),
        ("stm32f4", 9, 16, 9 * 5),
        ("stm32f4", 36, 4, 9 * 5),
        ("rp2040", 2, 8192, 0),
        ("rp2040", 3, 8192, 3 * 50),
        ("rp2040", 1000, 8, 0),
    ],
)
def test_constants_stall_when_they_exceed_the_cache(part, read_count, stride, stalls):
    emulator = assemble_function(part, READ_LOOP)
    table = emulator.firmware.symbols["f"][0] + 64
    assert measure_warm_stalls(emulator, table, read_count, stride) == stalls


def test_rp2040_constants_evict_code():
    emulator = assemble_function("rp2040", READ_LOOP)
    return_line = emulator.firmware.symbols["f"][0] + 8
    assert measure_warm_stalls(emulator, return_line + 8192, 2, 8192) == 3 * 50


@pytest.mark.parametrize("part", FLASH_PARTS)
def test_ram_does_not_stall(part):
    emulator = assemble_function(part, READ_LOOP)
    assert measure_warm_stalls(emulator, emulator.allocate(65536), 4096, 16) == 0


def test_a_flash_read_in_an_it_block_does_not_make_the_next_block_conditional():
    body = "adr r1, 2f; movs r0, #0; it eq; ldreq r2, [r1]; cmp r0, #1; b 1f; "
    body += "1: adds r0, #7; bx lr; .balign 4; 2: .word 0"
    assert assemble_function("stm32f4", body).call("f") == 7
