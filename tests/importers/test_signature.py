"""The names, labels, domains and metadata of imported models."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from owc_embed.importers.load import import_estimator
from owc_embed.ir.signature import FLOAT32_MAX, Input
from tests.importers.probing import encode_training_rows
from tests.model_zoo import NUMBERS, ZOO


def import_zoo_model(name):
    return import_estimator(ZOO[name]()[0])


def get_input(name, column_name):
    return next(spec for spec in import_zoo_model(name).model.signature.inputs if spec.name == column_name)


@pytest.mark.parametrize("name", ["forest", "xgb", "lgbm_missing", "grid_search", "frozen", "multi_output_log"])
def test_columns_keep_their_names_and_order(name):
    signature = import_zoo_model(name).model.signature
    assert signature.named
    assert [spec.name for spec in signature.inputs] == list(NUMBERS.columns)


@pytest.mark.parametrize("name", ["tree", "xgb_booster_binary", "lgbm", "min_max_scaler"])
def test_array_columns_get_indexed_names(name):
    signature = import_zoo_model(name).model.signature
    assert not signature.named
    assert [spec.name for spec in signature.inputs] == [f"x{index}" for index in range(6)]


def test_outputs_are_named():
    assert import_zoo_model("forest").model.signature.outputs == ("y",)
    assert import_zoo_model("forest_two_targets").model.signature.outputs == ("y0", "y1")
    assert import_zoo_model("forest_qam_labels").model.signature.outputs == ("-3", "-1", "1", "3")


@pytest.mark.parametrize(
    ("classes", "labels"),
    [
        ([-3, 3], (-3, 3)),
        ([-1.0, 2.0], (-1, 2)),
        ([False, True], (0, 1)),
        (["1", "2"], ("1", "2")),
        ([0, 2**31], ("0", "2147483648")),
        ([-(2**31), 0], ("-2147483648", "0")),  # NAME_NO_LABEL
    ],
)
def test_labels_are_int32_or_text(classes, labels):
    actual = import_estimator(DecisionTreeClassifier().fit([[0], [1]], classes)).model.signature.labels
    assert actual == labels
    assert list(map(type, actual)) == list(map(type, labels))


def test_input_domains_match_the_estimator():
    assert get_input("forest", "adc") == Input("adc")
    assert get_input("boosting", "adc") == Input("adc", accepts_missing=False)
    assert get_input("histogram_missing", "adc") == Input("adc", low=-np.inf, high=np.inf)
    assert get_input("box_cox", "cn2").low > 0
    assert get_input("log_and_abs", "cn2").low > 0
    assert get_input("one_hot_strict", "gain").only == tuple(np.float32([0.1, 0.2, 0.7]))
    weather = ("clear", "fog", "hail", "rain", "snow")
    assert get_input("one_hot_strict", "weather") == Input("weather", weather, False, 0, 4, (0, 1, 2, 3, 4))
    assert get_input("one_hot_none", "weather") == Input("weather", weather)


def test_scaler_domain_ends_where_the_source_model_raises():
    scaled = import_zoo_model("standard_scaler")
    high = np.float32(scaled.model.signature.inputs[5].high)
    assert high < FLOAT32_MAX
    row = np.zeros((1, 6), np.float32)
    row[0, 5] = high
    assert np.isfinite(scaled.predict_reference(row).outputs).all()
    row[0, 5] = np.nextafter(high, np.float32(np.inf))
    with pytest.raises(ValueError, match="too large"):
        scaled.predict_reference(row)


def test_ordinal_split_without_unknown_categories_has_one_threshold():
    (tree,) = import_zoo_model("ordinal_strict").model.trees
    assert np.diff(tree.cut_start).max() == 1


@pytest.mark.parametrize("name", ["tree", "transformer_weights", "one_hot_strict", "lgbm_categories", "xgb_categories"])
def test_left_share_counts_the_training_rows(name):
    model = import_zoo_model(name).model
    rows = encode_training_rows(ZOO[name]()[1], model.signature)
    for tree in model.trees:
        leaf_row_counts = np.bincount(tree.find_leaves(rows.T), minlength=len(tree.values))
        count = {~leaf: n_rows for leaf, n_rows in enumerate(leaf_row_counts)}
        for split in reversed(range(tree.split_count)):
            count[split] = count[tree.left[split]] + count[tree.right[split]]
            assert tree.left_share[split] == pytest.approx(count[tree.left[split]] / count[split], abs=1e-6)


@pytest.mark.parametrize("name", ["xgb", "xgb_dart", "xgb_forest", "xgb_two_targets", "xgb_scaled_target"])
def test_rounding_error_bound_covers_xgboost_float32_sums(name):
    result = import_zoo_model(name)
    rows = encode_training_rows(ZOO[name]()[1], result.model.signature)
    error = np.abs(result.model.predict(rows) - result.predict_reference(rows).outputs).max()
    assert 0 < error <= result.rounding_error_bound < 1e-3


def test_early_stopping_drops_the_later_trees():
    xgb = ZOO["xgb_stopped_early"]()[0]
    lgbm = ZOO["lgbm_stopped_early"]()[0]
    assert len(import_estimator(xgb).model.trees) == xgb.best_iteration + 1 < xgb.get_booster().num_boosted_rounds()
    assert len(import_estimator(lgbm).model.trees) == lgbm.best_iteration < lgbm.num_trees()


@pytest.mark.parametrize(
    ("name", "kind"),
    [("target_scaled", "identity"), ("target_dbm", "exp"), ("target_log1p", "expm1"), ("target_sqrt", "square")],
)
def test_target_transforms_become_links_without_scale_or_offset(name, kind):
    link = import_zoo_model(name).model.link
    assert (link.kind, link.scale, link.offset) == (kind, None, None)


def test_source_names_the_library_and_the_model():
    assert import_zoo_model("nested_pipelines").source_name == "scikit-learn RandomForestRegressor"
    assert import_zoo_model("xgb_forest").source_name == "XGBoost XGBRFRegressor"
    assert import_zoo_model("lgbm_booster").source_name == "LightGBM Booster"


def test_subclass_without_a_prediction_override_is_accepted():
    class Annotated(DecisionTreeRegressor):
        def describe(self):
            return "mine"

    model = import_estimator(Annotated().fit([[0], [1]], [3, 4])).model
    assert model.predict(np.float32([[0], [1]])).tolist() == [[3], [4]]


def test_reference_predictor_accepts_any_row_count():
    result = import_zoo_model("tree_bool_labels")
    rows = np.random.default_rng(0).normal(size=(70_000, 6)).astype(np.float32)
    np.testing.assert_array_equal(result.predict_reference(rows).outputs, result.model.predict(rows))
    assert result.predict_reference(rows[:0]).outputs.shape == (0, 2)
