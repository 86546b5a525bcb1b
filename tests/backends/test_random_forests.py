"""Each layout against the IR's interpreter, on random forests with edge-case thresholds and leaves."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from owc_embed.backends.c.forest import branches, compares, traversal
from owc_embed.components.model.comparison import OutputComparator
from owc_embed.ir.forest import LinkFunction
from owc_embed.toolchain.compilers import BUNDLED
from tests.forests import (
    LAYOUTS,
    THRESHOLD_DISTRIBUTIONS,
    GeneratedForest,
    create_edge_case_rows,
    create_random_tree,
    create_threshold_pool,
    draw_forest,
    find_invalid_rows,
    make_forest,
    make_tree,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
STRICT = ("-O0", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror")
NO_LABEL = -(2**31)


def check_layout(forest, layout, cpu="cortex-m4"):
    code = GeneratedForest(forest, layout, cpu)
    probes = code.prepared.vectors["rows"]
    others = create_edge_case_rows(forest)
    if layout == "batch":  # its caller excludes invalid rows
        others = others[~find_invalid_rows(forest.signature, others)]
    rows = np.concatenate([probes, others])
    results = code.run_on_host(rows, STRICT)

    is_invalid = find_invalid_rows(forest.signature, rows)
    assert not is_invalid[: len(probes)].any()
    assert np.isnan(results.outputs[is_invalid]).all()
    assert not forest.signature.labels or (results.labels[is_invalid] == NO_LABEL).all()
    expected = forest.predict(rows[~is_invalid])
    scale = np.abs(expected).max(axis=0)
    assert (
        np.abs(results.outputs[~is_invalid] - expected) <= 1e-4 * np.ptp(expected, axis=0) + 1e-5 * scale + 2e-38
    ).all()
    if layout != "m2cgen" and forest.link.kind == "identity":
        np.testing.assert_array_equal(results.outputs[~is_invalid], code.prepared.integer.predict(rows[~is_invalid]))
    on_probes = type(results)(results.outputs[: len(probes)], results.labels[: len(probes)])
    OutputComparator(code.prepared.metadata, code.prepared.vectors, "m.c").compare_outputs(on_probes)

    if layout != "batch":
        some = slice(-600, None, 6 if layout == "m2cgen" else 1)
        emulated_results = code.load_emulator(flags=STRICT[1:]).run(rows[some])
        np.testing.assert_array_equal(emulated_results.outputs.view(np.uint32), results.outputs[some].view(np.uint32))
        np.testing.assert_array_equal(emulated_results.labels, results.labels[some])
    return code


def rank_every_nth_feature(patch, stride):
    """Overrides the cost model, which ranks few inputs of a small forest."""
    select = branches.select_ranked_features
    patch.setattr(
        branches,
        "select_ranked_features",
        lambda ranked, *arguments: sorted({*select(ranked, *arguments), *range(0, len(ranked.features), stride)}),
    )


@given(
    draw_forest(),
    st.sampled_from(["cortex-m4", "cortex-m4", "stm32f4", "cortex-m0plus", "rv32imc"]),
    st.sampled_from([4000, 10]),
    st.sampled_from([None, 1, 2]),
)
def test_branches(forest, cpu, part_splits, rank_stride):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(traversal, "MAX_SPLITS_PER_FUNCTION", part_splits)
        if rank_stride:
            rank_every_nth_feature(patch, rank_stride)
        check_layout(forest, "speed", cpu)


@given(draw_forest(), st.sampled_from(["cortex-m4", "cortex-m4", "cortex-m0plus", "rv32imc"]))
def test_packed(forest, cpu):
    check_layout(forest, "size", cpu)


@given(draw_forest())
def test_batch(forest):
    check_layout(forest, "batch")


@given(draw_forest().filter(lambda forest: forest.split_count * len(forest.base) < 200))
def test_m2cgen(forest):
    check_layout(forest, "m2cgen")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n_trees", [0, 2])
def test_forest_without_splits(layout, n_trees):
    check_layout(make_forest(2, [make_tree([], [0.25])] * n_trees, [1.5]), layout)


@pytest.mark.parametrize("offset", [0.0, 1e-9, -1e-9])
@pytest.mark.parametrize("lowest_margin", [-1.37, 0.0])
def test_relative_bound_near_a_zero_of_the_link(lowest_margin, offset):
    margins = [lowest_margin, 1.234e-4, -7.7e-5 if lowest_margin else 7.7e-5, 2.9]
    splits = [(0, [index], False, ~index, index + 1 if index < 2 else ~3, 0.5) for index in range(3)]
    forest = make_forest(1, [make_tree(splits, margins)], link=LinkFunction("square", (1.0,), (offset,)))
    rows = np.float32([[1], [2]])
    outputs = GeneratedForest(forest, "size").prepared.integer.predict(rows)
    is_single_signed = lowest_margin or offset >= 0
    np.testing.assert_allclose(outputs, forest.predict(rows), rtol=1e-3, atol=0 if is_single_signed else 8e-4)


def create_rank_tree(index, thresholds):
    """A balanced tree whose leaf is the rank of its input."""
    splits = []

    def grow(low, high):
        if low == high:
            return ~low
        middle = (low + high) // 2
        number = len(splits)
        splits.append([index, [thresholds[middle]], number % 3 == 0, 0, 0, 0.5])
        splits[number][3:5] = grow(low, middle), grow(middle + 1, high)
        return number

    grow(0, len(thresholds))
    return make_tree(splits, np.arange(len(thresholds) + 1))


@pytest.mark.parametrize("layout", ["speed", "size"])
@pytest.mark.parametrize("threshold_count", [17, 270])
def test_rank_search_on_edge_case_thresholds(monkeypatch, layout, threshold_count):
    rank_every_nth_feature(monkeypatch, 1)
    rng = np.random.default_rng(threshold_count)
    trees = [
        create_rank_tree(index, create_threshold_pool(kind, rng, threshold_count))
        for index, kind in enumerate(THRESHOLD_DISTRIBUTIONS)
    ]
    check_layout(make_forest(len(THRESHOLD_DISTRIBUTIONS), trees), layout)


@pytest.mark.parametrize("cpu", ["cortex-m4", "stm32f4", "cortex-m0plus", "rv32imc"])
def test_direct_compares_on_edge_case_thresholds(cpu):
    rng = np.random.default_rng(0)
    pools = [create_threshold_pool(kind, rng, 17) for kind in THRESHOLD_DISTRIBUTIONS]
    trees = [create_random_tree(rng, pools, 60, lambda n: rng.normal(size=n), set_share=0.2) for _ in range(2)]
    source = check_layout(make_forest(len(pools), trees), "speed", cpu).files["m.c"]
    assert "M_IF_BITS" in source and "m_find_rank" not in source


def test_only_frequently_tested_inputs_are_ranked():
    stumps = [make_tree([(0, [index], False, ~0, ~1, 0.5)], [0, index + 1]) for index in range(40)]
    stumps.append(make_tree([(1, [0.5], True, ~0, ~1, 0.5)], [0, 3]))
    source = check_layout(make_forest(2, stumps), "speed").files["m.c"]
    assert "M_LOAD(1)" in source and "M_LOAD(0)" not in source


def test_far_inputs_and_constants_without_a_jump_between_them():
    stumps = [make_tree([(index, [index + 0.1], index % 2, ~0, ~1, 0.5)], [0, index]) for index in range(960, 1100)]
    forest = make_forest(1100, stumps)
    code = check_layout(forest, "speed")
    source = code.files["m.c"]
    assert "M_LOAD_FAR(1024)" in source and source.count("M_POOL()") > 4
    rows = create_edge_case_rows(forest, 20)
    np.testing.assert_array_equal(code.load_emulator(BUNDLED).run(rows).outputs, code.prepared.integer.predict(rows))


@pytest.mark.parametrize("cpu", ["cortex-m3", "cortex-m0plus", "rv32imc"])
@pytest.mark.parametrize("base", [0.0, 3000.0])
def test_integer_scaling_equals_float_arithmetic(cpu, base):
    rng = np.random.default_rng(0)
    pools = [create_threshold_pool("normal", rng, 40) for _ in range(3)]
    trees = [create_random_tree(rng, pools, 20, lambda n: rng.normal(size=n)) for _ in range(8)]
    assert "m_scale_total" in check_layout(make_forest(3, trees, [base]), "speed", cpu).files["m.c"]


@pytest.mark.parametrize("class_count", [2, 3, 16])
@pytest.mark.parametrize("max_leaf", [0.1, 20.0])
def test_integer_softmax(class_count, max_leaf):
    rng = np.random.default_rng(0)
    pools = [create_threshold_pool("normal", rng, 40) for _ in range(3)]
    trees = [
        create_random_tree(rng, pools, 9, lambda n: rng.uniform(-max_leaf, max_leaf, n), index % class_count)
        for index in range(max(class_count, 4))
    ]
    forest = make_forest(3, trees, [0] * class_count, "softmax", tuple(range(class_count)))
    assert "m_compute_softmax" in check_layout(forest, "speed", "cortex-m0plus").files["m.c"]


def test_more_ranks_than_a_compare_can_hold(monkeypatch):
    rank_every_nth_feature(monkeypatch, 1)
    thresholds = create_threshold_pool("normal", np.random.default_rng(0), compares.MAX_ENCODED_RANKS + 10)
    assert '"movw lr' in check_layout(make_forest(1, [create_rank_tree(0, thresholds)]), "speed").files["m.c"]


def test_many_features_are_searched_out_of_line(monkeypatch):
    rank_every_nth_feature(monkeypatch, 1)
    stumps = [make_tree([(index, [index], False, ~0, ~1, 0.5)], [0, index + 1]) for index in range(130)]
    assert "M_NOINLINE int32_t m_find_rank129" in check_layout(make_forest(130, stumps), "speed").files["m.c"]


def test_many_vector_leaves_go_into_a_table(monkeypatch):
    rng = np.random.default_rng(0)
    tree = create_random_tree(rng, [create_threshold_pool("normal", rng, 900)], 40, lambda n: rng.normal(size=(n, 2)))
    forest = make_forest(1, [tree, tree], [0, 0])
    assert "M_ADD_TO(" in check_layout(forest, "speed").files["m.c"]
    monkeypatch.setattr(branches, "MAX_TOTAL_DIRECT_ADDS", 20)
    assert "M_ADD_TO(" not in check_layout(forest, "speed").files["m.c"]


def test_long_heads_far_records_and_sets():
    rng = np.random.default_rng(0)
    pools = [create_threshold_pool("normal", rng, 100_000) for _ in range(4)]
    trees = [create_random_tree(rng, pools, 1500, lambda n: rng.normal(size=n), set_share=0.5) for _ in range(6)]
    source = check_layout(make_forest(4, trees), "size").files["m.c"]
    assert "a head of 3 bytes" in source and "past the codes, a set" in source
