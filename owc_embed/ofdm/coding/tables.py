"""The constants that the templates in firmware_templates/coding print. They expect them as `coding`."""

import zlib
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from owc_embed.ofdm.coding import convolutional, reed_solomon
from owc_embed.ofdm.coding.convolutional import MEMORY, STATE_COUNT
from owc_embed.ofdm.coding.frames import CODES


@dataclass(frozen=True)
class VectorUpdate:
    """The add-compare-select of one vector of path metrics."""

    index: int
    label: int  # 2 A + B on the direct branch of lane 0
    first_position: int  # of lane 0


@dataclass(frozen=True)
class TrellisStep:
    """One of the six steps after which in-place butterflies return each state to its position."""

    lane_outputs: list[list[int]]  # A and B on each lane's direct branch, relative to lane 0
    lane_distance: int  # between the two states of a butterfly; 0 if they are in different vectors
    butterflies: list[list[VectorUpdate]]  # one vector, or two that are each other's crossed predecessors

    def list_half_swaps(self) -> list[tuple[int, int]]:
        """Returns the pairs of labels that are exchanged between the lower 32 positions and the upper 32."""
        change = self.butterflies[len(self.butterflies) // 2][0].label
        return [(label, label ^ change) for label in range(4) if label < label ^ change]


@dataclass(frozen=True)
class CodingTables:
    identifiers: dict[str, int]  # by the suffix of the code's C macro
    crc: list[int]
    powers: NDArray[np.uint8]
    logarithms: NDArray[np.integer]
    parity_words: NDArray[np.uint32]  # of the bytes 0x00 to 0x0F, then 0x00 to 0xF0
    transmit_masks: dict[str, int]  # by macro suffix; bit i is set if output i of six steps is transmitted
    word_steps: list[TrellisStep]  # 4 lanes, which are bits 3 and 4 of a position
    sse2_steps: list[TrellisStep]  # 16 lanes, which are bits 0 to 3
    start_penalty: int = convolutional.START_PENALTY
    traceback_steps: int = convolutional.TRACEBACK_STEPS

    @property
    def punctured_outputs(self) -> set[int]:
        """The outputs of six steps that at least one code punctures."""
        return {index for mask in self.transmit_masks.values() for index in range(2 * MEMORY) if not mask >> index & 1}


def format_macro_suffix(code: str) -> str:
    """Returns the end of the C macro that identifies `code`, such as CONV_1_2."""
    return code.upper().replace("-", "_").replace("/", "_")


@cache
def create_coding_tables() -> CodingTables:
    nibbles = [value << shift for shift in (0, 4) for value in range(16)]
    return CodingTables(
        identifiers={format_macro_suffix(code): index for index, code in enumerate(CODES)},
        crc=[zlib.crc32(bytes([byte]), 0xFFFFFFFF) ^ 0xFFFFFFFF for byte in range(256)],
        powers=reed_solomon.POWERS,
        logarithms=reed_solomon.LOGARITHMS,
        parity_words=np.frombuffer(b"".join(reed_solomon.compute_parity(bytes([byte])) for byte in nibbles), "<u4"),
        transmit_masks={
            format_macro_suffix(code): _pack_bits(convolutional.create_transmit_mask(code, MEMORY))
            for code in convolutional.PUNCTURING_PATTERNS
        },
        word_steps=[_plan_step(step, lane_count=4, lane_stride=8) for step in range(MEMORY)],
        sse2_steps=[_plan_step(step, lane_count=16, lane_stride=1) for step in range(MEMORY)],
    )


def tabulate_group_outputs(code: str) -> NDArray[np.int64]:
    """Returns the punctured bits of six steps: from each state with zero input, then from state 0 with each input."""
    values = np.arange(STATE_COUNT)
    registers = np.concatenate([values, values << MEMORY])[:, None] >> np.arange(MEMORY)
    outputs = convolutional.compute_outputs(registers)[:, convolutional.create_transmit_mask(code, MEMORY)]
    return np.array([_pack_bits(row) for row in outputs])


def _pack_bits(bits: NDArray) -> int:
    return int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")


def _plan_step(step: int, lane_count: int, lane_stride: int) -> TrellisStep:
    """Before `step`, a state's position is the state rotated left by `step` bits, so its oldest bit is bit `step`."""
    positions = np.arange(STATE_COUNT)
    states = (positions >> step | positions << (MEMORY - step)) % STATE_COUNT
    outputs = convolutional.compute_outputs((states & 1) << MEMORY | states)
    lane_bits = (lane_count - 1) * lane_stride
    updates = {
        position: VectorUpdate(index, int(2 * outputs[position, 0] + outputs[position, 1]), position)
        for index, position in enumerate(positions[positions & lane_bits == 0].tolist())
    }
    distance = 1 << step
    lane_outputs = outputs[: lane_bits + 1 : lane_stride].T.tolist()
    if distance & lane_bits:
        return TrellisStep(lane_outputs, distance // lane_stride, [[update] for update in updates.values()])
    pairs = [[update, updates[position | distance]] for position, update in updates.items() if not position & distance]
    return TrellisStep(lane_outputs, 0, pairs)
