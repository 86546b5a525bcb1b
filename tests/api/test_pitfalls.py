"""The faults that users of other exporters report, with the training library as the oracle."""

import subprocess

import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from tests import model_zoo as zoo
from tests.forests import GeneratedForest, make_forest, make_tree
from tests.importers.probing import encode_training_rows, list_adjacent_floats, predict_with_library
from tests.support import need_tool

both_layouts = pytest.mark.parametrize("layout", ["speed", "size"])


def draw_table(values, n_columns=3):
    """Rows drawn from the values, and a target that needs many splits."""
    rng = np.random.default_rng(0)
    x = rng.choice(values, (300, n_columns))
    return x, rng.normal(size=len(x))


def draw_mixed_rows(values, n_columns=3):
    return np.random.default_rng(1).choice(np.float32(values), (4000, n_columns))


def assert_agrees(model, layout, rows):
    rows = np.float32(rows)
    expected = predict_with_library(model, rows.astype(float))
    results = GeneratedForest(model, layout).run_on_host(rows)
    assert results.outputs.shape == expected.shape
    assert (np.abs(results.outputs - expected) <= 1e-4 * np.ptp(expected, axis=0)).all()
    return results, expected


@both_layouts
@pytest.mark.parametrize("values", [np.random.default_rng(2).normal(size=99), [0, 1], np.arange(0, 65536, 257)])
def test_inputs_and_thresholds_are_not_truncated_to_integers(layout, values):
    model = zoo.forest().fit(*draw_table(values))
    assert_agrees(model, layout, draw_mixed_rows([*values, 0.25, 0.5, 0.75]))


@pytest.mark.parametrize("layout", ["speed", "size", "m2cgen"])
@pytest.mark.parametrize("library", [zoo.forest, zoo.histogram, zoo.create_xgboost, zoo.create_lightgbm])
def test_thresholds_and_their_neighbours_take_the_same_side(layout, library):
    model = library().fit(*draw_table(np.arange(-5, 6) / 10))
    assert_agrees(model, layout, draw_mixed_rows([*list_adjacent_floats(np.arange(-10, 11) / 20), -0.0]))


@both_layouts
def test_literals_keep_their_digits_and_are_never_inf(layout):
    values = np.linspace(1e-6, 2e-5, 50)
    x, y = draw_table([*values, *[np.nan] * 20])
    model = zoo.forest().fit(x, y + 5 * np.isnan(x[:, 0]))
    assert any(np.isinf(tree.tree_.threshold).any() for tree in model.estimators_)
    assert_agrees(model, layout, draw_mixed_rows([*list_adjacent_floats((values[1:] + values[:-1]) / 2), np.nan, 3e38]))


@both_layouts
def test_scaler_is_folded_exactly(layout):
    model = make_pipeline(StandardScaler(), zoo.forest(max_depth=7)).fit(*draw_table(np.arange(0, 40, 2)))
    assert_agrees(model, layout, draw_mixed_rows(list_adjacent_floats(np.arange(40))))


@both_layouts
@pytest.mark.parametrize("library", [zoo.forest, zoo.histogram, zoo.create_xgboost, zoo.create_lightgbm])
@pytest.mark.parametrize("in_training", [[], [np.nan] * 3], ids=["complete", "holes"])
def test_missing_values_take_the_librarys_branch(layout, library, in_training):
    model = library().fit(*draw_table([*range(-5, 5), *in_training]))
    assert_agrees(model, layout, draw_mixed_rows([*np.arange(-5, 5), np.nan, -np.nan]))


@both_layouts
def test_probabilities_are_averaged_not_votes_counted(layout):
    x, y = draw_table(np.arange(30.0))
    model = zoo.forest_classifier().fit(x, np.digitize(y, [-0.4, 0.4]))
    rows = draw_mixed_rows(np.arange(30))
    votes = np.sum([np.eye(3)[tree.predict(rows).astype(int)] for tree in model.estimators_], axis=0)
    assert (votes.argmax(axis=1) != model.predict(rows)).any()
    results, expected = assert_agrees(model, layout, rows)
    clear = np.diff(np.sort(expected))[:, -1] > 1e-4
    np.testing.assert_array_equal(results.labels[clear], model.predict(rows)[clear])


@both_layouts
def test_classify_returns_the_label_not_its_index(layout):
    model = zoo.forest_classifier().fit(zoo.ARRAY, zoo.QAM_LEVELS)
    labels = assert_agrees(model, layout, zoo.ARRAY)[0].labels
    assert set(labels) == {-3, -1, 1, 3}
    np.testing.assert_array_equal(labels, model.predict(zoo.ARRAY))


@both_layouts
def test_no_output_is_dropped(layout):
    assert_agrees(zoo.forest().fit(zoo.ARRAY, zoo.TWO_TARGETS), layout, zoo.ARRAY)


