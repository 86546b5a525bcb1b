"""The constants that the templates in firmware_templates/transmitter/packets print. They expect them as `packets`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from owc_embed.ofdm.coding import convolutional
from owc_embed.ofdm.coding.frames import REED_SOLOMON
from owc_embed.ofdm.coding.tables import format_macro_suffix, tabulate_group_outputs
from owc_embed.ofdm.packet.format import PacketFormat, compute_interleaver_stride
from owc_embed.ofdm.packet_options import PacketOptions
from owc_embed.ofdm.qam import MAX_BITS

_WORD_BYTES = 4


@dataclass(frozen=True)
class PacketPlan:
    format: PacketFormat

    @property
    def options(self) -> PacketOptions:
        return self.format.options

    @property
    def code_suffixes(self) -> list[str]:
        return [format_macro_suffix(code) for code in self.options.fec]

    @property
    def has_reed_solomon(self) -> bool:
        return REED_SOLOMON in self.options.fec

    @property
    def convolutional_outputs(self) -> dict[str, NDArray[np.int64]]:
        """The encoder's table for each convolutional code, by macro suffix."""
        codes = (code for code in self.options.fec if code in convolutional.PUNCTURING_PATTERNS)
        return {format_macro_suffix(code): tabulate_group_outputs(code) for code in codes}

    @property
    def interleaver_strides(self) -> list[int]:
        """By the bits per carrier. Entry 0 is for a link with bit loading."""
        strides = [0] * (MAX_BITS + 1)
        for order in self.format.list_qam_orders():
            row_bits = 8 * self.format.config.count_payload_bytes(order)
            strides[order.bit_length() - 1 if order else 0] = compute_interleaver_stride(row_bits)
        return strides

    @property
    def row_capacity(self) -> int:
        """In bytes. The interleaver writes whole words, and a preamble symbol may use part of one more byte."""
        row_bytes = self.format.config.count_payload_bytes(self.format.list_qam_orders()[-1])
        return (row_bytes // _WORD_BYTES + 1) * _WORD_BYTES
