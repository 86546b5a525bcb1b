"""Counts the basic blocks that Unicorn runs and their flash stalls, through the native hooks in tracer.c."""

import ctypes
import threading
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import unicorn
from unicorn.unicorn_py3.unicorn import uclib

from owc_embed.cpus.cycle_model import Instruction, count_instructions, time_block
from owc_embed.cpus.records import Cache, FlashModel
from owc_embed.toolchain.compilers import find_host_compiler
from owc_embed.toolchain.firmware import FLASH_START, RAM_START, Firmware
from owc_embed.toolchain.host import Library, load_library
from owc_embed.toolchain.profiles import BlockProfile

_LOAD_LOCK = threading.Lock()


def _get_hooks() -> Library:
    with _LOAD_LOCK:  # two threads would each load a copy, and the one not cached would be unloaded while in use
        return _load_hooks()


@cache
def _load_hooks() -> Library:
    sources = {name: Path(__file__).with_name(name).read_text(encoding="utf-8") for name in ("tracer.c", "tracer.h")}
    return load_library(sources, sources["tracer.h"], find_host_compiler())


class Tracer:
    def __init__(self, engine: unicorn.Uc, firmware: Firmware, check_alignment: bool) -> None:
        ffi = _get_hooks().ffi
        self._firmware = firmware
        cycle_model = firmware.cpu.cycle_model
        self._taken_branch_cycles = cycle_model.taken_branch_cycles if cycle_model else 0
        halfword_count = len(firmware.flash_image) // 2 + 1
        capacity = 2 * halfword_count
        self._block_indices = np.zeros(halfword_count, np.uint32)
        self._blocks = np.zeros((capacity, 4), np.uint32)
        self._counters = np.zeros((capacity, 2), np.int64)
        self._costs = np.zeros((capacity, 2), np.int64)  # instructions and cycles of one run of each block
        self._decoded_count = 1

        state = ffi.new("tracer *")
        self._state = state
        state.stop, state.read_register, state.write_register = (
            ffi.cast("void *", ctypes.cast(function, ctypes.c_void_p).value)
            for function in (uclib.uc_emu_stop, uclib.uc_reg_read, uclib.uc_reg_write)
        )
        state.cpsr_id = unicorn.arm_const.UC_ARM_REG_CPSR if firmware.cpu.isa == "thumb2" else 0
        state.code_start = FLASH_START
        state.code_size = len(firmware.flash_image)
        state.block_indices = ffi.cast("uint32_t *", self._block_indices.ctypes.data)
        state.blocks = ffi.cast("block *", self._blocks.ctypes.data)
        state.counters = ffi.cast("block_counter *", self._counters.ctypes.data)
        state.block_count = 1
        state.capacity = capacity
        self._attach_hook(engine, unicorn.UC_HOOK_BLOCK, "on_block")
        if check_alignment:
            self._attach_hook(engine, unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE, "on_access")
        self._flash_resources: list[Any] = []  # what `state` points to
        if flash_model := firmware.cpu.flash_model:
            self._configure_flash(flash_model)
            self._attach_hook(engine, unicorn.UC_HOOK_MEM_READ, "on_flash_read", FLASH_START, RAM_START - 1)

    def _configure_flash(self, model: FlashModel) -> None:
        ffi = _get_hooks().ffi

        def allocate_cache(geometry: Cache) -> tuple[int, int, Any]:
            lines = ffi.new("uint32_t[]", geometry.set_count * geometry.way_count)
            self._flash_resources.append(lines)
            return geometry.set_count, geometry.way_count, lines

        callback = ffi.callback("uint32_t(uint32_t, uint32_t)", partial(_count_block_cycles, self._firmware))
        self._flash_resources.append(callback)
        self._state.count_block_cycles = callback
        flash = self._state.flash
        flash.miss_cycles = model.miss_cycles
        flash.line_bytes = model.line_bytes
        flash.prefetches = model.prefetches
        flash.instruction_cache = allocate_cache(model.instruction_cache)
        flash.data_cache = allocate_cache(model.data_cache) if model.data_cache else flash.instruction_cache

    def _attach_hook(self, engine: unicorn.Uc, kind: int, name: str, first: int = 1, last: int = 0) -> None:
        """The hook applies from the address `first` to `last`, or everywhere if `first` is the greater."""
        # Unicorn's Python class takes only Python callbacks, so this calls its C API.
        hooks = _get_hooks()
        callback, state = (
            ctypes.c_void_p(int(hooks.ffi.cast("uintptr_t", pointer)))
            for pointer in (getattr(hooks.lib, name), self._state)
        )
        address_range = (ctypes.c_uint64(first), ctypes.c_uint64(last))
        if status := uclib.uc_hook_add(
            engine._uch, ctypes.byref(ctypes.c_size_t()), kind, callback, state, *address_range
        ):
            raise unicorn.UcError(status)

    def reset_counters(self, block_limit: int) -> None:
        """The flash caches keep their contents."""
        state = self._state
        state.flash.stall_cycles = 0
        self._counters[: state.block_count] = 0
        state.remaining_blocks = block_limit
        state.latest_address = 0
        state.fall_through = 0  # so that the call itself counts as a taken branch
        state.status = _get_hooks().lib.RUNNING

    @property
    def latest_block(self) -> int:
        return self._state.latest_address

    @property
    def stall_cycles(self) -> int:
        return round(self._state.flash.stall_cycles)

    def describe_stop_reason(self) -> str | None:
        """Returns why the hooks stopped the emulation, or None."""
        status = self._state.status
        constants = _get_hooks().lib
        if status == constants.RUNNING:
            return None
        if status == constants.UNALIGNED:
            return f"made an unaligned access to {self._state.fault_address:#010x}"
        return "did not return within the basic block limit"

    def count_totals(self) -> tuple[int, int]:
        """Returns the instruction and cycle counts since `reset_counters`, without `stall_cycles`."""
        firmware = self._firmware
        count = self._state.block_count
        for index in range(self._decoded_count, count):
            address, size, _, cycles = self._blocks[index].tolist()
            if firmware.cpu.cycle_model and not cycles:
                cycles = _count_block_cycles(firmware, address, size)
            self._costs[index] = count_instructions(firmware.cpu, _read_code(firmware, address, size)), cycles
        self._decoded_count = count
        runs, jumps = self._counters[:count].T
        instruction_count, cycles = runs @ self._costs[:count]
        return int(instruction_count), int(cycles + jumps.sum() * self._taken_branch_cycles)

    def iter_block_profiles(self) -> Iterator[BlockProfile]:
        """Yields the blocks executed since `reset_counters`."""
        for index in np.flatnonzero(self._counters[: self._state.block_count, 0]):
            runs, jumps = self._counters[index].tolist()
            address, size, _, _ = self._blocks[index].tolist()
            instructions = _decode_block(self._firmware, address, size)
            cycles = runs * sum(instruction.cycles for instruction in instructions) + jumps * self._taken_branch_cycles
            yield BlockProfile(address, self._firmware.find_function(address), runs, cycles, instructions)


def _read_code(firmware: Firmware, address: int, size: int) -> bytes:
    offset = address - FLASH_START
    return firmware.flash_image[offset : offset + size]


def _decode_block(firmware: Firmware, address: int, size: int) -> tuple[Instruction, ...]:
    return tuple(time_block(firmware.cpu, _read_code(firmware, address, size), address))


def _count_block_cycles(firmware: Firmware, address: int, size: int) -> int:
    return sum(instruction.cycles for instruction in _decode_block(firmware, address, size))
