"""Assigns a code to each test of a packed forest, so that one table lookup and one compare evaluate it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from owc_embed.ir.ranked import Feature, RankTest

MAX_BLOCKS_PER_SLOT = 4  # on average; each block costs RAM, and cycles to fill it


@dataclass(frozen=True)
class Slots:
    """A feature has one slot, a run of codes with one for each edge, if NaN is equivalent to one rank in all its tests.

    Otherwise it has two: NaN is lowest in the first and highest in the second. Slots are padded to whole blocks.
    """

    features: tuple[Feature, ...]
    nan_ranks: tuple[int | None, ...]
    block_bits: int

    @staticmethod
    def list_candidates(features: tuple[Feature, ...], tests: Sequence[RankTest]) -> list[Slots]:
        """Returns the slot layouts to consider for `tests`, in order of decreasing block size."""
        lowest = [0] * len(features)
        highest = [feature.rank_count for feature in features]
        for feature, (edge, *more), missing_left in tests:
            if more:
                continue
            if missing_left:
                highest[feature] = min(highest[feature], edge)
            else:
                lowest[feature] = max(lowest[feature], edge + 1)
        nan_ranks = tuple(low if low <= high else None for low, high in zip(lowest, highest, strict=True))
        widest = max(len(feature.cuts) for feature in features).bit_length()
        options = [Slots(features, nan_ranks, bits) for bits in range(widest, -1, -1)]
        return [slots for slots in options if slots.block_count <= MAX_BLOCKS_PER_SLOT * options[0].block_count]

    def _count_blocks(self, feature: int) -> int:
        return (len(self.features[feature].cuts) >> self.block_bits) + 1

    @cached_property
    def _first_blocks(self) -> list[int]:
        sizes = (self._count_blocks(index) * (2 if rank is None else 1) for index, rank in enumerate(self.nan_ranks))
        return list(accumulate(sizes, initial=0))

    @property
    def block_count(self) -> int:
        return self._first_blocks[-1]

    @property
    def code_count(self) -> int:
        return self.block_count << self.block_bits

    def list_slots(self, feature: int) -> list[tuple[range, int]]:
        """Returns the blocks of each slot of `feature`, and the rank that NaN has in it."""
        nan_rank = self.nan_ranks[feature]
        nan_ranks = (0, self.features[feature].rank_count) if nan_rank is None else (nan_rank,)
        size = self._count_blocks(feature)
        starts = range(self._first_blocks[feature], self._first_blocks[feature + 1], size)
        return [(range(start, start + size), rank) for start, rank in zip(starts, nan_ranks, strict=True)]

    def encode_test(self, test: RankTest) -> int:
        block = self._first_blocks[test.feature]
        if self.nan_ranks[test.feature] is None and not test.missing_left:
            block += self._count_blocks(test.feature)
        return (block << self.block_bits) + test.edges[0]