@both_layouts
@pytest.mark.parametrize(
    ("library", "options", "y"),
    [
        (zoo.create_xgboost, {}, zoo.SIGNAL - 20),
        (zoo.create_xgboost, {"objective": "count:poisson"}, zoo.POSITIVE),
        (zoo.histogram, {"loss": "poisson"}, zoo.POSITIVE),
        (zoo.boosting_classifier, {}, zoo.SIGNAL > 3),
    ],
)
def test_base_score_and_link_are_kept(layout, library, options, y):
    assert_agrees(library(**options).fit(zoo.ARRAY, y), layout, zoo.ARRAY)


@both_layouts
def test_small_values_survive_integer_leaves(layout):
    x = np.linspace(-9, -1, 400)[:, None]
    # scikit-learn stops splitting at a variance of 1e-16, so it learns a scaled target.
    scaled = FunctionTransformer(lambda y: y * 1e9, lambda y: y / 1e9, check_inverse=False)
    model = TransformedTargetRegressor(RandomForestRegressor(10, random_state=0), transformer=scaled)
    model.fit(x, 10 ** x[:, 0])
    results, expected = assert_agrees(model, layout, x)
    assert expected.min() < 2e-9
    np.testing.assert_allclose(results.outputs, expected, rtol=1e-3)


def test_over_32767_nodes():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(35_000, 4)).astype(np.float32)
    model = DecisionTreeRegressor(random_state=0).fit(x, x.sum(axis=1))
    assert model.tree_.node_count > 2 * 32_767
    code = GeneratedForest(model, "speed")
    expected = model.predict(x)
    np.testing.assert_allclose(code.run_on_host(x).outputs[:, 0], expected, rtol=0, atol=1e-4 * np.ptp(expected))
    np.testing.assert_array_equal(code.load_emulator().run(x[:2000]).outputs, code.run_on_host(x[:2000]).outputs)


@pytest.mark.parametrize("layout", ["speed", "size", "batch"])
def test_a_tree_1000_deep(layout):
    x = np.arange(1001.0)[:, None]
    model = DecisionTreeRegressor().fit(x, x[:, 0] % 2)
    assert model.get_depth() == 1000
    assert_agrees(model, layout, list_adjacent_floats(np.arange(2002) / 2)[:, None])


def test_sums_do_not_overflow_with_every_tree_at_its_extreme():
    stumps = [make_tree([(0, [i], True, ~0, ~1, 0.5)], [1e-7, 1 + i / 997]) for i in range(600)]
    forest = make_forest(1, stumps)
    rows = np.float32([[-1], [300], [1e9]])
    for layout in ("speed", "size"):
        np.testing.assert_allclose(
            GeneratedForest(forest, layout).run_on_host(rows).outputs, forest.predict(rows), rtol=1e-3
        )


@pytest.mark.parametrize("layout", ["speed", "size", "m2cgen"])
@pytest.mark.parametrize(
    ("name", "column", "value"),
    [("boosting_binary", "adc", np.nan), ("lgbm_sparse", "lane", 3), ("box_cox", "gain", 0), ("log_and_abs", "adc", 0)],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_input_that_the_source_model_rejects_gives_nan(layout, name, column, value):
    model, x = zoo.ZOO[name]()
    code = GeneratedForest(model, layout)
    bad = x.dropna()[:1].assign(**{column: value})
    with pytest.raises(ValueError):
        model.predict(bad)
    results = code.run_on_host(encode_training_rows(bad, code.prepared.integer.sums.signature))
    assert np.isnan(results.outputs).all()
    assert not code.sources.classifies or results.labels[0] == -(2**31)


TWO_CLASSIFIERS = r"""
#include <stdio.h>
#include "a.{suffix}"
#include "b.{suffix}"
int main(void)
{{
    float x[1];
    a_work first;
    b_work second;
    for (x[0] = 0; x[0] < 4; x[0] += 1) printf("%d %s\n", a_classify(x, &first), b_labels[b_classify(x, &second)]);
    return 0;
}}
"""


@pytest.mark.parametrize(("compiler", "suffix"), [("gcc", "h"), ("g++", "h"), ("g++", "c")])
@both_layouts
def test_two_classifiers_in_one_program(tmp_path, layout, compiler, suffix):
    x = np.arange(40.0)[:, None] % 4
    expected = []
    for name, labels in (("a", [3, -1, 1, -3]), ("b", ["rain", "fog", "clear", "très bon"])):
        model = RandomForestClassifier(3, random_state=0).fit(x, labels * 10)
        GeneratedForest(model, layout, name=name).write_files(tmp_path)
        expected.append(model.predict(x[:4]))
    (tmp_path / "main.c").write_text(TWO_CLASSIFIERS.format(suffix=suffix))
    sources = ["main.c", "a.c", "b.c"] if suffix == "h" else ["main.c"]
    subprocess.run([need_tool(compiler), "-Wall", "-Werror", *sources, "-o", "both"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "both"], encoding="utf-8")
    assert printed.splitlines() == [f"{a} {b}" for a, b in zip(*expected, strict=True)]
