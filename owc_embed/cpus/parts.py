"""The parts: microcontrollers with a core, a clock and memory sizes."""

from dataclasses import replace

from owc_embed.cpus.cores import CPUS, XTENSA_LX7
from owc_embed.cpus.records import Cache, Cpu, FlashModel, Part

_KIB = 2**10
_MIB = 2**20
# The ART accelerator, with the five wait states of 168 MHz.
_STM32F4_FLASH = FlashModel(
    miss_cycles=5, line_bytes=16, instruction_cache=Cache(1, 64), data_cache=Cache(1, 8), prefetches=True
)
# Execution in place from quad SPI, through one cache of 16 KiB.
_RP2040_FLASH = FlashModel(
    miss_cycles=50, line_bytes=8, instruction_cache=Cache(1024, 2), data_cache=None, prefetches=False
)


def _create_part(
    name: str, core: Cpu, variant: str, clock_mhz: float, flash: int, ram: int, flash_model: FlashModel | None = None
) -> Cpu:
    part = Part(core=core.name, variant=variant, clock_mhz=clock_mhz, flash=flash, ram=ram, flash_model=flash_model)
    return replace(core, name=name, part=part)


# An export's working memory is one object, so `ram` is the largest contiguous range.
PARTS = {
    part.name: part
    for part in (
        _create_part("stm32f4", CPUS["cortex-m4"], "STM32F407VG", 168, 1 * _MIB, 128 * _KIB, _STM32F4_FLASH),
        _create_part("stm32g4", CPUS["cortex-m4"], "STM32G474RE", 170, 512 * _KIB, 128 * _KIB),
        _create_part("stm32h7", CPUS["cortex-m7"], "STM32H743ZI", 480, 2 * _MIB, 512 * _KIB),
        _create_part("nrf52840", CPUS["cortex-m4"], "nRF52840", 64, 1 * _MIB, 256 * _KIB),
        _create_part("rp2040", CPUS["cortex-m0plus"], "Raspberry Pi Pico", 125, 2 * _MIB, 264 * _KIB, _RP2040_FLASH),
        _create_part("rp2350", CPUS["cortex-m33"], "Raspberry Pi Pico 2", 150, 4 * _MIB, 520 * _KIB),
        _create_part("esp32-c3", CPUS["rv32imc"], "ESP32-C3-MINI-1-N4", 160, 4 * _MIB, 384 * _KIB),
        _create_part("esp32-s3", XTENSA_LX7, "ESP32-S3-WROOM-1-N8", 240, 8 * _MIB, 480 * _KIB),
    )
}
