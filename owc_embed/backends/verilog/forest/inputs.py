"""The encodings of a forest's input ports. Each maps a port word to an unsigned key with the same numeric order."""

from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Cat
from numpy.typing import NDArray

from owc_embed.backends.verilog.logic import Expression
from owc_embed.ir.ranked import NAN, Feature, Ranks


@dataclass(frozen=True)
class FloatEncoding:
    """float32 bit patterns, with NaN for a missing value."""

    bits = 32

    def convert_thresholds(self, thresholds: NDArray[np.float32]) -> list[int]:
        """Returns the key thresholds: value > threshold if and only if key > key threshold."""
        words = thresholds.view(np.uint32).astype(np.int64)
        return list((words ^ np.where(words >> 31, 0xFFFFFFFF, 1 << 31)).tolist())

    def find_representable_ranks(self, feature: Feature) -> Ranks:
        return (*NAN, 0, feature.rank_count)

    def compute_key(self, word: Expression) -> Expression:
        return Cat(word[:31] ^ word[31].replicate(31), ~word[31])

    def is_missing(self, word: Expression) -> Expression:
        return word[23:31].all() & word[:23].any()

    def encode_rows(self, rows: NDArray[np.float32]) -> NDArray:
        return rows.view(np.uint32)


@dataclass(frozen=True)
class IntegerEncoding:
    """Unsigned or two's complement integers in [low, high]. The methods are those of FloatEncoding."""

    bits: int
    is_signed: bool

    @property
    def low(self) -> int:
        return -(1 << self.bits - 1) if self.is_signed else 0

    @property
    def high(self) -> int:
        return self.low + (1 << self.bits) - 1

    def convert_thresholds(self, thresholds: NDArray[np.float32]) -> list[int]:
        integers = np.floor(thresholds.astype(np.float64)).clip(self.low - 1, self.high)
        return [int(threshold) - self.low for threshold in integers]

    def find_representable_ranks(self, feature: Feature) -> Ranks:
        boundaries = [-1, *self.convert_thresholds(feature.cuts), self.high - self.low]
        return tuple(np.flatnonzero(np.diff(np.diff(boundaries) > 0, prepend=False, append=False)).tolist())

    def compute_key(self, word: Expression) -> Expression:
        return Cat(word[:-1], ~word[-1]) if self.is_signed else word

    def is_missing(self, word: Expression) -> Expression:
        """Returns None: an integer port cannot represent a missing value."""
        return None

    def encode_rows(self, rows: NDArray[np.float32]) -> NDArray:
        return rows.astype(np.int64)


type InputEncoding = FloatEncoding | IntegerEncoding
