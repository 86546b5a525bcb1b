"""The packet transmitter in NumPy. On the integer model, it defines every DAC code of a packet."""

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, create_choice_error
from owc_embed.ofdm.coding import CODES, encode_frame
from owc_embed.ofdm.integer_model import IntegerTransmitter
from owc_embed.ofdm.link import LinkConfig
from owc_embed.ofdm.packet.format import HEADER_QAM, PacketFormat, PacketHeader, append_crc
from owc_embed.ofdm.qam import QPSK_BITS, unpack_carrier_values
from owc_embed.ofdm.transmitter import NumpyTransmitter
from owc_embed.ofdm.waveform import get_preamble_points

_NEGATE_QPSK = 3  # XORed with a QPSK value


class PacketTransmitter:
    """`modulator_type` is IntegerTransmitter or FloatTransmitter. `modulator.bias` can be set between packets."""

    def __init__(self, link: LinkConfig, modulator_type: type[NumpyTransmitter] = IntegerTransmitter) -> None:
        self.format = PacketFormat.from_link(link)
        self.modulator = modulator_type(link.transmitter)

    def transmit(self, payload: bytes, fec: str | None = None, qam: int | None = None) -> NDArray:
        """Returns the DAC codes of one packet, in one dimension. `fec` and `qam` default to the link's first."""
        config = self.format.config
        options = self.format.options
        if len(payload) > options.max_bytes:
            raise OwcError(f"The payload has {len(payload)} bytes, but packet.max_bytes is {options.max_bytes}.")
        if fec is not None and fec not in CODES:
            raise create_choice_error("fec", fec, CODES)
        order = config.first_qam if qam is None else config.parse_qam_order(qam)
        header = PacketHeader(len(payload), order, fec or options.fec[0])
        points = [self.map_preamble(), self.map_header(header.to_bytes()), self.map_data(header, bytes(payload))]
        return self.modulate_points(np.vstack(points))

    def generate_idle_symbols(self, symbol_count: int) -> NDArray:
        """Returns the codes between packets: the bias alone."""
        level = self.modulator.convert_to_codes(np.zeros(1, np.int64))
        return level.repeat(symbol_count * self.format.config.symbol_samples)

    def map_preamble(self) -> NDArray[np.int64]:
        """The map methods return an index into `qam.get_point_table()` for each symbol and data carrier."""
        is_negated = np.arange(self.format.preamble_symbols)[::-1, None] % 2
        return get_preamble_points(self.format.config) ^ _NEGATE_QPSK * is_negated

    def map_header(self, header_bytes: bytes) -> NDArray[np.int64]:
        bits = np.unpackbits(np.frombuffer(header_bytes, np.uint8), bitorder="little").repeat(QPSK_BITS)
        rows = np.resize(bits, (self.format.header_symbols, QPSK_BITS * self.format.header_carriers))
        return self._map_rows(rows, self.format.generate_keystream_bits(), HEADER_QAM)

    def map_data(self, header: PacketHeader, payload: bytes) -> NDArray[np.int64]:
        positions = self.format.list_bit_positions(header)
        coded_bits = encode_frame(header.fec, append_crc(payload))
        rows = np.empty((self.format.count_data_symbols(header), len(positions)), np.uint8)
        rows[:, positions] = np.pad(coded_bits, (0, rows.size - len(coded_bits))).reshape(rows.shape)
        return self._map_rows(rows, self.format.generate_keystream_bits(header), header.qam)

    def modulate_points(self, points: NDArray[np.int64]) -> NDArray:
        """Returns the DAC codes of the symbols in `points`, with their prefixes, in one dimension."""
        config = self.format.config
        codes = self.modulator.convert_to_codes(self.modulator.modulate_points(points))
        return np.hstack([codes[:, config.fft - config.cyclic_prefix :], codes]).ravel()

    def _map_rows(self, rows: NDArray[np.uint8], keystream: NDArray[np.uint8], qam: int | None) -> NDArray[np.int64]:
        scrambled = keystream ^ np.pad(rows, ((0, 0), (0, keystream.shape[1] - rows.shape[1])))
        carrier_bits = self.format.config.get_carrier_bits(qam)
        values = unpack_carrier_values(np.packbits(scrambled, axis=1, bitorder="little"), carrier_bits)
        return values + (1 << carrier_bits)
