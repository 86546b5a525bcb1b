"""An estimator that cannot be lowered to a graph is rejected by name."""

import copy

import numpy as np
import pytest
from sklearn import preprocessing
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import SVC, SVR, OneClassSVM

from owc_embed import RBFRegressor
from owc_embed.common.errors import OwcError, UnsupportedError
from owc_embed.importers.load import import_estimator
from tests.graph_zoo import (
    GRAPH_ZOO,
    STANDARD,
    fit_on_standardized_rows,
    fit_pipeline,
    fit_scaled_pipeline,
    mlp,
    mlp_classifier,
)
from tests.model_zoo import BINARY, NUMBERS, QAM_LEVELS, create_target_regressor, fit

pytestmark = pytest.mark.filterwarnings("ignore")

TWO_LABELS = np.column_stack([BINARY, 1 - BINARY])


class Clipped(Ridge):
    def predict(self, x):
        return super().predict(x).clip(0)


UNSUPPORTED_MODELS = {
    "GaussianProcessRegressor cannot": lambda: fit_on_standardized_rows(GaussianProcessRegressor()),
    "OneClassSVM cannot": lambda: fit_on_standardized_rows(OneClassSVM()),
    "Clipped overrides predict": lambda: fit_on_standardized_rows(Clipped()),
    "step Normalizer": lambda: fit_pipeline(preprocessing.Normalizer(), Ridge()),
    "step PowerTransformer": lambda: fit_pipeline(preprocessing.PowerTransformer(), Ridge()),
    r"FunctionTransformer\(cbrt\)": lambda: fit_pipeline(FunctionTransformer(np.cbrt), Ridge()),
    r"\(log\) follows a step that mixes": lambda: fit_pipeline(
        PCA(1), FunctionTransformer(np.abs), FunctionTransformer(np.log), Ridge()
    ),
    "OneHotEncoder matches exact values in 'lane'": lambda: fit_scaled_pipeline(
        OneHotEncoder(), Ridge(), x=NUMBERS[["lane"]]
    ),
    r"missing_values=0\) matches exact": lambda: fit_scaled_pipeline(SimpleImputer(missing_values=0), Ridge()),
    "kernel precomputed": lambda: fit(SVR(kernel="precomputed"), STANDARD @ STANDARD.T),
    "SVC does not record its inputs": lambda: fit_on_standardized_rows(SVC(kernel=lambda a, b: a @ b.T), BINARY),
    "kernel cosine": lambda: fit_on_standardized_rows(KernelRidge(kernel="cosine")),
    "degree 1.5": lambda: fit_on_standardized_rows(KernelRidge(kernel="poly", degree=1.5, coef0=100)),
    "break_ties": lambda: fit_on_standardized_rows(SVC(break_ties=True), QAM_LEVELS),
    "metric minkowski": lambda: fit_on_standardized_rows(KNeighborsRegressor(p=3)),
    "weights exp": lambda: fit_on_standardized_rows(KNeighborsRegressor(weights=np.exp)),
    "n_neighbors=300, but only 240": lambda: fit_on_standardized_rows(KNeighborsRegressor(300)),
    "KNeighborsClassifier does multi-output": lambda: fit_on_standardized_rows(KNeighborsClassifier(), TWO_LABELS),
    "MLPClassifier does multi-output": lambda: fit_on_standardized_rows(mlp_classifier(), TWO_LABELS),
    "RidgeClassifier does multi-output": lambda: fit_on_standardized_rows(RidgeClassifier(), TWO_LABELS),
    "only one class": lambda: fit_on_standardized_rows(mlp_classifier(), 0 * BINARY),
    "wraps a classifier": lambda: fit_on_standardized_rows(MultiOutputRegressor(LogisticRegression()), TWO_LABELS),
    r"target transform FunctionTransformer\(sinh\)": lambda: fit_on_standardized_rows(
        create_target_regressor(np.arcsinh, np.sinh, Ridge())
    ),
}


@pytest.mark.parametrize("message", UNSUPPORTED_MODELS)
def test_unsupported_models_are_rejected_by_name(message):
    estimator, _ = UNSUPPORTED_MODELS[message]()
    with pytest.raises(UnsupportedError, match=message):
        import_estimator(estimator)


@pytest.mark.parametrize("estimator", [mlp(), SVC(), RBFRegressor(), TransformedTargetRegressor(Ridge())])
def test_unfitted_models_are_rejected_by_name(estimator):
    with pytest.raises(OwcError, match=f"{type(estimator).__name__} is not fitted"):
        import_estimator(estimator)


def test_nan_weight_is_rejected():
    model = copy.deepcopy(GRAPH_ZOO["mlp_relu"]()[0])
    model.coefs_[1][0, 0] = np.nan
    with pytest.raises(OwcError, match="NaN or infinite"):
        import_estimator(model)
