"""Small scikit-learn models that become graphs. `GRAPH_ZOO[name]()` gives (estimator, its training X), cached."""

from functools import partial

import numpy as np
from scipy.special import expit, logit
from sklearn import decomposition, feature_selection, linear_model, preprocessing, svm
from sklearn.compose import TransformedTargetRegressor
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, PolynomialFeatures, StandardScaler

from owc_embed import RBFClassifier, RBFRegressor
from tests.model_zoo import (
    ARRAY,
    BINARY,
    FRACTION,
    FRAME,
    MIXED_WITH_NAN,
    NUMBERS,
    NUMBERS_WITH_NAN,
    NUMERIC,
    POSITIVE,
    QAM_LEVELS,
    SENTINELS,
    SIGNAL,
    TEXT_LABELS,
    TWO_TARGETS,
    cache_builders,
    create_column_transformer,
    create_one_hot_pipeline,
    create_target_regressor,
    fit,
)

STANDARD = StandardScaler().fit_transform(ARRAY)

_SMALL = {"hidden_layer_sizes": (7, 5), "solver": "lbfgs", "max_iter": 30, "random_state": 0}
mlp = partial(MLPRegressor, **_SMALL)
mlp_classifier = partial(MLPClassifier, **_SMALL, alpha=0.5)


def fit_on_standardized_rows(model, y=SIGNAL):
    return fit(model, STANDARD, y)


def fit_pipeline(*steps, x=NUMBERS, y=SIGNAL):
    return fit(make_pipeline(*steps), x, y)


def fit_scaled_pipeline(*steps, x=NUMBERS, y=SIGNAL):
    return fit_pipeline(StandardScaler(), *steps, x=x, y=y)


def create_preprocessing_pipeline(model):
    numeric = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    text = make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder(handle_unknown="ignore"))
    branches = (numeric, [*NUMERIC, "cn2"]), (text, ["weather"]), (OneHotEncoder(), ["lane", "gain"])
    return make_pipeline(create_column_transformer(*branches, sparse_threshold=0), model)


def create_weighted_pipeline():
    branches = create_column_transformer((StandardScaler(), NUMERIC), (OrdinalEncoder(), ["weather"]), remainder="drop")
    branches.set_params(transformer_weights={"standardscaler": -0.3, "ordinalencoder": 7})
    return make_pipeline(branches, Ridge())


def create_function_transformers():
    applied = {np.log10: "cn2", np.log: "gain", np.log1p: "lane", np.abs: "angle", np.exp2: "distance"}
    applied |= {np.square: "angle", np.negative: "adc", np.expm1: "angle"}
    return create_column_transformer(*((FunctionTransformer(function), [name]) for function, name in applied.items()))


