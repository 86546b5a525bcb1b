"""Cross-compiles and links C, and reads the resulting ELF image."""

import io
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from owc_embed.common.errors import OwcError
from owc_embed.cpus import Cpu
from owc_embed.toolchain.compilers import get_bundled_compiler
from owc_embed.toolchain.driver import CompileError, Compiler, create_build_directory

FLASH_START = 0x0800_0000
RAM_START = 0x2000_0000

_SCRIPT_NAME = "firmware.ld"
_IMAGE_NAME = "firmware.elf"
_HEADERS = Path(__file__).with_name("include")
_OPTIMIZATION_FLAGS = ("-O2", "-ffunction-sections", "-fdata-sections")
# C does not need the unwinding tables in zig's runtime.
_DISCARD_UNWINDING = "/DISCARD/ : { *(.ARM.exidx*) *(.ARM.extab*) *(.eh_frame*) }"


class MemoryMap(NamedTuple):
    flash_start: int
    ram_start: int


DEFAULT_MEMORY_MAP = MemoryMap(FLASH_START, RAM_START)


@dataclass(frozen=True)
class Firmware:
    cpu: Cpu
    flash: int  # bytes of code, constants and initial values
    static_ram: int  # bytes of variables
    symbols: Mapping[str, tuple[int, int]] = field(repr=False)  # name -> (address without the Thumb bit, size)
    functions: frozenset[str] = field(repr=False)  # the symbols located in code
    flash_image: bytes = field(repr=False)  # from the start of flash
    ram_image: bytes = field(repr=False)  # from the start of RAM, as initialised by start-up code
    memory_map: MemoryMap = DEFAULT_MEMORY_MAP

    def get_function_address(self, name: str) -> int:
        if name not in self.functions:
            raise OwcError(f"The firmware has no function {name!r}. List it in `entries`.")
        return self.symbols[name][0]

    def find_function(self, address: int) -> str:
        index = bisect_right(self._function_starts, address, key=lambda function: function[0])
        return self._function_starts[index - 1][1] if index else f"{address:#010x}"

    @cached_property
    def _function_starts(self) -> list[tuple[int, str]]:
        """Sorted (address, name) pairs. Of several names at one address, the shortest is used."""
        names = sorted(self.functions, key=lambda name: (len(name), name), reverse=True)
        return sorted({self.symbols[name][0]: name for name in names}.items())


def build_firmware(
    sources: Mapping[str, str],
    entries: Sequence[str],
    cpu: Cpu,
    compiler: Compiler,
    flags: Sequence[str] = (),
    memory_map: MemoryMap = DEFAULT_MEMORY_MAP,
) -> Firmware:
    """Links only what `entries` reference. Data in section ".harness" counts as neither flash nor RAM."""
    return build_firmware_images(sources, [entries], cpu, compiler, flags, memory_map)[0]


def build_firmware_images(
    sources: Mapping[str, str],
    entry_sets: Sequence[Sequence[str]],
    cpu: Cpu,
    compiler: Compiler,
    flags: Sequence[str] = (),
    memory_map: MemoryMap = DEFAULT_MEMORY_MAP,
) -> list[Firmware]:
    """Compiles `sources` once, and links one image for each of `entry_sets`."""
    if not all(entry_sets):
        raise OwcError("Firmware needs at least one entry point.")
    is_gcc = compiler.family == "gcc"
    options = [*cpu.get_compiler_flags(compiler.family), *_OPTIMIZATION_FLAGS]
    if not is_gcc:
        options += ["-ffreestanding", "-isystem", str(_HEADERS), "-fomit-frame-pointer"]
    images = []
    with create_build_directory(sources) as directory:
        objects = compiler.compile(list(sources), [*options, *flags], directory)
        (directory / _SCRIPT_NAME).write_text(_format_linker_script(memory_map, "" if is_gcc else _DISCARD_UNWINDING))
        for entries in entry_sets:
            link_flags = ["-T", _SCRIPT_NAME, "-Wl,--gc-sections", f"-Wl,-e,{entries[0]}"]
            link_flags += [f"-Wl,-u,{entry}" for entry in entries]
            if is_gcc:
                compiler.run(
                    [*options, "-nostartfiles", *link_flags, *flags, *objects, "-lm", "-o", _IMAGE_NAME], directory
                )
            else:
                _link_with_zig([*link_flags, *objects], cpu, directory)
            images.append(_read_image((directory / _IMAGE_NAME).read_bytes(), cpu, memory_map))
            if missing := [name for name in entries if name not in images[-1].symbols]:
                raise OwcError(f"The sources do not define {', '.join(missing)}.")
    return images


def _format_linker_script(memory_map: MemoryMap, first_rule: str = "") -> str:
    return f"""
MEMORY {{
  flash : ORIGIN = {memory_map.flash_start:#x}, LENGTH = 63M
  ram : ORIGIN = {memory_map.ram_start:#x}, LENGTH = 63M
}}
SECTIONS {{
  {first_rule}
  .harness : {{ KEEP(*(.harness*)) }} > ram
  .text : {{ *(.text*) *(.rodata*) *(.srodata*) *(.got*) *(.ARM.exidx*) }} > flash
  .data : {{ *(.data*) *(.sdata*) }} > ram
  .bss : {{ *(.bss*) *(.sbss*) *(COMMON) end = .; }} > ram
}}
"""


def _link_with_zig(arguments: Sequence[str], cpu: Cpu, directory: Path) -> None:
    """Also links for an installed Clang, which rarely includes a linker and runtime library for `cpu`."""
    zig = get_bundled_compiler()
    arguments = [*cpu.get_compiler_flags("zig"), "-O2", *arguments, "-o", _IMAGE_NAME]
    try:  # zig takes seconds to build its runtime library, which most code does not need
        zig.run(["-nostdlib", *arguments], directory)
    except CompileError:
        zig.run(arguments, directory)


def _read_image(image: bytes, cpu: Cpu, memory_map: MemoryMap) -> Firmware:
    flash_start, ram_start = memory_map
    elf = ELFFile(io.BytesIO(image))
    sizes = dict.fromkeys((".text", ".harness", ".data", ".bss"), 0)
    memories = {flash_start: bytearray(), ram_start: bytearray()}
    for section in sorted(elf.iter_sections(), key=lambda section: section["sh_addr"]):
        if section.name in sizes and section["sh_size"]:
            sizes[section.name] = section["sh_size"]
            start = flash_start if section.name == ".text" else ram_start
            memories[start] = memories[start].ljust(section["sh_addr"] - start, b"\0") + section.data()

    symbols = {}
    functions = set()
    for symbol in elf.get_section_by_name(".symtab").iter_symbols():
        kind = symbol["st_info"]["type"]
        address = symbol["st_value"]
        is_internal = not symbol.name or symbol.name.startswith(("$", ".L"))
        if is_internal or kind == "STT_FILE" or symbol["st_shndx"] == "SHN_UNDEF":
            continue
        if kind != "STT_OBJECT" and 0 <= address - flash_start < sizes[".text"]:
            functions.add(symbol.name)
            address &= ~1
        symbols[symbol.name] = (address, symbol["st_size"])
    return Firmware(
        cpu,
        flash=sizes[".text"] + sizes[".data"],
        static_ram=sizes[".data"] + sizes[".bss"],
        symbols=symbols,
        functions=frozenset(functions),
        flash_image=bytes(memories[flash_start]),
        ram_image=bytes(memories[ram_start]),
        memory_map=memory_map,
    )
