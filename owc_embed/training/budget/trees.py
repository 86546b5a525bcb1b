"""Creates a compact ensemble for a dataset, and converts its first trees to a forest."""

import numpy as np
from numpy.typing import NDArray

from owc_embed.estimators.compact.bins import BinnedColumn
from owc_embed.estimators.compact.ensembles import Ensemble, EnsembleConfig, EnsembleTree
from owc_embed.ir.forest import Forest, LinkFunction, Tree
from owc_embed.training.conversion import build_signature
from owc_embed.training.dataset import Dataset


def create_ensemble(config: EnsembleConfig, data: Dataset, seed: int) -> Ensemble:
    category_counts = [None if feature.categories is None else len(feature.categories) for feature in data.features]
    return Ensemble(config, data.rows, data.outputs, category_counts, data.labels is not None, seed)


def build_forest(ensemble: Ensemble, tree_count: int, data: Dataset) -> Forest:
    scales = ensemble.get_scales(tree_count)[ensemble.first_margin :]
    trees = tuple(_convert_tree(ensemble, tree, scales) for tree in ensemble.get_trees(tree_count))
    link = LinkFunction("softmax" if ensemble.has_softmax else "identity")
    return Forest(build_signature(data, is_forest=True), trees, ensemble.base + 0.0, link)


def _convert_tree(ensemble: Ensemble, tree: EnsembleTree, scales: NDArray[np.float64]) -> Tree:
    structure = tree.structure
    tests = [(ensemble.columns[column], edge) for column, edge in zip(structure.column, structure.edge, strict=True)]
    thresholds = [_get_thresholds(column, edge) for column, edge in tests]
    left, right = np.where(structure.children < len(tests), structure.children, ~(structure.children - len(tests))).T
    return Tree(
        input=np.array([column.input for column, _ in tests], np.int32),
        cut_start=np.cumsum([0, *map(len, thresholds)]).astype(np.int32),
        cuts=np.array([threshold for each in thresholds for threshold in each], np.float32),
        missing_left=np.array([column.missing_code <= edge for column, edge in tests], bool),
        left=left.astype(np.int32),
        right=right.astype(np.int32),
        left_share=structure.compute_left_fractions(tree.counts),
        values=tree.values * scales,
        first_margin=ensemble.first_margin,
    )


def _get_thresholds(column: BinnedColumn, edge: int) -> list[np.float32]:
    if column.category is None:
        return [column.thresholds[edge]]
    value = np.float32(column.category)
    return [np.nextafter(value, np.float32(-1)), value]
