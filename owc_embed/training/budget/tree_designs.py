"""The search space of tree ensembles: initial designs, and moves to neighbouring designs."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from owc_embed.estimators.compact.ensembles import EnsembleConfig
from owc_embed.training.budget.counts import Counts
from owc_embed.training.budget.trials import MAX_SPLITS, MAX_TREES
from owc_embed.training.dataset import Dataset

_TOTAL_LEARNING_RATE = 7  # learning rate times tree count; large enough for boosting to converge
_MIN_LEARNING_RATE = 0.03
_MAX_BINS = 1024
_MAX_LEVELS = 1024
_MAX_DEPTH = 32


@dataclass(frozen=True)
class TreeSpace:
    family: str
    data: Dataset
    is_within_budget: Callable[[Counts], bool]

    def list_initial_designs(self) -> list[EnsembleConfig]:
        if self.family == "boosting":
            sizes = [
                self._create_boosting_config(leaves)
                for leaves in (4, 16, 64, 256)
                if leaves <= max(len(self.data.rows) / 12, 4)
            ]
            sizes = [config for config in sizes if self._estimate_tree_count(config) > 1] or [
                self._create_boosting_config(2)
            ]
            return sizes + [replace(config, random_thresholds=True, min_leaf=1, depth=24) for config in sizes[-2:]]
        trees = 1 if self.family == "tree" else 6
        options = (self._create_config(round(1.3**power) + 1) for power in range(34, -1, -1))
        largest = next(
            (config for config in options if self._estimate_tree_count(config) >= trees), self._create_config(2)
        )
        if self.family == "tree":
            return [largest, self._create_config(largest.leaves // 6), self._create_config(2)]
        return [replace(largest, column_fraction=0.7 if self.family == "forest" else 1.0)]

    def list_moves(self, config: EnsembleConfig) -> Iterator[Mapping[str, float]]:
        """Yields changes of one hyperparameter each, the most promising first."""
        for factor in (2, 0.5):
            leaves = self._clamp_leaves(round(config.leaves * factor))
            tree_ratio = (self._estimate_tree_count(config) + 1) / (
                self._estimate_tree_count(replace(config, leaves=leaves)) + 1
            )
            yield {"leaves": leaves} | (
                {"learning_rate": _clamp_rate(config.learning_rate * tree_ratio**0.8)}
                if self.family == "boosting"
                else {}
            )
            yield {"bins": min(max(round(config.bins * factor**1.5), 2), _MAX_BINS)}
            if self.family == "boosting":
                yield {"learning_rate": _clamp_rate(config.learning_rate * factor**-0.5)}
            yield {"min_leaf": max(round(config.min_leaf * factor**-1.5), 1)}
        if self.family == "boosting":
            yield {"random_thresholds": not config.random_thresholds}
        if self.family != "tree":
            yield {"column_fraction": 0.6 if config.column_fraction == 1 else 1.0}
        yield {"levels": min(config.levels * 4, _MAX_LEVELS)}
        yield {"levels": max(config.levels // 2, 2)}
        if config.depth < config.leaves - 1:
            yield {"depth": min(round(config.depth * 1.5), _MAX_DEPTH)}
        yield {"depth": max(min(config.depth * 2 // 3, math.ceil(math.log2(config.leaves)) + 1), 1)}
        yield from ({"leaves": self._clamp_leaves(round(config.leaves * factor))} for factor in (1.2, 0.85))

    def _clamp_leaves(self, leaves: int) -> int:
        return max(min(leaves, len(self.data.rows) // 2, MAX_SPLITS // 4), 2)

    def _create_config(self, leaves: int) -> EnsembleConfig:
        leaves = self._clamp_leaves(leaves)
        is_random = self.family == "extra-trees"
        depth = 2 * leaves.bit_length()
        bins = min(max(leaves, 8), 128)
        return EnsembleConfig(self.family, leaves, depth, 1 if is_random else 3, bins, 32, random_thresholds=is_random)

    def _create_boosting_config(self, leaves: int) -> EnsembleConfig:
        config = replace(self._create_config(leaves), levels=16)
        splits = self._estimate_tree_count(config) * (config.leaves - 1)
        config = replace(config, bins=min(max(splits // (4 * len(self.data.features)), 8), 128))
        return replace(
            config,
            learning_rate=_clamp_rate(
                1 - math.exp(-_TOTAL_LEARNING_RATE / min(self._estimate_tree_count(config) + 1, 150))
            ),
        )

    def _estimate_tree_count(self, config: EnsembleConfig) -> int:
        """Estimates how many trees of `config` fit the budget."""
        outputs = self.data.outputs.shape[1]
        inputs = len(self.data.features)
        width = outputs * (outputs > (1 if self.data.labels is None else 2))

        def count_parts(trees: int) -> Counts:
            splits = trees * (config.leaves - 1)
            thresholds = min(splits, inputs * config.bins // 2)
            return {
                "once": 1,
                "trees": trees,
                "splits": splits,
                "split_bits": splits * (math.log2(thresholds + 1) + 5),
                "cuts": thresholds,
                "ends": min(inputs, splits) + outputs,
                "table": splits * width,
                "steps": trees * min(1.3 * math.log2(config.leaves), config.depth),
                "searches": min(inputs, splits) * math.log2(thresholds / inputs + 2),
                "sums": trees * width,
            }

        max_trees = min(MAX_TREES[self.family], MAX_SPLITS // (config.leaves - 1))
        return bisect_left(
            range(1, max_trees + 1), True, key=lambda trees: not self.is_within_budget(count_parts(trees))
        )


def _clamp_rate(rate: float) -> float:
    return round(min(max(rate, _MIN_LEARNING_RATE), 1.0), 3)
