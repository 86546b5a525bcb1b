"""Compares the packets of an exported transmitter with its stored checksums, and measures their cost."""

from collections.abc import Sequence

import numpy as np

from owc_embed.components.transmitter.packets.vectors import PacketVector, compute_code_crc, generate_payload
from owc_embed.components.transmitter.runner import TransmitterRunner
from owc_embed.ofdm.coding import CODES
from owc_embed.toolchain.executor import Measurement

ERROR_BUSY = -1
ERROR_TOO_LONG = -2
ERROR_UNSUPPORTED_FEC = -3


def find_packet_mismatch(runner: TransmitterRunner, vectors: Sequence[PacketVector], max_bytes: int) -> str | None:
    """Returns a description of the first difference from the integer model, if there is one."""
    runner.init()
    if runner.start_packet(np.zeros(max_bytes + 1, np.uint8)) != ERROR_TOO_LONG:
        return f"it does not reject a packet of {max_bytes + 1} bytes"
    if runner.set_fec(len(CODES)) != ERROR_UNSUPPORTED_FEC:
        return f"it does not reject code {len(CODES)}"
    for packet_index, vector in enumerate(vectors):
        # The first packet has the link's initial settings, so it also checks NAME_init.
        symbol_count = _start_packet(runner, vector, applies_settings=packet_index > 0)
        if symbol_count != len(vector.symbol_crcs) - 1:
            return f"starting test packet {packet_index} returns {symbol_count}, expected {len(vector.symbol_crcs) - 1}"
        if runner.start_packet(np.zeros(1, np.uint8)) != ERROR_BUSY:
            return f"it starts a packet during test packet {packet_index}"
        for symbol_index, expected_crc in enumerate(vector.symbol_crcs):
            is_sending, codes = runner.write_packet_symbol()
            if is_sending != (symbol_index < symbol_count) or compute_code_crc(codes) != expected_crc:
                return f"symbol {symbol_index} of test packet {packet_index} differs from the integer model's"
    return None


def measure_packet_symbols(runner: TransmitterRunner, vector: PacketVector) -> list[Measurement]:
    symbol_count = _start_packet(runner, vector, applies_settings=True)
    return [runner.measure_packet_symbol() for _ in range(symbol_count)]


def _start_packet(runner: TransmitterRunner, vector: PacketVector, applies_settings: bool) -> int:
    if applies_settings:
        runner.set_fec(vector.fec)
        if vector.order:
            runner.set_qam(vector.order)
    return runner.start_packet(generate_payload(vector.payload_seed, vector.byte_count))
