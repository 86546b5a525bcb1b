"""The scrambler: payload bytes are XORed with the little-endian words of xorshift32 (13, 17, 5)."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

_BLOCK_WORDS = 2048


def generate_keystream(state: int, word_count: int) -> NDArray[np.uint32]:
    """Returns the `word_count` words that follow `state`. The last word is the next state."""
    words = np.empty(word_count, "<u4")
    for start in range(0, word_count, _BLOCK_WORDS):
        block = words[start : start + _BLOCK_WORDS]
        block[:] = np.bitwise_xor.reduce(
            _compute_basis_sequences()[[bit for bit in range(32) if state >> bit & 1], : len(block)]
        )
        state = int(block[-1])
    return words


@cache
def _compute_basis_sequences() -> NDArray[np.uint32]:
    """Returns the sequence of each one-bit state. The generator is linear, so any sequence is an XOR of these."""
    states = np.uint32(1) << np.arange(32, dtype=np.uint32)
    steps = []
    for _ in range(_BLOCK_WORDS):
        states ^= states << 13
        states ^= states >> 17
        states ^= states << 5
        steps.append(states.copy())
    return np.ascontiguousarray(np.transpose(steps))
