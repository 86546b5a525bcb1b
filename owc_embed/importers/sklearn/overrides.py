"""Finds the methods through which a subclass could change a library class's predictions."""

import inspect
import re
from collections.abc import Iterator
from functools import cache
from types import CodeType
from typing import Any

_ENTRY_POINT = re.compile(
    r"_?((raw_|inplace_)?predict(_proba|_init|_iterations)?|decision_function|(inverse_)?transform)"
    r"|_validate_X_predict|_preprocess_X|_hstack"
)
# Prediction calls these, but they return metadata, or the importer calls them too.
_OVERRIDABLE = re.compile(
    r"__\w+__|_?(partial_)?fit\w*|[gs]et_params|get_(xgb_params|feature_names_out|support)|_get_support_mask"
)


def find_overridden_method(estimator: object, library_class: type) -> str | None:
    """Return a prediction method of `library_class` that `estimator` or one of its subclasses replaces, if any."""
    mro = type(estimator).__mro__
    names = [*getattr(estimator, "__dict__", ())]
    names += [name for cls in mro[: mro.index(library_class)] for name in vars(cls)]
    methods = _list_prediction_methods(library_class)
    return next((name for name in names if name in methods or _ENTRY_POINT.fullmatch(name)), None)


@cache
def _list_prediction_methods(library_class: type) -> frozenset[str]:
    """Return the entry points of prediction and the methods that their code refers to, transitively."""
    references: dict[str, set[str]] = {}
    for base in library_class.__mro__:
        for name, member in vars(base).items():
            if (code := _get_code(member)) and not _OVERRIDABLE.fullmatch(name):
                references.setdefault(name, set()).update(_list_referenced_names(code))
    methods: set[str] = set()
    pending = set(filter(_ENTRY_POINT.fullmatch, references))
    while pending:
        methods |= pending
        pending = {name for method in pending for name in references[method] if name in references} - methods
    return frozenset(methods)


def _get_code(member: Any) -> CodeType | None:
    """Return the code of a method, through decorators that set `__wrapped__`. Other members have none."""
    return None if isinstance(member, type) else getattr(inspect.unwrap(member), "__code__", None)


def _list_referenced_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_referenced_names(constant)
