# amaranth: UnusedElaboratable=no
"""Builds the registers, memories and FIFOs of a design in one flat Amaranth module."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from amaranth.hdl import Cat, ClockDomain, Module, Mux, Shape, Signal, Value
from amaranth.lib.memory import Memory
from numpy.typing import ArrayLike

# An Amaranth value or an int. Amaranth has no type annotations, so the alias only documents signatures.
type Expression = Any

MIN_RAM_DELAY = 8  # clocks; shorter delay lines use flip-flops


def compute_shape(low: int, high: int) -> Any:
    """Returns the narrowest shape, of at least one bit, that represents [low, high]."""
    shape = Shape.cast(range(int(low), int(high) + 1))
    return Shape(max(shape.width, 1), shape.signed)


def clamp_unsigned(value: Expression, limit: int) -> Expression:
    """Returns min(value, limit). A comparison that is always false is omitted, because linters warn about it."""
    return value if limit >= 2 ** len(value) - 1 else Mux(value > limit, limit, value)


def is_in_range(value: Expression, values: range) -> Expression:
    """Tests a `value` of a few bits with a lookup table, which is faster than a carry chain."""
    return Value.cast(sum(1 << number for number in values) | 1 << 2 ** len(value)).bit_select(value, 1)


@dataclass(frozen=True)
class Fifo:
    """The caller drives `push` only while `has_room`, and `pop` only while `valid`. All outputs are registers."""

    push: Expression
    has_room: Expression
    head: Mapping[str, Expression]
    valid: Expression
    pop: Expression


class Logic:
    """Adds uniquely named logic to `module`. Only `add_state` and `delay_flag` have a reset, which costs LUTs."""

    def __init__(self) -> None:
        self.module = Module()
        self.domain = ClockDomain("sync", local=True)
        self.module.domains += self.domain
        self._prefix = ""
        self._enable: Expression = None
        self._name_counts: dict[str, int] = {}

    @contextmanager
    def use_prefix(self, name: str) -> Iterator[None]:
        """Prefixes `name` to the names of the signals created in the block."""
        outer_prefix = self._prefix
        self._prefix = f"{self._prefix}{name}_"
        yield
        self._prefix = outer_prefix

    @contextmanager
    def use_enable(self, enable: Expression) -> Iterator[None]:
        """Makes `enable` the clock enable of `register`, `delay`, `delay_flag` and `add_rom` in the block."""
        outer_enable = self._enable
        self._enable = enable
        yield
        self._enable = outer_enable

    def add_signal(self, shape: Any, name: str) -> Expression:
        """Returns an undriven signal without a reset."""
        return Signal(shape, name=self._make_unique_name(name), reset_less=True)

    def add_state(self, shape: Any, name: str, initial_value: int = 0) -> Expression:
        """Returns an undriven signal that resets to `initial_value`."""
        return Signal(shape, name=self._make_unique_name(name), init=initial_value)

    def add_wire(self, value: Expression, name: str, shape: Any = None) -> Expression:
        wire = self.add_signal(shape or Value.cast(value).shape(), name)
        self.module.d.comb += wire.eq(value)
        return wire

    def add_counter(self, enable: Expression, period: int) -> Expression:
        """Returns a counter of the clocks with `enable` set, modulo `period`, which is a power of two."""
        counter = self.add_state(period.bit_length() - 1, "index")
        with self.module.If(enable):
            self.module.d.sync += counter.eq(counter + 1)
        return counter

    def register(self, value: Expression, name: str, shape: Any = None) -> Expression:
        """Returns `value` delayed by one clock."""
        return self._drive_register(self.add_signal(shape or Value.cast(value).shape(), name), value)

    def delay(self, value: Expression, clocks: int, name: str) -> Expression:
        for _ in range(clocks):
            value = self.register(value, name)
        return value

    def delay_flag(self, value: Expression, name: str, clocks: int = 1) -> Expression:
        """Returns the bit `value` delayed by `clocks`, through registers that a reset clears."""
        for _ in range(clocks):
            value = self._drive_register(self.add_state(1, name), value)
        return value

    def add_delay_line(self, value: Expression, clocks: int, name: str) -> Expression:
        """Like `delay`, but uses RAM from MIN_RAM_DELAY clocks on. It has no clock enable."""
        if clocks < MIN_RAM_DELAY:
            return self.delay(value, clocks, name)
        address_bits = (clocks - 2).bit_length()
        write_address = self.add_state(address_bits, f"{name}_write", clocks - 2)
        read_address = self.add_state(address_bits, f"{name}_read")
        self.module.d.sync += [write_address.eq(write_address + 1), read_address.eq(read_address + 1)]
        read_data = self.add_ram(1 << address_bits, write_address, value, 1, read_address, name)
        return self.register(read_data, name, value.shape())

    def add_ram(
        self,
        depth: int,
        write_address: Expression,
        write_data: Expression,
        write_enable: Expression,
        read_address: Expression,
        name: str,
    ) -> Expression:
        """Returns the word at `read_address` one clock later. It is undefined if that address is being written."""
        memory = self._add_memory(write_data.shape(), [0] * depth, name, {"no_rw_check": 1})
        write_port = memory.write_port()
        read_port = memory.read_port()
        self.module.d.comb += [
            write_port.addr.eq(write_address),
            write_port.data.eq(write_data),
            write_port.en.eq(write_enable),
            read_port.addr.eq(read_address),
        ]
        return read_port.data

    def add_rom(self, columns: Mapping[str, ArrayLike], address: Expression, name: str) -> dict[str, Expression]:
        """Returns row `address` of `columns` one clock later. Each column has the minimum width for its values."""
        arrays = {key: np.asarray(values).astype(np.int64) for key, values in columns.items()}
        shapes = {key: compute_shape(int(values.min()), int(values.max())) for key, values in arrays.items()}
        words = np.zeros(len(next(iter(arrays.values()))), object)
        width = 0
        for key, values in arrays.items():
            words += values.astype(object) % 2 ** shapes[key].width << width
            width += shapes[key].width
        read_port = self._add_memory(width, words.tolist(), name, {}).read_port()
        self.module.d.comb += [read_port.addr.eq(address), read_port.en.eq(1 if self._enable is None else self._enable)]
        return self._split_fields(read_port.data, shapes, name)

    def add_fifo(self, fields: Mapping[str, Expression], depth: int, name: str, headroom: int = 0) -> Fifo:
        """Returns a FIFO of `fields` that accepts `headroom` more pushes after `has_room` is cleared."""
        module = self.module
        address_bits = max(depth + headroom - 1, 1).bit_length()
        capacity = 2**address_bits
        with self.use_prefix(name):
            push = self.add_signal(1, "push")
            pop = self.add_signal(1, "pop")
            write_address = self.add_state(address_bits, "write")
            read_address = self.add_state(address_bits, "read")
            level = self.add_state(address_bits + 1, "level")
            has_room = self.add_state(1, "has_room")
            has_words = self.add_state(1, "has_words")
            valid = self.add_state(1, "valid")
            word = Cat(*fields.values())
            memory = self._add_memory(len(word), [0] * capacity, "words", {})
            write_port = memory.write_port()
            read_port = memory.read_port(domain="comb")
            head = self.add_signal(len(word), "head")
            load = self.add_wire(has_words & (pop | ~valid), "load")
            module.d.comb += [
                write_port.addr.eq(write_address),
                write_port.data.eq(word),
                write_port.en.eq(push),
                read_port.addr.eq(read_address),
            ]
            with module.If(push):
                module.d.sync += write_address.eq(write_address + 1)
            with module.If(load):
                module.d.sync += [read_address.eq(read_address + 1), head.eq(read_port.data)]
            with module.If(push & ~load):
                module.d.sync += [level.eq(level + 1), has_words.eq(1)]
            with module.Elif(load & ~push):
                module.d.sync += [level.eq(level - 1), has_words.eq(is_in_range(level, range(2, capacity + 1)))]
            module.d.sync += [
                valid.eq(has_words | valid & ~pop),
                has_room.eq(is_in_range(level, range(capacity - headroom - 1))),
            ]
            shapes = {key: Value.cast(value).shape() for key, value in fields.items()}
            return Fifo(push, has_room, self._split_fields(head, shapes, "head"), valid, pop)

    def _split_fields(self, word: Expression, shapes: Mapping[str, Shape], name: str) -> dict[str, Expression]:
        offsets = np.cumsum([0, *(shape.width for shape in shapes.values())]).tolist()
        return {
            key: self.add_wire(word[offset : offset + shape.width], f"{name}_{key}", shape)
            for (key, shape), offset in zip(shapes.items(), offsets, strict=False)
        }

    def _add_memory(self, shape: Any, words: list[int], name: str, attributes: dict[str, int]) -> Any:
        memory = Memory(shape=shape, depth=len(words), init=words, attrs=attributes)
        self.module.submodules[self._make_unique_name(f"{name}_memory")] = memory
        return memory

    def _drive_register(self, register: Expression, value: Expression) -> Expression:
        if self._enable is None:
            self.module.d.sync += register.eq(value)
        else:
            with self.module.If(self._enable):
                self.module.d.sync += register.eq(value)
        return register

    def _make_unique_name(self, name: str) -> str:
        name = self._prefix + name
        count = self._name_counts.get(name, 0) + 1
        self._name_counts[name] = count
        return name if count == 1 else f"{name}_{count}"
