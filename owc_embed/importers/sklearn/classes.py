"""Identifies the supported class of an estimator without importing its library."""

from collections.abc import Collection
from typing import Any

from owc_embed.common.errors import OwcError, UnsupportedError
from owc_embed.importers.schemas.estimators import validate_estimator
from owc_embed.importers.sklearn.overrides import find_overridden_method

_LIBRARIES = {"sklearn": "scikit-learn", "xgboost": "XGBoost", "lightgbm": "LightGBM", "owc_embed": "owc-embed"}


def _get_library_name(cls: type) -> str | None:
    return _LIBRARIES.get(cls.__module__.partition(".")[0])


def describe_estimator(estimator: object) -> str:
    """Return the library and class name of `estimator`, such as "scikit-learn RandomForestRegressor"."""
    library = next(filter(None, map(_get_library_name, type(estimator).__mro__)))
    return f"{library} {type(estimator).__name__}"


def identify_class(estimator: object, supported: Collection[str]) -> str | None:
    """Return the first name in the MRO of `estimator` that is a library class in `supported`, or None.

    Raises UnsupportedError if a subclass overrides prediction, or if a parameter or fitted field is unknown.
    """
    mro = type(estimator).__mro__
    base = next((cls for cls in mro if cls.__name__ in supported and _get_library_name(cls)), None)
    if base is None:
        return None
    library_class = next(cls for cls in mro if issubclass(cls, base) and _get_library_name(cls))
    if overridden := find_overridden_method(estimator, library_class):
        raise UnsupportedError(
            f"{type(estimator).__name__} overrides {overridden}() of {library_class.__name__}, and Python code cannot "
            f"be exported. Fit {library_class.__name__} itself, and implement the override in your firmware."
        )
    if _get_library_name(library_class) != "owc-embed":  # our own classes change together with the importers
        validate_estimator(estimator, library_class)
    return base.__name__


def require_fitted(estimator: Any) -> None:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        if hasattr(estimator, "fit"):  # a Booster has no unfitted state
            check_is_fitted(estimator)
    except NotFittedError:
        raise OwcError(f"{type(estimator).__name__} is not fitted. Call its fit() first.") from None


def create_multi_output_error(model: object) -> UnsupportedError:
    return UnsupportedError(
        f"{type(model).__name__} does multi-output classification. Fit and export one classifier for each output."
    )


def is_xgboost(estimator: object) -> bool:
    """Return whether `estimator` is from XGBoost. The class name is ambiguous: LightGBM also has a Booster."""
    return "XGBoost" in map(_get_library_name, type(estimator).__mro__)
