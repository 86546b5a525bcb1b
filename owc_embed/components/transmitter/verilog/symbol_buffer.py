"""Flow control for a RAM of several symbol slots, whose writer and reader each process one symbol at a time."""

from dataclasses import dataclass

from amaranth.hdl import Mux

from owc_embed.backends.verilog.logic import Expression, Logic

READ_LATENCY = 3  # clocks from a reader's index to the word that it addresses


@dataclass(frozen=True)
class SymbolReader:
    valid: Expression  # of `index`
    index: Expression
    start: Expression  # set on the step before a symbol's first index
    end: Expression  # set with its last index


def count_slots(occupied_clocks: int, symbol_clocks: int) -> int:
    """Returns the number of slots for gapless operation if each symbol occupies one for `occupied_clocks`."""
    return max(-(-occupied_clocks // symbol_clocks), 2)


def add_slot_counter(logic: Logic, slot_count: int, advance: Expression, name: str) -> Expression:
    """Returns a counter modulo `slot_count`."""
    slot = logic.add_state(range(slot_count), name)
    with logic.module.If(advance):
        logic.module.d.sync += slot.eq(Mux(slot == slot_count - 1, 0, slot + 1))
    return slot


def add_credit_counter(
    logic: Logic, maximum: int, initial_count: int, increment: Expression, decrement: Expression, name: str
) -> Expression:
    """Returns count > 0. A thermometer code makes that a register output. An update is visible after two clocks."""
    thermometer = logic.add_state(maximum, name, 2**initial_count - 1)
    increment = logic.delay_flag(increment, "increment")
    decrement = logic.delay_flag(decrement, "decrement")
    with logic.module.If(increment != decrement):
        logic.module.d.sync += thermometer.eq(Mux(increment, thermometer << 1 | 1, thermometer >> 1))
    return thermometer[0]


def add_symbol_reader(logic: Logic, length: int, can_start: Expression, enable: Expression) -> SymbolReader:
    """Counts through range(length) for each symbol, with no gap between symbols while `can_start` is set."""
    is_running = logic.add_state(1, "is_running")
    is_ready = logic.add_state(1, "is_ready", 1)
    index = logic.add_signal(range(length), "index")
    start = logic.add_wire(is_ready & can_start & enable, "start")
    with logic.module.If(enable):
        logic.module.d.sync += [
            is_running.eq(can_start | ~is_ready),
            is_ready.eq(Mux(is_ready, ~can_start, index == length - 2)),
            index.eq(Mux(is_ready, 0, index + 1)),
        ]
    return SymbolReader(is_running & enable, index, start, logic.add_wire(is_running & is_ready & enable, "is_end"))
