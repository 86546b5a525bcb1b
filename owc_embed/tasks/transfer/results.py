"""The results of `encode` and `decode`. Their field names are the keys of `--json`."""

from typing import Any

from owc_embed.common.errors import OwcError
from owc_embed.common.record import Record
from owc_embed.ofdm.packet.events import Fate


class EncodeResult(Record):
    files: list[str]
    byte_count: int
    packet_count: int
    sample_count: int
    sample_rate: float | None
    fec: str


class PacketRecord(Record):
    fate: Fate
    packet_index: int | None  # None unless the packet arrived and belongs to the file
    start_sample: int  # in the capture
    byte_count: int | None  # this and the following are None after a lost header
    fec: str | None
    qam: int | None
    snr_db: float | None
    clock_offset_ppm: float | None


class DecodeResult(Record):
    is_complete: bool
    out: str | None  # None unless the file is complete
    report: str | None
    byte_count: int | None
    packet_count: int | None  # None if no packet of a file arrived
    missing_ranges: list[tuple[int, int]]  # the first and the last index of each run
    capture: str
    column: str  # the name of the signal in the capture
    sample_count: int
    sample_rate: float | None  # None if the capture is taken to have the link's rate
    link_sample_rate: float | None
    snr_db: float | None  # this and the clock offset are medians over the packets
    clock_offset_ppm: float | None
    packets: list[PacketRecord]


class IncompleteFileError(OwcError):
    """A capture that lacks a part of the file. `result` is what `decode` would otherwise return."""

    def __init__(self, message: str, result: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.result = result or {}
