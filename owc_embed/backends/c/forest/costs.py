"""The cost model of the speed goal: which inputs to rank, and whether tables beat branches on a part's flash."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from owc_embed.backends.c.forest.search import RankSearch
from owc_embed.cpus import Cpu
from owc_embed.ir.ranked import RankedForest

_FLASH_WEIGHT = 0.25  # 4% more flash must save 1% of the cycles
_SKIPPED_ROOT_FRACTION = 0.5  # of the roots that test the same input as another tree's root
_RANKED_SPLIT_BYTES = 14  # with a leaf, and its share of jumps and thresholds
_DIRECT_EXTRA_BYTES = 12
_PACKED_SPLIT_BYTES = 6  # with a leaf, and its share of thresholds
_SEARCH_BYTES = 48  # of code and index that one search reads, without its steps
_SEARCH_STEP_BYTES = 12
_CACHE_EFFICIENCY = 0.7  # the fraction of the cached bytes that belong to the splits that loaded them


@dataclass(frozen=True)
class _CycleCosts:
    """Mean cycles without wait states. Those of compares exclude the taken branches."""

    ranking_overhead: float  # once, if any input is ranked
    search: float  # for each ranked input: load, key, NaN test and store
    search_step: float
    register_count: int  # the ranks that stay in registers
    register_compare: float
    memory_compare: float
    direct_compare: float
    nan_test: float
    packed_input: float
    packed_tree: float
    packed_split: float


_COSTS = {
    "thumb2": _CycleCosts(10, 12, 5, 7, 2, 4, 5, 2, 50, 25, 10),
    "thumb1": _CycleCosts(16, 20, 7, 4, 2, 4, 6, 4, 80, 65, 12),
    "rv32": _CycleCosts(10, 12, 5, 20, 2, 4, 5, 2, 60, 50, 14),
}


@dataclass(frozen=True)
class _Splits:
    """All splits of a forest."""

    features: NDArray[np.int64]
    compare_counts: NDArray[np.int64]  # in the code
    visits: NDArray[np.float64]  # the compares that a row runs, on average
    nan_tests: NDArray[np.float64]  # the same for the NaN test of a direct compare


def get_rank_register_count(cpu: Cpu) -> int:
    return _get_costs(cpu).register_count


def select_ranked_features(ranked: RankedForest, searches: list[RankSearch], cpu: Cpu) -> list[int]:
    """Returns the features whose search costs less than it saves at their splits, and those with a set guard."""
    costs = _get_costs(cpu)
    splits = _collect_splits(ranked)
    visits, nan_tests, compare_counts = (
        np.bincount(splits.features, weights, len(searches)).astype(np.float64)
        for weights in (splits.visits, splits.nan_tests, splits.compare_counts)
    )
    for guard in ranked.guards:
        if not guard.missing_left:  # one load and test reject NaN, so the splits need no test
            nan_tests[guard.feature] = 2
    stall = _estimate_stall_per_byte(splits, _RANKED_SPLIT_BYTES, cpu)
    step_counts = np.array([search.step_count for search in searches])
    direct_cycles = visits * (costs.direct_compare + stall * _DIRECT_EXTRA_BYTES) + nan_tests * costs.nan_test
    search_bytes = _SEARCH_BYTES + _SEARCH_STEP_BYTES * step_counts
    search_cycles = costs.search + costs.search_step * step_counts + stall * search_bytes
    total_cycles = np.minimum(direct_cycles, search_cycles + visits * costs.register_compare).sum()
    cycles_per_byte = _FLASH_WEIGHT * total_cycles / max(compare_counts.sum() * _RANKED_SPLIT_BYTES, 1)
    savings = direct_cycles + cycles_per_byte * _DIRECT_EXTRA_BYTES * compare_counts - search_cycles

    required = {guard.feature for guard in ranked.guards if guard.is_set}
    selected = set(required)
    total_saving = 0.0
    for feature in np.argsort(-visits, kind="stable").tolist():
        compare = costs.register_compare if len(selected) < costs.register_count else costs.memory_compare
        if (saving := savings[feature] - visits[feature] * compare) > 0:
            selected.add(feature)
            total_saving += saving
    return sorted(selected) if required or total_saving > costs.ranking_overhead else []


def is_packed_faster(ranked: RankedForest, cpu: Cpu) -> bool:
    """Tables take more instructions than branches, but can miss a flash cache so much less often that they win."""
    if not cpu.flash_model or sum(bool(tree.tests) for tree in ranked.trees) == 1:  # see tabulate_outputs
        return False
    costs = _get_costs(cpu)
    splits = _collect_splits(ranked)
    branch_stall, packed_stall = (
        _estimate_stall_per_byte(splits, size, cpu) * size for size in (_RANKED_SPLIT_BYTES, _PACKED_SPLIT_BYTES)
    )
    saving = splits.visits.sum() * (costs.direct_compare + branch_stall - costs.packed_split - packed_stall)
    return bool(saving > len(ranked.features) * costs.packed_input + len(ranked.trees) * costs.packed_tree)


def _get_costs(cpu: Cpu) -> _CycleCosts:
    return _COSTS.get(cpu.isa, _COSTS["rv32"])


def _collect_splits(ranked: RankedForest) -> _Splits:
    rows = []
    root_features = set[int]()
    for tree in ranked.trees:
        fractions = tree.compute_visit_fractions()
        for node, test in enumerate(tree.tests):
            weight = 1 - _SKIPPED_ROOT_FRACTION if node == 0 and test.feature in root_features else 1
            side_without_nan = tree.right[node] if test.missing_left else tree.left[node]
            visits = weight * fractions[node] * len(test.edges).bit_length()
            rows.append((test.feature, len(test.edges), visits, weight * fractions[side_without_nan]))
        root_features.update(test.feature for test in tree.tests[:1])
    features, compare_counts, visit_counts, nan_tests = np.array(rows, np.float64).reshape(-1, 4).T
    return _Splits(features.astype(np.int64), compare_counts.astype(np.int64), visit_counts, nan_tests)


def _estimate_stall_per_byte(splits: _Splits, split_bytes: int, cpu: Cpu) -> float:
    """Returns the mean stall cycles of a byte that the trees read, once the cache is warm.

    In Che's approximation, an LRU cache holds what the last T rows read, for the T at which that fills it.
    """
    flash = cpu.flash_model
    if not flash or not splits.visits.any():
        return 0.0
    cache = flash.instruction_cache
    capacity = _CACHE_EFFICIENCY * cache.set_count * cache.way_count * flash.line_bytes
    log_absences = np.log1p(-splits.visits.clip(max=0.999))  # of a split from one row's path
    miss_probabilities = np.ones(len(log_absences))
    for row_count in np.geomspace(1, 1e4, 60):
        uncached = np.exp(np.maximum(log_absences * row_count, -30))
        if split_bytes * splits.compare_counts @ (1 - uncached) > capacity:
            break
        miss_probabilities = uncached
    return float(np.average(miss_probabilities, weights=splits.visits)) * flash.miss_cycles / flash.line_bytes
