from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor

from owc_embed.components.model.forest_vectors import prepare_forest
from owc_embed.components.model.loading import open_model
from owc_embed.estimators.compact.ensembles import EnsembleConfig
from owc_embed.estimators.compact.growing import Splits, TreeGrowthConfig, grow_tree
from owc_embed.estimators.compact.pruning import prune_tree
from owc_embed.estimators.compact.structure import TreeStructure
from owc_embed.estimators.perceptron import QuickClassifier, QuickRegressor
from owc_embed.ir.model_file import SavedModel
from owc_embed.training.budget.trees import build_forest, create_ensemble
from owc_embed.training.dataset import Dataset, Feature


@given(st.integers(0, 1000), st.integers(1, 40), st.integers(1, 8), st.integers(1, 3))
def test_tree_growth_matches_scikit_learn_up_to_the_split_limit(seed, splits, depth, outputs):
    rng = np.random.default_rng(seed)
    codes = rng.integers(12, size=(300, 3), dtype=np.uint16)
    targets = rng.standard_normal((300, outputs))
    grown, few = (
        grow_tree(codes, np.vstack([np.ones(300), targets.T]), TreeGrowthConfig(n, depth, 4, 0), rng)
        for n in (300, splits)
    )
    assert len(few.gain) == min(splits, len(grown.gain))
    assert all(np.isclose(gain, grown.gain).any() for gain in few.gain)
    theirs = DecisionTreeRegressor(max_depth=depth, min_samples_leaf=4).fit(codes, targets)
    ours = TreeStructure.from_splits(grown).find_leaves(codes)
    expected = theirs.apply(codes)
    assert np.array_equal(ours[:, None] == ours, expected[:, None] == expected)


def test_pruning_keeps_a_weak_split_that_leads_to_a_strong_one():
    parents = np.array([-1, 0, 0, 1, 2])
    sides = np.array([0, 0, 1, 0, 0])
    gains = np.array([9, 0.1, 2, 8, 1.5])
    kept = prune_tree(Splits(parents, sides, np.arange(5), np.arange(5), gains), 3)
    assert (kept.column.tolist(), kept.parent.tolist()) == ([0, 1, 3], [-1, 0, 1])


@pytest.mark.parametrize("model", ["boosting", "extra-trees"])
@pytest.mark.parametrize("outputs", [1, 5, -2, -3])
def test_score_is_that_of_the_exported_integers(model, outputs):
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.normal(size=400), rng.integers(3, size=400), rng.normal(size=400)]).astype(np.float32)
    targets = np.sin(rows @ rng.normal(size=(3, abs(outputs))))
    rows[::9, 0] = np.nan
    features = (Feature("a"), Feature("b", ("x", "y", "z")), Feature("c"))
    if outputs > 0:
        data = Dataset(features, rows, tuple("pqrst"[:outputs]), 1e-15 * targets, None, {}, {}, {})
    else:
        data = Dataset(features, rows, ("p",), targets.argmax(axis=1), tuple(range(-outputs)), {}, {}, {})
    ensemble = create_ensemble(
        EnsembleConfig(model, 16, learning_rate=0.5, random_thresholds=model != "boosting"), data, 0
    )
    odd = np.array([[-np.inf, -1, np.nan], [np.inf, np.nan, 0], [0, 1.5, np.inf]], np.float32)
    query_rows = np.vstack([odd, rows])
    *_, (scored, _) = islice(ensemble.iterate_stages(query_rows), 7)
    assert np.mean((scored[3:] - data.outputs) ** 2) < 0.7 * data.outputs.var(axis=0).mean()

    integer = prepare_forest(open_model(SavedModel(build_forest(ensemble, 7, data), rows, {})), None, 1e-4).integer
    np.testing.assert_allclose(integer.predict(query_rows), scored, atol=1e-6 * np.abs(scored).max())
    assert max(np.abs(tree.values).max() for tree in integer.sums.trees) < 128
    if outputs < 0:
        np.testing.assert_allclose(scored.sum(axis=1), 1)


def test_adamw_networks_learn():
    rows = np.random.default_rng(0).normal(size=(400, 2))
    settings = {"hidden_layer_sizes": (16, 16), "alpha": 0.01, "max_iter": 60, "random_state": 0}
    product = rows.prod(axis=1)
    size = np.digitize(np.hypot(*rows.T), [0.9, 1.5])
    assert QuickRegressor(**settings).fit(rows, product).score(rows, product) > 0.97
    for labels in (product > 0, size):
        assert QuickClassifier(**settings).fit(rows, labels).score(rows, labels) > 0.93
