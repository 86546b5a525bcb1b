"""Tree ensembles whose splits test preprocessed features, as in the source library, and not raw inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from owc_embed.common.errors import OwcError
from owc_embed.importers.tracing.features import Feature
from owc_embed.ir.forest import LinkFunction


@dataclass(frozen=True)
class FeatureTree:
    """Indexed like the IR's Tree. A split routes left if `feature <= threshold`, or if `feature` is in `categories`."""

    feature: NDArray[np.intp]
    threshold: NDArray[np.float64]
    categories: Mapping[int, NDArray[np.intp]]
    missing_left: NDArray[np.bool_]
    left: NDArray[np.int32]
    right: NDArray[np.int32]
    left_fraction: NDArray[np.float32]
    values: NDArray[np.float64]
    first_margin: int

    @property
    def margins(self) -> slice:
        return slice(self.first_margin, self.first_margin + self.values.shape[1])


@dataclass(frozen=True)
class NodeArrays:
    """A tree as arrays indexed by node, in any order with the root first. `left` is negative at a leaf."""

    left: NDArray
    right: NDArray
    feature: NDArray
    threshold: NDArray
    missing_left: NDArray
    weight: NDArray  # total weight of the training rows that reached the node
    values: NDArray  # (nodes, width)
    categories: Mapping[int, NDArray[np.intp]] = field(default_factory=dict)

    def build_tree(self, feature_count: int, first_margin: int = 0) -> FeatureTree:
        """Validate and convert the tree.

        The libraries do not check indices, and read out of bounds on a corrupt tree.
        """
        order = self._sort_breadth_first()
        splits = order[self.left[order] >= 0]
        leaves = order[self.left[order] < 0]
        feature = self.feature[splits].astype(np.intp)
        if ((feature < 0) | (feature >= feature_count)).any():
            raise OwcError("The model is corrupt: a split tests a column that does not exist.")
        if not np.isfinite(self.values[leaves]).all():
            raise OwcError("The model has a leaf that is NaN or infinite. Check the targets, and fit again.")
        child_references = np.full(len(self.left), -1, np.int32)
        child_references[splits] = np.arange(len(splits))
        child_references[leaves] = ~np.arange(len(leaves))
        left = self.left[splits]
        right = self.right[splits]
        total = self.weight[left] + self.weight[right]
        left_fraction = np.divide(self.weight[left], total, out=np.full(len(splits), 0.5), where=total > 0)
        return FeatureTree(
            feature,
            self.threshold[splits].astype(np.float64),
            {
                int(child_references[node]): members
                for node, members in self.categories.items()
                if child_references[node] >= 0
            },
            self.missing_left[splits].astype(bool),
            child_references[left],
            child_references[right],
            left_fraction.clip(0, 1).astype(np.float32),
            self.values[leaves].astype(np.float64),
            first_margin,
        )

    def _sort_breadth_first(self) -> NDArray[np.intp]:
        node_count = len(self.left)
        arrays = (self.right, self.feature, self.threshold, self.missing_left, self.weight, self.values)
        if not node_count or any(len(array) != node_count for array in arrays):
            raise OwcError("The model is corrupt: the arrays of a tree differ in length.")
        levels = [np.zeros(1, np.intp)]
        visited_count = 1
        while len(splits := levels[-1][self.left[levels[-1]] >= 0]):
            children = np.concatenate([self.left[splits], self.right[splits]]).astype(np.intp)
            visited_count += len(children)
            if visited_count > node_count or children.min() < 1 or children.max() >= node_count:
                raise OwcError("The model is corrupt: its nodes do not form a tree.")
            levels.append(children)
        return np.concatenate(levels)


@dataclass(frozen=True)
class Ensemble:
    features: Sequence[Feature]
    trees: Sequence[FeatureTree]
    base: NDArray[np.float64]
    link: LinkFunction
    source_name: str
    classes: Sequence[Any] | None = None
    label_is_argmax: bool = True  # whether the library defines its label as the argmax of its probabilities
    rounding_error_bound: float = 0.0

    def rescale_margins(self, factor: ArrayLike, shift: ArrayLike = 0.0) -> Ensemble:
        """Return the ensemble whose margins are margin × `factor` + `shift`."""
        factors = np.broadcast_to(np.asarray(factor, np.float64), self.base.shape)
        shifts = np.asarray(shift, np.float64)
        trees = [replace(tree, values=tree.values * factors[tree.margins]) for tree in self.trees]
        # A source model that sums in float32 also adds `shift` in float32.
        error_bound = (
            self.rounding_error_bound
            and self.rounding_error_bound * np.abs(factors).max() + np.abs(shifts).max() * 2.0**-23
        )
        return replace(self, trees=trees, base=self.base * factors + shifts, rounding_error_bound=float(error_bound))

    def expand_to_two_classes(self) -> Ensemble:
        """Convert a single margin, the log-odds of the second class, to a softmax over two classes."""
        trees = [replace(tree, first_margin=1) for tree in self.trees]
        return replace(self, trees=trees, base=np.array([0.0, *self.base]), link=LinkFunction("softmax"))

    def compute_margin_bounds(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return a lower and an upper bound on each margin."""
        low = self.base.copy()
        high = self.base.copy()
        for tree in self.trees:
            low[tree.margins] += tree.values.min(axis=0)
            high[tree.margins] += tree.values.max(axis=0)
        return low, high


def compute_summation_error_bound(trees: Sequence[FeatureTree], base: NDArray[np.float64]) -> float:
    """Return a bound on the error of summing `base` and `trees` in float32.

    Each tree adds up to 1 ULP of the largest partial sum: half for the addition, and half for dart's weight.
    """
    largest = np.abs(base)
    total = largest.copy()
    for tree in trees:
        largest[tree.margins] += np.abs(tree.values).max(axis=0)
        total[tree.margins] += largest[tree.margins]
    return float(total.max()) * 2.0**-23


def decode_bitset(words: NDArray) -> NDArray[np.intp]:
    """Return the indices of the set bits in the 32-bit `words`."""
    return np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))


def truncate_category_codes(feature: Feature, trees: Sequence[FeatureTree], index: int) -> Feature:
    """Truncate `feature` towards zero. A result that no split on feature `index` lists becomes −1; NaN stays NaN."""
    category_sets = [
        codes for tree in trees for split, codes in tree.categories.items() if tree.feature[split] == index
    ]
    if not category_sets:
        return feature
    codes = np.unique(np.concatenate(category_sets))
    return feature.compose(
        lambda values: np.where(np.isin(np.trunc(values), codes) | np.isnan(values), np.trunc(values), -1),
        np.concatenate([[-1], codes, codes + 1]),
    )
