"""The metadata of a transmitter's C export. Field names are the keys of NAME.check.npz and of `--json`."""

from pydantic import PositiveInt

from owc_embed.common.record import Record
from owc_embed.pipeline.metadata import ComponentMetadata

_DAC_BUFFER_COUNT = 2  # a board fills one while the DAC reads the other
_CODE_BYTES = 2


class AdaptiveBias(Record):
    block_symbols: PositiveInt
    miss_rate: float
    bias_error: float  # of fixed point against float: RMS, in standard deviations of the signal
    bias_error_bound: float | None = None  # absent from version-1 exports


class PacketInterface(Record):
    fec: list[str]  # the first is the initial code
    max_bytes: PositiveInt
    max_symbols: PositiveInt  # of a packet of `max_bytes` at the initial settings


class TransmitterMetadata(ComponentMetadata):
    symbol_samples: PositiveInt
    payload_bytes: PositiveInt
    sets_qam: bool
    counts_clipped: bool
    sqnr_db: float
    max_error: float  # of the integer model against the float reference, in DAC codes
    error_bound: float
    adaptive: AdaptiveBias | None
    packet: PacketInterface | None = None
    cmake_properties = ("OWC_TRANSMITTERS",)

    @property
    def block_symbols(self) -> int:
        return self.adaptive.block_symbols if self.adaptive else 1

    @property
    def io_buffer_bytes(self) -> int:
        payload_bytes = self.packet.max_bytes if self.packet else self.payload_bytes
        return self.block_symbols * (_DAC_BUFFER_COUNT * _CODE_BYTES * self.symbol_samples + payload_bytes)

    @property
    def samples_per_call(self) -> int:
        return self.symbol_samples
