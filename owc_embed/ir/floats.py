"""An order-preserving map between float32 and integer keys, in which adjacent floats differ by 1."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def to_ordered_keys(values: ArrayLike) -> NDArray[np.int64]:
    """Both zeros have key 0."""
    bits = np.asarray(values, np.float32).view(np.int32).astype(np.int64)
    return np.where(bits < 0, -(bits & 0x7FFFFFFF), bits)


def from_ordered_keys(keys: ArrayLike) -> NDArray[np.float32]:
    signed = np.asarray(keys, np.int64)
    return np.where(signed < 0, -signed | 0x80000000, signed).astype(np.uint32).view(np.float32)
