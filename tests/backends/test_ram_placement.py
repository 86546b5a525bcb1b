"""NAME_RAM_CODE and NAME_RAM_DATA move each kind of export out of flash."""

import pytest

from owc_embed.cpus import find_cpu
from owc_embed.toolchain.compilers import cross_compiler
from owc_embed.toolchain.firmware import RAM_START, build_firmware
from tests.flag_programs import PROGRAM_FACTORIES, get_program
from tests.support import need_tool

# The linker script puts every section whose name starts with .data in RAM.
FLAGS = ["-DNET_RAM_CODE=.data_code", "-DNET_RAM_DATA=.data.net", "-Wall", "-Werror"]
BUILDS = [("cortex-m4", "arm-none-eabi-gcc"), ("rp2040", "arm-none-eabi-gcc"), ("cortex-m4", "clang")]


@pytest.mark.parametrize(("kind_index", "kind"), list(enumerate(PROGRAM_FACTORIES)))
def test_every_function_and_table_is_linked_into_ram(kind_index, kind):
    cpu_name, command = BUILDS[kind_index % len(BUILDS)]
    cpu = find_cpu(cpu_name)
    sources = get_program(kind, cpu_name).sources
    firmware = build_firmware(sources, ["run_rows"], cpu, cross_compiler(cpu, need_tool(command)), FLAGS)
    text = sources["net.c"]
    addresses = {
        symbol: address
        for symbol, (address, size) in firmware.symbols.items()
        if size and "self_test" not in symbol and is_defined_in(symbol, text)
    }
    assert addresses
    assert [symbol for symbol, address in addresses.items() if address < RAM_START] == []


def is_defined_in(symbol, text):
    """Compilers name a static local `table.3` or `function.table`, and a clone `function.constprop.0`."""
    stem = symbol.partition(".")[0]
    return f" {stem}[" in text or (stem.startswith("net_") and f"{stem}(" in text)
