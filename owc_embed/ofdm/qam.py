"""Gray QAM. A carrier's bits are read least significant first; the low half, rounded up, sets I and the rest sets Q.

An odd number of bits gives a rectangular constellation, and one bit gives BPSK.
"""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_BITS = 10  # per carrier
QPSK_BITS = 2
QAM_ORDERS = tuple(1 << bits for bits in range(QPSK_BITS, MAX_BITS + 1))


def compute_axis_levels(bits: int) -> NDArray[np.int64]:
    """Returns the level (…, −3, −1, 1, 3, …) for each value of `bits` bits. Adjacent levels differ in one bit."""
    positions = np.arange(1 << bits)
    levels = np.empty(1 << bits, np.int64)
    levels[positions ^ positions >> 1] = 2 * positions - ((1 << bits) - 1)
    return levels


def compute_grid(bits: int) -> NDArray[np.complex128]:
    """Returns the levels I + jQ for each value of a carrier of `bits` bits."""
    return (compute_axis_levels((bits + 1) // 2) + 1j * compute_axis_levels(bits // 2)[:, None]).ravel()


def compute_rms_level(bits: int) -> float:
    return float(np.sqrt(np.mean(np.abs(compute_grid(bits)) ** 2)))


@cache
def get_point_table() -> NDArray[np.complex128]:
    """Returns all constellations at unit mean energy. The point for the value v of b bits has the index 2^b + v."""
    return np.concatenate(
        [np.zeros(2), *(compute_grid(bits) / compute_rms_level(bits) for bits in range(1, MAX_BITS + 1))]
    )


def generate_training_values(indices: ArrayLike) -> NDArray[np.int64]:
    """Returns QPSK values for pilots and preambles: ±(1 + j) in the Rudin–Shapiro sequence, which has a low PAPR."""
    n = np.asarray(indices, np.int64)
    return 3 * (1 - np.bitwise_count(n & n >> 1).astype(np.int64) % 2)


def unpack_carrier_values(data: NDArray[np.uint8], bits: NDArray[np.int64]) -> NDArray[np.int64]:
    """Splits `data` of shape (symbols, bytes) into fields of `bits` bits. `data` must cover all fields."""
    starts = np.cumsum(bits) - bits
    padded = np.pad(data, ((0, 0), (0, 3)))
    windows = np.ndarray(data.shape, "<u4", padded, strides=(padded.shape[1], 1))
    return windows[:, starts >> 3] >> (starts & 7) & (1 << bits) - 1
