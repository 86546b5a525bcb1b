"""The wire format that a transmitter and a receiver share. It does not include the bias policy."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, field_validator

from owc_embed.common.errors import OwcError
from owc_embed.common.schema import Boolean, Integer, Number, create_value_error
from owc_embed.ofdm.carriers import parse_carrier_values, parse_carriers
from owc_embed.ofdm.qam import MAX_BITS, QAM_ORDERS, QPSK_BITS, generate_training_values
from owc_embed.ofdm.validation import LinkTable, is_integer, is_number, is_sequence

FFT_SIZES = tuple(1 << bits for bits in range(6, 13))
MAX_FULL_SCALE = 64
MAX_GAIN_RATIO = 1000
_QAM_DESCRIPTION = "a power of two from 4 to 1024, or a list of them"
_CARRIERS_DESCRIPTION = 'carrier numbers, or ranges such as "1-4"'
_VALUES_DESCRIPTION = "a list with a value for every carrier, or a table from carrier ranges to values"


@dataclass(frozen=True)
class WaveformConfig:
    """Carriers are numbered from 1 to fft/2 − 1."""

    fft: int
    qam: tuple[int, ...]  # the first is the initial order; all get an unrolled mapper. Empty with `bits`
    cyclic_prefix: int
    dac_bits: int
    full_scale: float  # the DAC's range, in standard deviations of the signal
    scramble: bool
    scrambler_seed: int
    data_carriers: tuple[int, ...]
    pilots: tuple[int, ...]
    bits: tuple[int, ...] | None  # for each data carrier
    gains: tuple[float, ...]  # amplitudes of carriers 0 to fft/2 − 1: the largest is 1, and unused carriers have 0
    preamble: int  # training symbols at the start of a frame

    @property
    def symbol_samples(self) -> int:
        return self.cyclic_prefix + self.fft

    @property
    def first_qam(self) -> int | None:
        return self.qam[0] if self.qam else None

    @cached_property
    def amplitudes(self) -> NDArray[np.float64]:
        """For carriers 0 to fft/2 − 1, scaled so that Σ 2·amplitude·Re(point·e^jωt) has unit variance."""
        gains = np.array(self.gains)
        return gains / np.sqrt(2 * np.sum(gains**2))

    def get_carrier_bits(self, qam: int | None) -> NDArray[np.int64]:
        """Returns the bits of each data carrier at the order `qam`. None selects the configured `bits`."""
        return np.array(self.bits) if qam is None else np.full(len(self.data_carriers), qam.bit_length() - 1)

    def count_payload_bytes(self, qam: int | None) -> int:
        """Returns the bytes per symbol. No byte spans two symbols, so up to 7 bits are padding."""
        return (sum(self.bits or ()) if qam is None else len(self.data_carriers) * (qam.bit_length() - 1)) // 8


def get_preamble_points(waveform: WaveformConfig) -> NDArray[np.int64]:
    """Returns an index into `qam.get_point_table()` for each data carrier of a training symbol."""
    return generate_training_values(waveform.data_carriers) + (1 << QPSK_BITS)


def get_pilot_points(waveform: WaveformConfig) -> NDArray[np.int64]:
    """Returns an index into `qam.get_point_table()` for each pilot. All symbols have the same pilots."""
    return generate_training_values(np.arange(len(waveform.pilots))) + (1 << QPSK_BITS)


_AsList = BeforeValidator(lambda value: list(value) if is_sequence(value) else [value])


class WaveformTable(LinkTable):
    """The keys of [transmitter] that define the wire format. `parse_waveform` checks what depends on `fft`."""

    fft: Integer = Field(description="a power of two from 64 to 4096")
    qam: Annotated[list[Integer], _AsList] = Field([], description=_QAM_DESCRIPTION)
    cyclic_prefix: object = Field(None, description="an integer in [0, fft]")
    dac_bits: Integer = Field(12, ge=8, le=16)
    full_scale: Number = Field(10.0, ge=1, le=MAX_FULL_SCALE)
    scramble: Boolean = True
    scrambler_seed: Integer = Field(0x9E3779B9, ge=1, le=2**32 - 1)
    unused: object = Field((), description=_CARRIERS_DESCRIPTION)
    pilots: object = Field((), description=_CARRIERS_DESCRIPTION)
    bits: object = Field(None, description=_VALUES_DESCRIPTION)
    gains: object = Field(None, description=_VALUES_DESCRIPTION)
    preamble: Integer = Field(2, ge=0, le=64)

    @field_validator("fft")
    @classmethod
    def _check_fft_size(cls, size: int) -> int:
        if size not in FFT_SIZES:
            raise ValueError("unsupported FFT size")
        return size

    @field_validator("qam")
    @classmethod
    def _check_qam_orders(cls, orders: list[int]) -> list[int]:
        if not orders or not set(orders) <= set(QAM_ORDERS):
            raise ValueError("unsupported QAM order")
        return orders


def parse_waveform(table: WaveformTable) -> WaveformConfig:
    """Resolves the carriers of `table`, and checks the constraints between its keys."""
    has_bit_loading = table.bits is not None
    if has_bit_loading and table.qam:
        raise OwcError("transmitter.qam and transmitter.bits both set the constellations. Remove one of them.")
    if not has_bit_loading and not table.qam:
        raise OwcError(f"transmitter.qam is missing. It must be {_QAM_DESCRIPTION}.")
    cyclic_prefix = table.fft // 16 if table.cyclic_prefix is None else table.cyclic_prefix
    if not is_integer(cyclic_prefix) or not 0 <= cyclic_prefix <= table.fft:
        raise create_value_error("transmitter.cyclic_prefix", f"an integer in [0, {table.fft}]", cyclic_prefix)

    last = table.fft // 2 - 1
    unused = parse_carriers("transmitter.unused", table.unused, last)
    pilots = parse_carriers("transmitter.pilots", table.pilots, last)
    bits = parse_carrier_values("transmitter.bits", table.bits, last, f"an integer in [0, {MAX_BITS}]", _is_bit_count)
    gains = parse_carrier_values("transmitter.gains", table.gains, last, "a number in [0, 1e6]", _is_gain)
    unused |= {carrier for carrier, gain in gains.items() if not gain}
    if conflicts := pilots & unused:
        raise OwcError(f"transmitter.pilots must avoid unused carriers and gains of 0, but names {min(conflicts)}.")
    available = sorted(set(range(1, last + 1)) - unused - pilots)
    data_carriers = tuple(carrier for carrier in available if not has_bit_loading or bits.get(carrier))
    waveform = WaveformConfig(
        fft=table.fft,
        qam=tuple(dict.fromkeys(table.qam)),
        cyclic_prefix=int(cyclic_prefix),
        dac_bits=table.dac_bits,
        full_scale=table.full_scale,
        scramble=table.scramble,
        scrambler_seed=table.scrambler_seed,
        data_carriers=data_carriers,
        pilots=tuple(sorted(pilots)),
        bits=tuple(int(bits[carrier]) for carrier in data_carriers) if has_bit_loading else None,
        gains=_normalize_gains({carrier: gains.get(carrier, 1.0) for carrier in (*data_carriers, *pilots)}, last),
        preamble=table.preamble,
    )
    for order in waveform.qam or (None,):
        if not waveform.count_payload_bytes(order):
            raise OwcError(
                f"transmitter.{'qam' if order else 'bits'}, unused, pilots and gains leave "
                f"{waveform.get_carrier_bits(order).sum():.0f} bits per symbol; at least 8 are required."
            )
    return waveform


def _is_bit_count(value: object) -> bool:
    return is_integer(value) and 0 <= value <= MAX_BITS


def _is_gain(value: object) -> bool:
    return is_number(value) and 0 <= value <= 1e6


def _normalize_gains(gains: Mapping[int, float], last_carrier: int) -> tuple[float, ...]:
    max_gain = max(gains.values(), default=1.0)
    for carrier, gain in gains.items():
        if gain * MAX_GAIN_RATIO < max_gain:
            raise OwcError(
                f"transmitter.gains must be 0 or at least 1/{MAX_GAIN_RATIO} of the largest, {max_gain:g}, "
                f"but carrier {carrier} has {gain:g}. Gains are amplitudes, not dB."
            )
    return tuple(float(gains.get(carrier, 0) / max_gain) for carrier in range(last_carrier + 1))
