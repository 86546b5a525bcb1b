"""Creates the vectors of a transmitter's self-test from the integer model."""

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.components.transmitter.packets.vectors import (
    compute_code_crc,
    create_packet_vectors,
    generate_payload,
    list_short_headers,
)
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.integer_model import IntegerTransmitter
from owc_embed.ofdm.packet.format import PacketFormat
from owc_embed.pipeline.artifact import Artifact
from owc_embed.pipeline.self_test import SelfTest, render_self_test

_KEEP_BIAS = 2**32 - 1
_NO_PACKET = 2**32 - 1
_FIRST_PAYLOAD_SEED = 0x2545F491


class _Step(NamedTuple):
    order: int | None = None
    bias: float | None = None
    is_impulse: bool = False  # a preamble, then a payload that cancels the scrambler and so clips


class _Vector(NamedTuple):
    """One call, which continues from the previous one. The fields are the words that the C reads."""

    order: int  # 0 keeps the QAM order
    bias: int
    preamble_crc: int  # 0 sends no preamble
    payload_seed: int  # the payload is the scrambler's keystream from this seed
    payload_bytes: int
    code_crc: int
    clipped_count: int  # since NAME_init


def generate_transmitter_self_test(
    config: TransmitterConfig,
    artifact: Artifact[Any],
    options: CodegenOptions,
    packet_format: PacketFormat | None = None,
) -> dict[str, str]:
    name = artifact.name
    symbol_count = config.bias_rule.block_symbols if config.bias_rule else 1
    vectors = list(_create_vectors(config, symbol_count))
    words = np.array(vectors, np.uint32)
    timed_call = "symbols" if symbol_count > 1 else "symbol"
    if packet_format:  # each vector starts with one more word: its packet's code
        packet_codes, packet_vectors = zip(*_create_packet_vectors(packet_format), strict=True)
        codes = [*packet_codes, *[_NO_PACKET] * len(vectors)]
        vectors = [*packet_vectors, *vectors]
        words = np.column_stack([codes, vectors]).astype(np.uint32)
        timed_call = "write_packet_symbol"
    dac_factor = f"{symbol_count} * " if symbol_count > 1 else ""
    members = [
        f"{name}_state state",
        f"uint16_t dac[{dac_factor}{name.upper()}_SYMBOL_SAMPLES]",
        f"uint8_t payload[{max(vector.payload_bytes for vector in vectors)}]",
    ]
    return render_self_test(
        artifact,
        options,
        "self_test/transmitter.c.j2",
        SelfTest(timed_call, members, words),
        symbol_count=symbol_count,
        sets_qam=bool(config.qam),
        sets_bias=not config.bias_rule,
        counts_clipped=config.count_clipped,
        has_packets=packet_format is not None,
    )


def _create_vectors(config: TransmitterConfig, symbol_count: int) -> Iterator[_Vector]:
    model = IntegerTransmitter(config)
    for index, step in enumerate(_list_steps(config)):
        if step.order:
            model.qam = step.order
        if step.bias is not None:
            model.bias = step.bias
        preamble_crc = compute_code_crc(model.preamble()) if step.is_impulse else 0
        seed = config.scrambler_seed * config.scramble if step.is_impulse else _FIRST_PAYLOAD_SEED + index
        payload_bytes = symbol_count * model.payload_bytes
        codes = model.symbols(generate_payload(seed, payload_bytes))
        bias = _KEEP_BIAS if step.bias is None else model.plan.quantize_bias(step.bias)
        yield _Vector(step.order or 0, bias, preamble_crc, seed, payload_bytes, compute_code_crc(codes), model.clipped)


def _create_packet_vectors(packet_format: PacketFormat) -> Iterator[tuple[int, _Vector]]:
    """Yields each packet's code and vector."""
    for packet in create_packet_vectors(packet_format, list(list_short_headers(packet_format, row_count=1))):
        new_order = 0 if packet.order == packet_format.config.first_qam else packet.order
        combined_crc = reduce(lambda combined, crc: (3 * combined + crc) % 2**32, packet.symbol_crcs)
        yield packet.fec, _Vector(new_order, _KEEP_BIAS, 0, packet.payload_seed, packet.byte_count, combined_crc, 0)


def _list_steps(config: TransmitterConfig) -> list[_Step]:
    steps = [_Step(), _Step(), _Step(is_impulse=True), _Step()]
    if not config.bias_rule:
        steps += [_Step(bias=fraction * config.full_scale) for fraction in (0.1, 0.9, 0.5)]
    return steps + [_Step(order) for order in config.list_qam_orders()]
