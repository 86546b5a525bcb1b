import numpy as np
from hypothesis import given

from owc_embed.passes.probes import create_probe_rows
from owc_embed.passes.rank import rank_forest
from tests.forests import create_edge_case_rows, draw_forest, find_invalid_rows, make_forest, make_tree


@given(draw_forest())
def test_probes_reach_every_leaf_that_a_finite_row_can(forest):
    probes = create_probe_rows(rank_forest(forest), forest.signature)
    assert not find_invalid_rows(forest.signature, probes).any()
    rows = create_edge_case_rows(forest, 2000)
    rows = rows[~find_invalid_rows(forest.signature, rows) & ~np.isinf(rows).any(axis=1)]
    for tree in forest.trees:
        assert set(tree.find_leaves(rows.T)) <= set(tree.find_leaves(probes.T))


@given(draw_forest())
def test_pruning_keeps_every_leaf_that_can_be_reached(forest):
    rows = create_edge_case_rows(forest, 2000)
    rows = rows[~find_invalid_rows(forest.signature, rows)]
    for tree, ranked in zip(forest.trees, rank_forest(forest).trees, strict=True):
        assert set(tree.find_leaves(rows.T)) <= set(ranked.leaves)


def test_deep_split_is_probed_at_threshold_adjacent_floats_and_nan():
    splits = [(i, [1.0], False, ~i, i + 1, 0.5) for i in range(30)] + [(30, [0.1], True, ~30, ~31, 0.5)]
    forest = make_forest(31, [make_tree(splits, np.arange(32))])
    probes = create_probe_rows(rank_forest(forest), forest.signature)
    probed_values = probes[forest.trees[0].find_leaves(probes.T) >= 30, 30]
    threshold = np.float32(0.1)
    assert {np.nextafter(threshold, np.float32(0)), threshold, np.nextafter(threshold, np.float32(1))} <= set(
        probed_values
    )
    assert np.isnan(probed_values).any()
