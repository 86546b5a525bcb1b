"""Converts input beats to one header per symbol and the symbol's scrambled bits, in 16-bit words."""

from collections.abc import Sequence

from amaranth.hdl import Cat, Const, Mux

from owc_embed.backends.verilog.logic import Expression, Fifo, Logic, compute_shape
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.scrambler import generate_keystream

_BOTH_BYTES = 0b11  # a byte mask


def select_by_order(order_index: Expression, values: Sequence[int]) -> Expression:
    """Returns values[order_index], where `values` has a constant for each QAM order of the link."""
    selected = Const(int(values[-1]))
    for index, value in enumerate(values[:-1]):
        selected = Mux(order_index == index, int(value), selected)
    return selected


def build_framer(logic: Logic, config: TransmitterConfig, beats: Fifo) -> tuple[Fifo, Fifo]:
    """Returns the FIFOs of headers and of words. The last word of a symbol has zero, one or two payload bytes."""
    module = logic.module
    beat = beats.head
    orders = config.qam or (None,)
    word_counts = [-(-int(config.get_carrier_bits(order).sum()) // 16) for order in orders]
    last_masks = [
        2 ** (config.count_payload_bytes(order) - 2 * (word_count - 1)) - 1
        for order, word_count in zip(orders, word_counts, strict=True)
    ]
    first_masks = [mask if count == 1 else _BOTH_BYTES for mask, count in zip(last_masks, word_counts, strict=True)]

    is_running = logic.add_state(1, "is_running")
    training_count = logic.add_state(compute_shape(0, config.preamble), "training_count")
    remaining_words = logic.add_signal(range(max(word_counts) + 1), "remaining_words")
    is_last = logic.add_signal(1, "is_last")
    last_byte_mask = logic.add_signal(2, "last_byte_mask")
    byte_mask = logic.add_signal(2, "byte_mask")
    is_training = logic.add_wire(beat["user"] & (training_count != config.preamble), "is_training")
    settings = {key: value for key, value in beat.items() if key in ("bias", "order")}
    headers = logic.add_fifo({"training": is_training, **settings}, 4, "header")
    initial_key = int(generate_keystream(config.scrambler_seed if config.scramble else 0, 1)[0])
    key = logic.add_state(32, "key", initial_key)
    uses_upper_key = logic.add_signal(1, "uses_upper_key")
    data = beat["data"] & Cat(byte_mask[0].replicate(8), byte_mask[1].replicate(8))
    if config.scramble:
        data ^= Mux(uses_upper_key, key[16:], key[:16])
    words = logic.add_fifo({"bits": data}, 16, "word")

    module.d.comb += [
        headers.push.eq(~is_running & beats.valid & headers.has_room),
        words.push.eq(is_running & words.has_room & (beats.valid | ~byte_mask[0])),
        beats.pop.eq(is_running & words.has_room & beats.valid & byte_mask[0]),
    ]
    with module.If(~is_running):
        module.d.sync += [
            remaining_words.eq(select_by_order(beat["order"], word_counts)),
            is_last.eq(select_by_order(beat["order"], [count == 1 for count in word_counts])),
            last_byte_mask.eq(select_by_order(beat["order"], last_masks)),
            byte_mask.eq(select_by_order(beat["order"], first_masks)),
            uses_upper_key.eq(0),
        ]
        with module.If(headers.push):
            module.d.sync += [is_running.eq(~is_training), training_count.eq(Mux(is_training, training_count + 1, 0))]
        with module.If(beats.valid & beat["user"]):
            module.d.sync += key.eq(initial_key)
    with module.Elif(words.push):
        module.d.sync += [
            remaining_words.eq(remaining_words - 1),
            is_last.eq(remaining_words == 2),
            uses_upper_key.eq(~uses_upper_key),
            is_running.eq(~is_last),
        ]
        with module.If(remaining_words == 2):
            module.d.sync += byte_mask.eq(last_byte_mask)
        with module.If(uses_upper_key | is_last):
            module.d.sync += key.eq(_advance_xorshift(key))
    return headers, words


def _advance_xorshift(state: Expression) -> Expression:
    state ^= (state << 13)[:32]
    state ^= state >> 17
    return state ^ (state << 5)[:32]
