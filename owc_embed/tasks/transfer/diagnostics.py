"""Measures the constellation and each carrier's SNR with the float receiver, since the C receiver outputs neither."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from owc_embed.ofdm.demapper import Demapper
from owc_embed.ofdm.link import LinkConfig
from owc_embed.ofdm.packet.events import PacketEvent
from owc_embed.ofdm.packet.format import PacketFormat, PacketHeader
from owc_embed.ofdm.packet.reference import ReferenceReceiver
from owc_embed.ofdm.theory import to_db
from owc_embed.tasks.transfer.front_end import FrontEnd

_MAX_PACKETS = 8
_MAX_POINTS = 20_000


@dataclass(frozen=True)
class CarrierDiagnostics:
    packet_count: int
    carriers: NDArray[np.int64]
    snr_db: NDArray[np.float64]
    carrier_bits: int
    points: NDArray[np.complex128]  # of the carriers with `carrier_bits` bits


def measure_carriers(link: LinkConfig, front_end: FrontEnd, events: list[PacketEvent]) -> CarrierDiagnostics | None:
    """Measures packets from all parts of the capture. Returns None if no header was received."""
    packet_format = PacketFormat.from_link(link)
    period = link.transmitter.symbol_samples
    candidates = [event for event in events if event.fate in ("ok", "failed_crc")]
    candidates = [event for event in candidates if event.qam == candidates[0].qam]
    measured = []
    for event in candidates[:: -(-len(candidates) // _MAX_PACKETS) or 1]:
        symbol_count = packet_format.count_symbols(PacketHeader(event.byte_count, event.qam, event.fec or "none"))
        first = max(event.start_sample - 2 * period, 0)
        codes = front_end.read_codes(first, event.start_sample + (symbol_count + 2) * period)
        measured += [each for each in ReferenceReceiver(link).receive(codes) if each.qam == event.qam][:1]
    points = [event.points for event in measured if event.points is not None]
    snrs_db = [event.carrier_snr_db for event in measured if event.carrier_snr_db is not None]
    if not points:
        return None
    demapper = Demapper(link.transmitter, candidates[0].qam)
    bits = demapper.bits
    all_points = np.vstack(points)
    # Wrong decisions hide noise from the first estimate, and the receiver's own assumes that the noise is white.
    decision_noise = np.mean(np.abs(all_points - demapper.find_nearest_points(all_points)) ** 2, axis=0)
    white_noise = np.mean(10 ** (-np.array(snrs_db) / 10), axis=0)
    return CarrierDiagnostics(
        packet_count=len(points),
        carriers=np.array(link.transmitter.data_carriers),
        snr_db=-to_db(np.maximum(decision_noise, white_noise)),
        carrier_bits=int(bits.max()),
        points=all_points[:, bits == bits.max()].ravel()[:_MAX_POINTS],
    )
