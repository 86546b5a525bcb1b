"""The interface and the state shared by the float reference, the integer model and the compiled C."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike, NDArray

from owc_embed.common.errors import OwcError
from owc_embed.common.schema import create_value_error
from owc_embed.ofdm import qam
from owc_embed.ofdm.config import TransmitterConfig
from owc_embed.ofdm.scrambler import generate_keystream
from owc_embed.ofdm.validation import is_number
from owc_embed.ofdm.waveform import get_preamble_points


class Transmitter(ABC):
    """`bias` and `qam` can be set between calls. If the bias is adaptive, `bias` is the last one used."""

    def __init__(self, config: TransmitterConfig) -> None:
        self.config = config
        self.reset()

    def reset(self) -> None:
        """Restores the initial state, as NAME_init does."""
        self._bias = self.config.bias
        self._qam = self.config.first_qam
        self._scrambler = self.config.scrambler_seed
        self._clipped = 0

    @property
    def clipped(self) -> int:
        """The number of clipped samples since the last reset, excluding prefixes."""
        return self._clipped

    @property
    def bias(self) -> float:
        return self._bias

    @bias.setter
    def bias(self, value: float) -> None:
        if self.config.bias_rule:
            raise OwcError("bias cannot be set, because this link predicts it for each block.")
        if not is_number(value) or not 0 <= value <= self.config.full_scale:
            raise create_value_error("bias", f"a number in [0, {self.config.full_scale:g}]", value)
        self._bias = float(value)

    @property
    def qam(self) -> int | None:
        return self._qam

    @qam.setter
    def qam(self, order: int) -> None:
        self._qam = self.config.parse_qam_order(order)

    @property
    def payload_bytes(self) -> int:
        """The size of one symbol's payload."""
        return self.config.count_payload_bytes(self._qam)

    def symbols(self, payload: ArrayLike) -> NDArray:
        """Returns DAC codes as (symbols, prefix + fft). The size of `payload` must be a multiple of `payload_bytes`."""
        return self._generate_symbols(self._split_payload(payload))

    def preamble(self) -> NDArray:
        """Returns one training symbol, and restarts the scrambler."""
        self._restart_scrambler()
        return self._generate_preamble()

    def frame(self, payload: ArrayLike) -> NDArray:
        """Restarts the scrambler, and returns the preamble followed by the symbols of `payload`, in one dimension."""
        rows = self._split_payload(payload)
        self._restart_scrambler()
        training = [self._generate_preamble() for _ in range(self.config.preamble)]
        return np.concatenate([*training, self._generate_symbols(rows).ravel()])

    def _restart_scrambler(self) -> None:
        self._scrambler = self.config.scrambler_seed

    def _split_payload(self, payload: ArrayLike) -> NDArray[np.uint8]:
        if (data := _convert_to_bytes(payload)) is None:
            raise OwcError("The payload must be bytes, or integers in [0, 255].")
        if extra := data.size % (size := self.payload_bytes):
            raise OwcError(f"A symbol takes {size} bytes, so a payload of {data.size} needs {size - extra} more.")
        return data.reshape(-1, size)

    @abstractmethod
    def _generate_symbols(self, payload: NDArray[np.uint8]) -> NDArray: ...

    @abstractmethod
    def _generate_preamble(self) -> NDArray: ...


class NumpyTransmitter(Transmitter):
    """Scrambles and maps the payload. A subclass converts the points to samples."""

    def map_payload(self, payload: ArrayLike) -> NDArray[np.int64]:
        """Returns an index into `qam.get_point_table()` for each symbol and data carrier. Advances the scrambler."""
        rows = self._split_payload(payload)
        bits = self.config.get_carrier_bits(self._qam)
        data = self._generate_keystream(len(rows))
        if data.size and self.config.scramble:
            self._scrambler = int(data.view("<u4")[-1, -1])
        data[:, : rows.shape[1]] ^= rows
        return qam.unpack_carrier_values(data, bits) + (1 << bits)

    def descramble_payload(self, scrambled: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Returns the (symbols, bytes) payload that scrambles to `scrambled`. Does not advance the scrambler."""
        return self._generate_keystream(len(scrambled))[:, : self.payload_bytes] ^ scrambled

    def _generate_keystream(self, symbol_count: int) -> NDArray[np.uint8]:
        """Returns a row of bytes for each symbol, which starts at a new word."""
        word_count = -(-int(self.config.get_carrier_bits(self._qam).sum()) // 32)
        state = self._scrambler if self.config.scramble else 0
        return generate_keystream(state, symbol_count * word_count).view(np.uint8).reshape(symbol_count, 4 * word_count)

    def _generate_symbols(self, payload: NDArray[np.uint8]) -> NDArray:
        signal = self.modulate_points(self.map_payload(payload))
        return self._add_prefix(
            self._apply_adaptive_bias(signal) if self.config.bias_rule else self.convert_to_codes(signal)
        )

    def _generate_preamble(self) -> NDArray:
        signal = self.modulate_points(get_preamble_points(self.config)[None])
        return self._add_prefix(
            self._apply_adaptive_bias(signal, is_data=False) if self.config.bias_rule else self.convert_to_codes(signal)
        )[0]

    def _apply_adaptive_bias(self, signal: NDArray, is_data: bool = True) -> NDArray:
        """A partial block and the preamble use the minimum non-clipping bias."""
        assert self.config.bias_rule
        block_symbols = self.config.bias_rule.block_symbols
        full_block_symbols = len(signal) // block_symbols * block_symbols * is_data
        biases = np.full(len(signal), self._normalize_bias(-signal[full_block_symbols:].min(initial=0)), float)
        if full_block_symbols:
            biases[:full_block_symbols] = self._predict_biases(
                signal[:full_block_symbols].reshape(-1, block_symbols, self.config.fft)
            ).repeat(block_symbols)
        self._bias = float(biases[-1]) if len(biases) else self._bias
        return self.convert_to_codes(signal, biases[:, None])

    def _add_prefix(self, codes: NDArray) -> NDArray:
        return np.concatenate([codes[:, self.config.fft - self.config.cyclic_prefix :], codes], axis=1)

    @abstractmethod
    def modulate_points(self, points: NDArray[np.int64]) -> NDArray:
        """Returns the (symbols, fft) samples of `points`, before bias and clipping."""

    @abstractmethod
    def convert_to_codes(self, signal: NDArray, biases: NDArray | None = None) -> NDArray:
        """Biases and clips `signal`. `biases` has a row for each symbol; None selects `bias`."""

    @abstractmethod
    def _predict_biases(self, blocks: NDArray) -> NDArray:
        """Returns each block's bias, in standard deviations."""

    @abstractmethod
    def _normalize_bias(self, bias: NDArray) -> NDArray:
        """Converts `bias` from the unit of `modulate_points` to standard deviations, clamped to the DAC's range."""


def _convert_to_bytes(payload: ArrayLike) -> NDArray[np.uint8] | None:
    try:
        data = np.frombuffer(payload, np.uint8) if isinstance(payload, bytes | bytearray) else np.asarray(payload)
    except ValueError:  # rows of different lengths
        return None
    are_bytes = data.dtype == np.uint8 or not data.size
    if are_bytes or (data.dtype.kind in "iu" and data.min() >= 0 and data.max() <= 255):
        return np.ascontiguousarray(data, np.uint8)
    return None
