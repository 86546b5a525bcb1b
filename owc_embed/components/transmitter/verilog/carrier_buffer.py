"""Reorders the M carriers of a symbol into the pairs (a, M - a) that the Hermitian split reads."""

from dataclasses import dataclass

from amaranth.hdl import Cat, Mux

from owc_embed.backends.verilog.logic import Expression, Logic
from owc_embed.components.transmitter.verilog.mapper import CarrierStream
from owc_embed.components.transmitter.verilog.symbol_buffer import (
    READ_LATENCY,
    add_credit_counter,
    add_slot_counter,
    add_symbol_reader,
)


@dataclass(frozen=True)
class CarrierPairs:
    lower: Expression
    upper: Expression
    valid: Expression
    read_start: Expression  # set when the reader starts a slot
    read_end: Expression  # set when the reader releases a slot


def build_carrier_buffer(
    logic: Logic, carriers: CarrierStream, carrier_count: int, slot_count: int, can_start: Expression
) -> CarrierPairs:
    """Stores carriers a and M - a at the same address of two RAMs."""

    def compute_address(index: Expression, slot: Expression) -> Expression:
        pair_index = Mux(index[-1], -index[:-1], index[:-1])[: len(index) - 1]
        return logic.register(Cat(pair_index, slot), "address")

    write_index = logic.add_counter(carriers.valid, carrier_count)
    write_end = logic.add_wire(carriers.valid & write_index.all(), "write_end")
    read_start = logic.add_signal(1, "read_start")
    has_symbol = add_credit_counter(logic, slot_count, 0, write_end, read_start, "full_slots")
    reader = add_symbol_reader(logic, carrier_count, has_symbol & can_start, 1)
    logic.module.d.comb += read_start.eq(reader.start)
    write_address = compute_address(write_index, add_slot_counter(logic, slot_count, write_end, "write_slot"))
    read_address = compute_address(reader.index, add_slot_counter(logic, slot_count, reader.end, "read_slot"))
    point = logic.register(carriers.point, "point")

    def add_half_ram(name: str, is_selected: Expression) -> Expression:
        write_enable = logic.delay_flag(carriers.valid & is_selected, "write")
        depth = slot_count * carrier_count // 2
        return logic.register(logic.add_ram(depth, write_address, point, write_enable, read_address, name), name)

    return CarrierPairs(
        lower=add_half_ram("lower", ~write_index[-1]),
        upper=add_half_ram("upper", write_index[-1]),
        valid=logic.delay_flag(reader.valid, "valid", READ_LATENCY),
        read_start=reader.start,
        read_end=reader.end,
    )
