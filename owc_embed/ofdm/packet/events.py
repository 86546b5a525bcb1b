"""What a packet receiver reports."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

type Fate = Literal["ok", "lost_header", "failed_crc", "truncated"]
FATES: tuple[Fate, ...] = ("ok", "lost_header", "failed_crc", "truncated")  # NAME_STATUS_* is the index plus 1


@dataclass(frozen=True)
class PacketEvent:
    """One packet whose preamble was detected. "truncated" means that another preamble arrived before its end.

    After a lost header, only `fate` and `start_sample` are known.
    """

    fate: Fate
    start_sample: int  # the estimated index of the preamble's first sample
    payload: bytes | None = None  # None unless the fate is "ok"
    byte_count: int = 0
    fec: str | None = None
    qam: int | None = None  # None with bit loading
    snr_db: float = 0.0  # the mean Es/N0 of the used carriers
    clock_offset_ppm: float = 0.0  # positive if the DAC's clock is faster than the ADC's
    # Only the float reference sets the rest.
    points: NDArray[np.complex128] | None = field(default=None, compare=False, repr=False)  # (symbols, data carriers)
    carriers: NDArray[np.int64] | None = field(default=None, compare=False, repr=False)  # the data carriers
    carrier_snr_db: NDArray[np.float64] | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class ReceiverCounters:
    packets: int
    lost_headers: int
    failed_crcs: int  # includes truncated packets
