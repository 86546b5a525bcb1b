"""Validates a fitted estimator's parameters and fields against the schema of its class."""

from functools import cache

from owc_embed.common.errors import UnsupportedError
from owc_embed.importers.schemas import lightgbm, sklearn_models, sklearn_steps, xgboost
from owc_embed.importers.schemas.schema import FieldSchema

SCHEMAS = {
    "sklearn": sklearn_models.MODELS | sklearn_steps.STEPS,
    "xgboost": xgboost.CLASSES,
    "lightgbm": lightgbm.CLASSES,
}
_COMMON = FieldSchema(
    handled="feature_names_in_ n_features_in_ _sklearn_output_config",
    irrelevant="copy n_jobs random_state verbose _callback_fit_ctx _skl_callbacks _skl_callbacks_to_teardown",
)


def validate_estimator(estimator: object, library_class: type) -> None:
    """Raise UnsupportedError on a parameter, fitted field or value of `estimator` that the importers do not know.

    `library_class` is its nearest class from a library. Attributes that user code has added are ignored: the library
    does not read them, and a subclass that overrides prediction is rejected.
    """
    attributes = vars(estimator)
    fields = {name: attributes[key] for key, name in list_library_fields(library_class).items() if key in attributes}
    get_schema(library_class).validate_fields(type(estimator).__name__, fields)


@cache
def get_schema(library_class: type) -> FieldSchema:
    schemas = SCHEMAS[library_class.__module__.partition(".")[0]]
    if library_class.__name__ not in schemas:  # such as a new subclass of a supported class
        raise UnsupportedError(
            f"{library_class.__name__} is not known to this version of owc-embed. Upgrade owc-embed, or fit one of the "
            "supported models."
        )
    return _COMMON | schemas[library_class.__name__]


@cache
def list_library_fields(library_class: type) -> dict[str, str]:
    """Return the attributes that the methods of `library_class` assign to `self`, which include its parameters.

    Each key is the name in the instance dictionary, which Python mangles for private names; its value is the name in
    the source.
    """
    return {
        f"_{base.__name__.lstrip('_')}{name}" if name.startswith("__") else name: name
        for base in library_class.__mro__
        for name in vars(base).get("__static_attributes__", ())
    }
