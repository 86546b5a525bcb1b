"""Frames, noise and corrupt blocks for the tests of the error-correcting codes."""

import numpy as np
from hypothesis import strategies as st

from owc_embed.ofdm.coding import CODES, reed_solomon

CONVOLUTIONAL_CODES = CODES[2:]


@st.composite
def draw_frames(draw, max_bytes):
    """Favours lengths at the boundaries of traceback blocks (18 bytes) and Reed-Solomon blocks."""
    boundaries = [count for count in (1, 17, 18, 35, 36, 37, 53, 54, 239, 240, 478) if count <= max_bytes]
    byte_count = draw(st.sampled_from(boundaries) | st.integers(1, max_bytes))
    return np.random.default_rng(draw(st.integers(0, 2**16))).bytes(byte_count)


@st.composite
def draw_corrupt_blocks(draw):
    """Returns the sent block, the received block and the number of bytes that differ."""
    sent = reed_solomon.encode_blocks(draw(draw_frames(reed_solomon.DATA_BYTES)))
    error_count = draw(st.sampled_from([8, 9, 1, 0]) | st.integers(0, 17))
    generator = np.random.default_rng(draw(st.integers(0, 2**16)))
    received = np.frombuffer(sent, np.uint8).copy()
    received[generator.choice(len(sent), error_count, replace=False)] ^= generator.integers(
        1, 256, error_count, np.uint8
    )
    return sent, received.tobytes(), error_count


def add_noise(bits, std, seed):
    """Returns the soft values of `bits`, sent as ±1 through Gaussian noise."""
    received = 2.0 * bits - 1 + np.random.default_rng(seed).normal(0, std, len(bits))
    return np.clip(np.floor(2.5 * received + 4), 0, 7).astype(np.uint8)
