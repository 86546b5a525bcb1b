"""Assigns offsets in one arena to buffers, so that buffers with overlapping lifetimes do not overlap in memory."""

from collections.abc import Sequence
from typing import NamedTuple


class Lifetime(NamedTuple):
    size: int
    first: int  # execution steps, inclusive
    last: int


def plan_memory(lifetimes: Sequence[tuple[int, int, int]]) -> tuple[list[int], int]:
    """Returns each buffer's offset and the arena size. Offsets are sums of sizes, so the sizes set the alignment."""
    buffers = [Lifetime(*lifetime) for lifetime in lifetimes]
    indices = range(len(buffers))
    largest_first = _allocate_first_fit(buffers, sorted(indices, key=lambda n: -buffers[n].size))
    return min(largest_first, _allocate_from_both_ends(buffers), key=lambda plan: plan[1])


def _list_occupied_ranges(buffers: Sequence[Lifetime], index: int, offsets: dict[int, int]) -> list[tuple[int, int]]:
    buffer = buffers[index]
    live_indices = (n for n in offsets if buffers[n].first <= buffer.last and buffer.first <= buffers[n].last)
    return sorted((offsets[n], offsets[n] + buffers[n].size) for n in live_indices)


def _find_lowest_gap(occupied: Sequence[tuple[int, int]], size: int) -> int:
    offset = 0
    for start, end in occupied:
        if offset + size <= start:
            break
        offset = max(offset, end)
    return offset


def _finalize_plan(buffers: Sequence[Lifetime], offsets: dict[int, int]) -> tuple[list[int], int]:
    ordered_offsets = [offsets[index] for index in range(len(buffers))]
    return ordered_offsets, max(
        (offset + buffer.size for offset, buffer in zip(ordered_offsets, buffers, strict=True)), default=0
    )


def _allocate_first_fit(buffers: Sequence[Lifetime], order: Sequence[int]) -> tuple[list[int], int]:
    offsets: dict[int, int] = {}
    for index in order:
        offsets[index] = _find_lowest_gap(_list_occupied_ranges(buffers, index, offsets), buffers[index].size)
    return _finalize_plan(buffers, offsets)


def _allocate_from_both_ends(buffers: Sequence[Lifetime]) -> tuple[list[int], int]:
    """Alternates between the ends of the arena, so that a chain of layers needs only its peak live size."""
    steps = {buffer.first for buffer in buffers}
    peak = max((sum(b.size for b in buffers if b.first <= step <= b.last) for step in steps), default=0)
    offsets: dict[int, int] = {}
    for index in sorted(range(len(buffers)), key=lambda n: (buffers[n].first, -buffers[n].last)):
        occupied = _list_occupied_ranges(buffers, index, offsets)
        size = buffers[index].size
        lowest = _find_lowest_gap(occupied, size)
        offsets[index] = peak - size if lowest and occupied[-1][1] + size <= peak else lowest
    return _finalize_plan(buffers, offsets)
