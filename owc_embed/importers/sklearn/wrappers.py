"""Unwraps pipelines, search objects and meta-estimators into their transformers and final model."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from owc_embed.common.errors import OwcError, UnsupportedError
from owc_embed.importers.sklearn.classes import create_multi_output_error, identify_class, require_fitted


def _get_best_estimator(search: Any) -> Any:
    require_fitted(search)
    if not hasattr(search, "best_estimator_"):
        raise OwcError(f"{type(search).__name__} has no best_estimator_. Fit it with refit=True.")
    return search.best_estimator_


# For each class that only delegates, the function that lists its steps.
_CONTAINERS: dict[str, Callable[[Any], list[Any]]] = {
    "Pipeline": lambda pipeline: [step for _, step in pipeline.steps],
    "FrozenEstimator": lambda frozen: [frozen.estimator],
    "BaseSearchCV": lambda search: [_get_best_estimator(search)],
}
# For each meta-regressor, the function that returns its first fitted regressor.
META_REGRESSORS: dict[str, Callable[[Any], Any]] = {
    "TransformedTargetRegressor": lambda model: model.regressor_,
    "MultiOutputRegressor": lambda model: model.estimators_[0],
}


def flatten_steps(estimator: Any) -> list[Any]:
    """Return the steps of `estimator` in execution order, with nested containers expanded."""
    if estimator is None or (isinstance(estimator, str) and estimator == "passthrough"):
        return []
    container = identify_class(estimator, _CONTAINERS)
    if container is None:
        return [estimator]
    return [inner_step for step in _CONTAINERS[container](estimator) for inner_step in flatten_steps(step)]


def get_innermost_model(estimator: Any) -> Any:
    """Return the first model inside all containers and meta-regressors of `estimator`."""
    model = (flatten_steps(estimator) or [estimator])[-1]
    wrapper = identify_class(model, META_REGRESSORS)
    if wrapper is None:
        return model
    require_fitted(model)
    return get_innermost_model(META_REGRESSORS[wrapper](model))


def split_estimator(estimator: Any, supported: Collection[str]) -> tuple[list[Any], Any, str]:
    """Return the transformers of `estimator`, its final model, and that model's class name from `supported`."""
    *steps, model = flatten_steps(estimator) or [estimator]
    kind = identify_class(model, supported)
    if kind is None:
        raise UnsupportedError(_describe_unsupported_model(model))
    require_fitted(model)
    return steps, model, kind


def _describe_unsupported_model(model: Any) -> str:
    if isinstance(model, type):
        return f"{model.__name__} is a class, not a model. Create one and call its fit() first."
    name = type(model).__name__
    if name in ("MultiOutputClassifier", "ClassifierChain"):
        return str(create_multi_output_error(model))
    if "torch" in {cls.__module__.partition(".")[0] for cls in type(model).__mro__}:
        return f"{name} is a PyTorch model. Save it with torch.onnx.export(), and pass that file."
    return (
        f"{name} cannot be exported. Fit one of scikit-learn's trees, forests, boosting, MLPs, linear models, SVMs, "
        "kernel ridge or k-nearest neighbours, or an XGBoost, LightGBM or Keras model."
    )


def require_regressor(wrapper: Any, classes: Sequence[Any] | None, source_name: str) -> None:
    if classes is not None:
        raise UnsupportedError(f"{type(wrapper).__name__} wraps a classifier, {source_name}. It must wrap a regressor.")
