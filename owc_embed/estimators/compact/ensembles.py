"""Boosted and averaged trees with integer leaves, so that an export adds no rounding error."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from owc_embed.estimators.compact.bins import build_columns, encode
from owc_embed.estimators.compact.growing import TreeGrowthConfig, grow_tree
from owc_embed.estimators.compact.pruning import prune_tree
from owc_embed.estimators.compact.structure import TreeStructure

_OVERGROWTH = 1.5  # ratio of grown splits to those that pruning keeps
_MAX_CELLS = 300_000  # limits the sample that determines a tree's splits; leaf values use all rows
_MAX_COMPONENTS = 3  # principal components of the residuals that determine the splits
_MAX_LOGIT_STEP = 4


@dataclass(frozen=True)
class EnsembleConfig:
    model: str  # boosting, forest, extra-trees or tree
    leaves: int
    depth: int = 12
    min_leaf: int = 3
    bins: int = 64  # per feature
    levels: int = 16  # leaf quantisation levels per standard deviation of the target
    learning_rate: float = 0.3  # for boosting only
    column_fraction: float = 1.0
    random_thresholds: bool = False


@dataclass(frozen=True)
class EnsembleTree:
    structure: TreeStructure
    values: NDArray[np.float64]  # (leaves, width), integers
    counts: NDArray[np.intp]  # of the training rows in each leaf


class Ensemble:
    """An ensemble that grows on demand. With n trees, margins = base + get_scales(n) × the sum of their leaves.

    A boosted classifier applies a softmax to its margins. With two classes, its trees add only to the second.
    """

    def __init__(
        self,
        config: EnsembleConfig,
        rows: NDArray[np.float32],
        targets: NDArray[np.float64],
        category_counts: Sequence[int | None],
        is_classifier: bool,
        seed: int,
    ) -> None:
        """A classifier's `targets` are one-hot. `category_counts` has None for each numeric column of `rows`."""
        self.config = config
        self.columns = build_columns(rows, category_counts, config.bins)
        self.is_boosted = config.model == "boosting"
        self.has_softmax = self.is_boosted and is_classifier
        self.first_margin = int(self.has_softmax and targets.shape[1] == 2)
        self.trees: list[EnsembleTree] = []
        self._codes = encode(self.columns, rows)
        self._targets = targets
        self._rng = np.random.default_rng(seed)
        self._has_probability_leaves = is_classifier and not self.is_boosted

        centre = self._targets.mean(axis=0)
        target_std = self._targets.std(axis=0)
        self._target_std = np.where((target_std > 0) & (not is_classifier), target_std, 1)
        if self._has_probability_leaves:
            self._scale = np.full(len(centre), 1 / config.levels)
            centre = 0 * centre
        else:
            mantissa, exponent = np.frexp(
                self._target_std * (config.learning_rate if self.is_boosted else 1) / config.levels
            )
            # A short mantissa makes its multiples exact in float32.
            self._scale = np.ldexp(np.rint(8 * mantissa) / 8, exponent)
        if self.has_softmax:
            logs = np.log(centre + 0.5 / len(rows))
            centre = logs - logs[0]
        self.base = np.rint(centre / self._scale) * self._scale
        self._margins = np.tile(self.base, (len(rows), 1))

    def get_scales(self, tree_count: int) -> NDArray[np.float64]:
        return self._scale if self.is_boosted else self._scale / tree_count

    def get_trees(self, tree_count: int) -> list[EnsembleTree]:
        while len(self.trees) < tree_count:
            self._add_tree()
        return self.trees[:tree_count]

    def iterate_stages(self, rows: NDArray[np.float32]) -> Iterator[tuple[NDArray[np.float64], int]]:
        """Yields, after each additional tree, the outputs for `rows` and the maximum number of splits that a row
        passes.
        """
        codes = encode(self.columns, rows)
        sums = np.zeros((len(rows), len(self.base)))
        comparisons = np.zeros(len(rows), np.intp)
        tree_count = 0
        while tree_count := tree_count + 1:
            tree = self.get_trees(tree_count)[-1]
            leaves = tree.structure.find_leaves(codes)
            sums[:, self.first_margin :] += tree.values[leaves]
            comparisons += tree.structure.depths[leaves]
            yield self._apply_link(self.base + sums * self.get_scales(tree_count)), int(comparisons.max())

    def _apply_link(self, margins: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(softmax(margins, axis=1)) if self.has_softmax else margins

    def _add_tree(self) -> None:
        config = self.config
        margin_columns = slice(self.first_margin, None)
        outputs = self._apply_link(self._margins)
        residuals = ((self._targets - outputs) / self._target_std)[:, margin_columns]
        curvature = (
            (outputs * (1 - outputs))[:, margin_columns] + 1e-6 if self.has_softmax else np.ones((len(residuals), 1))
        )
        penalty = config.min_leaf * (0.1 if self.has_softmax else 1.0) * self.is_boosted
        structure = self._grow_structure(residuals, curvature.mean(axis=1), penalty)

        leaves = structure.find_leaves(self._codes)
        leaf_count = len(structure.depths)
        totals, weights = (
            np.column_stack([np.bincount(leaves, column, leaf_count) for column in part.T])
            for part in (residuals, curvature)
        )
        means = totals / (weights + penalty)
        if self.has_softmax:
            means = means.clip(-_MAX_LOGIT_STEP, _MAX_LOGIT_STEP)
        values = (
            means * (self._target_std / self._scale)[margin_columns] * (config.learning_rate if self.is_boosted else 1)
        )
        # Rounding the cumulative sum keeps the class probabilities summing to 1.
        values = np.diff(np.rint(values.cumsum(axis=1)), prepend=0) if self._has_probability_leaves else np.rint(values)
        if self.is_boosted:  # later trees then compensate for the rounding
            self._margins[:, margin_columns] += (values * self._scale[margin_columns])[leaves]
        self.trees.append(EnsembleTree(structure, values + 0.0, np.bincount(leaves, minlength=leaf_count)))

    def _grow_structure(
        self, residuals: NDArray[np.float64], weights: NDArray[np.float64], penalty: float
    ) -> TreeStructure:
        config = self.config
        row_count, column_count = self._codes.shape
        if residuals.shape[1] > _MAX_COMPONENTS:
            residuals = residuals @ np.linalg.eigh(residuals.T @ residuals)[1][:, -_MAX_COMPONENTS:]
        row_fraction = 1.0 if config.random_thresholds or config.model == "tree" else 0.7
        size = min(round(row_fraction * row_count), max(_MAX_CELLS // column_count, 2000))
        rows = np.sort(self._rng.choice(row_count, size, replace=False, shuffle=False))
        growth = TreeGrowthConfig(
            int(_OVERGROWTH * (config.leaves - 1)),
            config.depth,
            (max(row_fraction * config.min_leaf, 1) - 0.01) * float(weights.mean()),
            penalty,
            config.column_fraction,
            config.random_thresholds,
        )
        grown = grow_tree(self._codes[rows], np.vstack([weights[rows], residuals[rows].T]), growth, self._rng)
        return TreeStructure.from_splits(prune_tree(grown, config.leaves - 1))
