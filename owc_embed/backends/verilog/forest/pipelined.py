"""Evaluates all trees in parallel: one stage for the tests, one for the paths, then lookup tables and an adder tree."""

from collections.abc import Sequence
from functools import cache, reduce
from operator import or_
from typing import NamedTuple

from amaranth.hdl import Cat, Const, Mux, Value

from owc_embed.backends.verilog.arithmetic import create_constant, lookup_unsigned
from owc_embed.backends.verilog.forest.lowering import KeyForest, KeyTest, KeyTree
from owc_embed.backends.verilog.logic import Expression, is_in_range
from owc_embed.backends.verilog.model_stream import ModelStream
from owc_embed.backends.verilog.pipeline import StagedValue
from owc_embed.common.errors import UnsupportedError, format_option

MAX_THRESHOLDS = 10_000
MAX_LEAF_VALUES = 30_000
MAX_DEPTH = 64
_LUT_INPUTS = 4
_ADDER_FAN_IN = 3


class _InputKey(NamedTuple):
    value: Expression
    is_missing: Expression  # None for an integer input
    stage: int


def build_pipelined_sums(forest: KeyForest, stream: ModelStream) -> list[StagedValue]:
    _check_limits(forest)
    builder = _TreeBuilder(forest, stream)
    terms: list[list[StagedValue]] = [[] for _ in forest.sum_maxima]
    for tree_index, tree in enumerate(forest.trees):
        with stream.logic.use_prefix(f"tree{tree_index}"):
            for sum_index, value in enumerate(builder.build_subtree(tree, tree.root), tree.first_sum):
                terms[sum_index].append(value)
    return [
        stream.pipeline.sum_weighted(f"sum{index}", ((value, 1) for value in values), fan_in=_ADDER_FAN_IN)
        for index, values in enumerate(terms)
    ]


def _check_limits(forest: KeyForest) -> None:
    tests = [test for tree in forest.trees for test in tree.tests]
    sizes = {
        "thresholds": (sum(max(len(test.thresholds), 1) for test in tests), MAX_THRESHOLDS),
        "leaf values": (sum(len(tree.leaves) * len(tree.leaves[0]) for tree in forest.trees), MAX_LEAF_VALUES),
        "levels": (max((max(tree.iter_leaf_depths()) for tree in forest.trees), default=0), MAX_DEPTH),
    }
    for quantity, (size, limit) in sizes.items():
        if size > limit:
            raise UnsupportedError(
                f"The forest has {size:,} {quantity}; the limit for a pipeline is {limit:,}. "
                f"Use {format_option('optimize', 'size')}, or train a smaller forest."
            )


