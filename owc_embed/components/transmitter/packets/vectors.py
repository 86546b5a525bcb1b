"""Creates test packets, and the checksums of their symbols, from the integer model."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from owc_embed.ofdm.coding import CODES, reed_solomon
from owc_embed.ofdm.link import load_link
from owc_embed.ofdm.packet.format import PacketFormat, PacketHeader
from owc_embed.ofdm.packet.transmitter import PacketTransmitter
from owc_embed.ofdm.scrambler import generate_keystream

_FIRST_PAYLOAD_SEED = 0x6C078965
_TWO_BLOCK_BYTES = reed_solomon.DATA_BYTES + 2
_SHORT_ROW_COUNT = 2  # of the payload of a packet that tests a QAM order


class PacketVector(NamedTuple):
    fec: int  # the identifier
    order: int  # 0 on a link with bit loading
    payload_seed: int
    byte_count: int
    symbol_crcs: list[int]  # of each symbol's codes, and of the idle symbol that follows


def generate_payload(seed: int, byte_count: int) -> NDArray[np.uint8]:
    """Returns the scrambler's keystream from `seed`, which a self-test can compute without a table."""
    return generate_keystream(seed, -(-byte_count // 4)).view(np.uint8)[:byte_count]


def compute_code_crc(codes: NDArray[np.uint16]) -> int:
    return zlib.crc32(codes.astype("<u2").tobytes())


def list_short_headers(packet_format: PacketFormat, row_count: int) -> Iterator[PacketHeader]:
    """Yields a packet of `row_count` rows or two Reed-Solomon blocks for each code, an empty one, and one per order."""
    config = packet_format.config
    options = packet_format.options
    byte_count = max(_TWO_BLOCK_BYTES, row_count * config.count_payload_bytes(config.first_qam))
    for code in options.fec:
        yield PacketHeader(min(byte_count, options.max_bytes), config.first_qam, code)
    yield PacketHeader(0, config.first_qam, options.fec[-1])
    # The convolutional codes come first, because each order has its own interleaver.
    for order, code in zip(config.list_qam_orders(), cycle(sorted(options.fec)), strict=False):
        byte_count = min(_SHORT_ROW_COUNT * config.count_payload_bytes(order), _TWO_BLOCK_BYTES)
        yield PacketHeader(min(byte_count, options.max_bytes), order, code)


def create_packet_vectors(packet_format: PacketFormat, headers: list[PacketHeader]) -> Iterator[PacketVector]:
    config = packet_format.config
    model = PacketTransmitter(replace(load_link(config), packet=packet_format.options))
    for seed, header in enumerate(headers, _FIRST_PAYLOAD_SEED):
        codes = model.transmit(generate_payload(seed, header.byte_count).tobytes(), header.fec, header.qam)
        symbols = np.append(codes, model.generate_idle_symbols(1)).reshape(-1, config.symbol_samples)
        crcs = [compute_code_crc(symbol) for symbol in symbols]
        yield PacketVector(CODES.index(header.fec), header.qam or 0, seed, header.byte_count, crcs)


def store_packet_vectors(packet_format: PacketFormat) -> dict[str, NDArray]:
    """Returns the arrays of NAME.check.npz. The last packet has the maximum length."""
    options = packet_format.options
    longest = PacketHeader(options.max_bytes, packet_format.config.first_qam, options.fec[0])
    vectors = list(create_packet_vectors(packet_format, [*list_short_headers(packet_format, row_count=3), longest]))
    return {
        "packets": np.array([(*vector[:-1], len(vector.symbol_crcs)) for vector in vectors]),
        "packet_crcs": np.array([crc for vector in vectors for crc in vector.symbol_crcs], np.uint32),
    }


def load_packet_vectors(arrays: dict[str, NDArray], max_bytes: int) -> list[PacketVector] | None:
    """Inverts `store_packet_vectors`. Returns None if the arrays are missing or inconsistent."""
    rows = arrays.get("packets", np.zeros(0))
    crcs = arrays.get("packet_crcs", np.zeros(0))
    if rows.dtype.kind != "i" or rows.shape[1:] != (len(PacketVector._fields),) or len(rows) < 2:
        return None
    *_, byte_counts, symbol_counts = rows.T
    if rows.min() < 0 or rows.max() >= 2**32 or byte_counts.max() > max_bytes or crcs.shape != (symbol_counts.sum(),):
        return None
    packet_crcs = np.split(crcs, symbol_counts.cumsum()[:-1])
    return [PacketVector._make((*row[:-1], crc.tolist())) for row, crc in zip(rows.tolist(), packet_crcs, strict=True)]
