"""The emulated address space: flash, variables, guarded buffers and the stack, separated by unmapped ranges."""

import numpy as np
import unicorn
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError
from owc_embed.toolchain.firmware import FLASH_START, RAM_START, Firmware

_PAGE_SIZE = 4096
RETURN_ADDRESS = FLASH_START + (64 << 20) - _PAGE_SIZE
STACK_TOP = RAM_START + (80 << 20)
_STACK_SIZE = 1 << 20
STACK_FILL_BYTE = 0xA5
_BUFFERS_START = 0x3000_0000
BUFFERS_SIZE = 256 << 20
_FIRST_BUFFER_MAPPING = 64 << 10
_BUFFER_ALIGNMENT = 16
# All guard bytes differ, so that a fill with any constant is detected.
GUARD = np.arange(0xC1, 0xC1 + 32, dtype=np.uint8)
_READ_WRITE = unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE
_READ_EXECUTE = unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC


class Memory:
    def __init__(self, engine: unicorn.Uc, firmware: Firmware) -> None:
        self._engine = engine
        self._map_image(FLASH_START, firmware.flash_image, _READ_EXECUTE)
        self._map_image(RAM_START, firmware.ram_image, _READ_WRITE)
        engine.mem_map(RETURN_ADDRESS, _PAGE_SIZE, _READ_EXECUTE)
        # NumPy owns the stack and the buffers, so that checking them after a call copies nothing.
        self._stack = _allocate_page_aligned(_STACK_SIZE)
        engine.mem_map_ptr(STACK_TOP - _STACK_SIZE, _STACK_SIZE, _READ_WRITE, self._stack.ctypes.data)
        self._buffers = _allocate_page_aligned(BUFFERS_SIZE)
        self._mapped_bytes = 0
        self._used_bytes = 0
        self._guard_offsets = np.empty((0, 2, GUARD.size), np.intp)  # buffer, side, byte

    def _map_image(self, address: int, image: bytes, permissions: int) -> None:
        if image:
            self._engine.mem_map(address, _round_up(len(image), _PAGE_SIZE), permissions)
            self._engine.mem_write(address, image)

    def allocate(self, size: int, misalign: int) -> int:
        start = compute_buffer_offset(self._used_bytes, size, misalign)
        end = start + size + GUARD.size
        if end > self._mapped_bytes:  # doubling limits the number of mappings
            mapped = min(_round_up(max(end, 2 * self._mapped_bytes), _FIRST_BUFFER_MAPPING), BUFFERS_SIZE)
            pages = self._buffers[self._mapped_bytes : mapped]
            self._engine.mem_map_ptr(_BUFFERS_START + self._mapped_bytes, pages.size, _READ_WRITE, pages.ctypes.data)
            self._mapped_bytes = mapped
        guards = np.add.outer([start - GUARD.size, start + size], np.arange(GUARD.size))
        self._buffers[start : start + size] = 0
        self._buffers[guards] = GUARD
        self._guard_offsets = np.concatenate([self._guard_offsets, guards[None]])
        self._used_bytes = end
        return _BUFFERS_START + start

    def check_guards(self) -> str | None:
        """Describes the first overwritten guard, or returns None. Restores the guards for the next call."""
        is_overwritten = self._buffers[self._guard_offsets] != GUARD
        if not is_overwritten.any():
            return None
        self._buffers[self._guard_offsets] = GUARD
        buffer, side, _ = np.argwhere(is_overwritten)[0]
        start = self._guard_offsets[buffer, 0, -1] + 1
        end = self._guard_offsets[buffer, 1, 0]
        return describe_overrun(range(_BUFFERS_START + start, _BUFFERS_START + end), is_past_end=bool(side))

    def fill_stack(self) -> None:
        self._stack.fill(STACK_FILL_BYTE)

    def measure_stack_usage(self, top: int) -> int:
        """Returns the distance in bytes from `top` to the lowest byte that differs from STACK_FILL_BYTE."""
        word = int((self._stack.view(np.uint64) != np.uint64(STACK_FILL_BYTE * 0x0101_0101_0101_0101)).argmax())
        word_bytes = self._stack[8 * word : 8 * word + 8].tobytes()
        unused_bytes = 8 - len(word_bytes.lstrip(bytes([STACK_FILL_BYTE])))
        if unused_bytes == 8:
            return 0
        return max(0, top - (STACK_TOP - _STACK_SIZE + 8 * word + unused_bytes))


def compute_buffer_offset(used_bytes: int, size: int, misalign: int) -> int:
    """Returns the offset of a buffer of `size` bytes whose guards lie after the first `used_bytes`."""
    start = _round_up(used_bytes + GUARD.size, _BUFFER_ALIGNMENT) + misalign
    if start + size + GUARD.size > BUFFERS_SIZE:
        raise OwcError(f"Buffers in the emulator are limited to {BUFFERS_SIZE >> 20} MiB in total.")
    return start


def describe_overrun(buffer: range, is_past_end: bool) -> str:
    location = "past the end" if is_past_end else "before the start"
    return f"wrote {location} of the {len(buffer)}-byte buffer at {buffer.start:#010x}"


def describe_address(address: int) -> str:
    if FLASH_START <= address < RETURN_ADDRESS:
        return f"{address:#010x} (flash)"
    if 0 < STACK_TOP - _STACK_SIZE - address <= 8 * _STACK_SIZE:
        return f"{address:#010x} (stack overflow)"
    return f"{address:#010x}"


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def _allocate_page_aligned(size: int) -> NDArray[np.uint8]:
    padded = np.zeros(size + _PAGE_SIZE, np.uint8)
    return padded[-padded.ctypes.data % _PAGE_SIZE :][:size]
