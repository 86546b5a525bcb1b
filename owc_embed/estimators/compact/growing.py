"""Grows one tree on binned rows, level by level, keeping the splits with the highest minimum gain on their path."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class TreeGrowthConfig:
    splits: int
    depth: int
    min_weight: float  # of a leaf
    penalty: float  # L2 penalty: added to each leaf's weight, it shrinks the leaf's value
    column_fraction: float = 1.0  # of the columns, sampled for each split
    random_thresholds: bool = False  # one random threshold per column, as in extra trees


class Splits(NamedTuple):
    """Parents come first. A row goes left if its code in `column` is at most `edge`."""

    parent: NDArray[np.intp]  # −1 for the root
    side: NDArray[np.intp]  # of its parent: 0 is left
    column: NDArray[np.intp]
    edge: NDArray[np.intp]
    gain: NDArray[np.float64]

    def select(self, kept: NDArray[np.bool_]) -> Splits:
        indices = np.append(np.cumsum(kept) - 1, -1)
        return Splits(indices[self.parent[kept]], self.side[kept], self.column[kept], self.edge[kept], self.gain[kept])


def grow_tree(
    codes: NDArray[np.uint16], sums: NDArray[np.float64], growth: TreeGrowthConfig, rng: np.random.Generator
) -> Splits:
    """`sums` is (1 + outputs, rows): each row's weight, then its weighted targets."""
    column_count = codes.shape[1]
    bin_count = max(int(codes.max()) + 1, 2)
    starts = np.arange(column_count) * bin_count
    flat = codes.ravel()

    def compute_histograms(rows: NDArray[np.intp], nodes: NDArray[np.intp], node_count: int) -> NDArray[np.float64]:
        cells = (nodes * (column_count * bin_count))[:, None] + starts
        cells += codes.take(rows, axis=0)
        size = node_count * column_count * bin_count
        totals = [np.bincount(cells.ravel(), values.take(rows).repeat(column_count), size) for values in sums]
        return np.reshape(totals, (len(sums), node_count, column_count, bin_count)).cumsum(axis=3)

    rows = np.arange(len(codes))
    nodes = np.zeros(len(codes), np.intp)
    cumulative = compute_histograms(rows, nodes, 1)
    parent = np.array([-1])
    side = np.array([0])
    ceiling = np.array([np.inf])
    levels = []
    ranks = np.empty(0)
    for depth in range(1, growth.depth + 1):
        column, edge, gain = _find_best_splits(cumulative, growth, rng)
        # A split requires its ancestors, so its rank is the minimum gain on its path. Ties go to the shallower split.
        rank = np.minimum(gain, ceiling)
        existing_ranks = np.sort(ranks)[::-1]
        order = np.argsort(-rank, kind="stable")
        positions = np.arange(len(order)) + np.searchsorted(-existing_ranks, -rank[order], side="right")
        selected = np.sort(order[(positions < growth.splits) & (rank[order] > 0)])
        indices = len(ranks) + np.arange(len(selected))
        column = column[selected]
        edge = edge[selected]
        levels.append((parent[selected], side[selected], column, edge, gain[selected]))
        ranks = np.append(ranks, rank[selected])
        if not len(selected) or depth == growth.depth:
            break

        renumbered = np.full(len(gain), -1)
        renumbered[selected] = np.arange(len(selected))
        nodes = renumbered.take(nodes)
        if len(selected) < len(gain):
            active = np.flatnonzero(nodes >= 0)
            rows = rows.take(active)
            nodes = nodes.take(active)
        # Only the child with less weight gets a histogram; the other's is the parent's minus that one.
        light = (2 * cumulative[0, selected, column, edge] > cumulative[0, selected, 0, -1]).astype(np.intp)
        is_heavy = (flat.take(rows * column_count + column.take(nodes)) > edge.take(nodes)) != light.take(nodes)
        counted = np.flatnonzero(~is_heavy)
        lighter = compute_histograms(rows.take(counted), nodes.take(counted), len(selected))
        cumulative = np.concatenate([lighter, cumulative[:, selected] - lighter], axis=1)
        nodes += is_heavy * len(selected)
        parent = np.tile(indices, 2)
        side = np.append(light, 1 - light)
        ceiling = np.tile(rank[selected], 2)
    kept = np.zeros(len(ranks), bool)
    kept[np.argsort(-ranks, kind="stable")[: growth.splits]] = True
    return Splits(*map(np.concatenate, zip(*levels, strict=True))).select(kept)


def _find_best_splits(
    cumulative: NDArray[np.float64], growth: TreeGrowthConfig, rng: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]]:
    """Returns each node's best column, edge and gain. `cumulative` holds the sums of the rows up to each edge."""
    node_totals = cumulative[:, :, :1, -1:]
    smaller_weight = np.minimum(cumulative[0], node_totals[0] - cumulative[0])
    is_valid = smaller_weight >= growth.min_weight
    node_count, column_count, bin_count = is_valid.shape
    if growth.column_fraction < 1:
        draws = rng.random((node_count, column_count)) * is_valid.any(axis=2)
        cutoff = np.sort(draws)[:, -max(round(growth.column_fraction * column_count), 1)]
        is_valid &= (draws >= cutoff[:, None])[:, :, None]
    if growth.random_thresholds:  # a column's valid edges are contiguous
        drawn = is_valid.argmax(axis=2) + (rng.random((node_count, column_count)) * is_valid.sum(axis=2)).astype(
            np.intp
        )
        is_valid &= np.arange(bin_count) == drawn[:, :, None]

    cells = np.flatnonzero(is_valid)
    left = cumulative.reshape(len(cumulative), -1).take(cells, axis=1)
    total = node_totals[:, :, 0, 0]
    right = total.take(cells // (column_count * bin_count), axis=1) - left

    def compute_score(sums: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(np.einsum("ij,ij->j", sums[1:], sums[1:]) / (sums[0] + growth.penalty))

    scores = np.zeros((node_count, column_count * bin_count))
    scores.ravel()[cells] = compute_score(left) + compute_score(right)
    best = scores.argmax(axis=1)
    gain = scores[np.arange(node_count), best] - compute_score(total) * (1 + 1e-9)
    return best // bin_count, best % bin_count, gain
