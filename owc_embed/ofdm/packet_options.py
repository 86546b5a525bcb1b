"""The [packet] and [receiver] tables of a link file, and the carriers that packets use."""

from itertools import pairwise
from typing import Annotated

from pydantic import BeforeValidator, Field, field_validator

from owc_embed.common.errors import OwcError
from owc_embed.common.schema import Integer
from owc_embed.ofdm.carriers import parse_carriers
from owc_embed.ofdm.coding import CODES
from owc_embed.ofdm.validation import LinkTable, is_sequence
from owc_embed.ofdm.waveform import WaveformConfig, WaveformTable, parse_waveform

MAX_PAYLOAD_BYTES = 65535
RESERVED_CARRIER = 1  # the receiver measures flicker on it
_PILOT_SPACING = 16
_MIN_PILOTS = 4
_CARRIERS_PER_PILOT = 4  # the minimum

_AsTuple = BeforeValidator(lambda value: tuple(value) if is_sequence(value) else (value,))


class PacketOptions(LinkTable):
    # The first code is the initial one.
    fec: Annotated[tuple[str, ...], _AsTuple] = Field(
        ("conv-1/2",), description=f"one of {', '.join(CODES)}, or a list of them"
    )
    max_bytes: Integer = Field(1500, ge=1, le=MAX_PAYLOAD_BYTES)

    @field_validator("fec")
    @classmethod
    def _check_codes(cls, codes: tuple[str, ...]) -> tuple[str, ...]:
        names = tuple(dict.fromkeys(code.strip().lower() for code in codes))
        if not names or not set(names) <= set(CODES):
            raise ValueError("unsupported code")
        return names


class ReceiverOptions(LinkTable):
    adc_bits: Integer = Field(default=12, ge=8, le=16)


def parse_packet_waveform(table: WaveformTable) -> WaveformConfig:
    """Resolves the carriers of `table` for a link with packets, which has other defaults and always has pilots."""
    if not table.scramble:
        raise OwcError("[packet] requires transmitter.scramble = true, because headers and padding are not random.")
    last = table.fft // 2 - 1
    pilots = parse_carriers("transmitter.pilots", table.pilots, last)
    if RESERVED_CARRIER in pilots:
        raise OwcError(f"transmitter.pilots must avoid carrier {RESERVED_CARRIER}, which [packet] leaves unused.")
    unused = parse_carriers("transmitter.unused", table.unused, last) | {RESERVED_CARRIER}
    if "unused" not in table.model_fields_set and table.bits is None:
        unused |= set(range(1, last + 1)) - set(list_default_carriers(table.fft)) - pilots
    table = table.model_copy(update={"unused": sorted(unused)})
    waveform = parse_waveform(table)
    carriers = sorted((*waveform.data_carriers, *waveform.pilots))
    min_carriers = _CARRIERS_PER_PILOT * max(len(pilots), _MIN_PILOTS)
    if len(carriers) < min_carriers:
        raise OwcError(
            f"[packet] requires at least {_CARRIERS_PER_PILOT * _MIN_PILOTS} used carriers, and "
            f"{_CARRIERS_PER_PILOT} for each pilot: {min_carriers} for this link, got {len(carriers)}."
        )
    adjacent_count = sum(high - low == 1 for low, high in pairwise(carriers))
    if 2 * adjacent_count < len(carriers):
        raise OwcError(
            f"[packet] requires that half of the used carriers directly follow another one, "
            f"got {adjacent_count} of {len(carriers)}. Change transmitter.unused, bits or gains."
        )
    return waveform if pilots else parse_waveform(table.model_copy(update={"pilots": select_pilots(carriers)}))


def list_default_carriers(fft_size: int) -> range:
    """Lower carriers suffer from AC coupling and flicker. Higher ones fade when the ADC samples between DAC samples."""
    return range(fft_size // 64 + 1, 2 * fft_size // 5 + 1)


def select_pilots(carriers: list[int]) -> list[int]:
    """Returns the default pilots: the middle carrier of each of several equal parts of the ascending `carriers`."""
    pilot_count = max(_MIN_PILOTS, len(carriers) // _PILOT_SPACING)
    return [carriers[(2 * index + 1) * len(carriers) // (2 * pilot_count)] for index in range(pilot_count)]
