"""Converts the transform's results to DAC codes: reordering, cyclic prefix, bias and clipping."""

from amaranth.hdl import Cat, Const, Mux

from owc_embed.backends.verilog.design import Design
from owc_embed.backends.verilog.fft import ComplexStream
from owc_embed.backends.verilog.logic import Expression, Fifo
from owc_embed.components.transmitter.verilog.symbol_buffer import READ_LATENCY, add_slot_counter, add_symbol_reader
from owc_embed.ofdm.plan import FixedPointPlan


def build_output_stage(
    design: Design,
    plan: FixedPointPlan,
    samples: ComplexStream,
    write_address: Expression,
    slot_count: int,
    offsets: Fifo,
) -> Expression:
    """Adds the sample RAM and the output ports. Returns the flag that is set when a slot is released.

    Each point of `samples` is two consecutive real samples. `offsets` has the DC offset of each complete slot.
    """
    logic = design.logic
    config = plan.config
    has_room = logic.add_signal(1, "has_room")
    pair_count = config.fft // 2
    prefix_pairs = config.cyclic_prefix // 2
    reader = add_symbol_reader(logic, pair_count + prefix_pairs, offsets.valid, has_room)
    logic.module.d.comb += offsets.pop.eq(reader.start)
    with logic.use_enable(reader.start):
        offset = logic.register(offsets.head["offset"], "offset")
    pair_index = logic.add_wire(reader.index - prefix_pairs, "pair_index")  # negative in the prefix
    read_slot = add_slot_counter(logic, slot_count, reader.end, "read_slot")
    read_data = logic.add_ram(
        slot_count * pair_count,
        write_address=logic.register(write_address, "write_address"),
        write_data=logic.register(Cat(samples.re, samples.im), "write_data"),
        write_enable=logic.delay_flag(samples.valid, "write_enable"),
        read_address=logic.register(Cat(pair_index[: pair_count.bit_length() - 1], read_slot), "read_address"),
        name="samples",
    )
    pair = logic.delay(read_data, 2, "pair")
    offset = logic.delay(offset, READ_LATENCY + 1, "offset")
    latency = READ_LATENCY + 3

    codes = []
    clip_flags = []
    bits = plan.range_bits
    shift = plan.dac_shift
    for sample in (pair[:16], pair[16:]):
        biased = logic.register(sample.as_signed() + offset, "biased")
        upper_clamped = Mux(biased[bits:-1].any(), 2**bits - 1, biased[:bits])
        clamped = logic.register(Mux(biased[-1], 0, upper_clamped), "clamped", bits)
        codes.append(clamped[shift:] if shift >= 0 else Cat(clamped[bits + shift :], clamped))
        clip_flags.append(biased[bits:].any())
    fields = {"even": codes[0], "odd": codes[1], "last": logic.delay(reader.end, latency, "last")}
    if config.count_clipped:
        is_prefix = logic.delay(pair_index[-1], latency - 1, "is_prefix")
        fields["clipped"] = logic.register(Mux(is_prefix, 0, Cat(clip_flags)), "clipped")
    fifo = design.add_output_fifo(fields, logic.delay_flag(reader.valid, "valid", latency), latency + 1)
    logic.module.d.comb += has_room.eq(fifo.has_room)

    data = Cat(Cat(fifo.head[key], Const(0, 16 - config.dac_bits)) for key in ("even", "odd"))
    description = f"Two DAC codes of {config.dac_bits} bits, right-aligned, the earlier in bits 15:0"
    design.add_output("m_axis_tdata", data, description)
    design.add_output("m_axis_tlast", fifo.head["last"], "Set on the last beat of a symbol")
    if config.count_clipped:
        design.add_output("m_axis_tuser", fifo.head["clipped"], "A clipping flag for each code; 0 in a cyclic prefix")
    return reader.end
