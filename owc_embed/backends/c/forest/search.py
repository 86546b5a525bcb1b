"""Plans the search that turns an input into its rank, with integer compares on the float's bits."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from owc_embed.cpus import Cpu
from owc_embed.ir.ranked import Feature

_INDEX_COST = 2  # an index lookup costs about as much as this many search steps


@dataclass(frozen=True)
class BucketIndex:
    """Buckets by the magnitude's top bits: max((magnitude >> shift) - floor, 0), inverted for a negative input."""

    shift: int
    floor: int
    lowest: int  # buckets outside lowest..highest are clamped
    highest: int
    starts: NDArray[np.int64]  # for each bucket, the index of the first threshold to compare


@dataclass(frozen=True)
class RankSearch:
    keys: NDArray[np.int64]
    strides: list[int]
    index: BucketIndex | None

    @property
    def step_count(self) -> int:
        """The cost of the search, in compares."""
        return len(self.strides) + (_INDEX_COST if self.index else 0)

    @property
    def signed(self) -> bool:
        """Whether a threshold is negative. If none is, a float's bits compare in the same way as its key."""
        return bool(len(self.keys) and self.keys[0] < 0)


def compute_threshold_keys(thresholds: NDArray[np.float32]) -> NDArray[np.int64]:
    """Returns the order-preserving integer key of each threshold, as NAME_to_key in forest/keys.c.j2 does."""
    bits = thresholds.view(np.int32).astype(np.int64)
    return np.where(bits < 0, bits ^ 0x7FFFFFFF, bits)


def plan_search(feature: Feature, cpu: Cpu) -> RankSearch:
    keys = compute_threshold_keys(feature.cuts)
    best = RankSearch(keys, _compute_strides(len(keys)), None)
    best_cost = (len(best.strides), 0)
    if best_cost[0] <= _INDEX_COST + 1:
        return best
    magnitudes = np.where(keys < 0, ~keys, keys)
    # A step that can miss a flash cache repays a larger index.
    max_size = len(keys) * (8 if cpu.flash_model else 4)
    sizes = [1 << bits for bits in range(3, max_size.bit_length())]
    # Buckets that are sized for all but the three largest magnitudes cannot be wasted by an outlier.
    for size, largest in product(sizes, np.sort(magnitudes)[[-1, -4]].tolist()):
        for shift in range(4, 28):
            index, window = _build_index(keys, magnitudes, largest, shift, size)
            if (cost := (window.bit_length() + _INDEX_COST, size)) < best_cost:
                best = RankSearch(keys, _compute_strides(window), index)
                best_cost = cost
    return best


def _compute_strides(window: int) -> list[int]:
    """Returns the strides of a binary search that stays within `window` thresholds."""
    strides = []
    while window:
        strides.append((window + 1) // 2)
        window //= 2
    return strides


def _build_index(
    keys: NDArray[np.int64], magnitudes: NDArray[np.int64], largest: int, shift: int, size: int
) -> tuple[BucketIndex, int]:
    """Returns an index with `size` buckets up to the magnitude `largest`, and the most thresholds in one bucket."""
    negative = bool(keys[0] < 0)
    positive = bool(keys[-1] >= 0)
    buckets_per_sign = size // 2 if negative and positive else size
    lowest = -buckets_per_sign if negative else 0
    floor = max((largest >> shift) - buckets_per_sign + 1, 0)
    buckets = np.maximum((magnitudes >> shift) - floor, 0)
    counts = np.bincount((np.where(keys < 0, ~buckets, buckets) - lowest).clip(0, size - 1), minlength=size)
    window = int(counts.max())
    starts = np.minimum(np.cumsum(counts) - counts, len(keys) - window)
    return BucketIndex(shift, floor, lowest, lowest + size - 1, starts), window
