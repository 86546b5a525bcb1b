"""The record format of a packed forest, and the search for the field widths that minimise its size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.forest.leaves import LeafTree
from owc_embed.backends.c.forest.slots import Slots

INNER, FAR, LEAF_PAIR, LEAF = range(4)
MAX_TOP_DEPTH = 10


@dataclass(frozen=True)
class RecordFormat:
    """A record starts with a head. An even head is an inner split; an odd one holds a tag above its lowest bit."""

    slots: Slots
    head_bytes: int
    skip_bytes: int  # after an inner head; with none, the skip is in the head's spare bits
    far_codes: int  # 0 if no record is far
    far_bytes: int
    leaf_pair_bytes: int  # 0 if no record is a leaf pair
    leaf_pair_tag_bits: int  # bits of a leaf pair's values that are stored in its tag
    leaf_pair_left_bits: int
    leaf_bytes: int  # after the head of a leaf too large for its tag

    @property
    def tag_count(self) -> int:
        return 1 << (8 * self.head_bytes - 1)

    @property
    def spare_bits(self) -> int:
        """The bits below the code in an inner head. The code field must also hold `code_count`."""
        return 8 * self.head_bytes - 1 - self.slots.code_count.bit_length()

    @property
    def max_skip(self) -> int:
        return (1 << (8 * self.skip_bytes or self.spare_bits)) - 1

    @property
    def leaf_pair_delta_bits(self) -> int:
        return 8 * self.leaf_pair_bytes + self.leaf_pair_tag_bits - self.leaf_pair_left_bits

    @property
    def first_far_tag(self) -> int:
        return self.slots.code_count << self.leaf_pair_tag_bits if self.leaf_pair_bytes else 0

    @property
    def first_leaf_tag(self) -> int:
        return self.first_far_tag + self.far_codes

    @property
    def small_leaves(self) -> int:
        """The number of leaf values that fit in the tag. The last tag marks a larger value."""
        return self.tag_count - 1 - self.first_leaf_tag

    def encode_inner_head(self, code: int) -> int:
        return code << (self.spare_bits + 1)

    def encode_inner(self, code: int, skip: int) -> bytes:
        skip_shift = 8 * self.head_bytes if self.skip_bytes else 1
        return (self.encode_inner_head(code) | skip << skip_shift).to_bytes(self.head_bytes + self.skip_bytes, "little")

    def encode_far(self, code: int, skip: int) -> bytes:
        return self._encode_tagged(self.first_far_tag + code, skip, self.far_bytes)

    def encode_leaf_pair(self, code: int, left: int, right: int) -> bytes:
        values = (right - left + (1 << (self.leaf_pair_delta_bits - 1))) << self.leaf_pair_left_bits | left
        payload, in_tag = divmod(values, 1 << self.leaf_pair_tag_bits)
        return self._encode_tagged(code << self.leaf_pair_tag_bits | in_tag, payload, self.leaf_pair_bytes)

    def encode_leaf(self, value: int) -> bytes:
        if value < self.small_leaves:
            return self._encode_tagged(self.first_leaf_tag + value, 0, 0)
        return self._encode_tagged(self.tag_count - 1, value, self.leaf_bytes)

    def _encode_tagged(self, tag: int, payload: int, size: int) -> bytes:
        return (tag << 1 | 1).to_bytes(self.head_bytes, "little") + payload.to_bytes(size, "little")


@dataclass(frozen=True)
class PackedLayout:
    format: RecordFormat
    top_depth: int
    size: int  # bytes of all tables except the thresholds
    large_leaves: bool


class NodeArrays:
    """All splits of a forest in flat arrays. A child `c < 0` is `leaves[~c]`."""

    def __init__(self, trees: Sequence[LeafTree]) -> None:
        self.tree_count = len(trees)
        self.root_indices = np.cumsum([0, *(len(tree.shape.tests) for tree in trees)])[:-1].tolist()
        self.leaves = np.concatenate([tree.values[:, 0] for tree in trees])
        children = [np.array([tree.shape.left, tree.shape.right]) for tree in trees]
        self.left, self.right = np.concatenate(
            [
                np.where(c < 0, c - first - n, c + first)
                for n, (c, first) in enumerate(zip(children, self.root_indices, strict=True))
            ],
            axis=1,
        )
        self.is_set = np.array([test.is_set for tree in trees for test in tree.shape.tests])
        self.levels = [np.array(self.root_indices)]
        while len(below := self._get_child_splits(self.levels[-1])):
            self.levels.append(below)
        self._terminal_splits = np.flatnonzero((self.left < 0) & (self.right < 0) & ~self.is_set)
        self._terminal_leaves = (
            self.leaves[~self.left[self._terminal_splits]],
            self.leaves[~self.right[self._terminal_splits]],
        )

    def _get_child_splits(self, splits: NDArray[np.int64]) -> NDArray[np.int64]:
        children = np.concatenate([self.left[splits], self.right[splits]])
        return children[children >= 0]

    def find_leaf_pairs(self, layout: RecordFormat) -> NDArray[np.int64]:
        if not layout.leaf_pair_bytes:
            return self._terminal_splits[:0]
        left, right = self._terminal_leaves
        half = 1 << (layout.leaf_pair_delta_bits - 1)
        return self._terminal_splits[
            (left >> layout.leaf_pair_left_bits == 0) & (-half <= right - left) & (right - left < half)
        ]

    def compute_leaf_sizes(self, layout: RecordFormat) -> NDArray[np.int64]:
        return layout.head_bytes + layout.leaf_bytes * (self.leaves >= layout.small_leaves)

    def compute_bottom_size(self, layout: RecordFormat) -> int:
        """Returns the bytes of all leaves and leaf pairs, minus the inner records that the pairs replace."""
        leaf_sizes = self.compute_leaf_sizes(layout)
        leaf_pairs = self.find_leaf_pairs(layout)
        replaced = leaf_sizes[~self.left[leaf_pairs]] + leaf_sizes[~self.right[leaf_pairs]] + layout.skip_bytes
        return int(leaf_sizes.sum() + (layout.leaf_pair_bytes - replaced).sum())

    def measure_subtrees(self, layout: RecordFormat) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Returns each split's record kind, and the subtree size in bytes at each child index."""
        kinds = np.full(len(self.left), INNER)
        kinds[self.find_leaf_pairs(layout)] = LEAF_PAIR
        sizes = np.concatenate([np.zeros(len(self.left), np.int64), self.compute_leaf_sizes(layout)[::-1]])
        for level in reversed(self.levels):
            left = sizes[self.left[level]]
            right = sizes[self.right[level]]
            is_leaf_pair = kinds[level] == LEAF_PAIR
            far = ~is_leaf_pair & (self.is_set[level] | (left > layout.max_skip))
            kinds[level[far]] = FAR
            inner = left + right + np.where(far, layout.far_bytes, layout.skip_bytes)
            sizes[level] = layout.head_bytes + np.where(is_leaf_pair, layout.leaf_pair_bytes, inner)
        return kinds, sizes

    def compute_kinds_and_skips(self, layout: RecordFormat) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        kinds, sizes = self.measure_subtrees(layout)
        return kinds, sizes[self.left]

    def iterate_stream_roots(self) -> Iterator[NDArray[np.int64]]:
        """Yields the roots of the subtrees that stay in the stream for a top depth of 0, 1, 2 and so on."""
        roots = self.levels[0]
        for _ in range(min(len(self.levels), MAX_TOP_DEPTH) + 1):
            yield roots
            is_expanded = (roots >= 0) & ~self.is_set[roots.clip(min=0)]
            roots = np.concatenate([roots[~is_expanded], self.left[roots[is_expanded]], self.right[roots[is_expanded]]])


