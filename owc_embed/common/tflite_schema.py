"""TFLite's flatbuffer schema, which reading and writing share."""

from functools import cache
from typing import Any

from owc_embed.common.extras import import_optional_module

IDENTIFIER = b"TFL3"
ACTIVATIONS = ("none", "relu", "relu1", "relu6")  # indexed by their enum value


def load_schema() -> Any:
    return import_optional_module("ai_edge_litert.schema_py_generated", "tflite", "A TFLite file")


@cache
def get_enum_names(enumeration: str) -> dict[int, str]:
    return {number: name for name, number in vars(getattr(load_schema(), enumeration)).items() if name[0] != "_"}


def compute_same_padding(length: int, dilated_size: int, stride: int) -> tuple[int, int]:
    """Returns the padding before and after one axis, in the mode SAME."""
    total = max(0, (length - 1) // stride * stride + dilated_size - length)
    return total // 2, total - total // 2
