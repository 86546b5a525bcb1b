"""The K=7 (133, 171) convolutional code, punctured as in IEEE 802.11, and its integer Viterbi decoder.

A state holds the last six input bits, the oldest in bit 0.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

MEMORY = 6  # also the number of zero tail bits
STATE_COUNT = 2**MEMORY
GENERATORS = (0o133, 0o171)  # outputs A and B; bit 6 taps the current input and bit 0 the oldest
# Whether each of A0 B0 A1 B1 ... is transmitted. The pattern repeats, also through the tail.
PUNCTURING_PATTERNS = {"conv-1/2": (1, 1), "conv-2/3": (1, 1, 1, 0), "conv-3/4": (1, 1, 1, 0, 0, 1)}
MAX_SOFT = 7
START_PENALTY = 56  # the initial path metric of every state but 0
TRACEBACK_STEPS = 144  # the bits decided by one traceback, and its minimum depth


def compute_outputs(registers: ArrayLike) -> NDArray[np.uint8]:
    """Returns A and B, along a new last axis, for 7-bit `registers` that hold the input bit above the state."""
    return np.bitwise_count(np.asarray(registers)[..., None] & np.array(GENERATORS)) & 1


def count_coded_bits(code: str, bit_count: int) -> int:
    pattern = PUNCTURING_PATTERNS[code]
    period_count, remainder = divmod(2 * (bit_count + MEMORY), len(pattern))
    return period_count * sum(pattern) + sum(pattern[:remainder])


def create_transmit_mask(code: str, step_count: int) -> NDArray[np.bool_]:
    """Returns whether A and B (columns) of each step (rows) are transmitted."""
    pattern = np.array(PUNCTURING_PATTERNS[code], bool)
    return pattern[np.arange(2 * step_count) % len(pattern)].reshape(step_count, 2)


def encode_bits(code: str, bits: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Encodes `bits` and the tail, starting in state 0."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(bits, MEMORY), MEMORY + 1)
    outputs = compute_outputs(windows @ (1 << np.arange(MEMORY + 1)))
    return outputs[create_transmit_mask(code, len(outputs))]


def decode_bits(code: str, soft: NDArray[np.uint8], bit_count: int) -> NDArray[np.uint8]:
    """Returns `bit_count` bits from exactly `count_coded_bits` values in [0, MAX_SOFT]."""
    mask = create_transmit_mask(code, bit_count + MEMORY)
    costs = np.zeros((*mask.shape, 2), np.int16)  # by step, output and hypothesised bit; 0 if punctured
    costs[mask] = np.stack([soft, MAX_SOFT - soft], axis=1)
    return _trace_back(_select_survivors(costs))[:bit_count]


def _select_survivors(costs: NDArray[np.int16]) -> NDArray[np.bool_]:
    """Returns, by step and new state, whether the survivor's oldest bit differs from its input bit.

    A tie selects the predecessor whose oldest bit equals the input bit.
    """
    states = np.arange(STATE_COUNT)
    direct_registers = states << 1 | states >> (MEMORY - 1)
    registers = np.stack([direct_registers, direct_registers ^ 1])
    predecessors = registers % STATE_COUNT
    outputs = compute_outputs(registers)
    labels = 2 * outputs[..., 0].astype(np.intp) + outputs[..., 1]
    branch_metrics = (costs[:, 0, :, None] + costs[:, 1, None, :]).reshape(-1, 4).astype(np.int64)
    metrics = np.where(states == 0, 0, START_PENALTY)
    decisions = np.empty((len(costs), STATE_COUNT), bool)
    for step_metrics, step_decisions in zip(branch_metrics, decisions, strict=True):
        candidates = metrics[predecessors] + step_metrics[labels]
        direct = candidates[0]
        crossed = candidates[1]
        np.less(crossed, direct, out=step_decisions)
        metrics = np.minimum(direct, crossed)
    return decisions


def _trace_back(decisions: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Decides each block of TRACEBACK_STEPS bits from state 0 at the end of the next block, or of the tail."""
    step_count = len(decisions)
    rows = np.packbits(decisions, axis=1, bitorder="little").view("<u8").ravel().tolist()
    bits = bytearray(step_count)
    for first_step in range(0, step_count, TRACEBACK_STEPS):
        state = 0
        # The next block's bits are provisional: the next traceback overwrites them.
        for step in reversed(range(first_step, min(first_step + 2 * TRACEBACK_STEPS, step_count))):
            bit = state >> (MEMORY - 1)
            bits[step] = bit
            state = (state << 1 | (bit ^ (rows[step] >> state & 1))) % STATE_COUNT
    return np.frombuffer(bits, np.uint8)
