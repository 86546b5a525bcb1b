"""Small fitted models of every supported kind. `ZOO[name]()` gives (estimator, its training X), cached."""

import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn import ensemble, feature_selection, preprocessing, tree
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

from tests.support import need_module

ROW_COUNT = 240
NUMERIC = ["distance", "angle", "adc"]


def generate_measurements():
    """A frame with every kind of column, and a target that depends on all of them."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "distance": rng.normal(size=ROW_COUNT),
            "angle": rng.integers(-5, 6, ROW_COUNT) / 10,
            "weather": rng.choice(["clear", "fog", "rain", "snow", "hail"], ROW_COUNT, p=[0.35, 0.3, 0.25, 0.07, 0.03]),
            "adc": rng.integers(0, 65536, ROW_COUNT).astype(float),
            "lane": rng.choice([0, 1, 2, 5, 40], ROW_COUNT),
            "gain": rng.choice([0.1, 0.2, 0.7], ROW_COUNT),
            "cn2": rng.uniform(1e-7, 3e-6, ROW_COUNT),
        }
    )
    signal = (
        frame.distance
        + 3 * frame.angle
        + frame.adc / 3e4
        + frame.cn2 * 5e5
        + frame.weather.map({"clear": 0, "fog": 3, "rain": -1, "snow": 2, "hail": -3})
        + 2 * frame.lane.isin([0, 5])
        + 1.5 * (frame.gain == 0.2)
    )
    return frame, signal.to_numpy() - 3


FRAME, SIGNAL = generate_measurements()


def add_missing_values(frame, columns, marker=np.nan):
    """Set cells of `columns` to `marker`, more often where the target is high, so that trees split on it."""
    frame = frame.copy()
    rng = np.random.default_rng(1)
    for column in columns:
        is_missing = rng.random(ROW_COUNT) < np.where(SIGNAL > 2, 0.4, 0.05)
        cells = frame[column].to_numpy(dtype=object if column == "weather" else float, copy=True)
        cells[is_missing] = marker
        frame[column] = pd.Series(cells, dtype=cells.dtype)
    return frame


NUMBERS = FRAME.drop(columns="weather")
ARRAY = NUMBERS.to_numpy()
NUMBERS_WITH_NAN = add_missing_values(NUMBERS, ["distance", "angle", "lane"])
SENTINELS = add_missing_values(NUMBERS, ["distance", "angle"], -999.9)
MIXED_WITH_NAN = add_missing_values(FRAME, ["distance", "weather", "gain"])
CATEGORICAL = MIXED_WITH_NAN.astype({"weather": "category", "lane": "category"})

TWO_TARGETS = np.column_stack([SIGNAL, 100 + 10 * FRAME.angle - FRAME.distance])
POSITIVE = np.exp(SIGNAL / 3)
FRACTION = expit(SIGNAL / 2)
BINARY = (SIGNAL > 0.5).astype(int)
QUARTILE = np.digitize(SIGNAL, np.quantile(SIGNAL, [0.2, 0.5, 0.75]))
QAM_LEVELS = np.array([-3, -1, 1, 3])[QUARTILE]
TEXT_LABELS = np.array(["poor", "fair", "good", "very good"])[QUARTILE]

SMALL = {"n_estimators": 5, "max_depth": 4, "random_state": 0}
forest = partial(ensemble.RandomForestRegressor, **SMALL)
forest_classifier = partial(ensemble.RandomForestClassifier, **SMALL)
boosting = partial(ensemble.GradientBoostingRegressor, **SMALL)
boosting_classifier = partial(ensemble.GradientBoostingClassifier, **SMALL)
histogram = partial(ensemble.HistGradientBoostingRegressor, max_iter=6, min_samples_leaf=8, max_leaf_nodes=12)
histogram_classifier = partial(ensemble.HistGradientBoostingClassifier, max_iter=4, max_leaf_nodes=8)
deep_tree = partial(tree.DecisionTreeRegressor, max_depth=8, random_state=0)


def create_xgboost(kind="XGBRegressor", **options):
    return getattr(need_module("xgboost"), kind)(**{**SMALL, "n_jobs": 1, **options})


def create_lightgbm(kind="LGBMRegressor", **options):
    small = {"n_estimators": 6, "num_leaves": 12, "min_child_samples": 5, "min_data_per_group": 5, "cat_smooth": 1}
    return getattr(need_module("lightgbm"), kind)(**{**small, "verbose": -1, "n_jobs": 1, **options})


def create_column_transformer(*branches, **options):
    return make_column_transformer(*branches, **{"remainder": "passthrough", **options})


def create_one_hot_pipeline(model, sparse=False, **options):
    encoder = OneHotEncoder(sparse_output=sparse, **options)
    return make_pipeline(
        create_column_transformer((encoder, ["weather", "lane", "gain"]), sparse_threshold=float(sparse)), model
    )


def create_target_regressor(function, inverse, model=None):
    return TransformedTargetRegressor(forest() if model is None else model, func=function, inverse_func=inverse)


def create_nested_pipeline(model):
    numeric = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    text = make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder(handle_unknown="ignore"))
    return make_pipeline(
        create_column_transformer((numeric, NUMERIC), (text, ["weather"]), ("drop", ["gain"]), sparse_threshold=0),
        "passthrough",
        make_pipeline(preprocessing.MinMaxScaler(), model),
    )


def create_weighted_pipeline():
    branches = create_column_transformer((StandardScaler(), NUMERIC), (OrdinalEncoder(), ["weather"]))
    branches.set_params(transformer_weights={"standardscaler": -0.3, "ordinalencoder": 7})
    return make_pipeline(branches, histogram())


def create_pandas_pipeline():
    first = create_column_transformer((StandardScaler(), NUMERIC), verbose_feature_names_out=False)
    encoder = OneHotEncoder(sparse_output=False, handle_unknown="ignore")
    second = create_column_transformer(
        (encoder, make_column_selector("weather")), (preprocessing.RobustScaler(), ["adc", "cn2"])
    )
    return make_pipeline(first, second, forest()).set_output(transform="pandas")


def create_scaled_pipeline(model):
    return make_pipeline(create_column_transformer((StandardScaler(), NUMERIC)).set_output(transform="pandas"), model)


def train_xgboost_booster(x, y, **parameters):
    xgboost = need_module("xgboost")
    data = xgboost.DMatrix(x, y, enable_categorical=True, nthread=1)
    return xgboost.train({"max_depth": 3, "nthread": 1, **parameters}, data, 4), x


def train_lightgbm_booster(x, y, **parameters):
    lightgbm = need_module("lightgbm")
    small = {"num_leaves": 8, "verbose": -1, "num_threads": 1, "min_data_per_group": 5}
    return lightgbm.train({**small, **parameters}, lightgbm.Dataset(x, y), 4), x


def train_xgboost_with_early_stopping():
    model = create_xgboost(n_estimators=50, learning_rate=0.9, early_stopping_rounds=3)
    return model.fit(ARRAY[:160], SIGNAL[:160], eval_set=[(ARRAY[160:], SIGNAL[160:])], verbose=False), ARRAY


def train_lightgbm_with_early_stopping():
    lightgbm = need_module("lightgbm")
    parameters = {"learning_rate": 0.9, "early_stopping_round": 3, "min_data_in_leaf": 3, "verbose": -1}
    training = lightgbm.Dataset(ARRAY[:160], SIGNAL[:160])
    validation = lightgbm.Dataset(ARRAY[160:], SIGNAL[160:])
    return lightgbm.train(parameters, training, 50, [validation], keep_training_booster=True), ARRAY


def fit(estimator, x=NUMBERS, y=SIGNAL, **options):
    return estimator.fit(x, y, **options), x


def fit_pipeline(*steps, x=NUMBERS):
    return fit(make_pipeline(*steps), x)


_BUILDERS = {
    # scikit-learn's models
    "tree": lambda: fit(deep_tree(), ARRAY),
    "tree_single_leaf": lambda: fit(deep_tree(), y=np.full(ROW_COUNT, 2.5)),
    "tree_bool_labels": lambda: fit(tree.DecisionTreeClassifier(max_depth=4, random_state=0), y=SIGNAL > 0),
    "extra_tree": lambda: fit(tree.ExtraTreeRegressor(max_depth=6, random_state=0)),
    "forest": lambda: fit(forest()),
    "forest_missing": lambda: fit(forest(max_depth=7), NUMBERS_WITH_NAN),
    "forest_two_targets": lambda: fit(forest(), y=TWO_TARGETS),
    "forest_tiny_targets": lambda: fit(forest(), y=10 ** (-9 + 8 * FRACTION)),
    "forest_qam_labels": lambda: fit(forest_classifier(), y=QAM_LEVELS),
    "forest_float_labels": lambda: fit(forest_classifier(), y=QAM_LEVELS.astype(float)),
    "forest_text_labels": lambda: fit(forest_classifier(), NUMBERS_WITH_NAN, TEXT_LABELS),
    "extra_trees": lambda: fit(ensemble.ExtraTreesRegressor(**SMALL), NUMBERS_WITH_NAN),
    "extra_trees_classifier": lambda: fit(ensemble.ExtraTreesClassifier(**SMALL), y=BINARY),
    "tree_categories": lambda: fit(deep_tree(categorical_features="from_dtype"), CATEGORICAL),
    "tree_category_codes": lambda: fit(
        deep_tree(categorical_features=[3], ccp_alpha=0.01), NUMBERS_WITH_NAN.to_numpy()
    ),
    "extra_tree_categories": lambda: fit(
        tree.ExtraTreeClassifier(max_depth=6, random_state=0, categorical_features=["weather", "lane"]),
        MIXED_WITH_NAN,
        TEXT_LABELS,
    ),
    "forest_categories": lambda: fit(forest_classifier(categorical_features="from_dtype"), CATEGORICAL, BINARY),
    "forest_categories_in_pipeline": lambda: fit(
        create_scaled_pipeline(forest(categorical_features="from_dtype")), CATEGORICAL
    ),
    "forest_categories_after_encoder": lambda: fit_pipeline(
        create_column_transformer((OrdinalEncoder(), ["weather", "lane"])),
        forest(categorical_features=[0, 1]),
        x=MIXED_WITH_NAN,
    ),
    "extra_trees_categories": lambda: fit(
        ensemble.ExtraTreesRegressor(categorical_features="from_dtype", **SMALL), CATEGORICAL, TWO_TARGETS
    ),
    "boosting": lambda: fit(boosting()),
    "boosting_huber_zero_init": lambda: fit(boosting(loss="huber", init="zero")),
    "boosting_quantile": lambda: fit(boosting(loss="quantile")),
    "boosting_binary": lambda: fit(boosting_classifier(), y=BINARY),
    "boosting_exponential": lambda: fit(boosting_classifier(loss="exponential"), y=BINARY),
    "boosting_multiclass": lambda: fit(boosting_classifier(), y=TEXT_LABELS),
    "histogram_missing": lambda: fit(histogram(), NUMBERS_WITH_NAN),
    "histogram_poisson": lambda: fit(histogram(loss="poisson"), y=POSITIVE),
    "histogram_gamma": lambda: fit(histogram(loss="gamma"), y=POSITIVE),
    "histogram_from_dtype": lambda: fit(histogram(), CATEGORICAL),
    "histogram_category_codes": lambda: fit(histogram(categorical_features=[3, 4]), NUMBERS_WITH_NAN.to_numpy()),
    "histogram_binary": lambda: fit(histogram_classifier(), CATEGORICAL, BINARY),
    "histogram_multiclass": lambda: fit(histogram_classifier(), y=QAM_LEVELS),
    # XGBoost
    "xgb": lambda: fit(create_xgboost(), NUMBERS_WITH_NAN),
    "xgb_pruned": lambda: fit(create_xgboost(tree_method="exact", gamma=30, max_depth=6), ARRAY),
    "xgb_sentinel": lambda: fit(create_xgboost(missing=-999.9), SENTINELS),
    "xgb_forest": lambda: fit(create_xgboost("XGBRFRegressor")),
    "xgb_forest_classifier": lambda: fit(create_xgboost("XGBRFClassifier", n_estimators=2), y=QUARTILE),
    "xgb_dart": lambda: fit(create_xgboost(booster="dart", rate_drop=0.5)),
    "xgb_stopped_early": train_xgboost_with_early_stopping,
    "xgb_two_targets": lambda: fit(create_xgboost(), y=TWO_TARGETS),
    "xgb_vector_leaves": lambda: fit(create_xgboost(multi_strategy="multi_output_tree"), NUMBERS_WITH_NAN, TWO_TARGETS),
    "xgb_quantiles": lambda: fit(create_xgboost(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9])),
    "xgb_crossing_quantiles": lambda: fit(
        create_xgboost(objective="reg:quantileerror", quantile_alpha=[0.45, 0.5, 0.55])
    ),
    "xgb_scaled_quantiles": lambda: fit(
        TransformedTargetRegressor(
            create_xgboost(objective="reg:quantileerror", quantile_alpha=[0.45, 0.5, 0.55]),
            func=lambda y: (100 - y) / 8,
            inverse_func=lambda margin: 100 - 8 * margin,
        )
    ),
    "xgb_poisson": lambda: fit(create_xgboost(objective="count:poisson"), y=POSITIVE),
    "xgb_tweedie": lambda: fit(create_xgboost(objective="reg:tweedie"), y=POSITIVE),
    "xgb_logistic": lambda: fit(create_xgboost(objective="reg:logistic"), y=FRACTION),
    "xgb_binary": lambda: fit(create_xgboost("XGBClassifier"), y=BINARY),
    "xgb_multiclass": lambda: fit(create_xgboost("XGBClassifier", n_estimators=3), NUMBERS_WITH_NAN, QUARTILE),
    "xgb_categories": lambda: fit(create_xgboost(enable_categorical=True, max_cat_to_onehot=1), CATEGORICAL),
    "xgb_narrow_categories": lambda: fit(
        create_xgboost(enable_categorical=True), NUMBERS.assign(lane=NUMBERS.lane.astype(np.int16).astype("category"))
    ),
    "xgb_category_codes": lambda: fit(
        create_xgboost(enable_categorical=True, feature_types=[*"qqqcqq"]), NUMBERS_WITH_NAN.to_numpy()
    ),
    "xgb_booster": lambda: train_xgboost_booster(CATEGORICAL, SIGNAL),
    "xgb_booster_binary": lambda: train_xgboost_booster(ARRAY, BINARY, objective="binary:logistic"),
    "xgb_booster_softmax": lambda: train_xgboost_booster(ARRAY, QUARTILE, objective="multi:softmax", num_class=4),
    "xgb_scaled": lambda: fit_pipeline(StandardScaler(), create_xgboost()),
    "xgb_sparse": lambda: fit(
        create_one_hot_pipeline(create_xgboost(max_depth=6), sparse=True, handle_unknown="ignore"), MIXED_WITH_NAN
    ),
    "xgb_categories_in_pipeline": lambda: fit(
        create_scaled_pipeline(create_xgboost(enable_categorical=True)), CATEGORICAL
    ),
    "xgb_scaled_target": lambda: fit(
        TransformedTargetRegressor(create_xgboost(), transformer=StandardScaler()), y=TWO_TARGETS
    ),
    # LightGBM
    "lgbm": lambda: fit(create_lightgbm(), ARRAY),
    "lgbm_missing": lambda: fit(create_lightgbm(), NUMBERS_WITH_NAN),
    "lgbm_zero_as_missing": lambda: fit(create_lightgbm(zero_as_missing=True), NUMBERS_WITH_NAN),
    "lgbm_forest": lambda: fit(create_lightgbm(boosting_type="rf", subsample=0.7, subsample_freq=1)),
    "lgbm_dart": lambda: fit(create_lightgbm(boosting_type="dart", drop_rate=0.5, skip_drop=0)),
    "lgbm_stopped_early": train_lightgbm_with_early_stopping,
    "lgbm_sqrt": lambda: fit(create_lightgbm(reg_sqrt=True, learning_rate=0.4)),
    "lgbm_poisson": lambda: fit(create_lightgbm(objective="poisson"), y=POSITIVE),
    "lgbm_tweedie": lambda: fit(create_lightgbm(objective="tweedie"), y=POSITIVE),
    "lgbm_cross_entropy": lambda: fit(create_lightgbm(objective="cross_entropy"), y=FRACTION),
    "lgbm_binary": lambda: fit(create_lightgbm("LGBMClassifier", sigmoid=0.7), y=BINARY),
    "lgbm_multiclass": lambda: fit(create_lightgbm("LGBMClassifier", n_estimators=3), NUMBERS_WITH_NAN, TEXT_LABELS),
    "lgbm_one_versus_all": lambda: fit(
        create_lightgbm("LGBMClassifier", objective="multiclassova", sigmoid=2), y=QAM_LEVELS
    ),
    "lgbm_categories": lambda: fit(create_lightgbm(), CATEGORICAL),
    "lgbm_ordered_categories": lambda: fit(
        create_lightgbm(), CATEGORICAL.assign(weather=CATEGORICAL.weather.cat.as_ordered())
    ),
    "lgbm_category_codes": lambda: fit(create_lightgbm(), NUMBERS_WITH_NAN.to_numpy(), categorical_feature=[3]),
    "lgbm_booster": lambda: train_lightgbm_booster(CATEGORICAL, SIGNAL),
    "lgbm_booster_binary": lambda: train_lightgbm_booster(ARRAY, BINARY, objective="binary"),
    "lgbm_scaled": lambda: fit_pipeline(preprocessing.RobustScaler(), create_lightgbm(), x=NUMBERS_WITH_NAN),
    "lgbm_sparse": lambda: fit(create_one_hot_pipeline(create_lightgbm(), sparse=True), MIXED_WITH_NAN),
    "lgbm_categories_in_pipeline": lambda: fit(create_scaled_pipeline(create_lightgbm()), CATEGORICAL),
    # Preprocessing
    "standard_scaler": lambda: fit_pipeline(StandardScaler(), forest(), x=NUMBERS_WITH_NAN),
    "min_max_scaler": lambda: fit_pipeline(preprocessing.MinMaxScaler((-1, 1), clip=True), histogram(), x=ARRAY),
    "max_abs_scaler": lambda: fit_pipeline(preprocessing.MaxAbsScaler(), boosting()),
    "robust_scaler": lambda: fit_pipeline(preprocessing.RobustScaler(copy=False), forest(), x=ARRAY.copy()),
    "power_transformer": lambda: fit_pipeline(preprocessing.PowerTransformer(), forest(), x=NUMBERS_WITH_NAN),
    "box_cox": lambda: fit_pipeline(
        create_column_transformer((preprocessing.PowerTransformer("box-cox"), ["gain", "cn2"])), deep_tree()
    ),
    "quantile_transformer": lambda: fit_pipeline(preprocessing.QuantileTransformer(n_quantiles=20), forest()),
    "log_and_abs": lambda: fit_pipeline(
        create_column_transformer(
            (FunctionTransformer(np.log10), ["cn2", "adc"]), (FunctionTransformer(np.abs), ["angle"])
        ),
        deep_tree(),
    ),
    "binarizer": lambda: fit_pipeline(preprocessing.Binarizer(threshold=0.1), forest()),
    "bins_one_hot": lambda: fit_pipeline(preprocessing.KBinsDiscretizer(4, strategy="uniform"), forest()),
    "bins_ordinal": lambda: fit_pipeline(
        preprocessing.KBinsDiscretizer(10, encode="ordinal", strategy="uniform", dtype=np.float32), forest()
    ),
    "selector": lambda: fit_pipeline(feature_selection.SelectKBest(feature_selection.f_regression, k=3), forest()),
    "selector_recursive": lambda: fit_pipeline(feature_selection.RFE(deep_tree()), forest()),
    "imputer_mean": lambda: fit_pipeline(SimpleImputer(add_indicator=True), boosting(), x=NUMBERS_WITH_NAN),
    "imputer_float32": lambda: fit_pipeline(SimpleImputer(), deep_tree(), x=NUMBERS_WITH_NAN.astype(np.float32)),
    "imputer_sentinel": lambda: fit_pipeline(
        SimpleImputer(missing_values=-999.9, add_indicator=True), StandardScaler(), deep_tree(), x=SENTINELS
    ),
    "imputer_empty_column": lambda: fit_pipeline(
        SimpleImputer(strategy="most_frequent"), forest(), x=NUMBERS_WITH_NAN.assign(angle=np.nan)
    ),
    "imputer_text_sentinel": lambda: fit_pipeline(
        create_column_transformer(
            (make_pipeline(SimpleImputer(missing_values="?", strategy="most_frequent"), OneHotEncoder()), ["weather"])
        ),
        deep_tree(),
        x=add_missing_values(FRAME, ["weather"], "?"),
    ),
    "imputer_mixed_columns": lambda: fit_pipeline(
        SimpleImputer(strategy="most_frequent"),
        create_column_transformer((OrdinalEncoder(), [2, 4])),
        deep_tree(),
        x=MIXED_WITH_NAN,
    ),
    "union": lambda: fit_pipeline(make_union(SimpleImputer(), MissingIndicator()), deep_tree(), x=NUMBERS_WITH_NAN),
    "one_hot_strict": lambda: fit(create_one_hot_pipeline(deep_tree(), drop="first"), FRAME),
    "one_hot_ignore": lambda: fit(
        create_one_hot_pipeline(deep_tree(), handle_unknown="ignore", drop="first"), MIXED_WITH_NAN
    ),
    "one_hot_infrequent": lambda: fit(
        create_one_hot_pipeline(deep_tree(), handle_unknown="infrequent_if_exist", min_frequency=25), MIXED_WITH_NAN
    ),
    "one_hot_bools_float32": lambda: fit_pipeline(
        OneHotEncoder(drop="if_binary", dtype=np.float32, sparse_output=False),
        StandardScaler(),
        create_xgboost(),
        x=FRAME[["weather", "lane"]].assign(far=FRAME.distance > 0),
    ),
    "one_hot_none": lambda: fit(
        create_one_hot_pipeline(deep_tree(), handle_unknown="ignore"), add_missing_values(FRAME, ["weather"], None)
    ),
    "one_hot_sparse_scaled": lambda: fit(
        create_one_hot_pipeline(make_pipeline(StandardScaler(with_mean=False), deep_tree()), sparse=True), FRAME
    ),
    "ordinal_strict": lambda: fit_pipeline(
        create_column_transformer((OrdinalEncoder(), ["weather", "gain"])), deep_tree(), x=MIXED_WITH_NAN
    ),
    "ordinal_unknown": lambda: fit_pipeline(
        create_column_transformer(
            (
                OrdinalEncoder(
                    handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2, max_categories=4
                ),
                ["weather", "lane"],
            )
        ),
        deep_tree(),
        x=MIXED_WITH_NAN,
    ),
    "ordinal_object_array": lambda: fit_pipeline(
        create_column_transformer((OrdinalEncoder(), [2, 4])), deep_tree(), x=FRAME.to_numpy()
    ),
    "target_encoder": lambda: fit(
        make_pipeline(
            create_column_transformer((preprocessing.TargetEncoder(), ["weather", "lane"])), forest_classifier()
        ),
        MIXED_WITH_NAN,
        TEXT_LABELS,
    ),
    "nested_pipelines": lambda: fit(create_nested_pipeline(forest(max_depth=6)), MIXED_WITH_NAN),
    "nested_classifier": lambda: fit(create_nested_pipeline(boosting_classifier()), MIXED_WITH_NAN, QAM_LEVELS),
    "transformer_weights": lambda: fit(create_weighted_pipeline(), FRAME),
    "pandas_output": lambda: fit(create_pandas_pipeline(), MIXED_WITH_NAN),
    # Wrappers
    "target_scaled": lambda: fit(TransformedTargetRegressor(forest(), transformer=StandardScaler()), y=TWO_TARGETS),
    "target_log": lambda: fit(create_target_regressor(np.log, np.exp), y=POSITIVE),
    "target_log1p": lambda: fit(create_target_regressor(np.log1p, np.expm1), y=POSITIVE),
    "target_log10": lambda: fit(create_target_regressor(np.log10, lambda y: 10**y), y=10 ** (-9 + 8 * FRACTION)),
    "target_minus_log10": lambda: fit(create_target_regressor(lambda y: -np.log10(y), lambda m: 10**-m), y=FRACTION),
    "target_shifted_log": lambda: fit(create_target_regressor(lambda y: np.log(y + 10), lambda m: np.exp(m) - 10)),
    "target_dbm": lambda: fit(
        create_target_regressor(lambda w: 10 * np.log10(w) + 30, lambda db: 10 ** ((db - 30) / 10)), y=POSITIVE
    ),
    "target_sqrt": lambda: fit(create_target_regressor(np.sqrt, np.square), y=POSITIVE),
    "target_logit": lambda: fit(create_target_regressor(logit, expit), y=FRACTION),
    "target_log_then_scaled": lambda: fit(
        TransformedTargetRegressor(
            boosting(), transformer=make_pipeline(FunctionTransformer(np.log, np.exp), StandardScaler())
        ),
        y=POSITIVE,
    ),
    "target_scaled_poisson": lambda: fit(
        TransformedTargetRegressor(histogram(loss="poisson"), transformer=preprocessing.MinMaxScaler())
    ),
    "multi_output": lambda: fit(MultiOutputRegressor(create_nested_pipeline(boosting())), MIXED_WITH_NAN, TWO_TARGETS),
    "multi_output_log": lambda: fit(
        MultiOutputRegressor(create_target_regressor(np.log, np.exp)), y=np.exp(TWO_TARGETS / 20)
    ),
    "grid_search": lambda: fit(
        GridSearchCV(make_pipeline(StandardScaler(), deep_tree()), {"decisiontreeregressor__max_depth": [2, 4]}, cv=2)
    ),
    "random_search": lambda: fit(
        RandomizedSearchCV(forest_classifier(), {"max_depth": [2, 3]}, n_iter=2, cv=2, random_state=0), y=TEXT_LABELS
    ),
    "frozen": lambda: fit_pipeline(FrozenEstimator(StandardScaler().fit(NUMBERS)), forest()),
}


def _call_without_warnings(build):
    with warnings.catch_warnings(action="ignore"):
        return build()


def cache_builders(builders):
    return {name: cache(partial(_call_without_warnings, build)) for name, build in builders.items()}


ZOO = cache_builders(_BUILDERS)
