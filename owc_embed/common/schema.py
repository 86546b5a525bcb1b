"""The base class of every validated set of options and TOML table. Errors name the field and its allowed values."""

from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import PydanticCustomError

from owc_embed.common.errors import OwcError, format_option, format_suggestion

_MAX_VALUE_LENGTH = 60  # characters of a rejected value in a message


def _require_number(value: object) -> int | float:
    """Rejects the booleans and strings that pydantic would convert, and accepts NumPy's scalars."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise PydanticCustomError("number_type", "not a number")
    return int(value) if isinstance(value, Integral) else float(value)


Integer = Annotated[int, BeforeValidator(_require_number)]
Number = Annotated[float, BeforeValidator(_require_number)]
Boolean = Annotated[bool, Field(strict=True)]
Seed = Annotated[Integer, Field(ge=0, le=2**32 - 1)]
IgnoreCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


def normalize_key(key: object) -> str:
    """Keys match in any letter case, with a hyphen or a space for an underscore."""
    return str(key).strip().lower().replace("-", "_").replace(" ", "_")


class Schema(BaseModel):
    """Declare a field as `rows: Integer = Field(5000, ge=1, le=10**6)`.

    A rejected value gives "NAME must be DESCRIPTION, got VALUE". The description is the field's own `description`, or
    is derived from its type and bounds. A validator that raises OwcError supplies its own message.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True, defer_build=True
    )

    @classmethod
    def from_options(cls, options: Mapping[str, object]) -> Self:
        """Validates a function's keywords. A value of None selects the default."""
        values = {name: value for name, value in options.items() if value is not None}
        for name in values.keys() - cls.model_fields.keys():
            hint = format_suggestion(name, cls.model_fields)
            choices = ", ".join(map(format_option, cls.model_fields))
            raise OwcError(f"{format_option(name)} does not apply here. {hint or f'The options are {choices}.'}")
        return cls._validate_values(values, format_option)

    @classmethod
    def from_table(cls, table_name: str, table: object) -> Self:
        """Validates the TOML table `table_name`, which is empty for the top level of a file."""
        if not isinstance(table, Mapping):
            raise OwcError(f"{table_name} must be a table of settings, headed [{table_name}].")
        prefix = f"{table_name}." if table_name else ""
        values: dict[str, object] = {}
        for key, value in table.items():
            name = normalize_key(key)
            if name not in cls.model_fields:
                hint = format_suggestion(name, cls.model_fields)
                choices = ", ".join(cls.model_fields)
                raise OwcError(f"{prefix}{key} is not a setting. {hint or f'The settings are {choices}.'}")
            if name in values:
                raise OwcError(f"{prefix}{name} is given twice.")
            values[name] = value
        return cls._validate_values(values, lambda name: prefix + name)

    @classmethod
    def _validate_values(cls, values: Mapping[str, object], format_name: Callable[[str], str]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
        description = _describe_field(cls.model_fields[name])
        if name not in values:
            raise OwcError(f"{format_name(name)} is missing. It must be {description}.")
        value_error = create_value_error(format_name(name), description, values[name])
        hint = format_suggestion(values[name], _list_choices(cls.model_fields[name]))
        raise OwcError(f"{value_error} {hint}") if hint and isinstance(values[name], str) else value_error


def create_value_error(name: str, description: str, value: object) -> OwcError:
    text = repr(value)
    if len(text) > _MAX_VALUE_LENGTH:
        text = text[:_MAX_VALUE_LENGTH] + "..."
    return OwcError(f"{name} must be {description}, got {text}.")


def _list_choices(field: FieldInfo) -> list[str]:
    parts = _flatten_annotation(field.annotation)
    return [str(choice) for part in parts if get_origin(part) is Literal for choice in get_args(part)]


def _describe_field(field: FieldInfo) -> str:
    if field.description:
        return field.description
    parts = _flatten_annotation(field.annotation) + list(field.metadata)
    if choices := _list_choices(field):
        return "one of " + ", ".join(choices)
    kinds = {int: "an integer", float: "a number", bool: "true or false", str: "text"}
    kind = next((text for part in parts for key, text in kinds.items() if part is key), "of another type")
    bounds = {key: getattr(part, key) for part in parts for key in ("ge", "gt", "le", "lt") if hasattr(part, key)}
    if not bounds:
        return kind
    texts = {key: str(value) if isinstance(value, int) else f"{value:g}" for key, value in bounds.items()}
    lower = f"[{texts['ge']}" if "ge" in texts else f"({texts.get('gt', '-inf')}"
    upper = f"{texts['le']}]" if "le" in texts else f"{texts.get('lt', 'inf')})"
    return f"{kind} in {lower}, {upper}"


def _flatten_annotation(annotation: Any) -> list[Any]:
    """Returns the types and constraints within unions and Annotated."""
    if isinstance(annotation, FieldInfo):
        return list(annotation.metadata)
    if get_origin(annotation) in (None, Literal):
        return [annotation]
    return [part for argument in get_args(annotation) for part in _flatten_annotation(argument)]
