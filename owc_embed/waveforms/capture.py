"""A capture as a column of samples, and the selection of that column and its sample rate among a file's columns."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np
from numpy.typing import NDArray

from owc_embed.common.columns import format_names, match_columns
from owc_embed.common.errors import OwcError, format_option

FloatArray = NDArray[np.float64]

CHUNK_SAMPLES = 1 << 19
HEAD_SAMPLES = 256  # that identify a column as a time axis
TIME_STRIDE = 64  # the sample rate is fitted to one time in this many
SI_PREFIXES = {"": 1.0, "p": 1e-12, "n": 1e-9, "m": 1e-3, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
SI_PREFIXES |= dict.fromkeys("uµμ\ufffd", 1e-6)  # U+FFFD is a µ in another encoding
_TIME_UNIT = re.compile(r"(?<![^\W_])([pnmuµμ\ufffd]?)s(?:ec(?:ond)?s?)?(?![^\W_])")
_RATE_KEY = re.compile(r"fs|sr|rate|sampl(e|ing)?(rate|freq(uency)?)|samprate")
_INTERVAL_KEY = re.compile(r"dt|ts|[xt]?inc(r(ement)?)?|tinterval|sampl(e|ing)(interval|period)")


@dataclass(frozen=True)
class Column:
    name: str
    length: int
    read_slice: Callable[[slice], NDArray]


@dataclass(frozen=True)
class Capture:
    source: str  # for messages
    column: Column
    sample_rate: float | None  # None if the file does not state it

    def read_chunks(self) -> Iterator[FloatArray]:
        for first in range(0, self.column.length, CHUNK_SAMPLES):
            chunk = np.asarray(self.column.read_slice(slice(first, first + CHUNK_SAMPLES)), np.float64)
            if not (is_valid := np.abs(chunk) < 1e30).all():
                index = is_valid.argmin()
                raise OwcError(f"Sample {first + index:,} of {self.source} is {chunk[index]}, not a valid value.")
            yield chunk


class Spool:
    """Samples in a temporary `file`, as float32 offsets from the first one, so that a DC level costs no precision."""

    def __init__(self, file: IO[bytes]) -> None:
        self.length = 0
        self._file = file
        self._origin: float | None = None

    def append_samples(self, samples: FloatArray) -> None:
        if self._origin is None and len(samples):
            self._origin = float(samples[0])
        self._file.seek(4 * self.length)
        self._file.write((samples - (self._origin or 0)).astype(np.float32).data)
        self.length += len(samples)

    def read_slice(self, indices: slice) -> FloatArray:
        first, end, _ = indices.indices(self.length)
        self._file.seek(4 * first)
        offsets = np.frombuffer(self._file.read(4 * max(end - first, 0)), np.float32)
        return offsets.astype(np.float64) + (self._origin or 0)


def select_columns(
    names: Sequence[str], heads: Sequence[FloatArray], requested: str | int | None, source: str
) -> tuple[int, int | None]:
    """Returns the index of the signal, and that of the time axis if there is one.

    `heads` are the first values of each column. `requested` is a name, or a number from 1 among the signals.
    """
    axes = [index for index, head in enumerate(heads) if _is_axis(head)]
    signals = [index for index in range(len(names)) if index not in axes] or [axes.pop()]
    # An axis with a step of 1 counts rows, unless its name has a unit.
    times = [index for index in axes if (np.diff(heads[index]) != 1).any() or _TIME_UNIT.search(names[index])]
    signal_names = [names[index] for index in signals]
    if requested is None:
        matches = list(range(len(signals)))
    else:
        matches = match_columns(str(requested), signal_names) or [
            index for index in range(len(signals)) if str(index + 1) == str(requested)
        ]
    if len(matches) != 1:
        problem = "several signals" if requested is None else f"no single signal {requested!r}"
        raise OwcError(
            f"{source} has {problem}. Pass {format_option('column')} with one of {format_names(signal_names)}, "
            f"or a number from 1 to {len(signals)}."
        )
    return signals[matches[0]], times[0] if times else None


def _is_axis(head: FloatArray) -> bool:
    return len(head) > 1 and bool(head[-1] > head[0] and (np.diff(head) >= 0).all())


def fit_sample_rate(times: FloatArray, name: str, source: str, *, is_in_seconds: bool = False) -> float | None:
    """Returns the rate for every `TIME_STRIDE`-th value of the time column `name`, whose unit defaults to seconds.

    A least-squares fit averages out the rounding of printed times. Each run between gaps has its own intercept.
    """
    if len(times) < 2:
        return None
    runs = np.cumsum(np.r_[0, _find_gaps(times)])
    indices, centered = (
        values - (np.bincount(runs, values) / np.bincount(runs))[runs]
        for values in (np.arange(len(times)) * TIME_STRIDE, times - times[0])
    )
    interval = (indices @ centered) / (indices @ indices)
    tolerance = max(2 * interval, 1e-3 * min(np.abs(times).max(), 10 * np.ptp(times)))  # allows 4 significant digits
    if not (interval > 0 and np.abs(centered - interval * indices).max() <= tolerance):
        raise OwcError(
            f"The times in column {name!r} of {source} are not evenly spaced. "
            f"Pass {format_option('sample_rate')} to ignore them."
        )
    unit = None if is_in_seconds else _TIME_UNIT.search(name)
    return float(1 / (interval * SI_PREFIXES[unit[1] if unit else ""]))


def _find_gaps(times: FloatArray) -> NDArray[np.bool_]:
    """Flags each step of `times` that exceeds the median step by more than rounding and jitter can explain."""
    excesses = np.diff(times) - np.median(np.diff(times))
    magnitudes = np.abs(times)
    decade = 10 ** np.floor(np.log10(magnitudes.max() or 1))
    largest = magnitudes[magnitudes >= min(decade, magnitudes.max())]
    resolution = decade  # of the last printed digit; at least the rounding error of float32
    while resolution > 2e-6 * decade and np.abs(largest / resolution - np.rint(largest / resolution)).max() > 1e-6:
        resolution /= 10
    return np.asarray(excesses > max(1.5 * resolution, 4 * np.quantile(np.abs(excesses), 0.9)))


def find_stated_rate(metadata: Mapping[str, float]) -> float | None:
    """Returns the sample rate from the first entry of `metadata` that names a rate in Hz or an interval in seconds."""
    for name, value in metadata.items():
        key = re.sub(r"[^a-z]|\((s|hz)\)", "", name.lower())
        if 0 < value < np.inf and _RATE_KEY.fullmatch(key):
            return value
        if 0 < value < np.inf and _INTERVAL_KEY.fullmatch(key):
            return 1 / value
    return None
