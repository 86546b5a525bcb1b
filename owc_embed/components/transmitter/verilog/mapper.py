"""Maps scrambled bits to a constellation point for each carrier, one carrier per clock."""

from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Cat, Mux
from numpy.typing import NDArray

from owc_embed.backends.verilog.fft import WORD_SHAPE
from owc_embed.backends.verilog.logic import Expression, Fifo, Logic
from owc_embed.common.fixed_point import round_shift
from owc_embed.components.transmitter.verilog.framing import select_by_order
from owc_embed.ofdm import qam
from owc_embed.ofdm.plan import GAIN_SHIFT, FixedPointPlan
from owc_embed.ofdm.waveform import get_pilot_points, get_preamble_points

MAX_MAPPER_LATENCY = 13  # clocks from the start of a symbol to its first point


@dataclass(frozen=True)
class CarrierStream:
    point: Expression  # the real part in bits 15:0, the imaginary part in bits 31:16
    valid: Expression


def build_mapper(logic: Logic, plan: FixedPointPlan, headers: Fifo, words: Fifo, has_room: Expression) -> CarrierStream:
    """Pops one of `headers` at the start of each symbol. Only the stages before the bit window stall for `words`."""
    module = logic.module
    config = plan.config
    carrier_count = config.fft // 2
    order_bit_counts = [order.bit_length() - 1 for order in config.qam]
    bit_counts = sorted({qam.QPSK_BITS, *(config.bits or ()), *order_bit_counts})
    enable = logic.add_signal(1, "enable")
    is_running = logic.add_state(1, "is_running")
    carrier = logic.add_state(range(carrier_count), "carrier")
    is_ready = logic.add_state(1, "is_ready", 1)
    is_training = logic.add_signal(1, "is_training")
    order_bits = logic.add_signal(4, "order_bits")
    start = logic.add_wire(is_ready & headers.valid & has_room, "start")
    module.d.comb += headers.pop.eq(start & enable)
    with module.If(enable):
        module.d.sync += [
            is_running.eq(start | ~is_ready),
            is_ready.eq(Mux(is_ready, ~start, carrier == carrier_count - 2)),
        ]
        with module.If(is_running):
            module.d.sync += carrier.eq(carrier + 1)
        with module.If(is_ready):
            module.d.sync += [
                is_training.eq(headers.head["training"]),
                order_bits.eq(select_by_order(headers.head["order"], order_bit_counts or [0])),
            ]

    with logic.use_enable(enable):
        row = logic.add_rom(_build_carrier_table(plan), carrier, "layout")
        row = {key: logic.register(value, key) for key, value in row.items()}
        valid = logic.delay_flag(is_running, "valid", 2)
        is_last = logic.delay_flag(is_running & is_ready, "is_last", 3)
        is_training = logic.delay(is_training, 2, "is_training")
        default_bits = logic.delay(order_bits, 2, "order_bits")
        carries_payload = valid & row["data"] & ~is_training
        bit_count = logic.register(Mux(carries_payload, row.get("bits", default_bits), 0), "bit_count")
        reference = logic.register(Cat(row["pilot"] | row["data"] & is_training, row["sign"]), "reference")
        valid = logic.delay_flag(valid, "valid")
        # The bits of the previous word that are not yet mapped. They are discarded at the end of a symbol.
        unused_bits = logic.add_state(4, "unused_bits")
        remainder = logic.add_wire(unused_bits - Mux(valid, bit_count, 0), "remainder")
        needs_word = logic.delay_flag(remainder[-1], "needs_word")
        bit_offset = logic.register(~unused_bits, "bit_offset")
        with module.If(enable):
            module.d.sync += unused_bits.eq(Mux(is_last, 0, remainder[:4]))
        valid = logic.delay_flag(valid, "valid")
        bit_count = logic.register(bit_count, "bit_count")
        reference = logic.register(reference, "reference")
        gain = logic.delay(row["gain"], 2, "gain") if "gain" in row else None
    module.d.comb += [enable.eq(words.valid | ~needs_word), words.pop.eq(words.valid & needs_word)]
    with logic.use_enable(words.pop):
        previous_word = logic.register(words.head["bits"], "previous_word")

    window = logic.register(Cat(previous_word[1:], words.head["bits"]), "window")
    bit_offset = logic.register(bit_offset, "bit_offset")
    value = logic.register(window.bit_select(bit_offset, bit_counts[-1]), "value")
    bit_count = logic.delay(bit_count, 2, "bit_count")
    reference = logic.delay(reference, 2, "reference")
    point = _lookup_point(logic, plan, bit_counts, value, bit_count, reference)
    if gain is None:
        return CarrierStream(Cat(point), logic.delay_flag(valid & enable, "valid", 5))
    gain = logic.delay(gain, 5, "gain")
    scaled_point = [
        logic.register(round_shift(logic.register(level * gain, "scaled"), GAIN_SHIFT), "point", WORD_SHAPE)
        for level in point
    ]
    return CarrierStream(Cat(scaled_point), logic.delay_flag(valid & enable, "valid", 7))


def _build_carrier_table(plan: FixedPointPlan) -> dict[str, NDArray]:
    """Returns ROM columns with one row per carrier. `sign` is the sign of the carrier's pilot or training point."""
    config = plan.config
    data_carriers = list(config.data_carriers)
    pilot_carriers = list(config.pilots)
    table = {key: np.zeros(config.fft // 2, np.int64) for key in ("data", "pilot", "sign")}
    table["data"][data_carriers] = 1
    table["pilot"][pilot_carriers] = 1
    table["sign"][data_carriers] = get_preamble_points(config) & 1
    table["sign"][pilot_carriers] = get_pilot_points(config) & 1
    if config.bits:
        table["bits"] = np.zeros(config.fft // 2, np.int64)
        table["bits"][data_carriers] = config.bits
    return table | ({} if plan.gains is None else {"gain": plan.gains})


def _lookup_point(
    logic: Logic,
    plan: FixedPointPlan,
    bit_counts: list[int],
    value: Expression,
    bit_count: Expression,
    reference: Expression,
) -> list[Expression]:
    """Returns the real and imaginary levels for the low `bit_count` bits of `value`, three clocks later.

    `reference` is Cat(is pilot or training point, its sign). Each axis has a ROM page of zeros and one for each of
    `bit_counts`, whose levels repeat so that higher bits of `value` have no effect.
    """
    axis_bits = (bit_counts[-1] + 1) // 2
    is_reference = reference[0]
    sign = reference[1]
    page = Mux(is_reference, 1 + bit_counts.index(qam.QPSK_BITS), 0)
    imaginary_bits = value
    for page_index, count in enumerate(bit_counts, start=1):
        page = Mux(bit_count == count, page_index, page)
        imaginary_bits = Mux(bit_count == count, value >> (count + 1) // 2, imaginary_bits)
    page = logic.register(page, "page")
    indices = np.arange(1 << axis_bits)
    point = []
    for axis, axis_value in enumerate((value, imaginary_bits)):
        pages = [np.zeros_like(indices)]
        for count in bit_counts:
            pages.append(plan.quantize_constellation(count)[(indices << axis * ((count + 1) // 2)) % 2**count, axis])
        level_index = logic.register(Mux(is_reference, sign, axis_value[:axis_bits]), "axis", axis_bits)
        level = logic.add_rom({"level": np.concatenate(pages)}, Cat(level_index, page), "axis")["level"]
        point.append(logic.register(level, "level", WORD_SHAPE))
    return point