def select_layout(
    nodes: NodeArrays, choices: Sequence[Slots], set_count: int, flash_overhead_fraction: float
) -> PackedLayout:
    """Returns the layout with the deepest top within the size limit: a top level takes half the cycles of another."""
    plans = [
        plan for layout in _enumerate_formats(nodes, choices, set_count) for plan in _enumerate_layouts(nodes, layout)
    ]
    limit = min(plan.size for plan in plans) * (1 + flash_overhead_fraction)
    return min((plan for plan in plans if plan.size <= limit), key=lambda plan: (-plan.top_depth, plan.size))


def _enumerate_formats(nodes: NodeArrays, choices: Sequence[Slots], set_count: int) -> Iterator[RecordFormat]:
    largest = int(nodes.leaves.max())
    leaf_bytes = max(_count_bytes(largest), 1)
    for slots, skip_bytes, has_far in product(choices, (1, 0), (True,) if set_count else (False, True)):
        far_codes = slots.code_count + set_count if has_far else 0
        shortest = max(2, _count_bytes(2 * (slots.code_count + set_count + 1)))
        for head_bytes in range(shortest, min(shortest + (shortest > 2), 4) + 1):
            base_format = RecordFormat(slots, head_bytes, skip_bytes, far_codes, 4, 0, 0, 0, leaf_bytes)
            layouts = [
                layout for layout in _enumerate_leaf_pair_formats(base_format, largest) if layout.small_leaves >= 0
            ]
            yield min(layouts, key=nodes.compute_bottom_size)


def _enumerate_leaf_pair_formats(base_format: RecordFormat, largest: int) -> Iterator[RecordFormat]:
    yield base_format
    widest = max(largest.bit_length(), 1)
    fits_leaves = max((base_format.small_leaves - largest - 1) // base_format.slots.code_count, 1).bit_length() - 1
    for size, tag_bits, left_bits in product((1, 2, 3, 4), {0, fits_leaves}, {widest, max(widest - 1, 1)}):
        tag_bits = min(tag_bits, 32 - 8 * size)
        if left_bits < 8 * size + tag_bits:
            yield replace(base_format, leaf_pair_bytes=size, leaf_pair_tag_bits=tag_bits, leaf_pair_left_bits=left_bits)


def _enumerate_layouts(nodes: NodeArrays, layout: RecordFormat) -> Iterator[PackedLayout]:
    _, sizes = nodes.measure_subtrees(layout)
    layout = replace(layout, far_bytes=max(_count_bytes(int(sizes[nodes.left].max())), 1))
    kinds, sizes = nodes.measure_subtrees(layout)
    far_count_in_stream = int(np.count_nonzero(kinds == FAR))
    large_leaves = bool(nodes.leaves.max() >= layout.small_leaves)
    for depth, roots in enumerate(nodes.iterate_stream_roots()):
        if layout.far_codes or not far_count_in_stream:
            stream = int(sizes[roots].sum())
            entry_bytes = 2 if stream < 1 << 16 else 4
            head_bytes = 2 if layout.head_bytes == 2 else 4
            top = nodes.tree_count * ((entry_bytes + head_bytes) * (1 << depth) - head_bytes)
            yield PackedLayout(layout, depth, stream + top, large_leaves)
        far_count_in_stream -= int(np.count_nonzero(kinds[roots[roots >= 0]] == FAR))


def _count_bytes(value: int) -> int:
    return -(-value.bit_length() // 8)
