"""A packet transmitter that runs its generated C in Python."""

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.errors import OwcError, create_choice_error
from owc_embed.components.transmitter.compiled import compile_transmitter
from owc_embed.ofdm.coding import CODES
from owc_embed.ofdm.link import LinkConfig
from owc_embed.ofdm.packet.format import PacketFormat


class CompiledPacketTransmitter:
    """The generated C, built for the host and verified. Its methods are those of `PacketTransmitter`."""

    def __init__(self, link: LinkConfig, compiler: str | None = None) -> None:
        self.format = PacketFormat.from_link(link)
        self._runner = compile_transmitter(link.transmitter, compiler, self.format)

    def transmit(self, payload: bytes, fec: str | None = None, qam: int | None = None) -> NDArray[np.uint16]:
        """Returns the DAC codes of one packet. `fec` must be one of the link's."""
        config = self.format.config
        options = self.format.options
        code = options.fec[0] if fec is None else fec
        if code not in options.fec:
            raise create_choice_error("fec", code, options.fec)
        if len(payload) > options.max_bytes:
            raise OwcError(f"The payload has {len(payload)} bytes, but packet.max_bytes is {options.max_bytes}.")
        self._runner.set_fec(CODES.index(code))
        if order := config.first_qam if qam is None else config.parse_qam_order(qam):
            self._runner.set_qam(order)
        return self._write_symbols(self._runner.start_packet(np.frombuffer(payload, np.uint8)))

    def generate_idle_symbols(self, symbol_count: int) -> NDArray[np.uint16]:
        return self._write_symbols(symbol_count)

    def _write_symbols(self, symbol_count: int) -> NDArray[np.uint16]:
        codes = np.empty((symbol_count, self.format.config.symbol_samples), np.uint16)
        for symbol in codes:
            _, symbol[:] = self._runner.write_packet_symbol()
        return codes.ravel()