class _TreeBuilder:
    """Caches keys, tests and partial comparisons, so that all trees share their logic."""

    def __init__(self, forest: KeyForest, stream: ModelStream) -> None:
        self._encoding = forest.encoding
        self._inputs = stream.inputs
        self._logic = stream.logic
        self._pipeline = stream.pipeline
        self._get_key = cache(self._build_key)
        self._get_test = cache(self._build_test)
        self._get_comparison = cache(self._build_comparison)

    def build_subtree(self, tree: KeyTree, root: int) -> list[StagedValue]:
        """Returns the values of the leaf selected below node `root`.

        Each group of four levels gives a four-bit path, so that each bit of a leaf value is one LUT.
        """
        levels: list[list[int]] = []
        frontier = [root]
        while len(levels) < _LUT_INPUTS and max(frontier) >= 0:
            levels.append(frontier)
            frontier = [child for node in frontier for child in (tree.children[node] if node >= 0 else (node, node))]
        tests = {node: self._get_test(tree.tests[node]) for level in levels for node in level if node >= 0}

        def compute_path(*outcomes: Expression) -> Expression:
            goes_right = dict(zip(tests, outcomes, strict=True))
            path_bits: list[Expression] = []
            for level in levels:
                path_bits.append(_select_by_path([goes_right.get(node) for node in level], path_bits))
            return Cat(*reversed(path_bits))

        path = self._pipeline.add_stage("path", 0, len(frontier) - 1, compute_path, *tests.values())
        subtrees = {index: self.build_subtree(tree, node) for index, node in enumerate(frontier) if node >= 0}
        return [
            self._select_leaf_value(
                path,
                [tree.leaves[~node][column] if node < 0 else 0 for node in frontier],
                {index: values[column] for index, values in subtrees.items() if values[column].high},
            )
            for column in range(len(tree.leaves[0]))
        ]

    def _select_leaf_value(self, path: StagedValue, table: list[int], subtrees: dict[int, StagedValue]) -> StagedValue:
        """Returns subtrees[path] if it exists, and otherwise table[path]."""
        high = max(table + [value.high for value in subtrees.values()])
        if not high:
            return create_constant(0)
        if not subtrees:
            return StagedValue(self._logic.add_wire(lookup_unsigned(table, path.value), "leaf"), path.stage, 0, high)

        def select_value(path_bits: Expression, *values: Expression) -> Expression:
            masked_values = (
                Mux(path_bits == Const(index, len(path_bits)), value, 0)
                for index, value in zip(subtrees, values, strict=True)
            )
            return reduce(or_, masked_values, lookup_unsigned(table, path_bits))

        return self._pipeline.add_stage("leaf", 0, high, select_value, path, *subtrees.values())

    def _build_key(self, input_index: int) -> _InputKey:
        word = self._inputs[input_index]
        key = self._encoding.compute_key(word)
        is_missing = self._encoding.is_missing(word)
        if is_missing is None:
            return _InputKey(key, None, 0)
        return _InputKey(
            self._logic.register(key, f"key{input_index}"), self._logic.register(is_missing, f"missing{input_index}"), 1
        )

    def _build_test(self, test: KeyTest) -> StagedValue:
        key = self._get_key(test.input_index)
        comparisons = Cat(
            self._get_comparison(test.input_index, 0, self._encoding.bits, threshold)
            for threshold in test.thresholds or [-1, -1]
        )
        goes_right = comparisons.xor() if len(comparisons) > 1 else comparisons
        if test.missing_right is not None:
            goes_right = goes_right | key.is_missing if test.missing_right else goes_right & ~key.is_missing
        return StagedValue(self._logic.register(goes_right, f"test_input{test.input_index}"), key.stage + 1, 0, 1)

    def _build_comparison(self, input_index: int, offset: int, width: int, threshold: int) -> Expression:
        """Returns key[offset : offset + width] > threshold.

        LUT logic is smaller than a carry chain, and thresholds with an equal upper or lower half share it.
        """
        if not 0 <= threshold < (1 << width) - 1:
            return Const(threshold < 0, 1)
        if width <= _LUT_INPUTS:
            key_bits = self._get_key(input_index).value[offset : offset + width]
            return is_in_range(key_bits, range(threshold + 1, 1 << width))
        lower_width = -(-width // (2 * _LUT_INPUTS)) * _LUT_INPUTS
        upper_threshold, lower_threshold = divmod(threshold, 1 << lower_width)
        upper_half = (input_index, offset + lower_width, width - lower_width)
        is_upper_greater = self._get_comparison(*upper_half, upper_threshold)
        is_upper_greater_or_equal = self._get_comparison(*upper_half, upper_threshold - 1)
        is_lower_greater = self._get_comparison(input_index, offset, lower_width, lower_threshold)
        return is_upper_greater | is_upper_greater_or_equal & is_lower_greater


def _select_by_path(choices: Sequence[Expression | None], path_bits: Sequence[Expression]) -> Expression:
    """Indexes `choices` with `path_bits`, most significant first. A choice of None is a don't-care."""
    if not path_bits:
        return choices[0]
    half = len(choices) // 2
    left = _select_by_path(choices[:half], path_bits[1:])
    right = _select_by_path(choices[half:], path_bits[1:])
    if left is None or right is None:
        return right if left is None else left
    return Value.cast(Mux(path_bits[0], right, left))