_BUILDERS = {
    # Multi-layer perceptrons
    "mlp_relu": lambda: fit_on_standardized_rows(mlp()),
    "mlp_tanh": lambda: fit_scaled_pipeline(mlp(activation="tanh")),
    "mlp_logistic": lambda: fit_scaled_pipeline(mlp(activation="logistic", hidden_layer_sizes=(9,))),
    "mlp_identity": lambda: fit_scaled_pipeline(mlp(activation="identity")),
    "mlp_adam_float32": lambda: fit(mlp(solver="adam", learning_rate_init=0.03), STANDARD.astype(np.float32)),
    "mlp_poisson": lambda: fit_scaled_pipeline(mlp(loss="poisson", activation="tanh"), y=POSITIVE),
    "mlp_two_targets": lambda: fit(
        TransformedTargetRegressor(make_pipeline(StandardScaler(), mlp()), transformer=StandardScaler()), y=TWO_TARGETS
    ),
    "mlp_binary": lambda: fit_scaled_pipeline(mlp_classifier(), y=BINARY),
    "mlp_qam_labels": lambda: fit_on_standardized_rows(
        mlp_classifier(solver="sgd", learning_rate_init=0.1), QAM_LEVELS
    ),
    "mlp_messy_table": lambda: fit(create_preprocessing_pipeline(mlp()), MIXED_WITH_NAN),
    "mlp_text_labels": lambda: fit(create_preprocessing_pipeline(mlp_classifier()), MIXED_WITH_NAN, TEXT_LABELS),
    # Linear regression
    "linear_unscaled": lambda: fit(linear_model.LinearRegression()),
    "linear_no_intercept": lambda: fit_on_standardized_rows(
        linear_model.LinearRegression(fit_intercept=False), TWO_TARGETS
    ),
    "ridge_cv": lambda: fit_scaled_pipeline(linear_model.RidgeCV(), y=TWO_TARGETS),
    "lasso_cv": lambda: fit_on_standardized_rows(linear_model.LassoCV(alphas=3, cv=2)),
    "elastic_net": lambda: fit_on_standardized_rows(linear_model.ElasticNet(0.1)),
    "multi_task_lasso": lambda: fit_on_standardized_rows(linear_model.MultiTaskLasso(0.1), TWO_TARGETS),
    "huber": lambda: fit_on_standardized_rows(linear_model.HuberRegressor()),
    "bayesian_ridge": lambda: fit(linear_model.BayesianRidge(), STANDARD + 3),
    "ard": lambda: fit(linear_model.ARDRegression(), STANDARD + 3),
    "sgd": lambda: fit_on_standardized_rows(linear_model.SGDRegressor(average=True, random_state=0)),
    "poisson": lambda: fit_scaled_pipeline(linear_model.PoissonRegressor(), y=POSITIVE),
    "gamma": lambda: fit_scaled_pipeline(linear_model.GammaRegressor(), y=POSITIVE),
    "tweedie_identity": lambda: fit_scaled_pipeline(linear_model.TweedieRegressor(power=0)),
    "linear_svr": lambda: fit_on_standardized_rows(svm.LinearSVR(random_state=0)),
    "pls": lambda: fit(PLSRegression(3), y=TWO_TARGETS),
    "quadratic": lambda: fit_scaled_pipeline(PolynomialFeatures(2), linear_model.LinearRegression()),
    "cubic_interactions": lambda: fit_scaled_pipeline(
        PolynomialFeatures((2, 3), interaction_only=True, include_bias=False), StandardScaler(), Ridge()
    ),
    # Linear classifiers
    "logistic_binary": lambda: fit_scaled_pipeline(LogisticRegression(), y=BINARY),
    "logistic_text_labels": lambda: fit(
        create_preprocessing_pipeline(LogisticRegression()), MIXED_WITH_NAN, TEXT_LABELS
    ),
    "discriminant": lambda: fit_on_standardized_rows(LinearDiscriminantAnalysis(), QAM_LEVELS),
    "sgd_logistic_binary": lambda: fit_on_standardized_rows(
        SGDClassifier("log_loss", alpha=0.01, random_state=0), BINARY
    ),
    "sgd_logistic_multiclass": lambda: fit_on_standardized_rows(SGDClassifier("log_loss", random_state=0), QAM_LEVELS),
    "ridge_classifier_binary": lambda: fit_on_standardized_rows(linear_model.RidgeClassifierCV(), SIGNAL > 0),
    "linear_svc": lambda: fit_scaled_pipeline(svm.LinearSVC(fit_intercept=False), y=TEXT_LABELS),
    # Kernels
    "svr": lambda: fit_scaled_pipeline(svm.SVR(epsilon=1.5)),
    "svr_poly": lambda: fit_on_standardized_rows(svm.SVR(kernel="poly", coef0=1.0, epsilon=1.5)),
    "svr_sigmoid": lambda: fit_on_standardized_rows(svm.SVR(kernel="sigmoid", gamma=0.05, coef0=-0.2, epsilon=1.5)),
    "svr_linear": lambda: fit_on_standardized_rows(svm.SVR(kernel="linear")),
    "svr_no_vectors": lambda: fit_on_standardized_rows(svm.SVR(epsilon=100)),
    "nu_svr_sparse": lambda: fit(create_one_hot_pipeline(svm.NuSVR(nu=0.2), sparse=True), FRAME.drop(columns="adc")),
    "svc_binary": lambda: fit_scaled_pipeline(svm.SVC(), y=BINARY),
    "svc_qam_labels": lambda: fit_scaled_pipeline(svm.SVC(), y=QAM_LEVELS),
    "svc_linear_pairs": lambda: fit_on_standardized_rows(
        svm.SVC(kernel="linear", decision_function_shape="ovo"), TEXT_LABELS
    ),
    "nu_svc_poly": lambda: fit_on_standardized_rows(svm.NuSVC(nu=0.6, kernel="poly", degree=2, coef0=1.0), SIGNAL > 0),
    "kernel_ridge": lambda: fit_scaled_pipeline(KernelRidge(kernel="rbf"), y=TWO_TARGETS),
    "kernel_ridge_laplacian": lambda: fit_on_standardized_rows(KernelRidge(kernel="laplacian", gamma=0.1)),
    "kernel_ridge_polynomial": lambda: fit_on_standardized_rows(KernelRidge(10, kernel="polynomial", degree=2)),
    "rbf": lambda: fit_scaled_pipeline(RBFRegressor(12, random_state=0), y=TWO_TARGETS),
    "rbf_binary": lambda: fit_on_standardized_rows(RBFClassifier(12, random_state=0), BINARY),
    "rbf_text_labels": lambda: fit(
        create_preprocessing_pipeline(RBFClassifier(12, random_state=0)), MIXED_WITH_NAN, TEXT_LABELS
    ),
    # Neighbours
    "neighbours": lambda: fit_scaled_pipeline(KNeighborsRegressor(3), y=TWO_TARGETS),
    "neighbours_by_distance": lambda: fit_scaled_pipeline(KNeighborsRegressor(4, weights="distance", p=1)),
    "neighbours_chebyshev": lambda: fit(KNeighborsRegressor(1, metric="chebyshev"), STANDARD[:, [0, 2, 5]]),
    "neighbours_classifier": lambda: fit_scaled_pipeline(KNeighborsClassifier(4), y=QAM_LEVELS),
    "neighbours_classifier_by_distance": lambda: fit_on_standardized_rows(
        KNeighborsClassifier(weights="distance"), TEXT_LABELS
    ),
    # Preprocessing
    "min_max_scaler": lambda: fit_pipeline(preprocessing.MinMaxScaler((2, 5)), Ridge()),
    "min_max_clipped": lambda: fit_pipeline(preprocessing.MinMaxScaler(clip=True), Ridge()),
    "max_abs_scaler": lambda: fit_pipeline(preprocessing.MaxAbsScaler(), Ridge()),
    "robust_scaler": lambda: fit_pipeline(preprocessing.RobustScaler(), Ridge()),
    "scaler_without_mean": lambda: fit_pipeline(StandardScaler(with_mean=False), Ridge()),
    "scaler_large_mean": lambda: fit_scaled_pipeline(mlp(), x=(STANDARD + 1e4).astype(np.float32).astype(float)),
    "functions": lambda: fit_pipeline(create_function_transformers(), StandardScaler(), Ridge()),
    "imputer_after_scaler": lambda: fit_scaled_pipeline(SimpleImputer(add_indicator=True), Ridge(), x=NUMBERS_WITH_NAN),
    "imputer_sentinel": lambda: fit_pipeline(
        SimpleImputer(missing_values=-999.9, add_indicator=True), StandardScaler(), Ridge(), x=SENTINELS
    ),
    "imputer_empty_column": lambda: fit_pipeline(
        SimpleImputer(), StandardScaler(), Ridge(), x=NUMBERS_WITH_NAN.assign(angle=np.nan)
    ),
    "imputer_mixed_columns": lambda: fit_pipeline(
        SimpleImputer(strategy="most_frequent"),
        create_column_transformer((OrdinalEncoder(), [2, 4])),
        StandardScaler(),
        Ridge(),
        x=MIXED_WITH_NAN,
    ),
    "union": lambda: fit_pipeline(
        make_union(SimpleImputer(), MissingIndicator()), StandardScaler(), Ridge(), x=NUMBERS_WITH_NAN
    ),
    "one_hot_strict": lambda: fit(
        create_one_hot_pipeline(make_pipeline(StandardScaler(), Ridge()), drop="first"), FRAME
    ),
    "one_hot_infrequent": lambda: fit(
        create_one_hot_pipeline(
            make_pipeline(StandardScaler(), Ridge()), handle_unknown="infrequent_if_exist", min_frequency=25
        ),
        FRAME,
    ),
    "target_encoder": lambda: fit_pipeline(
        create_column_transformer((preprocessing.TargetEncoder(), ["weather", "lane"])),
        StandardScaler(),
        Ridge(),
        x=FRAME,
    ),
    "transformer_weights": lambda: fit(create_weighted_pipeline(), FRAME),
    "selector": lambda: fit_scaled_pipeline(
        feature_selection.SelectKBest(feature_selection.f_regression, k=3), Ridge()
    ),
    "pca": lambda: fit_scaled_pipeline(decomposition.PCA(4), mlp()),
    "pca_whitened": lambda: fit_pipeline(decomposition.PCA(3, whiten=True), svm.SVR(epsilon=1.5), x=STANDARD * 3 + 10),
    "truncated_svd": lambda: fit_scaled_pipeline(decomposition.TruncatedSVD(3, random_state=0), Ridge()),
    "polynomial_of_some_columns": lambda: fit_pipeline(
        create_column_transformer(
            (make_pipeline(StandardScaler(), PolynomialFeatures(3)), NUMERIC[:2]),
            (OneHotEncoder(), ["weather"]),
            remainder="drop",
        ),
        feature_selection.VarianceThreshold(),
        Ridge(),
        x=FRAME,
    ),
    # Wrappers
    "target_log": lambda: fit_on_standardized_rows(create_target_regressor(np.log, np.exp, Ridge()), POSITIVE),
    "target_log10": lambda: fit_on_standardized_rows(
        create_target_regressor(np.log10, lambda y: 10**y, mlp(activation="tanh")), 10 ** (-9 + 8 * FRACTION)
    ),
    "target_log1p": lambda: fit_on_standardized_rows(create_target_regressor(np.log1p, np.expm1, Ridge()), POSITIVE),
    "target_sqrt": lambda: fit_on_standardized_rows(create_target_regressor(np.sqrt, np.square, Ridge()), POSITIVE),
    "target_logit": lambda: fit_on_standardized_rows(create_target_regressor(logit, expit, Ridge()), FRACTION),
    "multi_output": lambda: fit(
        MultiOutputRegressor(create_preprocessing_pipeline(svm.SVR(epsilon=1.5))), MIXED_WITH_NAN, TWO_TARGETS
    ),
    "grid_search": lambda: fit(
        GridSearchCV(make_pipeline(StandardScaler(), svm.SVC()), {"svc__C": [0.5, 2]}, cv=2), y=BINARY
    ),
}

GRAPH_ZOO = cache_builders(_BUILDERS)
