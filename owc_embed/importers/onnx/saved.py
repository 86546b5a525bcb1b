"""Loads .onnx files and their external weight files."""

from pathlib import Path
from typing import Any

from owc_embed.common.errors import OwcError
from owc_embed.common.extras import import_optional_module


def load_onnx(path: Path, content: bytes) -> Any:
    onnx = import_optional_module("onnx", "onnx", f"Reading {path}")
    model = onnx.load_model_from_string(content)
    try:
        # Onnx rejects a location outside this directory.
        onnx.load_external_data_for_model(model, str(path.absolute().parent))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise OwcError(
            f"{path} stores its weights in another file, which must be complete and in the same directory ({error})."
        ) from error
    return model
