"""The model family and hyperparameters that `train` fits, and the options that select them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Annotated

from pydantic import BeforeValidator, Field

from owc_embed.common.columns import format_names
from owc_embed.common.errors import OwcError, create_choice_error, format_option
from owc_embed.common.schema import Integer, Number, Schema
from owc_embed.training.record import Hyperparameters

TREE_MODELS = ("boosting", "gradient-boosting", "forest", "extra-trees", "tree")
# Hyperparameters without a `model` imply the first model here that takes the most of them.
_HYPERPARAMETERS_BY_MODEL = {
    **dict.fromkeys(TREE_MODELS, ("trees", "leaves", "depth", "min_leaf")),
    "linear": (),
    **dict.fromkeys(("ridge", "lasso", "elastic-net", "huber", "quadratic", "cubic"), ("penalty",)),
    "mlp": ("hidden", "epochs", "penalty", "decay"),
    **dict.fromkeys(("rbf", "svr", "kernel-ridge"), ("centres", "width", "penalty")),
    "knn": ("neighbours", "centres"),
    "cnn": ("shape", "filters", "hidden", "epochs"),
}


@dataclass(frozen=True)
class EstimatorConfig:
    """A hyperparameter of None gets a default that suits a microcontroller."""

    model: str = "boosting"
    trees: int | None = None
    leaves: int | None = None
    depth: int | None = None
    seed: int = 0
    hidden: tuple[int, ...] | None = None
    centres: int | None = None
    shape: tuple[int, ...] | None = None
    filters: tuple[int, ...] | None = None
    epochs: int | None = None
    min_leaf: int | None = None
    neighbours: int | None = None
    penalty: float | None = None
    width: float | None = None
    decay: float | None = None  # weight decay; selects AdamW for an MLP

    @property
    def settings(self) -> Hyperparameters:
        """The hyperparameters that are not None."""
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in vars(self).items()
            if name not in ("model", "seed") and value is not None
        }

    def __post_init__(self) -> None:
        if self.model not in _HYPERPARAMETERS_BY_MODEL:
            raise create_choice_error("model", self.model, _HYPERPARAMETERS_BY_MODEL)
        model_option = format_option("model", self.model)
        for name in self.settings:
            if name not in _HYPERPARAMETERS_BY_MODEL[self.model]:
                models = format_names([model for model, names in _HYPERPARAMETERS_BY_MODEL.items() if name in names])
                raise OwcError(f"{format_option(name)} does not apply to {model_option}. It is for {models}.")
        if self.model == "tree" and self.trees not in (None, 1):
            raise OwcError(f"{model_option} is one tree. For more, choose forest, extra-trees or boosting.")


def _define_sizes(max_count: int, max_size: int, example: str) -> object:
    """Returns the type of an option that takes 1 to `max_count` integers, as a sequence or as text."""

    def parse_sizes(value: object) -> tuple[int, ...]:
        items: list[object]
        if isinstance(value, str):
            items = [int(text) if re.fullmatch(r"\s*[0-9]{1,9}\s*", text) else 0 for text in re.split("[,xX×]", value)]
        else:
            items = list(value) if isinstance(value, Iterable) else [value]
        sizes = tuple(int(item) if isinstance(item, Integral) else 0 for item in items)
        if not 1 <= len(sizes) <= max_count or not all(1 <= size <= max_size for size in sizes):
            raise ValueError(value)
        return sizes

    description = f"up to {max_count} integers in [1, {max_size}], such as {example}"
    return Annotated[tuple[int, ...] | None, BeforeValidator(parse_sizes), Field(description=description)]


_LayerSizes = _define_sizes(8, 2048, "32,32")
_FilterCounts = _define_sizes(8, 256, "8,16")
_ImageShape = _define_sizes(3, 2000, "64x2 or 10x16x2")


class EstimatorOptions(Schema):
    model: str | None = None
    trees: Integer | None = Field(default=None, ge=1, le=10_000)
    leaves: Integer | None = Field(default=None, ge=2, le=100_000)
    depth: Integer | None = Field(default=None, ge=1, le=100)
    min_leaf: Integer | None = Field(default=None, ge=1, le=100_000)
    hidden: _LayerSizes = None  # type: ignore[valid-type]
    centres: Integer | None = Field(default=None, ge=1, le=2000)
    neighbours: Integer | None = Field(default=None, ge=1, le=100)
    penalty: Number | None = Field(default=None, ge=1e-9, le=1e6)
    width: Number | None = Field(default=None, ge=0.01, le=100)
    shape: _ImageShape = None  # type: ignore[valid-type]
    filters: _FilterCounts = None  # type: ignore[valid-type]
    epochs: Integer | None = Field(default=None, ge=1, le=100_000)

    def resolve_config(self, seed: int) -> EstimatorConfig | None:
        """Returns the model that these options name or imply, or None if they leave it to model selection."""
        values = {name: value for name in EstimatorOptions.model_fields if (value := getattr(self, name)) is not None}
        if not values:
            return None
        implied = max(
            _HYPERPARAMETERS_BY_MODEL, key=lambda model: len(values.keys() & _HYPERPARAMETERS_BY_MODEL[model])
        )
        return EstimatorConfig(values.pop("model", implied), seed=seed, **values)
