"""The node structure of a tree, for vectorised traversal."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from owc_embed.estimators.compact.growing import Splits


@dataclass(frozen=True)
class TreeStructure:
    """With n splits, nodes 0 to n − 1 are the splits, parents first, and nodes n to 2n the leaves."""

    column: NDArray[np.intp]
    edge: NDArray[np.intp]
    children: NDArray[np.intp]  # (splits, 2)
    depths: NDArray[np.intp]  # of the leaves

    @staticmethod
    def from_splits(splits: Splits) -> TreeStructure:
        n = len(splits.parent)
        children = np.full((n, 2), -1)
        children[splits.parent[1:], splits.side[1:]] = np.arange(1, n)
        children[children < 0] = np.arange(n, 2 * n + 1)[: 2 * n]
        depths = [0] * (2 * n + 1)
        for split, (left, right) in enumerate(children.tolist()):
            depths[left] = depths[right] = depths[split] + 1
        return TreeStructure(splits.column, splits.edge, children, np.array(depths[n:]))

    def find_leaves(self, codes: NDArray[np.uint16]) -> NDArray[np.intp]:
        """Returns the index of the leaf that each row of `codes` reaches."""
        n = len(self.column)
        leaf_padding = np.zeros(n + 1, np.intp)  # a leaf leads to itself
        column = np.append(self.column, leaf_padding)
        edge = np.append(self.edge, leaf_padding).astype(np.uint16)
        successors = np.append(self.children, np.arange(n, 2 * n + 1).repeat(2))
        flat = codes.ravel()
        starts = np.arange(len(codes)) * codes.shape[1]
        nodes = np.zeros(len(codes), np.intp)
        for _ in range(self.depths.max()):
            nodes = successors.take(2 * nodes + (flat.take(starts + column.take(nodes)) > edge.take(nodes)))
        return nodes - n

    def compute_left_fractions(self, leaf_counts: NDArray[np.intp]) -> NDArray[np.float32]:
        n = len(self.column)
        counts = [0] * n + leaf_counts.tolist()
        for split, (left, right) in reversed(list(enumerate(self.children.tolist()))):
            counts[split] = counts[left] + counts[right]
        totals = np.array(counts)
        return np.asarray(totals[self.children[:, 0]] / totals[:n], np.float32)
