"""The wire format of a packet, as docs/packets.md describes it."""

import math
import zlib
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError
from owc_embed.ofdm.coding import CODES, count_coded_bits
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.link import LinkConfig
from owc_embed.ofdm.packet_options import PacketOptions
from owc_embed.ofdm.scrambler import generate_keystream

CRC_BYTES = 4
HEADER_BYTES = 5
HEADER_BITS = 8 * HEADER_BYTES
HEADER_QAM = 4
_HEADER_FIELD_BYTES = 3
_MIN_HEADER_CARRIERS = 4 * HEADER_BITS  # each header bit is sent at least four times
_MIN_PREAMBLE_CARRIERS = 68  # effective carriers, summed over the pairs of consecutive preamble symbols


class PacketHeader(NamedTuple):
    byte_count: int  # of the payload
    qam: int | None  # None selects the link's bit loading
    fec: str

    def to_bytes(self) -> bytes:
        carrier_bits = self.qam.bit_length() - 1 if self.qam else 0
        fields = self.byte_count.to_bytes(2, "little") + bytes([CODES.index(self.fec) << 4 | carrier_bits])
        return append_crc(fields)[:HEADER_BYTES]


@dataclass(frozen=True)
class PacketFormat:
    """A row is the bytes of one symbol before scrambling. `qam` arguments are as in `PacketHeader`."""

    config: TransmitterConfig
    options: PacketOptions

    @staticmethod
    def from_link(link: LinkConfig) -> PacketFormat:
        if link.packet is None:
            raise OwcError("The link has no [packet] table. Add one; it may be empty.")
        return PacketFormat(link.transmitter, link.packet)

    @cached_property
    def carriers(self) -> NDArray[np.int64]:
        """The data carriers and the pilots, ascending."""
        return np.array(sorted((*self.config.data_carriers, *self.config.pilots)))

    @property
    def link_id(self) -> int:
        """A checksum of the settings that both ends must share. It fits an int32_t."""
        config = self.config
        carriers = [list(map(int, values)) for values in (config.data_carriers, config.pilots, config.bits or ())]
        settings = (config.fft, config.cyclic_prefix, config.scrambler_seed, carriers, self.options.max_bytes)
        return zlib.crc32(repr((settings, self.list_decodable_codes())).encode()) >> 1

    @property
    def preamble_symbols(self) -> int:
        """Pilots do not alternate in sign, so each one cancels a data carrier in the detector's correlation."""
        net_carriers = len(self.config.data_carriers) - len(self.config.pilots)
        return 1 + math.ceil(_MIN_PREAMBLE_CARRIERS * len(self.carriers) / net_carriers**2)

    @property
    def header_carriers(self) -> int:
        """The number of data carriers of a header symbol that carry a header bit."""
        return 4 * self.config.count_payload_bytes(HEADER_QAM)

    @property
    def header_symbols(self) -> int:
        return math.ceil(_MIN_HEADER_CARRIERS / self.header_carriers)

    def list_qam_orders(self) -> tuple[int | None, ...]:
        return self.config.list_qam_orders() or (None,)

    def list_decodable_codes(self) -> tuple[str, ...]:
        """Returns the codes that a receiver accepts: "none", and all that share a decoder with a listed code."""
        families = {"none", *(code.partition("-")[0] for code in self.options.fec)}
        return tuple(code for code in CODES if code.partition("-")[0] in families)

    def count_data_symbols(self, header: PacketHeader) -> int:
        coded_bits = count_coded_bits(header.fec, header.byte_count + CRC_BYTES)
        return -(-coded_bits // (8 * self.config.count_payload_bytes(header.qam)))

    def count_symbols(self, header: PacketHeader) -> int:
        return self.preamble_symbols + self.header_symbols + self.count_data_symbols(header)

    def parse_header(self, data: bytes) -> PacketHeader | None:
        """Returns None if the checksum of `data` is wrong, or if this link's receiver does not support a field."""
        code_index, carrier_bits = divmod(data[2], 16)
        if append_crc(data[:_HEADER_FIELD_BYTES])[:HEADER_BYTES] != data or code_index >= len(CODES):
            return None
        qam = 1 << carrier_bits if carrier_bits else None
        header = PacketHeader(int.from_bytes(data[:2], "little"), qam, CODES[code_index])
        is_supported = header.qam in self.list_qam_orders() and header.fec in self.list_decodable_codes()
        return header if is_supported and header.byte_count <= self.options.max_bytes else None

    def list_bit_positions(self, header: PacketHeader) -> NDArray[np.int64]:
        """Returns the index in a row of each of the symbol's coded bits."""
        bit_count = 8 * self.config.count_payload_bytes(header.qam)
        stride = compute_interleaver_stride(bit_count) if is_convolutional(header.fec) else 1
        return np.arange(bit_count) * stride % bit_count

    def generate_keystream_bits(self, header: PacketHeader | None = None) -> NDArray[np.uint8]:
        """Returns a row of scrambler bits for each data symbol of `header`, or for each header symbol if it is None."""
        header_shape = (self.header_symbols, self.count_keystream_words(HEADER_QAM))
        words = generate_keystream(self.config.scrambler_seed, math.prod(header_shape)).reshape(header_shape)
        if header:
            shape = (self.count_data_symbols(header), self.count_keystream_words(header.qam))
            words = generate_keystream(int(words[-1, -1]), math.prod(shape)).reshape(shape)
        return np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")

    def count_keystream_words(self, qam: int | None) -> int:
        """Returns the number of scrambler words that one symbol consumes."""
        return -(-int(self.config.get_carrier_bits(qam).sum()) // 32)


def append_crc(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(CRC_BYTES, "little")


def is_convolutional(code: str) -> bool:
    return code.startswith("conv")


def compute_interleaver_stride(bit_count: int) -> int:
    """Returns the first number from 49/128 of `bit_count` that is coprime to it.

    That fraction approximates the golden section, which keeps nearby coded bits on distant carriers.
    """
    return next(stride for stride in count(49 * bit_count // 128) if math.gcd(stride, bit_count) == 1)
